//! Gradient boosting for an endless stream: a fixed number of small trees, of which the oldest is
//! replaced every few records by one that is fitted to what the others get wrong on the sample.
//!
//! Each label has trees for its log-odds against the rest. With two labels, only the second has
//! any.

use std::collections::VecDeque;
use std::iter::zip;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::bins::{BINS, Bins};
use super::grow::{Grower, Target};
use super::leaf_index::LeafIndex;
use super::table::Table;
use super::tree::{Tree, UNIT, bit_set};
use crate::learn::directions::Directions;
use crate::learn::labels::Relabelling;
use crate::learn::scarp::arithmetic::{dot, exp, scatter};
use crate::learn::scarp::experts::change::LossMonitor;
use crate::learn::scarp::sample::Sample;
use crate::learn::vocabulary::{Row, Width};

const TREES: usize = 128;
const TREES_PER_LABEL: usize = 24;
pub const MAX_LABELS: usize = 16;
/// Each record earns this much time for fitting trees, in estimated nanoseconds. So the cost of a
/// record does not grow with the sample.
const WORK_PER_RECORD: i64 = 6000;
/// A new model changes fastest, so its first `YOUNG` records each earn twice `WORK_PER_RECORD`.
const YOUNG: u64 = 30_000;
/// The most fields that one tree chooses from.
const MAX_FIELDS: usize = 64;
const MIN_RECORDS: usize = 32;
/// A row is always used for fitting if its absolute gradient and its curvature add up to this.
/// Other rows are sampled.
const CERTAIN: f32 = 0.2;
const MAX_TARGETS: f32 = 8192.0;
const MAX_REBIN_INTERVAL: u64 = 65_536;
/// A forest is mature once it has fitted this many times as many trees as it holds.
const MATURE_RENEWALS: u64 = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Forest {
    width: Width,
    bins: Bins,
    /// Each label's base log-odds, to which its trees' outputs are added.
    biases: Vec<f32>,
    /// The trees, from the oldest to the newest.
    trees: VecDeque<Tree>,
    /// How many trees have been fitted. A mature forest counts anew when it gains a field or a label.
    fitted: u64,
    /// The unspent time budget for fitting trees, in estimated nanoseconds.
    credit: i64,
    next_rebin: u64,
    /// The time of the last drift, counted in records. Trees are not fitted to older records.
    since: u64,
    /// Watches this forest's log loss for a lasting rise.
    pub loss: LossMonitor,
    #[serde(skip)]
    table: Table,
    #[serde(skip)]
    directions: Option<Directions>,
    /// Built on first use, and dropped whenever the bins or the labels change.
    #[serde(skip)]
    index: OnceLock<Option<LeafIndex>>,
}

/// Where one record fell: its bins, and its leaf in each tree if the forest has an index.
#[derive(Default)]
pub struct Visit {
    cells: Vec<u8>,
    leaves: Vec<u8>,
    sums: [i32; MAX_LABELS],
    /// How many trees the forest had fitted when it gave these `sums`.
    fitted: u64,
    credits: Vec<i32>,
}

fn sigmoid(log_odds: f32) -> f32 {
    let odds = exp(-log_odds.abs());
    (if log_odds < 0.0 { odds } else { 1.0 }) / (1.0 + odds)
}

/// The way in which a tree of this label may move as a field's bin rises: see [`Directions::sign`].
fn sign(directions: Option<&Directions>, bins: &Bins, field: usize, label: u16) -> i8 {
    let directions = directions.filter(|_| field < bins.width().numbers);
    directions.map_or(0, |directions| directions.sign(field, label.into()))
}

fn is_monotone(tree: &Tree, bins: &Bins, directions: Option<&Directions>) -> bool {
    tree.is_monotone(bins, |field| sign(directions, bins, field, tree.label))
}

impl Forest {
    fn capacity(&self) -> usize {
        TREES.max(TREES_PER_LABEL * self.biases.len()).max(self.trees.len())
    }

