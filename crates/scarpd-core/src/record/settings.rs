//! The `[record]` table.

use serde::{Deserialize, Deserializer, Serialize};

use super::{
    Aggregate, Derived, Field, FieldType, Grouping, ProtectedField, Schema, WILDCARD, limits,
    pointer_keys,
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RecordSettings {
    /// The label's key, or a JSON pointer to it below `root`. Empty until it is set.
    pub label: String,
    /// The label value that scores and thresholds refer to: the positive class.
    #[serde(deserialize_with = "canonical_label")]
    pub positive: Option<String>,
    /// The id field that identifies a record's person, for the privacy budget of each person.
    pub person: Option<String>,
    /// A JSON pointer to the record inside an envelope.
    pub root: String,
    pub only: Option<Only>,
    pub key_field: Option<String>,
    pub keep_key: bool,
    pub keep_headers: Vec<String>,
    pub keep_time: bool,
    /// Set under `synthesize`, where no sensitive value may decide whether its record is published:
    /// a malformed one is read as missing.
    #[serde(skip)]
    pub hides_faults: bool,
    /// The protected ones among the `[[fields]]`, which the schema does not have.
    #[serde(skip)]
    pub protected: Vec<ProtectedField>,
}

/// A filter that keeps the messages with one of `values` at `path`. The path starts at the top of
/// the message, not at `record.root`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Only {
    pub path: String,
    #[serde(rename = "in")]
    pub values: Vec<String>,
}

fn canonical_label<'de, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.map(|label| Field::canonical(&label).into_owned()))
}

impl Default for RecordSettings {
    fn default() -> Self {
        Self {
            label: String::new(),
            positive: None,
            person: None,
            root: String::new(),
            only: None,
            key_field: None,
            keep_key: false,
            keep_headers: Vec::new(),
            keep_time: true,
            hides_faults: false,
            protected: Vec::new(),
        }
    }
}

impl RecordSettings {
    pub fn check(&self, schema: &Schema) -> Result<(), String> {
        if self.label.is_empty() {
            return Err("record.label is not set: name the field that holds the label".into());
        }
        if self.positive.as_ref().is_some_and(|it| it.is_empty() || it.len() > limits::TEXT_BYTES) {
            let max = limits::TEXT_BYTES;
            return Err(format!("record.positive must be a label of 1 to {max} bytes"));
        }
        if !self.root.is_empty() && !self.root.starts_with('/') {
            return Err("record.root must be a JSON pointer, such as \"/payload/after\"".into());
        }
        if self.only.as_ref().is_some_and(|only| only.values.is_empty() || only.path.is_empty()) {
            return Err("record.only needs a path and at least one value in `in`".into());
        }
        if let Some(name) = &self.key_field {
            if !schema.ids().iter().any(|field| field.name == *name) {
                return Err(format!(
                    "record.key_field is {name:?}: declare a field of that name with type = \"id\""
                ));
            }
            if self.keep_key {
                return Err(
                    "record.key_field and record.keep_key both set the key: keep one".into()
                );
            }
        }
        self.check_paths(schema)?;
        self.check_protected(schema)
    }

    /// Refuses every setting by which a protected value would reach an output.
    fn check_protected(&self, schema: &Schema) -> Result<(), String> {
        Grouping::new(self)?;
        let root = pointer_keys(&self.root);
        for ProtectedField { field, .. } in &self.protected {
            let (name, sources) = (&field.name, field.sources());
            if sources
                .iter()
                .any(|keys| keys.is_empty() || root.len() + keys.len() > limits::NESTING)
            {
                let max = limits::NESTING;
                return Err(format!("the path of the field {name:?} must have 1 to {max} levels"));
            }
            // A span's start is what is protected, such as a birth date. Other fields may read its
            // end, such as the day of an application.
            let path = &sources[0];
            let reads = |other: &Field| other.sources().iter().any(|keys| overlap(keys, path));
            let is_header = |header: &String| {
                [name].into_iter().chain(path.last()).any(|it| it.eq_ignore_ascii_case(header))
            };
            let only = self.only.as_ref().map(|only| pointer_keys(&only.path));
            let (reader, remedy) =
                if let Some((other, _)) = schema.fields().find(|(other, _)| reads(other)) {
                    (format!("the field {:?}", other.name), "remove that field")
                } else if overlap(&pointer_keys(&self.label), path) {
                    ("record.label".into(), "predict another field")
                } else if only.is_some_and(|keys| overlap(&keys, &[&root[..], path].concat())) {
                    ("record.only".into(), "test another field")
                } else if self.keep_headers.iter().any(is_header) {
                    ("record.keep_headers".into(), "take that header out")
                } else {
                    continue;
                };
            return Err(format!(
                "{reader} reads the protected field {name:?}, which no output may depend on: {remedy}"
            ));
        }
        Ok(())
    }

