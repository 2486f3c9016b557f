//! An open data file whose header has been read, and none of its records.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use super::lines::Lines;
use super::table::{Decimal, Table, find_name};
use super::{DataError, Format, is_standard_stream, jsonl};
use crate::record::{Field, pointer_keys};

/// A data file and how to read it.
#[derive(Clone, Debug, clap::Args)]
pub struct Source {
    /// A CSV, ARFF or JSON Lines file, or - for standard input
    #[arg(value_name = "DATA")]
    pub path: PathBuf,
    /// The format of DATA [default: by its extension]
    #[arg(long)]
    pub format: Option<Format>,
    /// The decimal mark in a CSV file [default: as its numbers show]
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<Decimal>,
}

impl Source {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), format: None, decimal: None }
    }

    /// `known_names` are the names of fields or the label. They help to find a CSV file's header.
    pub fn open(&self, known_names: &[&str]) -> Result<DataFile, DataError> {
        let unknown = |why| DataError::Usage(format!("{why}; --format names the format"));
        if is_standard_stream(&self.path) {
            let format =
                self.format.ok_or_else(|| unknown("standard input has no extension".into()))?;
            return DataFile::new("standard input", io::stdin(), format, self.decimal, known_names);
        }
        let name = self.path.display().to_string();
        let unreadable =
            |error: io::Error| DataError::Unreadable(format!("cannot read {name}: {error}"));
        let file = File::open(&self.path).map_err(unreadable)?;
        let found = file.metadata().map_err(unreadable)?;
        if found.is_dir() {
            return Err(unreadable(io::ErrorKind::IsADirectory.into()));
        }
        let format = self.format.map_or_else(|| Format::of(&self.path), Ok);
        let format = format.map_err(|why| unknown(format!("{name}: {why}")))?;
        let data = DataFile::new(&name, file, format, self.decimal, known_names)?;
        Ok(DataFile { size: found.is_file().then_some(found.len()), ..data })
    }
}

pub struct DataFile {
    pub(super) lines: Lines,
    /// None for JSON Lines.
    pub(super) table: Option<Table>,
    pub(super) size: Option<u64>,
    format: Format,
}

impl DataFile {
    pub fn new(
        name: &str,
        bytes: impl Read + Send + 'static,
        format: Format,
        decimal: Option<Decimal>,
        known_names: &[&str],
    ) -> Result<Self, DataError> {
        let mut lines = Lines::new(name.to_owned(), bytes);
        let table = match format {
            Format::Csv => Some(Table::csv(&mut lines, known_names, decimal)?),
            Format::Arff => Some(Table::arff(&mut lines)?),
            Format::Jsonl => jsonl::check_start(&mut lines).map(|()| None)?,
        };
        Ok(Self { lines, table, size: None, format })
    }

    pub fn name(&self) -> &str {
        self.lines.name()
    }

    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether this is a table without a column for `name`, which may be a JSON pointer.
    pub fn lacks(&self, name: &str) -> bool {
        self.table
            .as_ref()
            .is_some_and(|table| column_of(table, name, &pointer_keys(name)).is_none())
    }

    pub fn lacks_field(&self, field: &Field) -> bool {
        self.table
            .as_ref()
            .is_some_and(|table| column_of(table, &field.name, &field.keys()).is_none())
    }
}

/// The column of a field: by its name, or else by its path, whole or its last key.
pub(super) fn column_of(table: &Table, name: &str, keys: &[String]) -> Option<usize> {
    let find =
        |name: &str| find_name(table.columns.iter().map(|column| column.name.as_str()), name);
    find(name).or_else(|| find(&keys.join("."))).or_else(|| find(keys.last()?))
}

/// Some names, for a message.
pub(super) fn listed<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    const MOST: usize = 30;
    let more = names.len().saturating_sub(MOST);
    let shown: Vec<_> = names.take(MOST).map(|name| format!("{:?}", clipped(name))).collect();
    shown.join(", ") + &if more > 0 { format!(" and {more} more") } else { String::new() }
}

fn clipped(name: &str) -> &str {
    name.char_indices().nth(60).map_or(name, |(end, _)| &name[..end])
}
