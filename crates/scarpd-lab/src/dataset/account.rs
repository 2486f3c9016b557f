//! A file's account: a summary of how its rows and columns were used. It never quotes a value.

use std::fmt;

use indexmap::IndexMap;
use scarpd_core::record::Code;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Account {
    pub rows: Rows,
    /// The number of skipped rows for each reason.
    pub skipped: IndexMap<&'static str, u64>,
    pub rejected: Vec<Rejected>,
    pub columns: Vec<ColumnUse>,
    /// By field: the sensitive values that the perturbation published as missing.
    pub withheld: IndexMap<String, u64>,
    /// A warning for each guess about the file that the user may want to overrule.
    pub warnings: Vec<String>,
}

/// Each row that is read is used, skipped or rejected.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Rows {
    pub read: u64,
    pub used: u64,
    pub skipped: u64,
    pub rejected: u64,
    /// False if the command stopped before the file's end.
    pub complete: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct ColumnUse {
    pub name: String,
    /// How the column was used: "label", "left out", "protected", or the type of its field.
    pub taken_as: &'static str,
    pub sensitive: bool,
    pub why: String,
}

impl ColumnUse {
    pub const LEFT_OUT: &str = "left out";
    pub const PROTECTED: &str = "protected";

    pub fn new(name: &str, taken_as: &'static str, why: impl Into<String>) -> Self {
        Self { name: name.to_owned(), taken_as, sensitive: false, why: why.into() }
    }
}

/// The rows that were rejected for one cause.
#[derive(Clone, Debug, Serialize)]
pub struct Rejected {
    pub code: RowFault,
    pub field: Option<String>,
    pub first_line: u64,
    pub rows: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowFault {
    WrongWidth,
    TotalsRow,
    /// The daemon would send this row to the dead-letter topic.
    Record(Code),
}

impl RowFault {
    fn code_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::WrongWidth => (
                "wrong_width",
                "give it one cell for each column, and quote those that hold the separator",
            ),
            Self::TotalsRow => ("totals_row", "if it is a record and not a sum, use --keep-totals"),
            Self::Record(code @ Code::NotANumber) => (
                code.as_str(),
                "write a number or nothing there; in a table, --missing names a word for nothing",
            ),
            Self::Record(code) => (code.as_str(), code.remedy()),
        }
    }
}

impl Serialize for RowFault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.code_and_remedy().0)
    }
}

impl Account {
    pub(super) fn skip(&mut self, reason: &'static str) {
        self.rows.skipped += 1;
        *self.skipped.entry(reason).or_default() += 1;
    }

    pub(super) fn reject(&mut self, line: u64, code: RowFault, field: Option<String>) {
        self.rows.rejected += 1;
        match self.rejected.iter_mut().find(|kind| kind.code == code && kind.field == field) {
            Some(kind) => kind.rows += 1,
            None => self.rejected.push(Rejected { code, field, first_line: line, rows: 1 }),
        }
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, (code, remedy)) = (self.first_line, self.code.code_and_remedy());
        match self.rows {
            1 => write!(out, "line {line} was rejected: {code}")?,
            rows => write!(out, "{rows} rows were rejected, the first on line {line}: {code}")?,
        }
        if let Some(field) = &self.field {
            write!(out, " in {field:?}")?;
        }
        write!(out, " ({remedy})")
    }
}
