//! A JSON tokenizer. serde_json would refuse the bare `NaN` that Python and others write, and its
//! error messages quote values, which may be sensitive.

use serde_bytes::ByteBuf;
use serde_json::Value as Json;

use super::scalar::short_decimal;
use super::{Code, Value, limits};

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    json: &'a str,
    at: usize,
    /// Whether half of a surrogate pair reads as U+FFFD, or is an error.
    pub lenient: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(json: &'a str, lenient: bool) -> Self {
        Self { json, at: 0, lenient }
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
        let ahead = self.json.as_bytes()[self.at..].get(..text.len());
        let found = ahead.is_some_and(|ahead| is_same(ahead, text.as_bytes()));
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
    #[inline(always)]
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

    #[inline(never)]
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
            self.at += plain_bytes(self.json.as_bytes().get(self.at..).unwrap_or_default());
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
            *scratch = self.unescape(self.since(start))?;
            return Ok(scratch);
        }
        Ok(&self.json[start + 1..self.at - 1])
    }

    #[inline]
    fn number(&mut self) -> Result<Value<'a>, Code> {
        let start = self.at;
        let negative = self.take_text("-");
        let rest = &self.json.as_bytes()[self.at..];
        if !matches!(rest, [b'0'..=b'9', ..]) || matches!(rest, [b'0', b'0'..=b'9', ..]) {
            self.at = start;
            return self.word();
        }
        if let Some((size, length)) = short_decimal(rest)
            && !matches!(rest.get(length), Some(b'e' | b'E'))
        {
            self.at += length;
            return Ok(Value::Number(if negative { -size } else { size }, self.since(start)));
        }
        self.digits();
        if self.take_text(".") && self.digits() == 0 {
            return Err(Code::NotJson);
        }
        if let Some(b'e' | b'E') = self.byte() {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits();
        }
        let written = self.since(start);
        written.parse().map(|number| Value::Number(number, written)).map_err(|_| Code::NotJson)
    }

    fn digits(&mut self) -> usize {
        let start = self.at;
        while let Some(b'0'..=b'9') = self.byte() {
            self.at += 1;
        }
        self.at - start
    }

    fn unescape(&self, quoted: &str) -> Result<String, Code> {
        // Text that was truncated may hold half of a surrogate pair. serde_json accepts that only
        // when it decodes to bytes.
        let bytes: ByteBuf = serde_json::from_str(quoted).map_err(|_| Code::NotJson)?;
        String::from_utf8(bytes.into_vec()).or_else(|error| match self.lenient {
            true => Ok(String::from_utf8_lossy(error.as_bytes()).into_owned()),
            false => Err(Code::NotJson),
        })
    }

    fn tree(&mut self, depth: usize, scratch: &mut String) -> Result<Json, Code> {
        let close = match self.peek() {
            Some(b'{') if depth < limits::NESTING => b'}',
            Some(b'[') if depth < limits::NESTING => b']',
            _ => {
                return Ok(match self.value(depth, scratch)? {
                    Value::Bool(flag) => flag.into(),
                    number @ Value::Number(_, written) => exact_number(number, written),
                    Value::Text(text) => text.into(),
                    Value::Null | Value::Nested(_) => Json::Null,
                });
            }
        };
        self.at += 1;
        let (mut members, mut items) = (serde_json::Map::new(), Vec::new());
        let mut more = !self.take(close);
        while more {
            if close == b'}' {
                let key = self.key(scratch)?.to_owned();
                members.insert(key, self.tree(depth + 1, scratch)?);
            } else {
                items.push(self.tree(depth + 1, scratch)?);
            }
            more = self.more(close)?;
        }
        Ok(if close == b'}' { members.into() } else { items.into() })
    }
}

/// Compares two slices of one length. Most keys are so short that calling `memcmp` takes longer.
#[inline(always)]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> [Option<[u8; N]>; 2] {
        [bytes.first_chunk().copied(), bytes.last_chunk().copied()]
    }
    match one.len() {
        4..8 => ends::<4>(one) == ends(other),
        8..=16 => ends::<8>(one) == ends(other),
        _ => one == other,
    }
}

/// How many bytes can be skipped before a quote, a backslash or a control character. It looks at
/// eight bytes at a time, and leaves the last few to the caller.
#[inline(always)]
fn plain_bytes(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // The lowest flag is exact: a borrow can set a wrong one only above it.
    let under =
        |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & ONES << 7;
    let words = bytes.as_chunks().0;
    for (nth, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let equal = |byte: u8| under(word ^ (ONES * u64::from(byte)), 1);
        let flags = under(word, b' ') | equal(b'"') | equal(b'\\');
        if flags != 0 {
            return 8 * nth + flags.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len()
}

/// A parsed JSON tree holds only 64-bit numbers, so a number with more digits is kept as a string.
fn exact_number(number: Value, written: &str) -> Json {
    let parsed: Json = written.parse().unwrap_or_default();
    let is_exact =
        written.len() < 16 || Value::Number(0.0, &parsed.to_string()).text() == number.text();
    if is_exact { parsed } else { written.into() }
}

/// `json` without the member that `keys` lead to, and otherwise as it was written. None if there is
/// no such member.
pub fn without_member(json: &str, keys: &[String]) -> Option<String> {
    let (first, rest) = keys.split_first()?;
    let (mut scanner, scratch) = (Scanner::new(json, true), &mut String::new());
    let is_object = match scanner.peek()? {
        b'"' => {
            let inner = without_member(scanner.value(0, scratch).ok()?.as_str()?, keys)?;
            return Some(Json::from(inner).to_string());
        }
        b'{' => true,
        b'[' if !rest.is_empty() => false,
        _ => return None,
    };
    scanner.at += 1;
    for index in 0_usize.. {
        let start = scanner.at;
        let is_it = match is_object {
            true => scanner.key(scratch).ok()? == first,
            false => first.parse() == Ok(index),
        };
        let value_start = scanner.at;
        scanner.value(0, scratch).ok()?;
        let end = scanner.at;
        let has_more = scanner.take(b',');
        if is_it && !rest.is_empty() {
            let inner = without_member(&json[value_start..end], rest)?;
            return Some([&json[..value_start], &inner, &json[end..]].concat());
        } else if is_it {
            // One of the commas beside the member goes with it.
            let start = start - usize::from(!has_more && index > 0);
            return Some([&json[..start], &json[scanner.at..]].concat());
        } else if !has_more {
            break;
        }
    }
    None
}

/// Parses any JSON that the decoder would read, including bare `NaN`, into a tree.
pub fn parse_tree(json: &str) -> Option<Json> {
    let mut scanner = Scanner::new(json, true);
    scanner.tree(0, &mut String::new()).ok().filter(|_| scanner.peek().is_none())
}
