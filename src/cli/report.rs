//! `scarpd model report`

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use scarp::decision::{PinnedPolicy, StoredModel};
use scarp::{Snapshot, SnapshotPredictor};
use scarpd_core::record::{Record, Schema};
use scarpd_core::runtime::Timestamp;
use scarpd_lab::assessment::{
    Assessor, Card, Costs, DataSource, Evidence, MIN_RECORDS, ModelReport, Pin, Privacy,
};
use scarpd_lab::dataset::infer::Hints;
use scarpd_lab::dataset::{Account, is_standard_stream};
use scarpd_lab::report;
use scarpd_lab::statement::Statement;
use serde::Serialize;

use super::apply::{AnswerOptions, open, protect};
use super::data::known_names;
use super::evaluate::file_hash;
use super::model_source::ModelChoice;
use super::reading::{Finished, Reading, side_output};
use super::source::SourceOptions;
use super::terminal::{note, table, warn};
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
#[command(
    mut_arg("path", |data| {
        data.long("data").required(false).value_name("FILE").display_order(0)
            .help("Records to apply the model to, best those that it has not learnt from")
    }),
    mut_group("SourceOptions", |options| options.requires("path")),
    mut_group("AnswerOptions", |options| options.requires("path"))
)]
pub struct Report {
    #[command(flatten)]
    data: Option<SourceOptions>,
    /// The field with the true label [default: record.label]
    #[arg(long, value_name = "L", requires = "path")]
    label: Option<String>,
    /// Compare the groups of these columns, beside those that the settings protect
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "path")]
    protected: Vec<String>,
    /// Find the cheapest threshold, if a false positive and a false negative cost this much
    #[arg(long, value_name = "FALSE_POSITIVE,FALSE_NEGATIVE", requires = "path")]
    costs: Option<Costs>,
    /// Earlier records, such as those learnt from, against which to measure how --data has shifted
    #[arg(long, value_name = "FILE", requires = "path")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    answering: AnswerOptions,
    /// Write the page, which holds no record
    #[arg(short, long, value_name = "FILE.html")]
    output: Option<PathBuf>,
    /// Print all the figures as JSON, instead of the summary
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a ModelReport<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    account: Option<Account>,
}

impl Report {
    pub fn run(self, choice: &ModelChoice, settings: Settings) -> Result<()> {
        let is_piped = self.output.as_deref().is_some_and(is_standard_stream);
        if is_piped && self.json {
            bail!(Invalid(
                "the page and --json cannot both go to standard output: give -o a file".into()
            ));
        }
        let inputs =
            self.data.iter().map(|data| &data.path).chain(&self.baseline).chain(&choice.snapshot);
        let page =
            side_output(self.output.as_deref(), &Vec::from_iter(inputs.map(PathBuf::as_path)))?;
        let stored = choice.stored(&settings)?;
        let policy = self.answering.policy(&settings, &stored);
        let pin = stored.pin.as_ref().map(approval).or(choice.pinned.then(Pin::default));
        let model = Card::new(&stored.snapshot, policy, self.answering.rules_only, pin);
        let privacy = Privacy::new(&stored.snapshot, statement(&settings, &stored.snapshot));
        let assessed = self.data.as_ref().map(|data| self.assess(data, settings.clone(), &stored));
        let (evidence, account) = assessed.transpose()?.unzip();
        let found = ModelReport::new(model, privacy, evidence);
        if let Some(page) = page {
            let name =
                choice.snapshot.as_deref().map_or(settings.kafka.application_id.clone(), file_name);
            page.finish(report::model(&name, &found).as_bytes())?;
        }
        let out = &mut io::stdout().lock();
        if self.json {
            writeln!(out, "{}", serde_json::to_string(&Json { report: &found, account })?)?;
        } else if !is_piped {
            let rows = found.summary.iter().map(|finding| {
                let mark = if finding.attention { " (!)" } else { "" };
                vec![format!("{}{mark}", finding.topic), finding.words.clone()]
            });
            writeln!(out, "{}", table(rows, 0..0))?;
            if self.output.is_none() {
                note("This is only the summary: -o FILE.html writes the whole report.");
            }
        }
        Ok(())
    }

