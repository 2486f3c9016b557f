//! Finds the rule that answers a record, through bit masks where the rules have stopped changing.

use super::Scarp;
use crate::learn::rule_masks::RuleMasks;
use crate::learn::rule_set::choose;
use crate::learn::tally::first_best;
use crate::learn::vocabulary::{Number, Row};
use crate::model::By;

/// The rules are turned into masks once they have stayed the same for this many records.
const MASK_INTERVAL: u64 = 32;

impl Scarp {
    /// The most confident rule that covers the row, or else the nearest by the fields' `weights`.
    pub(super) fn find_winner<W: AsRef<[f64]>>(
        &self,
        row: Row<impl Number>,
        weights: impl FnOnce() -> W,
    ) -> Option<(usize, By)> {
        let regions = self.rules.iter().map(|rule| &rule.region);
        choose(regions, |place| self.rules[place].confidence(), row, weights)
    }

    /// Like [`find_winner`](Self::find_winner), and faster while the kept masks are current. `mask`
    /// is working memory.
    pub(super) fn winner_of(&self, row: Row, mask: &mut Vec<u64>) -> Option<(usize, By)> {
        let covering = self.current_masks().and_then(|masks| self.best_covering(masks, row, mask));
        covering.or_else(|| self.find_winner(row, || self.moments.weights().collect::<Vec<_>>()))
    }

    /// Like [`find_winner`](Self::find_winner), and faster where there are many rows.
    pub(super) fn winner_finder(&self) -> impl FnMut(Row<f32>) -> Option<(usize, By)> {
        let (masks, mut mask) = (self.rule_masks(), Vec::new());
        let weights: Vec<f64> = self.moments.weights().collect();
        move |row| {
            self.best_covering(&masks, row, &mut mask)
                .or_else(|| self.find_winner(row, || &weights))
        }
    }

    /// Call this after each record that is learnt.
    pub(super) fn renew_masks(&mut self) {
        if !self.now.is_multiple_of(MASK_INTERVAL) {
            return;
        }
        let has_settled =
            std::mem::replace(&mut self.checked_revision, self.revision) == self.revision;
        if has_settled && self.current_masks().is_none() {
            self.masks = Some((self.revision, self.rule_masks()));
        }
    }

    fn best_covering(
        &self,
        masks: &RuleMasks,
        row: Row<impl Number>,
        mask: &mut Vec<u64>,
    ) -> Option<(usize, By)> {
        let covering = masks.covering(row, mask);
        first_best(covering.map(|place| (place, self.rules[place].confidence())))
            .map(|place| (place, By::Rule))
    }

    fn rule_masks(&self) -> RuleMasks {
        let regions: Vec<_> = self.rules.iter().map(|rule| &rule.region).collect();
        RuleMasks::new(&regions, self.width.numbers)
    }

    fn current_masks(&self) -> Option<&RuleMasks> {
        self.masks
            .as_ref()
            .filter(|(revision, _)| *revision == self.revision)
            .map(|(_, masks)| masks)
    }
}
