//! Where the `model` commands find a snapshot: in a file, in the models topic, or among the pins.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use scarp::decision::StoredModel;
use scarpd_core::roles::decide::pins::{PinHistory, PinnedModel};
use scarpd_core::runtime::{
    Fault, Lookup, ModelFilter, Published, Role, Topic, fetch_experts, find_snapshots,
};
use scarpd_kafka::Inspector;

use super::terminal::warn;
use crate::settings::{Invalid, Settings};

/// The size limit for a snapshot file. It is far above any real snapshot, however it is indented.
const MAX_FILE_BYTES: u64 = 64 << 20;
/// The learner counts generations from 1, which leaves this one for models pinned from a file.
pub const FILE_GENERATION: u32 = 0;

/// The flags that say which model a command is about.
#[derive(Clone, clap::Args)]
pub struct ModelChoice {
    /// Read this file instead of the models topic
    #[arg(long, value_name = "FILE", global = true)]
    pub snapshot: Option<PathBuf>,
    /// Only this shard [default: 0 where one model is needed, and otherwise every shard]
    #[arg(long, value_name = "N", global = true)]
    pub shard: Option<u32>,
    /// Only a model of this version [default: the newest]
    #[arg(long, value_name = "N", global = true)]
    pub version: Option<u64>,
    /// Only a model of this generation, as versions repeat after `reset model`; 0 is for pinned files
    #[arg(long, value_name = "N", global = true)]
    pub generation: Option<u32>,
    /// The model that is pinned now
    #[arg(long, global = true, conflicts_with = "snapshot")]
    pub pinned: bool,
}

impl ModelChoice {
    pub fn filter(&self) -> ModelFilter {
        ModelFilter { generation: self.generation, shard: self.shard, version: self.version }
    }

    /// Up to `limit` snapshots, the newest first. There is at least one.
    pub fn list(&self, settings: &Settings, limit: usize) -> Result<Vec<Published>> {
        let found = match &self.snapshot {
            Some(path) => {
                let snapshot = read_model(path)?.snapshot;
                Vec::from_iter(self.filter().matches(snapshot.model).then_some((None, snapshot)))
            }
            None => self.search(&mut connect(settings)?, limit)?,
        };
        self.refuse_none(found)
    }

    /// The newest snapshot that matches.
    pub fn one(&self, settings: &Settings) -> Result<Published> {
        if self.snapshot.is_some() {
            return Ok(self.list(settings, 1)?.remove(0));
        }
        self.one_of_shard(&mut connect(settings)?, self.shard.unwrap_or(0))
    }

    /// The newest snapshot that matches. One that is named as pinned, or by its version, comes with
    /// the policy of its latest pin.
    pub fn stored(&self, settings: &Settings) -> Result<StoredModel> {
        if let Some(path) = &self.snapshot {
            let stored =
                Some(read_model(path)?).filter(|it| self.filter().matches(it.snapshot.model));
            return Ok(self.refuse_none(Vec::from_iter(stored))?.remove(0));
        }
        let inspector = &mut connect(settings)?;
        let (_, snapshot) = self.one_of_shard(inspector, self.shard.unwrap_or(0))?;
        if !self.pinned && self.version.is_none() && snapshot.model.generation != FILE_GENERATION {
            return Ok(snapshot.into());
        }
        let history = match PinHistory::read(inspector) {
            Err(Fault::Fatal(why)) => {
                warn(format!("any pin's threshold is unknown, as the pins cannot be read: {why}"));
                PinHistory::default()
            }
            history => history?,
        };
        let pinned = history.models().find(|pinned| pinned.model == snapshot.model);
        Ok(pinned.map_or(Ok(snapshot.into()), PinnedModel::stored)?)
    }

    /// The newest snapshot in Kafka that matches, for this shard, with the experts that it names.
    pub fn one_of_shard(&self, inspector: &mut Inspector, shard: u32) -> Result<Published> {
        let found = Self { shard: Some(shard), ..self.clone() }.search(inspector, 1)?;
        let (time, mut snapshot) = self.refuse_none(found)?.remove(0);
        fetch_experts(inspector, &mut snapshot)?;
        Ok((time, snapshot))
    }

    fn refuse_none<T>(&self, found: Vec<T>) -> Result<Vec<T>> {
        if !found.is_empty() {
            Ok(found)
        } else if self.pinned {
            bail!("no such model is pinned: `scarpd model history` shows the pins")
        } else if self.shard.is_some() || self.version.is_some() || self.generation.is_some() {
            bail!("there is no such snapshot: `scarpd model list` shows those that there are")
        } else {
            bail!("there is no snapshot yet: one is published once a label has been learnt")
        }
    }

    fn search(&self, inspector: &mut Inspector, limit: usize) -> Result<Vec<Published>> {
        let filter = self.filter();
        let from_pins = |models: Vec<&PinnedModel>| -> Result<Vec<Published>> {
            let mut found: Vec<Published> = Vec::new();
            for pinned in models.into_iter().filter(|pinned| filter.matches(pinned.model)) {
                if found.len() < limit && found.iter().all(|(_, it)| it.model != pinned.model) {
                    found.push((pinned.published, pinned.snapshot()?));
                }
            }
            Ok(found)
        };
        if self.pinned {
            let history = PinHistory::read(inspector)?;
            let shards =
                std::collections::BTreeSet::from_iter(history.events.iter().map(|it| it.shard));
            return from_pins(
                shards.into_iter().filter_map(|shard| history.current(shard)).collect(),
            );
        }
        let is_named = self.version.is_some() || self.generation.is_some();
        if self.generation != Some(FILE_GENERATION)
            && (!is_named || inspector.exists(Topic::Models)?)
        {
            let found = find_snapshots(inspector, filter, limit, &mut |error| warn(error))?;
            if !found.is_empty() || !is_named {
                return Ok(found);
            }
        }
        // A pin holds a copy of its model, which the models topic may have compacted away.
        match PinHistory::read(inspector) {
            Ok(history) => from_pins(history.models().collect()),
            // A user may be allowed to read the models topic but not the pins topic, so that is no
            // error.
            Err(Fault::Fatal(_)) if self.generation != Some(FILE_GENERATION) => Ok(Vec::new()),
            Err(fault) => Err(fault.into()),
        }
    }
}

pub fn connect(settings: &Settings) -> Result<Inspector> {
    let cluster = settings.cluster();
    let cluster = cluster.map_err(|why| Invalid(format!("{why}; or pass --snapshot FILE")))?;
    Ok(Inspector::new(&cluster, Role::LEARN)?)
}

/// Reads a snapshot file, or the output of `model show --json`.
pub fn read_model(path: &Path) -> Result<StoredModel> {
    let doing = || format!("cannot read the snapshot in {path:?}");
    let (file, mut json) = (std::fs::File::open(path).with_context(doing)?, Vec::new());
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut json).with_context(doing)?;
    if json.len() as u64 > MAX_FILE_BYTES {
        bail!("{}: it is over 64 MiB, and a snapshot is under 1 MB", doing());
    }
    StoredModel::from_json(str::from_utf8(&json).with_context(doing)?.as_bytes())
        .with_context(doing)
}
