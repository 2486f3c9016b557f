//! Applies a published snapshot, without the model that it came from.
//!
//! A snapshot is compiled once: texts become codes, and rules become bit masks. A record then needs
//! one lookup for each category, and no other name.

mod answer;
mod fields;

use std::cell::RefCell;
use std::sync::OnceLock;

use indexmap::IndexSet;

pub use self::answer::{Answer, PrincipalReason};
use self::fields::Fields;
use super::factors::stated;
use super::published::{BoundExperts, Consultation};
use super::rule_set::{Choice, RuleSet};
use super::tally::first_best;
use super::vocabulary::{Category, Row, Texts};
use crate::model::{LabelId, Prediction, Rule, Snapshot, SnapshotError};
use crate::record::{Field, Schema, Text, Values};

thread_local! {
    static WORK: RefCell<Work> = RefCell::default();
}

/// The intermediate results for one record. Each thread keeps its own, so that their memory is reused.
#[derive(Default)]
struct Work {
    categories: Vec<Category>,
    mask: Vec<u64>,
    /// The answer of the whole model.
    prediction: Prediction,
    /// The answer of the rule that people read.
    by_rule: Prediction,
    consultation: Consultation,
    contrast: Vec<f32>,
    effects: Vec<f32>,
}

/// Where the probabilities in a [`Work`] came from.
#[derive(Clone, Copy)]
struct Scored<'a> {
    choice: Choice<'a>,
    by_experts: bool,
}

/// A rule's probabilities, by label id.
struct Odds {
    label: LabelId,
    confidence: f64,
    /// The other labels that the rule has seen. If there are none, all share the rest evenly.
    others: Vec<(LabelId, f64)>,
}

impl Odds {
    fn new(rule: &Rule, labels: &IndexSet<Text>) -> Self {
        let id = |label: &Text| labels.get_index_of(label).map(|id| id as LabelId);
        let others = rule.probabilities.iter().filter(|(label, _)| **label != rule.label);
        Self {
            label: id(&rule.label).unwrap_or_default(),
            confidence: rule.confidence,
            others: others.filter_map(|(label, &it)| Some((id(label)?, it))).collect(),
        }
    }

    #[inline]
    fn of(&self, label: LabelId, labels: usize) -> f64 {
        match self.others.iter().find(|(other, _)| *other == label) {
            Some(&(_, stated)) => stated,
            None if label == self.label => self.confidence,
            None if !self.others.is_empty() => 0.0,
            None => (1.0 - self.confidence) / labels.saturating_sub(1).max(1) as f64,
        }
    }
}

struct Rules {
    set: RuleSet,
    odds: Vec<Odds>,
    /// By label: each rule's share and its probability of that label, worked out on first use.
    by_label: Vec<OnceLock<Vec<(f64, f64)>>>,
}

impl Rules {
    fn new(set: RuleSet, labels: &IndexSet<Text>) -> Self {
        let odds = set.rules().map(|rule| Odds::new(rule, labels)).collect();
        // `with_positive` may add labels, up to the second.
        Self { set, odds, by_label: vec![OnceLock::new(); labels.len().max(2)] }
    }

    fn odds_of(&self, label: LabelId, labels: usize) -> &[(f64, f64)] {
        self.by_label[label as usize].get_or_init(|| {
            let shares = self.set.rules().map(|rule| rule.share.unwrap_or(rule.support as f64));
            shares.zip(&self.odds).map(|(share, odds)| (share, odds.of(label, labels))).collect()
        })
    }

    /// Chooses the row's rule, and writes its answer.
    fn answer(
        &self,
        row: Row,
        labels: usize,
        mask: &mut Vec<u64>,
        out: &mut Prediction,
    ) -> Option<Choice<'_>> {
        let choice = self.set.choose(row, mask)?;
        let Odds { label, confidence, others } = &self.odds[choice.place];
        out.clear();
        out.answer(choice.rule().id, *label, *confidence, choice.by);
        out.probabilities.extend_from_slice(others);
        if others.is_empty() {
            out.share_rest(labels);
        }
        Some(choice)
    }
}

