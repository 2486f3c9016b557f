//! Applies a published snapshot, without the model that it came from.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::LearnerKind;
use super::paper::{Published, Ranges};
use super::region::shortfall;
use super::tally::first_best;
use crate::model::{By, Condition, Rule, Snapshot, SnapshotError};
use crate::record::{FieldType, Schema, Values};

/// A snapshot's answer. It is empty if the snapshot has no rule.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Answer<'a> {
    #[serde(rename = "predicted")]
    pub label: Option<&'a str>,
    pub confidence: Option<f64>,
    pub by: Option<By>,
    pub rule: Option<u64>,
    pub reason: &'a [Condition],
}

/// A snapshot's `predictor`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Distances {
    /// What a squared difference in each number field counts for.
    #[serde(default)]
    pub weights: IndexMap<String, f64>,
}

/// Answers as the rules of the model did, without its experts.
pub struct SnapshotPredictor {
    rules: Vec<BoundRule>,
    /// `scarp-paper` has its own way to choose among the rules.
    paper: Option<Published>,
}

struct BoundRule {
    rule: Rule,
    /// Where each condition finds its value.
    slots: Vec<(FieldType, usize)>,
    /// What a squared difference counts for in each condition.
    weights: Vec<f64>,
}

impl SnapshotPredictor {
    /// Fields are matched by name. Each one that a rule tests must be in the schema.
    pub fn new(snapshot: &Snapshot, schema: &Schema) -> Result<Self, SnapshotError> {
        Self::bind(snapshot, schema).map_err(SnapshotError::Unusable)
    }

    fn bind(snapshot: &Snapshot, schema: &Schema) -> Result<Self, String> {
        let malformed = |error| format!("its predictor is malformed: {error}");
        let paper = match snapshot.learner.parse()? {
            LearnerKind::ScarpPaper => {
                let ranges = Ranges::deserialize(&snapshot.predictor).map_err(malformed)?;
                Some(Published::new(&snapshot.rules, &ranges, schema)?)
            }
            LearnerKind::Scarp | LearnerKind::Hoeffding => None,
        };
        let distances = Option::<Distances>::deserialize(&snapshot.predictor).map_err(malformed)?;
        let distances = distances.unwrap_or_default();
        let rules = snapshot.rules.iter().map(|rule| BoundRule::new(rule, &distances, schema));
        Ok(Self { rules: rules.collect::<Result<_, _>>()?, paper })
    }

    /// The winner's place, and whether it covers the record.
    fn choose(&self, values: &Values) -> Option<(usize, bool)> {
        if let Some(paper) = &self.paper {
            return paper.classify(values);
        }
        let rules = self.rules.iter().enumerate();
        let covering = rules.clone().filter(|(_, rule)| rule.covers(values));
        first_best(covering.map(|(place, rule)| ((place, true), rule.rule.confidence)))
            .or_else(|| first_best(rules.map(|(at, rule)| ((at, false), -rule.distance(values)))))
    }

    pub fn predict(&self, values: &Values) -> Answer<'_> {
        let Some((place, covers)) = self.choose(values) else { return Answer::default() };
        let (rule, by) = (&self.rules[place].rule, if covers { By::Rule } else { By::Nearest });
        Answer {
            label: Some(&rule.label),
            confidence: Some(rule.confidence),
            by: Some(by),
            rule: Some(rule.id),
            reason: &rule.when,
        }
    }
}

impl BoundRule {
    fn new(rule: &Rule, distances: &Distances, schema: &Schema) -> Result<Self, String> {
        let slots = rule.when.iter().map(|condition| {
            let (id, name) = (rule.id, &condition.field);
            let Some((field, slot)) = schema.find(name) else {
                return Err(format!("rule {id} tests the field {name:?}, which the records lack"));
            };
            match (field.kind, condition.tests_a_number(), condition.tests_a_category()) {
                (FieldType::Number, _, false) | (FieldType::Category, false, _) => {
                    Ok((field.kind, slot))
                }
                _ => {
                    Err(format!("the test of {name:?} in rule {id} does not suit the field's type"))
                }
            }
        });
        let weight = |condition: &Condition| distances.weights.get(&condition.field).copied();
        let weights = rule.when.iter().map(|condition| weight(condition).unwrap_or(0.0)).collect();
        Ok(Self { rule: rule.clone(), slots: slots.collect::<Result<_, _>>()?, weights })
    }

    fn passes(&self, nth: usize, values: &Values) -> bool {
        let condition = &self.rule.when[nth];
        match self.slots[nth] {
            (FieldType::Number, slot) => condition.passes_number(values.numbers[slot]),
            (_, slot) => condition.passes_category(values.categories[slot].as_ref()),
        }
    }

    fn covers(&self, values: &Values) -> bool {
        (0..self.slots.len()).all(|nth| self.passes(nth, values))
    }

    fn distance(&self, values: &Values) -> f64 {
        let failed = (0..self.slots.len()).filter(|&nth| !self.passes(nth, values));
        let terms = failed.map(|nth| match (self.slots[nth], &self.rule.when[nth]) {
            ((FieldType::Number, slot), condition) => {
                let low = condition.above.or(condition.at_least).unwrap_or(f64::NEG_INFINITY);
                let high = condition.at_most.unwrap_or(f64::INFINITY);
                shortfall(values.numbers[slot], low, high, self.weights[nth])
            }
            _ => 1.0,
        });
        terms.sum()
    }
}
