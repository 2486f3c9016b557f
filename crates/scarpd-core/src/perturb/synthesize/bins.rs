//! Sorts a column's values into bins. The last bin is always that of the missing value.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::columns::{Column, Domain, category_code};

/// The most bins of any column.
pub const MAX_BINS: usize = 64;
/// The most bins of a public column, apart from the missing value.
const PUBLIC_BINS: usize = 16;
/// Each bin offers about this many round values, and a synthetic value is one of them.
const DRAWN_VALUES: f64 = 4.0;

#[derive(Clone, Serialize, Deserialize)]
pub enum Bins {
    /// Bin i runs from edge i to just under edge i + 1. Values beyond the outer edges fall into the
    /// outer bins. If the settings give no range, the outer edges are `f64::MIN` and `f64::MAX`.
    Edges(Vec<f64>),
    /// The hash codes of the category values that have a bin of their own. All other values share
    /// the next bin.
    Categories(Vec<f64>),
    /// A public column with too few observed values to be binned. Every value counts as missing.
    Unknown,
}

impl Bins {
    /// The bins that follow from the settings alone.
    pub fn declared(column: &Column) -> Self {
        match &column.domain {
            Domain::BoundedNumber { range } => Self::Edges(range.to_vec()),
            Domain::OpenNumber => Self::Edges(vec![f64::MIN, f64::MAX]),
            Domain::Propensity => Self::Edges(super::propensity::EDGES.to_vec()),
            Domain::OpenCategory => Self::Categories(Vec::new()),
            Domain::ListedCategory { values } => {
                Self::Categories(values.iter().map(|value| category_code(value)).collect())
            }
            Domain::PublicNumber | Domain::PublicCategory => Self::Unknown,
        }
    }

    /// Bins for a public column: quantiles if it is numeric, and otherwise its commonest values.
    pub fn of_public(column: &Column, mut values: Vec<f64>) -> Self {
        values.retain(|value| !value.is_nan());
        values.sort_by(f64::total_cmp);
        let mut runs: Vec<&[f64]> = values.chunk_by(|a, b| a == b).collect();
        if runs.is_empty() {
            Self::Unknown
        } else if column.is_category() {
            runs.sort_by_key(|run| std::cmp::Reverse(run.len()));
            Self::Categories(runs.iter().take(PUBLIC_BINS - 1).map(|run| run[0]).collect())
        } else {
            let sizes: Vec<f32> = runs.iter().map(|run| run.len() as f32).collect();
            let groups = super::cells::ordered_groups(&sizes, PUBLIC_BINS, 0.5);
            let starts = (0..runs.len()).filter(|&at| at == 0 || groups[at] != groups[at - 1]);
            Self::Edges(starts.map(|at| runs[at][0]).chain([f64::MAX]).collect())
        }
    }

    /// For each of these bins, the bin in `old` that held its values.
    pub fn sources(&self, old: &Self) -> Vec<usize> {
        let values = match self {
            Self::Edges(edges) => edges[..edges.len() - 1].to_vec(),
            // -1 is no value's code, so it stands for the shared bin of all other values.
            Self::Categories(codes) => [&codes[..], &[-1.0]].concat(),
            Self::Unknown => Vec::new(),
        };
        values.into_iter().chain([f64::NAN]).map(|value| old.of(value) as usize).collect()
    }

    /// The share of the values that each bin holds.
    pub fn shares(&self, values: &[f64]) -> Vec<f32> {
        let mut counts = vec![0_u32; self.count()];
        values.iter().for_each(|&value| counts[self.of(value) as usize] += 1);
        counts.into_iter().map(|count| count as f32 / values.len().max(1) as f32).collect()
    }

