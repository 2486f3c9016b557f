//! One rule: a box with a label, and the records behind it.

use serde::{Deserialize, Serialize};

use super::memory::{Memory, Remembered};
use crate::learn::region::{Region, Side};
use crate::learn::vocabulary::Width;
use crate::model::LabelId;

/// Older errors that a rule keeps. Without them a rare label is often never found.
pub const RESERVE: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub id: u64,
    pub label: LabelId,
    pub region: Region,
    pub memory: Memory,
    pub reserve: Memory,
    pub centroid: Vec<f64>,
    /// Wins, decayed.
    pub rate: f64,
    pub born: u64,
    pub last_win: u64,
    pub wins_since_try: u32,
    /// Tries at a split that found nothing, since the memory filled or last changed.
    pub failed_tries: u32,
}

impl Rule {
    pub fn first(label: LabelId, width: Width, memory: usize, means: &[f64]) -> Self {
        Self {
            id: 0,
            label,
            region: Region::default(),
            memory: Memory::new(width, memory),
            reserve: Memory::new(width, RESERVE),
            centroid: means.to_vec(),
            rate: 0.0,
            born: 0,
            last_win: 0,
            wins_since_try: 0,
            failed_tries: 0,
        }
    }

    pub fn support(&self) -> u64 {
        self.memory.tally().count(self.label)
    }

    pub fn confidence(&self) -> f64 {
        self.memory.tally().confidence(self.label)
    }

    pub fn remember(&mut self, record: Remembered) {
        if let Some(leaving) = self.memory.leaving().filter(|leaving| leaving.label != self.label) {
            self.reserve.push(leaving);
        }
        self.memory.push(record);
        self.rate += 1.0;
        self.last_win = record.time;
        self.wins_since_try = self.wins_since_try.saturating_add(1);
        if record.label == self.label {
            let step = 1.0 / self.support() as f64;
            for (centre, &value) in self.centroid.iter_mut().zip(record.row.numbers) {
                *centre += if value.is_nan() { 0.0 } else { step * (value - *centre) };
            }
        }
    }

    pub fn keep_newest(&mut self, count: usize) {
        self.memory = self.memory.with(self.memory.records().skip(self.memory.len() - count));
        self.reserve.clear();
        self.failed_tries = 0;
    }

    /// Takes the label of the majority in memory. True if that is another one.
    pub fn follow_majority(&mut self) -> bool {
        let majority = self.memory.tally().majority(self.label);
        let changed = std::mem::replace(&mut self.label, majority) != majority;
        if changed {
            self.reserve.clear();
        }
        changed
    }

    /// Moves the centroid to the mean of the remembered records of the rule's label, or to `means`
    /// in a field that they all lack.
    pub fn recentre(&mut self, means: &[f64]) {
        let mut sums = vec![(0.0, 0.0); means.len()];
        for record in self.memory.records().filter(|record| record.label == self.label) {
            for (sum, &value) in sums.iter_mut().zip(record.row.numbers) {
                if !value.is_nan() {
                    *sum = (sum.0 + value, sum.1 + 1.0);
                }
            }
        }
        for ((centre, (sum, count)), &mean) in self.centroid.iter_mut().zip(sums).zip(means) {
            *centre = if count > 0.0 { sum / count } else { mean };
        }
    }

    /// The part of this rule on one side of a cut, unless it would remember nothing.
    pub fn half(&self, side: &Side, now: u64, means: &[f64]) -> Option<Self> {
        let part = |memory: &Memory| memory.with(memory.records().filter(|r| side.passes(r.row)));
        let memory = part(&self.memory);
        let mut half = Self {
            id: self.id,
            label: self.label,
            region: self.region.narrowed(side),
            rate: self.rate * memory.len() as f64 / self.memory.len() as f64,
            memory,
            reserve: part(&self.reserve),
            centroid: self.centroid.clone(),
            born: now,
            last_win: now,
            wins_since_try: 0,
            failed_tries: 0,
        };
        half.follow_majority();
        half.recentre(means);
        (half.memory.len() > 0).then_some(half)
    }

    /// Becomes the join of both rules, within `hull`.
    pub fn absorb(&mut self, mut other: Self, hull: Region, means: &[f64]) {
        if other.rate > self.rate {
            std::mem::swap(self, &mut other);
        }
        self.region = hull;
        self.memory = self.memory.merged(&other.memory);
        self.reserve = self.reserve.merged(&other.reserve);
        self.rate += other.rate;
        self.born = self.born.min(other.born);
        self.last_win = self.last_win.max(other.last_win);
        self.follow_majority();
        self.recentre(means);
    }
}
