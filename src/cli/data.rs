//! What the commands on files share: options that stand in for settings, and inferring the rest.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use scarp::LearnerKind;
use scarpd_core::perturb::{MethodKind, PerturbSettings, Perturbation, Secret, fresh_bytes};
use scarpd_core::record::{DeclaredType, FieldSettings, Schema};
use scarpd_lab::dataset::DataFile;
use scarpd_lab::dataset::infer::{Draft, Hints, Person};
use scarpd_lab::guard::MIN_PERSONS;

use super::source::{ColumnOptions, SourceOptions};
use super::terminal::warn;
use super::topic_sample::FromTopic;
use crate::settings::{Invalid, Settings};

/// A placeholder label name for commands that have no label, as the decoder requires one.
pub const NO_LABEL: &str = "(no label)";

#[derive(clap::Args)]
#[command(mut_arg("path", |data| {
    data.required(false)
        .required_unless_present("from_topic")
        .default_value("/dev/null")
        .hide_default_value(true)
}))]
pub struct DataOptions {
    #[command(flatten)]
    pub source: SourceOptions,
    #[command(flatten)]
    topic: FromTopic,
    /// The field to predict
    #[arg(long, value_name = "L")]
    pub label: Option<String>,
    #[command(flatten)]
    pub columns: ColumnOptions,
    /// How to perturb [default: synthesize]
    #[arg(long, value_name = "M", value_parser = method_names())]
    pub method: Option<MethodKind>,
    /// The most records that synthesize measures together [default: 1024], or that share a mean [default: 10]
    #[arg(long, value_name = "N")]
    pub window: Option<usize>,
    /// With block or synthesize: add noise for this much differential privacy [default with synthesize: 1]
    #[arg(long, value_name = "E")]
    pub epsilon: Option<f64>,
    /// The lowest and highest value of a number, such as age=17..90 [default: synthesize finds it privately]
    #[arg(long = "range", value_name = "A=LOW..HIGH", value_parser = parse_range)]
    pub ranges: Vec<(String, [f64; 2])>,
    /// The values of a sensitive category, such as sex=f,m [default: synthesize finds them privately]
    #[arg(long, value_name = "A=X,Y", value_parser = parse_values)]
    pub values: Vec<(String, Vec<String>)>,
    /// With synthesize: the id that says whose record it is, for the budget of each person [default: found in the sample]
    #[arg(long, value_name = "FIELD")]
    pub person: Option<String>,
    /// The key for hashing ids, and in the daemon for sealing records [default: init writes one, and perturb uses a throw-away key]
    #[arg(long, value_name = "FILE")]
    pub secret_file: Option<PathBuf>,
    /// scarp, scarp-paper or hoeffding [default: scarp]
    #[arg(long, value_name = "KIND")]
    pub learner: Option<LearnerKind>,
}

fn method_names() -> impl TypedValueParser<Value = MethodKind> {
    let values =
        MethodKind::ALL.iter().map(|kind| PossibleValue::new(kind.as_str()).help(kind.summary()));
    let named = |name: String| MethodKind::ALL.iter().copied().find(|kind| kind.as_str() == name);
    PossibleValuesParser::new(values)
        .try_map(move |name| named(name).ok_or("there is no such method"))
}

fn parse_range(text: &str) -> Result<(String, [f64; 2]), &'static str> {
    if text.matches("..").count() > 1 && text.contains(',') {
        return Err("give one --range for each field");
    }
    let parts = text.rsplit_once('=').and_then(|(name, ends)| Some((name, ends.split_once("..")?)));
    parts
        .and_then(|(name, (low, high))| {
            Some((name.into(), [low.parse().ok()?, high.parse().ok()?]))
        })
        .ok_or("write it as in age=17..90")
}

fn parse_values(text: &str) -> Result<(String, Vec<String>), &'static str> {
    let (name, values) = text.split_once('=').ok_or("write it as in sex=f,m")?;
    Ok((name.into(), values.split(',').map(|value| value.trim().into()).collect()))
}

/// A file that is ready to be read, under settings that have passed their checks.
pub struct Prepared {
    pub settings: Settings,
    pub schema: Schema,
    pub file: DataFile,
    /// The inferred fields, or None if the settings declare the fields.
    pub draft: Option<Draft>,
}

