//! Finds a record's leaf in every tree at once, without walking any of them.
//!
//! A tree's leaves are the bits of one word. For each field and bin, the index has a word for each
//! tree, with the leaves that a record in that bin can reach. The AND over a record's fields leaves
//! one bit in each word, and takes a few vector instructions for all the trees. The idea is that of
//! QuickScorer (Lucchese and others, SIGIR 2015).

use std::iter::zip;

use multiversion::multiversion;

use super::bins::Bins;
use super::tree::{DEPTH, Tree};

const LEAVES: usize = 1 << DEPTH;
/// With more fields or larger masks than this, walking the trees is as fast and takes less memory.
const MAX_FIELDS: usize = 64;
const MAX_MASK_BYTES: usize = 4 << 20;
/// This many trees' words stay in registers while the fields are combined.
const BLOCK: usize = 32;

/// The credits of this many fields are added up in one go.
const LANES: usize = 16;

/// For each field, how much its forks have changed the value between a tree's root and a node.
type Path = [i16; MAX_FIELDS];

/// Starts on a cache line, so that no vector load spans two.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Aligned<T>(T);

pub struct LeafIndex {
    /// Each field's first row in `masks`, and after them the number of rows.
    starts: Vec<usize>,
    /// A row has a block of words for each `BLOCK` trees.
    blocks: usize,
    masks: Vec<Aligned<[u64; BLOCK]>>,
    /// By slot: the tree's label, and each leaf's value.
    labels: Vec<u8>,
    values: Vec<[i16; LEAVES]>,
    /// Each leaf's path: by `LANES` fields, and then by slot.
    paths: Vec<Vec<Aligned<[[i16; LANES]; LEAVES]>>>,
    /// The slot of the oldest tree.
    oldest: usize,
}

impl LeafIndex {
    /// An index with room for `capacity` trees. None if it would not pay.
    pub fn new<'a>(
        trees: impl Iterator<Item = &'a Tree>,
        capacity: usize,
        bins: &Bins,
    ) -> Option<Self> {
        let (fields, blocks) = (bins.width().fields(), capacity.div_ceil(BLOCK));
        let mut starts = vec![0];
        (0..fields).for_each(|field| starts.push(starts[field] + bins.count(field)));
        let words = starts[fields] * blocks;
        (fields <= MAX_FIELDS && words * size_of::<[u64; BLOCK]>() <= MAX_MASK_BYTES)
            .then_some(())?;
        let mut index = Self {
            starts,
            blocks,
            masks: vec![Aligned([u64::MAX; BLOCK]); words],
            labels: Vec::with_capacity(capacity),
            values: Vec::with_capacity(capacity),
            paths: (0..fields).step_by(LANES).map(|_| Vec::with_capacity(capacity)).collect(),
            oldest: 0,
        };
        trees.for_each(|tree| index.push(tree));
        Some(index)
    }

    pub fn push(&mut self, tree: &Tree) {
        self.labels.push(0);
        self.values.push([0; LEAVES]);
        self.paths.iter_mut().for_each(|paths| paths.push(Aligned([[0; LANES]; LEAVES])));
        self.fill(self.labels.len() - 1, tree);
    }

    pub fn replace_oldest(&mut self, tree: &Tree) {
        self.fill(self.oldest, tree);
        self.oldest = (self.oldest + 1) % self.labels.len();
    }

    fn fill(&mut self, slot: usize, tree: &Tree) {
        let mut column = vec![u64::MAX; self.starts[self.starts.len() - 1]];
        self.labels[slot] = tree.label as u8;
        self.number_leaves(slot, tree, (0, 0), [0; MAX_FIELDS], 0, &mut column);
        let words = self.masks.iter_mut().skip(slot / BLOCK).step_by(self.blocks);
        zip(words, column).for_each(|(words, word)| words.0[slot % BLOCK] = word);
    }

    /// Numbers the leaves under the node `at` from `first` on, and returns the next free number.
    /// Clears in `column` the leaves that each fork keeps a bin from.
    fn number_leaves(
        &mut self,
        slot: usize,
        tree: &Tree,
        (at, depth): (usize, u8),
        path: Path,
        first: usize,
        column: &mut [u64],
    ) -> usize {
        let node = &tree.nodes[at];
        let (field, low) = (usize::from(node.field), usize::from(node.low));
        if depth == tree.depth || node.is_leaf(at) {
            self.values[slot][first] = node.value;
            zip(&mut self.paths, path.as_chunks().0)
                .for_each(|(paths, part)| paths[slot].0[first] = *part);
            return first + 1;
        }
        let mut ends = [first; 3];
        for side in 0..2 {
            // A fork that sends no bin to its high side need not have a node there.
            let (child, mut path) = ((low + side).min(tree.nodes.len() - 1), path);
            path[field] =
                path[field].wrapping_add(tree.nodes[child].value.wrapping_sub(node.value));
            ends[side + 1] =
                self.number_leaves(slot, tree, (child, depth + 1), path, ends[side], column);
        }
        let [low, high] =
            [0, 1].map(|side| u64::MAX >> (64 - (ends[side + 1] - ends[side])) << ends[side]);
        for (bin, word) in zip(0.., &mut column[self.starts[field]..self.starts[field + 1]]) {
            *word &= !if node.goes_high(bin) { low } else { high };
        }
        ends[2]
    }

    /// Adds each tree's value for the row in `cells` to the sum of its label, and leaves each tree's
    /// leaf in `leaves`.
    pub fn add_all(&self, cells: &[u8], leaves: &mut Vec<u8>, sums: &mut [i32]) {
        leaves.resize(self.blocks * BLOCK, 0);
        find_leaves(self, cells, leaves.as_chunks_mut().0);
        let values = zip(&self.values, &*leaves)
            .map(|(values, &leaf)| i32::from(values[usize::from(leaf) % LEAVES]));
        match self.labels.first() {
            // Adding to one sum in memory, tree after tree, would take longer than the search.
            Some(&label) if self.labels.iter().fold(true, |all, &it| all & (it == label)) => {
                sums[usize::from(label)] += values.sum::<i32>();
            }
            _ => zip(&self.labels, values)
                .for_each(|(&label, value)| sums[usize::from(label)] += value),
        }
    }

    /// Credits each step towards the `leaves` to its field. `credits` has a row for each label.
    pub fn explain(&self, leaves: &[u8], credits: &mut [i32], fields: usize) {
        for (first, paths) in zip((0..).step_by(LANES), &self.paths) {
            let mut start = 0;
            for run in self.labels.chunk_by(|a, b| a == b) {
                let sums = add_paths(&paths[start..][..run.len()], &leaves[start..]);
                let credits = &mut credits[usize::from(run[0]) * fields..][first..fields];
                zip(credits, sums).for_each(|(credit, sum)| *credit += sum);
                start += run.len();
            }
        }
    }
}

