//! Notices whether a stream's labels come in runs, or are sorted.

use indexmap::IndexMap;

use crate::record::{Text, limits};

/// Labels come in runs if they switch less than half as often as in a shuffled stream.
const RUN_LENGTH: f64 = 2.0;
/// If a shuffled stream would have fewer switches than this, chance alone could halve their number.
const MIN_EXPECTED_SWITCHES: f64 = 40.0;
/// A sorted file switches once for each label. Allowing a few more tolerates records out of place.
const SWITCHES_PER_LABEL: u64 = 3;

/// Counts how often the label changes from one record to the next.
#[derive(Default)]
pub struct LabelOrder {
    counts: IndexMap<Text, u64>,
    last: Option<usize>,
    records: u64,
    /// The sum of the squares of `counts`.
    squares: f64,
    switches: u64,
}

impl LabelOrder {
    pub fn add(&mut self, label: &Text) {
        if self.counts.len() >= limits::LABELS && !self.counts.contains_key(label) {
            return;
        }
        let entry = self.counts.entry(label.clone());
        let (index, count) = (entry.index(), entry.or_default());
        self.squares += (2 * *count + 1) as f64;
        *count += 1;
        self.records += 1;
        self.switches += u64::from(self.last.replace(index).is_some_and(|last| last != index));
    }

    pub fn comes_in_runs(&self) -> bool {
        let if_shuffled = self.records as f64 - self.squares / self.records.max(1) as f64;
        if_shuffled >= MIN_EXPECTED_SWITCHES && if_shuffled > RUN_LENGTH * self.switches as f64
    }

    pub fn is_sorted(&self) -> bool {
        self.comes_in_runs() && self.switches < SWITCHES_PER_LABEL * self.counts.len() as u64
    }
}
