//! Reads the labels topic in step with the raw topic, by their timestamps.
//!
//! Any order would be correct, since the privacy topic records the order that was chosen. But on a
//! backlog, labels that ran far ahead would overflow `max_pending`, and labels that fell behind
//! would be learnt late.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::{Message as _, Offset};
use scarpd_core::runtime::{Fault, Partition, Role, Timestamp, Topic};
use scarpd_core::stage::Message;

use super::client::Reader;
use super::context::Context;
use super::errors::is_serious;
use super::inspector::positions;
use super::{Cluster, fetch_wait, native};

/// Once the buffered labels take this much memory, they are released early.
const MAX_BYTES: usize = 32 << 20;
/// The bytes that a buffered label takes in addition to its value.
const OVERHEAD: usize = 64;
const MAX_WAIT: Duration = Duration::from_secs(1);

struct Label {
    offset: i64,
    time: Option<Timestamp>,
    value: Option<Vec<u8>>,
    schema_header: Option<Vec<u8>>,
}

/// The buffered labels of one partition. Each is released once the raw topic has been read up to
/// the label's timestamp.
#[derive(Default)]
struct Lane {
    waiting: VecDeque<Label>,
    at_end: bool,
    /// The offset after the last label that was fetched.
    next: i64,
}

pub struct LabelFeed {
    consumer: Reader<Context>,
    name: String,
    lanes: BTreeMap<i32, Lane>,
    bytes: usize,
    /// For each raw partition, the timestamp of the last record read, or `Timestamp::MAX` once the
    /// partition has been read to its end.
    clocks: BTreeMap<i32, Timestamp>,
    /// Whether each labels partition keeps pace with the raw partition of the same index. Otherwise
    /// all keep pace with the raw partition that is furthest ahead among those with a backlog.
    is_paired: bool,
    /// The labels partitions that may have a label to release.
    candidates: Vec<i32>,
    fetched: Instant,
    /// How long raw records are held up for labels that exist but have not been fetched yet.
    max_wait: Duration,
    /// How long a fetch waits for a label.
    fetch_wait: Duration,
}

impl LabelFeed {
    pub fn new(cluster: &Cluster, role: Role, context: Context) -> Result<Self, Fault> {
        Ok(Self {
            consumer: Reader::new(
                &cluster.consumer(&cluster.group(role)),
                context,
                Duration::ZERO,
            )?,
            name: cluster.name(Topic::Labels).to_owned(),
            lanes: BTreeMap::new(),
            bytes: 0,
            clocks: BTreeMap::new(),
            is_paired: false,
            candidates: Vec::new(),
            fetched: Instant::now(),
            max_wait: if role.commits_eagerly { Duration::ZERO } else { MAX_WAIT },
            fetch_wait: fetch_wait::SHORT,
        })
    }

    /// Starts to read the labels partitions of a new assignment, and forgets the previous one.
    pub fn start(&mut self, cluster: &Cluster, offsets: &[(Partition, i64)]) -> KafkaResult<()> {
        let of = |topic| offsets.iter().filter(move |(partition, _)| partition.topic == topic);
        self.lanes = of(Topic::Labels)
            .map(|&(at, next)| (at.index, Lane { next, ..Lane::default() }))
            .collect();
        self.clocks = of(Topic::Raw).map(|(at, _)| (at.index, Timestamp::MIN)).collect();
        self.is_paired = self.lanes.keys().eq(self.clocks.keys());
        (self.bytes, self.candidates, self.fetched) = (0, Vec::new(), Instant::now());
        self.consumer.unassign()?;
        self.assign(cluster)
    }

    fn assign(&self, cluster: &Cluster) -> KafkaResult<()> {
        let starts = self.lanes.iter();
        let starts =
            starts.map(|(&at, lane)| (Topic::Labels.partition(at), Offset::Offset(lane.next)));
        self.consumer.assign(&cluster.list(starts)?)
    }

    /// How many offsets wait to be fetched.
    pub fn backlog(&self) -> usize {
        let unread = self.lanes.iter().filter(|(_, lane)| !lane.at_end);
        let behind = unread.filter_map(|(&at, lane)| Some(self.last_known_end(at)? - lane.next));
        behind.sum::<i64>().max(0) as usize
    }

    /// Replaces the consumer if `wait` has changed, since `fetch.wait.max.ms` is fixed for a
    /// client's lifetime.
    pub fn tune(&mut self, cluster: &Cluster, role: Role, wait: Duration) -> Result<(), Fault> {
        if std::mem::replace(&mut self.fetch_wait, wait) == wait {
            return Ok(());
        }
        let (config, context) =
            (cluster.waiting_consumer(role, wait), Context::clone(self.consumer.context()));
        self.consumer = Reader::new(&config, context.clone(), Duration::ZERO)?;
        self.assign(cluster).map_err(|error| context.fault(&format!("read {}", self.name), &error))
    }

