//! `scarpd validate`: the checks of a start, without starting.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::bail;

use crate::kafka::{Cluster, Inspector, diagnose};
use crate::runtime::{Fault, Perturbing, Role, Stop, Topic, reset_settings, stored_trainer};
use crate::settings::{Invalid, Settings};
use crate::stage::Plan;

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
        let plan = Arc::new(settings.plan(&cluster)?);
        let perturbing = roles.contains(&Role::Perturb).then(|| settings.perturbing(&plan));
        let perturbing = perturbing.transpose()?;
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
            if let Some(duty) = &perturbing {
                findings.extend(changed_windows(&cluster, duty)?.map(Err));
            }
            if roles.contains(&Role::Learn) {
                findings.extend(changed_learner(&cluster, &plan)?.map(Err));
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

/// None before the first run. Beside a running instance, only a conflict with the settings is sure,
/// so the callers leave other faults to the start.
fn stored(cluster: &Cluster, role: Role) -> Result<Option<Inspector>, Fault> {
    let inspector = Inspector::new(cluster, role, Arc::default())?;
    Ok(inspector.find(Topic::Checkpoints)?.map(|_| inspector))
}

fn changed_windows(cluster: &Cluster, duty: &Perturbing) -> Result<Option<String>, Fault> {
    let Some(mut inspector) = stored(cluster, Role::Perturb)? else { return Ok(None) };
    let reset = reset_settings(&mut inspector, duty).ok();
    let change = reset.and_then(|it| it.warnings.into_iter().chain(it.effects).next());
    Ok(change.map(|change| format!("{change}: go back, or see `scarpd reset settings -c FILE`")))
}

fn changed_learner(cluster: &Cluster, plan: &Plan) -> Result<Option<String>, Fault> {
    let Some(mut inspector) = stored(cluster, Role::Learn)? else { return Ok(None) };
    let conflict = |shard| match stored_trainer(&mut inspector, plan, shard) {
        Err(Fault::Stop(Stop { message, in_settings: true })) => Some(message),
        _ => None,
    };
    Ok((0..cluster.shards as i32).find_map(conflict))
}
