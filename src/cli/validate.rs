//! `scarpd validate`: the checks of a start, without starting.

use std::io::{self, Write};

use anyhow::bail;

use crate::kafka::diagnose;
use crate::perturb::Perturbation;
use crate::runtime::{Fault, Role, Stop};
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
pub struct Validate {
    /// Also check the brokers, the topics and the rights. It writes no record
    #[arg(long)]
    connect: bool,
    /// The roles that these settings and credentials are for
    #[arg(long, value_delimiter = ',', default_value = "perturb,learn")]
    role: Vec<Role>,
}

impl Validate {
    pub fn run(self, settings: &Settings) -> anyhow::Result<()> {
        let roles: Vec<_> = Role::ALL.into_iter().filter(|role| self.role.contains(role)).collect();
        let (schema, cluster) = (settings.schema()?, settings.cluster()?);
        if roles.contains(&Role::Perturb) {
            Perturbation::new(&settings.perturb, &schema).map_err(Invalid)?;
        }
        let mut out = io::stdout().lock();
        writeln!(out, "ok       the settings are valid")?;
        for warning in settings.perturb.warnings(&schema) {
            writeln!(out, "warning  {warning}")?;
        }
        if !self.connect {
            return Ok(());
        }

        let findings = diagnose(&cluster, &roles).map_err(|fault| match fault {
            Fault::Stop(Stop { message, in_settings: true }) => Invalid(message).into(),
            fault => anyhow::Error::from(fault),
        })?;
        for finding in &findings {
            // A broker's words are part of some.
            let (Ok(text) | Err(text)) = finding;
            let verdict = if finding.is_ok() { "ok" } else { "problem" };
            writeln!(out, "{verdict:<8} {}", text.replace(char::is_control, " "))?;
        }
        match findings.iter().filter(|finding| finding.is_err()).count() {
            0 => Ok(()),
            1 => bail!("scarpd cannot run until this problem is mended"),
            problems => bail!("scarpd cannot run until these {problems} problems are mended"),
        }
    }
}