impl DataOptions {
    /// Applies the options to the settings, and infers the fields if those declare none.
    pub fn prepare(&self, mut settings: Settings, needs_label: bool) -> Result<Prepared> {
        self.overrule(&mut settings);
        let hides_categories = settings.perturb.method.is_none() || settings.perturb.synthesizes();
        let mut hints = Hints { hides_categories, protects: true, ..self.columns.hints() };
        let mut file = match self.topic.open(&mut settings)? {
            Some(sample) => sample,
            None => self.source.open(&known_names(&settings, &hints))?,
        };
        let mut draft = None;
        if settings.fields.is_empty() {
            let is_named = !settings.record.label.is_empty() && settings.labels.is_none();
            hints.ids.extend(settings.labels.iter().map(|labels| labels.id.clone()));
            hints.ids.extend(settings.record.person.clone().filter(|it| !hints.ids.contains(it)));
            hints.categories.extend(self.values.iter().map(|(name, _)| name.clone()));
            let drafted = Draft::new(&mut file, &settings.record, &hints, needs_label || is_named)?;
            drafted.warnings.iter().for_each(warn);
            (settings.fields, settings.record) = (drafted.entries(), drafted.record.clone());
            if !settings.fields.iter().any(FieldSettings::is_learnt) {
                let advice =
                    "--number and --category name fields to learn from, which are published";
                return Err(Invalid(format!(
                    "{} has no number or category: {advice}",
                    file.name()
                ))
                .into());
            }
            if let Some(person) = drafted.person.as_ref().filter(|_| hides_categories) {
                settings.record.person = Some(person.id.clone());
            }
            if settings.fields.iter().any(|field| field.monotone.is_some()) {
                settings.record.positive = settings.record.positive.or(drafted.positive.clone());
            }
            draft = Some(drafted);
        } else {
            amend(&mut settings, &hints)?;
            protect(&mut file, &mut settings, &hints.protected)?;
        }
        for (name, range) in &self.ranges {
            declared(&mut settings.fields, name, "--range")?.range = Some(*range);
        }
        for (name, values) in &self.values {
            declared(&mut settings.fields, name, "--values")?.values.clone_from(values);
        }
        settings.apply_defaults();
        if settings.record.label.is_empty() && !needs_label {
            settings.record.label = NO_LABEL.into();
        }
        let schema = settings.schema()?;
        Ok(Prepared { schema, settings, file, draft })
    }

    /// A warning if a person id was inferred from the sample, and the sample has too few persons
    /// for `synthesize` to learn from. There is none if the user named the id, as more persons may
    /// follow.
    pub fn too_few_persons(&self, Prepared { settings, draft, .. }: &Prepared) -> Option<String> {
        let Draft { person, record, rows, .. } = draft.as_ref()?;
        let Person { id, count } = person.as_ref().filter(|it| it.count < MIN_PERSONS)?;
        (settings.perturb.synthesizes() && record.person.is_none()).then(|| {
            format!(
                "the sensitive values are nearly constant for each {id:?}, and the first {rows} rows \
                 have only {count} of those. Each person is measured once, or their draws would give \
                 them away, and synthesize learns nothing from under {MIN_PERSONS}. Use data of more \
                 persons, or leave the sensitive fields out with --ignore. If many more persons come \
                 later, say so with --person"
            )
        })
    }

    fn overrule(&self, settings: &mut Settings) {
        let perturb = &mut settings.perturb;
        if self.method.is_some() && perturb.method.is_some() && self.method != perturb.method {
            (perturb.epsilon, perturb.delta) = (None, None);
            (perturb.batch, perturb.max_records_per_person) = (None, None);
            // `window` means different things to `synthesize` and to the methods with means.
            if [self.method, perturb.method].contains(&Some(MethodKind::Synthesize)) {
                (perturb.window, settings.record.person) = (None, None);
            }
        }
        perturb.method = self.method.or(perturb.method);
        perturb.window = self.window.or(perturb.window);
        perturb.epsilon = self.epsilon.or(perturb.epsilon);
        settings.record.person = self.person.clone().or(settings.record.person.take());
        perturb.secret_file = self.secret_file.clone().or(perturb.secret_file.take());
        settings.learner.kind = self.learner.unwrap_or(settings.learner.kind);
        if let Some(label) = &self.label {
            settings.record.label.clone_from(label);
        }
    }
}

