//! The schema, and one record's values.

pub mod field;
pub mod limits;
mod schema;
mod text;
pub mod time;
mod values;

pub use field::{Direction, Field, FieldType, OTHER};
pub use schema::Schema;
pub use values::{Record, Text, Values};
