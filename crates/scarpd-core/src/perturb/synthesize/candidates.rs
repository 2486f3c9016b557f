//! Chooses the contingency tables that a window's privacy budget may be spent on, from public
//! values and the model alone. A table counts one sensitive field by its context: up to two other
//! columns.

use std::collections::BTreeMap;

use super::cells::{Axis, Context, Grid, crossed, group_count, groups};
use super::distribution::{Distribution, Pair};
use super::measure::Candidates;

/// The most (field, context columns) pairs among which one window privately selects a table to
/// count. If there are more, successive windows rotate through them.
const MAX_PAIRS: usize = 96;
/// The same for tables with two context columns: on a steady stream, and after a drift.
const MAX_TRIPLES: usize = 12;
const TRIPLES_AFTER_DRIFT: usize = 64;
/// Such tables join the groups of a finest one, which has this many for each of the two columns.
const DEEP_GROUPS: [usize; 2] = [6, 12];
/// One of the two columns is an earlier sensitive field, or among this many on which the field
/// depends most. The other is such a column too, or among the `TELLING_COLUMNS` that say most of the label.
const STRONG_COLUMNS: usize = 2;
const TELLING_COLUMNS: usize = 9;
/// The table sizes to try. `SHAPES` is for one context column and `DEEP_SHAPES` for two, both as
/// [layers, rows, columns]. `WIDTHS` has the numbers of columns for a table without a context.
const SHAPES: [[usize; 3]; 5] = [[1, 3, 3], [1, 6, 4], [1, 5, 7], [1, 8, 10], [1, 14, 16]];
const DEEP_SHAPES: [[usize; 3]; 9] = [
    [2, 2, 3],
    [2, 3, 4],
    [3, 3, 4],
    [2, 6, 4],
    [3, 6, 4],
    [4, 3, 6],
    [3, 6, 6],
    [4, 6, 5],
    [6, 6, 6],
];
const WIDTHS: [usize; 5] = [4, 8, 16, 32, 64];
/// A candidate table has at most one cell for this many records, at an epsilon of 1.
const RECORDS_PER_CELL: f32 = 4.0;
/// The records per cell, at an epsilon of 1, of a table that is counted on a fixed schedule rather
/// than selected for the model's error in it.
const RECORDS_PER_FIRST_CELL: f32 = 8.0;
/// Each bin's share of the records is raised to this power before bins are grouped into a table's
/// columns, which gives thin tails more groups.
const TAIL_POWER: f32 = 0.7;
/// Bins are grouped more finely where the label's probability changes fast. Two neighbouring bins
/// each get this many extra groups if it jumps from 0 to 1 between them, and proportionally fewer
/// for a smaller jump.
const CLIFF_GROUPS: f32 = 6.0;
/// Added to a bin's shares when the label's odds are estimated, so that nearly empty bins do not
/// show false steps.
const CLIFF_FLOOR: f32 = 0.001;
/// Bins are grouped by a blend of the current label's distribution, with this weight, and the mean
/// distribution of all labels.
const OWN_SHARES: f32 = 0.6;
/// Added to the selection score of a table that counts a field by itself, in records at an epsilon
/// of 1. After a drift it is negative, as a table with a context shows the field's shares too.
const SHARES_BONUS: f32 = 20.0;
const BONUS_AFTER_DRIFT: f32 = -100.0;
/// Table selection considers one more public column for every this many records in the window, at
/// an epsilon of 1. With more candidates, noise would decide which is selected.
const RECORDS_PER_COLUMN: f32 = 100.0;
/// Once a window's records times epsilon reach this, table selection considers all columns, and
/// pairs of columns.
const ALL_COLUMNS: f32 = 450.0;

/// Plans a window's tables. It sees only the window's public values and the model.
pub struct Planner<'a> {
    pub distribution: &'a Distribution,
    pub label: usize,
    pub public: &'a [u8],
    /// The partner's label and public bins.
    pub partner: Option<(usize, &'a [u8])>,
    /// The public columns, the most predictive of the label first.
    pub ranked: Vec<usize>,
    pub epsilon: f32,
    /// Whether the label is recovering from a drift.
    pub is_recovering: bool,
    /// The number of windows closed so far. It varies the group boundaries and the candidates from
    /// window to window.
    pub turn: usize,
}

