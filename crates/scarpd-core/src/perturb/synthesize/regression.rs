//! Fits the fields' [trends](super::trend) to the noisy sums of their [probes](super::probes).
//!
//! The evidence of all labels gives one pooled trend. A label's own slopes leave the pooled ones
//! only as far as its own evidence shows, since a learner takes every difference for a signal.

use super::bins::MAX_BINS;
use super::cells::Context;
use super::distribution::Distribution;
use super::linear::{add_scaled, dot};
use super::probes::{Probes, Residuals};
use super::trend::{Evidence, Shape};

/// The prior variance of a pooled slope, and of one that must stay 0.
const SLOPE_VARIANCE: f32 = 0.02;
const NO_SLOPE: f32 = 1e-9;
/// The prior variance of a label's departure from a pooled slope is `DEPARTURE` times that of the
/// slope, plus `STEEP_DEPARTURE` times the slope's square.
const DEPARTURE: f32 = 0.03;
const STEEP_DEPARTURE: f32 = 0.02;
/// Each measurement multiplies the weight of the label's earlier evidence by this.
const AGING: f32 = 0.93;
/// A sum is not quite linear in the slopes, so it is taken to be off by this share of its size.
const CURVATURE_ERROR: f32 = 0.1;
/// The greatest [`Shape::gain`]. A closer dependence is rarely linear, and is left to the tables.
const MAX_GAIN: f32 = 3.0;

impl Distribution {
    /// The fields that have levels, and features of other columns to rest on.
    pub fn trending(&self) -> impl Iterator<Item = usize> {
        let has_features = |field| self.features.columns.iter().any(|&it| self.precedes(it, field));
        self.drawable().filter(move |&it| self.features.levels(it).is_some() && has_features(it))
    }

    /// Whether a column's value is known when the field is drawn.
    fn precedes(&self, column: usize, field: usize) -> bool {
        column < field || column >= self.fields.len()
    }

    /// The prior variance of each of a field's pooled slopes.
    pub fn usual_variances(&self, field: usize) -> Vec<f32> {
        let of = |&column| if self.precedes(column, field) { SLOPE_VARIANCE } else { NO_SLOPE };
        self.features.columns.iter().map(of).collect()
    }

    /// Gives features to the sensitive fields whose shares are known. The levels of the `measured`
    /// numeric fields are renewed.
    pub fn renew_levels(&mut self, commonest: usize, measured: &[usize]) {
        for field in Vec::from_iter(self.drawable()) {
            let (model, is_new) = (&self.fields[field], self.features.levels(field).is_none());
            let (own, shares) = (&model.labels[commonest], self.blended_shares(field, 0, 0.0));
            if self.bins[field].is_ordered() {
                if own.measurements(Context::None) > 0 && (is_new || measured.contains(&field)) {
                    self.features.set_number(field, &shares);
                }
            } else if is_new && own.is_measured() && model.measured().count() > 1 {
                // A category's values are ordered by what they say of the label.
                let score = |(all, own): (&f32, &f32)| 10.0 * (all - own) / (all + 0.02);
                let scores = shares.iter().zip(&own.shares).map(score).collect();
                self.features.add_ordered(field, scores, &shares);
            }
        }
    }

    /// Whether these probes fit the current features.
    pub fn fits_probes(&self, probes: &Probes) -> bool {
        self.trending().any(|field| field == probes.field)
            && probes.weights.len() == probes.count() * self.features.count()
    }

    /// Adds to the label's evidence the `sums` of a window, whose noise has the variance `noise`.
    /// `sample` has some of the window's `records`. Returns the sums' mean square in units of their
    /// variance, which is about 1 if the model was right.
    pub fn observe_sums(
        &mut self,
        label: usize,
        (sample, records): (&[u8], usize),
        (probes, sums, noise): (&Probes, &[f32], f32),
    ) -> f32 {
        let (field, size, count) = (probes.field, self.features.count(), probes.count());
        let rows = sample.chunks_exact(self.bins.len());
        let weight = records as f32 / rows.len() as f32;
        let gain = self.fields[field].pooled.shape.gain;
        // By feature and then by probe, how fast the probe's sum grows with the feature's slope.
        let mut design = vec![0.0; size * count];
        let (mut by_probe, mut by_feature, mut total) = (vec![0.0; count], vec![0.0; size], 1e-6);
        let (mut values, mut variances) = (vec![0.0; count], vec![noise + 1.0; count]);
        for bins in rows {
            let Residuals { slope, variance, .. } = self.residuals(field, label, bins);
            let slope = slope * gain * weight;
            probes.read(&self.features, bins, &mut values);
            for (at, value) in self.features.of(bins) {
                add_scaled(&mut design[at * count..], slope * value, &values);
                by_feature[at] += slope * value;
            }
            add_scaled(&mut by_probe, slope, &values);
            total += slope;
            for (sum, value) in variances.iter_mut().zip(&values) {
                *sum += weight * variance * value * value;
            }
        }
        let misfit: f32 =
            sums.iter().zip(&variances).map(|(sum, variance)| sum * sum / variance).sum();
        let trend = &mut self.fields[field].labels[label].trend;
        trend.evidence = trend.evidence.weighted(size, AGING);
        for (probe, (sum, variance)) in sums.iter().zip(variances).enumerate() {
            // The field's mean is not the trend's to change, so the features count from their means.
            let entry = |at| design[at * count + probe] - by_probe[probe] * by_feature[at] / total;
            let row = Vec::from_iter((0..size).map(entry));
            let in_model = dot(&row, &trend.slopes) * trend.shape.gain / gain;
            trend.evidence.observe(
                &row,
                sum + in_model,
                variance + (CURVATURE_ERROR * sum).powi(2),
            );
        }
        misfit / count as f32
    }

