//! `scarpd run`

use crate::daemon::{Broker, Daemon};
use crate::runtime::Role;
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Run {
    /// The stages to run
    #[arg(long, value_name = "ROLES", value_delimiter = ',', default_value = "perturb,learn")]
    role: Vec<Role>,
}

impl Run {
    pub fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let mut daemon = Daemon::start(settings, &self.role, Broker::Real)?;
        while daemon.tend() {}
        daemon.stop()
    }
}
