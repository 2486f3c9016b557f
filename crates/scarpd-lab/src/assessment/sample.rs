//! A sample of a file's records, and their values put into bins. Nothing here is ever printed.

use indexmap::IndexMap;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use scarpd_core::record::{FieldType, Schema, Text, Values};

const MAX_RECORDS: usize = 100_000;
/// With many fields the sample has fewer records, so that it holds no more values than this.
const MAX_VALUES: usize = 4_000_000;

pub struct Sampled {
    pub values: Values,
    /// NaN where the model gave none.
    pub score: f64,
    pub is_answered: bool,
    /// The record's group in each protected field.
    pub groups: Vec<Option<Text>>,
}

/// Every record of a short file, and a uniform sample of a long one.
pub struct Sample {
    pub records: Vec<Sampled>,
    pub seen: u64,
    room: usize,
    /// Its seed is fixed, so that the same file always gives the same report.
    dice: ChaCha8Rng,
}

impl Sample {
    pub fn new(schema: &Schema) -> Self {
        let room = (MAX_VALUES / schema.fields().count().max(1)).min(MAX_RECORDS);
        Self { records: Vec::new(), seen: 0, room, dice: ChaCha8Rng::seed_from_u64(0) }
    }

    /// `record` is called only if the record is kept.
    pub fn offer(&mut self, record: impl FnOnce() -> Sampled) {
        self.seen += 1;
        // Each record takes a random place, so the first few of the sample are a fair sample too.
        let place = (self.dice.next_u64() % self.seen) as usize;
        if self.records.len() < self.room {
            self.records.push(record());
            let last = self.records.len() - 1;
            self.records.swap(place, last);
        } else if let Some(kept) = self.records.get_mut(place) {
            *kept = record();
        }
    }

    pub fn column(&self, kind: FieldType, slot: usize) -> Column<'_> {
        let values = self.records.iter().map(|record| &record.values);
        match kind {
            FieldType::Number => Column::Numbers(values.map(|it| it.numbers[slot]).collect()),
            _ => Column::Categories(values.map(|it| it.categories[slot].as_ref()).collect()),
        }
    }

    pub fn scores(&self) -> Column<'_> {
        Column::Numbers(self.records.iter().map(|record| record.score).collect())
    }
}

/// One value for each record of a sample. NaN and None are missing values.
pub enum Column<'a> {
    Numbers(Vec<f64>),
    Categories(Vec<Option<&'a Text>>),
}

/// The numbers that are not missing, in order.
pub fn sorted(numbers: &[f64]) -> Vec<f64> {
    let mut sorted = Vec::from_iter(numbers.iter().copied().filter(|it| !it.is_nan()));
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// Each value with its count, the commonest first.
pub fn by_frequency<'a>(values: &[Option<&'a Text>]) -> IndexMap<&'a Text, u64> {
    let mut counts = IndexMap::<_, u64>::new();
    values.iter().flatten().for_each(|&value| *counts.entry(value).or_default() += 1);
    counts.sort_by(|a, a_count, b, b_count| b_count.cmp(a_count).then(a.cmp(b)));
    counts
}

impl Column<'_> {
    /// The bin of each value of `other`, a column of the same type, under bins that are fitted to
    /// this one: `ranges` quantiles of a number, or a category's `values` commonest values and one
    /// bin for the rest. Bin 0 has the missing values.
    pub fn bins_of(&self, other: &Self, ranges: usize, values: usize) -> Vec<usize> {
        match (self, other) {
            (Self::Numbers(own), Self::Numbers(other)) => {
                let sorted = sorted(own);
                let cut = |nth: usize| sorted.get((nth * sorted.len() / ranges).checked_sub(1)?);
                let cuts = Vec::from_iter((1..ranges).filter_map(cut).copied());
                // A value that fills a whole quantile gets a bin to itself. Otherwise a column that
                // is nearly all 1 would have its 0 in the same bin.
                let bin = |value: f64| {
                    let below = cuts.partition_point(|&cut| cut < value);
                    let is_common = cuts.get(below + 1) == Some(&value);
                    if value.is_nan() { 0 } else { 1 + below + usize::from(is_common) }
                };
                other.iter().copied().map(bin).collect()
            }
            (Self::Categories(own), Self::Categories(other)) => {
                let known = by_frequency(own);
                let rest = known.len().min(values);
                let bin = |value| 1 + known.get_index_of(value).unwrap_or(rest).min(rest);
                other.iter().map(|value| value.map_or(0, bin)).collect()
            }
            _ => unreachable!("both columns are of one field"),
        }
    }
}

/// The number with the fewest digits that is above `low` and at most `high`, or `high` if the two
/// are equal.
pub fn roundest(low: f64, high: f64) -> f64 {
    let magnitude = low.abs().max(high.abs()).max(f64::MIN_POSITIVE).log10().ceil() as i32;
    let candidates = (magnitude - 15..=magnitude + 1).rev().flat_map(|exponent| {
        let multiple = (high / 10_f64.powi(exponent)).floor();
        // Parsing gives the float nearest to the decimal, which a product may miss. The division
        // may have been rounded down, so the next multiple is tried too.
        [multiple + 1.0, multiple].map(|multiple| format!("{multiple}e{exponent}").parse::<f64>())
    });
    candidates.flatten().find(|&it| low < it && it <= high).unwrap_or(high) + 0.0
}
