//! Estimates each bin's share under one label from all of its recent noisy histograms.
//!
//! The estimate maximises a penalised likelihood. The penalty says that the log density changes
//! little from bin to bin, with Student's t steps so that a spike or a sharp drop is still
//! possible. A label other than the commonest is also fitted with a penalty on its deviation from a
//! base, which is the shares that the commonest label's model predicts for it. Several strengths
//! are tried, and the fits are averaged by their evidence. So a label deviates only as far as its
//! counts show.

use super::bins::Bins;
use super::histogram::{Cell, Histogram};
use super::linear::Cholesky;

/// The degrees of freedom of the Student's t prior on each term of the penalty.
const FREEDOM: f64 = 3.0;
const ITERATIONS: usize = 10;
/// The most that a bin's log share may change in one iteration.
const MAX_CHANGE: f64 = 1.5;
/// The precision (inverse variance) of the soft constraint that the shares sum to 1.
const TOTAL_PRECISION: f64 = 1e6;
const MIN_SHARE: f64 = 1e-7;
/// Priors on how far a label's log shares deviate from the base distribution, from hardly at all to
/// freely. Each is the variance of a linear trend along the field, and that of a random walk around
/// the trend. Both are for one unit of [`positions`].
const DEPARTURES: [(f64, f64); 4] = [(1e-4, 1e-3), (0.1, 0.005), (0.2, 0.05), (0.3, 0.4)];

/// How fast a numeric field's tails are expected to thin out: 1 as in a logistic distribution, and
/// 0 as in a uniform one.
const THINNING: f64 = 0.8;
const THINNING_VARIANCE: f64 = 0.2;

/// The prior variance of the change in log density between neighbouring bins is `STEP_VARIANCE`,
/// plus `GAP_VARIANCE` times the squared distance between the bins.
const STEP_VARIANCE: f64 = 0.03;
const GAP_VARIANCE: f64 = 0.4;

/// The base distribution, which comes from the commonest label, acts as a prior worth this many
/// records. A few records cannot show that a label never has some value, and a learner that
/// believed so would rule the label out there.
const BASE_RECORDS: f32 = 6.0;

/// One term of the penalty: the log share of `bin`, less that of the bin before it if `is_chained`,
/// is about `step` plus `lever` times the trend.
struct Link {
    bin: usize,
    is_chained: bool,
    step: f64,
    lever: f64,
    variance: f64,
}

struct Penalty {
    links: Vec<Link>,
    trend_variance: f64,
}

/// One cell of a histogram.
struct Count {
    bins: Vec<usize>,
    /// The noisy count plus the noise's variance. That sum has about a Poisson distribution.
    shifted: f64,
    variance: f64,
    records: f64,
    weight: f64,
}

impl Count {
    fn all(histograms: &[Histogram]) -> Vec<Self> {
        let of = |histogram: &Histogram| {
            let (records, weight) = (histogram.records.into(), histogram.weight.into());
            histogram.groups().into_iter().map(move |(Cell { count, variance }, bins)| {
                let variance = f64::from(variance).max(0.01);
                let shifted = (f64::from(count) + variance).max(0.3 * variance);
                Self { bins, shifted, variance, records, weight }
            })
        };
        histograms.iter().flat_map(of).collect()
    }

    fn mean(&self, shares: &[f64]) -> f64 {
        self.variance + self.records * self.bins.iter().map(|&bin| shares[bin]).sum::<f64>()
    }

    fn deviance(&self, shares: &[f64]) -> f64 {
        let mean = self.mean(shares);
        2.0 * self.weight * (mean - self.shifted - self.shifted * libm::log(mean / self.shifted))
    }
}

/// The Poisson deviance of a histogram under these shares. For the true shares it is about the
/// number of cells.
pub fn deviance(histogram: &Histogram, shares: &[f32]) -> f32 {
    let shares = Vec::from_iter(shares.iter().map(|&share| f64::from(share)));
    Count::all(std::slice::from_ref(histogram)).iter().map(|it| it.deviance(&shares)).sum::<f64>()
        as f32
}

/// Estimates the shares from the histograms. `current` is the estimate so far, and `base` the
/// shares that the label would have if the field carried no information about it.
pub fn fit(
    bins: &Bins,
    histograms: &[Histogram],
    current: &[f32],
    base: Option<&[f32]>,
) -> Vec<f32> {
    let Some(newest) = histograms.last() else { return current.to_vec() };
    // A bin that starts near 0 has no gradient, so the newest counts are mixed into the start.
    let start = mix(current, &newest.rough_shares(current));
    let gaps = gaps(&without_spike(&base.map_or_else(|| start.clone(), |base| mix(&start, base))));
    let own_gaps = self::gaps(&without_spike(&start));
    let (counts, mut fits) = (Count::all(histograms), Vec::new());
    fits.push(solve(&counts, &Penalty::smooth(bins, &own_gaps), &start));
    if let Some(base) = base {
        for (nth, departure) in DEPARTURES.into_iter().enumerate() {
            let penalty = Penalty::near(bins, &gaps, base, departure);
            fits.push(solve(&counts, &penalty, if nth < 2 { base } else { &start }));
        }
    }
    let least = fits.iter().map(|(_, cost)| *cost).fold(f64::MAX, f64::min);
    let mut mean = vec![0.0; current.len()];
    for (shares, cost) in fits.iter().filter(|(_, cost)| cost.is_finite()) {
        let evidence = libm::exp((least - cost) / 2.0);
        mean.iter_mut().zip(shares).for_each(|(mean, share)| *mean += evidence * share);
    }
    let total: f64 = mean.iter().sum();
    let mut shares =
        if total > 0.0 { mean.iter().map(|share| (share / total) as f32).collect() } else { start };
    let records: f32 = histograms.iter().map(|it| it.weight * it.records).sum();
    for (share, base) in shares.iter_mut().zip(base.unwrap_or_default()) {
        *share += (base - *share) * BASE_RECORDS / (BASE_RECORDS + records);
    }
    shares
}

