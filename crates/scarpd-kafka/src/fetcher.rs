//! Reads the assigned partitions of a role's main input.
//!
//! This consumer does not join the consumer group, so it can be replaced without a rebalance. That
//! is the only way to change the fetch size or wait, which are fixed for a client's lifetime.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use scarpd_core::runtime::{Fault, Partition, Role};

use super::context::Context;
use super::describe::Link;
use super::fetch_size::FetchSize;
use super::fetch_wait;
use super::inspector::positions;
use super::native::{BatchReader, Received};
use super::{Cluster, native};

pub struct Fetcher {
    cluster: Cluster,
    role: Role,
    link: Link,
    reader: BatchReader,
    /// Tunes `fetch.max.bytes`. None if the user has set that property.
    size: Option<FetchSize>,
    /// How long a fetch waits for a record.
    wait: Duration,
    /// For each partition, the offset after its last message, and whether it is read to its end.
    reading: BTreeMap<i32, (i64, bool)>,
}

impl Fetcher {
    pub fn new(cluster: &Cluster, role: Role, link: Link, context: Context) -> Result<Self, Fault> {
        let is_fixed = ["fetch.max.bytes", "fetch.min.bytes"].iter().any(|it| cluster.is_set(it));
        let size = (!is_fixed).then(|| FetchSize::new(link));
        let wait = fetch_wait::SHORT;
        let config = cluster.fetcher(role, link, size.as_ref().map(|size| size.bytes), wait);
        let reader = BatchReader::new(&config, context)?;
        Ok(Self {
            cluster: cluster.clone(),
            role,
            link,
            reader,
            size,
            wait,
            reading: BTreeMap::new(),
        })
    }

    /// Starts to read its topic's partitions of a new assignment, and forgets the previous one.
    pub fn start(&mut self, offsets: &[(Partition, i64)]) -> KafkaResult<()> {
        let ours = offsets.iter().filter(|(partition, _)| partition.topic == self.role.input);
        self.reading =
            ours.map(|&(partition, offset)| (partition.index, (offset, false))).collect();
        self.reader.discard(|_| true);
        self.reader.consumer().unassign()?;
        self.assign()
    }

    fn assign(&self) -> KafkaResult<()> {
        let start = |(&index, &(next, _))| (self.role.input.partition(index), Offset::Offset(next));
        self.reader.consumer().assign(&self.cluster.list(self.reading.iter().map(start))?)
    }

    pub fn pause(&mut self, partition: Partition) -> KafkaResult<()> {
        self.reading.remove(&partition.index);
        self.reader.discard(|index| index == partition.index);
        self.reader
            .consumer()
            .incremental_unassign(&self.cluster.list([(partition, Offset::Invalid)])?)
    }

    pub fn resume(&mut self, partition: Partition, offset: i64) -> KafkaResult<()> {
        self.reading.insert(partition.index, (offset, false));
        self.reader
            .consumer()
            .incremental_assign(&self.cluster.list([(partition, Offset::Offset(offset))])?)
    }

    /// Waits up to `wait` for a message or an error, and passes a message to `read`.
    pub fn poll<T>(
        &mut self,
        wait: Duration,
        read: impl FnOnce(Received) -> T,
    ) -> Option<KafkaResult<T>> {
        Some(match self.reader.poll(wait)? {
            Ok(message) => {
                self.reading.insert(message.partition(), (message.offset() + 1, false));
                let (bytes, result) = (message.bytes(), read(message));
                if let Some(size) = &mut self.size {
                    size.count(bytes, || self.reader.queued());
                }
                Ok(result)
            }
            Err(error) => {
                if let KafkaError::PartitionEOF(index) = error {
                    self.reading.entry(index).and_modify(|(_, is_at_end)| *is_at_end = true);
                }
                Err(error)
            }
        })
    }

    pub fn partition_count(&self) -> usize {
        self.reading.len()
    }

    /// How many offsets wait to be read, as of the last fetch.
    pub fn backlog(&self) -> usize {
        let unread = self.reading.iter().filter(|(_, (_, is_at_end))| !is_at_end);
        let behind =
            unread.filter_map(|(&index, (next, _))| Some(self.last_known_end(index)? - next));
        behind.sum::<i64>().max(0) as usize
    }

    /// Replaces the consumer if `wait` has changed, or if the messages read since the last call
    /// show that another fetch size is needed.
    pub fn tune(&mut self, wait: Duration) -> Result<(), Fault> {
        let backlog = self.backlog();
        let is_resized = self.size.as_mut().is_some_and(|size| size.review(backlog));
        if std::mem::replace(&mut self.wait, wait) == wait && !is_resized {
            return Ok(());
        }
        let bytes = self.size.as_ref().map(|size| size.bytes);
        tracing::debug!(stage = self.role.name, ?bytes, ?wait, "fetches have new limits");
        let config = self.cluster.fetcher(self.role, self.link, bytes, wait);
        let context = Context::clone(self.reader.consumer().context());
        self.reader = BatchReader::new(&config, context.clone())?;
        let doing = format!("read {}", self.cluster.name(self.role.input));
        self.assign().map_err(|error| context.fault(&doing, &error))
    }

    /// How far each partition is read. One with unread messages in the batch is left out, since the
    /// consumer counts those as read.
    pub fn positions(&self) -> KafkaResult<Vec<(Partition, i64)>> {
        let mut all = positions(&self.reader.consumer().position()?, self.role.input);
        all.retain(|(partition, _)| !self.reader.holds(partition.index));
        Ok(all)
    }

    pub fn last_known_end(&self, index: i32) -> Option<i64> {
        native::cached_end(
            self.reader.consumer().client(),
            self.cluster.name(self.role.input),
            index,
        )
    }
}

#[cfg(test)]
mod tests;
