//! `scarpd run`

use std::path::PathBuf;

use scarp::Snapshot;
use scarpd_core::record::Field;
use scarpd_core::runtime::Role;
use scarpd_core::stage::DecideSettings;

use super::flags::Roles;
use super::model_source::read_model;
use crate::daemon::{Broker, Daemon};
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    roles: Roles,
    /// Only serve POST /predict, from the model in this file and without Kafka
    #[arg(long, value_name = "FILE")]
    snapshot: Option<PathBuf>,
}

impl Run {
    pub fn run(self, settings: &Settings) -> anyhow::Result<()> {
        scarpd_kafka::tune_malloc();
        let mut daemon = match &self.snapshot {
            None => Daemon::start(settings, &self.roles.chosen(settings), Broker::Real)?,
            Some(_) if self.roles.names_another_than(Role::DECIDE) => {
                let problem = "--snapshot runs the decide role alone, without Kafka. To decide with \
                               a file beside the other roles, use `scarpd model pin --snapshot FILE`";
                return Err(Invalid(problem.into()).into());
            }
            Some(path) => {
                let model = read_model(path)?;
                Daemon::serve_snapshot(&for_snapshot(settings.clone(), &model.snapshot)?, &model)?
            }
        };
        while daemon.tick() {}
        daemon.stop()
    }
}

/// Fills in what the settings leave out, so that a snapshot can be served without any.
fn for_snapshot(mut settings: Settings, snapshot: &Snapshot) -> Result<Settings, Invalid> {
    settings.kafka = Default::default();
    settings.kafka.application_id = "snapshot".into();
    settings.decide.get_or_insert_default().listen.get_or_insert(DecideSettings::USUAL_ADDRESS);
    if settings.fields.is_empty() {
        snapshot.check_alone().map_err(|error| Invalid(error.to_string()))?;
        settings.fields =
            snapshot.fields.iter().map(|it| Field::new(&it.name, it.kind).into()).collect();
    }
    if settings.record.label.is_empty() {
        settings.record.label = super::data::NO_LABEL.into();
    }
    Ok(settings)
}
