//! Follows the models topic, and keeps each shard's newest snapshot that can be used.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use scarp::Snapshot;

use super::DecisionModel;
use super::model::read_until;
use crate::runtime::snapshots::{StoredSnapshot, fetch_experts, newest_first};
use crate::runtime::{Event, Fault, Lookup, Partition, Timestamp, Topic};
use crate::stage::{Plan, SourceOffsets};

/// How many of a shard's snapshots are tried, the newest first. If none of them fits the settings,
/// older ones will not either. Messages that are not snapshots do not count as tries.
const MAX_TRIES: usize = 8;

#[derive(Default)]
pub struct SnapshotReader {
    /// Each shard's newest usable model.
    pub newest: BTreeMap<u32, Arc<DecisionModel>>,
    /// The input offsets that each shard's learner had reached at its last snapshot, even if that
    /// snapshot cannot be used.
    pub read_until: BTreeMap<u32, SourceOffsets>,
    /// The topic's id and the next offset, for each partition that has been read.
    positions: BTreeMap<Partition, (String, i64)>,
    /// The snapshot behind each model in `newest`. It is kept because the next snapshot may refer
    /// to its experts instead of including them.
    snapshots: BTreeMap<u32, Snapshot>,
    /// The last warning about each shard's snapshots, so that it is not logged again for each
    /// snapshot.
    complaints: BTreeMap<u32, String>,
}

/// A snapshot to try to load. The shard in its message's key matches the shard in its content.
struct Candidate {
    offset: i64,
    time: Option<Timestamp>,
    snapshot: Snapshot,
}

impl SnapshotReader {
    /// Reads the new snapshots. A missing models topic is not an error, since it does not exist
    /// before the learn role's first run.
    pub fn read(
        &mut self,
        lookup: &mut dyn Lookup,
        plan: &Plan,
        observe: &mut dyn FnMut(Event),
    ) -> Result<(), Fault> {
        if !lookup.exists(Topic::Models)? {
            return Ok(());
        }
        let topic = lookup.describe(Topic::Models)?;
        for partition in (0..topic.partitions).map(|index| Topic::Models.partition(index)) {
            let mut unread = lookup.stable_bounds(partition)?;
            if let Some((_, next)) = self.positions.get(&partition).filter(|it| it.0 == topic.id) {
                unread.start = unread.start.max(*next);
            }
            let shards = (0..plan.learner.shards).collect();
            for (shard, newest) in self.find(lookup, partition, unread.clone(), shards, observe)? {
                // After partitions were added, a shard's older snapshots are in another partition,
                // and must not replace a newer one.
                let known = self.newest.get(&shard).and_then(|model| model.published);
                if topic.partitions > 1 && newest.time < known {
                    continue;
                }
                let offsets = read_until(&newest.snapshot);
                self.load_newest_usable(lookup, plan, (partition, unread.start), newest, observe)?;
                self.read_until.insert(shard, offsets);
            }
            self.positions.insert(partition, (topic.id.clone(), unread.end.max(unread.start)));
        }
        Ok(())
    }

    /// The newest snapshot of each wanted shard. Messages that are not snapshots are skipped.
    fn find(
        &mut self,
        lookup: &mut dyn Lookup,
        partition: Partition,
        offsets: Range<i64>,
        mut wanted: BTreeSet<u32>,
        observe: &mut dyn FnMut(Event),
    ) -> Result<BTreeMap<u32, Candidate>, Fault> {
        let mut found = BTreeMap::new();
        newest_first(
            lookup,
            partition,
            offsets,
            |StoredSnapshot { shard, offset, time, json }| {
                if let Some(shard) = shard.filter(|shard| wanted.contains(shard)) {
                    match Snapshot::from_json(&json) {
                        Ok(snapshot) if snapshot.model.shard == shard => {
                            found.insert(shard, Candidate { offset, time, snapshot });
                            wanted.remove(&shard);
                        }
                        Ok(_) => self.complain(shard, "it is of another shard".into(), observe),
                        Err(error) => self.complain(shard, error.to_string(), observe),
                    }
                }
                if wanted.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            },
        )?;
        Ok(found)
    }

    /// Tries `candidate`, and then the shard's earlier snapshots back to the offset `start`.
    fn load_newest_usable(
        &mut self,
        lookup: &mut dyn Lookup,
        plan: &Plan,
        (partition, start): (Partition, i64),
        mut candidate: Candidate,
        observe: &mut dyn FnMut(Event),
    ) -> Result<(), Fault> {
        let shard = candidate.snapshot.model.shard;
        for _ in 0..MAX_TRIES {
            let Candidate { offset, time, mut snapshot } = candidate;
            if !self.snapshots.get(&shard).is_some_and(|last| snapshot.take_experts_from(last)) {
                fetch_experts(lookup, &mut snapshot)?;
            }
            match DecisionModel::new(&snapshot, plan, false, time) {
                Ok(_) if snapshot.rules.is_empty() => {
                    self.complain(shard, "it has no rule".into(), observe);
                }
                Ok(model) => {
                    self.newest.insert(shard, Arc::new(model));
                    self.snapshots.insert(shard, snapshot);
                    break;
                }
                Err(error) => self.complain(shard, error.to_string(), observe),
            }
            let mut earlier =
                self.find(lookup, partition, start..offset, [shard].into(), observe)?;
            let Some(earlier) = earlier.remove(&shard) else { break };
            candidate = earlier;
        }
        Ok(())
    }

    fn complain(&mut self, shard: u32, why: String, observe: &mut dyn FnMut(Event)) {
        if self.complaints.get(&shard) != Some(&why) {
            observe(Event::Warning(format!("a snapshot of shard {shard} is not used: {why}")));
            self.complaints.insert(shard, why);
        }
    }
}