/// Answers records from a [`Snapshot`]. It never changes, so threads can share one.
pub struct SnapshotPredictor {
    rules: Rules,
    /// If present, these give the probabilities in place of `rules`.
    working_rules: Option<Rules>,
    experts: Option<BoundExperts>,
    fields: Fields,
    /// All labels. Those that the experts know come first, in the experts' order.
    labels: IndexSet<Text>,
    /// By label: its share of the records learnt, if the snapshot says.
    shares: Vec<Option<f64>>,
    positive: Option<Text>,
    /// None if there is no positive label, or the model does not know it.
    positive_id: Option<LabelId>,
    threshold: Option<f64>,
    /// The label that the monotone fields' directions are about, if there are any.
    directed_label: Option<Text>,
}

impl SnapshotPredictor {
    /// Applies the whole model. Fields are matched by name: each one that a rule tests must be in
    /// the schema, and any other that it lacks counts as missing.
    pub fn new(snapshot: &Snapshot, schema: &Schema) -> Result<Self, SnapshotError> {
        Self::compile(snapshot, schema, true)
    }

    /// Applies the rules alone, and so does not need the snapshot's experts.
    pub fn of_rules(snapshot: &Snapshot, schema: &Schema) -> Result<Self, SnapshotError> {
        Self::compile(snapshot, schema, false)
    }

    fn compile(
        snapshot: &Snapshot,
        schema: &Schema,
        is_whole: bool,
    ) -> Result<Self, SnapshotError> {
        let mut named = vec![Texts::default(); schema.categories().len()];
        let experts = snapshot.experts.as_ref().filter(|_| is_whole);
        let experts = experts.map(|it| BoundExperts::new(it, schema, &mut named)).transpose()?;
        let of_experts = experts.iter().flat_map(BoundExperts::labels);
        let of_rules = snapshot.rules.iter().chain(&snapshot.working_rules).map(|rule| &rule.label);
        let labels: IndexSet<Text> =
            of_experts.chain(snapshot.labels.keys()).chain(of_rules).cloned().collect();
        let mut bind = |rules: &[Rule], is_ordered: bool| {
            let set = RuleSet::new(rules, is_ordered, snapshot, schema, &mut named);
            set.map(|set| Rules::new(set, &labels)).map_err(SnapshotError::Unusable)
        };
        let has_working_rules = is_whole && !snapshot.working_rules.is_empty();
        let id = |label: &Text| labels.get_index_of(label).map(|id| id as LabelId);
        Ok(Self {
            rules: bind(&snapshot.rules, snapshot.ordered)?,
            working_rules: has_working_rules
                .then(|| bind(&snapshot.working_rules, false))
                .transpose()?,
            experts,
            fields: Fields::new(snapshot, schema, named).map_err(SnapshotError::Unusable)?,
            shares: labels.iter().map(|label| snapshot.labels.get(label).copied()).collect(),
            positive: snapshot.positive.clone(),
            positive_id: snapshot.positive.as_ref().and_then(id),
            threshold: None,
            directed_label: snapshot
                .positive
                .clone()
                .filter(|_| snapshot.fields.iter().any(|it| it.monotone.is_some())),
            labels,
        })
    }

    pub fn rules_only(self) -> Self {
        Self { working_rules: None, experts: None, ..self }
    }

    /// Makes `label` the positive label, whose probability is the score, instead of the snapshot's.
    pub fn with_positive(mut self, label: &str) -> Self {
        let label = Text::from(Field::canonical(label));
        // An old snapshot has no `labels`. If all its rules give one label, this may be the other.
        if self.shares.iter().all(Option::is_none) && self.labels.len() < 2 {
            self.labels.insert(label.clone());
        }
        let positive_id = self.labels.get_index_of(&label).map(|id| id as LabelId);
        Self { positive: Some(label), positive_id, ..self }
    }

    /// Answers with the positive label if its score is at least `threshold`, and otherwise with
    /// another.
    pub fn with_threshold(self, threshold: f64) -> Self {
        Self { threshold: Some(threshold), ..self }
    }

    pub fn positive(&self) -> Option<&str> {
        self.positive.as_deref()
    }

