//! What each field does to the score: its importance, and its partial dependence.

use scarp::SnapshotPredictor;
use scarpd_core::record::{FieldType, Schema, Text, Values};
use serde::Serialize;

use super::MIN_RECORDS;
use super::sample::{Column, Sample, by_frequency, roundest, sorted};

/// Importance is measured on this many records.
const EXPLAINED_RECORDS: usize = 2000;
/// Each point of a plot is a mean over this many records, which supply the other fields.
const BACKGROUND_RECORDS: usize = 300;
const STEPS_PER_NUMBER: usize = 20;
const MAX_CATEGORY_VALUES: usize = 24;

#[derive(Debug, Serialize)]
pub struct Effect {
    pub field: String,
    /// The field's share of all that the fields moved the scores by.
    pub importance: f64,
    /// Empty for a field that moves no score, or has too few records to hide among.
    pub points: Vec<Point>,
    /// How many of a category's values have no point, as they are rarer than those that have.
    pub values_left_out: usize,
}

/// The mean score if every record had this value, and kept its others.
#[derive(Debug, Serialize)]
pub struct Point {
    pub value: Setting,
    pub mean_score: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Setting {
    Number(f64),
    Category(Text),
    Missing,
}

/// The effects, the most important first, and the mean score of the records behind their points.
pub fn effects(
    predictor: &SnapshotPredictor,
    schema: &Schema,
    sample: &Sample,
) -> (Vec<Effect>, Option<f64>) {
    let answered = || sample.records.iter().filter(|it| it.is_answered).map(|it| &it.values);
    let mut moved = vec![0.0; schema.numbers().len() + schema.categories().len()];
    for values in answered().take(EXPLAINED_RECORDS) {
        let sums = moved.iter_mut().zip(predictor.effects(values));
        sums.for_each(|(sum, effect)| *sum += f64::from(effect.abs()));
    }
    let total = moved.iter().sum::<f64>().max(1e-12);
    let background = Vec::from_iter(answered().take(BACKGROUND_RECORDS).cloned());
    let mean_score = |records: &[Values]| {
        let sum: Option<f64> = records.iter().map(|values| predictor.score(values)).sum();
        Some(sum? / records.len() as f64).filter(|_| records.len() as u64 >= MIN_RECORDS)
    };
    let fields = schema.numbers().iter().enumerate().chain(schema.categories().iter().enumerate());
    let mut effects = Vec::new();
    for ((slot, field), moved) in fields.zip(moved) {
        let (settings, values_left_out) = settings(&sample.column(field.kind, slot));
        let mut changed = background.clone();
        // A required field has no score when it is missing, and so no point for that.
        let points = settings.into_iter().filter(|_| moved > 0.0).filter_map(|value| {
            changed.iter_mut().for_each(|values| value.apply(values, field.kind, slot));
            Some(Point { value, mean_score: mean_score(&changed)? })
        });
        let (field, importance) = (field.name.clone(), moved / total);
        effects.push(Effect { field, importance, points: points.collect(), values_left_out });
    }
    effects.sort_by(|a, b| b.importance.total_cmp(&a.importance).then(a.field.cmp(&b.field)));
    (effects, mean_score(&background))
}

impl Setting {
    fn apply(&self, values: &mut Values, kind: FieldType, slot: usize) {
        match (self, kind) {
            (Self::Number(number), _) => values.numbers[slot] = *number,
            (Self::Category(value), _) => values.categories[slot] = Some(value.clone()),
            (Self::Missing, FieldType::Number) => values.numbers[slot] = f64::NAN,
            (Self::Missing, _) => values.categories[slot] = None,
        }
    }
}

/// The values at which a field is plotted, and how many of a category's are left out. None of them
/// tells of a single record.
pub(super) fn settings(column: &Column) -> (Vec<Setting>, usize) {
    let (mut settings, left_out, missing) = match column {
        Column::Numbers(numbers) => {
            let sorted = sorted(numbers);
            let grid = grid(&sorted).into_iter().map(Setting::Number);
            (Vec::from_iter(grid), 0, numbers.len() - sorted.len())
        }
        Column::Categories(values) => {
            let counts = by_frequency(values);
            let common = counts.iter().filter(|&(_, &count)| count >= MIN_RECORDS);
            let common = common.map(|(&value, _)| Setting::Category(value.clone()));
            let shown = Vec::from_iter(common.take(MAX_CATEGORY_VALUES));
            let left_out = counts.len() - shown.len();
            (shown, left_out, values.iter().filter(|value| value.is_none()).count())
        }
    };
    settings.extend((missing as u64 >= MIN_RECORDS).then_some(Setting::Missing));
    (settings, left_out)
}

/// Even steps between two round numbers that lie well inside the values, so that no extreme shows.
fn grid(sorted: &[f64]) -> Vec<f64> {
    let tail = (sorted.len() / 100).max(MIN_RECORDS as usize);
    let Some(last) = sorted.len().checked_sub(1).filter(|&last| last >= 4 * tail) else {
        return Vec::new();
    };
    let low = -roundest(-sorted[2 * tail], -sorted[tail]) + 0.0;
    let high = roundest(sorted[last - 2 * tail], sorted[last - tail]);
    let is_whole = sorted.iter().all(|value| value.fract() == 0.0);
    let step = |nth: usize| {
        let share = nth as f64 / STEPS_PER_NUMBER as f64;
        let value = if low < high { low * (1.0 - share) + high * share } else { low };
        if is_whole { value.round() } else { value }
    };
    let mut grid = Vec::from_iter((0..=STEPS_PER_NUMBER).map(step));
    grid.dedup();
    grid
}
