//! The stored form of a model: a format byte, postcard values, and a hash of all that.
//!
//! Postcard stores no names, so any change to a serialised type under `learn` needs a new format.

use serde::Serialize;
use serde::de::DeserializeOwned;

const FORMAT: u8 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RestoreError {
    #[error("the stored model is damaged")]
    Damaged,
    #[error("the stored model was written by a newer scarpd")]
    NewerFormat,
    #[error("the stored model was learnt under other settings: {0}")]
    Mismatch(String),
}

pub fn begin() -> Vec<u8> {
    vec![FORMAT]
}

pub fn put(value: &impl Serialize, out: Vec<u8>) -> Vec<u8> {
    postcard::to_extend(value, out).expect("every sequence in a model knows its length")
}

pub fn seal(mut out: Vec<u8>) -> Vec<u8> {
    let hash = blake3::hash(&out);
    out.extend(hash.as_bytes());
    out
}

/// The postcard values. The hash lets a learner trust the indices within them.
pub fn open(bytes: &[u8]) -> Result<&[u8], RestoreError> {
    match bytes.split_last_chunk() {
        Some((sealed, hash)) if blake3::hash(sealed).as_bytes() == hash => match sealed {
            [FORMAT, values @ ..] => Ok(values),
            [format, ..] if *format > FORMAT => Err(RestoreError::NewerFormat),
            _ => Err(RestoreError::Damaged),
        },
        _ if bytes.first().is_some_and(|&format| format > FORMAT) => Err(RestoreError::NewerFormat),
        _ => Err(RestoreError::Damaged),
    }
}

pub fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, RestoreError> {
    let (value, rest) = postcard::take_from_bytes(bytes).map_err(|_| RestoreError::Damaged)?;
    *bytes = rest;
    Ok(value)
}
