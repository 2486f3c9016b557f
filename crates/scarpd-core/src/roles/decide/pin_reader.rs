//! Follows the pins topic, and notices when it has lost its pins.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pins::{PARTITION, PinEvent, read_events};
use super::{DecisionModel, NoModel};
use crate::runtime::offset_backup::OffsetBackup;
use crate::runtime::progress::TopicMark;
use crate::runtime::resume::inspect;
use crate::runtime::versioned::Unreadable;
use crate::runtime::{Event, Fault, Lookup, Role, Topic};
use crate::stage::Plan;

const REMEDY: &str = "say for every shard what may decide, with `scarpd model pin --execute` or \
                      `scarpd model unpin --execute`";

/// A shard's last pin, rollback or unpin.
#[derive(Clone)]
pub enum Pin {
    Model(Arc<DecisionModel>),
    Unusable,
    Unpinned,
}

impl Pin {
    /// The model that the pin dictates, or None after an unpin.
    pub fn model(&self) -> Option<Result<Arc<DecisionModel>, NoModel>> {
        match self {
            Self::Model(model) => Some(Ok(model.clone())),
            Self::Unusable => Some(Err(NoModel::UnusablePin)),
            Self::Unpinned => None,
        }
    }
}

#[derive(Default)]
pub struct PinReader {
    /// Each shard's last pin event. If the topic loses its records, these stay in force for as long
    /// as the process runs.
    pub pins: BTreeMap<u32, Pin>,
    /// The id and start offsets of the pins topic that holds all the pins in force. Commits store
    /// them, so that the next start can tell a topic that never had pins from one that has lost
    /// them. None before the first read.
    pub trusted: Option<TopicMark>,
    /// The pins topic's id and start offsets at the last read, and the next offset to read.
    position: Option<(TopicMark, i64)>,
    /// The shards that have an event in the pins topic as it is now.
    mentioned: BTreeSet<u32>,
}

impl PinReader {
    /// Reads the new events. The first call fails if pins were lost since the role's last commit.
    pub fn read(
        &mut self,
        lookup: &mut dyn Lookup,
        plan: &Plan,
        observe: &mut dyn FnMut(Event),
    ) -> Result<(), Fault> {
        // The daemon has created the topic by now, but `validate --connect` creates nothing.
        if self.position.is_none() && !lookup.exists(Topic::Pins)? {
            return committed_mark(lookup, plan)?.map_or(Ok(()), |_| Err(lost()));
        }
        let (mark, _) = TopicMark::read(lookup, Topic::Pins)?;
        let mut offsets = lookup.stable_bounds(PARTITION)?;
        match &self.position {
            Some((earlier, _)) if mark.has_lost_records_since(earlier) => {
                self.mentioned.clear();
                observe(Event::Warning(format!(
                    "the pins topic has lost its records. This instance keeps its pins, and no \
                     other can start: {REMEDY}"
                )));
            }
            Some((_, next)) => offsets.start = offsets.start.max(*next),
            None => {}
        }
        let mut last_events = BTreeMap::new();
        read_events(lookup, offsets.clone(), |shard, event| _ = last_events.insert(shard, event))?;
        for (shard, event) in last_events {
            let pin = load(event, plan).unwrap_or_else(|why| {
                observe(Event::Warning(format!(
                    "the pin of shard {shard} cannot be used, and no other model is used in its \
                     place: {why}. `scarpd model pin`, `rollback` or `unpin` replaces it"
                )));
                Pin::Unusable
            });
            if let (Pin::Model(model), Some(ignored)) = (&pin, plan.decide.threshold)
                && model.policy.threshold != Some(ignored)
            {
                observe(Event::Warning(format!(
                    "decide.threshold is {ignored}, and the pin of shard {shard} overrules it. To \
                     approve another threshold, pin the model again with --threshold"
                )));
            }
            self.pins.insert(shard, pin);
            self.mentioned.insert(shard);
        }
        self.position = Some((mark.clone(), offsets.end.max(offsets.start)));

        let is_complete = (0..plan.learner.shards).all(|shard| self.mentioned.contains(&shard));
        let is_lost = |earlier: &TopicMark| mark.has_lost_records_since(earlier);
        match &self.trusted {
            _ if is_complete => {}
            Some(trusted) if is_lost(trusted) => return Ok(()),
            None if committed_mark(lookup, plan)?.as_ref().is_some_and(is_lost) => {
                return Err(lost());
            }
            _ => {}
        }
        self.trusted = Some(mark);
        Ok(())
    }
}

fn lost() -> Fault {
    Fault::fatal(format!(
        "the pins topic has lost its records, so it is not known which models were approved: \
         {REMEDY}. The raw records wait for their decisions meanwhile"
    ))
}

/// The pins topic's id and start offsets, as stored in the decide role's last commit. Every raw
/// partition commits the same value, so only partition 0 is read.
fn committed_mark(lookup: &mut dyn Lookup, plan: &Plan) -> Result<Option<TopicMark>, Fault> {
    let backup = &mut OffsetBackup::of(Role::decide(&plan.record));
    let status = inspect(lookup, backup, &[Topic::Raw.partition(0)])?.remove(0);
    Ok(status.progress.and_then(|progress| progress.metadata.pins))
}

fn load(event: Result<PinEvent, Unreadable>, plan: &Plan) -> Result<Pin, String> {
    let event = event.map_err(|why| match why {
        Unreadable::Newer => "it is in a newer format than this scarpd reads",
        Unreadable::Foreign => "it is damaged",
    })?;
    let Some(pinned) = event.pinned else { return Ok(Pin::Unpinned) };
    let model = pinned.stored().and_then(|it| DecisionModel::pinned(&it, plan, pinned.published));
    model.map(|model| Pin::Model(Arc::new(model))).map_err(|error| error.to_string())
}
