//! The schema, values, and decoding one JSON record.

pub mod limits;
mod schema;
mod values;

pub use schema::{Field, FieldType, Schema};
pub use values::{Record, Text, Values};
