//! How far a file's scores and fields have moved from those of a baseline file.

use indexmap::IndexMap;
use scarp::metrics::stability_index;
use scarpd_core::record::{FieldType, Schema};
use serde::Serialize;

use super::sample::{Column, Sample};

/// As many bins, and the same least share, as in the metric `scarpd_field_shift`, so the two compare.
const BINS: usize = 10;
const MIN_SHARE: f64 = 1e-3;
/// By convention, an index from here on is a moderate shift, and from `LARGE_SHIFT` on a large one.
pub const MODERATE_SHIFT: f64 = 0.1;
pub const LARGE_SHIFT: f64 = 0.25;

/// Population stability indices.
#[derive(Debug, Serialize)]
pub struct Stability {
    /// The baseline's records.
    pub records: u64,
    /// None for a model that gives no score. Null decisions are a bin of their own.
    pub score: Option<f64>,
    /// The most shifted field comes first.
    pub fields: IndexMap<String, f64>,
}

impl Stability {
    pub fn new(schema: &Schema, baseline: &Sample, data: &Sample) -> Self {
        let fields = schema.fields().filter(|(field, _)| field.kind != FieldType::Id);
        let mut fields = IndexMap::<_, _>::from_iter(fields.map(|(field, slot)| {
            let [was, is] = [baseline, data].map(|sample| sample.column(field.kind, slot));
            (field.name.clone(), psi(&was, &is))
        }));
        fields.sort_by(|_, a, _, b| b.total_cmp(a));
        let has_scores = baseline.records.iter().chain(&data.records).any(|it| !it.score.is_nan());
        let score = has_scores.then(|| psi(&baseline.scores(), &data.scores()));
        Self { records: baseline.seen, score, fields }
    }
}

pub(super) fn psi(baseline: &Column, data: &Column) -> f64 {
    let [was, is] = [baseline, data].map(|column| {
        let (bins, mut counts) = (baseline.bins_of(column, BINS, BINS - 1), [0.0; BINS + 1]);
        bins.iter().for_each(|&bin| counts[bin] += 1.0);
        counts.map(|count: f64| (count / bins.len() as f64).max(MIN_SHARE))
    });
    stability_index(was.into_iter().zip(is))
}

pub fn shift_in_words(index: f64) -> &'static str {
    match index {
        ..MODERATE_SHIFT => "stable",
        MODERATE_SHIFT..LARGE_SHIFT => "moderate shift",
        _ => "large shift",
    }
}
