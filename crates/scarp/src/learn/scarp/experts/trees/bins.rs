//! Turns each field into one byte, so that a tree is fitted from histograms.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use crate::learn::scarp::sample::Sample;
use crate::learn::vocabulary::{MISSING, Number, Row, UNSEEN, Width, compact};

pub const BINS: usize = 128;
pub const MISSING_BIN: u8 = 0;
/// The bin shared by category values that are too rare for a bin of their own.
const OTHER_BIN: u8 = 1;
const MIN_BIN_RECORDS: usize = 8;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bins {
    /// For each numeric field, the upper edge of every bin but the last.
    numbers: Vec<Vec<f32>>,
    /// For each category field, the bin of each value.
    categories: Vec<Vec<u8>>,
}

impl Bins {
    /// Builds quantile bins for each field, from the sample's records at index `first` and later.
    pub fn new(sample: &Sample, first: usize, width: Width) -> Self {
        let rows = || (first..sample.len()).map(|index| sample.at(index).0.row);
        let numbers = (0..width.numbers).map(|field| edges(rows().map(|row| row.numbers[field])));
        let categories =
            (0..width.categories).map(|field| ranks(rows().map(|row| row.categories[field])));
        Self { numbers: numbers.collect(), categories: categories.collect() }
    }

    pub fn width(&self) -> Width {
        Width { numbers: self.numbers.len(), categories: self.categories.len() }
    }

    /// How many bins the field has, including the bin for a missing value.
    pub fn count(&self, field: usize) -> usize {
        match field.checked_sub(self.numbers.len()) {
            None => self.numbers[field].len() + 2,
            Some(field) => {
                usize::from(self.categories[field].iter().copied().fold(OTHER_BIN, u8::max)) + 1
            }
        }
    }

    /// Whether every bin's number is under `BINS`. A snapshot's file may have been altered.
    pub fn is_valid(&self) -> bool {
        (0..self.width().fields()).all(|field| self.count(field) <= BINS)
    }

    /// Appends the row's bin in each field that has bins: numbers first, then categories.
    #[inline]
    pub fn append(&self, row: Row<impl Number>, cells: &mut Vec<u8>) {
        cells.extend(zip(&self.numbers, row.numbers).map(|(edges, &value)| {
            let value = compact(value.into());
            let below = edges.partition_point(|&edge| edge < value) as u8;
            if value.is_nan() { MISSING_BIN } else { below.wrapping_add(1) }
        }));
        cells.extend(zip(&self.categories, row.categories).map(|(bins, &value)| match value {
            MISSING => MISSING_BIN,
            _ => bins.get(usize::from(value)).copied().unwrap_or(OTHER_BIN),
        }));
    }
}

fn edges(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.filter(|value| !value.is_nan()).collect();
    values.sort_unstable_by(f32::total_cmp);
    let runs = || values.chunk_by(|a, b| a == b);
    // A value frequent enough to fill a bin, such as 0, gets one bin. The other values are spread
    // over the remaining bins.
    let even = values.len() / (BINS - 1) + 1;
    let (heavy, in_heavy) = runs()
        .filter(|run| run.len() >= even)
        .fold((0, 0), |(n, sum), run| (n + 1, sum + run.len()));
    let size = ((values.len() - in_heavy) / (BINS - 1).saturating_sub(2 * heavy).max(1) + 1)
        .max(MIN_BIN_RECORDS);
    let (mut edges, mut filled) = (Vec::new(), 0);
    for (run, next) in zip(runs(), runs().skip(1)) {
        filled += run.len();
        if (filled >= size || next.len() >= even.max(size)) && edges.len() < BINS - 2 {
            let middle = run[0] / 2.0 + next[0] / 2.0;
            edges.push(if middle < next[0] { middle } else { run[0] });
            filled = 0;
        }
    }
    edges
}

/// Maps each category value to a bin. The commonest get one each, and the rest share `OTHER_BIN`.
fn ranks(values: impl Iterator<Item = u16>) -> Vec<u8> {
    let mut counts = Vec::new();
    for value in values.filter(|&value| value < UNSEEN).map(usize::from) {
        counts.resize(counts.len().max(value + 1), 0);
        counts[value] += 1;
    }
    let mut common: Vec<usize> =
        (0..counts.len()).filter(|&value| counts[value] >= MIN_BIN_RECORDS).collect();
    common.sort_by_key(|&value| std::cmp::Reverse(counts[value]));
    let mut bins = vec![OTHER_BIN; counts.len()];
    zip(common, OTHER_BIN + 1..BINS as u8).for_each(|(value, bin)| bins[value] = bin);
    bins
}