    /// The time of the last drift. None until the forest is mature.
    pub fn steady_since(&self) -> Option<u64> {
        (self.fitted >= MATURE_RENEWALS * self.capacity() as u64).then_some(self.since)
    }

    fn index(&self) -> Option<&LeafIndex> {
        self.index
            .get_or_init(|| LeafIndex::new(self.trees.iter(), self.capacity(), &self.bins))
            .as_ref()
    }

    /// Adds each tree's value for the row in `cells` to the sum of its label.
    fn add_all(&self, cells: &[u8], leaves: &mut Vec<u8>, sums: &mut [i32]) {
        match (self.index(), self.trees.as_slices()) {
            (Some(index), _) => index.add_all(cells, leaves, sums),
            (None, (older, newer)) => {
                [older, newer].into_iter().for_each(|trees| Tree::add_all(trees, cells, sums));
            }
        }
    }

    /// Fits a new tree, which replaces the oldest if the forest is full. Returns the estimated cost
    /// in nanoseconds.
    fn fit_one(&mut self, sample: &Sample, first: usize) -> usize {
        let (labels, fields) = (self.biases.len(), self.bins.width().fields());
        let (mut table, leaves) = (std::mem::take(&mut self.table), &mut Vec::new());
        table.follow(sample, first, &self.bins, labels, |cells, sums| {
            self.add_all(cells, leaves, sums)
        });
        self.table = table;
        let is_full = self.trees.len() == self.capacity();
        let Table { cells, scores, .. } = &mut self.table;
        if is_full && let Some(oldest) = self.trees.pop_front() {
            oldest.add_to(&mut scores[usize::from(oldest.label)], cells, fields, -1);
        }
        self.fitted += 1;
        let label = if labels == 2 { 1 } else { self.fitted as usize % labels };
        let mut targets = self.targets(label);
        // Each tree sees a part of the fields, which is faster and makes the trees differ.
        let mut chosen: Vec<usize> = (0..fields).collect();
        chosen.sort_by_cached_key(|&field| scatter(self.fitted << 16 | field as u64));
        chosen.truncate((2 * fields).div_ceil(3).clamp(3, MAX_FIELDS));
        let (count, Table { cells, scores, .. }) = (targets.len(), &mut self.table);
        let sign = |field| sign(self.directions.as_ref(), &self.bins, field, label as u16);
        let tree = Grower::fit(&self.bins, cells, &chosen, sign, label as u16, &mut targets);
        tree.add_to(&mut scores[label], cells, fields, 1);
        let work = 20 * scores[label].len()
            + (30 + 4 * chosen.len()) * count
            + 150 * chosen.len() * tree.nodes.len();
        match self.index.get_mut() {
            Some(Some(index)) if is_full => index.replace_oldest(&tree),
            Some(Some(index)) => index.push(&tree),
            _ => {}
        }
        self.trees.push_back(tree);
        work
    }

    /// Moves the label's bias to its best value, and picks rows with a chance that grows with their
    /// gradient. Most records of a common label teach nothing.
    fn targets(&mut self, label: usize) -> Vec<Target> {
        let (bias, Table { scores, labels, weights, .. }) = (self.biases[label], &self.table);
        let probabilities: Vec<f32> =
            scores[label].iter().map(|&score| sigmoid(bias + score as f32 / UNIT)).collect();
        let gradients: Vec<f32> = zip(labels, &probabilities)
            .map(|(&own, p)| f32::from(own == label as u8) - p)
            .collect();
        let curvatures: Vec<f32> = probabilities.iter().map(|p| p * (1.0 - p)).collect();
        let sizes: Vec<f32> = zip(&gradients, &curvatures)
            .map(|(gradient, curvature)| gradient.abs() + curvature)
            .collect();
        let step = (dot(&gradients, weights) / (dot(&curvatures, weights) + 1.0)).clamp(-1.0, 1.0);
        self.biases[label] += step;
        let certain = (CERTAIN).max(dot(&sizes, weights) / MAX_TARGETS);
        let chances: Vec<f32> =
            zip(sizes, weights).map(|(size, weight)| (size * weight / certain).min(1.0)).collect();

        let (mut picked, mut count, mut random) =
            (vec![0; chances.len() + 1], 0, scatter(self.fitted));
        for (row, chance) in (0..).zip(&chances) {
            random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            picked[count] = row;
            count += usize::from(((random >> 8) as f32) < chance * 16_777_216.0);
        }
        let target = |&row: &u32| {
            let (at, weight) = (row as usize, weights[row as usize] / chances[row as usize]);
            Target {
                row,
                sums: [(gradients[at] - step * curvatures[at]) * weight, curvatures[at] * weight],
                weight,
            }
        };
        picked[..count].iter().map(target).collect()
    }