    /// Applies the model to the data and the baseline. Also returns the data's account.
    fn assess(
        &self,
        data: &SourceOptions,
        mut settings: Settings,
        stored: &StoredModel,
    ) -> Result<(Evidence, Account)> {
        let snapshot = &stored.snapshot;
        let (mut file, schema) =
            open(data, (self.label.as_deref(), &[]), &mut settings, &[snapshot])?;
        if let Some(label) = self.label.as_ref().filter(|_| file.lacks(&settings.record.label)) {
            bail!(Invalid(format!("{}: no column holds the label {label:?}", file.name())));
        }
        protect(&mut file, &mut settings, &self.protected)?;
        let predictor = self.answering.predictor(&settings, stored, &schema)?;
        if predictor.positive().is_none() && (self.costs.is_some() || !self.protected.is_empty()) {
            bail!(Invalid(
                "--costs and --protected are about one label: name it with --positive".into()
            ));
        }
        let earlier = self.baseline.as_ref().map(|path| {
            let hints = Hints::default();
            let mut names = known_names(&settings, &hints);
            names.extend(snapshot.fields.iter().take(8).map(|field| field.name.as_str()));
            let file = data.open_other(path.clone(), file.format(), &names)?;
            anyhow::Ok((path, Reading::new(file, &settings, &schema)?))
        });
        let earlier = earlier.transpose()?;

        let mut reading = Reading::new(file, &settings, &schema)?;
        reading.reader.compare_spellings(snapshot);
        reading.reader.read_groups()?;
        let (assessor, read) = answer_all(reading, &predictor, &schema)?;
        let baseline = earlier.map(|(path, reading)| {
            let (assessor, read) = answer_all(reading, &predictor, &schema)?;
            anyhow::Ok((assessor.into_baseline(), source(path, &read)))
        });
        let (sample, baseline) = baseline.transpose()?.unzip();
        let assessment = assessor.finish(self.costs, sample.as_ref());
        if self.costs.is_some() && assessment.costs.is_none() {
            bail!(Invalid(format!(
                "--costs needs {MIN_RECORDS} answered records with a label, and {} has {}: name the \
                 label's column with --label",
                read.name, assessment.counts.labelled
            )));
        }
        if let unknown @ 1.. = assessment.counts.unknown_labels {
            warn(format!(
                "{unknown} records have a label that the model never learnt: check its spelling"
            ));
        }
        Ok((Evidence { data: source(&data.path, &read), baseline, assessment }, read.account))
    }
}

fn approval(pin: &PinnedPolicy) -> Pin {
    Pin {
        approver: pin.approver.clone(),
        time: Some(Timestamp::from_millis(pin.time).to_string()),
        policy: Some(pin.policy.clone()),
    }
}

fn answer_all<'a>(
    mut reading: Reading,
    predictor: &'a SnapshotPredictor,
    schema: &'a Schema,
) -> Result<(Assessor<'a>, Finished)> {
    let mut assessor = Assessor::new(predictor, schema, reading.reader.protected());
    let mut record = Record::default();
    while reading.next(&mut record)? {
        assessor.add(&record, reading.reader.groups());
    }
    let read = reading.finish()?;
    if let records @ ..MIN_RECORDS = read.account.rows.used {
        bail!(
            "{} has {records} records, and a report on fewer than {MIN_RECORDS} would tell about \
             each: give it more",
            read.name
        );
    }
    Ok((assessor, read))
}

/// A file's name without its folders, which mean nothing to a report's readers.
fn file_name(path: &Path) -> String {
    match path.file_name().filter(|_| !is_standard_stream(path)) {
        Some(name) => name.to_string_lossy().into(),
        None => "standard input".into(),
    }
}

fn source(path: &Path, read: &Finished) -> DataSource {
    DataSource {
        file: file_name(path),
        sha256: file_hash(path),
        rejected: read.account.rows.rejected,
    }
}

/// What these settings claim, if they have the model's perturbation and all of its fields.
fn statement(settings: &Settings, snapshot: &Snapshot) -> Option<Statement> {
    let statement = super::statement::of(settings.clone()).ok()?;
    let is_declared = |name: &String| statement.fields.iter().any(|field| field.name == *name);
    let fits = settings.perturb.describe() == snapshot.perturbation
        && snapshot.fields.iter().all(|field| is_declared(&field.name));
    fits.then_some(statement)
}
