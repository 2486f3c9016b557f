//! A small sample of the records that a model has learnt from, and how other records differ from it.

use serde::{Deserialize, Serialize};

use super::scarp::scatter;
use super::vocabulary::{MISSING, Row, RowBuffer, Width};
use crate::model::stability_index;

const RECORDS: u64 = 1024;
/// The sample follows about this many of the newest records.
const HORIZON: u64 = 100_000;
/// A shift is reported only if both sets have this many records. With fewer, chance alone would
/// give a large shift.
const MIN_RECORDS: usize = 300;
const BINS: usize = 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Reference {
    seen: u64,
    /// The sampled rows. A row lacks the fields that joined the vocabulary after it was stored.
    rows: Vec<RowBuffer<f32>>,
}

impl Reference {
    pub fn add(&mut self, row: Row) {
        self.seen += 1;
        let place = match self.seen {
            ..=RECORDS => {
                self.rows.push(RowBuffer::default());
                self.seen - 1
            }
            seen => u64::from(scatter(!seen)) % seen.min(HORIZON),
        };
        if let Some(kept) = self.rows.get_mut(place as usize) {
            kept.set_compact(row);
        }
    }

    /// The field's value in each row, or None where it is missing. Rows from before the field's
    /// first value are left out, because a stream's first records have their sensitive values
    /// withheld.
    pub fn column(&self, field: Column) -> Vec<Option<f32>> {
        self.rows.iter().filter_map(|row| field.read(row)).collect()
    }

    pub fn rows(&self) -> &[RowBuffer<f32>] {
        &self.rows
    }

    /// The population stability index of a field. A numeric field's bins are its deciles, and a
    /// category field's are its nine commonest values and the rest. Missing values have their own
    /// bin.
    pub fn shift(&self, field: Column, recent: &[RowBuffer<f32>]) -> Option<f64> {
        let learnt = self.column(field);
        let recent: Vec<_> = recent.iter().filter_map(|row| field.read(row)).collect();
        (learnt.len().min(recent.len()) >= MIN_RECORDS).then_some(())?;
        let mut sorted: Vec<f32> = learnt.iter().flatten().copied().collect();
        sorted.sort_unstable_by(f32::total_cmp);
        let deciles: Vec<f32> =
            (1..BINS).filter_map(|nth| sorted.get(nth * sorted.len() / BINS).copied()).collect();
        let mut runs: Vec<_> = sorted.chunk_by(|a, b| a == b).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
        let bin = |value: f32| match field {
            Column::Number(_) => deciles.partition_point(|&edge| edge < value),
            Column::Category(_) => {
                runs.iter().take(BINS - 1).position(|run| run[0] == value).unwrap_or(BINS - 1)
            }
        };
        let shares = |column: &[Option<f32>]| {
            let mut counts = [0.0; BINS + 1];
            column.iter().for_each(|value| counts[value.map_or(BINS, bin)] += 1.0);
            counts.map(|count: f64| (count / column.len() as f64).max(1e-3))
        };
        Some(stability_index(shares(&learnt).into_iter().zip(shares(&recent))))
    }
}

/// A field, by its index among those of its type.
#[derive(Clone, Copy)]
pub enum Column {
    Number(usize),
    Category(usize),
}

impl Column {
    /// `field` is an index over all fields: the numeric fields first, and then the category fields.
    pub fn new(field: usize, width: Width) -> Self {
        field.checked_sub(width.numbers).map_or(Self::Number(field), Self::Category)
    }

    /// None if the row is older than the field, and Some(None) if its value is missing.
    pub fn read(self, row: &RowBuffer<f32>) -> Option<Option<f32>> {
        match self {
            Self::Number(at) => row.numbers.get(at).map(|&it| (!it.is_nan()).then_some(it)),
            Self::Category(at) => {
                row.categories.get(at).map(|&it| (it != MISSING).then(|| it.into()))
            }
        }
    }
}
