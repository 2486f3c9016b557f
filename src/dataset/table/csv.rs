//! Delimited text: splitting it into rows, and finding its separator and its header.

use csv_core::ReadFieldResult;

use super::spelling::{self, is_missing_number};
use super::{Column, Row, same_name};
use crate::dataset::DataError;
use crate::dataset::lines::{Lines, Place};
use crate::record::limits::RECORD_BYTES;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is among this many rows at the top.
const TOP_ROWS: usize = 100;
const TOP_BYTES: u64 = 8 << 20;

pub struct Csv {
    pub separator: u8,
    quoted: csv_core::Reader,
    cell: Vec<u8>,
}

impl Csv {
    fn new(separator: u8) -> Self {
        let quoted = csv_core::ReaderBuilder::new().delimiter(separator).build();
        Self { separator, quoted, cell: Vec::new() }
    }

    /// Reads the header, and leaves `lines` just after it. A row that holds one of `known_names`
    /// is taken for the header before any other.
    pub fn open(lines: &mut Lines, known_names: &[&str]) -> Result<(Self, Vec<Column>), DataError> {
        let separators = stated_separator(lines)?.map_or(SEPARATORS.to_vec(), |one| vec![one]);
        let start = lines.place();
        let mut readings = Vec::new();
        for separator in separators {
            lines.go_back(start);
            readings.push(Reading::new(separator, lines, known_names));
        }
        // Reversed, so that a tie goes to the commonest separator.
        let best = readings.into_iter().rev().max_by_key(Reading::merit);
        let Reading { csv, rows, header, error, .. } = best.expect("there is a separator to try");
        let Some((header, end)) = header.map(|index| &rows[index]) else {
            return Err(error.unwrap_or_else(|| lines.error(why_no_header(&rows))));
        };
        lines.go_back(*end);
        let columns = header.cells().take(header.filled_width()).enumerate();
        let columns = columns.map(|(index, name)| match spelling::unguarded(name) {
            "" => Column::new(format!("column{}", index + 1), None),
            name => Column::new(name.to_owned(), None),
        });
        Ok((csv, columns.collect()))
    }

    pub fn next(&mut self, lines: &mut Lines, row: &mut Row) -> Result<bool, DataError> {
        if !lines.advance()? {
            return Ok(false);
        }
        row.start(lines.number());
        let line = lines.text()?;
        if memchr::memchr(b'"', line.as_bytes()).is_some() {
            self.split_quoted(lines, row)?;
        } else {
            row.split(line, self.separator);
        }
        Ok(true)
    }

    fn split_quoted(&mut self, lines: &mut Lines, row: &mut Row) -> Result<(), DataError> {
        self.quoted.reset();
        let (start, mut filled, mut fresh) = (lines.offset(), 0, true);
        loop {
            let line = lines.text()?.as_bytes();
            self.cell.resize(self.cell.len().max(filled + line.len() + 2), 0);
            for mut input in [line, b"\n"] {
                loop {
                    // People type a space after the separator, which would hide an opening quote.
                    while fresh && let [b' ', rest @ ..] = input {
                        input = rest;
                    }
                    if input.is_empty() {
                        break;
                    }
                    let (result, read, written) =
                        self.quoted.read_field(input, &mut self.cell[filled..]);
                    (input, filled, fresh) = (&input[read..], filled + written, false);
                    if let ReadFieldResult::Field { record_end } = result {
                        row.push(&String::from_utf8_lossy(&self.cell[..filled]));
                        (filled, fresh) = (0, true);
                        if record_end {
                            return Ok(());
                        }
                    }
                }
            }
            if lines.offset() - start > RECORD_BYTES as u64 || !lines.advance()? {
                return Err(unclosed_quote(lines, row.line));
            }
        }
    }
}

pub fn unclosed_quote(lines: &Lines, line: u64) -> DataError {
    lines.error_at(line, "a quote opens here and its cell never closes it: close or remove it")
}

/// Excel's first line `sep=;`.
fn stated_separator(lines: &mut Lines) -> Result<Option<u8>, DataError> {
    let start = lines.place();
    if lines.advance()? {
        if lines.text()?.contains('\0') {
            return Err(lines.error("this is not UTF-8 text: save the file as CSV in UTF-8"));
        }
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] = lines.bytes() {
            return Ok(Some(*separator));
        }
    }
    lines.go_back(start);
    Ok(None)
}

/// The top of the file as one separator would have it.
struct Reading {
    csv: Csv,
    /// The rows that are not blank, each with the place after it.
    rows: Vec<(Row, Place)>,
    /// What ended the rows early.
    error: Option<DataError>,
    header: Option<usize>,
    named: bool,
    /// The width that most rows have, and how many have it.
    usual: (usize, usize),
}

impl Reading {
    fn new(separator: u8, lines: &mut Lines, known_names: &[&str]) -> Self {
        let (mut csv, mut rows, mut row) = (Csv::new(separator), Vec::new(), Row::default());
        let mut error = None;
        while rows.len() < TOP_ROWS && lines.offset() < TOP_BYTES {
            match csv.next(lines, &mut row) {
                Ok(true) if row.filled_width() == 0 => {}
                Ok(true) => rows.push((std::mem::take(&mut row), lines.place())),
                other => {
                    error = other.err();
                    break;
                }
            }
        }
        let widths = || rows.iter().map(|(row, _)| row.width());
        let counted = widths().map(|width| (width, widths().filter(|&w| w == width).count()));
        let usual = counted.max_by_key(|&(width, count)| (count, width)).unwrap_or_default();

        // A title has far fewer cells than the table under it, even when it is padded.
        let filled = |row: &Row| row.cells().filter(|cell| !cell.is_empty()).count();
        let mut fills: Vec<usize> = rows.iter().map(|(row, _)| filled(row)).collect();
        fills.sort_unstable();
        let usual_fill = fills.get(fills.len() / 2).copied().unwrap_or(0);
        // The index column that pandas and R write has no name.
        let is_wide = |row: &Row| filled(row) + usize::from(row.cell(0).is_empty()) >= usual_fill;
        let names_known = |row: &Row| {
            row.cells().any(|cell| known_names.iter().any(|name| same_name(name, cell)))
        };
        let named = rows.iter().position(|(row, _)| names_known(row) && is_wide(row));
        let header = named.or_else(|| {
            let first_wide = rows.iter().position(|(row, _)| is_wide(row));
            first_wide.filter(|&index| !rows[index].0.cells().any(is_a_value))
        });
        Self { csv, rows, error, header, named: named.is_some(), usual }
    }

    fn merit(&self) -> (bool, bool, usize, usize) {
        let (width, count) = self.usual;
        (width > 1, self.named, count, width)
    }
}

fn is_a_value(cell: &str) -> bool {
    !is_missing_number(cell) && spelling::looks_like_a_number(cell)
}

fn why_no_header(rows: &[(Row, Place)]) -> &'static str {
    if rows.is_empty() {
        "the file is empty"
    } else {
        "there is no header, as the table's first row holds numbers and not the label's name: \
         add a row of column names"
    }
}
