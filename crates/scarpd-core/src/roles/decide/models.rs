//! Chooses the model that each shard decides with, from the pins and the snapshots.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

use super::pin_reader::{Pin, PinReader};
use super::snapshot_reader::SnapshotReader;
use super::{DecisionModel, NoModel, ShardModels};
use crate::runtime::progress::TopicMark;
use crate::runtime::{Event, Fault, Lookup};
use crate::stage::{Plan, SourceOffsets};

/// A shard without a pin borrows another shard's model until its own has learnt this many records,
/// or [`MATURE_SHARE`] of what the other has.
const MATURE_RECORDS: u64 = 10_000;
const MATURE_SHARE: f64 = 0.25;

/// The models of all shards. Deciding never waits for Kafka or for a model to load: a new model is
/// prepared on the side, and then swapped in.
pub struct ModelStore {
    plan: Arc<Plan>,
    current: RwLock<Current>,
    readers: Mutex<(PinReader, SnapshotReader)>,
}

#[derive(Default)]
struct Current {
    /// One entry for each shard. It is empty until the models and pins topics have been read once.
    shards: Vec<ShardModels>,
    read_until: Arc<SourceOffsets>,
    pins: Option<TopicMark>,
}

impl ModelStore {
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { plan, current: RwLock::default(), readers: Mutex::default() }
    }

    /// Uses this model for every shard, in place of anything from Kafka.
    pub fn fix(&self, model: DecisionModel) {
        let models = ShardModels { used: Ok(Arc::new(model)), newest: None };
        self.current.write().unwrap_or_else(PoisonError::into_inner).shards =
            vec![models; self.plan.learner.shards as usize];
    }

    fn current(&self) -> RwLockReadGuard<'_, Current> {
        self.current.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns None before the first refresh, and for a shard that does not exist.
    pub fn get(&self, shard: u32) -> Option<ShardModels> {
        self.current().shards.get(shard as usize).cloned()
    }

    /// The shard's models, and the input offsets that the learners had reached when they published
    /// their newest snapshots.
    pub(super) fn with_read_until(&self, shard: u32) -> (ShardModels, Arc<SourceOffsets>) {
        let current = self.current();
        (current.shards[shard as usize].clone(), current.read_until.clone())
    }

    /// See [`PinReader::trusted`].
    pub(super) fn trusted_pins(&self) -> Option<TopicMark> {
        self.current().pins.clone()
    }

    pub fn shards(&self) -> Range<u32> {
        0..self.plan.learner.shards
    }

    /// Reads the new messages of the pins and models topics, and updates each shard's model.
    pub fn refresh(
        &self,
        lookup: &mut dyn Lookup,
        observe: &mut dyn FnMut(Event),
    ) -> Result<(), Fault> {
        let (pins, snapshots) = &mut *self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        // Read the pins first, so that an unapproved snapshot is never used while they are unknown.
        pins.read(lookup, &self.plan, observe)?;
        let read = snapshots.read(lookup, &self.plan, observe);
        // After the first successful refresh, apply pins even if the models topic cannot be read.
        if read.is_ok() || self.get(0).is_some() {
            self.swap_in(pins, snapshots, observe);
        }
        read
    }

    fn swap_in(
        &self,
        pins: &PinReader,
        snapshots: &SnapshotReader,
        observe: &mut dyn FnMut(Event),
    ) {
        let mut shards = Vec::new();
        for shard in self.shards() {
            let newest = snapshots.newest.get(&shard).cloned();
            let models = ShardModels { used: self.choose(shard, pins, snapshots), newest };
            let words = models.describe(shard);
            if self.get(shard).is_none_or(|before| before.describe(shard) != words) {
                observe(Event::Notice(words));
            }
            shards.push(models);
        }
        // After the number of shards changes, two shards' snapshots may have an offset for the same
        // partition. The shard that now owns the partition is applied last, so its offset wins.
        let mut read_until = SourceOffsets::default();
        for is_own_shard in [false, true] {
            for (&shard, offsets) in &snapshots.read_until {
                let is_own = |index| self.plan.shard_of(index) as u32 == shard;
                for (at, next) in offsets.iter().filter(|it| is_own(it.0.index) == is_own_shard) {
                    read_until.set(at, next);
                }
            }
        }
        *self.current.write().unwrap_or_else(PoisonError::into_inner) =
            Current { shards, read_until: Arc::new(read_until), pins: pins.trusted.clone() };
    }

    fn choose(
        &self,
        shard: u32,
        PinReader { pins, .. }: &PinReader,
        SnapshotReader { newest, .. }: &SnapshotReader,
    ) -> Result<Arc<DecisionModel>, NoModel> {
        if let Some(pinned) = pins.get(&shard).and_then(Pin::model) {
            return pinned;
        }
        let approved = pins.range(self.shards()).find_map(|(_, pin)| pin.model()?.ok());
        if self.plan.decide.require_pin {
            // A shard that was explicitly unpinned does not borrow another shard's pinned model.
            return approved.filter(|_| !pins.contains_key(&shard)).ok_or(NoModel::NotPinned);
        }
        // Other shards may not borrow the snapshots of a shard with a pin, even an unusable pin,
        // since those snapshots are not approved.
        let unpinned =
            newest.iter().filter(|(shard, _)| pins.get(shard).and_then(Pin::model).is_none());
        let most_learnt = unpinned.map(|(_, model)| model).max_by_key(|model| model.id.version);
        let other = approved.or_else(|| most_learnt.cloned()).ok_or(NoModel::NotPublished)?;
        let enough = MATURE_RECORDS.min((other.id.version as f64 * MATURE_SHARE) as u64);
        Ok(newest.get(&shard).filter(|own| own.id.version >= enough).cloned().unwrap_or(other))
    }
}

impl ShardModels {
    /// A sentence on what this shard decides with, for the log and for `validate`.
    pub fn describe(&self, shard: u32) -> String {
        let why = match &self.used {
            Ok(model) => {
                let kind = if model.pinned { "pinned" } else { "newest" };
                let (generation, version) = (model.id.generation, model.id.version);
                let lender = match model.id.shard {
                    owner if owner == shard => String::new(),
                    owner => format!(" of shard {owner}"),
                };
                let threshold = model.policy.threshold.map(|it| format!(", threshold {it}"));
                let threshold = threshold.unwrap_or_default();
                return format!(
                    "shard {shard} decides with the {kind} model{lender}: generation {generation}, \
                     version {version}{threshold}"
                );
            }
            Err(NoModel::NotPublished) => "the learn role has not published one that can be used",
            Err(NoModel::NotPinned) => {
                "decide.require_pin is set, and `scarpd model pin` has not chosen one"
            }
            Err(NoModel::UnusablePin) => "the pinned one cannot be used",
        };
        format!("shard {shard} has no model to decide with: {why}")
    }
}
