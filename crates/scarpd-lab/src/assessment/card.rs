//! What a model is, what it was learnt from, and what is claimed of its privacy.

use indexmap::IndexMap;
use scarp::decision::Policy;
use scarp::snapshot::{ModelId, SnapshotField};
use scarp::{Direction, FieldType, Snapshot};
use scarpd_core::record::Text;
use serde::Serialize;

use crate::statement::Statement;

/// The model, and the policy under which a report applies it.
#[derive(Serialize)]
pub struct Card<'a> {
    #[serde(skip)]
    pub snapshot: &'a Snapshot,
    /// Its `version` is the number of records learnt.
    #[serde(flatten)]
    pub id: ModelId,
    pub learner: &'a str,
    /// Each label's share of the records learnt.
    pub labels: &'a IndexMap<Text, f64>,
    pub positive: Option<Text>,
    pub threshold: Option<f64>,
    /// Whether the report's answers come from the rules alone.
    pub rules_only: bool,
    pub pin: Option<Pin>,
    pub fields: Vec<CardField<'a>>,
}

/// A snapshot's field without its familiar range and values, which could be those of one record.
#[derive(Serialize)]
pub struct CardField<'a> {
    pub name: &'a str,
    #[serde(rename = "type")]
    pub kind: FieldType,
    /// How the probability of the card's positive label may move as the field rises.
    pub monotone: Option<Direction>,
    pub required: bool,
    pub reason_code: Option<&'a str>,
}

/// An approval, and the policy that it was given for. A pin of an earlier release has none of these.
#[derive(Default, Serialize)]
pub struct Pin {
    pub approver: Option<String>,
    pub time: Option<String>,
    #[serde(flatten)]
    pub policy: Option<Policy>,
}

impl<'a> Card<'a> {
    /// `policy` and `rules_only` say how the report applies the model.
    pub fn new(snapshot: &'a Snapshot, policy: Policy, rules_only: bool, pin: Option<Pin>) -> Self {
        let positive = policy.positive.or(snapshot.positive.clone());
        // A snapshot's directions are about its own positive label. The other label moves the
        // other way.
        let direction = |direction| match direction {
            _ if positive == snapshot.positive => Some(direction),
            _ if snapshot.labels.len() != 2 => None,
            Direction::Increasing => Some(Direction::Decreasing),
            Direction::Decreasing => Some(Direction::Increasing),
        };
        let fields =
            Vec::from_iter(snapshot.fields.iter().map(|field: &SnapshotField| CardField {
                name: &field.name,
                kind: field.kind,
                monotone: field.monotone.and_then(direction),
                required: field.required,
                reason_code: field.reason_code.as_deref(),
            }));
        Self {
            snapshot,
            id: snapshot.model,
            learner: &snapshot.learner,
            labels: &snapshot.labels,
            positive,
            threshold: policy.threshold,
            rules_only,
            pin,
            fields,
        }
    }

    /// Whether the report answers otherwise than the approved policy does.
    pub fn departs_from_pin(&self) -> bool {
        self.pin.as_ref().and_then(|pin| pin.policy.as_ref()).is_some_and(|pin| {
            self.rules_only
                || pin.threshold != self.threshold
                || pin.positive.is_some() && pin.positive != self.positive
        })
    }
}

#[derive(Serialize)]
pub struct Privacy {
    /// The method and its settings, as the snapshot has them. Null if no value was hidden.
    pub perturbation: serde_json::Value,
    /// The claim in one sentence.
    pub claim: String,
    /// What `scarpd statement` says, if the report was given settings that fit the model.
    pub statement: Option<Statement>,
}

impl Privacy {
    pub fn new(snapshot: &Snapshot, statement: Option<Statement>) -> Self {
        let hidden = &snapshot.perturbation;
        let (Some(method), epsilon) = (hidden["method"].as_str(), hidden["epsilon"].as_f64())
        else {
            let claim = "It learnt from the values as they are, so no privacy is claimed.".into();
            return Self { perturbation: serde_json::Value::Null, claim, statement: None };
        };
        let fields = statement.iter().flat_map(|it| &it.fields).filter(|it| it.sensitive);
        let is_learnt = |name: &&str| snapshot.fields.iter().any(|field| field.name == *name);
        let names = Vec::from_iter(fields.map(|it| it.name.as_str()).filter(is_learnt));
        let fields = match names.is_empty() {
            true => "its sensitive fields".to_owned(),
            false => format!("its sensitive fields ({})", names.join(", ")),
        };
        let claim = match epsilon {
            Some(epsilon) if snapshot.is_synthetic() => format!(
                "It never saw the real values of {fields}, only draws with differential privacy at an \
                 epsilon of {epsilon} for each record."
            ),
            Some(epsilon) => format!(
                "It saw only noisy means of {fields}, with differential privacy at an epsilon of \
                 {epsilon} for each number of a record."
            ),
            None => format!(
                "It saw only means of {fields}, by the method {method}, which gives no differential \
                 privacy."
            ),
        };
        Self { perturbation: hidden.clone(), claim, statement }
    }
}
