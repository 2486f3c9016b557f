//! The `[[fields]]` entries, and the schema fields that they expand to. A time becomes one number
//! for each of its parts, so nothing outside this folder deals with times or lists.

use serde::Deserialize;

use super::time::{SpanUnit, TimePart, TimeUnit};
use super::{Aggregate, Derived, Direction, Field, FieldType, ProtectedField, WILDCARD, pointer};
use super::{decimal, limits, pointer_keys};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DeclaredType {
    Number,
    Category,
    Id,
    Time,
}

impl DeclaredType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Number => "number",
            Self::Category => "category",
            Self::Id => "id",
            Self::Time => "time",
        }
    }
}

impl From<FieldType> for DeclaredType {
    fn from(kind: FieldType) -> Self {
        match kind {
            FieldType::Number => Self::Number,
            FieldType::Category => Self::Category,
            FieldType::Id => Self::Id,
        }
    }
}

/// One `[[fields]]` entry.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldSettings {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: DeclaredType,
    #[serde(default)]
    pub sensitive: bool,
    /// A JSON pointer below `record.root`.
    pub path: Option<String>,
    pub range: Option<[f64; 2]>,
    /// For a categorical field: the values to distinguish. Any other value is read as `other`.
    #[serde(default)]
    pub values: Vec<String>,
    /// The decimal scale of a numeric or id field that is sent in base64 without a schema.
    pub scale: Option<i32>,
    /// For a numeric field whose path has a `*`: how the list's items are combined.
    pub aggregate: Option<Aggregate>,
    /// For a numeric field that is the duration between two time fields.
    pub span: Option<Span>,
    /// For a time field: the parts that are published, such as the hour or the weekday.
    #[serde(default)]
    pub parts: Vec<TimePart>,
    /// For a time field that is sent as a count since 1970: the count's unit.
    pub unit: Option<TimeUnit>,
    /// For a numeric field: how the positive label's probability may move as the field rises.
    pub monotone: Option<Direction>,
    /// Whether a record without this field gets a null decision. If unset, the model decides that.
    pub required: Option<bool>,
    /// Any text, which a decision gives with this field among its principal reasons.
    pub reason_code: Option<String>,
    /// Whether the field is only reported on by group: see [`ProtectedField`].
    #[serde(default)]
    pub protected: bool,
    /// For a protected numeric field: where each group but the lowest begins.
    #[serde(default)]
    pub groups: Vec<f64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    pub from: String,
    pub to: String,
    #[serde(rename = "in")]
    pub length: SpanUnit,
}

/// The entry of a field that is not derived.
impl From<Field> for FieldSettings {
    fn from(field: Field) -> Self {
        let Field { sensitive, path, range, values, monotone, required, reason_code, .. } = field;
        let plain = Self::new(field.name, field.kind.into());
        Self { sensitive, path, range, values, monotone, required, reason_code, ..plain }
    }
}

impl FieldSettings {
    pub fn new(name: impl Into<String>, kind: DeclaredType) -> Self {
        Self {
            name: name.into(),
            kind,
            sensitive: false,
            path: None,
            range: None,
            values: Vec::new(),
            scale: None,
            aggregate: None,
            span: None,
            parts: Vec::new(),
            unit: None,
            monotone: None,
            required: None,
            reason_code: None,
            protected: false,
            groups: Vec::new(),
        }
    }

    /// Checks the entries, and returns the fields of those that are not protected, in order.
    pub fn expand(entries: &[Self]) -> Result<Vec<Field>, String> {
        let mut fields = Vec::new();
        for entry in entries {
            let own = entry.fields(entries);
            let own = own.map_err(|problem| format!("the field {:?} {problem}", entry.name))?;
            fields.extend(own.into_iter().filter(|_| !entry.protected));
        }
        Ok(fields)
    }

    /// The protected fields, in order. An entry that [`expand`](Self::expand) refuses is left out.
    pub fn protected_fields(entries: &[Self]) -> Vec<ProtectedField> {
        let protected = entries.iter().filter(|entry| entry.protected).filter_map(|entry| {
            let field = entry.fields(entries).ok()?.pop()?;
            Some(ProtectedField { field, cuts: entry.groups.clone() })
        });
        protected.collect()
    }

    /// Whether the field is a number or a category that a model learns from, or a time with parts.
    pub fn is_learnt(&self) -> bool {
        !self.protected && self.kind != DeclaredType::Id
    }

    /// Checks this one of the `entries`, and returns its fields.
    fn fields(&self, entries: &[Self]) -> Result<Vec<Field>, String> {
        self.check(entries)?;
        let field = |kind| Field {
            sensitive: self.sensitive,
            path: self.path.clone(),
            range: self.range,
            values: self.values.clone(),
            monotone: self.monotone,
            required: self.required,
            reason_code: self.reason_code.clone(),
            ..Field::new(&self.name, kind)
        };
        Ok(match self.kind {
            DeclaredType::Category => vec![field(FieldType::Category)],
            DeclaredType::Id => vec![Field {
                derived: self.scale.map(|scale| Derived::Decimal { scale }),
                ..field(FieldType::Id)
            }],
            DeclaredType::Number => vec![self.number(field(FieldType::Number), entries)?],
            DeclaredType::Time => Vec::from_iter(self.parts.iter().map(|&part| Field {
                name: format!("{}.{}", self.name, part.as_str()),
                path: Some(self.pointer()),
                range: Some(part.range()),
                derived: Some(Derived::TimePart { part, unit: self.unit }),
                ..field(FieldType::Number)
            })),
        })
    }