    /// Refuses a field that would publish a sensitive value, or let the learner see the label.
    fn check_paths(&self, schema: &Schema) -> Result<(), String> {
        let below_root = |keys: Vec<String>| [pointer_keys(&self.root), keys].concat();
        let label = below_root(pointer_keys(&self.label));
        let only = self.only.as_ref().map(|only| pointer_keys(&only.path));
        let sources = |field: &Field| field.sources().into_iter().map(below_root).collect();
        let fields: Vec<(_, Vec<_>)> = schema.fields().map(|(f, _)| (f, sources(f))).collect();
        let all = fields.iter().flat_map(|(_, paths)| paths).chain([&label]).chain(&only);
        if all.map(Vec::len).any(|depth| depth > limits::NESTING) {
            return Err(format!("a path is more than {} levels deep", limits::NESTING));
        }
        for (field, paths) in &fields {
            let name = &field.name;
            let reads = |other: &[String]| paths.iter().any(|path| overlap(path, other));
            if field.sources().iter().any(Vec::is_empty) {
                return Err(format!("the path of the field {name:?} is empty: remove it"));
            }
            if reads(&label) && (field.sensitive || field.kind != FieldType::Id) {
                return Err(format!(
                    "the field {name:?} is also the label: remove it from the fields"
                ));
            }
            if !field.sensitive {
                continue;
            }
            if only.as_deref().is_some_and(reads) {
                return Err(format!(
                    "record.only tests the sensitive field {name:?}, which would disclose it: \
                     test another field"
                ));
            }
            let sharing = fields.iter().filter(|(other, paths)| {
                other.name != *name && paths.iter().any(|path| reads(path))
            });
            if let Some(other) = disclosing(field, sharing.map(|(other, _)| *other).collect()) {
                return Err(format!(
                    "the field {:?} shares its path with the sensitive field {name:?}, which \
                     would disclose it: remove one",
                    other.name
                ));
            }
        }
        Ok(())
    }
}

fn overlap(one: &[String], other: &[String]) -> bool {
    let is_wildcard = |key: &String| key == WILDCARD;
    one.iter().zip(other).all(|(a, b)| a == b || is_wildcard(a) || is_wildcard(b))
}

/// Among the fields in `sharing`, which read the same JSON values as `sensitive`, returns the first
/// that would disclose its value.
fn disclosing<'a>(sensitive: &Field, sharing: Vec<&'a Field>) -> Option<&'a Field> {
    use Derived::{List, Span, TimePart};
    // A time span is disclosed only if public fields are derived from both its start and its end.
    let is_public = |end: &Vec<String>| {
        sharing.iter().any(|other| !other.sensitive && other.sources().contains(end))
    };
    let has_hidden_end = !sensitive.sources().iter().all(is_public);
    sharing.iter().copied().find(|other| match (&sensitive.derived, &other.derived) {
        (_, Some(List { aggregate: Aggregate::Count, .. })) if !other.sensitive => {
            !matches!(sensitive.derived, Some(List { aggregate, .. }) if aggregate != Aggregate::Count)
        }
        (Some(Span { .. }), Some(Span { .. } | TimePart { .. })) => !has_hidden_end,
        (Some(TimePart { .. }), Some(Span { .. } | TimePart { .. }))
        | (Some(List { .. }), Some(List { .. })) => !other.sensitive,
        _ => true,
    })
}
