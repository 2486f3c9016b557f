//! The schema, values, and decoding one JSON record.

mod decode;
mod framing;
pub mod json;
pub mod limits;
mod paths;
mod reject;
mod scalar;
mod scanner;
mod schema;
mod settings;
mod values;

pub use decode::{Decoded, Decoder, Skip};
pub use paths::Paths;
pub use reject::{Code, Reject};
pub use scalar::{Value, read_number, read_text};
pub use schema::{Field, FieldType, Schema, pointer_keys};
pub use settings::{Only, RecordSettings};
pub use values::{Record, Text, Values};

#[cfg(test)]
mod tests;
