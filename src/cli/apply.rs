//! What `model predict` and `model diff` share to apply snapshots to a file.

use anyhow::Result;
use indexmap::IndexMap;
use scarp::decision::{Policy, StoredModel};
use scarp::snapshot::SnapshotError;
use scarp::{Snapshot, SnapshotPredictor};
use scarpd_core::record::{Field, FieldSettings, FieldType, Schema, pointer};
use scarpd_core::roles::decide::refuse_protected;
use scarpd_lab::dataset::DataFile;
use scarpd_lab::dataset::infer::{Draft, Hints};

use super::data::{NO_LABEL, known_names};
use super::source::SourceOptions;
use super::terminal::warn;
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
pub struct AnswerOptions {
    /// Answer from the rules alone, without the experts
    #[arg(long)]
    pub rules_only: bool,
    /// The label that scores are about [default: the pin's, or record.positive, or the snapshot's]
    #[arg(long, value_name = "L")]
    positive: Option<String>,
    /// Answer the positive label from this score on, or with `none` the likeliest [default: the pin's, or decide.threshold]
    #[arg(long, value_name = "P", value_parser = parse_threshold)]
    threshold: Option<Threshold>,
}

/// The value of a `--threshold` option. It is None for the word `none`.
#[derive(Clone, Copy)]
pub struct Threshold(pub Option<f64>);

pub fn parse_threshold(text: &str) -> Result<Threshold, &'static str> {
    match text.parse() {
        Ok(threshold) if (0.0..=1.0).contains(&threshold) => Ok(Threshold(Some(threshold))),
        _ if text == "none" => Ok(Threshold(None)),
        _ => Err("give a probability, such as 0.2, or `none`"),
    }
}

impl AnswerOptions {
    /// The policy that the options give, or else the model's pin, or else the settings.
    pub fn policy(&self, settings: &Settings, model: &StoredModel) -> Policy {
        let usual = model.policy(settings.policy());
        Policy {
            threshold: self.threshold.map_or(usual.threshold, |Threshold(given)| given),
            positive: self
                .positive
                .as_ref()
                .map(|it| Field::canonical(it).into())
                .or(usual.positive),
        }
    }

    pub fn predictor(
        &self,
        settings: &Settings,
        model: &StoredModel,
        schema: &Schema,
    ) -> Result<SnapshotPredictor> {
        let (snapshot, policy) = (&model.snapshot, self.policy(settings, model));
        let mut predictor = match self.rules_only {
            true => SnapshotPredictor::of_rules(snapshot, schema)?,
            false => SnapshotPredictor::new(snapshot, schema)?,
        };
        if snapshot.rules_left_out > 0 {
            warn(format!(
                "{} rules did not fit in the snapshot, and are not applied",
                snapshot.rules_left_out
            ));
        }
        if snapshot.experts_left_out && !self.rules_only {
            warn("the model's experts did not fit in the snapshot, so its rules answer alone");
        }
        if let Some(label) = &policy.positive {
            predictor = predictor.with_positive(label);
            if !predictor.knows_label(label) {
                let source = if self.positive.is_some() { "--positive" } else { "record.positive" };
                let known = Vec::from_iter(snapshot.labels.keys().take(20));
                let problem = format!(
                    "{source} is {label:?}, which the model has never learnt: name one of {known:?}"
                );
                return Err(Invalid(problem).into());
            }
        }
        if matches!(self.threshold, Some(Threshold(Some(_)))) && predictor.positive().is_none() {
            return Err(Invalid("a threshold needs a label: name it with --positive".into()).into());
        }
        Ok(policy.apply(predictor)?)
    }
}

/// Makes the reader of a file that was just [opened](open) report on the groups of these columns
/// too. A model that has learnt from one of them can still read it.
pub fn protect(file: &mut DataFile, settings: &mut Settings, names: &[String]) -> Result<()> {
    super::data::protect(file, settings, names)?;
    settings.record.protected = FieldSettings::protected_fields(&settings.fields);
    FieldSettings::expand(&settings.fields).map_err(Invalid)?;
    Ok(())
}

/// The suffix of an id that only displays a column which the model also reads as a field.
pub const SHOWN_COPY: &str = " (shown)";

