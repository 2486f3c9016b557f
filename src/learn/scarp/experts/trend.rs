//! The opinions that rest on the records just before: the newest labels, and how each number
//! stands against its recent level.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::arithmetic::{ln, scatter};
use super::linear::Linear;
use super::scale::Point;
use crate::learn::vocabulary::{Row, Width};
use crate::model::LabelId;

/// How fast each of a field's levels follows its values.
const LEVELS: [f64; 3] = [1.0, 0.125, 0.03];
/// The inputs are a constant, these shared ones, and then each number with its levels.
const CATEGORY_INPUTS: usize = 192;
const LABEL_INPUTS: usize = 64;
const FIRST_NUMBER: usize = 1 + CATEGORY_INPUTS + LABEL_INPUTS;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Level {
    mean: f64,
    /// The mean distance of a value from the level before it.
    spread: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct History {
    values: f64,
    levels: [Level; LEVELS.len()],
}

#[derive(Default, Serialize, Deserialize)]
pub struct Trend {
    fields: Vec<History>,
    linear: Linear,
    last_label: LabelId,
    /// Each label's share of the last ten or so records.
    shares: Vec<f32>,
}

impl Trend {
    pub fn widen(&mut self, width: Width, labels: usize) {
        self.fields.resize(width.numbers, History::default());
        self.linear.widen(FIRST_NUMBER + width.numbers * (1 + LEVELS.len()), labels);
        self.shares.resize(labels, 0.0);
    }

    pub fn score(&mut self, row: Row, point: &Point, scores: &mut [f32]) {
        let inputs = &mut self.linear.inputs;
        inputs.clear();
        inputs.push((0, 1.0));
        inputs.extend(point.categories.iter().enumerate().map(|(field, &value)| {
            let first = scatter(field as u64) as usize % CATEGORY_INPUTS;
            (1 + (first + usize::from(value)) % CATEGORY_INPUTS, 1.0)
        }));
        inputs.push((1 + CATEGORY_INPUTS + self.last_label as usize % LABEL_INPUTS, 1.0));
        for (field, history) in self.fields.iter().enumerate() {
            let first = FIRST_NUMBER + field * (1 + LEVELS.len());
            inputs.push((first, point.numbers[field]));
            for (at, level) in zip(first + 1.., history.levels) {
                let rise = row.numbers[field] - level.mean;
                if rise.abs() > 1e-150 {
                    inputs.push((at, (2.0 * rise / (rise.abs() + level.spread)) as f32));
                }
            }
        }
        self.linear.score(scores);
    }

    pub fn score_by_labels(&self, last: &mut [f32], recent: &mut [f32]) {
        last.fill(0.0);
        last[self.last_label as usize] = 2.0;
        zip(recent, &self.shares).for_each(|(score, share)| *score = ln(0.05 + share));
    }

    pub fn learn(&mut self, scores: &[f32], label: LabelId) {
        self.linear.learn(scores, label, 0.2, 0.999);
    }

    /// Sees every record, whether or not it was scored.
    pub fn follow(&mut self, row: Row, label: LabelId) {
        self.last_label = label;
        // The small constants keep these clear of subnormal numbers, which are slow.
        self.shares.iter_mut().for_each(|share| *share = 0.9 * *share + 1e-9);
        self.shares[label as usize] += 0.1;
        for (history, &value) in zip(&mut self.fields, row.numbers).filter(|(_, x)| !x.is_nan()) {
            history.values += 1.0;
            let first = 1.0 / history.values;
            for (level, rate) in zip(&mut history.levels, LEVELS) {
                let rise = value - level.mean;
                if history.values > 1.0 {
                    level.spread += first.max(0.01) * (rise.abs() - level.spread) + 1e-200;
                }
                level.mean += first.max(rate) * rise + 1e-200;
            }
        }
    }
}
