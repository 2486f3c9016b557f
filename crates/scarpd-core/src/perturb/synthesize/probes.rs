//! Plans the sums that measure the fields' [trends](super::trend).
//!
//! A probe is a weighting of the features. Each record adds to a probe's sum its weighted features
//! times its residual, which says how far its value lies above what the model expects of it. If the
//! model is right, the sum is about 0. The probes point where the trends are least certain.

use serde::{Deserialize, Serialize};

use super::bins::MAX_BINS;
use super::distribution::{Distribution, evenly_spread};
use super::features::Features;
use super::linear::{Cholesky, add_scaled, dot, times};

/// A window of n records has about `PROBES_PER_ROOT` × epsilon × √n probes. The noise in each sum
/// grows with their number, and at this number it is about as large as the sum's chance error.
const PROBES_PER_ROOT: f32 = 0.6;
const MAX_PROBES: usize = 48;
/// The most fields that one window probes. If there are more, successive windows rotate through them.
const MAX_FIELDS: usize = 6;
/// Probes and residuals are cut off at this many standard deviations. The noise must cover their
/// largest values, so it pays to have most records near those.
const CUT_OFF: f32 = 0.8;
/// In planning a label's probes, the evidence of all labels together has this weight.
const POOLED_WEIGHT: f32 = 0.2;
const POWER_ROUNDS: usize = 3;

/// The probes of one field.
#[derive(Clone, Serialize, Deserialize)]
pub struct Probes {
    pub field: usize,
    /// By feature and then by probe, the feature's weight.
    pub weights: Vec<f32>,
    /// What each probe starts from, so that its mean is about 0.
    pub starts: Vec<f32>,
}

impl Probes {
    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// Each probe's value for one record, from -1 to 1.
    pub fn read(&self, features: &Features, bins: &[u8], out: &mut [f32]) {
        out.copy_from_slice(&self.starts);
        for (at, value) in features.of(bins) {
            add_scaled(out, value, &self.weights[at * self.starts.len()..]);
        }
        out.iter_mut().for_each(|value| *value = value.clamp(-1.0, 1.0));
    }
}

/// By bin of a field, the residual that one record would have there. They lie from -1 to 1, and their
/// mean under the model is 0.
pub struct Residuals {
    by_bin: [f32; MAX_BINS],
    /// How fast the mean residual grows as the record's bins are tilted by their levels.
    pub slope: f32,
    pub variance: f32,
}

impl Residuals {
    fn new(probabilities: &[f32], levels: &[f32]) -> Self {
        let (missing, shares) = probabilities.split_last().expect("it always has a bin");
        let (present, mut all, weighted) =
            ((1.0 - missing).max(1e-6), [0.0; MAX_BINS], &mut [0.0; MAX_BINS]);
        let (by_bin, mean) = (&mut all[..shares.len()], dot(shares, levels) / present);
        let weigh = |weighted: &mut [f32], values: &[f32]| {
            weighted.iter_mut().zip(values).zip(shares).for_each(|((it, a), b)| *it = a * b);
        };
        by_bin.iter_mut().zip(levels).for_each(|(it, level)| *it = level - mean);
        weigh(weighted, by_bin);
        let unit = 1.0 / (CUT_OFF * dot(weighted, by_bin).max(1e-6).sqrt());
        by_bin.iter_mut().for_each(|it| *it = (*it * unit).clamp(-1.0, 1.0));
        // Cutting off a skewed field moves the mean from 0.
        let skew = dot(shares, by_bin) / present;
        let unit = 1.0 / (1.0 + skew.abs());
        by_bin.iter_mut().for_each(|it| *it = (*it - skew) * unit);
        weigh(weighted, by_bin);
        Self { slope: dot(weighted, levels), variance: dot(weighted, by_bin), by_bin: all }
    }
}

/// The features' means and covariances over some records.
struct Moments {
    means: Vec<f32>,
    covariances: Vec<f32>,
}

impl Moments {
    fn new(features: &Features, rows: std::slice::ChunksExact<u8>) -> Self {
        let (size, weight) = (features.count(), 1.0 / rows.len() as f32);
        let (mut means, mut covariances) = (vec![0.0; size], vec![0.0; size * size]);
        let mut dense = vec![0.0; size];
        for bins in rows {
            dense.fill(0.0);
            features.of(bins).for_each(|(at, value)| dense[at] += value);
            add_scaled(&mut means, weight, &dense);
            for (at, value) in features.of(bins) {
                add_scaled(&mut covariances[at * size..], weight * value, &dense);
            }
        }
        for (row, mean) in covariances.chunks_exact_mut(size).zip(&means) {
            add_scaled(row, -mean, &means);
        }
        Self { means, covariances }
    }
}

