//! The fields of a model that tell which group of a protected field a record is in.

use std::collections::BTreeMap;

use scarpd_core::record::{FieldType, Schema};
use serde::Serialize;

use super::groups::FieldGroups;
use super::sample::Sample;

const QUANTILES: usize = 20;
/// From this Cramér's V on, a field counts as standing in. It is Cohen's medium effect size.
pub const STANDS_IN: f64 = 0.3;

#[derive(Debug, Serialize)]
pub struct Proxy {
    pub field: String,
    /// Cramér's V: 0 if the field tells nothing of the group, and 1 if either one gives the other.
    pub association: f64,
    pub stands_in: bool,
}

/// Each of the model's fields against the protected field at `place`, the closest first.
pub fn proxies(schema: &Schema, sample: &Sample, place: usize, shown: &FieldGroups) -> Vec<Proxy> {
    let groups =
        sample.records.iter().map(|it| shown.groups.get_index_of(it.groups[place].as_ref()?));
    let groups = Vec::from_iter(groups);
    let fields = schema.fields().filter(|(field, _)| field.kind != FieldType::Id);
    let mut proxies = Vec::from_iter(fields.map(|(field, slot)| {
        let column = sample.column(field.kind, slot);
        let bins = column.bins_of(&column, QUANTILES, usize::MAX).into_iter();
        let pairs = bins.zip(&groups).filter_map(|(bin, &group)| Some((bin, group?)));
        let association = cramers_v(pairs);
        Proxy { field: field.name.clone(), association, stands_in: association >= STANDS_IN }
    }));
    proxies.sort_by(|a, b| b.association.total_cmp(&a.association));
    proxies
}

/// With Bergsma's correction, without which a field of many values would seem tied to anything.
pub(super) fn cramers_v(pairs: impl Iterator<Item = (usize, usize)>) -> f64 {
    let (mut cells, mut records) = (BTreeMap::<_, f64>::new(), 0.0_f64);
    let (mut rows, mut columns) = (BTreeMap::<_, f64>::new(), BTreeMap::<_, f64>::new());
    for (row, column) in pairs {
        *cells.entry((row, column)).or_default() += 1.0;
        *rows.entry(row).or_default() += 1.0;
        *columns.entry(column).or_default() += 1.0;
        records += 1.0;
    }
    let terms = cells.iter().map(|((row, column), n)| n * n / (rows[row] * columns[column]));
    let [down, across] = [rows.len(), columns.len()].map(|count| count as f64 - 1.0);
    let squared = terms.sum::<f64>() - 1.0 - down * across / (records - 1.0);
    let [down, across] = [down, across].map(|free| free - free * free / (records - 1.0));
    let most = down.min(across);
    if records > 1.0 && most > 0.0 { (squared / most).clamp(0.0, 1.0).sqrt() } else { 0.0 }
}
