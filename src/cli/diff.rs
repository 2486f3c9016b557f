//! `scarpd model diff`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use scarp::Snapshot;
use scarp::snapshot::{ModelId, Rule};
use scarpd_core::record::Record;
use scarpd_lab::review::{AnswerComparison, AnswerDiff, ModelScores, RuleDiff};
use scarpd_lab::wording::{count, decimals, percent};
use serde_json::json;

use super::apply::{AnswerOptions, open};
use super::model_source::ModelChoice;
use super::reading::Reading;
use super::source::SourceOptions;
use super::terminal::{heading, paragraph, table};
use crate::settings::{Invalid, Settings};

/// The most kinds of changed answer (from one label to another) in the table. `--json` has all.
const MAX_FLIPS_SHOWN: usize = 20;

#[derive(clap::Args)]
#[command(
    mut_arg("path", |data| {
        data.long("data").required(false).help("Also compare both models' answers to this data file")
    }),
    mut_group("SourceOptions", |options| options.requires("path")),
    mut_group("AnswerOptions", |options| options.requires("path"))
)]
pub struct Diff {
    /// The model before: a version, GENERATION:VERSION, pinned, newest, or a snapshot file
    #[arg(value_name = "A")]
    before: String,
    /// The model after, named in the same way
    #[arg(value_name = "B")]
    after: String,
    #[command(flatten)]
    data: Option<SourceOptions>,
    /// The field with the true label, to score both models on [default: record.label]
    #[arg(long, value_name = "L", requires = "path")]
    label: Option<String>,
    #[command(flatten)]
    answering: AnswerOptions,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

impl Diff {
    pub fn run(self, choice: &ModelChoice, mut settings: Settings) -> Result<()> {
        if choice.snapshot.is_some() || choice.version.is_some() || choice.pinned {
            bail!(Invalid(
                "A and B name the models: leave out --snapshot, --version and --pinned".into()
            ));
        }
        let find = |name: &str| {
            let found = named(name, choice).stored(&settings);
            found.with_context(|| format!("cannot find the model {name:?}"))
        };
        let stored = [find(&self.before)?, find(&self.after)?];
        let models = stored.each_ref().map(|it| it.snapshot.clone());
        let rules = RuleDiff::between(&models[0], &models[1]);
        let [a, b] = models.each_ref();
        let mut json = json!({ "a": a.model, "b": b.model, "rules": rules });
        let mut text = rules_in_words(&models, &rules);
        if let Some(data) = &self.data {
            let (file, schema) = open(data, (self.label.as_deref(), &[]), &mut settings, &[a, b])?;
            let predictor = |model| self.answering.predictor(&settings, model, &schema);
            let predictors = [predictor(&stored[0])?, predictor(&stored[1])?];
            let mut comparison = AnswerComparison::new(&predictors);
            let (mut reading, mut record) =
                (Reading::new(file, &settings, &schema)?, Record::default());
            models.iter().for_each(|model| reading.reader.compare_spellings(model));
            while reading.next(&mut record)? {
                comparison.add(reading.reader.line(), &record);
            }
            let (read, answers) = (reading.finish()?, comparison.finish());
            (json["answers"], json["account"]) = (json!(answers), json!(read.account));
            text = format!("{text}\n\n{}\n{}", heading(&read.name), answers_in_words(&answers));
        }
        if self.json {
            text = serde_json::to_string_pretty(&json)?;
        }
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

/// The model that an argument names. A file whose name looks like a version or a keyword must be
/// written as `./NAME`.
fn named(name: &str, flags: &ModelChoice) -> ModelChoice {
    let (flags, parts) = (flags.clone(), name.split_once(':'));
    match (name, name.parse(), parts.and_then(|(a, b)| a.parse().ok().zip(b.parse().ok()))) {
        ("newest", ..) => flags,
        ("pinned", ..) => ModelChoice { pinned: true, generation: None, ..flags },
        (_, Ok(version), _) => ModelChoice { version: Some(version), ..flags },
        (.., Some((generation, version))) => {
            ModelChoice { generation: Some(generation), version: Some(version), ..flags }
        }
        _ => ModelChoice {
            snapshot: Some(PathBuf::from(name)),
            shard: None,
            generation: None,
            ..flags
        },
    }
}

fn rules_in_words(models: &[Snapshot; 2], rules: &RuleDiff) -> String {
    let title = |name: &str, snapshot: &Snapshot| {
        let ModelId { generation, shard, version } = snapshot.model;
        let learner = &snapshot.learner;
        heading(&format!(
            "{name}: {learner}, shard {shard}, generation {generation}, version {version}"
        ))
        .to_string()
    };
    let RuleDiff { added, gone, changed, unchanged } = rules;
    let counts = format!(
        "Rules: {} added, {} gone, {} changed, {unchanged} unchanged.",
        added.len(),
        gone.len(),
        changed.len()
    );
    let mut parts = vec![title("A", &models[0]), title("B", &models[1]), paragraph(counts)];
    let row = |change: &str, rule: &Rule| {
        let (id, confidence) = (rule.id.to_string(), percent(Some(rule.confidence)));
        vec![change.to_owned(), rule.label.to_string(), id, confidence, rule.in_words()]
    };
    let mut rows =
        vec![["Change", "Label", "Rule", "Confidence", "When"].map(String::from).to_vec()];
    rows.extend(added.iter().map(|rule| row("added", rule)));
    rows.extend(gone.iter().map(|rule| row("gone", rule)));
    rows.extend(changed.iter().flat_map(|rule| [row("was", rule.before), row("now", rule.after)]));
    if rows.len() > 1 {
        parts.extend([String::new(), table(rows, 2..4)]);
    }
    parts.join("\n")
}

fn answers_in_words(answers: &AnswerDiff) -> String {
    let AnswerDiff { records, labelled, flipped, flips, a, b } = answers;
    let share = percent(Some(*flipped as f64 / *records as f64));
    let mut parts = vec![paragraph(format!(
        "{} of {} answers flip ({share}).",
        count(*flipped),
        count(*records)
    ))];
    if !flips.is_empty() {
        let header = ["A says", "B says", "Records", "A is right", "B is right", "First lines"];
        let rows = flips.iter().take(MAX_FLIPS_SHOWN).map(|flip| {
            let said = [flip.from, flip.to].map(|label| label.unwrap_or("no answer").to_owned());
            let right = [flip.a_right, flip.b_right]
                .map(|right| if *labelled > 0 { count(right) } else { "n/a".into() });
            let lines: Vec<_> = flip.first_lines.iter().take(5).map(u64::to_string).collect();
            [&said[..], &[count(flip.records)], &right, &[lines.join(", ")]].concat()
        });
        parts.push(table([header.map(String::from).to_vec()].into_iter().chain(rows), 2..5));
    }
    if flips.len() > MAX_FLIPS_SHOWN {
        parts.push(paragraph(format!("--json has all {} kinds of flip.", flips.len())));
    }
    if *labelled == 0 {
        parts.push(paragraph("No record has a label. To score both models, name it with --label."));
        return parts.join("\n\n");
    }
    let row = |name: &str, scores: &ModelScores| {
        vec![
            name.to_owned(),
            percent(scores.accuracy),
            decimals(scores.log_loss, 4),
            decimals(scores.auc, 3),
            decimals(scores.average_precision, 3),
            scores.positive.unwrap_or("n/a").to_owned(),
        ]
    };
    let scored = format!("On {} labelled records", count(*labelled));
    let header = [&scored, "Accuracy", "Log loss", "AUC", "Average precision", "Positive label"];
    parts.push(table([header.map(String::from).to_vec(), row("A", a), row("B", b)], 1..5));
    parts.join("\n\n")
}
