//! `scarpd init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use scarpd_core::perturb::{fresh_bytes, fresh_text};
use scarpd_core::record::Record;
use scarpd_core::stage::{DecideSettings, LabelSettings};
use scarpd_lab::dataset::infer::SAMPLE_ROWS;
use scarpd_lab::dataset::{Output, is_compressed, is_standard_stream};
use scarpd_lab::guard::OrderWatch;

use super::account::JsonAccount;
use super::data::{DataOptions, Prepared, trial_perturbation};
use super::draft_page::{Page, SECRET_FILE};
use super::given_keys;
use super::reading::Reading;
use super::terminal::{note, warn};
use super::topic_sample::application_id;
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
pub struct Init {
    #[command(flatten)]
    data: DataOptions,
    /// Labels arrive later, on their own topic, and find their record by this field
    #[arg(long, value_name = "FIELD")]
    late_labels: Option<String>,
    /// Serve POST /predict on this machine, and decide on each raw record even if no field is sensitive
    #[arg(long)]
    decide: bool,
    /// Write the draft to this new file [default: standard output]
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
    #[command(flatten)]
    account: JsonAccount,
}

impl Init {
    /// `given` has the keys that the user set.
    pub fn run(self, mut settings: Settings, given: &serde_json::Value) -> Result<()> {
        if !is_standard_stream(&self.output) && self.output.is_file() {
            let problem =
                format!("{:?} exists, and may hold your edits: name another", self.output);
            return Err(Invalid(problem).into());
        }
        settings.fields.clear();
        if self.decide {
            settings
                .decide
                .get_or_insert_default()
                .listen
                .get_or_insert(DecideSettings::USUAL_ADDRESS);
        }
        if let Some(id) = &self.late_labels {
            settings.labels.get_or_insert_with(|| LabelSettings::new(id)).id.clone_from(id);
        }
        // With late labels the sample has no label column, so none is required once the label is
        // named.
        let is_named = self.data.label.is_some() || !settings.record.label.is_empty();
        let needs_label = settings.labels.is_none() || !is_named;
        let prepared = self.data.prepare(settings, needs_label)?;
        if let Some(problem) = self.data.too_few_persons(&prepared) {
            return Err(Invalid(problem).into());
        }
        let Prepared { mut settings, schema, file, draft } = prepared;
        // With perturbed fields, predictions describe the perturbed records. Only decisions are
        // about the real ones, so the decide role is turned on. It also reports on protected groups.
        if schema.perturbed().next().is_some() || !settings.record.protected.is_empty() {
            settings.decide.get_or_insert_default();
        }
        let draft = draft.expect("there were no fields, so they are drafted");
        let unprotected = draft.columns.iter().filter(|column| column.looks_protected());
        let unprotected = Vec::from_iter(unprotected.map(|column| format!("{:?}", column.name)));
        if !unprotected.is_empty() {
            warn(format!(
                "decisions will depend on {}, named like a protected attribute. `sensitive` hides a \
                 field from the learner, but does not keep it out of decisions: --protected does, \
                 and reports results by its groups",
                unprotected.join(", ")
            ));
        }

        let trial = trial_perturbation(&settings.perturb, &schema, &fresh_bytes()).ok();
        let mut sample = Reading::new(file, &settings, &schema)?.count_withheld(trial.as_ref());
        let (mut record, mut order) = (Record::default(), OrderWatch::new(&schema));
        while sample.reader.accepted() < SAMPLE_ROWS as u64 && sample.next(&mut record)? {
            order.note(&record);
        }
        let account = sample.finish()?.account;
        if let Some(field) = order.revealed() {
            warn(format!(
                "these rows are sorted or grouped by the sensitive {field:?}. Each record's offset is \
                 published, and would give its value away: shuffle them before they reach the raw topic"
            ));
        }

        if settings.kafka.application_id.is_empty() {
            settings.kafka.application_id = application_id(&stem(&self.data.source.path));
        }
        settings.perturb.warnings(&schema).into_iter().for_each(warn);
        if settings.perturb.needs_secret(&schema) {
            let beside = || self.output.with_file_name(SECRET_FILE);
            make_key(settings.perturb.secret_file.get_or_insert_with(beside))?;
        }
        let ranged = self.data.ranges.iter().map(|(name, _)| name.as_str()).collect();
        let page = Page { settings: &settings, schema: &schema, draft: &draft, ranged };
        let mut output = Output::create(&self.output, false)?;
        output.append(given_keys::complete(page.to_string(), given)?.as_bytes())?;
        output.finish(&[])?;
        Ok(self.account.print(&account, Some(&self.output))?)
    }
}

/// Writes a new key that only its owner can read. A file that exists is kept as it is.
fn make_key(path: &Path) -> Result<()> {
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            note(format!("The key is the one in {path:?}."))
        }
        created => {
            let write =
                |mut file: File| writeln!(file, "{}", fresh_text()).and_then(|()| file.sync_all());
            created
                .and_then(write)
                .with_context(|| format!("cannot write the key file {path:?}"))?;
            note(format!("Wrote a new key to {path:?}. Keep it secret, and keep a copy."));
        }
    }
    Ok(())
}

/// The file's name without its extensions.
fn stem(path: &Path) -> String {
    let name = if is_compressed(path) { path.with_extension("") } else { path.to_owned() };
    name.file_stem().unwrap_or_default().to_string_lossy().into()
}