/// Applies the options about columns to fields that the settings declare.
fn amend(Settings { fields, record, .. }: &mut Settings, hints: &Hints) -> Result<(), Invalid> {
    for (option, names, kind) in hints.types() {
        for name in names {
            let field = declared(fields, name, option)?;
            match kind {
                None => fields.retain(|field| field.name != *name),
                Some(kind) if kind == field.kind => {}
                Some(kind) => {
                    let (sensitive, path) = (field.sensitive, field.path.take());
                    *field = FieldSettings { sensitive, path, ..FieldSettings::new(name, kind) };
                }
            }
        }
    }
    for (name, scale) in &hints.scales {
        declared(fields, name, "--scale")?.scale = Some(*scale);
    }
    for name in hints.sensitive.iter().filter(|name| !hints.ignore.contains(name)) {
        declared(fields, name, "--sensitive")?.sensitive = true;
    }
    for name in &hints.required {
        declared(fields, name, "--required")?.required = Some(true);
    }
    for (option, names, direction) in hints.directions() {
        for name in names {
            declared(fields, name, option)?.monotone = Some(direction);
        }
    }
    if let Some(name) = hints.increasing.iter().find(|name| hints.decreasing.contains(name)) {
        return Err(Invalid(format!("{name:?} is given two directions: keep one")));
    }
    for name in hints.public.iter().filter(|name| **name != record.label) {
        let field = declared(fields, name, "--public")?;
        if field.sensitive || field.protected || hints.protected.contains(name) {
            let kind = if field.sensitive { "sensitive" } else { "protected" };
            return Err(Invalid(format!("--public names {name:?}, which is {kind}: keep one")));
        }
    }
    Ok(())
}

/// Makes these columns protected fields of the settings, whether or not those declare them.
pub fn protect(file: &mut DataFile, settings: &mut Settings, names: &[String]) -> Result<()> {
    for name in names {
        let declared = settings.fields.iter().position(|field| field.name == *name);
        let entry = match declared.map(|at| settings.fields[at].clone()) {
            Some(entry) if entry.protected => continue,
            // A sample of the columns cannot suggest the groups of a number that is derived.
            Some(entry) if entry.span.is_some() || entry.aggregate.is_some() => {
                return Err(Invalid(format!(
                    "--protected names {name:?}, which is derived: give it protected = true and \
                     its `groups` in the settings"
                ))
                .into());
            }
            Some(entry) if entry.kind != DeclaredType::Number || entry.scale.is_some() => {
                FieldSettings {
                    protected: true,
                    monotone: None,
                    required: None,
                    reason_code: None,
                    ..entry
                }
            }
            entry => {
                let column = entry.and_then(|entry| entry.path).unwrap_or(name.clone());
                let drafted = Draft::protected_entries(file, &settings.record, &[column])?.pop();
                let drafted = drafted.ok_or_else(|| {
                    Invalid(format!("--protected names {name:?}, which cannot be read: rename it"))
                })?;
                if declared.is_some() {
                    FieldSettings { name: name.clone(), ..drafted }
                } else {
                    drafted
                }
            }
        };
        settings.fields.retain(|field| field.name != entry.name);
        settings.fields.push(entry);
    }
    Ok(())
}

fn declared<'a>(
    fields: &'a mut [FieldSettings],
    name: &str,
    option: &str,
) -> Result<&'a mut FieldSettings, Invalid> {
    let found = fields.iter_mut().find(|field| field.name == name);
    found.ok_or_else(|| Invalid(format!("{option} names {name:?}, which is not one of the fields")))
}

/// The names by which a CSV file's header can be told from a title above it.
pub fn known_names<'a>(settings: &'a Settings, hints: &'a Hints) -> Vec<&'a str> {
    let fields = settings.fields.iter().map(|field| &field.name);
    let names = [&settings.record.label].into_iter().chain(&hints.sensitive).chain(fields);
    names.filter(|name| !name.is_empty()).take(8).map(String::as_str).collect()
}

/// The option of the commands that try a method out, and keep none of its output.
#[derive(clap::Args)]
pub struct Seed {
    /// Fix the noise, so that the run can be repeated [default: fresh noise]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl Seed {
    /// The key from which a trial's noise is derived. A trial never uses the user's own secret key.
    pub fn key(&self, data: &DataOptions) -> [u8; 32] {
        if data.secret_file.is_some() {
            warn(
                "--secret-file has no effect on a trial, whose noise is fresh unless --seed fixes it",
            );
        }
        self.seed.map_or_else(fresh_bytes, |seed| blake3::hash(&seed.to_le_bytes()).into())
    }
}

pub fn trial_perturbation(
    settings: &PerturbSettings,
    schema: &Schema,
    key: &[u8; 32],
) -> Result<Arc<Perturbation>, Invalid> {
    Perturbation::with_secret(settings, schema, Secret::new(key)).map(Arc::new).map_err(Invalid)
}
