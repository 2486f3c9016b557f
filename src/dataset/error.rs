//! Why a file, or one row of it, cannot be read. Neither ever quotes a value.

use std::fmt;

use crate::record::Code;

/// Stops the reading of a file.
#[derive(Debug, thiserror::Error)]
pub enum DataError {
    /// The file is at fault.
    #[error("{0}")]
    Unreadable(String),
    /// The options or settings do not fit the file.
    #[error("{0}")]
    Usage(String),
}

/// A row that was left out. The rows after it are still read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejected {
    pub line: u64,
    /// A dead letter's code, `wrong_width` or `totals_row`.
    pub code: &'static str,
    pub field: Option<String>,
}

/// Rejected rows, counted by code and field.
#[derive(Clone, Debug, Default)]
pub struct Rejections {
    /// The first row of each kind, and how many there were.
    kinds: Vec<(Rejected, u64)>,
}

impl Rejections {
    pub fn add(&mut self, row: Rejected) {
        let same = |first: &Rejected| first.code == row.code && first.field == row.field;
        match self.kinds.iter_mut().find(|(first, _)| same(first)) {
            Some((_, count)) => *count += 1,
            None => self.kinds.push((row, 1)),
        }
    }

    pub fn count(&self) -> u64 {
        self.kinds.iter().map(|(_, count)| count).sum()
    }

    /// One sentence for each kind.
    pub fn in_words(&self) -> impl Iterator<Item = String> {
        self.kinds.iter().map(|(first, count)| match count {
            1 => format!("line {} was rejected: {first}", first.line),
            _ => format!("{count} rows were rejected, the first on line {}: {first}", first.line),
        })
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.code)?;
        if let Some(field) = &self.field {
            write!(out, " in {field:?}")?;
        }
        let of_the_daemon = Code::ALL.into_iter().find(|code| code.as_str() == self.code);
        let remedy = match self.code {
            "wrong_width" => {
                "give it one cell for each column, and quote those that hold the separator"
            }
            "totals_row" => "it sums up the table, and is no record",
            "not_a_number" => "write a number or nothing there, or make the field a category",
            _ => of_the_daemon.map_or("", Code::remedy),
        };
        write!(out, " ({remedy})")
    }
}
