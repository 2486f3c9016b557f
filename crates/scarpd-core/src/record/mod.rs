//! Decodes one message into a record.

pub mod codec;
mod connect;
pub mod decimal;
mod decode;
mod derive;
mod field_settings;
mod framing;
pub mod json;
mod paths;
mod protected;
mod reject;
mod revision;
mod scalar;
mod scanner;
mod settings;
mod texts;
pub mod time;
mod unseen;
mod wrapper;

pub use connect::LogicalType;
pub use decode::{DELETED, Decoded, Decoder, Skip};
pub use field_settings::{DeclaredType, FieldSettings, Span};
pub use framing::json_text;
pub use paths::Paths;
pub use protected::{Grouping, ProtectedField};
pub use reject::{Code, Reject};
pub use revision::Revision;
pub use scalar::{Value, parse_number, read_number, read_text};
pub use scanner::{parse_tree, without_member};
pub use scarp::schema::{Aggregate, Derived, OTHER, WILDCARD, limits, pointer, pointer_keys};
pub use scarp::{Direction, Field, FieldType, Record, Schema, Text, Values};
pub use settings::{Only, RecordSettings};
pub use unseen::Unseen;
pub use wrapper::{UNREADABLE, Unwrapped, uuid_text};

#[cfg(test)]
mod tests;
