//! What monotone fields ask of a model, in the terms of its vocabulary.

use super::region::Region;
use crate::model::LabelId;
use crate::record::Direction;

#[derive(Clone, PartialEq)]
pub struct Directions {
    /// The label whose probability the directions are about.
    pub positive: LabelId,
    /// One for each numeric field.
    pub numbers: Vec<Option<Direction>>,
}

impl Directions {
    /// How this label's score may move as the field rises: 1 is up, -1 is down, and 0 is either
    /// way. The other labels' scores must move against the positive label's, since its probability
    /// falls as theirs rise. `field` counts the numeric fields first.
    pub fn sign(&self, field: usize, label: LabelId) -> i8 {
        match self.numbers.get(field).copied().flatten() {
            None => 0,
            Some(way) if (way == Direction::Increasing) == (label == self.positive) => 1,
            Some(_) => -1,
        }
    }

    /// The box without the bounds that a record would cross as its score should rise. So a record
    /// that moves that way never leaves the box.
    pub fn opened(&self, region: &Region) -> Region {
        let mut region = region.clone();
        for interval in &mut region.intervals {
            match self.sign(interval.field, self.positive) {
                1 => interval.at_most = f64::INFINITY,
                -1 => interval.above = f64::NEG_INFINITY,
                _ => {}
            }
        }
        region.tidied()
    }
}
