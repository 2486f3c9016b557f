//! One rule: a box with a label, and the records behind it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::memory::{Memory, Remembered};
use crate::learn::region::{Region, Side};
use crate::learn::tally::Tally;
use crate::learn::vocabulary::Width;
use crate::model::LabelId;

/// Older errors that a rule keeps. Without them a rare label is often never found.
const RESERVE: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub id: u64,
    pub label: LabelId,
    pub region: Region,
    pub memory: Memory,
    pub reserve: Memory,
    /// The records from before a run. They have no say in the label while the run lasts.
    pub past: Memory,
    /// Set from a change until the next win, which shows whether a new label was the better one.
    pub label_before_change: Option<LabelId>,
    /// Wins, decayed.
    pub rate: f64,
    pub born: u64,
    pub last_win: u64,
    pub wins_since_scan: u32,
    pub wins_since_refined: u32,
    wins_since_try: u32,
    /// Tries at a split that found nothing, since the memory filled or last changed.
    failed_tries: u32,
}

impl Rule {
    pub fn first(label: LabelId, width: Width, memory: usize) -> Self {
        Self {
            id: 0,
            label,
            region: Region::default(),
            memory: Memory::new(width, memory),
            reserve: Memory::new(width, RESERVE),
            past: Memory::new(width, memory / 2),
            label_before_change: None,
            rate: 0.0,
            born: 0,
            last_win: 0,
            wins_since_scan: 0,
            wins_since_refined: 0,
            wins_since_try: 0,
            failed_tries: 0,
        }
    }

    pub fn widen(&mut self, width: Width) {
        for memory in [&mut self.memory, &mut self.reserve, &mut self.past] {
            memory.widen(width);
        }
    }

    pub fn all_records(&self) -> Vec<Remembered<'_>> {
        self.reserve.records().chain(self.past.records()).chain(self.memory.records()).collect()
    }

    /// Whether so much of the memory is new that the rule is worth refining again.
    pub fn is_due_refining(&self) -> bool {
        self.wins_since_refined as usize >= self.memory.len() / 4
    }

    /// True if a try at a split is due, which then counts as made. A rule that is as good as it
    /// will get tries less and less often, and least once it has had time to probe every field.
    pub fn take_turn_to_split(&mut self, min_confidence: f64, fields: usize) -> bool {
        let remembered = self.memory.len() + self.past.len();
        let probed_all = self.failed_tries as usize > 24 + 2 * fields;
        let doublings = if probed_all { 5 } else { (self.failed_tries / 8).min(3) };
        // A try costs more than in proportion to the fields once the memory outgrows the cache.
        let wait = (self.memory.len() / 4 * (1 + fields / 100)).max(16) << doublings;
        let due = (self.support() as f64) < min_confidence * remembered as f64
            && remembered > 3
            && self.wins_since_try as usize >= wait;
        if due {
            self.wins_since_try = 0;
            self.failed_tries = self.failed_tries.saturating_add(self.memory.is_full().into());
        }
        due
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
        if self.memory.is_full() && self.past.len() > 0 {
            self.past.clear();
        }
        self.rate += 1.0;
        self.last_win = record.time;
        for wins in
            [&mut self.wins_since_scan, &mut self.wins_since_refined, &mut self.wins_since_try]
        {
            *wins = wins.saturating_add(1);
        }
    }

    /// The older records are forgotten, or with `set_aside` join the past.
    pub fn keep_newest(&mut self, count: usize, set_aside: bool) {
        if set_aside {
            let older = self.memory.records().take(self.memory.len() - count);
            older.for_each(|record| self.past.push(record));
        }
        self.memory = self.memory.with(self.memory.records().skip(self.memory.len() - count));
        self.reserve.clear();
        self.failed_tries = 0;
    }

    pub fn recall_past(&mut self) {
        self.memory = self.memory.merged(&self.past);
        self.past.clear();
    }

    /// The labels in memory and in the past. In a run, only these tell two rules apart.
    pub fn history(&self) -> Cow<'_, Tally> {
        match self.past.len() {
            0 => Cow::Borrowed(self.memory.tally()),
            _ => Cow::Owned(self.memory.tally().merged(self.past.tally())),
        }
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

    /// Takes the memory and the label that it has outside the current run of labels.
    pub fn settle(&mut self) {
        if self.past.len() > 0 {
            self.recall_past();
            self.follow_majority();
        }
    }

    pub fn settled_label(&self) -> LabelId {
        if self.past.len() > 0 { self.history().majority(self.label) } else { self.label }
    }

    pub fn settled(&self) -> Cow<'_, Self> {
        let mut rule = Cow::Borrowed(self);
        if self.past.len() > 0 {
            rule.to_mut().settle();
        }
        rule
    }

    /// The mean of the remembered records of the rule's label, or `means` in a field that they
    /// all lack.
    pub fn prototype(&self, means: &[f64]) -> Vec<f64> {
        let mut sums = vec![(0.0, 0.0); means.len()];
        for record in self.memory.records().filter(|record| record.label == self.label) {
            for (sum, &value) in sums.iter_mut().zip(record.row.numbers) {
                if !value.is_nan() {
                    *sum = (sum.0 + value, sum.1 + 1.0);
                }
            }
        }
        let fields = sums.into_iter().zip(means);
        fields.map(|((sum, count), &mean)| if count > 0.0 { sum / count } else { mean }).collect()
    }

    /// The part of this rule on one side of a cut, still with the label of the whole.
    pub fn half(&self, side: &Side, now: u64) -> Self {
        let part = |memory: &Memory| memory.with(memory.records().filter(|r| side.passes(r.row)));
        let (memory, past) = (part(&self.memory), part(&self.past));
        let share =
            (memory.len() + past.len()) as f64 / (self.memory.len() + self.past.len()) as f64;
        Self {
            id: self.id,
            label: self.label,
            region: self.region.narrowed(side),
            memory,
            reserve: part(&self.reserve),
            past,
            label_before_change: None,
            rate: self.rate * share,
            born: now,
            last_win: now,
            wins_since_scan: 0,
            wins_since_refined: 0,
            wins_since_try: 0,
            failed_tries: 0,
        }
    }

    /// Becomes the join of both rules, within `hull`.
    pub fn absorb(&mut self, mut other: Self, hull: Region) {
        if other.rate > self.rate {
            std::mem::swap(self, &mut other);
        }
        self.region = hull;
        self.memory = self.memory.merged(&other.memory);
        self.reserve = self.reserve.merged(&other.reserve);
        self.past = self.past.merged(&other.past);
        self.rate += other.rate;
        self.born = self.born.min(other.born);
        self.last_win = self.last_win.max(other.last_win);
        self.follow_majority();
    }
}
