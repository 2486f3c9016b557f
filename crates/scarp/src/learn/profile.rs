//! How often each field was missing in the records that a model has learnt, and each number's range.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::reference::{Column, Reference};
use super::stored::Section;
use super::vocabulary::{MISSING, Row, Vocabulary};

/// The profile covers the current period of this many records, and the one before. So a stray value
/// stretches a range only for a while.
const PERIOD: u64 = 100_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Seen {
    pub present: u64,
    /// How often the field went missing. Records that lack it one after another count once.
    pub gaps: u64,
    is_in_gap: bool,
    pub lowest: f64,
    pub highest: f64,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            present: 0,
            gaps: 0,
            is_in_gap: false,
            lowest: f64::INFINITY,
            highest: f64::NEG_INFINITY,
        }
    }
}

impl Seen {
    /// NaN is a missing value.
    fn add(&mut self, value: f64) {
        self.present += u64::from(!value.is_nan());
        self.gaps += u64::from(value.is_nan() && !self.is_in_gap);
        self.is_in_gap = value.is_nan();
        (self.lowest, self.highest) = (self.lowest.min(value), self.highest.max(value));
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Period {
    records: u64,
    numbers: Vec<Seen>,
    categories: Vec<Seen>,
}

impl Period {
    fn get(&self, field: Column) -> Seen {
        let seen = match field {
            Column::Number(at) => self.numbers.get(at),
            Column::Category(at) => self.categories.get(at),
        };
        seen.copied().unwrap_or_default()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    current: Period,
    previous: Period,
}

impl Profile {
    pub const SECTION: Section = Section { name: "field profile", version: 1 };

    /// The profile of a model that was stored without one, estimated from its sample of records.
    pub fn of_sample(reference: &Reference, vocabulary: &Vocabulary) -> Self {
        let seen = |field: Column| {
            let mut seen = Seen::default();
            let values = reference.column(field).into_iter();
            values.for_each(|value| seen.add(value.map_or(f64::NAN, f64::from)));
            seen
        };
        let current = Period {
            records: reference.rows().len() as u64,
            numbers: (0..vocabulary.numbers.len()).map(Column::Number).map(seen).collect(),
            categories: (0..vocabulary.categories.len()).map(Column::Category).map(seen).collect(),
        };
        Self { current, previous: Period::default() }
    }

    pub fn add(&mut self, row: Row) {
        if self.current.records == PERIOD {
            self.previous = std::mem::take(&mut self.current);
        }
        let Period { records, numbers, categories } = &mut self.current;
        *records += 1;
        numbers.resize(row.numbers.len(), Seen::default());
        categories.resize(row.categories.len(), Seen::default());
        zip(numbers, row.numbers).for_each(|(seen, &value)| seen.add(value));
        for (seen, &value) in zip(categories, row.categories) {
            seen.add(if value == MISSING { f64::NAN } else { 0.0 });
        }
    }

    pub fn records(&self) -> u64 {
        self.current.records + self.previous.records
    }

    pub fn get(&self, field: Column) -> Seen {
        let (now, before) = (self.current.get(field), self.previous.get(field));
        Seen {
            present: now.present + before.present,
            gaps: now.gaps + before.gaps,
            is_in_gap: now.is_in_gap,
            lowest: now.lowest.min(before.lowest),
            highest: now.highest.max(before.highest),
        }
    }
}