fn mix(one: &[f32], other: &[f32]) -> Vec<f32> {
    one.iter().zip(other).map(|(one, other)| (one + other) / 2.0).collect()
}

/// The logit of the quantile at each bin's middle. The logit spreads the tail bins apart. The last
/// bin, of the missing value, is left out.
pub fn positions(masses: &[f32]) -> Vec<f32> {
    let present = &masses[..masses.len() - 1];
    let least = present.iter().sum::<f32>().max(1e-20) * 3e-4;
    let (mut below, total) = (0.0, present.iter().map(|mass| mass + least).sum::<f32>());
    let position = |mass: &f32| {
        let middle = below + (mass + least) / 2.0;
        below += mass + least;
        libm::logf(middle / (total - middle))
    };
    present.iter().map(position).collect()
}

/// The shares, with the largest capped at twice the second largest. A value that most records have
/// would otherwise squeeze all the others into one tail.
pub fn without_spike(shares: &[f32]) -> Vec<f32> {
    let mut sorted = shares.to_vec();
    sorted.sort_by(|a, b| b.total_cmp(a));
    shares.iter().map(|share| share.min(2.0 * sorted[1])).collect()
}

/// For each pair of neighbouring bins: the distance between their [`positions`], and the midpoint.
fn gaps(shares: &[f32]) -> Vec<(f64, f64)> {
    let gap = |pair: &[f32]| {
        (f64::from(pair[1] - pair[0]).clamp(0.02, 2.0), f64::from(pair[0] + pair[1]) / 2.0)
    };
    positions(shares).windows(2).map(gap).collect()
}

impl Penalty {
    /// A smoothness penalty. In a numeric field, neighbouring bins have about the same density,
    /// which falls in the tails. In a categorical field, the bins are independent.
    fn smooth(bins: &Bins, gaps: &[(f64, f64)]) -> Self {
        let (missing, mut links) = (bins.count() - 1, Vec::new());
        let alone = |bin, share: f64, variance| Link {
            bin,
            is_chained: false,
            step: libm::log(share),
            lever: 0.0,
            variance,
        };
        match bins {
            Bins::Edges(edges) => {
                let width = |bin: usize| edges[bin + 1] - edges[bin];
                let is_point = |bin: usize| edges[bin + 1] == edges[bin].next_up();
                for (bin, (gap, position)) in (1..missing).zip(gaps) {
                    let thinning = -libm::tanh(position / 2.0) * gap;
                    let (step, lever, variance) =
                        match (edges[bin - 1] == f64::MIN, edges[bin + 1] == f64::MAX) {
                            (true, _) => (2.0, 0.0, 4.0),
                            (_, true) => (-2.0, 0.0, 4.0),
                            _ if is_point(bin - 1) || is_point(bin) => (0.0, 0.0, 9.0),
                            _ => (
                                libm::log(width(bin)) - libm::log(width(bin - 1))
                                    + THINNING * thinning,
                                thinning,
                                STEP_VARIANCE + GAP_VARIANCE * gap * gap,
                            ),
                        };
                    links.push(Link { bin, is_chained: true, step, lever, variance });
                }
            }
            _ => links.extend((0..missing).map(|bin| alone(bin, 0.5 / missing as f64, 3.0))),
        }
        links.push(alone(missing, 0.005, 6.0));
        Self { links, trend_variance: THINNING_VARIANCE }
    }

    /// A penalty that keeps the log shares near those of `base`, up to a trend and a random walk.
    fn near(
        bins: &Bins,
        gaps: &[(f64, f64)],
        base: &[f32],
        (trend_variance, walk): (f64, f64),
    ) -> Self {
        let (missing, log) =
            (bins.count() - 1, |bin: usize| libm::log(f64::from(base[bin]) + 2e-5));
        let link = |bin: usize| match bins.is_ordered() && bin < missing {
            true => Link {
                bin,
                is_chained: true,
                step: log(bin) - log(bin - 1),
                lever: gaps[bin - 1].0,
                variance: walk * gaps[bin - 1].0,
            },
            false => Link {
                bin,
                is_chained: false,
                step: log(bin),
                lever: 0.0,
                variance: trend_variance / 2.0 + 2.0 * walk,
            },
        };
        Self {
            links: (usize::from(bins.is_ordered())..=missing).map(link).collect(),
            trend_variance,
        }
    }
}

