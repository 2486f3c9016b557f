//! Finds where each partition goes on, or why it cannot.

use std::collections::BTreeMap;

use super::marks::{self, Marks};
use super::progress::{Progress, Unreadable};
use super::{Bounds, Commit, Fault, Lookup, Partition, Start, Topic, TopicInfo};
use crate::stage::Outbox;

/// The mark that holds where a first run with `start = "latest"` began.
const START: &str = "start";

/// Why a partition cannot go on from its commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    /// The group has no offset, and a mark shows that it had one.
    Lost,
    /// Something else committed this offset.
    Moved(i64),
    Replaced,
    Overtaken,
    Truncated,
}

pub struct Standing {
    pub partition: Partition,
    pub topic: TopicInfo,
    pub bounds: Bounds,
    /// From the commit or, failing that, the mark. None for a partition that is new.
    pub progress: Option<Progress>,
    pub trouble: Option<Trouble>,
}

impl Standing {
    pub fn place(&self) -> String {
        format!("partition {} of {}", self.partition.index, self.topic.name)
    }

    /// What has happened, without the way on.
    pub fn cause(&self) -> Option<String> {
        let (place, Bounds { start, end }) = (self.place(), self.bounds.clone());
        let (first, last) = self.progress.as_ref().map_or((start, end), Progress::needs);
        Some(match self.trouble? {
            Trouble::Lost => format!(
                "the consumer group has lost its offset for {place}, as Kafka allows after a week \
                 without members. Starting over would publish its records twice"
            ),
            Trouble::Moved(offset) => format!(
                "something other than scarpd has set the group's offset for {place} to {offset}"
            ),
            Trouble::Replaced => format!(
                "the topic {} was deleted and made again, or has taken the place of another, so \
                 the stored offsets do not belong to it",
                self.topic.name
            ),
            Trouble::Overtaken => format!(
                "retention has overtaken {place}: the offsets from {first} to {} were deleted \
                 while scarpd still needed them",
                start - 1
            ),
            Trouble::Truncated => {
                format!("{place} has been truncated: it ends at offset {end}, and {last} was read")
            }
        })
    }

    pub fn check(&self) -> Result<(), Fault> {
        self.cause().map_or(Ok(()), |cause| {
            Err(Fault::stop(format!(
                "{cause}. Run `scarpd reset offsets -c FILE` to see how it can go on"
            )))
        })
    }
}

pub fn survey(
    lookup: &mut dyn Lookup,
    marks: &mut Marks,
    partitions: &[Partition],
) -> Result<Vec<Standing>, Fault> {
    // The commits come first: once they are stable, no earlier owner can read or write on.
    let commits = lookup.committed(partitions)?;
    let bounds = lookup.bounds(partitions)?;
    let mut topics = BTreeMap::new();
    let mut all = Vec::new();
    for ((&partition, commit), bounds) in partitions.iter().zip(commits).zip(bounds) {
        let topic = match topics.get(&partition.topic) {
            Some(topic) => TopicInfo::clone(topic),
            None => lookup.describe(partition.topic)?,
        };
        topics.insert(partition.topic, topic.clone());
        let mut progress = read(commit.as_ref(), partition)?;
        let mut trouble = None;
        if progress.is_none() {
            progress = read(marks.commit(lookup, partition)?.as_ref(), partition)?;
            let lost = progress.as_ref().map(|_| Trouble::Lost);
            trouble = commit.map(|commit| Trouble::Moved(commit.offset)).or(lost);
        }
        let trouble = match &progress {
            Some(progress) if progress.metadata.topic_id != topic.id => Some(Trouble::Replaced),
            Some(progress) if progress.needs().0 < bounds.start => {
                trouble.or(Some(Trouble::Overtaken))
            }
            Some(progress) if progress.needs().1 > bounds.end => {
                trouble.or(Some(Trouble::Truncated))
            }
            _ => trouble,
        };
        all.push(Standing { partition, topic, bounds, progress, trouble });
    }
    Ok(all)
}

fn read(commit: Option<&Commit>, partition: Partition) -> Result<Option<Progress>, Fault> {
    match commit.map(Progress::read) {
        Some(Ok(progress)) => Ok(Some(progress)),
        Some(Err(Unreadable::Newer)) => Err(Fault::stop(format!(
            "the commit for {partition} is in a newer format than this scarpd reads: upgrade it"
        ))),
        Some(Err(Unreadable::Foreign)) | None => Ok(None),
    }
}

/// Where partitions without a past begin. `latest` holds for those that were there at the very
/// first run, whichever instance gets to them and when; a partition added later is read whole.
pub fn first_offsets(
    lookup: &mut dyn Lookup,
    marks: &mut Marks,
    start: Start,
    inputs: &[Topic],
    outbox: &mut Outbox,
) -> Result<BTreeMap<String, i64>, Fault> {
    if let Some(json) = marks.get(lookup, START)? {
        return Ok(serde_json::from_slice(json).unwrap_or_default());
    }
    if start == Start::Earliest || !marks.is_empty(lookup, "raw/")? {
        return Ok(BTreeMap::new());
    }
    let partitions = all_partitions(lookup, inputs)?;
    let ends = lookup.bounds(&partitions)?.into_iter().map(|bounds| bounds.end);
    let offsets = partitions.into_iter().map(marks::name).zip(ends).collect();
    marks::write(START, &offsets, outbox);
    Ok(offsets)
}

pub fn all_partitions(lookup: &mut dyn Lookup, topics: &[Topic]) -> Result<Vec<Partition>, Fault> {
    let mut all = Vec::new();
    for &topic in topics {
        all.extend((0..lookup.describe(topic)?.partitions).map(|index| topic.partition(index)));
    }
    Ok(all)
}
