//! `scarpd model predict`

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;
use scarp::decision::{Decision, PinnedPolicy, Shadow, StoredModel};
use scarp::metrics::Ranking;
use scarp::snapshot::in_words;
use scarp::{Answer, By};
use scarpd_core::record::Record;
use scarpd_lab::dataset::Format;
use scarpd_lab::wording::{count, percent};
use serde::Serialize;

use super::account::JsonAccount;
use super::answers::{AnswerFile, AnswerRow, cell};
use super::apply::{AnswerOptions, SHOWN_COPY, open};
use super::model_source::ModelChoice;
use super::reading::{Reading, refuse_to_overwrite};
use super::source::SourceOptions;
use super::terminal::{note, warn};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Predict {
    #[command(flatten)]
    source: SourceOptions,
    /// The field with the true label, to show and score beside each answer
    #[arg(long, value_name = "L")]
    label: Option<String>,
    /// Show these fields beside each answer
    #[arg(long = "id", value_name = "A,B", value_delimiter = ',')]
    ids: Vec<String>,
    #[command(flatten)]
    answering: AnswerOptions,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "-")]
    output: PathBuf,
    /// csv or jsonl [default: by the extension; jsonl on standard output]
    #[arg(long, value_name = "FORMAT", hide_possible_values = true)]
    output_format: Option<Format>,
    #[command(flatten)]
    account: JsonAccount,
}

#[derive(Serialize)]
struct Row<'a> {
    line: u64,
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    ids: IndexMap<&'a str, Option<&'a str>>,
    #[serde(flatten)]
    decision: Decision<'a>,
}

impl Predict {
    pub fn run(self, mut settings: Settings, choice: &ModelChoice) -> Result<()> {
        let model = choice.stored(&settings)?;
        let snapshot = &model.snapshot;
        let has_shadow = settings.decide.as_ref().is_some_and(|decide| decide.shadow);
        let newest = has_shadow.then(|| self.newest(&model, choice, &settings)).flatten();
        let snapshots = Vec::from_iter([&model].into_iter().chain(&newest).map(|it| &it.snapshot));
        refuse_to_overwrite(&self.output, [self.source.path.as_path()])?;
        let format = AnswerFile::format(&self.output, ("--output-format", self.output_format))?;
        let (file, schema) =
            open(&self.source, (self.label.as_deref(), &self.ids), &mut settings, &snapshots)?;
        let predictor = self.answering.predictor(&settings, &model, &schema)?;
        let shadow = newest.as_ref().map(|newest| {
            Ok::<_, anyhow::Error>((
                newest.snapshot.model,
                self.answering.predictor(&settings, newest, &schema)?,
            ))
        });
        let shadow = shadow.transpose()?;
        if schema.perturbed().next().is_some() || snapshot.perturbation["method"].is_string() {
            warn(
                "each answer's reason reveals the range that the record's values lie in: if those values are raw, protect the answers as you do the data",
            );
        }

        let mut reading = Reading::new(file, &settings, &schema)?;
        reading.reader.compare_spellings(snapshot);
        let shown = || {
            let ids = schema.ids().iter().enumerate().filter(|(_, field)| !field.sensitive);
            ids.map(|(slot, field)| (slot, field.name.trim_end_matches(SHOWN_COPY)))
        };
        let header =
            ["line"].into_iter().chain(shown().map(|(_, name)| name)).chain(ANSWER_COLUMNS);
        let mut output = AnswerFile::create(&self.output, format, header)?;
        let (mut record, mut ranking) = (Record::default(), Ranking::default());
        let (mut labelled, mut correct, mut unanswered) = (0, 0, 0);
        while reading.next(&mut record)? {
            let (answer, actual) = (predictor.predict(&record.values), record.label.as_deref());
            let shadow = has_shadow.then(|| {
                shadow
                    .as_ref()
                    .map(|(model, it)| Shadow { score: it.score(&record.values), model: *model })
            });
            let row = Row {
                line: reading.reader.line(),
                ids: shown().map(|(slot, name)| (name, record.ids[slot].as_deref())).collect(),
                decision: Decision { shadow, ..Decision::new(&answer, actual, snapshot.model) },
            };
            unanswered += u64::from(!answer.missing.is_empty());
            if let Some((label, actual)) = answer.label.zip(actual) {
                labelled += 1;
                correct += u64::from(label == actual);
            }
            if let Some((score, actual)) = answer.score.zip(actual) {
                ranking.add(score, Some(actual) == predictor.positive());
            }
            output.write(&row)?;
        }
        let read = reading.finish()?;
        output.finish()?;
        self.account.print(&read.account, Some(&self.output))?;
        if unanswered > 0 {
            warn(format!(
                "{} records have no answer, as they lack a field that the model requires: `missing` names it",
                count(unanswered)
            ));
        }
        if labelled > 0 {
            let share = percent(Some(correct as f64 / labelled as f64));
            let auc = ranking.auc().map(|auc| format!(" The AUC is {auc:.3}.")).unwrap_or_default();
            note(format!(
                "{share} of {} labelled records were predicted right.{auc}",
                count(labelled)
            ));
        }
        Ok(())
    }