impl Link {
    /// The indexes of the parameters in this penalty term, with their coefficients. The trend is
    /// the last of the `count` parameters.
    fn terms(&self, count: usize) -> [(usize, f64); 3] {
        [
            (self.bin, 1.0),
            (self.bin.saturating_sub(1), -f64::from(self.is_chained)),
            (count - 1, -self.lever),
        ]
    }

    fn excess(&self, parameters: &[f64]) -> f64 {
        self.terms(parameters.len()).iter().map(|(at, by)| parameters[*at] * by).sum::<f64>()
            - self.step
    }
}

/// Fisher scoring over the log shares and the trend. Returns the shares, and minus twice the log of
/// the evidence for this penalty by Laplace's approximation.
fn solve(counts: &[Count], penalty: &Penalty, start: &[f32]) -> (Vec<f64>, f64) {
    let (trend, size) = (start.len(), start.len() + 1);
    let logs = start.iter().map(|&share| libm::log(f64::from(share) + 2e-5));
    let mut parameters = Vec::from_iter(logs.chain([0.0]));
    let (mut shares, mut log_determinant) = (normalize(&mut parameters[..trend]), 0.0);
    for _ in 0..ITERATIONS {
        let mut system = System::new(size);
        for count in counts {
            let mean = count.mean(&shares);
            let (slope, curve) = (
                (1.0 - count.shifted / mean) * count.records,
                count.records * count.records / mean,
            );
            for (nth, &bin) in count.bins.iter().enumerate() {
                let weighted = count.weight * shares[bin];
                system.gradient[bin] += weighted * slope;
                count.bins[..=nth]
                    .iter()
                    .for_each(|&other| *system.at(bin, other) += weighted * curve * shares[other]);
            }
        }
        for bin in 0..trend {
            // Where the counts push a share towards 0, the true curvature is higher by this much.
            *system.at(bin, bin) += system.gradient[bin].max(0.0) + 1e-4;
            (0..=bin).for_each(|other| {
                *system.at(bin, other) += TOTAL_PRECISION * shares[bin] * shares[other]
            });
        }
        for link in &penalty.links {
            let (excess, terms) = (link.excess(&parameters), link.terms(size));
            let precision = (FREEDOM + 1.0) / (FREEDOM * link.variance + excess * excess);
            for (row, by) in terms {
                system.gradient[row] += precision * excess * by;
                for (column, its) in terms.into_iter().filter(|&(column, _)| column <= row) {
                    *system.at(row, column) += precision * by * its;
                }
            }
        }
        system.gradient[trend] += parameters[trend] / penalty.trend_variance;
        *system.at(trend, trend) += 1.0 / penalty.trend_variance;
        let changes;
        (changes, log_determinant) = system.solve();
        parameters
            .iter_mut()
            .zip(&changes)
            .for_each(|(it, change)| *it -= change.clamp(-MAX_CHANGE, MAX_CHANGE));
        shares = normalize(&mut parameters[..trend]);
        if changes.iter().all(|change| change.abs() < 0.05) {
            break;
        }
    }
    let of_link = |link: &Link| {
        let excess = link.excess(&parameters);
        (FREEDOM + 1.0) * libm::log1p(excess * excess / FREEDOM / link.variance)
            + libm::log(link.variance)
    };
    let of_trend = parameters[trend] * parameters[trend] / penalty.trend_variance
        + libm::log(penalty.trend_variance);
    let misfit: f64 = counts.iter().map(|count| count.deviance(&shares)).sum();
    (shares, misfit + penalty.links.iter().map(of_link).sum::<f64>() + of_trend + log_determinant)
}

/// Shifts the log shares so that the shares sum to 1, and returns the shares.
fn normalize(logs: &mut [f64]) -> Vec<f64> {
    let total: f64 = logs.iter().map(|&log| libm::exp(log)).sum();
    let shares = Vec::from_iter(logs.iter().map(|&log| (libm::exp(log) / total).max(MIN_SHARE)));
    logs.iter_mut().zip(&shares).for_each(|(log, &share)| *log = libm::log(share));
    shares
}

/// The equations of one Newton step. Only the lower triangle of the matrix is used.
struct System {
    matrix: Vec<f64>,
    gradient: Vec<f64>,
}

impl System {
    fn new(size: usize) -> Self {
        Self { matrix: vec![0.0; size * size], gradient: vec![0.0; size] }
    }

    fn at(&mut self, row: usize, column: usize) -> &mut f64 {
        &mut self.matrix[row * self.gradient.len() + column]
    }

    /// The solution, and the log of the matrix's determinant.
    fn solve(self) -> (Vec<f64>, f64) {
        let factor = Cholesky::new(self.matrix, self.gradient.len());
        (factor.solve(self.gradient), factor.log_determinant())
    }
}
