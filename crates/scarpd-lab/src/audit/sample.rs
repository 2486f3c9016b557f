//! The audited records, the entity that each belongs to, and their split into training and scoring
//! parts.

use std::hash::Hash;

use foldhash::HashMap;
use scarpd_core::record::{FieldType, Record, Schema};

use crate::guard::{Column, dealt};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The records that the baseline is fitted to.
    First,
    /// The records that the attacks are fitted to. The baseline has not seen them, so its errors
    /// here are as large as on the scored records.
    Second,
    Scored,
}

pub struct Sample<'a> {
    pub schema: &'a Schema,
    pub records: &'a [Record],
    /// Each record's entity, numbered from 0.
    pub entities: Option<Vec<usize>>,
    pub parts: Vec<Part>,
}

impl<'a> Sample<'a> {
    /// Splits the records into parts. An entity's records, or without entities a window's, all go
    /// to one part, so that no guess is scored on a value that it could have memorised.
    pub fn new(
        schema: &'a Schema,
        records: &'a [Record],
        entity: Option<&str>,
        window: usize,
    ) -> Self {
        let entities = entity.and_then(|name| schema.find(name)).map(|(field, slot)| {
            let records = records.iter();
            match field.kind {
                FieldType::Id => numbered(records.map(|record| record.ids[slot].as_ref())),
                FieldType::Category => {
                    numbered(records.map(|r| r.values.categories[slot].as_ref()))
                }
                FieldType::Number => numbered(records.map(|record| {
                    Some(record.values.numbers[slot]).filter(|x| !x.is_nan()).map(f64::to_bits)
                })),
            }
        });
        let run = window.min(records.len() / 50).max(1);
        let group = |row: usize| entities.as_ref().map_or(row / run, |all| all[row]);
        let part = |row: usize| match dealt(group(row) as f64) {
            ..0.4 => Part::First,
            ..0.65 => Part::Second,
            _ => Part::Scored,
        };
        Self { schema, records, parts: (0..records.len()).map(part).collect(), entities }
    }

    /// The columns that show a record's position in the output: its row number, and each unhashed
    /// id, as a number or as its alphabetical rank.
    pub fn positions(&self) -> Vec<Column> {
        let open = self.schema.ids().iter().enumerate().filter(|(_, field)| !field.sensitive);
        let by_id = open.map(|(slot, _)| {
            let ids = || self.records.iter().map(|record| record.ids[slot].as_deref());
            let mut sorted = Vec::from_iter(ids().flatten());
            // Sorting by length first puts `A9` before `A10`.
            sorted.sort_unstable_by_key(|id| (id.len(), *id));
            let rank = |id: &str| {
                sorted.partition_point(|other| (other.len(), *other) < (id.len(), id)) as f64
            };
            let is_numeric = sorted.iter().all(|id| id.parse::<f64>().is_ok());
            let place =
                |id: &str| id.parse().ok().filter(|_| is_numeric).unwrap_or_else(|| rank(id));
            Column::of_numbers(ids().map(|id| id.map_or(f64::NAN, place)))
        });
        by_id.chain([Column::of_numbers((0..self.records.len()).map(|row| row as f64))]).collect()
    }

    pub fn column(&self, slot: usize) -> Vec<f64> {
        self.records.iter().map(|record| record.values.numbers[slot]).collect()
    }
}

/// Numbers the distinct keys from 0. A record without a key gets a number of its own.
fn numbered<K: Hash + Eq>(keys: impl Iterator<Item = Option<K>>) -> Vec<usize> {
    let mut numbers = HashMap::default();
    let number = |(row, key): (usize, Option<K>)| {
        let next = numbers.len();
        *numbers.entry(key.ok_or(row)).or_insert(next)
    };
    keys.enumerate().map(number).collect()
}
