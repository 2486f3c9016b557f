//! The pins topic: the record of which model someone has approved for each shard.
//!
//! Each pin, unpin and rollback is one message in partition 0, which holds the whole model and
//! the policy that are in use after it.
//! Its key is `pin/<shard>/<unique>`, so compaction never removes it.

use std::ops::{ControlFlow, Range};

use scarp::Snapshot;
use scarp::decision::{PinnedPolicy, Policy, StoredModel};
use scarp::snapshot::{ModelId, SnapshotError};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::runtime::versioned::{Unreadable, read_versioned, with_format};
use crate::runtime::{Fault, Lookup, Partition, Timestamp, Topic};

pub const PARTITION: Partition = Partition { topic: Topic::Pins, index: 0 };
const FORMAT: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Pin,
    Unpin,
    Rollback,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PinEvent {
    pub action: Action,
    pub shard: u32,
    pub time: Timestamp,
    pub note: Option<String>,
    /// The model that is pinned from now on. An unpin has none.
    pub pinned: Option<PinnedModel>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PinnedModel {
    pub model: ModelId,
    /// When the learner published the snapshot. For a model from a file, when it was first pinned.
    pub published: Option<Timestamp>,
    /// None in a pin of an earlier release, which follows the settings' threshold and positive label.
    pub approved: Option<PinnedPolicy>,
    snapshot: Box<RawValue>,
}

impl PinnedModel {
    pub fn new(
        snapshot: &Snapshot,
        published: Option<Timestamp>,
        approved: Option<PinnedPolicy>,
    ) -> Self {
        let json = serde_json::value::to_raw_value(snapshot).expect("every key is a string");
        Self { model: snapshot.model, published, approved, snapshot: json }
    }

    pub fn snapshot(&self) -> Result<Snapshot, SnapshotError> {
        Snapshot::from_json(self.snapshot.get().as_bytes())
    }

    pub fn stored(&self) -> Result<StoredModel, SnapshotError> {
        Ok(StoredModel { snapshot: self.snapshot()?, pin: self.approved.clone() })
    }

    pub fn policy(&self) -> Option<&Policy> {
        self.approved.as_ref().map(|approved| &approved.policy)
    }

    /// Whether the two pins have the same model and policy, whoever approved them.
    pub fn decides_like(&self, other: &Self) -> bool {
        self.model == other.model && self.policy() == other.policy()
    }
}

impl PinEvent {
    /// The key and the value of the event's message.
    pub fn to_message(&self) -> (String, String) {
        let value = with_format(FORMAT, self);
        let unique = &blake3::hash(value.as_bytes()).to_hex()[..16];
        (format!("pin/{}/{unique}", self.shard), value)
    }
}

/// Passes each event at `offsets` to `visit`, with the shard that its key names. Messages with
/// other keys are not events, and are skipped.
pub fn read_events(
    lookup: &mut dyn Lookup,
    offsets: Range<i64>,
    mut visit: impl FnMut(u32, Result<PinEvent, Unreadable>),
) -> Result<(), Fault> {
    lookup.read(PARTITION, offsets, &mut |message| {
        if let Some((shard, json)) = message.key.and_then(shard_of).zip(message.value) {
            let event = read_versioned::<PinEvent>(json, FORMAT).and_then(|event| {
                // Only an unpin has no model. A pin without one is damaged, and must not count as
                // an unpin.
                let is_whole = event.pinned.is_some() != (event.action == Action::Unpin);
                if is_whole && event.shard == shard { Ok(event) } else { Err(Unreadable::Foreign) }
            });
            visit(shard, event);
        }
        ControlFlow::Continue(())
    })
}

fn shard_of(key: &[u8]) -> Option<u32> {
    str::from_utf8(key).ok()?.strip_prefix("pin/")?.split('/').next()?.parse().ok()
}

/// Every event of the pins topic, the oldest first.
#[derive(Default)]
pub struct PinHistory {
    pub events: Vec<PinEvent>,
    /// The shard of each event that cannot be read, and how many readable events came before it.
    pub unreadable: Vec<(u32, usize)>,
}

impl PinHistory {
    /// A pins topic that does not exist has an empty history.
    pub fn read(lookup: &mut dyn Lookup) -> Result<Self, Fault> {
        let mut history = Self::default();
        if lookup.exists(Topic::Pins)? {
            let offsets = lookup.stable_bounds(PARTITION)?;
            read_events(lookup, offsets, |shard, event| match event {
                Ok(event) => history.events.push(event),
                Err(_) => history.unreadable.push((shard, history.events.len())),
            })?;
        }
        Ok(history)
    }

    /// Whether the shard's last event cannot be read, so that the shard decides nothing.
    pub fn is_broken(&self, shard: u32) -> bool {
        let is_last =
            |before: usize| self.events[before..].iter().all(|event| event.shard != shard);
        self.unreadable.iter().any(|&(its_shard, before)| its_shard == shard && is_last(before))
    }

    /// Whether anyone has ever pinned or unpinned the shard.
    pub fn mentions(&self, shard: u32) -> bool {
        self.events.iter().any(|event| event.shard == shard)
    }

    /// The model that is pinned for the shard now.
    pub fn current(&self, shard: u32) -> Option<&PinnedModel> {
        let last = self.events.iter().rfind(|event| event.shard == shard)?;
        last.pinned.as_ref().filter(|_| !self.is_broken(shard))
    }

    /// Every model that was ever pinned, the newest first.
    pub fn models(&self) -> impl Iterator<Item = &PinnedModel> {
        self.events.iter().rev().filter_map(|event| event.pinned.as_ref())
    }

    /// The model to roll back to: the pin before the current one or, if nothing is pinned now, the
    /// last pin. A pin that was rolled back is skipped, so each rollback goes one step further.
    pub fn rollback_target(&self, shard: u32) -> Option<&PinnedModel> {
        let mut stack: Vec<&PinnedModel> = Vec::new();
        for event in self.events.iter().filter(|event| event.shard == shard) {
            let Some(pinned) = &event.pinned else { continue };
            if event.action == Action::Rollback {
                stack.truncate(stack.iter().rposition(|it| it.decides_like(pinned)).unwrap_or(0));
            }
            stack.push(pinned);
        }
        let current = self.current(shard);
        stack.into_iter().rfind(|pinned| !current.is_some_and(|it| it.decides_like(pinned)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rollback_goes_one_pin_further_back_and_undoes_an_unpin() {
        let mut history = PinHistory::default();
        let mut act = |action, version: Option<u64>| {
            let snapshot = RawValue::from_string("{}".into()).unwrap();
            let model = version.map(|version| ModelId { version, ..ModelId::default() });
            let pinned =
                model.map(|model| PinnedModel { model, published: None, approved: None, snapshot });
            history.events.push(PinEvent {
                action,
                shard: 0,
                time: Timestamp::MIN,
                note: None,
                pinned,
            });
            history.rollback_target(0).map(|pinned| pinned.model.version)
        };
        assert_eq!(act(Action::Pin, Some(1)), None);
        assert_eq!(act(Action::Pin, Some(2)), Some(1));
        assert_eq!(act(Action::Pin, Some(3)), Some(2));
        assert_eq!(act(Action::Rollback, Some(2)), Some(1));
        assert_eq!(act(Action::Unpin, None), Some(2));
        assert_eq!(act(Action::Rollback, Some(2)), Some(1));
        assert_eq!(act(Action::Pin, Some(4)), Some(2));
        assert_eq!(act(Action::Rollback, Some(2)), Some(1));
        assert_eq!(act(Action::Rollback, Some(1)), None);
    }
}