    /// If some field is monotone: the only label whose probability is sure to keep the directions.
    pub fn directed_label(&self) -> Option<&str> {
        self.directed_label.as_deref()
    }

    pub fn knows_label(&self, label: &str) -> bool {
        self.labels.contains(&*Field::canonical(label))
    }

    /// The positive label, if the model has never learnt it. Its answers then have no score, and a
    /// threshold cannot be applied.
    pub fn unknown_positive(&self) -> Option<&str> {
        self.positive().filter(|label| !self.knows_label(label))
    }

    /// The labels that the model knows, in the order of the ids in a [`prediction`](Self::prediction).
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(Text::as_str)
    }

    /// The score that [`predict`](Self::predict) gives, and several times as fast.
    pub fn score(&self, values: &Values) -> Option<f64> {
        let positive = self.positive_id.filter(|_| self.fields.missing(values).next().is_none())?;
        WORK.with_borrow_mut(|work| {
            self.evaluate(values, work)?;
            Some(stated(work.prediction.probability(positive)))
        })
    }

    /// The label and the score that [`predict`](Self::predict) gives, and several times as fast.
    pub fn label_and_score(&self, values: &Values) -> Option<(&str, Option<f64>)> {
        self.fields.missing(values).next().is_none().then_some(())?;
        WORK.with_borrow_mut(|work| {
            self.evaluate(values, work)?;
            let score = self.positive_id.map(|id| stated(work.prediction.probability(id)));
            Some((self.name(self.choose_label(&work.prediction)), score))
        })
    }

    /// The probabilities of the whole model and of its rules, without a threshold. A record that
    /// lacks a required field gets them too.
    pub fn prediction(&self, values: &Values) -> Prediction {
        let prediction = WORK.with_borrow_mut(|work| {
            self.evaluate(values, work)?;
            self.listed_choice(values, work)?;
            let (mut prediction, whole) = (work.by_rule.clone(), &work.prediction);
            prediction.follow(whole.label?, whole.probabilities.iter().copied());
            Some(prediction)
        });
        prediction.unwrap_or_default()
    }

    fn scoring_rules(&self) -> &Rules {
        self.working_rules.as_ref().unwrap_or(&self.rules)
    }

    /// Leaves the whole model's answer in `work.prediction`. None if there is no rule.
    fn evaluate(&self, values: &Values, work: &mut Work) -> Option<Scored<'_>> {
        let Work { categories, mask, prediction, consultation, .. } = work;
        self.fields.encode(values, categories);
        let row = Row { numbers: &values.numbers, categories };
        let choice = self.scoring_rules().answer(row, self.labels.len(), mask, prediction)?;
        let by_experts =
            self.experts.as_ref().is_some_and(|it| it.advise(row, consultation, prediction));
        Some(Scored { choice, by_experts })
    }

    /// Call this after `evaluate`. Leaves the answer of the rule that people read in `work.by_rule`.
    fn listed_choice(&self, values: &Values, work: &mut Work) -> Option<Choice<'_>> {
        let row = Row { numbers: &values.numbers, categories: &work.categories };
        self.rules.answer(row, self.labels.len(), &mut work.mask, &mut work.by_rule)
    }

    /// Whether the field can affect an answer. The experts read every field.
    fn uses(&self, field: usize) -> bool {
        let mut rules = [&self.rules].into_iter().chain(&self.working_rules);
        self.experts.is_some() || rules.any(|rules| rules.set.fields().any(|it| it == field))
    }

    fn name(&self, label: LabelId) -> &str {
        &self.labels[label as usize]
    }

    fn choose_label(&self, prediction: &Prediction) -> LabelId {
        let likeliest = prediction.label.unwrap_or_default();
        let score = |label| stated(prediction.probability(label));
        match self.positive_id.zip(self.threshold) {
            Some((positive, threshold)) if score(positive) >= threshold => positive,
            Some((positive, _)) if positive == likeliest => {
                let others =
                    prediction.probabilities.iter().copied().filter(|(id, _)| *id != positive);
                first_best(others).unwrap_or(likeliest)
            }
            _ => likeliest,
        }
    }
}
