//! Small records in the first partition of the checkpoints topic.
//!
//! Kafka forgets a group's offsets after a week without members, and starting over would publish
//! everything twice, in other windows. So each commit is also written here, where it stays. Marks
//! are read only when an offset is missing or the settings have changed.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};

use super::progress::json;
use super::{Commit, Fault, Lookup, Partition, Topic};
use crate::stage::Outbox;

const PARTITION: Partition = Partition { topic: Topic::Checkpoints, index: 0 };
const PREFIX: &str = "mark/";

#[derive(Serialize, Deserialize)]
struct Position {
    offset: i64,
    metadata: String,
}

/// The marks by their keys, fetched on first use.
#[derive(Default)]
pub struct Marks(Option<BTreeMap<String, Vec<u8>>>);

impl Marks {
    pub fn get(&mut self, lookup: &mut dyn Lookup, name: &str) -> Result<Option<&[u8]>, Fault> {
        Ok(self.all(lookup)?.get(name).map(Vec::as_slice))
    }

    pub fn is_empty(&mut self, lookup: &mut dyn Lookup, prefix: &str) -> Result<bool, Fault> {
        Ok(!self.all(lookup)?.keys().any(|name| name.starts_with(prefix)))
    }

    pub fn commit(
        &mut self,
        lookup: &mut dyn Lookup,
        partition: Partition,
    ) -> Result<Option<Commit>, Fault> {
        let Some(json) = self.get(lookup, &name(partition))? else { return Ok(None) };
        let Position { offset, metadata } = serde_json::from_slice(json).map_err(|_| {
            Fault::stop(format!(
                "the mark for {partition} in the checkpoints topic is damaged: delete it with a \
                 tombstone under the key {PREFIX}{}",
                name(partition)
            ))
        })?;
        Ok(Some(Commit { offset, metadata }))
    }

    fn all(&mut self, lookup: &mut dyn Lookup) -> Result<&BTreeMap<String, Vec<u8>>, Fault> {
        let all = match self.0.take() {
            Some(all) => all,
            None => fetch(lookup)?,
        };
        Ok(self.0.insert(all))
    }
}

fn fetch(lookup: &mut dyn Lookup) -> Result<BTreeMap<String, Vec<u8>>, Fault> {
    let mut all = BTreeMap::new();
    let offsets = lookup.bounds(&[PARTITION])?.remove(0);
    lookup.read(PARTITION, offsets, &mut |message| {
        if let Some(name) = message.key.and_then(|key| key.strip_prefix(PREFIX.as_bytes())) {
            let name = String::from_utf8_lossy(name).into_owned();
            match message.value {
                Some(value) => all.insert(name, value.to_vec()),
                None => all.remove(&name),
            };
        }
        ControlFlow::Continue(())
    })?;
    Ok(all)
}

pub fn name(partition: Partition) -> String {
    format!("{}/{}", partition.topic, partition.index)
}

pub fn write(name: &str, value: &impl Serialize, outbox: &mut Outbox) {
    let key = format!("{PREFIX}{name}");
    let value = |out: &mut Vec<u8>| out.extend(json(value).bytes());
    outbox.push(PARTITION.topic, Some(PARTITION.index), Some(key.as_bytes()), &[], value);
}

pub fn write_commit(partition: Partition, commit: &Commit, outbox: &mut Outbox) {
    let position = Position { offset: commit.offset, metadata: commit.metadata.clone() };
    write(&name(partition), &position, outbox);
}
