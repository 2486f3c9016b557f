//! A sum of one weight for each field's range or category: any curve, one field at a time.

use serde::{Deserialize, Serialize};

use super::arithmetic::scatter;
use super::linear::Linear;
use super::scale::{Point, REACH};
use crate::learn::vocabulary::Row;
use crate::model::LabelId;

/// All fields share this many weights for each label.
const WEIGHTS: usize = 8192;
/// A number lies between two of the coarse knots, and in one bin of each finer grid.
const KNOTS: usize = 8;
const GRIDS: [(usize, f32); 2] = [(40, 0.7), (320, 0.5)];

#[derive(Default, Serialize, Deserialize)]
pub struct Bins(Linear);

impl Bins {
    pub fn widen(&mut self, labels: usize) {
        self.0.widen(WEIGHTS, labels);
    }

    pub fn score(&mut self, row: Row, point: &Point, scores: &mut [f32]) {
        self.0.inputs.clear();
        let mut add = |at: usize, value: f32| self.0.inputs.push((at % WEIGHTS, value));
        add(0, 1.0);
        for (field, &value) in point.numbers.iter().enumerate() {
            let mut first = scatter(2 * field as u64) as usize % WEIGHTS;
            if row.numbers[field].is_nan() {
                add(first, 1.0);
                continue;
            }
            let share = (value + REACH) / (2.0 * REACH);
            let knot = (share * KNOTS as f32) as usize;
            let beyond = share * KNOTS as f32 - knot as f32;
            add(first + 1 + knot, 1.0 - beyond);
            add(first + 2 + knot, beyond);
            first += KNOTS + 3;
            for (bins, weight) in GRIDS {
                add(first + (share * bins as f32) as usize, weight);
                first += bins + 1;
            }
        }
        for (field, &value) in point.categories.iter().enumerate() {
            add(scatter(2 * field as u64 + 1) as usize % WEIGHTS + usize::from(value), 1.0);
        }
        self.0.score(scores);
    }

    pub fn learn(&mut self, scores: &[f32], label: LabelId) {
        self.0.learn(scores, label, 0.15, 0.9995);
    }
}
