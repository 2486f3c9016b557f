//! Reading and writing data files; inferring a schema; generators.

mod account;
mod binding;
mod error;
mod file;
mod format;
pub mod generate;
mod groups;
pub mod infer;
mod jsonl;
mod lines;
mod names;
mod near_repeats;
mod output;
mod parquet;
mod reader;
mod table;
mod writer;

pub use account::{Account, ColumnUse, Rejected, RowFault, Rows};
pub use error::DataError;
pub use file::{DataFile, Source};
pub use format::{Format, is_compressed, is_standard_stream};
pub use names::find_name;
pub use output::{Output, would_overwrite};
pub use reader::{Raw, Reader};
pub use table::{Decimal, Dialect, Quotes, needs_guard};
pub use writer::{LabelColumn, Writer, write_csv_text};

/// A sample ends after this many bytes, however few rows it has.
const SAMPLE_BYTES: u64 = 16 << 20;

#[cfg(test)]
mod tests;