impl Planner<'_> {
    /// The number of records times epsilon: a measure of the window's signal-to-noise ratio.
    fn power(&self) -> f32 {
        (self.public.len() / self.distribution.bins.len()) as f32 * self.epsilon
    }

    /// The same, with the partner's records as far as they match this window's in number.
    fn joint_power(&self) -> f32 {
        let theirs = self.partner.map_or(0, |(_, public)| public.len().min(self.public.len()));
        self.power() * (1.0 + theirs as f32 / self.public.len() as f32)
    }

    fn phase(&self, axis: usize) -> f32 {
        ((self.turn * [5, 3, 7][axis]) % 8) as f32 / 8.0 + 1.0 / 16.0
    }

    /// Assigns a field's bins to groups, which become a table's columns: at most `count`, and few
    /// enough that each holds about the share `least` of the records. A thin tail gets more groups
    /// than its share would give, as it often decides the label.
    fn field_groups(
        &self,
        field: usize,
        (count, least): (usize, f32),
        missing_apart: bool,
        phase: f32,
    ) -> Vec<u8> {
        let (bins, mut shares) = (
            &self.distribution.bins[field],
            self.distribution.blended_shares(field, self.label, OWN_SHARES),
        );
        let missing_apart = missing_apart && shares.last() > Some(&0.0);
        shares.iter_mut().for_each(|share| *share = libm::powf(*share / least, TAIL_POWER));
        if bins.is_ordered() {
            self.favour_cliffs(field, &mut shares);
        }
        let worth = shares.iter().map(|share| share.min(1.0)).sum::<f32>().round() as usize;
        groups(&shares, bins.is_ordered(), count.min(worth.max(3)), phase, missing_apart)
    }

    /// Adds to the weights of the bins between which this label's odds change fast. A learner will put
    /// its thresholds there.
    fn favour_cliffs(&self, field: usize, weights: &mut [f32]) {
        let [own, all] =
            [1.0, 0.0].map(|own| self.distribution.blended_shares(field, self.label, own));
        let part =
            |bin: usize| (own[bin] + CLIFF_FLOOR) / (own[bin] + all[bin] + 2.0 * CLIFF_FLOOR);
        for bin in 1..weights.len() - 1 {
            let step = (part(bin) - part(bin - 1)).abs();
            weights[bin - 1..=bin].iter_mut().for_each(|weight| *weight += CLIFF_GROUPS * step);
        }
    }

    /// A column's bins, with the share of the window that each holds. Without a column there is one.
    fn axis(&self, column: Option<usize>) -> Axis {
        let Distribution { bins, fields, .. } = self.distribution;
        let Some(column) = column else { return Axis::new(vec![1.0], false) };
        let masses = match fields.get(column) {
            Some(field) => field.labels[self.label].shares.clone(),
            None => {
                let mut counts = vec![0.0; bins[column].count()];
                self.public
                    .iter()
                    .skip(column)
                    .step_by(bins.len())
                    .for_each(|&bin| counts[bin as usize] += 1.0);
                counts
            }
        };
        Axis::new(masses, bins[column].is_ordered())
    }

    /// One table for each (field, context) pair, with as many cells as its share of the privacy
    /// budget allows. No context may have two columns.
    pub fn tables(&self, pairs: &[Pair]) -> Vec<Grid> {
        let cells = self.power() / pairs.len() as f32 / RECORDS_PER_FIRST_CELL;
        let grid = |&(field, context): &Pair| {
            let [column, _] = context.columns();
            let height = if column.is_some() { cells.sqrt() } else { 1.0 };
            let rows =
                self.axis(column).groups((height.round() as usize).clamp(1, 12), self.phase(0));
            let width = (((cells / height).round() as usize).clamp(3, 48), height / cells);
            let columns = self.field_groups(field, width, column.is_none(), self.phase(1));
            Grid { field, context, rows, layers: 1, columns }
        };
        pairs.iter().map(grid).collect()
    }

    /// Marks the bins that hold about half of a field's records: the higher ones of a number, and
    /// all but the commonest value of a category.
    pub fn upper_half(&self, field: usize) -> Vec<bool> {
        let alone = [((field, Context::None), None)];
        let counts = self.distribution.expect(self.label, self.public, &alone).swap_remove(0);
        if !self.distribution.bins[field].is_ordered() {
            return groups(&counts, false, 2, 0.5, true).into_iter().map(|it| it > 0).collect();
        }
        let half = counts.iter().sum::<f32>() / 2.0;
        let imbalance = |cut: &usize| (counts[..*cut].iter().sum::<f32>() - half).abs();
        let cut = (1..counts.len()).min_by(|a, b| imbalance(a).total_cmp(&imbalance(b)));
        (0..counts.len()).map(|bin| Some(bin) >= cut).collect()
    }

    /// The tables among which this window picks one, with the counts that the model expects.
    pub fn candidates(&self) -> Vec<Candidates> {
        let axes = Vec::from_iter((0..self.distribution.bins.len()).map(|it| self.axis(Some(it))));
        let mut known_columns = BTreeMap::new();
        let candidates =
            self.pairs().into_iter().map(|it| self.shapes(it, &axes, &mut known_columns));
        let mut candidates = Vec::from_iter(candidates.filter(|it| !it.grids.is_empty()));
        let pairs = candidates
            .iter()
            .map(|it| ((it.grids[0].field, it.grids[0].context), Some(&it.rows[..])));
        let pairs = Vec::from_iter(pairs);
        let expect = |(label, public)| self.distribution.expect(label, public, &pairs);
        let (own, theirs) = (expect((self.label, self.public)), self.partner.map(expect));
        let mut theirs = theirs.into_iter().flatten();
        for (candidates, expected) in candidates.iter_mut().zip(own) {
            (candidates.expected, candidates.of_partner) =
                (expected, theirs.next().unwrap_or_default());
        }
        candidates
    }

    /// A pair's tables in each shape that the window has enough records for. `axes` has one for each
    /// column. `known_columns` keeps a field's groups for each shape, for the next pair.
    fn shapes(
        &self,
        (field, context): Pair,
        axes: &[Axis],
        known_columns: &mut BTreeMap<(usize, [usize; 3]), Vec<u8>>,
    ) -> Candidates {
        let (marginals, single) = (WIDTHS.map(|width| [1, 1, width]), || self.axis(None));
        let bonus =
            if self.is_recovering { BONUS_AFTER_DRIFT } else { SHARES_BONUS } / self.epsilon;
        let (shapes, [inner, outer], bonus) = match context {
            Context::None => (&marginals[..], [single(), single()], bonus),
            Context::One(column) => (&SHAPES[..], [axes[column].clone(), single()], 0.0),
            Context::Two(first, second) => {
                let joined =
                    |nth: usize| axes[[first, second][nth]].joined(DEEP_GROUPS[nth], self.phase(2));
                (&DEEP_SHAPES[..], [joined(0), joined(1)], 0.0)
            }
        };
        // A deep table has so few groups along each column that shifted ones would be lopsided.
        let phase = |axis| if matches!(context, Context::Two(..)) { 0.5 } else { self.phase(axis) };
        let most_cells = (self.joint_power() / RECORDS_PER_CELL).max(WIDTHS[0] as f32 + 1.0);
        let grid = |&shape @ [layers, height, width]: &[usize; 3]| {
            let (rows, outer) = (inner.groups(height, phase(0)), outer.groups(layers, phase(2)));
            let columns = known_columns.entry((field, shape)).or_insert_with(|| {
                let least = (layers * height) as f32 / most_cells;
                self.field_groups(field, (width, least), context == Context::None, phase(1))
            });
            let (rows, layers) = (crossed(&rows, &outer), group_count(&outer) as u8);
            Grid { field, context, rows, layers, columns: columns.clone() }
        };
        let is_small = |grid: &Grid| grid.shape().iter().product::<usize>() as f32 <= most_cells;
        Candidates {
            rows: crossed(&inner.of_bin, &outer.of_bin),
            grids: shapes.iter().map(grid).filter(is_small).collect(),
            expected: Vec::new(),
            of_partner: Vec::new(),
            bonus,
        }
    }

    /// The (field, context) pairs among which this window selects a table. If there are too many,
    /// about half are taken from those that the model already has a table for, and both kinds
    /// rotate from window to window.
    fn pairs(&self) -> Vec<Pair> {
        let Distribution { bins, fields, .. } = self.distribution;
        let takes_all = self.joint_power() >= ALL_COLUMNS;
        let public = if takes_all {
            self.ranked.len()
        } else {
            (self.joint_power() / RECORDS_PER_COLUMN) as usize + 1
        };
        let columns = |field: usize| {
            (0..field)
                .filter(|&it| !bins[it].is_empty())
                .chain(self.ranked.iter().copied().take(public))
        };
        let all = self.distribution.drawable().flat_map(|field| {
            [Context::None]
                .into_iter()
                .chain(columns(field).map(Context::One))
                .map(move |context| (field, context))
        });
        let is_known = |&(field, context): &Pair| {
            fields[field].labels[self.label].tables.iter().any(|table| table.context == context)
        };
        let (known, others): (Vec<Pair>, Vec<Pair>) = all.partition(is_known);
        let mut pairs =
            self.in_turn(&known, (MAX_PAIRS / 2).max(MAX_PAIRS.saturating_sub(others.len())));
        pairs.extend(self.in_turn(&others, MAX_PAIRS - pairs.len()));
        if takes_all {
            let most = if self.is_recovering { TRIPLES_AFTER_DRIFT } else { MAX_TRIPLES };
            let (known, others): (Vec<Pair>, Vec<Pair>) = self
                .distribution
                .drawable()
                .flat_map(|field| self.triples(field))
                .partition(is_known);
            pairs.extend(self.in_turn(&known, most / 2));
            pairs.extend(self.in_turn(&others, most - known.len().min(most / 2)));
        }
        pairs.sort_unstable();
        pairs
    }

    /// The field's candidate tables with two context columns.
    fn triples(&self, field: usize) -> Vec<Pair> {
        let mut strong =
            self.distribution.fields[field].labels[self.label].strongest_columns(STRONG_COLUMNS);
        strong.extend((0..field).filter(|&it| !self.distribution.bins[it].is_empty()));
        let others = || strong.iter().chain(self.ranked.iter().take(TELLING_COLUMNS)).copied();
        let both = strong.iter().flat_map(|&one| {
            others().filter(move |&other| other != one).map(move |other| (one, other))
        });
        let mut triples =
            Vec::from_iter(both.map(|(a, b)| (field, Context::Two(a.max(b), a.min(b)))));
        triples.sort_unstable();
        triples.dedup();
        triples
    }

    fn in_turn(&self, pairs: &[Pair], count: usize) -> Vec<Pair> {
        let start = self.turn * count % pairs.len().max(1);
        pairs.iter().cycle().skip(start).take(count.min(pairs.len())).copied().collect()
    }
}