    /// Notes that a raw partition has been read up to this time, or with None to its end.
    pub fn advance(&mut self, partition: i32, time: Option<Timestamp>) {
        self.clocks.insert(partition, time.unwrap_or(Timestamp::MAX));
        match self.is_paired {
            true => self.candidates.push(partition),
            false => self.candidates.extend(self.lanes.keys()),
        }
    }

    fn clock(&self, lane: i32) -> Timestamp {
        let paired = self.clocks.get(&lane).copied().filter(|_| self.is_paired);
        // Ignore raw partitions that are read to their end, or they would make every label due
        // while other partitions still have a backlog.
        let busy = || self.clocks.values().copied().filter(|&time| time < Timestamp::MAX).max();
        paired.or_else(busy).unwrap_or(Timestamp::MAX)
    }

    /// Makes the next polls look for due labels in every labels partition, even one whose raw
    /// partition is idle.
    pub fn sweep(&mut self) {
        if self.candidates.is_empty() {
            self.candidates.extend(self.lanes.keys());
        }
    }

    /// Passes one label to `visit` if any is due, and returns whether it did.
    pub fn poll(&mut self, visit: &mut dyn FnMut(&Message)) -> KafkaResult<bool> {
        while let Some(&index) = self.candidates.last() {
            if let Some(label) = self.next_due(index)? {
                let (offset, time, value) = (label.offset, label.time, label.value.as_deref());
                let partition = Topic::Labels.partition(index);
                let schema_header = label.schema_header.as_deref();
                visit(&Message { time, schema_header, ..Message::new(partition, offset, value) });
                return Ok(true);
            }
            if self.candidates.last() == Some(&index) {
                self.candidates.pop();
            }
        }
        Ok(false)
    }

    fn next_due(&mut self, index: i32) -> KafkaResult<Option<Label>> {
        while let Some(lane) = self.lanes.get(&index).filter(|lane| lane.waiting.is_empty()) {
            if self.bytes > MAX_BYTES {
                let fullest = self.lanes.iter().max_by_key(|(_, lane)| lane.waiting.len());
                self.candidates.extend(fullest.map(|(&index, _)| index));
                return Ok(None);
            }
            // A busy labels partition never reports its end. So once the raw records are all read,
            // which makes every label due, do not wait for more labels.
            let is_expected = !lane.at_end
                && self.clock(index) < Timestamp::MAX
                && self.fetched.elapsed() < self.max_wait;
            if !self.fetch(Duration::from_millis(if is_expected { 10 } else { 0 }))? && !is_expected
            {
                return Ok(None);
            }
        }
        let clock = if self.bytes > MAX_BYTES { Timestamp::MAX } else { self.clock(index) };
        let Some(lane) = self.lanes.get_mut(&index) else { return Ok(None) };
        if lane.waiting.front().is_some_and(|label| label.time.is_some_and(|time| time > clock)) {
            return Ok(None);
        }
        let label = lane.waiting.pop_front();
        self.bytes -= label.as_ref().map_or(0, size);
        Ok(label)
    }

    fn fetch(&mut self, wait: Duration) -> KafkaResult<bool> {
        let (index, label) = match self.consumer.poll(wait) {
            Some(Ok(message)) => {
                let (time, value) = (
                    message.timestamp().to_millis().map(Timestamp::from_millis),
                    message.payload().map(Vec::from),
                );
                let (offset, schema_header) = (
                    message.offset(),
                    native::Received::from(&message).schema_header().map(Vec::from),
                );
                (message.partition(), Some(Label { offset, time, value, schema_header }))
            }
            Some(Err(KafkaError::PartitionEOF(index))) => (index, None),
            Some(Err(error)) if is_serious(&error) => return Err(error),
            Some(Err(_)) | None => return Ok(false),
        };
        if let Some(lane) = self.lanes.get_mut(&index) {
            if lane.waiting.is_empty() && label.is_some() {
                self.candidates.insert(0, index);
            }
            self.bytes += label.as_ref().map_or(0, size);
            lane.at_end = label.is_none();
            lane.next = label.as_ref().map_or(lane.next, |label| label.offset + 1);
            lane.waiting.extend(label);
        }
        self.fetched = Instant::now();
        Ok(true)
    }

    pub fn positions(&self) -> KafkaResult<Vec<(Partition, i64)>> {
        let mut all = positions(&self.consumer.position()?, Topic::Labels);
        for (partition, position) in &mut all {
            let first = self.lanes.get(&partition.index).and_then(|lane| lane.waiting.front());
            *position = first.map_or(*position, |label| label.offset);
        }
        Ok(all)
    }

    pub fn last_known_end(&self, partition: i32) -> Option<i64> {
        native::cached_end(self.consumer.client(), &self.name, partition)
    }
}

fn size(label: &Label) -> usize {
    OVERHEAD + label.value.as_ref().map_or(0, Vec::len)
}
