//! One rule: a box with a label, and the records behind it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::drift::Trial;
use super::memory::{Memory, Remembered};
use crate::learn::labels::Relabelling;
use crate::learn::region::{Region, Side};
use crate::learn::tally::Tally;
use crate::learn::vocabulary::{Row, Width};
use crate::model::LabelId;

/// How many misclassified records a rule keeps after they leave its memory. Without them it would
/// seldom hold enough records of a rare label to split them off.
const RESERVE: usize = 32;
/// A rule's counts are scaled down once they hold more than `COUNTED_ERRORS` errors or
/// `COUNTED_RECORDS` records.
const COUNTED_ERRORS: u64 = 256;
const COUNTED_RECORDS: u64 = 65_536;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub id: u64,
    pub label: LabelId,
    pub region: Region,
    /// The labels of the records won since `since`, which give the rule's label and probabilities.
    /// The counts reach further back than the memory, and further still if errors are rare.
    pub counts: Tally,
    /// How many of `counts` are pseudo-counts that add weight to the experts' estimate, not
    /// records.
    pub imputed: u64,
    /// The time of the last change in the rule's label distribution. Older records are out of date.
    pub since: u64,
    /// The counts from before that change, kept until later records confirm it or show a false
    /// alarm.
    pub before_change: Option<Earlier>,
    /// The evidence so far on whether the last change was a real drift or a false alarm.
    #[serde(skip)]
    pub trial: Trial,
    #[serde(skip)]
    pub memory: Memory,
    #[serde(skip)]
    pub reserve: Memory,
    /// The records set aside when a run of one label began. They do not affect the rule's label
    /// while the run lasts.
    #[serde(skip)]
    pub past: Memory,
    /// Its label before the last alarm. It is kept until the next record that the rule wins, which
    /// shows whether the old or the new label was the better one.
    pub label_before_change: Option<LabelId>,
    /// How many records the rule has answered, with older ones decayed exponentially.
    pub wins: f64,
    pub born: u64,
    pub last_win: u64,
    pub wins_since_scan: u32,
    pub wins_since_refined: u32,
    pub wins_since_try: u32,
    /// Split attempts that found no cut, since the memory filled or was last cut back.
    pub failed_tries: u32,
}

/// A rule's label counts from before a suspected drift, kept in case the alarm is false.
#[derive(Clone, Serialize, Deserialize)]
pub struct Earlier {
    pub counts: Tally,
    pub imputed: u64,
    pub since: u64,
}

impl Rule {
    pub fn first(label: LabelId, width: Width, memory: usize) -> Self {
        Self {
            id: 0,
            label,
            region: Region::default(),
            counts: Tally::default(),
            imputed: 0,
            since: 0,
            before_change: None,
            trial: Trial::default(),
            memory: Memory::new(width, memory),
            reserve: Memory::new(width, RESERVE),
            past: Memory::new(width, memory / 2),
            label_before_change: None,
            wins: 0.0,
            born: 0,
            last_win: 0,
            wins_since_scan: 0,
            wins_since_refined: 0,
            wins_since_try: 0,
            failed_tries: 0,
        }
    }

    pub fn widen(&mut self, width: Width) {
        self.memories_mut().into_iter().for_each(|memory| memory.widen(width));
    }

    /// Drops and renumbers labels. Returns false if all of the rule's records had dropped labels.
    pub fn relabel(&mut self, relabelling: &Relabelling) -> bool {
        self.memories_mut().into_iter().for_each(|memory| memory.relabel(relabelling));
        self.counts.relabel(relabelling);
        self.before_change.iter_mut().for_each(|before| before.counts.relabel(relabelling));
        self.trial = Trial::default();
        self.label = self.counts.majority(relabelling.place(self.label).unwrap_or(0));
        self.label_before_change = None;
        self.counts.total() > 0
    }

    pub fn memories(&self) -> [&Memory; 3] {
        [&self.memory, &self.reserve, &self.past]
    }

    pub fn memories_mut(&mut self) -> [&mut Memory; 3] {
        [&mut self.memory, &mut self.reserve, &mut self.past]
    }

    pub fn set_capacity(&mut self, memory: usize) {
        self.memory.set_capacity(memory);
        self.past.set_capacity(memory / 2);
    }

