//! Fits one tree to the gradients of the log loss, from histograms.

use std::iter::zip;

use multiversion::multiversion;

use super::bins::{BINS, Bins, MISSING_BIN};
use super::tree::{DEPTH, Node, Tree, UNIT, bit_set};

/// The share of a Newton step that one tree takes.
const LEARNING_RATE: f32 = 0.1;
/// Added to a leaf's curvature, which pulls a leaf with little evidence towards 0.
const L2: f32 = 1.0;
const MIN_CURVATURE: f32 = 0.3;
/// The gain that a split must exceed. Gain is a chi-square statistic, and less may be chance.
const MIN_GAIN: f32 = 2.5;
/// A penalty on a split's gain for each category value. Sorting the values by gradient finds a gain
/// by chance, which grows with their number.
const GAIN_PER_CATEGORY: f32 = 0.5;

/// Every bin, from `MISSING_BIN` up.
static ASCENDING: [usize; BINS] = {
    let (mut bins, mut bin) = ([0; BINS], 0);
    while bin < BINS {
        bins[bin] = bin;
        bin += 1;
    }
    bins
};

/// One of the rows that a tree is fitted to. The gradient and the curvature include the weight.
#[derive(Clone, Copy)]
pub struct Target {
    pub row: u32,
    pub sums: Sums,
    pub weight: f32,
}

/// The log loss's gradient and its curvature (second derivative), summed over some rows.
pub type Sums = [f32; 2];
type Histogram = [Sums; BINS];

fn plus(a: Sums, b: Sums) -> Sums {
    [a[0] + b[0], a[1] + b[1]]
}

fn minus(a: Sums, b: Sums) -> Sums {
    [a[0] - b[0], a[1] - b[1]]
}

/// The Newton step of a leaf, within `bounds`.
fn step([gradient, curvature]: Sums, [least, most]: Bounds) -> f32 {
    (gradient / (curvature + L2)).max(least).min(most)
}

/// Twice the log loss that a leaf saves with this step.
fn merit(sums: Sums, step: f32) -> f32 {
    step * (2.0 * sums[0] - step * (sums[1] + L2))
}

/// The least and the greatest step of the leaves under a node. A fork on a monotone field divides
/// this range between its two sides.
type Bounds = [f32; 2];
const WIDEST: Bounds = [-4.0, 4.0];

#[derive(Clone, Copy)]
struct Candidate {
    field: usize,
    bins: usize,
    /// 1 if the tree may only rise with the field, -1 if it may only fall, and otherwise 0.
    sign: f32,
}

struct Split {
    gain: f32,
    field: usize,
    sign: f32,
    low: Sums,
    high: [u64; BINS / 64],
}

pub struct Grower<'a> {
    bins: &'a Bins,
    cells: &'a [u8],
    /// The fields that this tree may test.
    fields: Vec<Candidate>,
    tree: Tree,
}

impl<'a> Grower<'a> {
    pub fn fit(
        bins: &'a Bins,
        cells: &'a [u8],
        fields: &[usize],
        sign: impl Fn(usize) -> i8,
        label: u16,
        targets: &mut [Target],
    ) -> Tree {
        let fields = fields
            .iter()
            .map(|&field| Candidate { field, bins: bins.count(field), sign: sign(field).into() })
            .collect();
        let tree = Tree { label, depth: 0, nodes: vec![Node::leaf(0, 0)] };
        let mut grower = Self { bins, cells, fields, tree };
        let histograms = grower.histograms(targets);
        grower.grow(0, 0, WIDEST, targets, histograms);
        grower.tree
    }

