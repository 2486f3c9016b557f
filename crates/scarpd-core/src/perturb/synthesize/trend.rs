//! A sensitive field's trend: a linear regression of its level on the [features](super::features) of
//! all the columns before it.
//!
//! A table shows how a field depends on one or two columns. Most fields depend a little on many,
//! and a regression needs far fewer records for that. It is Bayesian: the evidence of all windows
//! adds up, and a slope leaves its prior only as far as that evidence shows.

use serde::{Deserialize, Serialize};

use super::features::Features;
use super::linear::{self, Cholesky, add_scaled, dot, times};

/// How often the prior variances are re-estimated in one fit.
const ROUNDS: usize = 3;
/// When a slope's prior variance is re-estimated, that of all slopes together counts as much as
/// this many settled slopes.
const COMMON_WEIGHT: f32 = 6.0;

/// What noisy sums have shown of a field's slopes: a Gaussian likelihood in its information form.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// A square matrix, with a row for each feature that there was at the last measurement.
    precision: Vec<f32>,
    /// The precision times the likeliest slopes.
    pull: Vec<f32>,
}

/// How slopes act on a field's bins. The more the trend explains, the narrower the field is around
/// it, and the harder the bins must be tilted to move its mean.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    /// The tilt of the log weights, for each unit of the weighted features.
    pub gain: f32,
    /// The log weights also fall as a parabola of this curvature around `level`.
    pub narrowing: f32,
    pub level: f32,
}

impl Default for Shape {
    fn default() -> Self {
        Self { gain: 1.0, narrowing: 0.0, level: 0.0 }
    }
}

/// The trend of one field.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trend {
    /// By feature, how far it moves the field's mean level. Empty until the first measurement.
    pub slopes: Vec<f32>,
    /// The value of the weighted features at which the bins are not tilted.
    pub centre: f32,
    pub shape: Shape,
    pub evidence: Evidence,
}

impl Trend {
    /// The same trend without its evidence, for a label that has no measurement of its own.
    pub fn inherited(&self) -> Self {
        Self { slopes: self.slopes.clone(), evidence: Evidence::default(), ..*self }
    }

    /// Multiplies each bin's weight by the trend's factor for one record. The probability of a
    /// missing value stays as it was.
    #[inline(always)]
    pub fn apply(&self, features: &Features, levels: &[f32], bins: &[u8], weights: &mut [f32]) {
        let Some((missing, weights)) = weights.split_last_mut() else { return };
        let Shape { gain, narrowing, level: middle } = self.shape;
        let tilt = gain * (features.weigh(bins, &self.slopes) - self.centre);
        let before: f32 = if *missing > 0.0 { linear::sum(weights) } else { 0.0 };
        for (weight, level) in weights.iter_mut().zip(levels) {
            let exponent = (level - middle) * (tilt - narrowing / 2.0 * (level - middle));
            // (1 + x / 128) to the power of 128 is near enough to the exponential, and much faster.
            let root = 1.0 + exponent.clamp(-16.0, 16.0) / 128.0;
            let fourth = (root * root) * (root * root);
            let sixteenth = (fourth * fourth) * (fourth * fourth);
            let half = (sixteenth * sixteenth) * (sixteenth * sixteenth);
            *weight *= half * half;
        }
        if before > 0.0 {
            *missing *= linear::sum(weights) / before;
        }
    }
}

impl Evidence {
    pub fn is_empty(&self) -> bool {
        self.pull.is_empty()
    }

    /// The same evidence, with this weight and room for `size` features.
    pub fn weighted(&self, size: usize, weight: f32) -> Self {
        let mut weighted = Self { precision: vec![0.0; size * size], pull: vec![0.0; size] };
        weighted.add(self, weight);
        weighted
    }

    /// Adds `weight` times the evidence of `other`, which must not have more features.
    pub fn add(&mut self, other: &Self, weight: f32) {
        let theirs = other.precision.chunks_exact(other.pull.len().max(1));
        for (row, its) in self.precision.chunks_exact_mut(self.pull.len().max(1)).zip(theirs) {
            add_scaled(row, weight, its);
        }
        add_scaled(&mut self.pull, weight, &other.pull);
    }

    /// Notes that the slopes, each times its entry in `row`, add up to `value`, give or take an
    /// error of this `variance`.
    pub fn observe(&mut self, row: &[f32], value: f32, variance: f32) {
        for (sums, entry) in self.precision.chunks_exact_mut(row.len()).zip(row) {
            add_scaled(sums, entry / variance, row);
        }
        add_scaled(&mut self.pull, value / variance, row);
    }

    /// The precision of the slopes, given this evidence and a prior with these variances.
    pub fn posterior(&self, variances: &[f32]) -> Cholesky {
        let size = variances.len();
        let mut matrix = vec![0.0; size * size];
        let rows = self.precision.chunks_exact(self.pull.len().max(1));
        for (row, its) in matrix.chunks_exact_mut(size).zip(rows) {
            row.iter_mut().zip(its).for_each(|(entry, &it)| *entry = it.into());
        }
        for (entry, &variance) in matrix.iter_mut().step_by(size + 1).zip(variances) {
            *entry += 1.0 / f64::from(variance);
        }
        Cholesky::new(matrix, size)
    }

    /// The likeliest slopes, and the prior variances that explain the evidence best. The prior has
    /// the mean `centre`, and its variances start at `usual`. They are re-estimated by MacKay's
    /// rule, all together and one by one, so that a few slopes can be steep while most stay flat.
    pub fn fit(&self, centre: &[f32], usual: &[f32]) -> (Vec<f32>, Vec<f32>) {
        let evidence = self.weighted(usual.len(), 1.0);
        let explained = times(&evidence.precision, centre);
        let pull = evidence.pull.iter().zip(explained).map(|(all, its)| f64::from(all - its));
        let (pull, mut variances, mut scale) = (Vec::from_iter(pull), usual.to_vec(), 1.0);
        for _ in 0..ROUNDS {
            let posterior = evidence.posterior(&variances);
            let steps = posterior.solve(pull.clone());
            let squares = Vec::from_iter(steps.iter().map(|step| (step * step) as f32));
            // The share of each slope's prior variance that the evidence has removed.
            let left = posterior.inverse_diagonal().into_iter().zip(&variances);
            let settled =
                Vec::from_iter(left.map(|(left, all)| (1.0 - left as f32 / all).max(0.0)));
            let weights = Vec::from_iter(variances.iter().map(|variance| scale / variance));
            scale = (dot(&squares, &weights) + 1.0) / (settled.iter().sum::<f32>() + 1.0);
            for (at, variance) in variances.iter_mut().enumerate() {
                let sum = squares[at] + COMMON_WEIGHT * scale * usual[at];
                *variance = (sum / (settled[at] + COMMON_WEIGHT)).min(1.0);
            }
        }
        let steps = evidence.posterior(&variances).solve(pull);
        (centre.iter().zip(steps).map(|(centre, step)| centre + step as f32).collect(), variances)
    }
}