    /// Refits a field's pooled trend, and returns the change of each slope.
    pub fn pool_trend(&mut self, field: usize) -> Vec<f32> {
        let usual = self.usual_variances(field);
        let model = &mut self.fields[field];
        let mut evidence = Evidence::default().weighted(usual.len(), 1.0);
        model.labels.iter().for_each(|it| evidence.add(&it.trend.evidence, 1.0));
        let (slopes, variances) = evidence.fit(&vec![0.0; usual.len()], &usual);
        let mut steps = slopes.clone();
        add_scaled(&mut steps, -1.0, &model.pooled.slopes);
        (model.pooled.slopes, model.pooled.evidence, model.variances) =
            (slopes, evidence, variances);
        steps
    }

    /// The mean level that the model expects of each record in `sample`, and the mean variance around
    /// those.
    fn mean_levels(&self, field: usize, label: usize, sample: &[u8]) -> (Vec<f32>, f32) {
        let levels = self.features.levels(field).unwrap_or_default();
        let squares = Vec::from_iter(levels.iter().map(|level| level * level));
        let (mut means, mut variances, buffer) = (Vec::new(), 0.0, &mut [0.0; MAX_BINS]);
        for bins in sample.chunks_exact(self.bins.len()) {
            let probabilities = self.probabilities(field, label, bins, buffer);
            let mean = dot(probabilities, levels);
            variances += dot(probabilities, &squares) - mean * mean;
            means.push(mean);
        }
        let width = (variances / means.len() as f32).max(1e-3);
        (means, width)
    }

    /// Adapts a field's [`Shape`] to the variance that `steps` of its slopes will explain, in a
    /// `sample` of the commonest label. The formulas are exact for a normal distribution.
    pub fn reshape(&mut self, field: usize, steps: &[f32], commonest: usize, sample: &[u8]) {
        let (mut means, width) = self.mean_levels(field, commonest, sample);
        let rows = sample.chunks_exact(self.bins.len());
        let moves = Vec::from_iter(rows.map(|bins| self.features.weigh(bins, steps)));
        let count = means.len() as f32;
        let mean = |values: &[f32]| values.iter().sum::<f32>() / count;
        let variance = |values: &[f32]| dot(values, values) / count - mean(values).powi(2);
        let (level, before) = (mean(&means), variance(&means));
        let shape = &mut self.fields[field].pooled.shape;
        add_scaled(&mut means, width * shape.gain, &moves);
        let left = (1.0 - (variance(&means) - before) / width).clamp(0.25, 2.0);
        let gain = (shape.gain / left).clamp(1.0, MAX_GAIN);
        let narrowing =
            (shape.narrowing + (gain / shape.gain - 1.0) / width).clamp(0.0, 2.0 * gain);
        *shape = Shape { gain, narrowing, level };
    }

    /// Refits a label's trend around the pooled one.
    pub fn follow_trend(&mut self, field: usize, label: usize) {
        let mut usual = self.usual_variances(field);
        let model = &mut self.fields[field];
        let mut slopes = model.pooled.slopes.clone();
        slopes.resize(usual.len(), 0.0);
        for (variance, slope) in usual.iter_mut().zip(&slopes) {
            *variance = DEPARTURE * *variance + STEEP_DEPARTURE * slope * slope;
        }
        let trend = &mut model.labels[label].trend;
        if !trend.evidence.is_empty() {
            (slopes, _) = trend.evidence.fit(&slopes, &usual);
        }
        (trend.slopes, trend.shape) = (slopes, model.pooled.shape);
    }
}