/// Finds the directions of one field's probes, the most useful first.
struct Finder {
    field: usize,
    posterior: Cholesky,
    /// Each direction so far, with its covariance with each feature.
    found: Vec<(Vec<f32>, Vec<f32>)>,
    /// The variance of the trend's error along the last direction.
    doubt: f32,
}

impl Finder {
    /// Adds a direction in which the trend is uncertain, and that is uncorrelated with the earlier
    /// ones. It starts from an arbitrary one, which rounds of the power method turn.
    fn extend(&mut self, moments: &Moments, turn: usize) {
        let seed = (turn % 1024 * MAX_PROBES + self.found.len()) * 131;
        let start = |at| evenly_spread(seed + at * at, at) - 0.5;
        let mut covariances = Vec::from_iter((0..moments.means.len()).map(start));
        let mut direction = Vec::new();
        for _ in 0..POWER_ROUNDS {
            let solved = self.posterior.solve(covariances.iter().map(|&it| it.into()).collect());
            direction = Vec::from_iter(solved.into_iter().map(|it| it as f32));
            self.doubt = dot(&direction, &covariances);
            for (earlier, its) in &self.found {
                let overlap = dot(&direction, its);
                add_scaled(&mut direction, -overlap, earlier);
            }
            covariances = times(&moments.covariances, &direction);
            let variance = dot(&direction, &covariances);
            let factor = if variance > 1e-14 { 1.0 / variance.sqrt() } else { 0.0 };
            direction.iter_mut().chain(&mut covariances).for_each(|it| *it *= factor);
        }
        self.found.push((direction, covariances));
    }

    /// The probes along all directions but the last, which only showed what one more is worth.
    fn into_probes(mut self, moments: &Moments) -> Probes {
        self.found.pop();
        let directions = || self.found.iter().map(|(direction, _)| direction);
        let of_feature = |at: usize| directions().map(move |direction| direction[at] / CUT_OFF);
        Probes {
            field: self.field,
            weights: (0..moments.means.len()).flat_map(of_feature).collect(),
            starts: directions().map(|it| -dot(it, &moments.means) / CUT_OFF).collect(),
        }
    }
}

impl Distribution {
    /// The probes for a window of this label's, of whose `records` the `sample` has some. `turn`
    /// varies them from window to window. Some field must be [`trending`](Self::trending).
    pub fn plan_probes(
        &self,
        label: usize,
        (sample, records): (&[u8], usize),
        epsilon: f32,
        turn: usize,
    ) -> Vec<Probes> {
        let moments = Moments::new(&self.features, sample.chunks_exact(self.bins.len()));
        let mut fields = Vec::from_iter(self.trending());
        let first = turn % fields.len();
        fields.rotate_left(first);
        fields.truncate(MAX_FIELDS);
        fields.sort_unstable();
        let finder = |field: usize| {
            let (model, mut variances) = (&self.fields[field], self.usual_variances(field));
            variances.iter_mut().zip(&model.variances).for_each(|(usual, known)| *usual = *known);
            let mut evidence = model.labels[label].trend.evidence.weighted(variances.len(), 1.0);
            evidence.add(&model.pooled.evidence, POOLED_WEIGHT);
            let posterior = evidence.posterior(&variances);
            let mut finder = Finder { field, posterior, found: Vec::new(), doubt: 0.0 };
            finder.extend(&moments, turn);
            finder
        };
        let mut finders = Vec::from_iter(fields.into_iter().map(finder));
        let count = (PROBES_PER_ROOT * epsilon * (records as f32).sqrt()) as usize;
        for nth in 0..count.clamp(1, MAX_PROBES) {
            match finders.iter_mut().max_by(|a, b| a.doubt.total_cmp(&b.doubt)) {
                Some(best) if nth == 0 || best.doubt > 1e-6 => best.extend(&moments, turn),
                _ => break,
            }
        }
        let probes = finders.into_iter().map(|finder| finder.into_probes(&moments));
        probes.filter(|it| it.count() > 0).collect()
    }

    pub fn residuals(&self, field: usize, label: usize, bins: &[u8]) -> Residuals {
        let levels = self.features.levels(field).expect("only a field with levels is probed");
        Residuals::new(self.probabilities(field, label, bins, &mut [0.0; MAX_BINS]), levels)
    }

    /// What a record with these bins adds to the sum of each of a field's probes.
    ///
    /// `bins` are **raw**: they are the record's true bins. So neither this nor anything that it
    /// calls may keep any state, log, or fail for some bins only.
    pub fn addends(&self, label: usize, probes: &Probes, bins: &[u8], out: &mut [f32]) {
        let residual =
            self.residuals(probes.field, label, bins).by_bin[bins[probes.field] as usize];
        probes.read(&self.features, bins, out);
        out.iter_mut().for_each(|it| *it *= residual);
    }
}
