//! Reading one value as a number or as text, in the forms that producers really send.

use super::{Code, Text, limits};

/// One JSON value. It may be raw, so it does not implement `Debug`.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// Also a bare `NaN` or `Infinity`.
    Null,
    Bool(bool),
    /// The number, and how it was written.
    Number(f64, &'a str),
    Text(&'a str),
    /// An object or a list, as it was written.
    Nested(&'a str),
}

impl<'a> Value<'a> {
    /// NaN if it is missing.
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

    #[inline]
    pub fn text(self) -> Result<Option<Text>, Code> {
        read_text(self.as_str().ok_or(Code::NotText)?)
    }

    /// Empty if it is missing. 1, 1.0 and "1" are the same.
    #[inline]
    pub(super) fn as_str(self) -> Option<&'a str> {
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

/// A number sent as text. Nothing, `NaN` and `Infinity` are a missing value, which is NaN.
pub fn read_number(text: &str) -> Result<f64, Code> {
    let text = text.trim();
    match text.parse::<f64>() {
        Ok(number) if !number.is_finite() && !text.contains(|c: char| c.is_ascii_digit()) => {
            Ok(f64::NAN)
        }
        Ok(number) => within_limit(number),
        Err(_) if text.is_empty() => Ok(f64::NAN),
        Err(_) => Err(Code::NotANumber),
    }
}

/// A label, category or id. Empty text is a missing value.
#[inline]
pub fn read_text(text: &str) -> Result<Option<Text>, Code> {
    match text.len() {
        0 => Ok(None),
        1..=limits::TEXT_BYTES => Ok(Some(Text::new(text))),
        _ => Err(Code::TextTooLong),
    }
}

#[inline]
fn within_limit(number: f64) -> Result<f64, Code> {
    // Adding zero turns -0 into 0, which is how it is written.
    if number.abs() <= limits::MAGNITUDE { Ok(number + 0.0) } else { Err(Code::NumberTooLarge) }
}

/// Words such as "none", "High" and "NULL" are valid base64 too, and do not count.
fn looks_like_base64(text: &str) -> bool {
    let body = text.trim_end_matches('=');
    let shaped = text.len().is_multiple_of(4)
        && body.len() >= 2
        && text.len() - body.len() <= 2
        && body.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/');
    let mixed_case = body.bytes().skip(1).any(|byte| byte.is_ascii_uppercase())
        && body.bytes().any(|byte| byte.is_ascii_lowercase());
    shaped && (body.len() < text.len() || mixed_case)
}
