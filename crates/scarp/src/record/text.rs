//! The one rule for when two ids, labels or categories are the same.

use std::borrow::Cow;

use indexmap::IndexSet;

use super::{Field, limits};

impl Field {
    /// The spelling under which an id, a label or a category is compared, stored and published.
    /// Two texts are the same value exactly if this gives the same for both.
    ///
    /// | Written | Canonical |
    /// | --- | --- |
    /// | `True`, `TRUE`, `False` | `true`, `false` |
    /// | `1.0`, `12.50`, `-0.0`, `1.5e3`, `1e-05` | `1`, `12.5`, `0`, `1500`, `0.00001` |
    /// | A UUID in capitals | The UUID in lower case |
    ///
    /// Any other text stands for itself, including codes such as `007`, `+1` and `12e3`. Digits
    /// never pass through a float, so a long number keeps all of them.
    ///
    /// ```
    /// assert_eq!(scarp::Field::canonical("TRUE"), "true");
    /// assert_eq!(scarp::Field::canonical("400012345678901029.00"), "400012345678901029");
    /// ```
    #[inline]
    pub fn canonical(text: &str) -> Cow<'_, str> {
        match text.as_bytes() {
            [_, _, _, _] if text.eq_ignore_ascii_case("true") => "true".into(),
            [_, _, _, _, _] if text.eq_ignore_ascii_case("false") => "false".into(),
            bytes if is_uuid_with_capitals(bytes) => text.to_ascii_lowercase().into(),
            bytes if bytes.iter().all(u8::is_ascii_digit) => text.into(),
            [b'-' | b'0'..=b'9', .., b'0'..=b'9'] => plain_number(text).unwrap_or(text.into()),
            _ => text.into(),
        }
    }

    /// The field's `values` in their canonical spelling, each once.
    pub fn canonical_values(&self) -> Vec<String> {
        let values = self.values.iter().map(|value| Self::canonical(value).into_owned());
        values.collect::<IndexSet<_>>().into_iter().collect()
    }
}

#[inline]
fn is_uuid_with_capitals(bytes: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    bytes.len() == 36
        && bytes.iter().any(u8::is_ascii_uppercase)
        && bytes.iter().enumerate().all(fits)
}

/// The number in `text` without an exponent or trailing zeros. None if `text` is not a number.
fn plain_number(text: &str) -> Option<Cow<'_, str>> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let mantissa = unsigned.split(['e', 'E']).next()?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
    if !is_digits(whole) || !is_digits(fraction) || whole.len() > 1 && whole.starts_with('0') {
        return None;
    }
    let has_point = whole.len() < mantissa.len();
    let Some(exponent) = unsigned.get(mantissa.len() + 1..) else {
        let trimmed = if has_point { without_trailing_zeros(text) } else { text };
        return Some(if trimmed == "-0" { "0" } else { trimmed }.into());
    };
    // Programs write a float as 1.0E7 or 1e+16. Text like 1e5 is more likely a hexadecimal code.
    if whole.len() > 1 || !has_point && !exponent.starts_with(['+', '-']) {
        return None;
    }
    let exponent = exponent.parse::<i16>().ok()?;
    let shift = usize::from(exponent.unsigned_abs());
    if shift > limits::TEXT_BYTES {
        return None;
    }
    let zeros = "0".repeat(shift);
    let (digits, point) = match exponent < 0 {
        true => (format!("{zeros}{whole}{fraction}"), 1),
        false => (format!("{whole}{fraction}{zeros}"), 1 + shift),
    };
    let whole = Some(digits[..point].trim_start_matches('0')).filter(|whole| !whole.is_empty());
    let sign = &text[..text.len() - unsigned.len()];
    let plain = format!("{sign}{}.{}", whole.unwrap_or("0"), &digits[point..]);
    let plain = without_trailing_zeros(&plain);
    let plain = if plain == "-0" { "0" } else { plain };
    (plain.len() <= limits::TEXT_BYTES).then(|| plain.to_owned().into())
}

/// `number` must have a decimal point.
fn without_trailing_zeros(number: &str) -> &str {
    number.trim_end_matches('0').trim_end_matches('.')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_have_one_canonical_text() {
        let uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
        let same: [(&str, &[&str]); 9] = [
            ("true", &["True", "TRUE"]),
            ("false", &["False", "FALSE"]),
            ("1", &["1.0", "1.000", "1e+0", "1.0E0", "0.1e1"]),
            ("0", &["-0", "0.0", "-0.00", "0e-8", "-0.0e5"]),
            ("100", &["100.0", "1e+2", "1.00E2"]),
            ("-12.5", &["-12.50", "-1.25e1"]),
            ("0.00001", &["1e-05", "1.0E-5", "0.000010"]),
            ("400012345678901029", &["400012345678901029.00", "4.00012345678901029E+17"]),
            (uuid, &["0F8FAD5B-D9CB-469F-A165-70867728950E"]),
        ];
        for (canonical, spellings) in same {
            for spelling in spellings.iter().chain([&canonical]) {
                assert_eq!(Field::canonical(spelling), canonical, "{spelling}");
            }
        }
    }

    #[test]
    fn codes_and_words_stand_for_themselves() {
        let codes = ["007", "007.50", "+1", "1e5", "12e-3", "1.2.0", "1.", ".50", "-", "", "1-0"];
        for text in codes.into_iter().chain(["Yes", "T", "true ", "1e+999", "1e+é1", "10"]) {
            assert_eq!(Field::canonical(text), text);
        }
    }
}