    /// Makes new bins, and moves each tree's cuts to the nearest of their edges.
    fn rebin(&mut self, sample: &Sample, first: usize) {
        let old = std::mem::replace(&mut self.bins, Bins::new(sample, first, self.width));
        let (was, is) = (old.width(), self.width);
        let moved = |field: usize| {
            if field < was.numbers { field } else { field - was.numbers + is.numbers }
        };
        // For each old field and each new bin, the old bin of one of its records.
        let mut old_bins =
            vec![std::array::from_fn::<u8, BINS, _>(|bin| bin.min(1) as u8); was.fields()];
        let (before, after) = (&mut Vec::new(), &mut Vec::new());
        for index in first..sample.len() {
            before.clear();
            after.clear();
            old.append(sample.at(index).0.row, before);
            self.bins.append(sample.at(index).0.row, after);
            for (field, &bin) in before.iter().enumerate() {
                old_bins[field][usize::from(after[moved(field)])] = bin;
            }
        }
        for node in self.trees.iter_mut().flat_map(|tree| &mut tree.nodes) {
            let field = usize::from(node.field);
            node.high = bit_set((0..BINS).filter(|&bin| node.goes_high(old_bins[field][bin])));
            node.field = moved(field) as u16;
        }
        (self.table, self.index) = Default::default();
    }

    pub fn widen(&mut self, width: Width, labels: usize) {
        if (width != self.width || labels > self.biases.len()) && self.steady_since().is_some() {
            self.fitted = 0;
        }
        if labels != self.biases.len() {
            self.index.take();
        }
        self.width = width;
        self.biases.resize(labels, 0.0);
    }

    pub fn relabel(&mut self, relabelling: &Relabelling) {
        relabelling.keep(&mut self.biases);
        let is_binary = self.biases.len() == 2;
        self.trees.retain_mut(|tree| {
            let label = relabelling.own_place(tree.label.into());
            label.filter(|&it| !is_binary || it == 1).map(|it| tree.label = it as u16).is_some()
        });
        if is_binary {
            self.biases[0] = 0.0;
        }
        (self.table, self.index) = Default::default();
    }

    /// Keeps to these directions from now on. If any tree goes against them, all are fitted anew.
    pub fn steer(&mut self, directions: Option<&Directions>, sample: &Sample) {
        self.directions = directions.cloned();
        if directions.is_none_or(|directions| self.is_monotone(directions)) {
            return;
        }
        let (count, first) =
            (std::mem::take(&mut self.trees).len(), sample.first_since(self.since));
        (self.table, self.index) = Default::default();
        if sample.len() - first >= MIN_RECORDS && self.biases.len() >= 2 {
            self.rebin(sample, first);
            (0..count).for_each(|_| _ = self.fit_one(sample, first));
        }
    }

    pub fn is_monotone(&self, directions: &Directions) -> bool {
        self.trees.iter().all(|tree| is_monotone(tree, &self.bins, Some(directions)))
    }

