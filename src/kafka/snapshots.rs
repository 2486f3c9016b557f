//! Reads a topic from its end: a week of the models topic holds 60,000 snapshots.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use super::Inspector;
use crate::runtime::{Fault, Lookup, Topic};

/// Offsets in one step back.
const STRIDE: i64 = 64;

/// Visits each partition's messages, with their times, from the newest until `visit` breaks.
pub fn newest_first(
    inspector: &mut Inspector,
    topic: Topic,
    mut visit: impl FnMut(Option<&[u8]>, Option<i64>, &[u8]) -> ControlFlow<()>,
) -> Result<(), Fault> {
    let count = inspector.describe(topic)?.partitions;
    let partitions: Vec<_> = (0..count).map(|index| topic.partition(index)).collect();
    'partitions: for (&partition, mut left) in partitions.iter().zip(inspector.bounds(&partitions)?)
    {
        let mut stride = STRIDE;
        while !left.is_empty() {
            let (start, mut found) = (left.start.max(left.end - stride), Vec::new());
            inspector.read(partition, start..left.end, &mut |message| {
                let key = message.key.map(Vec::from);
                found.extend(message.value.map(|value| (key, message.time, value.to_vec())));
                ControlFlow::Continue(())
            })?;
            // Compaction leaves long gaps, which are crossed in ever longer steps.
            (left.end, stride) =
                (start, if found.len() < STRIDE as usize { stride * 2 } else { stride });
            for (key, time, value) in found.iter().rev() {
                if visit(key.as_deref(), *time, value).is_break() {
                    continue 'partitions;
                }
            }
        }
    }
    Ok(())
}

/// The newest snapshot of each of these shards that has one, with its time.
pub fn latest_snapshots(
    inspector: &mut Inspector,
    shards: &[u32],
) -> Result<BTreeMap<u32, (Option<i64>, Vec<u8>)>, Fault> {
    let mut latest = BTreeMap::new();
    newest_first(inspector, Topic::Models, |key, time, json| {
        let shard = key.and_then(|key| str::from_utf8(key).ok()?.parse().ok());
        if let Some(shard) = shard.filter(|shard| shards.contains(shard)) {
            latest.entry(shard).or_insert_with(|| (time, json.to_vec()));
        }
        if latest.len() == shards.len() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    })?;
    Ok(latest)
}
