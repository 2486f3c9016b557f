//! CSV and ARFF: named columns over rows of text.

mod arff;
mod csv;
mod dialect;
mod header;
mod oddity;
mod row;
mod spelling;
mod survey;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use dialect::{Decimal, Dialect, Quotes};
pub use oddity::Oddity;
pub use row::Row;
pub use spelling::{Spelling, needs_guard};

use arff::Arff;
use csv::Csv;
use header::Header;
use survey::Survey;

use scarpd_core::record::{Derived, Field};

use super::lines::Lines;
use super::names::{find_name, listed};
use super::{DataError, RowFault, SAMPLE_BYTES};

pub const MAX_COLUMNS: usize = 20_000;
/// The number of rows sampled to detect how each column writes numbers and missing values.
const SURVEY_ROWS: usize = 1000;

/// The type that an ARFF header or a record's schema gives a column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Declared {
    Number,
    Category,
    Text,
    Date,
}

pub struct Column {
    pub name: String,
    pub declared: Option<Declared>,
    pub spelling: Spelling,
    /// A line with a number such as `1,234`, if nothing in the sample shows which decimal mark is
    /// meant.
    pub unclear_line: Option<u64>,
}

impl Column {
    fn new(name: String, declared: Option<Declared>) -> Self {
        let spelling = Spelling { literal: declared.is_some(), ..Spelling::default() };
        Self { name, declared, spelling, unclear_line: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowKind {
    Record,
    Blank,
    Comment,
    /// A repeat of the header row, as in concatenated files.
    Header,
    Faulty(RowFault),
}

enum Syntax {
    Csv(Box<Csv>),
    Arff(Arff),
}

pub struct Table {
    pub columns: Vec<Column>,
    /// The current row.
    pub row: Row,
    /// How the header was read, where that is a guess.
    pub warnings: Vec<String>,
    /// False if the header may be a row of data, whose cells must then stay out of every message.
    header_is_certain: bool,
    keep_totals: bool,
    syntax: Syntax,
}

impl Table {
    pub fn arff(lines: &mut Lines, dialect: &Dialect) -> Result<Self, DataError> {
        let (arff, columns) = Arff::open(lines)?;
        Self::new(Syntax::Arff(arff), columns, lines, dialect)
    }

    pub fn csv(lines: &mut Lines, known: &[&str], dialect: &Dialect) -> Result<Self, DataError> {
        let Header { csv, names, is_certain, warnings } = Header::find(lines, known, dialect)?;
        let separator = csv.separator;
        let columns = names.into_iter().map(|name| Column::new(name, None)).collect();
        let table = Self::new(Syntax::Csv(Box::new(csv)), columns, lines, dialect)?;
        let mut table = Self { warnings, header_is_certain: is_certain, ..table };
        let mut surveys = vec![Survey::default(); table.columns.len()];
        table.sample(lines, SURVEY_ROWS, |row, columns| {
            for ((survey, column), cell) in surveys.iter_mut().zip(columns).zip(row.cells()) {
                if !column.spelling.is_missing_number(cell) {
                    survey.add(cell, row.line);
                }
            }
        })?;
        let mut shown = surveys.iter().filter_map(Survey::decimal);
        let agreed = shown.next().filter(|&first| shown.all(|other| other == first));
        for (column, survey) in table.columns.iter_mut().zip(surveys) {
            let decimal = dialect.decimal.or(survey.decimal()).or(agreed);
            column.unclear_line = survey.unclear_line(separator).filter(|_| decimal.is_none());
            survey.complete(&mut column.spelling, decimal);
        }
        Ok(table)
    }

    fn new(
        syntax: Syntax,
        mut columns: Vec<Column>,
        lines: &Lines,
        dialect: &Dialect,
    ) -> Result<Self, DataError> {
        if columns.len() > MAX_COLUMNS {
            let count = columns.len();
            return Err(
                lines.error(format!("there are {count} columns, and the limit is {MAX_COLUMNS}"))
            );
        }
        let mut names = BTreeSet::new();
        if let Some(repeat) = columns.iter().position(|column| !names.insert(&column.name)) {
            let problem =
                format!("column {} has the name of an earlier one: rename it", repeat + 1);
            return Err(lines.error(problem));
        }
        let has_marks = !dialect.missing.is_empty() || !dialect.not_missing.is_empty();
        let marks = has_marks.then(|| Arc::new(dialect.clone()));
        columns.iter_mut().for_each(|column| column.spelling.marks = marks.clone());
        let (row, warnings, keep_totals) = (Row::default(), Vec::new(), dialect.keep_totals);
        Ok(Self { columns, row, warnings, header_is_certain: true, keep_totals, syntax })
    }

    /// The column of a field: by its name, or else by its path, whole or its last key.
    pub fn column(&self, name: &str, keys: &[String]) -> Option<usize> {
        let find = |name: &str| find_name(self.columns.iter().map(|it| it.name.as_str()), name);
        find(name).or_else(|| find(&keys.join("."))).or_else(|| find(keys.last()?))
    }

    /// The keys of each value that the field is read from, and the column that holds it.
    pub fn columns_of(&self, field: &Field) -> impl Iterator<Item = (Vec<String>, Option<usize>)> {
        field.sources().into_iter().map(|keys| {
            let column = match field.derived {
                None | Some(Derived::Decimal { .. }) => self.column(&field.name, &keys),
                Some(_) => self.column(&keys.join("."), &keys),
            };
            (keys, column)
        })
    }

    /// Completes a message about a name that no column has.
    pub fn names_in_words(&self) -> String {
        match self.header_is_certain {
            true => listed(self.columns.iter().map(|column| column.name.as_str())),
            false => "the first row is not shown, as it may be data. If it is, add a row of \
                      column names above it"
                .into(),
        }
    }

    /// Calls `visit` on up to `max` of the next records, and then rewinds to the first of them.
    pub fn sample(
        &mut self,
        lines: &mut Lines,
        max: usize,
        mut visit: impl FnMut(&Row, &[Column]),
    ) -> Result<(), DataError> {
        let (start, end) = (lines.place(), lines.offset() + SAMPLE_BYTES);
        let mut rows = 0;
        while rows < max && lines.offset() <= end {
            let Some(kind) = self.advance(lines)? else { break };
            rows += usize::from(kind != RowKind::Blank);
            if kind == RowKind::Record {
                visit(&self.row, &self.columns);
            }
        }
        lines.go_back(start);
        Ok(())
    }

    /// Moves to the next row, if there is one.
    pub fn advance(&mut self, lines: &mut Lines) -> Result<Option<RowKind>, DataError> {
        let (more, is_csv) = match &mut self.syntax {
            Syntax::Csv(csv) => (csv.next(lines, &mut self.row)?, true),
            Syntax::Arff(arff) => (arff.next(lines, &mut self.row)?, false),
        };
        let (row, columns) = (&self.row, self.columns.len());
        let fits = row.width() == columns || row.width() > columns && row.filled_width() <= columns;
        let mut names = self.columns.iter().enumerate();
        Ok(Some(match () {
            () if !more => return Ok(None),
            // Two stray quotes have swallowed the rows between them.
            () if lines.number() > row.line && !fits => {
                return Err(csv::unclosed_quote(lines, row.line));
            }
            () if row.filled_width() == 0 && (is_csv || lines.is_blank()) => RowKind::Blank,
            () if row.width() == 0 => RowKind::Comment,
            () if is_csv && names.all(|(at, it)| header::name(row, at) == it.name) => {
                RowKind::Header
            }
            () if !fits => RowKind::Faulty(RowFault::WrongWidth),
            () if is_csv && self.is_totals_row() => RowKind::Faulty(RowFault::TotalsRow),
            () => RowKind::Record,
        }))
    }

    fn is_totals_row(&self) -> bool {
        let first = self.row.cell(0).trim_end_matches(':');
        let is_total = |word: &&str| word.eq_ignore_ascii_case(first);
        ["total", "totals", "grand total", "subtotal"].iter().any(is_total)
            && self.row.cells().take(self.columns.len()).any(str::is_empty)
            && !self.keep_totals
    }
}
