//! The link between a loop's thread and the rest of the process.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub struct Pulse {
    born: Instant,
    /// Milliseconds from `born` to the last tick.
    ticked: AtomicU64,
    stopping: AtomicBool,
}

impl Default for Pulse {
    fn default() -> Self {
        Self { born: Instant::now(), ticked: AtomicU64::new(0), stopping: AtomicBool::new(false) }
    }
}

impl Pulse {
    /// The loop is alive, even if all that it does is wait for a broker.
    pub fn tick(&self) {
        self.ticked.store(self.born.elapsed().as_millis() as u64, Ordering::Relaxed);
    }

    pub fn silence(&self) -> Duration {
        self.born
            .elapsed()
            .saturating_sub(Duration::from_millis(self.ticked.load(Ordering::Relaxed)))
    }

    pub fn ask_to_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}