    /// Writes each label's log-odds to `scores`.
    pub fn score(&self, row: Row, visit: &mut Visit, scores: &mut [f32]) {
        let Visit { cells, leaves, sums, fitted, .. } = visit;
        *fitted = self.fitted;
        cells.clear();
        self.bins.append(row, cells);
        sums.fill(0);
        self.add_all(cells, leaves, sums);
        for ((score, bias), sum) in zip(zip(scores, &self.biases), *sums) {
            *score = bias + sum as f32 / UNIT;
        }
    }

    /// Call this after [`score`](Self::score), with the same row and visit.
    pub fn explain(&self, row: Row, visit: &mut Visit, contrast: &[f32], effects: &mut [f32]) {
        let (Visit { cells, leaves, credits, .. }, width) = (visit, self.bins.width());
        credits.clear();
        credits.resize(contrast.len() * width.fields(), 0);
        match self.index() {
            Some(index) => index.explain(leaves, credits, width.fields()),
            None => self.trees.iter().for_each(|tree| {
                let credits = &mut credits[usize::from(tree.label) * width.fields()..];
                tree.explain(cells, |field, step| credits[field] += step);
            }),
        }
        // The row may have fields that are newer than the bins.
        let (numbers, categories) = effects.split_at_mut(row.numbers.len());
        for (share, credits) in zip(contrast, credits.chunks(width.fields().max(1))) {
            let effects = numbers[..width.numbers].iter_mut().chain(&mut *categories);
            zip(effects, credits).for_each(|(effect, &sum)| *effect += share / UNIT * sum as f32);
        }
    }

    /// Saves the next fit from scoring the newest record again. `visit` must be from this forest's
    /// [`score`](Self::score) of that record.
    pub fn keep_visit(&mut self, visit: &Visit, sample: &Sample, time: u64) {
        if visit.fitted == self.fitted && self.table.scores.len() == self.biases.len() {
            self.table.add_newest(sample, time, &visit.cells, &visit.sums);
        }
    }

    /// A copy that is fitted only to the newest `records` and those to come.
    pub fn forgetting_all_but(&self, records: u64, time: u64) -> Self {
        Self {
            bins: self.bins.clone(),
            biases: self.biases.clone(),
            trees: self.trees.clone(),
            next_rebin: self.next_rebin.min(time + records),
            since: time.saturating_sub(records),
            loss: LossMonitor::default(),
            table: Table::default(),
            directions: self.directions.clone(),
            index: OnceLock::new(),
            ..*self
        }
    }

    /// Adds one record's time to the credit, and fits a tree if the credit is positive. `time`
    /// counts the records learnt.
    pub fn learn(&mut self, sample: &Sample, time: u64, slowdown: u64) {
        let first = if self.since == 0 { 0 } else { sample.first_since(self.since) };
        let rows = sample.len() - first;
        if rows < MIN_RECORDS || self.biases.len() < 2 || self.width.fields() == 0 {
            return;
        }
        if time >= self.next_rebin || self.bins.width() != self.width {
            self.rebin(sample, first);
            self.next_rebin = time + (time - self.since).min(MAX_REBIN_INTERVAL);
        }
        let pay = WORK_PER_RECORD * if time < YOUNG { 2 } else { 1 } / slowdown as i64;
        self.credit = self.credit.min(0) + pay;
        if self.credit > 0 {
            self.credit -= self.fit_one(sample, first) as i64;
        }
    }

    pub fn is_valid(&self, width: Width, labels: usize) -> bool {
        let own = self.bins.width();
        own.numbers <= width.numbers
            && own.categories <= width.categories
            && labels <= MAX_LABELS
            && self.biases.len() <= MAX_LABELS
            && self.bins.is_valid()
            && self.trees.len() <= TREES.max(TREES_PER_LABEL * MAX_LABELS)
            && self.trees.iter().all(|tree| tree.is_valid(own.fields(), labels))
    }
}