    /// The entropy of the values' distribution over the bins, in nats. Higher means more even.
    pub fn entropy(&self, values: &[f64]) -> f32 {
        let shares = self.shares(values).into_iter().filter(|&share| share > 0.0);
        shares.map(|share| -share * libm::logf(share)).sum()
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Edges(edges) => edges.len(),
            Self::Categories(codes) => codes.len() + 2,
            Self::Unknown => 1,
        }
    }

    /// Whether the column has no usable bins yet, because its range or values are still unknown.
    pub fn is_empty(&self) -> bool {
        match self {
            Self::Edges(edges) => edges[..] == [f64::MIN, f64::MAX],
            Self::Categories(codes) => codes.is_empty(),
            Self::Unknown => true,
        }
    }

    /// The range that has been estimated from noisy counts, for a field whose settings give none.
    /// The bins on either side of it are unbounded.
    pub fn found_range(&self) -> Option<Range<f64>> {
        match self {
            Self::Edges(edges) if edges[0] == f64::MIN && edges.len() > 3 => {
                Some(edges[1]..edges[edges.len() - 2])
            }
            _ => None,
        }
    }

    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Edges(_))
    }

    pub fn of(&self, value: f64) -> u8 {
        (match self {
            Self::Edges(edges) if !value.is_nan() => {
                edges[1..edges.len() - 1].partition_point(|&edge| edge <= value)
            }
            Self::Categories(codes) if !value.is_nan() => {
                codes.iter().position(|&code| code == value).unwrap_or(codes.len())
            }
            _ => self.count() - 1,
        }) as u8
    }

    /// A synthetic value for `bin`: a number, the bin's index for a categorical field, or NaN for
    /// the missing value.
    ///
    /// For a numeric field, `fraction` selects one of a few round values, starting at the bin's
    /// lower edge. A learner then finds no pattern within a bin, and puts its thresholds just under
    /// the edges.
    pub fn value(&self, bin: usize, fraction: f32, is_whole: bool) -> f64 {
        let edges = match self {
            _ if bin + 1 == self.count() || self.is_empty() => return f64::NAN,
            Self::Edges(edges) => edges,
            _ => return bin as f64,
        };
        let (low, high) = (edges[bin], edges[bin + 1]);
        let finest = if is_whole { 1.0 } else { 0.0 };
        let step_in =
            |low: f64, high: f64| Step::at_most(((high - low) / DRAWN_VALUES).max(finest));
        // An unbounded bin yields a round value just outside the range. If the range holds only
        // zero, there is no scale to round by, so the value is 1 or -1.
        let value = if low == f64::MIN {
            if edges[2] == high.next_up() {
                high - 1.0
            } else {
                high - step_in(high, edges[2]).size()
            }
        } else if high == f64::MAX {
            if low == 0_f64.next_up() { 1.0 } else { low }
        } else if high == low.next_up() {
            low
        } else {
            let step = step_in(low, high);
            let value = step.floor(low + (high - low) * f64::from(fraction));
            // The lower edge may lie just above a common value, and so not be round. The lowest
            // value to draw is then the next round one.
            let above = step.floor(low + step.size());
            let lowest = if step.floor(low) < low && above < high { above } else { low };
            if (low..high).contains(&value) { value } else { lowest }
        };
        if is_whole { value.ceil() + 0.0 } else { value }
    }
}

/// The roundest number in the middle half of an interval, if the interval is wide enough to have one.
pub fn round_cut(low: f64, high: f64) -> Option<f64> {
    let (width, mut size) = (high - low, (high - low) * 10.0);
    for _ in 0..8 {
        let step = Step::at_most(size);
        let cut = step.floor(low + width / 2.0 + step.size() / 2.0);
        if (cut - low).min(high - cut) >= width / 4.0 {
            return (low < cut && cut < high).then_some(cut);
        }
        size = step.size() * 0.9;
    }
    None
}

/// A rounding step: 1 or 5 times a power of ten.
#[derive(Clone, Copy)]
struct Step {
    digit: f64,
    exponent: f64,
}

impl Step {
    fn at_most(size: f64) -> Self {
        let exponent = libm::log10(size).floor();
        Self { digit: if size >= 5.0 * libm::exp10(exponent) { 5.0 } else { 1.0 }, exponent }
    }

    fn size(self) -> f64 {
        self.digit * libm::exp10(self.exponent)
    }

    /// Rounds down to a multiple of the step. Small steps divide by a power of ten, which gives 0.3
    /// where multiplying by its inverse gives 0.30000000000000004.
    fn floor(self, value: f64) -> f64 {
        let power = libm::exp10(self.exponent.abs());
        match self.exponent < 0.0 {
            true => (value * power / self.digit).floor() * self.digit / power,
            false => (value / power / self.digit).floor() * self.digit * power,
        }
    }
}
