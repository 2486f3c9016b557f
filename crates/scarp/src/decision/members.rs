//! The members of a decision's JSON.

use serde::Serialize;

use crate::Answer;
use crate::model::ModelId;

/// Why there is no model to decide with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum NoModel {
    /// No snapshot that fits the settings has been published, and none is pinned.
    #[serde(rename = "no_model")]
    NotPublished,
    /// `decide.require_pin` is set, and nothing is pinned.
    NotPinned,
    /// The pinned model is damaged, in a newer format, or does not fit the fields.
    UnusablePin,
}

/// Why a decision is null.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Why {
    /// A sensitive value of the record cannot be read, so no model is asked.
    MalformedField,
    /// The record lacks a field that the model requires.
    MissingField,
    #[serde(untagged)]
    NoModel(NoModel),
}

/// The model that a decision names.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct NamedModel {
    #[serde(flatten)]
    pub id: ModelId,
    /// Only the daemon knows, and writes, whether the model is pinned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pinned: Option<bool>,
}

/// The newest model's score of a record, beside the answer of the model that decides.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Shadow {
    pub score: Option<f64>,
    pub model: ModelId,
}

/// The members of a decision that do not depend on where its record came from.
#[derive(Serialize)]
pub struct Decision<'a> {
    #[serde(flatten)]
    pub answer: &'a Answer<'a>,
    /// The record's own label.
    pub actual: Option<&'a str>,
    pub model: Option<NamedModel>,
    /// The outer None leaves the member out. The inner None says that there is no newest model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Option<Shadow>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Why>,
}

impl<'a> Decision<'a> {
    /// The decision that `model` has made with this answer.
    pub fn new(answer: &'a Answer<'a>, actual: Option<&'a str>, model: ModelId) -> Self {
        let why = match answer.label {
            Some(_) => None,
            None if answer.missing.is_empty() => Some(Why::NoModel(NoModel::NotPublished)),
            None => Some(Why::MissingField),
        };
        let model = Some(NamedModel { id: model, pinned: None });
        Self { answer, actual, model, shadow: None, why }
    }
}
