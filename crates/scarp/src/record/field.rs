//! One field as the stages see it: a number, a category or an id, and where its value comes from.

use serde::{Deserialize, Serialize};

use super::time::{SpanUnit, TimePart, TimeUnit};

/// In the path of a list field, this key stands for every item.
pub const WILDCARD: &str = "*";
/// Stands for every value that a category's `values` does not list.
pub const OTHER: &str = "other";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldType {
    Number,
    Category,
    /// Carried to the outputs, never learnt from.
    Id,
}

/// A declared field. It is stored with the window settings, so a new member must be left out of the
/// JSON while it is unset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Field {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    #[serde(default)]
    pub sensitive: bool,
    /// A JSON pointer below `record.root`.
    #[serde(default)]
    pub path: Option<String>,
    #[serde(default)]
    pub range: Option<[f64; 2]>,
    /// None if the value is taken as it stands in the record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub derived: Option<Derived>,
    /// The list of a category's values. If there is one, any other value is read as [`OTHER`].
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
    /// How the positive label's probability may move as this number rises. This member and the next
    /// two concern only the published model, so they are not stored with the window settings.
    #[serde(skip)]
    pub monotone: Option<Direction>,
    /// Whether a record that lacks the field gets no answer. If None, that follows from how much
    /// the model relies on the field, and how seldom it was missing.
    #[serde(skip)]
    pub required: Option<bool>,
    /// The user's code for this field in an answer's principal reasons.
    #[serde(skip)]
    pub reason_code: Option<String>,
}

/// The only way in which the score may move as a number rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Increasing,
    Decreasing,
}

/// How the decoder derives a number from the value at the field's path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Derived {
    /// Text is a base64 integer, of which the last `scale` digits are decimals.
    Decimal {
        scale: i32,
    },
    TimePart {
        part: TimePart,
        unit: Option<TimeUnit>,
    },
    /// The duration from the time at the pointer `from` to the time at the field's path. `units`
    /// has the unit of each of the two.
    Span {
        from: String,
        units: [Option<TimeUnit>; 2],
        length: SpanUnit,
    },
    List {
        aggregate: Aggregate,
        scale: Option<i32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Aggregate {
    Count,
    Sum,
    Min,
    Max,
}

impl Field {
    pub fn new(name: impl Into<String>, kind: FieldType) -> Self {
        Self {
            name: name.into(),
            kind,
            sensitive: false,
            path: None,
            range: None,
            derived: None,
            values: Vec::new(),
            monotone: None,
            required: None,
            reason_code: None,
        }
    }

    /// Whether this is a sensitive numeric or category field, whose values perturbation replaces. A
    /// sensitive id is hashed instead.
    pub fn is_perturbed(&self) -> bool {
        self.sensitive && self.kind != FieldType::Id
    }

    /// Whether the field is derived or has its own path, so that its name alone does not find its
    /// value.
    pub fn needs_settings(&self) -> bool {
        self.derived.is_some() || self.keys() != [self.name.as_str()]
    }

    /// The keys that lead from the record's root to this field.
    pub fn keys(&self) -> Vec<String> {
        match &self.path {
            Some(path) => pointer_keys(path),
            None => vec![self.name.clone()],
        }
    }

    /// The key path of each value that this field is read from: two for `Derived::Span`, otherwise
    /// one.
    pub fn sources(&self) -> Vec<Vec<String>> {
        match &self.derived {
            Some(Derived::Span { from, .. }) => vec![pointer_keys(from), self.keys()],
            _ => vec![self.keys()],
        }
    }
}

/// The keys of a JSON pointer. Text without a leading slash is a single key.
pub fn pointer_keys(path: &str) -> Vec<String> {
    match path.strip_prefix('/') {
        Some(rest) => {
            rest.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect()
        }
        None if path.is_empty() => Vec::new(),
        None => vec![path.to_owned()],
    }
}

/// The JSON pointer that has these keys.
pub fn pointer(keys: &[String]) -> String {
    keys.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect()
}
