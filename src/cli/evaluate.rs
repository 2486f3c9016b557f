//! `scarpd evaluate`

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use openssl::sha::Sha256;
use scarp::Direction;
use scarp::snapshot::SnapshotField;
use scarpd_core::record::{Field, FieldType, Record, Schema, Text, limits};
use scarpd_lab::assessment::{Costs, MIN_RECORDS};
use scarpd_lab::dataset::{Account, DataFile, Format, Rows};
use scarpd_lab::wording::{self, count};
use scarpd_lab::{
    Answered, Comparison, Evaluation, MAX_LABEL_DELAY, Repeatable, Trial, TrialSettings, report,
    tables, usual_synthesize,
};
use serde::Serialize;

use super::answers::{AnswerFile, AnswerRow, cell};
use super::comparison::print;
use super::data::{DataOptions, Prepared, Seed, known_names, trial_perturbation};
use super::reading::{Finished, Reading, refuse_to_overwrite, side_output};
use super::terminal::warn;
use crate::settings::{Invalid, Settings};

#[derive(clap::Args)]
pub struct Evaluate {
    #[command(flatten)]
    data: DataOptions,
    #[command(flatten)]
    seed: Seed,
    /// Train on DATA, then score this file without learning from it
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// The label that scores and thresholds are about [default: the rarer of two]
    #[arg(long, value_name = "L")]
    positive: Option<String>,
    /// Let each label arrive N records after its record
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=MAX_LABEL_DELAY))]
    label_delay: u64,
    /// Find the cheapest threshold, if a false positive and a false negative cost this much
    #[arg(long, value_name = "FALSE_POSITIVE,FALSE_NEGATIVE")]
    costs: Option<Costs>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    /// Also write a page with charts and all the rules
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Also write the final model, for `scarpd model --snapshot`
    #[arg(long, value_name = "FILE.json")]
    save_snapshot: Option<PathBuf>,
    /// Also write each record's answer and probabilities, as .csv or .jsonl
    #[arg(long, value_name = "FILE")]
    predictions: Option<PathBuf>,
}

#[derive(Serialize)]
struct Json<'a> {
    verdict: String,
    records: u64,
    rejected: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_records: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_rejected: Option<u64>,
    account: &'a Account,
    #[serde(skip_serializing_if = "Option::is_none")]
    test_account: Option<&'a Account>,
    #[serde(flatten)]
    comparison: &'a Comparison,
}

