//! One regression tree over binned fields.

use std::iter::zip;

use serde::{Deserialize, Serialize};

use super::bins::{BINS, Bins};

/// Tree values are fixed-point: this many make one unit of log-odds. Sums of integers do not depend
/// on their order, so scores that are recomputed after a restore are the same.
pub const UNIT: f32 = 4096.0;
pub const DEPTH: u8 = 6;
const MAX_NODES: usize = 2 << DEPTH;
/// This many tree walks are interleaved, so that their memory loads overlap.
const TOGETHER: usize = 8;

/// A fork or a leaf. A leaf is its own low child and sends every bin there, so a walk that reaches
/// it stays on it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Node {
    /// The bins that go to the high child, one bit each.
    pub high: [u64; BINS / 64],
    pub field: u16,
    /// The index of the low child. The high one follows it.
    pub low: u16,
    /// At a fork, the mean of the leaves below.
    pub value: i16,
}

impl Node {
    pub fn leaf(index: usize, value: i16) -> Self {
        Self { high: [0; BINS / 64], field: 0, low: index as u16, value }
    }

    /// Whether this node, which is at `index`, is a leaf.
    pub fn is_leaf(&self, index: usize) -> bool {
        usize::from(self.low) == index && self.high == [0; BINS / 64]
    }

    #[inline(always)]
    pub fn goes_high(&self, bin: u8) -> bool {
        self.high[usize::from(bin >> 6 & 1)] >> (bin & 63) & 1 == 1
    }

    #[inline(always)]
    fn child(&self, cells: &[u8]) -> usize {
        usize::from(self.low) + usize::from(self.goes_high(cells[usize::from(self.field)]))
    }
}

pub fn bit_set(bins: impl Iterator<Item = usize>) -> [u64; BINS / 64] {
    let mut set = [0; BINS / 64];
    bins.for_each(|bin| set[bin / 64] |= 1 << (bin % 64));
    set
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tree {
    /// The label whose score this tree adds to.
    pub label: u16,
    pub depth: u8,
    /// The root comes first.
    pub nodes: Vec<Node>,
}

impl Tree {
    /// Adds each tree's value for one row to the sum of that tree's label.
    ///
    /// Every walk takes as many steps as the deepest, which avoids a branch that is hard to predict.
    pub fn add_all(trees: &[Self], cells: &[u8], sums: &mut [i32]) {
        for trees in trees.chunks(TOGETHER) {
            let mut places = [0; TOGETHER];
            for _ in 0..trees.iter().map(|tree| tree.depth).max().unwrap_or(0) {
                zip(&mut places, trees).for_each(|(at, tree)| *at = tree.nodes[*at].child(cells));
            }
            for (at, tree) in zip(places, trees) {
                sums[usize::from(tree.label)] += i32::from(tree.nodes[at].value);
            }
        }
    }

    /// Adds `sign` times the tree's output for each row in `cells` to that row's score.
    pub fn add_to(&self, scores: &mut [i32], cells: &[u8], fields: usize, sign: i32) {
        // A step is one lookup in a table of each node's child for each bin.
        let (mut tested, mut children) = ([0; MAX_NODES], vec![[0_u8; BINS]; MAX_NODES]);
        for ((node, field), children) in zip(zip(&self.nodes, &mut tested), &mut children) {
            *field = node.field;
            for (eight, bits) in zip(
                children.as_chunks_mut::<8>().0,
                node.high.iter().flat_map(|it| it.to_le_bytes()),
            ) {
                *eight = std::array::from_fn(|bit| node.low as u8 + (bits >> bit & 1));
            }
        }
        let children = &children[..MAX_NODES];
        let step = |at: u8, row: &[u8]| {
            let at = usize::from(at) % MAX_NODES;
            children[at][usize::from(row[usize::from(tested[at])]) % BINS]
        };
        let value = |at: u8| sign * i32::from(self.nodes[usize::from(at)].value);
        let (blocks, rest) = scores.as_chunks_mut::<TOGETHER>();
        let (in_blocks, in_rest) = cells.split_at(blocks.len() * TOGETHER * fields);
        for (scores, cells) in zip(blocks, in_blocks.chunks_exact(TOGETHER * fields)) {
            let rows: [_; TOGETHER] = std::array::from_fn(|row| &cells[row * fields..][..fields]);
            let mut places = [0; TOGETHER];
            for _ in 0..self.depth {
                places = std::array::from_fn(|nth| step(places[nth], rows[nth]));
            }
            zip(scores, places).for_each(|(score, at)| *score += value(at));
        }
        for (score, row) in zip(rest, in_rest.chunks_exact(fields)) {
            *score += value((0..self.depth).fold(0, |at, _| step(at, row)));
        }
    }

    /// Credits each step down the tree to the field that decided it.
    pub fn explain(&self, cells: &[u8], mut credit: impl FnMut(usize, i32)) {
        let mut node = &self.nodes[0];
        for _ in 0..self.depth {
            let next = &self.nodes[node.child(cells)];
            credit(node.field.into(), i32::from(next.value) - i32::from(node.value));
            node = next;
        }
    }

    /// Whether the output never moves against a field's `sign` (1, -1, or 0 for either way) as the
    /// field rises. That holds if each fork on such a field cuts its bins in two, and no leaf on one
    /// side passes a leaf on the other.
    pub fn is_monotone(&self, bins: &Bins, sign: impl Fn(usize) -> i8) -> bool {
        // The lowest and the highest leaf under each node. Children come after their parent.
        let mut spans = vec![[0; 2]; self.nodes.len()];
        self.nodes.iter().enumerate().rev().all(|(at, node)| {
            let (field, low) = (usize::from(node.field), usize::from(node.low));
            if node.is_leaf(at) {
                spans[at] = [node.value; 2];
                return true;
            }
            let [low, high] = [spans[low], spans[low + 1]];
            spans[at] = [low[0].min(high[0]), low[1].max(high[1])];
            let is_one_cut =
                || (1..bins.count(field)).map(|bin| node.goes_high(bin as u8)).is_sorted();
            match sign(field) {
                0 => true,
                1 => is_one_cut() && low[1] <= high[0],
                _ => is_one_cut() && low[0] >= high[1],
            }
        })
    }

    pub fn is_valid(&self, fields: usize, labels: usize) -> bool {
        let is_inside = |node: &Node| {
            usize::from(node.field) < fields
                && usize::from(node.low) + usize::from(node.high != [0; BINS / 64])
                    < self.nodes.len()
        };
        usize::from(self.label) < labels
            && self.depth <= DEPTH
            && !self.nodes.is_empty()
            && self.nodes.iter().all(is_inside)
    }
}
