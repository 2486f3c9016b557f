//! The tokens of JSON. serde_json would refuse the bare `NaN` that Python and others write, and
//! its errors quote the values that they stumble on.

use super::{Code, Value, limits};

/// Every power here, and every whole number of 15 digits, is exact in an `f64`, so their quotient
/// is correctly rounded.
const POWERS_OF_TEN: [f64; 16] =
    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

pub struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { json, at: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    #[inline]
    pub fn since(&self, start: usize) -> &'a str {
        &self.json[start..self.at]
    }

    #[inline]
    fn byte(&self) -> Option<u8> {
        self.json.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\n' | b'\r' | b'\t') = self.byte() {
            self.at += 1;
        }
        self.byte()
    }

    #[inline]
    pub fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    pub fn take_text(&mut self, text: &str) -> bool {
        let found = self.json.as_bytes()[self.at..].starts_with(text.as_bytes());
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// After an item of an object or a list: whether another follows.
    #[inline]
    pub fn more(&mut self, close: u8) -> Result<bool, Code> {
        if self.take(b',') {
            Ok(true)
        } else if self.take(close) {
            Ok(false)
        } else {
            Err(Code::NotJson)
        }
    }

    /// A member's key, with its colon.
    pub fn key<'s>(&mut self, scratch: &'s mut String) -> Result<&'s str, Code>
    where
        'a: 's,
    {
        if self.peek() != Some(b'"') {
            return Err(Code::NotJson);
        }
        let key = self.string(scratch)?;
        if self.take(b':') { Ok(key) } else { Err(Code::NotJson) }
    }

    /// The next value, which lies inside `depth` objects and lists.
    #[inline]
    pub fn value<'s>(&mut self, depth: usize, scratch: &'s mut String) -> Result<Value<'s>, Code>
    where
        'a: 's,
    {
        match self.peek() {
            Some(b'"') => self.string(scratch).map(Value::Text),
            Some(b'0'..=b'9' | b'-') => self.number(),
            Some(b'{' | b'[') => self.nested(depth, scratch).map(Value::Nested),
            _ => self.word(),
        }
    }

    fn word(&mut self) -> Result<Value<'a>, Code> {
        if self.take_text("true") {
            Ok(Value::Bool(true))
        } else if self.take_text("false") {
            Ok(Value::Bool(false))
        } else if ["null", "NaN", "Infinity", "-Infinity"].iter().any(|word| self.take_text(word)) {
            Ok(Value::Null)
        } else {
            Err(Code::NotJson)
        }
    }

    fn nested(&mut self, depth: usize, scratch: &mut String) -> Result<&'a str, Code> {
        if depth >= limits::NESTING {
            return Err(Code::TooDeep);
        }
        let start = self.at;
        let close = if self.byte() == Some(b'{') { b'}' } else { b']' };
        self.at += 1;
        let mut more = !self.take(close);
        while more {
            if close == b'}' {
                self.key(scratch)?;
            }
            self.value(depth + 1, scratch)?;
            more = self.more(close)?;
        }
        Ok(self.since(start))
    }

    #[inline]
    fn string<'s>(&mut self, scratch: &'s mut String) -> Result<&'s str, Code>
    where
        'a: 's,
    {
        let start = self.at;
        let mut escaped = false;
        self.at += 1;
        loop {
            match self.byte() {
                Some(b'"') => break,
                Some(b'\\') => {
                    escaped = true;
                    self.at += 2;
                }
                Some(0x20..) => self.at += 1,
                _ => return Err(Code::NotJson),
            }
        }
        self.at += 1;
        if escaped {
            *scratch = serde_json::from_str(self.since(start)).map_err(|_| Code::NotJson)?;
            return Ok(scratch);
        }
        Ok(&self.json[start + 1..self.at - 1])
    }

    #[inline]
    fn number(&mut self) -> Result<Value<'a>, Code> {
        let start = self.at;
        let negative = self.take_text("-");
        let leading_zero = self.byte() == Some(b'0');
        let mut mantissa = 0;
        let whole = self.digits(&mut mantissa);
        if whole == 0 || (leading_zero && whole > 1) {
            self.at = start;
            return self.word();
        }
        let point = self.take_text(".");
        let decimals = if point { self.digits(&mut mantissa) } else { 0 };
        if point && decimals == 0 {
            return Err(Code::NotJson);
        }
        if let Some(b'e' | b'E') = self.byte() {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits(&mut mantissa);
        } else if whole + decimals < POWERS_OF_TEN.len() {
            let size = mantissa as f64 / POWERS_OF_TEN[decimals];
            return Ok(Value::Number(if negative { -size } else { size }, self.since(start)));
        }
        let written = self.since(start);
        written.parse().map(|number| Value::Number(number, written)).map_err(|_| Code::NotJson)
    }

    #[inline]
    fn digits(&mut self, mantissa: &mut u64) -> usize {
        let start = self.at;
        while let Some(digit @ b'0'..=b'9') = self.byte() {
            *mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            self.at += 1;
        }
        self.at - start
    }
}
