//! What the loop needs of Kafka. The simulation provides the same from memory.

use std::ops::{ControlFlow, Range};

use super::{Fault, Partition, Topic};
use crate::stage::{Message, Outbox};

/// A group's offset in one partition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub metadata: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    pub name: String,
    /// It changes when a topic is deleted and made again.
    pub id: String,
    pub partitions: i32,
}

/// From a partition's oldest offset to its next, open transactions included.
pub type Bounds = Range<i64>;

/// Reads that need no place in the group.
pub trait Lookup {
    fn describe(&mut self, topic: Topic) -> Result<TopicInfo, Fault>;

    fn bounds(&mut self, partitions: &[Partition]) -> Result<Vec<Bounds>, Fault>;

    /// Waits until no transaction that holds an offset for these partitions is open.
    fn committed(&mut self, partitions: &[Partition]) -> Result<Vec<Option<Commit>>, Fault>;

    /// Visits the committed messages at `offsets`, which must lie within the partition's bounds.
    fn read(
        &mut self,
        partition: Partition,
        offsets: Range<i64>,
        visit: &mut dyn FnMut(&Message) -> ControlFlow<()>,
    ) -> Result<(), Fault>;
}

pub enum Polled {
    Nothing,
    Message,
    /// The partition has no more messages for now.
    End(Partition),
    /// Nothing of them is read until [`Log::start`].
    Assigned(Vec<Partition>),
    /// Every partition is gone, whether it was handed over or lost.
    Revoked,
}

/// One member of a consumer group, with a transactional producer.
pub trait Log {
    fn lookup(&mut self) -> &mut dyn Lookup;

    /// In milliseconds since 1970. It never runs backwards.
    fn now(&self) -> i64;

    /// Visits one message at most. It is never called inside a transaction.
    fn poll(&mut self, wait_millis: i64, visit: &mut dyn FnMut(&Message)) -> Result<Polled, Fault>;

    fn start(&mut self, offsets: &[(Partition, i64)]) -> Result<(), Fault>;

    /// How far partitions have been read, counting markers and gaps that no message shows.
    fn positions(&mut self) -> Result<Vec<(Partition, i64)>, Fault>;

    /// The end of an assigned partition when it was last fetched.
    fn last_known_end(&self, partition: Partition) -> Option<i64>;

    fn begin(&mut self) -> Result<(), Fault>;

    /// Fails unless the assignment still holds.
    fn send_offsets(&mut self, commits: &[(Partition, Commit)]) -> Result<(), Fault>;

    /// Returns once the broker has every output.
    fn send(&mut self, outbox: &Outbox) -> Result<(), Fault>;

    fn commit(&mut self) -> Result<(), Fault>;
}
