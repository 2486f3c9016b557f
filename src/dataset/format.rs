//! The file formats, and telling them by a file's name.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A header and rows, separated by commas, semicolons, tabs or bars
    #[value(alias = "tsv")]
    Csv,
    /// Weka's format, dense or sparse
    Arff,
    /// One JSON object a line
    #[value(aliases = ["json", "ndjson"])]
    Jsonl,
}

impl Format {
    /// The error says why the name tells no format, without the remedy.
    pub fn of(path: &Path) -> Result<Self, &'static str> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        match extension.to_str().unwrap_or_default() {
            "csv" | "tsv" => Ok(Self::Csv),
            "arff" => Ok(Self::Arff),
            "jsonl" | "ndjson" | "json" => Ok(Self::Jsonl),
            "xlsx" | "xls" | "ods" | "numbers" => Err("scarpd has no workbook format: use CSV"),
            "gz" | "zip" | "zst" | "bz2" | "xz" => {
                Err("scarpd does not compress or decompress files: use a pipe and `-`")
            }
            _ => Err("the name does not end in .csv, .tsv, .arff or .jsonl"),
        }
    }

    /// The format that was asked for, or else the name's, or on a stream `usual`.
    pub fn of_output(path: &Path, asked: Option<Self>, usual: Self) -> Result<Self, String> {
        let on_a_stream = (is_standard_stream(path) || path.starts_with("/dev")).then_some(usual);
        let format = asked.or(on_a_stream).map_or_else(|| Self::of(path), Ok);
        format.map_err(|why| format!("{}: {why}", path.display()))
    }
}

/// Whether `path` stands for standard input or output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}
