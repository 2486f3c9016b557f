//! What a loop tells whoever watches it.

use super::Partition;
use crate::stage::{IntakeReport, LearnReport};

/// Ordered so that the least of several loops' states is the state of their role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    /// It waits for a broker, a topic or an assignment.
    Connecting,
    Restoring,
    Draining,
    Running,
    Stopped,
}

impl State {
    pub const ALL: [Self; 5] =
        [Self::Connecting, Self::Restoring, Self::Draining, Self::Running, Self::Stopped];

    pub fn as_str(self) -> &'static str {
        ["connecting", "restoring", "draining", "running", "stopped"][self as usize]
    }
}

pub enum Report {
    Intake(IntakeReport),
    Learn(Box<LearnReport>),
}

pub enum Event {
    Entered(State),
    Assigned(Vec<Partition>),
    Released(Partition),
    Committed {
        millis: i64,
    },
    /// It comes after the commit of what it counts, and never during a replay.
    Report(Partition, Report),
    Lag(Partition, i64),
    /// A passing fault ended the session, and another follows.
    Interrupted(String),
    Warning(String),
}
