//! `scarpd generate`

use std::path::PathBuf;

use anyhow::Result;

use super::reading::progress;
use crate::dataset::generate::{Generator, GeneratorSettings, LABEL, Stream};
use crate::dataset::{Format, LabelColumn, Writer, is_standard_stream};
use crate::record::Record;
use crate::settings::Invalid;

#[derive(clap::Args)]
pub struct Generate {
    #[command(flatten)]
    settings: GeneratorSettings,
    /// How many records
    #[arg(long, value_name = "N")]
    count: u64,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// The format to write [default: by the extension; jsonl on standard output]
    #[arg(long)]
    format: Option<Format>,
}

impl Generate {
    pub fn run(mut self) -> Result<()> {
        if self.settings.stream == Stream::Moving {
            self.settings.drift_every.get_or_insert(self.count.div_ceil(5));
        }
        let mut generator = Generator::new(&self.settings).map_err(Invalid)?;
        let format = Format::of_output(&self.output, self.format, Format::Jsonl)
            .map_err(|why| Invalid(format!("{why}; --format names the format")))?;
        let label = LabelColumn { name: LABEL.into(), place: usize::MAX };
        let mut writer = Writer::create(&self.output, format, generator.schema(), Some(label))?;
        let to_file = !is_standard_stream(&self.output);
        let bar =
            to_file.then(|| progress(Some(self.count), "{wide_bar} {percent:>3} %  {eta} left"));
        let mut record = Record::default();
        for written in 0..self.count {
            generator.next(&mut record);
            writer.write(&record)?;
            if let Some(bar) = bar.as_ref().filter(|_| written % 4096 == 0) {
                bar.set_position(written);
            }
        }
        Ok(writer.finish()?)
    }
}
