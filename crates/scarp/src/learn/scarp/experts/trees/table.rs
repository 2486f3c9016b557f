//! The sample as the trees see it: each record's bins, and its score for each label.
//!
//! All of it follows from the sample, the bins and the trees, so none of it is stored.

use super::bins::Bins;
use super::forest::MAX_LABELS;
use crate::learn::scarp::sample::Sample;

#[derive(Default)]
pub struct Table {
    /// The time of each row's record, which identifies that record.
    times: Vec<u64>,
    /// The sample's `thinnings()` (how often it has dropped records), and the first row's index in
    /// the sample, at the last call of `follow`.
    start: (u64, usize),
    pub labels: Vec<u8>,
    /// How many records of the stream each row stands for.
    pub weights: Vec<f32>,
    pub cells: Vec<u8>,
    /// By label, then by row: the sum of that label's trees.
    pub scores: Vec<Vec<i32>>,
}

impl Table {
    /// Adds the row of the record at `time`, if the sample has taken that record and the table has
    /// every record before it. Otherwise `follow` works the row out.
    pub fn add_newest(&mut self, sample: &Sample, time: u64, cells: &[u8], sums: &[i32]) {
        let (thinnings, first) = self.start;
        let is_next =
            thinnings == sample.thinnings() && first + self.times.len() + 1 == sample.len();
        if is_next && sample.at(sample.len() - 1).0.time == time {
            self.times.push(time);
            self.cells.extend_from_slice(cells);
            self.scores.iter_mut().zip(sums).for_each(|(scores, &sum)| scores.push(sum));
        }
    }

    /// Updates the table to match the sample's records from index `first` on. `add_trees` adds
    /// the trees' values for one row's cells to each label's sum.
    pub fn follow(
        &mut self,
        sample: &Sample,
        first: usize,
        bins: &Bins,
        labels: usize,
        mut add_trees: impl FnMut(&[u8], &mut [i32]),
    ) {
        let (fields, time) = (bins.width().fields(), |row: usize| sample.at(first + row).0.time);
        let rows = sample.len() - first;
        self.scores.resize(labels, vec![0; self.times.len()]);
        // Unless the sample was thinned or begins elsewhere, it has only gained rows at its end.
        let start = (sample.thinnings(), first);
        if std::mem::replace(&mut self.start, start) != start {
            let mut kept = 0;
            for row in 0..self.times.len() {
                if kept < rows && self.times[row] == time(kept) {
                    self.times[kept] = self.times[row];
                    self.cells.copy_within(row * fields..(row + 1) * fields, kept * fields);
                    self.scores.iter_mut().for_each(|scores| scores[kept] = scores[row]);
                    kept += 1;
                }
            }
            self.times.truncate(kept);
            self.labels.clear();
            self.weights.clear();
            self.cells.truncate(kept * fields);
            self.scores.iter_mut().for_each(|scores| scores.truncate(kept));
        }
        for row in self.labels.len()..rows {
            let (record, level) = sample.at(first + row);
            self.labels.push(record.label as u8);
            self.weights.push(f32::from(1_u16 << level));
        }
        let known = self.times.len();
        for row in known..rows {
            self.times.push(time(row));
            bins.append(sample.at(first + row).0.row, &mut self.cells);
            let mut sums = [0; MAX_LABELS];
            add_trees(&self.cells[row * fields..], &mut sums);
            self.scores.iter_mut().zip(sums).for_each(|(scores, sum)| scores.push(sum));
        }
    }
}