    fn row(&self, target: &Target) -> &'a [u8] {
        let width = self.bins.width().fields();
        &self.cells[target.row as usize * width..][..width]
    }

    fn histograms(&self, targets: &[Target]) -> Vec<Histogram> {
        let mut histograms = vec![[[0.0; 2]; BINS]; self.fields.len()];
        for target in targets {
            let row = self.row(target);
            for (histogram, &Candidate { field, .. }) in zip(&mut histograms, &self.fields) {
                let sums = &mut histogram[usize::from(row[field]) % BINS];
                *sums = plus(*sums, target.sums);
            }
        }
        histograms
    }

    /// Makes the node at `index` a leaf or a fork. Returns its value and its rows' weight.
    fn grow(
        &mut self,
        index: usize,
        depth: u8,
        bounds: Bounds,
        targets: &mut [Target],
        mut histograms: Vec<Histogram>,
    ) -> (f32, f32) {
        let total = targets.iter().fold([0.0; 2], |sums, target| plus(sums, target.sums));
        let Some(split) = self.best_split(&histograms, total, bounds) else {
            let value = LEARNING_RATE * step(total, bounds);
            self.tree.nodes[index] = Node::leaf(index, (value * UNIT) as i16);
            self.tree.depth = self.tree.depth.max(depth);
            return (value, targets.iter().map(|target| target.weight).sum());
        };
        let first = self.tree.nodes.len();
        let mut node =
            Node { high: split.high, field: split.field as u16, low: first as u16, value: 0 };
        self.tree.nodes.extend([node; 2]);
        // Partition the rows without branching, since the processor could not predict the branch.
        let (mut border, width) = (0, self.bins.width().fields());
        let (column, goes_low) =
            (&self.cells[split.field..], ASCENDING.map(|bin| !node.goes_high(bin as u8)));
        for place in 0..targets.len() {
            let is_low = goes_low[usize::from(column[targets[place].row as usize * width]) % BINS];
            targets.swap(place, border);
            border += usize::from(is_low);
        }
        let (low, high) = targets.split_at_mut(border);
        // Only the smaller side's histograms are counted, and the other's follow by subtraction.
        // The last level gets no histograms, and so is not split.
        let mut halves = [Vec::new(), Vec::new()];
        if depth + 1 < DEPTH {
            let smaller = self.histograms(if low.len() <= high.len() { low } else { high });
            for ((whole, part), it) in zip(zip(&mut histograms, &smaller), &self.fields) {
                let sums = zip(whole[..it.bins].as_flattened_mut(), part.as_flattened());
                sums.for_each(|(sum, part)| *sum -= part);
            }
            halves =
                if low.len() <= high.len() { [smaller, histograms] } else { [histograms, smaller] };
        }
        let [for_low, for_high] = halves;
        let middle = (step(split.low, bounds) + step(minus(total, split.low), bounds)) / 2.0;
        let (lower, upper) = ([bounds[0], middle], [middle, bounds[1]]);
        let bounds = match split.sign {
            0.0 => [bounds; 2],
            1.0 => [lower, upper],
            _ => [upper, lower],
        };
        let (low, high) = (
            self.grow(first, depth + 1, bounds[0], low, for_low),
            self.grow(first + 1, depth + 1, bounds[1], high, for_high),
        );
        let weight = low.1 + high.1;
        let value = (low.0 * low.1 + high.0 * high.1) / weight.max(1e-6);
        node.value = (value * UNIT) as i16;
        self.tree.nodes[index] = node;
        (value, weight)
    }

    fn best_split(&self, histograms: &[Histogram], total: Sums, bounds: Bounds) -> Option<Split> {
        let mut best: Option<Split> = None;
        let mut order = Vec::with_capacity(BINS);
        (total[1] >= 2.0 * MIN_CURVATURE && !histograms.is_empty()).then_some(())?;
        for (histogram, &Candidate { field, bins: count, sign }) in zip(histograms, &self.fields) {
            let histogram = &histogram[..count];
            let is_filled = |bin: &usize| histogram[*bin][1] > 1e-4;
            let mut consider = |order: &[usize], price: f32| {
                let to_beat = best.as_ref().map_or(MIN_GAIN, |best| best.gain);
                if let Some((gain, end, low)) =
                    best_cut(histogram, order, total, bounds, sign, to_beat + price)
                {
                    // Bins that hold none of this node's rows go with the larger side.
                    let high = match low[1] < total[1] / 2.0 {
                        true => bit_set(order[..end].iter().copied()).map(|bits| !bits),
                        false => bit_set(order[end..].iter().copied()),
                    };
                    best = Some(Split { gain: gain - price, field, sign, low, high });
                }
            };
            if field < self.bins.width().numbers {
                // Missing values are tried on either side.
                let has_missing = is_filled(&MISSING_BIN.into());
                consider(&ASCENDING[usize::from(!has_missing)..count], 0.0);
                if has_missing {
                    order.clear();
                    order.extend((1..count).chain([MISSING_BIN.into()]));
                    consider(&order, 0.0);
                }
            } else {
                let step = |bin: usize| histogram[bin][0] / (histogram[bin][1] + 5.0);
                order.clear();
                order.extend((0..count).filter(is_filled));
                order.sort_by(|&a, &b| step(a).total_cmp(&step(b)));
                consider(&order, GAIN_PER_CATEGORY * (order.len() as f32 - 2.0));
            }
        }
        best
    }
}

/// Finds the best split of the bins in `order` into a prefix and the rest. If its gain is above
/// `to_beat`, returns the gain, the prefix's length, and its gradient and curvature sums.
#[multiversion(targets("x86_64+avx2"))]
fn best_cut(
    histogram: &[Sums],
    order: &[usize],
    total: Sums,
    bounds: Bounds,
    sign: f32,
    to_beat: f32,
) -> Option<(f32, usize, Sums)> {
    // The sums come first, so that the divisions can run several at a time.
    let (mut gradients, mut curvatures, mut low) = ([0.0; BINS], [0.0; BINS], [0.0; 2]);
    for ((gradient, curvature), &bin) in zip(zip(&mut gradients, &mut curvatures), order) {
        low = plus(low, histogram[bin]);
        [*gradient, *curvature] = low;
    }
    let (mut gains, whole) = ([0.0; BINS], merit(total, step(total, bounds)));
    let gains = &mut gains[..order.len()];
    for (both, (&gradient, &curvature)) in zip(&mut *gains, zip(&gradients, &curvatures)) {
        let (low, high) = ([gradient, curvature], minus(total, [gradient, curvature]));
        let steps = [step(low, bounds), step(high, bounds)];
        let is_allowed = (low[1] >= MIN_CURVATURE)
            & (high[1] >= MIN_CURVATURE)
            & (sign * (steps[1] - steps[0]) >= 0.0);
        let gain = merit(low, steps[0]) + merit(high, steps[1]) - whole;
        *both = if is_allowed { gain } else { 0.0 };
    }
    // Positive floats sort in the same order as their bits, so take an integer maximum.
    let best = gains.iter().map(|gain| gain.to_bits() as i32).max()? as u32;
    (f32::from_bits(best) > to_beat).then_some(())?;
    let place = gains.iter().position(|gain| gain.to_bits() == best)?;
    Some((gains[place], place + 1, [gradients[place], curvatures[place]]))
}