impl Evaluate {
    pub fn run(self, mut settings: Settings) -> Result<()> {
        let inputs: Vec<_> =
            [&self.data.source.path].into_iter().chain(&self.test).map(PathBuf::as_path).collect();
        let page = side_output(self.report.as_deref(), &inputs)?;
        let saved = side_output(self.save_snapshot.as_deref(), &inputs)?;
        let mut answers =
            self.predictions.as_deref().map(|path| create_answers(path, &inputs)).transpose()?;
        if let Some(label) = &self.positive {
            settings.record.positive = Some(Field::canonical(label).into());
        }
        let prepared = self.data.prepare(settings, true)?;
        self.data.too_few_persons(&prepared).into_iter().for_each(warn);
        let Prepared { settings, schema, file, .. } = prepared;
        let perturb = &settings.perturb;
        if self.seed.seed.is_some() && saved.is_some() && schema.perturbed().next().is_some() {
            let problem = "--seed makes the noise known, so a saved model would not be private: \
                           leave out --seed or --save-snapshot";
            return Err(Invalid(problem.into()).into());
        }
        let key = &self.seed.key(&self.data);
        let perturbation = schema
            .perturbed()
            .next()
            .is_some()
            .then(|| trial_perturbation(perturb, &schema, key))
            .transpose()?;
        if perturbation.is_some() {
            perturb.warnings(&schema).into_iter().for_each(warn);
        }
        let trial = TrialSettings {
            learner: settings.learner.clone(),
            positive: settings.record.positive.clone(),
            label_delay: self.label_delay,
            keep_newest: if page.is_some() { report::DOTS } else { 0 },
        };
        let test_file = self.open_test(&settings, file.format())?;
        let open = |file, perturbation| {
            labelled(file, &settings, &schema).map(|it| it.count_withheld(perturbation))
        };
        let training = open(file, perturbation.as_ref())?;
        // Under `synthesize` the model decides on the test file's raw values, so none is withheld.
        let in_test = perturbation.as_ref().filter(|_| !perturb.synthesizes());
        let testing = test_file.map(|file| open(file, in_test)).transpose()?;

        let mut evaluation =
            Evaluation::new(&schema, &trial, perturbation.clone()).map_err(Invalid)?;
        if perturbation.is_some() {
            // `synthesize` is left out of the comparison if it refuses the schema, as with too many
            // fields.
            let other = trial_perturbation(&usual_synthesize(perturb), &schema, key).ok();
            let other = other.filter(|_| !perturb.synthesizes());
            evaluation = evaluation.with_alternatives(&schema, &trial, other).map_err(Invalid)?;
        }
        // With a test file, `--predictions`, the costs and the groups get that file's answers, since
        // those are the ones scored.
        let threshold = settings.decide.as_ref().and_then(|decide| decide.threshold);
        let mut score = |evaluation: &mut Evaluation, mut reading: Reading, step| {
            reading.reader.read_groups()?;
            evaluation.break_down(reading.reader.protected(), threshold, self.costs);
            feed(evaluation, reading, &schema, step, answers.as_mut())
        };
        let (trained, tested) = match testing {
            Some(testing) => (
                feed(&mut evaluation, training, &schema, Trial::train, None)?,
                Some(score(&mut evaluation, testing, Trial::test as fn(&mut Trial, &[Record]))?),
            ),
            None => (score(&mut evaluation, training, Trial::train)?, None),
        };
        let mut comparison = evaluation.finish();
        check(&comparison, &settings)?;
        self.warn_of_gaps(&comparison, &settings, tested.as_ref().unwrap_or(&trained));
        let Fed { read: trained, kept: train, .. } = trained;
        let (tested, test) = tested.map(|Fed { read, kept, .. }| (read, kept)).unzip();
        let (train, test) = (&train, &test.unwrap_or_default());
        comparison.add_spread(&Repeatable {
            schema: &schema,
            trial: &trial,
            perturb,
            key,
            train,
            test,
        });

        let summary = self.summary(&settings, &schema, &trained, tested.as_ref(), &comparison);
        if let Some(page) = page {
            let from = report::Provenance {
                file: &trained.name,
                hash: file_hash(inputs[0]),
                summary: &summary,
            };
            page.finish(report::evaluation(from, &schema, &comparison).as_bytes())?;
        }
        answers.map(AnswerFile::finish).transpose()?;
        if let Some(saved) = saved {
            saved.finish(&serde_json::to_vec(&comparison.publishable().snapshot)?)?;
        }
        let out = &mut io::stdout().lock();
        if !self.json {
            return Ok(print(out, &trained.name, &summary, &comparison)?);
        }
        let test_account = tested.as_ref().map(|test| &test.account);
        let json = Json {
            verdict: tables::verdict(comparison.in_use()),
            records: trained.account.rows.used,
            rejected: trained.account.rows.rejected,
            test_records: test_account.map(|test| test.rows.used),
            test_rejected: test_account.map(|test| test.rows.rejected),
            account: &trained.account,
            test_account,
            comparison: &comparison,
        };
        Ok(writeln!(out, "{}", serde_json::to_string(&json)?)?)
    }

    /// Warns where the figures lack something that was asked for, or that decisions would show.
    fn warn_of_gaps(&self, comparison: &Comparison, settings: &Settings, scored: &Fed) {
        if comparison.in_use().positive.is_none() {
            if self.costs.is_some() || !settings.record.protected.is_empty() {
                warn("costs and results by group are about one label: name it with --positive");
            }
        } else if self.costs.is_some() && comparison.costs.is_none() {
            warn(format!(
                "there is no cheapest threshold, as that takes {MIN_RECORDS} scored records"
            ));
        }
        for field in comparison.publishable().snapshot.fields.iter().filter(|it| it.required) {
            if let Some((name, records @ 1..)) =
                scored.gaps.iter().find(|(name, _)| *name == field.name)
            {
                warn(format!(
                    "{name:?} is required, so the {} records that lack it would get a null decision; \
                     here they were answered and scored",
                    count(*records)
                ));
            }
        }
    }