    /// For `decide.shadow`: the shard's newest snapshot, under the same positive label as `model`.
    /// A model from a file has none beside it.
    fn newest(
        &self,
        model: &StoredModel,
        choice: &ModelChoice,
        settings: &Settings,
    ) -> Option<StoredModel> {
        choice.snapshot.is_none().then_some(())?;
        let choice =
            ModelChoice { version: None, generation: None, pinned: false, ..choice.clone() };
        let found = choice
            .one(settings)
            .inspect_err(|why| warn(format!("there is no shadow score: {why:#}")));
        let mut policy = self.answering.policy(settings, model);
        policy.positive = policy.positive.or(model.snapshot.positive.clone());
        let pin = Some(PinnedPolicy { policy, approver: None, time: 0 });
        Some(StoredModel { snapshot: found.ok()?.1, pin })
    }
}

/// New columns go at the end, since programs may read these by their positions.
const ANSWER_COLUMNS: [&str; 12] = [
    "predicted",
    "confidence",
    "by",
    "rule",
    "reason",
    "actual",
    "score",
    "factors",
    "threshold",
    "principal_reasons",
    "unfamiliar",
    "missing",
];

impl AnswerRow for Row<'_> {
    fn cells(&self) -> Vec<String> {
        let Answer { label, score, confidence, by, rule, reason, explanation, .. } =
            self.decision.answer;
        let Answer { threshold, principal_reasons, unfamiliar, missing, .. } = self.decision.answer;
        let principal = principal_reasons.iter().map(|reason| {
            let code = reason.code.map(|code| format!("{code} ")).unwrap_or_default();
            format!("{code}{} {}", reason.field, reason.effect)
        });
        let conditions: Vec<_> =
            reason.iter().map(|condition| scarp::snapshot::Condition::clone(condition)).collect();
        let factors: Vec<_> =
            explanation.factors.iter().map(|it| format!("{} {:+}", it.field, it.effect)).collect();
        // No condition reads as "always", which is wrong for a reason that is left empty.
        let has_reason = !conditions.is_empty() || *by == Some(By::Rule);
        let answer = [
            cell(*label),
            cell(confidence.map(|share| format!("{share:.4}"))),
            cell(by.map(By::as_str)),
            cell(*rule),
            cell(rule.filter(|_| has_reason).map(|_| in_words(&conditions))),
            cell(self.decision.actual),
            cell(*score),
            factors.join("; "),
            cell(*threshold),
            Vec::from_iter(principal).join("; "),
            unfamiliar.join("; "),
            missing.join("; "),
        ];
        [self.line.to_string()]
            .into_iter()
            .chain(self.ids.values().copied().map(cell))
            .chain(answer)
            .collect()
    }
}
