//! Reading one value as a number or as text, in the forms that producers really send.

use std::borrow::Cow;

use super::decimal::{looks_like_base64, without_exponent};
use super::{Code, Field, Text, limits};

/// Debezium sends this in place of a large value that the database's log does not repeat.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
/// The same placeholder in a column of bytes.
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

/// One JSON value. It may be sensitive, so it does not implement `Debug`.
#[derive(Clone, Copy)]
// An 8-byte tag keeps the fields aligned, which makes the many copies of this type faster.
#[repr(u64)]
pub enum Value<'a> {
    /// `null`, or a bare `NaN` or `Infinity`.
    Null,
    Bool(bool),
    /// The number, and how it was written.
    Number(f64, &'a str),
    Text(&'a str),
    /// An object or a list, as it was written.
    Nested(&'a str),
}

impl<'a> Value<'a> {
    /// The value as a number, or NaN if it is missing.
    #[inline]
    pub fn number(self) -> Result<f64, Code> {
        match self {
            Self::Null => Ok(f64::NAN),
            Self::Number(number, _) => within_limit(number),
            Self::Text(text) => read_number(text).map_err(|code| match code {
                Code::NotANumber if looks_like_base64(text) => Code::Base64Decimal,
                _ => code,
            }),
            // Debezium's form for a decimal without a fixed scale.
            Self::Nested(json) if json.contains("\"scale\"") && json.contains("\"value\"") => {
                Err(Code::Base64Decimal)
            }
            Self::Bool(_) | Self::Nested(_) => Err(Code::NotANumber),
        }
    }

    /// Turns Debezium's placeholder, alone or as a list's only item, into a missing value.
    #[inline]
    pub fn or_missing(self) -> Self {
        match self {
            Self::Text(UNAVAILABLE | UNAVAILABLE_BASE64) => Self::Null,
            Self::Nested(list) if list.trim_matches(['[', '"', ']']) == UNAVAILABLE => Self::Null,
            other => other,
        }
    }

    /// Stores a label, category or id in its [canonical](Field::canonical) spelling. `place` is
    /// left empty if the value is missing, and after an error.
    #[inline]
    pub fn store_text(self, place: &mut Option<Text>) -> Result<(), Code> {
        *place = None;
        let sent = self.as_str().ok_or(Code::NotText)?;
        if sent.len() > limits::TEXT_BYTES {
            return Err(Code::TextTooLong);
        }
        let text = match self {
            _ if sent.is_empty() => return Ok(()),
            Self::Number(_, written) if written.bytes().any(|it| it | 32 == b'e') => {
                self.text().ok_or(Code::NotText)?
            }
            _ => Field::canonical(sent),
        };
        *place = Some(Text::new(text));
        Ok(())
    }

    /// Like [`store_text`](Self::store_text), but keeps the producer's spelling. It builds the text
    /// in `place`, which is faster than moving it there.
    #[inline]
    pub fn store_as_sent(self, place: &mut Option<Text>) -> Result<(), Code> {
        *place = None;
        match self.as_str().ok_or(Code::NotText)? {
            "" => {}
            text if text.len() > limits::TEXT_BYTES => return Err(Code::TextTooLong),
            text => place.insert(Text::default()).push_str(text),
        }
        Ok(())
    }

    /// The value in its canonical spelling: empty if it is missing, and None for an object or a
    /// list.
    #[inline]
    pub fn text(self) -> Option<Cow<'a, str>> {
        // Only a JSON number has its exponent written out. The string "1e5" may be a product code.
        if let Self::Number(_, written) = self
            && let Some(plain) = without_exponent(written)
            && plain.len() <= limits::TEXT_BYTES
        {
            return Some(plain.into());
        }
        self.as_str().map(Field::canonical)
    }

    /// The value as the producer spelt it, except that a JSON number's fraction loses its trailing
    /// zeros.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Self::Null => Some(""),
            Self::Bool(true) => Some("true"),
            Self::Bool(false) => Some("false"),
            Self::Number(_, written) if written.contains('.') && !written.contains(['e', 'E']) => {
                Some(written.trim_end_matches('0').trim_end_matches('.'))
            }
            Self::Number(_, text) | Self::Text(text) => Some(text),
            Self::Nested(_) => None,
        }
    }
}

/// Text in any form that Rust reads as a float, `NaN` and `inf` included.
#[inline]
pub fn parse_number(text: &str) -> Option<f64> {
    match short_decimal(text.as_bytes()) {
        Some((number, length)) if length == text.len() => Some(number),
        _ => text.parse().ok(),
    }
}

/// Parses the decimal at the start of `bytes`, and returns it with its length. None unless it has 1
/// to 15 digits: only then are the digits and their power of ten sure to be exact in an `f64`, so
/// that the quotient is correctly rounded.
#[inline]
pub(super) fn short_decimal(bytes: &[u8]) -> Option<(f64, usize)> {
    const POWERS_OF_TEN: [f64; 16] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
    let mut mantissa = 0_u64;
    let mut digits = |mut at: usize| {
        while let Some(digit @ b'0'..=b'9') = bytes.get(at) {
            mantissa = mantissa.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            at += 1;
        }
        at
    };
    let whole = digits(0);
    let has_point = bytes.get(whole) == Some(&b'.');
    let end = if has_point { digits(whole + 1) } else { whole };
    let decimals = end - whole - usize::from(has_point);
    let is_short = whole > 0 && has_point == (decimals > 0) && whole + decimals < 16;
    is_short.then(|| (mantissa as f64 / POWERS_OF_TEN[decimals], end))
}

/// Parses a number sent as text. Empty text, `NaN` and `Infinity` are missing, and give NaN.
pub fn read_number(text: &str) -> Result<f64, Code> {
    let text = text.trim();
    match parse_number(text) {
        Some(number) if !number.is_finite() && !text.contains(|c: char| c.is_ascii_digit()) => {
            Ok(f64::NAN)
        }
        Some(number) => within_limit(number),
        None if text.is_empty() => Ok(f64::NAN),
        None => Err(Code::NotANumber),
    }
}

/// A label, category or id in its canonical spelling. Empty text is a missing value.
#[inline]
pub fn read_text(text: &str) -> Result<Option<Text>, Code> {
    let mut place = None;
    Value::Text(text).or_missing().store_text(&mut place).map(|()| place)
}

#[inline]
pub(super) fn within_limit(number: f64) -> Result<f64, Code> {
    // Adding zero turns -0 into 0, since both are written as 0 in the output.
    if number.abs() <= limits::MAGNITUDE { Ok(number + 0.0) } else { Err(Code::NumberTooLarge) }
}