    fn open_test(&self, settings: &Settings, fallback: Format) -> Result<Option<DataFile>> {
        let Some(path) = self.test.clone() else { return Ok(None) };
        let hints = self.data.columns.hints();
        Ok(Some(self.data.source.open_other(path, fallback, &known_names(settings, &hints))?))
    }

    /// What was run, in a few sentences.
    fn summary(
        &self,
        settings: &Settings,
        schema: &Schema,
        trained: &Finished,
        tested: Option<&Finished>,
        comparison: &Comparison,
    ) -> String {
        let Rows { used, skipped, rejected, .. } = trained.account.rows;
        let [records, skipped, rejected] = [used, skipped, rejected].map(count);
        let (learner, label) = (settings.learner.kind, &settings.record.label);
        let fields = schema.numbers().len() + schema.categories().len();
        let mut summary = format!(
            "{records} records, {rejected} rejected, {skipped} skipped. {learner} predicts {label} \
             from {fields} fields. "
        );
        let scored = count(comparison.original.scored);
        summary += &match tested {
            Some(test) => {
                format!("It was scored after training, on {scored} records of {}.", test.name)
            }
            None => format!(
                "Each of {scored} labelled records was predicted before it was learnt from."
            ),
        };
        if self.label_delay > 0 {
            summary += &format!(" Labels came {} records late.", count(self.label_delay));
        }
        if comparison.perturbed.is_some() {
            let names: Vec<_> = schema.perturbed().map(|(field, _)| field.name.as_str()).collect();
            summary += &format!(
                " Perturbed: {} ({}). The column \"decided\" is that model on the raw values.",
                names.join(", "),
                wording::method(&settings.perturb)
            );
            if settings.perturb.synthesizes() {
                summary += " Go by decided: the perturbed values were drawn with the label known.";
            }
        } else {
            summary += " The verdict is that of the model as it is published. The column \"original\" \
                        is the learner's own predictions, which also use the newest records and labels.";
        }
        summary += &policy_in_words(settings, comparison);
        if comparison.in_use().in_runs {
            summary += " The labels come in runs, so the published model is renewed only now and \
                        then, and its AUC compares records that the same snapshot answered.";
        }
        summary
    }
}

