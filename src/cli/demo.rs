//! `scarpd demo`

use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Demo {
    /// End after this many records [default: run until Ctrl-C]
    #[arg(long, value_name = "N")]
    records: Option<u64>,
}

impl Demo {
    pub fn run(self, settings: Settings) -> anyhow::Result<()> {
        crate::daemon::demo(settings, self.records)
    }
}
