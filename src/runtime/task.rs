//! A stage at work on one partition, as the loop sees it.

use super::marks::Marks;
use super::progress::Progress;
use super::{Bounds, Fault, Lookup, Partition, Report, Start, Topic};
use crate::stage::{Message, Outbox};

/// What a role does with the partitions that it is given.
pub trait Duty: Send + Sync {
    fn inputs(&self) -> &'static [Topic];

    fn start(&self) -> Start {
        Start::Earliest
    }

    fn open(&self, opening: Opening) -> Result<Box<dyn Task>, Fault>;
}

pub struct Opening<'a> {
    pub partition: Partition,
    pub bounds: Bounds,
    pub progress: Progress,
    pub now: i64,
    pub lookup: &'a mut dyn Lookup,
    pub marks: &'a mut Marks,
    /// It is committed before any message is read.
    pub outbox: &'a mut Outbox,
    pub warn: &'a mut dyn FnMut(String),
}

pub trait Task {
    /// The offset that it wants next.
    fn next(&self) -> i64;

    fn read(&mut self, message: &Message, now: i64, outbox: &mut Outbox);

    /// There is no message left below `offset`.
    fn reach(&mut self, offset: i64);

    fn reach_end(&mut self) {}

    /// Whether it must commit before it reads another message.
    fn is_due(&self) -> bool {
        false
    }

    fn is_restoring(&self) -> bool {
        false
    }

    /// Whether it has more to write, even if no message comes.
    fn is_unfinished(&self, _closing: bool) -> bool {
        false
    }

    /// Adds what the time calls for to the outbox, and says what to commit with it. If that commit
    /// fails, the task is dropped.
    fn settle(&mut self, settling: Settling) -> Result<Progress, Fault>;

    fn report(&mut self, now: i64) -> Option<Report>;
}

pub struct Settling<'a> {
    pub now: i64,
    /// No more messages will be read.
    pub closing: bool,
    pub lookup: &'a mut dyn Lookup,
    pub outbox: &'a mut Outbox,
}
