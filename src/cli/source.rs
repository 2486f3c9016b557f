//! The options that say how to read a data file, and what its columns are.

use std::path::PathBuf;

use scarpd_lab::dataset::infer::Hints;
use scarpd_lab::dataset::{DataError, DataFile, Decimal, Dialect, Format, Quotes, Source};

#[derive(Clone, clap::Args)]
pub struct SourceOptions {
    /// A data file, which may end in .gz or .zst, or - for standard input
    #[arg(value_name = "DATA")]
    pub path: PathBuf,
    /// The format of DATA [default: by its extension]
    #[arg(long, help_heading = "Reading")]
    format: Option<Format>,
    /// The decimal mark in a CSV file [default: as its numbers show]
    #[arg(long, value_name = "MARK", help_heading = "Reading")]
    decimal: Option<Decimal>,
    /// The character between cells, or `tab` [default: as the first rows show]
    #[arg(long, value_name = "CHAR", value_parser = parse_separator, help_heading = "Reading")]
    separator: Option<u8>,
    /// The line that has the column names [default: the first below any title]
    #[arg(long, value_name = "N", help_heading = "Reading")]
    header_line: Option<u64>,
    /// How to read quotes [default: standard, unless that would join complete rows]
    #[arg(long, value_name = "HOW", help_heading = "Reading")]
    quotes: Option<Quotes>,
    /// Further cells that mean "no value" in a table, such as -999
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading")]
    #[arg(allow_negative_numbers = true)]
    missing: Vec<String>,
    /// Cells that are values, though they usually mean "no value", such as NA
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading")]
    not_missing: Vec<String>,
    /// Read a row that starts with "Total" as a record
    #[arg(long, help_heading = "Reading")]
    keep_totals: bool,
}

fn parse_separator(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !matches!(byte, b'"' | b'\n' | b'\r') => Ok(byte),
        _ => Err("give one ASCII character other than a quote, or `tab`"),
    }
}

impl SourceOptions {
    pub fn open(&self, known_names: &[&str]) -> Result<DataFile, DataError> {
        self.source().open(known_names)
    }

    /// Opens a second file with the same options. Its format comes from its name, or else is
    /// `usual`.
    pub fn open_other(
        &self,
        path: PathBuf,
        usual: Format,
        known_names: &[&str],
    ) -> Result<DataFile, DataError> {
        let format = Some(Format::of_input(&path).unwrap_or(usual));
        Source { path, format, ..self.source() }.open(known_names)
    }

    fn source(&self) -> Source {
        let Self {
            path,
            format,
            decimal,
            separator,
            header_line,
            quotes,
            missing,
            not_missing,
            keep_totals,
        } = self.clone();
        let dialect =
            Dialect { decimal, separator, header_line, quotes, missing, not_missing, keep_totals };
        Source { path, format, dialect }
    }
}

#[derive(Clone, clap::Args)]
pub struct ColumnOptions {
    /// The fields to hide. Ids are hashed, and a column that gives one of these away is hidden too
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    sensitive: Vec<String>,
    /// Publish these columns or ids as they are, whatever they give away
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    public: Vec<String>,
    /// Report results by the groups of these columns, and never publish, learn from or decide on them
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    protected: Vec<String>,
    /// The positive label's probability may only rise as these numbers rise
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    increasing: Vec<String>,
    /// The positive label's probability may only fall as these numbers rise
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    decreasing: Vec<String>,
    /// Give no answer for a record that lacks one of these [default: the important fields that are hardly ever missing]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    required: Vec<String>,
    /// Read these as numbers
    #[arg(long = "number", value_name = "A,B", value_delimiter = ',')]
    numbers: Vec<String>,
    /// Read these as categories, such as a branch number
    #[arg(long = "category", value_name = "A,B", value_delimiter = ',')]
    categories: Vec<String>,
    /// Carry these as ids, and do not learn from them
    #[arg(long = "id", value_name = "A,B", value_delimiter = ',')]
    ids: Vec<String>,
    /// Publish and learn from the hour, weekday and month of these times
    #[arg(long = "time", value_name = "A,B", value_delimiter = ',')]
    times: Vec<String>,
    /// Leave these out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Read A as a base64 decimal with N digits after the point, such as salary=2
    #[arg(long = "scale", value_name = "A=N", value_delimiter = ',', value_parser = parse_scale)]
    scales: Vec<(String, i32)>,
    /// Read each JSON message whole, even if it looks like a change event's envelope
    #[arg(long)]
    no_envelope: bool,
}

fn parse_scale(text: &str) -> Result<(String, i32), &'static str> {
    let parts = text.rsplit_once('=').and_then(|(name, n)| Some((name.into(), n.parse().ok()?)));
    parts.ok_or("write it as in salary=2")
}

impl ColumnOptions {
    pub fn hints(&self) -> Hints {
        let Self {
            sensitive,
            public,
            protected,
            increasing,
            decreasing,
            required,
            numbers,
            categories,
            ids,
            times,
            ignore,
            scales,
            no_envelope,
        } = self.clone();
        Hints {
            sensitive,
            public,
            protected,
            increasing,
            decreasing,
            required,
            numbers,
            categories,
            ids,
            times,
            ignore,
            scales,
            no_envelope,
            ..Hints::default()
        }
    }

    /// Makes the column an id, unless an option gives it a type.
    pub fn default_to_id(&mut self, name: &String) {
        if self.hints().types().iter().all(|(_, names, _)| !names.contains(name)) {
            self.ids.push(name.clone());
        }
    }
}
