//! A decision tree whose leaves can become rules.

use std::ops::Range;

use super::arithmetic::ln;
use super::distil::{Columns, Taught, add, entropy, partition};
use super::evidence::Evidence;
use super::split::Search;
use crate::learn::region::Region;
use crate::learn::tally::first_best;
use crate::learn::vocabulary::Width;
use crate::model::LabelId;

/// Below the root, a cut's G statistic may fall short of significance by this much. Pruning removes
/// such a cut again unless the cuts under it pay off.
const LENIENCE: f64 = 10.0;
/// The loss charged for each wrong answer, on top of the log loss.
const ERROR_PRICE: f64 = 2.0;
const MAX_DEPTH: usize = 24;
/// A search for a cut looks at no more than about this many records.
const SEARCHED_RECORDS: usize = 4096;

pub struct Node {
    pub region: Region,
    /// For each label: the sum of the records' soft labels, or without those the count of records.
    pub sums: Vec<f64>,
    /// The loss of this node's records, if the node were a leaf.
    loss: f64,
    children: Option<Box<[Node; 2]>>,
}

pub struct Grower<'a> {
    pub width: Width,
    pub labels: usize,
    pub evidence: &'a mut Evidence,
    /// A node is not split if no cut could save this much log loss.
    pub min_gain: f64,
}

impl Grower<'_> {
    /// Grows a tree. Records with soft labels (`masses`) are split by those. Others are split by
    /// their own labels, and only where the cut is significant.
    pub fn grow(&mut self, records: &[Taught]) -> Node {
        let is_taught = records.first().is_some_and(|it| !it.masses.is_empty());
        let columns = is_taught.then(|| Columns::new(records, self.width));
        let mut growth = Growth {
            floors: records.iter().map(|it| floor(it.masses)).collect(),
            is_low: vec![false; records.len()],
            order: (0..records.len() as u32).collect(),
            records,
            columns,
        };
        self.subtree(&mut growth, Region::default(), 0..records.len(), 0)
    }

    /// The node's records are those at `span` in the growth's order.
    fn subtree(
        &mut self,
        growth: &mut Growth,
        region: Region,
        span: Range<usize>,
        depth: usize,
    ) -> Node {
        let (mut sums, mut floor) = (vec![0.0; self.labels], 0.0);
        let Growth { records, floors, is_low, order, columns } = growth;
        let own = &mut order[span.clone()];
        for &at in &*own {
            let Taught { record, masses } = records[at as usize];
            add(&mut sums, masses);
            sums[record.label as usize] += f64::from(masses.is_empty());
            floor += floors[at as usize];
        }
        let loss = loss_of(&sums);
        let sides = match columns {
            _ if own.is_empty() || depth >= MAX_DEPTH || loss - floor <= 2.0 * self.min_gain => {
                None
            }
            Some(columns) => columns.best_cut(&region, span.clone(), &sums),
            None => {
                let searched = own.iter().step_by(own.len().div_ceil(SEARCHED_RECORDS));
                let mut search = Search::new(&region, self.width, self.evidence);
                search.lenience = if depth > 0 { LENIENCE } else { 0.0 };
                search.split(&searched.map(|&at| records[at as usize].record).collect::<Vec<_>>())
            }
        };
        let Some([low, high]) = sides else { return Node { region, sums, loss, children: None } };
        own.iter()
            .for_each(|&at| is_low[at as usize] = low.passes(records[at as usize].record.row));
        let border = span.start + partition(own, &mut Vec::new(), |at| is_low[at as usize]);
        columns.iter_mut().for_each(|columns| columns.partition(span.clone(), is_low));
        let halves = [(low, span.start..border), (high, border..span.end)];
        let children = halves
            .map(|(side, span)| self.subtree(growth, region.narrowed(&side), span, depth + 1));
        Node { region, sums, loss, children: Some(Box::new(children)) }
    }
}

/// The records of a growing tree. Each node's records lie together in `order` and in `columns`.
struct Growth<'a> {
    records: &'a [Taught<'a>],
    floors: Vec<f64>,
    /// For each record, which side of its latest cut it is on.
    is_low: Vec<bool>,
    order: Vec<u32>,
    columns: Option<Columns>,
}

/// The entropy of a record's own soft label, which no cut can remove.
fn floor(masses: &[f32]) -> f64 {
    let total: f32 = masses.iter().sum();
    masses.iter().map(|&mass| f64::from(mass * ln(total / (mass + 1e-20)))).sum()
}

/// The log loss of a leaf with these sums, and a price for each wrong answer.
pub fn loss_of(sums: &[f64]) -> f64 {
    entropy(sums)
        + ERROR_PRICE * (sums.iter().sum::<f64>() - sums.iter().copied().fold(0.0, f64::max))
}

impl Node {
    pub fn label(&self) -> LabelId {
        first_best((0..).zip(self.sums.iter().copied())).unwrap_or(0)
    }

    /// Prunes at a cost of `price` for each leaf. Appends the remaining leaves, and returns their
    /// loss.
    pub fn prune<'n>(&'n self, price: f64, leaves: &mut Vec<&'n Self>) -> f64 {
        let before = leaves.len();
        if let Some(children) = &self.children {
            let loss: f64 = children.iter().map(|child| child.prune(price, leaves)).sum();
            if loss + price * ((leaves.len() - before - 1) as f64) < self.loss {
                return loss;
            }
            leaves.truncate(before);
        }
        leaves.push(self);
        self.loss
    }
}
