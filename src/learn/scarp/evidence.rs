//! The G statistic: how unlike two sets of records are in their labels.

use super::memory::Memory;
use crate::learn::tally::Tally;
use crate::model::LabelId;

/// The table of `c ln c`, and room to count in.
#[derive(Default)]
pub struct Evidence {
    c_ln_c: Vec<f64>,
    /// By label: the records before and after a moving cut.
    sides: Vec<[u32; 2]>,
}

impl Evidence {
    pub fn widen(&mut self, most_records: usize, labels: usize) {
        let counts = (self.c_ln_c.len()..=most_records).map(|count| count as f64);
        self.c_ln_c.extend(counts.map(|count| count * libm::log(count.max(1.0))));
        self.sides.resize(labels, [0; 2]);
    }

    /// The entropy of the labels, times the number of records.
    pub fn disorder(&self, tally: &Tally) -> f64 {
        let labels: f64 =
            tally.counts().iter().map(|&(_, count)| self.c_ln_c[count as usize]).sum();
        self.c_ln_c[tally.total() as usize] - labels
    }

    pub fn between(&self, a: &Tally, b: &Tally) -> f64 {
        2.0 * (self.disorder(&a.merged(b)) - self.disorder(a) - self.disorder(b))
    }

    /// A cut that starts before all the records of `tally`.
    pub fn sweep(&mut self, tally: &Tally) -> Sweep<'_> {
        for &(label, count) in tally.counts() {
            self.sides[label as usize] = [0, count as u32];
        }
        let total = tally.total() as usize;
        Sweep { c_ln_c: &self.c_ln_c, sides: &mut self.sides, total, passed: 0, labels_term: 0.0 }
    }

    /// How many of the newest records to keep, if their labels differ from the older ones by more
    /// than chance. At most `reach` are tried.
    pub fn change(&mut self, memory: &Memory, reach: usize, bar: f64) -> Option<usize> {
        let labels = memory.tally().counts().len() as f64;
        let mut best = (bar + 2.0 * (labels - 2.0), None);
        let mut sweep = self.sweep(memory.tally());
        for label in memory.newest_labels().take(reach.min(memory.len() - 1)) {
            sweep.pass(label);
            if sweep.g() > best.0 {
                best = (sweep.g(), Some(sweep.passed));
            }
        }
        best.1
    }
}

/// Gives the G of every cut through a sequence of records, at a constant cost for each.
pub struct Sweep<'a> {
    c_ln_c: &'a [f64],
    sides: &'a mut [[u32; 2]],
    pub total: usize,
    pub passed: usize,
    /// The sum of `c ln c` over both sides' label counts, less its value at the start.
    labels_term: f64,
}

impl Sweep<'_> {
    #[inline]
    pub fn pass(&mut self, label: LabelId) {
        let counts = &mut self.sides[label as usize];
        let [before, after] = counts.map(|count| count as usize);
        let table = self.c_ln_c;
        self.labels_term += (table[before + 1] - table[before]) - (table[after] - table[after - 1]);
        *counts = [counts[0] + 1, counts[1] - 1];
        self.passed += 1;
    }

    #[inline]
    pub fn g(&self) -> f64 {
        let table = self.c_ln_c;
        2.0 * (table[self.total] - table[self.passed] - table[self.total - self.passed]
            + self.labels_term)
    }
}
