//! Appends JSON values to a buffer. The bytes are those of serde_json, and the usual values take a
//! faster way.

use serde::Serialize;

/// The three digits of each number under 1000.
static DIGITS: [[u8; 3]; 1000] = {
    let (mut all, mut number) = ([[b'0'; 3]; 1000], 0);
    while number < 1000 {
        all[number][0] += (number / 100) as u8;
        all[number][1] += (number / 10 % 10) as u8;
        all[number][2] += (number % 10) as u8;
        number += 1;
    }
    all
};

/// Appends any value, through serde_json.
pub fn write_value(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("a vector takes every write");
}

#[inline]
pub fn write_integer(out: &mut Vec<u8>, number: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// None is written as `null`.
#[inline]
pub fn write_text(out: &mut Vec<u8>, text: Option<&str>) {
    let needs_escape = |byte: u8| (byte < b' ') | (byte == b'"') | (byte == b'\\');
    match text {
        Some(text) if !text.bytes().fold(false, |any, byte| any | needs_escape(byte)) => {
            out.push(b'"');
            out.extend_from_slice(text.as_bytes());
            out.push(b'"');
        }
        _ => write_value(out, &text),
    }
}

/// None, NaN and the infinities are written as `null`.
pub fn write_float(out: &mut Vec<u8>, number: Option<f64>) {
    // In this range, six decimal places that read back as the number are also its shortest form.
    let size = number.map_or(f64::NAN, f64::abs);
    let millionths = (size * 1e6 + 0.5) as i64;
    if !(1e-4..1e9).contains(&size) || millionths as f64 / 1e6 != size {
        return write_value(out, &number);
    }
    let (whole, fraction) = (millionths / 1_000_000, (millionths % 1_000_000) as usize);
    // Write a minus and take it back if need be, since a branch would often be mispredicted.
    out.push(b'-');
    out.truncate(out.len() - usize::from(number > Some(0.0)));
    if whole >= 10 {
        write_integer(out, whole / 10);
    }
    let ([a, b, c], [d, e, f]) = (DIGITS[fraction / 1000], DIGITS[fraction % 1000]);
    let text = [b'0' + (whole % 10) as u8, b'.', a, b, c, d, e, f];
    // Trailing zeros are cut, apart from the first decimal.
    let zeros = (u64::from_le_bytes(text) ^ u64::from_le_bytes([b'0'; 8])).leading_zeros() / 8;
    out.extend_from_slice(&text);
    out.truncate(out.len() - zeros.min(5) as usize);
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    fn written(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn floats_and_texts_are_written_as_serde_json_writes_them() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let decimals = (0..50_000).map(|_| {
            let most = 10_i64.pow(random.random_range(1..17));
            random.random_range(-most..most) as f64 / 10_f64.powi(random.random_range(0..9))
        });
        let edges = [0.0, -0.0, 1e-4, 1e-5, 1e9, 999_999_999.999_999, f64::MAX, f64::NAN];
        for number in decimals.chain(edges).map(Some).chain([None]) {
            let expected = serde_json::to_string(&number).unwrap();
            assert_eq!(written(|out| write_float(out, number)), expected);
        }
        for text in ('\0'..'\u{100}').map(|it| Some(format!("a{it}"))).chain([None]) {
            let expected = serde_json::to_string(&text).unwrap();
            assert_eq!(written(|out| write_text(out, text.as_deref())), expected);
        }
    }
}