#[multiversion(targets("x86_64+avx2"))]
fn add_paths(paths: &[Aligned<[[i16; LANES]; LEAVES]>], leaves: &[u8]) -> [i32; LANES] {
    let mut sums = [0; LANES];
    for (paths, &leaf) in zip(paths, leaves) {
        let path = &paths.0[usize::from(leaf) % LEAVES];
        sums = std::array::from_fn(|lane| sums[lane] + i32::from(path[lane]));
    }
    sums
}

#[multiversion(targets("x86_64+avx2+bmi1"))]
fn find_leaves(index: &LeafIndex, cells: &[u8], leaves: &mut [[u8; BLOCK]]) {
    for (block, leaves) in leaves.iter_mut().enumerate() {
        let mut words = [u64::MAX; BLOCK];
        for (&cell, start) in zip(cells, &index.starts) {
            let masks = &index.masks[(start + usize::from(cell)) * index.blocks + block];
            zip(&mut words, &masks.0).for_each(|(word, mask)| *word &= mask);
        }
        zip(leaves, words).for_each(|(leaf, word)| *leaf = word.trailing_zeros() as u8);
    }
}

#[cfg(test)]
mod tests {
    use super::super::grow::{Grower, Target};
    use super::*;
    use crate::learn::scarp::memory::Remembered;
    use crate::learn::scarp::sample::Sample;
    use crate::learn::scarp::scatter;
    use crate::learn::vocabulary::{Row, Width};

    #[test]
    fn the_index_gives_the_sums_and_the_credits_of_walking_the_trees() {
        // More fields than `LANES`, so that a path has two parts.
        const FIELDS: usize = 19;
        let width = Width { numbers: FIELDS - 1, categories: 1 };
        let (mut sample, mut cells) = (Sample::new(width), Vec::new());
        sample.widen(width, 1);
        for time in 0..500 {
            let random = |nth: u64| scatter(FIELDS as u64 * time + nth) % 50;
            let number = |nth: u64| if random(nth) == 0 { f32::NAN } else { random(nth) as f32 };
            let numbers = Vec::from_iter((1..FIELDS as u64).map(number));
            let row = Row { numbers: &numbers, categories: &[random(0) as u16 % 7] };
            sample.add(Remembered { row, label: 0, time }, usize::MAX);
        }
        let bins = Bins::new(&sample, 0, width);
        sample.records().for_each(|(record, _)| bins.append(record.row, &mut cells));
        let tree = |seed: u64| {
            let gradient = |row: u32| (scatter(seed << 16 | u64::from(row)) % 9) as f32 - 4.0;
            let target = |row| Target { row, sums: [gradient(row), 0.25], weight: 1.0 };
            let mut targets: Vec<_> = (0..500).map(target).collect();
            Grower::fit(&bins, &cells, &[0, 15, 16, 18], |_| 0, seed as u16 / 2 % 3, &mut targets)
        };
        let trees: Vec<_> = (0..50).map(tree).collect();
        let mut index = LeafIndex::new(trees[..40].iter(), 40, &bins).unwrap();
        trees[40..].iter().for_each(|tree| index.replace_oldest(tree));
        for row in cells.chunks(FIELDS) {
            let (mut walked, mut found, leaves) =
                (([0; 3], [0; 3 * FIELDS]), ([0; 3], [0; 3 * FIELDS]), &mut Vec::new());
            Tree::add_all(&trees[10..], row, &mut walked.0);
            for tree in &trees[10..] {
                tree.explain(row, |field, step| {
                    walked.1[FIELDS * usize::from(tree.label) + field] += step
                });
            }
            index.add_all(row, leaves, &mut found.0);
            index.explain(leaves, &mut found.1, FIELDS);
            assert_eq!(found, walked);
            assert_ne!(walked.0, [0; 3]);
        }
    }
}
