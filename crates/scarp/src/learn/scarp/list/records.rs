//! The records that a list is measured on, and which of them each condition covers.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::learn::region::{Interval, Region, Set};
use crate::learn::rule_masks::ones;
use crate::learn::vocabulary::{Category, MISSING, Row, compact};
use crate::model::LabelId;

pub struct Counted<'a> {
    pub row: Row<'a, f32>,
    pub label: LabelId,
    /// How many records of the stream this sampled record stands for.
    pub weight: u32,
    /// False if the record's own label was out of date, and `label` was drawn from its rule's
    /// rates.
    pub is_real: bool,
}

/// A set of records, with one bit for each.
#[derive(Clone)]
pub struct Bits(Vec<u64>);

impl Bits {
    fn of<T>(items: &[T], is_in: impl Fn(&T) -> bool) -> Self {
        let word =
            |items: &[T]| items.iter().rev().fold(0, |word, it| word << 1 | u64::from(is_in(it)));
        Self(items.chunks(64).map(word).collect())
    }

    pub fn contains(&self, record: usize) -> bool {
        self.0[record / 64] >> (record % 64) & 1 == 1
    }

    pub fn flip(&mut self, record: usize) {
        self.0[record / 64] ^= 1 << (record % 64);
    }

    /// The records for which `pick` is 1, given their bits in this set and in `other`.
    pub fn select(
        &self,
        other: &Self,
        pick: impl Fn(u64, u64) -> u64,
    ) -> impl Iterator<Item = usize> {
        ones(self.0.iter().zip(&other.0).map(move |(&own, &other)| pick(own, other)))
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        self.select(self, |own, _| own)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Test {
    Number(usize, [u32; 2], bool),
    Category(Set),
}

pub struct Records<'a> {
    pub all: Vec<Counted<'a>>,
    /// The total weight of each label's records.
    pub totals: Vec<f64>,
    /// A cache of the records that each condition covers, as the same conditions are tried often.
    covered: RefCell<HashMap<Test, Bits>>,
    every: Bits,
}

impl<'a> Records<'a> {
    pub fn new(all: Vec<Counted<'a>>, labels: usize) -> Self {
        let mut totals = vec![0.0; labels];
        all.iter().for_each(|record| totals[record.label as usize] += f64::from(record.weight));
        Self { every: Bits::of(&all, |_| true), all, totals, covered: RefCell::default() }
    }

    pub fn weight(&self) -> f64 {
        self.totals.iter().sum()
    }

    pub fn none(&self) -> Bits {
        Bits(vec![0; self.every.0.len()])
    }

    pub fn covered_by(&self, region: &Region) -> Bits {
        // The records' numbers are rounded to 32 bits, so a bound is too. Otherwise a record with
        // 0.3 would count as over 0.3.
        let intervals = region.intervals.iter().map(|it| {
            let bounds = [it.above, it.at_most].map(|bound| match bound.is_finite() {
                true => compact(bound).to_bits(),
                false => (bound as f32).to_bits(),
            });
            Test::Number(it.field, bounds, it.or_missing)
        });
        let (mut inside, known) = (self.every.clone(), &mut *self.covered.borrow_mut());
        for test in intervals.chain(region.sets.iter().cloned().map(Test::Category)) {
            let passing = known.entry(test).or_insert_with_key(|test| self.passing(test));
            inside.0.iter_mut().zip(&passing.0).for_each(|(word, passing)| *word &= passing);
        }
        inside
    }

    fn passing(&self, test: &Test) -> Bits {
        match *test {
            Test::Number(field, bounds, or_missing) => {
                let [above, at_most] = bounds.map(|bits| f32::from_bits(bits).into());
                let interval = Interval { field, above, at_most, or_missing };
                Bits::of(&self.all, |record| interval.passes(record.row.numbers[field].into()))
            }
            Test::Category(ref set) => {
                Bits::of(&self.all, |record| set.passes(record.row.categories[set.field]))
            }
        }
    }

    /// The median of a numeric field. None if any record lacks the field.
    pub fn median_if_complete(&self, field: usize) -> Option<f64> {
        let mut values: Vec<f32> = self.all.iter().map(|it| it.row.numbers[field]).collect();
        let middle = values.iter().all(|value| !value.is_nan()).then_some(values.len() / 2)?;
        Some((*values.select_nth_unstable_by(middle, f32::total_cmp).1).into())
    }

    /// The commonest value of a category field. None if any record lacks the field.
    pub fn mode_if_complete(&self, field: usize) -> Option<Category> {
        let mut values: Vec<_> = self.all.iter().map(|it| it.row.categories[field]).collect();
        (!values.contains(&MISSING)).then_some(())?;
        values.sort_unstable();
        values.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map(|run| run[0])
    }
}
