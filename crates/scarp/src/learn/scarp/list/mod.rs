//! Turns the working rules into the ordered list that a snapshot publishes.
//!
//! The working rules overlap and compete, and many differ only a little in their rates. That suits
//! learning, and is hard to read. The list is followed from the top: the first rule that covers a
//! record answers it, and the last rule covers every record. It is simplified for as long as that
//! costs little on the sample, and each rule's share and rates are counted there.

mod draft;
mod falling;
mod records;
mod round;
mod simplify;

use std::iter::zip;

use self::draft::Draft;
use self::records::{Counted, Records};
use super::Scarp;
use super::drift::differs;
use super::rule::Rule;
use crate::learn::directions::Directions;
use crate::learn::learner::RuleList;
use crate::learn::tally::Tally;
use crate::learn::vocabulary::{MISSING, Row, Vocabulary};
use crate::model::{self, By, LabelId, Prediction};

/// The fractional parts of successive multiples of this spread evenly from 0 to 1, so they serve as
/// deterministic random draws.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

impl Scarp {
    /// Builds the list to publish. None while the sample is too small to represent the stream, as
    /// after restoring a checkpoint that had no sample.
    pub(super) fn list(
        &self,
        vocabulary: &Vocabulary,
        is_complete: &[bool],
        directions: Option<&Directions>,
    ) -> Option<RuleList> {
        let is_representative =
            self.sample.thinnings() > 0 || 2 * self.sample.len() as u64 >= self.now;
        (is_representative || directions.is_some()).then_some(())?;
        let mut working: Vec<_> = self.rules.iter().map(Rule::settled).collect();
        let counted =
            self.counted_records(is_complete, &working.iter().map(|it| &**it).collect::<Vec<_>>());
        (!counted.is_empty()).then_some(())?;
        let records = Records::new(counted, self.labels);
        // In this order, the first rule that covers a record is the one that wins it now.
        working.sort_by(|a, b| b.confidence().total_cmp(&a.confidence()));
        let mut boxes: Vec<_> = working.iter().map(|rule| (rule.id, rule.region.clone())).collect();
        if let Some(directions) = directions {
            boxes = falling::arrange(&records, &boxes, directions);
        }
        let answers_alone = self.publishable_experts().is_none();
        let mut draft = Draft::new(&records, boxes, self.next_id, answers_alone, directions);
        draft.simplify();

        let total = records.weight();
        let rules = draft.finish().map(|(id, region, answered)| {
            let (mut weights, mut real) = (Tally::default(), Tally::default());
            for record in &answered {
                weights.add(record.label, record.weight.into());
                real.add(record.label, if record.is_real { record.weight.into() } else { 0 });
            }
            let label = weights.majority(0);
            model::Rule {
                id,
                label: vocabulary.labels[label as usize].clone(),
                confidence: weights.confidence(label),
                support: real.count(label),
                share: Some(weights.total() as f64 / total),
                probabilities: weights.probabilities(label, &vocabulary.labels),
                prototype: self.prototype(&answered, label, vocabulary),
                when: region.conditions(vocabulary),
            }
        });
        let mut rules: Vec<_> = rules.collect();
        if let Some(directions) = directions {
            falling::level_rates(&mut rules, directions.positive, &vocabulary.labels);
        }
        Some(RuleList { rules, needs_working_rules: !answers_alone && directions.is_none() })
    }

    /// The sample, less the records that lack a field which counts as never missing.
    ///
    /// A record from before its rule's last drift still shows where records lie, but its label is
    /// out of date, so it gets one drawn from that rule's present rates. When labels come in runs,
    /// the apparent drifts are not real, so every record keeps its own label.
    fn counted_records(&self, is_complete: &[bool], working: &[&Rule]) -> Vec<Counted<'_>> {
        let (numbers, categories) = is_complete.split_at(self.width.numbers);
        let is_whole = |row: Row<f32>| {
            row.numbers.iter().zip(numbers).all(|(value, &needed)| !(needed && value.is_nan()))
                && row
                    .categories
                    .iter()
                    .zip(categories)
                    .all(|(&it, &needed)| !(needed && it == MISSING))
        };
        let in_runs = self.drift.labels_come_in_runs();
        let since: Vec<u64> = self
            .rules
            .iter()
            .map(|rule| if in_runs { 0 } else { rule.described_since() })
            .collect();
        let latest_drift = since.iter().copied().max().unwrap_or(0);
        let mut find_winner = self.winner_finder();
        let mut older = vec![Tally::default(); working.len()];
        let whole = self.sample.records().filter(|(record, _)| is_whole(record.row));
        let marked = whole.map(|(record, level)| {
            let winner = (record.time < latest_drift).then(|| find_winner(record.row));
            let before =
                winner.flatten().map(|it| it.0).filter(|&place| record.time < since[place]);
            before.into_iter().for_each(|place| older[place].add(record.label, 1 << level));
            (record, level, before)
        });
        let marked: Vec<_> = marked.collect();
        // A rule that splits during an open alarm passes the alarm's time to its children, even if
        // the alarm was false. So check that the labels really differ before replacing any.
        let has_changed =
            zip(&older, working).map(|(older, rule)| differs(older, &rule.counts, &self.evidence));
        let has_changed: Vec<bool> = has_changed.collect();
        let mut turns = vec![0.0; working.len()];
        let counted = marked.into_iter().map(|(record, level, before)| {
            let outdated = before.filter(|&place| has_changed[place]);
            let label = outdated.map_or(record.label, |place| {
                turns[place] = (turns[place] + GOLDEN_RATIO) % 1.0;
                self.label_at(working[place], turns[place])
            });
            Counted { row: record.row, label, weight: 1 << level, is_real: outdated.is_none() }
        });
        counted.collect()
    }

    /// The label at which the rule's probabilities, added up, pass `quantile`.
    fn label_at(&self, rule: &Rule, mut quantile: f64) -> LabelId {
        let mut answer = Prediction::default();
        rule.counts.answer(rule.id, rule.label, By::Rule, self.labels, &mut answer);
        let passed = answer.probabilities.into_iter().find(|&(_, probability)| {
            quantile -= probability;
            quantile < 0.0
        });
        passed.map_or(rule.label, |(label, _)| label)
    }

    /// The mean of each numeric field among the records of `label`. If they all lack a field, the
    /// stream's mean is used.
    fn prototype(
        &self,
        records: &[&Counted],
        label: LabelId,
        vocabulary: &Vocabulary,
    ) -> indexmap::IndexMap<String, f64> {
        let rows = records.iter().filter(|record| record.label == label).map(|record| record.row);
        let names = vocabulary.numbers.iter().map(|field| field.name.clone());
        names.zip(super::rule::mean_of(rows, &self.moments.means)).collect()
    }
}
