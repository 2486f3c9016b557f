//! `scarpd validate`: the checks of a start, without starting.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::bail;

use crate::kafka::{Cluster, Inspector, diagnose};
use crate::perturb::Perturbation;
use crate::runtime::{Fault, Perturbing, Role, Stop, Topic, reset_settings, stored_trainer};
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
pub struct Validate {
    /// Also check the brokers, topics and rights, and that the settings fit what is stored. It writes no record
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

        let mut findings = diagnose(&cluster, &roles).map_err(|fault| match fault {
            Fault::Stop(Stop { message, in_settings: true }) => Invalid(message).into(),
            fault => anyhow::Error::from(fault),
        })?;
        if findings.iter().all(Result::is_ok) {
            for &role in &roles {
                findings.extend(conflict(settings, &cluster, role)?.map(Err));
            }
        }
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

/// How the settings are at odds with what the role has stored. A first run has stored nothing, and
/// beside a running instance only such a conflict is sure, so other faults are left to the start.
fn conflict(settings: &Settings, cluster: &Cluster, role: Role) -> anyhow::Result<Option<String>> {
    let plan = Arc::new(settings.plan(cluster)?);
    let inspector = &mut Inspector::new(cluster, role, Arc::default())?;
    if inspector.find(Topic::Checkpoints)?.is_none() {
        return Ok(None);
    }
    Ok(match role {
        Role::Perturb => {
            let perturbation = Perturbation::new(&plan.perturb, &plan.schema).map_err(Invalid)?;
            let duty = Perturbing::new(plan, perturbation, settings.kafka.start);
            let reset = reset_settings(inspector, &duty).ok();
            let change = reset.and_then(|it| it.warnings.into_iter().chain(it.effects).next());
            change
                .map(|change| format!("{change}: go back, or see `scarpd reset settings -c FILE`"))
        }
        Role::Learn => (0..cluster.shards as i32).find_map(|shard| {
            match stored_trainer(inspector, &plan, shard) {
                Err(Fault::Stop(Stop { message, in_settings: true })) => Some(message),
                _ => None,
            }
        }),
    })
}