    pub fn all_records(&self) -> Vec<Remembered<'_>> {
        self.reserve.records().chain(self.past.records()).chain(self.memory.records()).collect()
    }

    /// Whether so much of the memory is new that the rule is worth refining again.
    pub fn is_due_refining(&self, slowdown: usize) -> bool {
        self.wins_since_refined as usize >= self.memory.len() / 4 * slowdown
    }

    /// Returns true if the rule should look for a split now, and counts the attempt. A rule whose
    /// attempts keep failing waits longer between them, and longest once it has probed every field.
    pub fn take_turn_to_split(
        &mut self,
        min_confidence: f64,
        fields: usize,
        slowdown: usize,
    ) -> bool {
        let remembered = self.memory.len() + self.past.len();
        let probed_all = self.failed_tries as usize > 24 + 2 * fields;
        let doublings = if probed_all { 5 } else { (self.failed_tries / 8).min(3) };
        // Wait longer with many fields: once the memory outgrows the processor's cache, an
        // attempt's cost grows faster than their number.
        let wait =
            (self.memory.len() / 4 * (1 + fields / 100)).max(16) * slowdown.max(1 << doublings);
        let due = (self.memory.tally().count(self.label) as f64)
            < min_confidence * remembered as f64
            && remembered > 3
            && self.wins_since_try as usize >= wait;
        if due {
            self.wins_since_try = 0;
            self.failed_tries = self.failed_tries.saturating_add(self.memory.is_full().into());
        }
        due
    }

    pub fn support(&self) -> u64 {
        let total = self.counts.total();
        self.counts.count(self.label) * total.saturating_sub(self.imputed) / total.max(1)
    }

    pub fn confidence(&self) -> f64 {
        self.counts.confidence(self.label)
    }

    pub fn remember(&mut self, record: Remembered) {
        if let Some(leaving) = self.memory.leaving().filter(|leaving| leaving.label != self.label) {
            self.reserve.push(leaving);
        }
        self.memory.push(record);
        self.counts.add(record.label, 1);
        self.fade_counts();
        if self.memory.is_full() && self.past.len() > 0 {
            self.past.clear();
        }
        self.wins += 1.0;
        self.last_win = record.time;
        for wins in
            [&mut self.wins_since_scan, &mut self.wins_since_refined, &mut self.wins_since_try]
        {
            *wins = wins.saturating_add(1);
        }
    }

    pub fn fade_counts(&mut self) {
        while self.counts.total() > COUNTED_RECORDS
            || self.counts.total() > self.memory.len() as u64 * 4 / 3
                && self.counts.total() - self.counts.count(self.label) > COUNTED_ERRORS
        {
            self.counts = self.counts.mapped(|_, count| (count * 3 + 1) / 4);
            self.imputed = self.imputed * 3 / 4;
        }
    }

    /// Restarts the counts from the memory, and keeps the earlier counts in case the alarm is
    /// false.
    pub fn restart_counts(&mut self) {
        let earlier = self.counts.without(self.memory.tally()).without(self.past.tally());
        if self.before_change.as_ref().is_none_or(|kept| kept.counts.total() < earlier.total()) {
            self.before_change =
                Some(Earlier { counts: earlier, imputed: self.imputed, since: self.since });
        }
        self.trial = Trial::default();
        (self.counts, self.imputed) = (self.memory.tally().clone(), 0);
        self.since = self.memory.records().next().map_or(self.since, |oldest| oldest.time);
    }

    /// Takes back the counts from before a change that was a false alarm.
    pub fn undo_change(&mut self) {
        if let Some(before) = self.before_change.take() {
            self.counts = self.counts.merged(&before.counts);
            (self.imputed, self.since) = (self.imputed + before.imputed, before.since);
        }
    }

    /// The time from which records describe the rule. A change counts only once it is confirmed: two
    /// rare labels in a row raise an alarm, which must not hide all older records.
    pub fn described_since(&self) -> u64 {
        let unconfirmed = self.before_change.as_ref().filter(|_| self.past.len() == 0);
        unconfirmed.map_or(self.since, |before| before.since)
    }

    /// Shortens the memory to its newest `count` records. The older ones move to `past` if
    /// `set_aside` is true, and are forgotten otherwise.
    pub fn keep_newest(&mut self, count: usize, set_aside: bool) {
        if set_aside {
            let older = self.memory.records().take(self.memory.len() - count);
            older.for_each(|record| self.past.push(record));
        }
        self.memory = self.memory.with(self.memory.records().skip(self.memory.len() - count));
        self.restart_counts();
        self.reserve.clear();
        self.failed_tries = 0;
    }

    pub fn recall_past(&mut self) {
        self.memory = self.memory.merged(&self.past);
        self.counts = self.counts.merged(self.past.tally());
        self.past.clear();
    }

    /// The label counts, including the records set aside in `past`. During a run of one label all
    /// rules' own counts look alike, so only these counts tell two rules apart.
    pub fn history(&self) -> Cow<'_, Tally> {
        match self.past.len() {
            0 => Cow::Borrowed(&self.counts),
            _ => Cow::Owned(self.counts.merged(self.past.tally())),
        }
    }

    /// Sets the rule's label to the commonest in its counts. Returns true if the label changed.
    pub fn follow_majority(&mut self) -> bool {
        let majority = self.counts.majority(self.label);
        let changed = std::mem::replace(&mut self.label, majority) != majority;
        if changed {
            self.reserve.clear();
        }
        changed
    }

    /// Brings back the records that were set aside for the current run, and updates the label to
    /// match.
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
        let own = self.memory.records().filter(|record| record.label == self.label);
        mean_of(own.map(|record| record.row), means)
    }

    /// The part of this rule on one side of a cut, still with the label of the whole.
    pub fn half(&self, side: &Side, now: u64) -> Self {
        let part = |memory: &Memory| memory.with(memory.records().filter(|r| side.passes(r.row)));
        let (memory, past) = (part(&self.memory), part(&self.past));
        let share =
            (memory.len() + past.len()) as f64 / (self.memory.len() + self.past.len()) as f64;
        let reserve = part(&self.reserve);
        // Divide each label's older counts between the halves in the same ratio as its remembered
        // records.
        let older = self.counts.without(self.memory.tally()).mapped(|label, count| {
            let seen = |memories: [&Memory; 2]| memories.map(|it| it.tally().count(label) as f64);
            let [inside, all] = [[&memory, &reserve], [&self.memory, &self.reserve]].map(seen);
            let fraction = (inside[0] + inside[1] + share) / (all[0] + all[1] + 1.0);
            (count as f64 * fraction).round() as u64
        });
        Self {
            counts: older.merged(memory.tally()),
            imputed: (self.imputed as f64 * share) as u64,
            since: self.since,
            before_change: None,
            trial: Trial::default(),
            id: self.id,
            label: self.label,
            region: self.region.narrowed(side),
            memory,
            reserve,
            past,
            label_before_change: None,
            wins: self.wins * share,
            born: now,
            last_win: now,
            wins_since_scan: 0,
            wins_since_refined: 0,
            wins_since_try: 0,
            failed_tries: 0,
        }
    }

    /// Merges `other` into this rule, whose box becomes `hull`. The rule with more wins gives its
    /// id.
    pub fn absorb(&mut self, mut other: Self, hull: Region) {
        if other.wins > self.wins {
            std::mem::swap(self, &mut other);
        }
        self.region = hull;
        self.counts = self.counts.merged(&other.counts);
        self.imputed += other.imputed;
        self.since = self.since.max(other.since);
        self.memory = self.memory.merged(&other.memory);
        self.reserve = self.reserve.merged(&other.reserve);
        self.past = self.past.merged(&other.past);
        self.wins += other.wins;
        self.born = self.born.min(other.born);
        self.last_win = self.last_win.max(other.last_win);
        self.follow_majority();
    }
}

/// The mean of each numeric field in these rows, or its value in `fallback` if they all lack it.
pub fn mean_of<'a>(rows: impl Iterator<Item = Row<'a, f32>>, fallback: &[f64]) -> Vec<f64> {
    let mut sums = vec![(0.0, 0.0); fallback.len()];
    for row in rows {
        for (sum, &value) in sums.iter_mut().zip(row.numbers).filter(|(_, it)| !it.is_nan()) {
            *sum = (sum.0 + f64::from(value), sum.1 + 1.0);
        }
    }
    let fields = sums.into_iter().zip(fallback);
    fields.map(|((sum, count), &mean)| if count > 0.0 { sum / count } else { mean }).collect()
}