    fn pointer(&self) -> String {
        self.path.clone().unwrap_or_else(|| pointer(std::slice::from_ref(&self.name)))
    }

    fn number(&self, mut field: Field, entries: &[Self]) -> Result<Field, String> {
        field.derived = match (&self.span, self.aggregate) {
            (Some(span), _) => {
                let [from, to] = [&span.from, &span.to].map(|name| {
                    let is_it = |it: &&Self| it.name == *name && it.kind == DeclaredType::Time;
                    entries.iter().find(is_it).ok_or_else(|| {
                        format!("spans {name:?}: declare a field of that name with type = \"time\"")
                    })
                });
                let (from, to) = (from?, to?);
                if !self.sensitive && !self.protected && (from.sensitive || to.sensitive) {
                    return Err("spans a sensitive time: make it sensitive too".into());
                }
                field.path = Some(to.pointer());
                let units = [from.unit, to.unit];
                Some(Derived::Span { from: from.pointer(), units, length: span.length })
            }
            (None, Some(aggregate)) => Some(Derived::List { aggregate, scale: self.scale }),
            (None, None) => self.scale.map(|scale| Derived::Decimal { scale }),
        };
        Ok(field)
    }

    /// Checks this entry. An error is a phrase that the caller puts after "the field NAME".
    fn check(&self, entries: &[Self]) -> Result<(), String> {
        use DeclaredType::{Category, Id, Number, Time};
        let keys = [
            ("range", self.range.is_some(), Number),
            ("values", !self.values.is_empty(), Category),
            ("scale", self.scale.is_some() && self.kind != Id, Number),
            ("aggregate", self.aggregate.is_some(), Number),
            ("span", self.span.is_some(), Number),
            ("parts", !self.parts.is_empty(), Time),
            ("unit", self.unit.is_some(), Time),
            ("monotone", self.monotone.is_some(), Number),
            ("groups", !self.groups.is_empty(), Number),
        ];
        if let Some((key, _, kind)) = keys.iter().find(|(_, set, kind)| *set && *kind != self.kind)
        {
            return Err(format!("has `{key}` but is not a {}: remove it", kind.as_str()));
        }
        self.check_decision_keys()?;
        let has_wildcard =
            self.path.iter().flat_map(|path| pointer_keys(path)).any(|key| key == WILDCARD);
        let mut spans = entries.iter().filter_map(|entry| entry.span.as_ref());
        let is_spanned = spans.any(|span| span.from == self.name || span.to == self.name);
        let is_repeated = entries.iter().filter(|entry| entry.name == self.name).count() > 1;
        Err(match self {
            _ if is_repeated => "is declared twice: remove one",
            Self { span: Some(_), .. } if self.path.is_some() || self.scale.is_some() => {
                "is a span, which takes no `path` or `scale`: remove it"
            }
            Self { aggregate: None, .. } if has_wildcard => {
                "has a * in its path: make it a number with aggregate = \"count\", \"sum\", \
                 \"min\" or \"max\""
            }
            Self { aggregate: Some(_), .. } if !has_wildcard => {
                "has `aggregate`, which needs a * in its path, as in \"/items/*/price\""
            }
            Self { scale: Some(scale), .. } if !decimal::SCALES.contains(scale) => {
                "needs a `scale` from -1000 to 1000"
            }
            Self { kind: Time, .. } if self.parts.is_empty() && !is_spanned => {
                "is a time, which is not published: give it parts = [\"hour\", \"weekday\"], or \
                 use it in a span"
            }
            _ => return Ok(()),
        }
        .into())
    }

    /// Checks the keys that say what part the field has in decisions.
    fn check_decision_keys(&self) -> Result<(), String> {
        let of_learnt = [
            ("monotone", self.monotone.is_some()),
            ("required", self.required == Some(true)),
            ("reason_code", self.reason_code.is_some()),
        ];
        let of_learnt = of_learnt.into_iter().find(|(_, is_set)| *is_set).map(|(key, _)| key);
        let are_cuts = self.groups.len() < limits::LISTED_VALUES
            && self.groups.iter().all(|cut| cut.is_finite())
            && self.groups.is_sorted_by(|low, high| low < high);
        let is_code = |code: &String| (1..=limits::TEXT_BYTES).contains(&code.len());
        Err(match (self.kind, of_learnt) {
            (DeclaredType::Id, _) if self.protected => {
                "is a protected id, which has no groups: make it a category, or leave it out".into()
            }
            (DeclaredType::Time, _) if self.protected => {
                "is a protected time, which has no groups: protect a number that is a `span` from \
                 it instead, such as an age"
                    .into()
            }
            (_, Some(key)) if self.protected => {
                format!("is protected, so no decision uses it: remove `{key}`")
            }
            (DeclaredType::Id, Some(key)) => {
                format!("is an id, so no decision uses it: remove `{key}`")
            }
            _ if !self.protected && !self.groups.is_empty() => {
                "has `groups` but is not protected: add protected = true, or remove them".into()
            }
            _ if !are_cuts => format!(
                "needs `groups` of at most {} numbers in rising order, such as [25, 62]",
                limits::LISTED_VALUES - 1
            ),
            _ if !self.reason_code.iter().all(is_code) => {
                format!("needs a `reason_code` of 1 to {} bytes", limits::TEXT_BYTES)
            }
            _ => return Ok(()),
        })
    }
}