/// Opens a file to apply snapshots to. They give the fields and their types, and the settings, or
/// else a sample, give the paths. `label` and `ids` are further columns to read.
pub fn open(
    source: &SourceOptions,
    (label, ids): (Option<&str>, &[String]),
    settings: &mut Settings,
    snapshots: &[&Snapshot],
) -> Result<(DataFile, Schema)> {
    for snapshot in snapshots {
        refuse_protected(snapshot, &settings.record).map_err(|why| Invalid(why.to_string()))?;
    }
    let mut learnt = IndexMap::new();
    for field in snapshots.iter().flat_map(|snapshot| &snapshot.fields) {
        if *learnt.entry(field.name.as_str()).or_insert(field.kind) != field.kind {
            return Err(Invalid(format!(
                "{:?} is a number in one model and a category in the other: run `model predict` for each",
                field.name
            ))
            .into());
        }
    }
    if let Some(label) = label {
        settings.record.label = label.into();
    }
    let hints = Hints { ids: ids.to_vec(), ..Hints::default() };
    let mut names = known_names(settings, &hints);
    names.extend(learnt.keys().take(8));
    let mut file = source.open(&names)?;
    let mut known = FieldSettings::expand(&settings.fields).map_err(Invalid)?;
    if known.is_empty() {
        snapshots
            .iter()
            .try_for_each(|it| it.check_values())
            .map_err(|it| Invalid(it.to_string()))?;
        let draft = Draft::new(&mut file, &settings.record, &hints, label.is_some())?;
        known = draft.readable_fields();
        let mut fields = snapshots.iter().flat_map(|snapshot| &snapshot.fields);
        let is_drafted = |name: &str| known.iter().any(|field| field.name == name);
        if let Some(field) = fields.find(|it| it.needs_settings && !is_drafted(&it.name)) {
            return Err(
                Invalid(SnapshotError::NeedsSettings(field.name.clone()).to_string()).into()
            );
        }
        // The snapshot, and not the sample, decides what the columns are.
        file.inferred.clear();
        settings.record = draft.record;
    } else {
        // An id that is asked for is shown as it is, however the settings declare that column.
        for name in ids {
            let entry = settings.fields.iter().find(|entry| entry.name == *name);
            let derived = known.iter().find(|it| it.name == *name && it.kind == FieldType::Id);
            let id = Field {
                path: entry.and_then(|entry| entry.path.clone()),
                derived: derived.and_then(|id| id.derived.clone()),
                ..Field::new(name, FieldType::Id)
            };
            if file.lacks_field(&id) {
                return Err(
                    Invalid(format!("{}: there is no {name:?} for --id", file.name())).into()
                );
            }
            known.retain(|field| field.name != *name || learnt.contains_key(name.as_str()));
            known.push(id);
        }
    }
    let is_tested = |name: &str| {
        let rules = snapshots.iter().flat_map(|snapshot| &snapshot.rules);
        rules.flat_map(|rule| &rule.when).any(|test| test.field == name)
    };
    let mut fields = Vec::new();
    for (&name, &kind) in &learnt {
        let declared = known.iter().find(|field| field.name == name).cloned();
        let field = declared.unwrap_or_else(|| Field::new(name, kind));
        if file.lacks_field(&field) && !is_tested(&field.name) {
            warn(format!(
                "{}: no column holds {:?}, which no rule tests: it counts as missing",
                file.name(),
                field.name
            ));
        } else {
            let sensitive = field.sensitive && kind == field.kind;
            fields.push(Field { kind, sensitive, range: None, ..field });
        }
    }
    known.retain(|id| id.kind == FieldType::Id && !file.lacks_field(id));
    known.retain(|id| !learnt.contains_key(id.name.as_str()) || ids.contains(&id.name));
    for id in known.iter_mut().filter(|id| learnt.contains_key(id.name.as_str())) {
        id.path = Some(pointer(&id.keys()));
        id.name.push_str(SHOWN_COPY);
    }
    fields.extend(known);
    if settings.record.label.is_empty() {
        settings.record.label = NO_LABEL.into();
    }
    settings.record.key_field = None;
    settings.record.hides_faults = false;
    let schema = Schema::new(fields).map_err(Invalid)?;
    settings.record.check(&schema).map_err(Invalid)?;
    Ok((file, schema))
}
