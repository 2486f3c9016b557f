//! What every learning algorithm provides.

use serde_json::Value;

use super::alternatives::Alternatives;
use super::directions::Directions;
use super::labels::Relabelling;
use super::scratch::Scratch;
use super::stored::SectionWriter;
use super::vocabulary::{Row, Vocabulary};
use crate::model::{Condition, LabelId, LearnOutcome, Prediction, Rule};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub rules: usize,
    /// The conditions of all rules together.
    pub conditions: usize,
    /// Fields that some rule tests.
    pub fields_in_use: usize,
}

impl Size {
    /// Counts rules, each given as the fields that it tests.
    pub(super) fn of(rules: impl Iterator<Item = impl Iterator<Item = usize>>) -> Self {
        let mut size = Self::default();
        let mut in_use = Vec::new();
        for fields in rules {
            size.rules += 1;
            for field in fields {
                size.conditions += 1;
                in_use.resize(in_use.len().max(field + 1), false);
                in_use[field] = true;
            }
        }
        size.fields_in_use = in_use.into_iter().filter(|&used| used).count();
        size
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answering {
    /// Answer with the whole live model.
    Live,
    /// Answer with only the parts of the model that a snapshot would hold.
    AsPublished,
}

/// How a record that is learnt relates to the last prediction.
#[derive(Clone, Copy)]
pub struct Timing {
    /// The record is the one that was just predicted, so its label was not late.
    pub is_inline: bool,
    /// Whether the scratch memory still holds the last prediction's intermediate results, and the
    /// vocabulary has not grown since.
    pub reuses_prediction: bool,
}

/// The rules in the order in which they are tried.
pub struct RuleList {
    pub rules: Vec<Rule>,
    /// Whether a snapshot must also hold the working rules, which then give the scores together
    /// with the experts.
    pub needs_working_rules: bool,
}

/// One learning algorithm. [`Model`](super::Model) is its only caller.
///
/// What a learner saves must be a function of the calls that it has had, in their order. A rule's
/// *place* is its index in the learner, and holds while [`revision`](Self::revision) is the same.
/// A [`LabelId`] here is the label's index in the vocabulary.
pub trait Learner: Send + Sync {
    /// Makes room for the vocabulary's fields, labels and categories. It is called whenever the
    /// vocabulary has grown, and once after a restore, when it must change nothing that is saved.
    fn widen(&mut self, vocabulary: &Vocabulary);

    /// Forgets the labels that are dropped, and renumbers the others. `widen` is called next.
    fn relabel(&mut self, relabelling: &Relabelling);

    /// Makes the learner keep to these directions from now on. They are not saved, and this is
    /// called before each record is learnt.
    fn steer(&mut self, _: Option<Directions>) {}

    /// Returns the value in force of each numeric parameter, by its key in `[learner]`.
    fn parameters(&self) -> Vec<(&'static str, f64)>;

    /// Fills in an empty prediction, and returns the index of the rule that answered, if any.
    fn predict(
        &self,
        row: Row,
        answering: Answering,
        scratch: &mut Scratch,
        prediction: &mut Prediction,
    ) -> Option<usize>;

    /// Call this after `predict`, with the same row and scratch. Adds the experts' part of the
    /// answer's log-odds to each field's effect, and returns the weight of the rule's own part.
    fn explain(&self, _: Row, _: &mut Scratch, _contrast: &[f32], _effects: &mut [f32]) -> f32 {
        1.0
    }

    /// Returns the fields that the rule at index `place` tests, and every rule as an alternative to
    /// it for this row and label. It may return no alternatives.
    fn alternatives(&self, place: usize, row: Row, label: LabelId) -> Alternatives<'_>;

    /// Learns from one record. It cannot fail.
    fn learn(
        &mut self,
        row: Row,
        label: LabelId,
        scratch: &mut Scratch,
        timing: Timing,
    ) -> LearnOutcome;

    /// Called when a record was predicted and its label did not come with it.
    fn skip(&mut self) {}

    /// Called at the end of a finite stream. From then on the learner uses only what it publishes.
    fn conclude(&mut self) {}

    /// Returns a number that changes whenever a rule's index or conditions change.
    fn revision(&self) -> u64;

    fn size(&self) -> Size;

    fn conditions(&self, place: usize, vocabulary: &Vocabulary) -> Vec<Condition>;

    /// Returns the rules as the learner works with them, and the `predictor` that chooses among them.
    fn describe(&self, vocabulary: &Vocabulary) -> (Vec<Rule>, Value);

    /// Returns the rules as an ordered list for people to read, if the learner can make one.
    /// `is_complete` says for each field whether it counts as never missing.
    fn list_rules(
        &self,
        _: &Vocabulary,
        _is_complete: &[bool],
        _: Option<&Directions>,
    ) -> Option<RuleList> {
        None
    }

    /// Stores the experts that belong in a snapshot. Returns false if the rules answer alone.
    fn publish_experts(
        &self,
        _: &Vocabulary,
        _: Option<&Directions>,
        _: &mut SectionWriter,
    ) -> bool {
        false
    }

    /// Returns a warning for each way in which a limit, such as the memory budget, restricts
    /// learning.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    fn save(&self, out: &mut SectionWriter);
}
