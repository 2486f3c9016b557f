//! Reading a file behind a progress bar, and accounting for the rows that were left out.

use std::path::Path;

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::terminal::warn;
use crate::dataset::{DataError, DataFile, Output, Raw, Reader, would_overwrite};
use crate::lab::wording::{count, printable};
use crate::record::{Record, Schema};
use crate::settings::{Invalid, Settings};

/// The rows between two looks at the bar.
const STRIDE: u64 = 512;

pub struct Reading {
    pub reader: Reader,
    bar: ProgressBar,
}

impl Reading {
    pub fn new(file: DataFile, settings: &Settings, schema: &Schema) -> Result<Self, DataError> {
        let reader = Reader::new(file, &settings.record, schema)?;
        let template = match reader.size() {
            Some(_) => "{msg} {wide_bar} {percent:>3} %  {eta} left",
            None => "{msg} {spinner} {bytes}",
        };
        let bar = progress(reader.size(), template).with_message(printable(reader.name()));
        Ok(Self { reader, bar })
    }

    pub fn next(&mut self, record: &mut Record) -> Result<bool, DataError> {
        self.show();
        self.reader.next(record)
    }

    pub fn next_raw(&mut self, raw: &mut Raw, with_label: bool) -> Result<bool, DataError> {
        self.show();
        self.reader.next_raw(raw, with_label)
    }

    fn show(&self) {
        if self.reader.accepted().is_multiple_of(STRIDE) {
            self.bar.set_position(self.reader.position());
        }
    }

    /// Warns of rejected rows, and fails if they are most: the rest would not stand for the file.
    pub fn finish(self) -> Result<Reader> {
        let Self { reader, bar } = self;
        bar.finish_and_clear();
        let (name, accepted, rejected) =
            (reader.name(), reader.accepted(), reader.rejections().count());
        reader.rejections().in_words().for_each(|words| warn(format!("{name}: {words}")));
        if rejected > accepted {
            bail!(
                "{name}: {} of {} rows were rejected",
                count(rejected),
                count(rejected + accepted)
            );
        } else if accepted == 0 && reader.filtered() > 0 {
            bail!("{name}: record.only leaves out every record");
        } else if accepted == 0 {
            bail!("{name}: there is no record under the header");
        }
        for field in reader.never_seen() {
            warn(format!("{name}: no record has a value for {:?}", field.name));
        }
        Ok(reader)
    }
}

/// A bar on standard error, which shows only on a terminal and leaves nothing behind.
pub fn progress(length: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are constants");
    let bar = length.map_or_else(ProgressBar::no_length, ProgressBar::new);
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}

pub fn refuse_to_overwrite<'a>(
    output: &Path,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<(), Invalid> {
    match inputs.into_iter().any(|input| would_overwrite(output, input)) {
        true => Err(Invalid(format!(
            "{output:?} is also an input, and would be lost: name another file"
        ))),
        false => Ok(()),
    }
}

/// Opens an optional output before the work begins, so that a wrong path costs no time.
pub fn side_output(path: Option<&Path>, inputs: &[&Path]) -> Result<Option<Output>> {
    let Some(path) = path else { return Ok(None) };
    refuse_to_overwrite(path, inputs.iter().copied())?;
    Ok(Some(Output::create(path, true)?))
}