/// Says which fields the model keeps a direction in, requires, and never saw.
fn policy_in_words(settings: &Settings, comparison: &Comparison) -> String {
    let snapshot = &comparison.publishable().snapshot;
    let named = |is_wanted: fn(&SnapshotField) -> bool| {
        Vec::from_iter(snapshot.fields.iter().filter(|it| is_wanted(it)).map(|it| it.name.as_str()))
    };
    let score = format!("The score of {}", snapshot.positive.as_deref().unwrap_or("the label"));
    let lists = [
        (
            format!("{score} never falls with"),
            named(|it| it.monotone == Some(Direction::Increasing)),
        ),
        (
            format!("{score} never rises with"),
            named(|it| it.monotone == Some(Direction::Decreasing)),
        ),
        ("Required".into(), named(|it| it.required)),
        (
            "Protected, and not learnt from".into(),
            settings.record.protected.iter().map(|it| it.field.name.as_str()).collect(),
        ),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    let mut words: String =
        lists.map(|(title, names)| format!(" {title}: {}.", names.join(", "))).collect();
    let threshold = settings.decide.as_ref().and_then(|decide| decide.threshold);
    if let Some(threshold) =
        threshold.filter(|_| comparison.groups.is_some() || comparison.costs.is_some())
    {
        words +=
            &format!(" The costs and the results by group apply decide.threshold, {threshold}.");
    }
    words
}

fn create_answers(path: &Path, inputs: &[&Path]) -> Result<AnswerFile> {
    refuse_to_overwrite(path, inputs.iter().copied())?;
    let format = AnswerFile::format(path, ("--predictions", None))
        .map_err(|_| Invalid("--predictions takes a file that ends in .csv or .jsonl".into()))?;
    AnswerFile::create(path, format, Row::HEADER)
}

fn labelled(file: DataFile, settings: &Settings, schema: &Schema) -> Result<Reading> {
    let label = &settings.record.label;
    if file.lacks(label) {
        return Err(Invalid(format!("{}: no column holds the label {label:?}", file.name())).into());
    }
    Ok(Reading::new(file, settings, schema)?)
}

fn check(comparison: &Comparison, settings: &Settings) -> Result<()> {
    let outcome = comparison.publishable();
    if outcome.scored == 0 {
        bail!(
            "no record has a value for the label {:?}, so there is nothing to score",
            settings.record.label
        );
    }
    if let Some(label) =
        outcome.positive.as_ref().filter(|it| !outcome.confusion.labels.contains(it))
    {
        let problem = format!(
            "no record has the positive label {label:?}: check its spelling and letter case"
        );
        return Err(Invalid(problem).into());
    }
    outcome.warnings.iter().for_each(warn);
    if outcome.past_label_limit > 0 {
        let (records, most) = (count(outcome.past_label_limit), limits::LABELS);
        warn(format!(
            "{records} records were not learnt from, as their labels were new and rare, or beyond the {most} that a model holds"
        ));
    }
    if outcome.too_short {
        warn(
            "the last records were fewer than one window, so their sensitive numbers were left empty",
        );
    }
    if let unknown @ 1.. = outcome.unknown_labels {
        warn(format!(
            "{unknown} of the test file's labels never came in training: check their spelling"
        ));
    }
    Ok(())
}

/// Returns the SHA-256 of a regular file. A pipe cannot be read again.
pub fn file_hash(path: &Path) -> Option<String> {
    let mut file = path.is_file().then(|| File::open(path))?.ok().map(BufReader::new)?;
    let mut hasher = Sha256::new();
    while let bytes @ [_, ..] = file.fill_buf().ok()? {
        hasher.update(bytes);
        let length = bytes.len();
        file.consume(length);
    }
    Some(hasher.finish().iter().map(|byte| format!("{byte:02x}")).collect())
}

#[derive(Serialize)]
struct Row {
    /// The record's number, counted from 1 among the records that were used.
    record: u64,
    #[serde(flatten)]
    answer: Answered,
}

impl Row {
    const HEADER: [&str; 5] = ["record", "predicted", "score", "confidence", "actual"];
}

impl AnswerRow for Row {
    fn cells(&self) -> Vec<String> {
        let Answered { predicted, score, confidence, actual, .. } = &self.answer;
        vec![
            self.record.to_string(),
            cell(predicted.as_ref()),
            cell(*score),
            cell(*confidence),
            cell(actual.as_ref()),
        ]
    }
}

/// A file that has gone through the evaluation.
struct Fed {
    read: Finished,
    /// If the trial has noise, the records for repeating it: up to `Repeatable::MAX_RECORDS` plus
    /// one, which shows that there were too many.
    kept: Vec<Record>,
    /// Each number and category, with the count of the records that lack it.
    gaps: Vec<(String, u64)>,
}

/// Runs one file through the evaluation, and writes its answers if there is a file for them.
fn feed(
    evaluation: &mut Evaluation,
    mut reading: Reading,
    schema: &Schema,
    step: fn(&mut Trial, &[Record]),
    answers: Option<&mut AnswerFile>,
) -> Result<Fed> {
    let (mut kept, mut record) = (Vec::new(), 0);
    let room = if evaluation.has_noise() { Repeatable::MAX_RECORDS + 1 } else { 0 };
    let fields = || schema.fields().filter(|(field, _)| field.kind != FieldType::Id);
    let mut gaps = Vec::from_iter(fields().map(|(field, _)| (field.name.clone(), 0)));
    let next = |record: &mut Record, groups: &mut Vec<Option<Text>>| {
        if !reading.next(record)? {
            return anyhow::Ok(false);
        }
        if kept.len() < room {
            kept.push(record.clone());
        }
        for ((field, slot), (_, lacking)) in fields().zip(&mut gaps) {
            *lacking += u64::from(!record.has(field.kind, slot));
        }
        reading.reader.groups().clone_into(groups);
        Ok(true)
    };
    evaluation.run(
        next,
        step,
        answers.map(|file| {
            move |answer| {
                record += 1;
                Ok(file.write(&Row { record, answer })?)
            }
        }),
    )?;
    Ok(Fed { read: reading.finish()?, kept, gaps })
}
