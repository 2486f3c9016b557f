//! `scarpd model`

use std::io::Write;

use anyhow::Result;
use scarp::Snapshot;
use scarp::decision::StoredModel;
use scarp::snapshot::ModelId;
use scarpd_core::roles::decide::pins::Action;
use scarpd_core::runtime::Published;
use scarpd_lab::tables;
use scarpd_lab::wording::{count, decimals, percent};
use serde_json::Value;

use super::approve::{Approval, Pin, history};
use super::diff::Diff;
use super::export::export;
use super::model_source::ModelChoice;
use super::policy_words;
use super::predict::Predict;
use super::report::Report;
use super::terminal::{heading, paragraph, table};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Model {
    #[command(subcommand)]
    what: What,
    #[command(flatten)]
    choice: ModelChoice,
}

#[derive(clap::Subcommand)]
enum What {
    /// List the newest snapshots
    List {
        /// How many
        #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
    /// Print a snapshot's rules in words
    Show {
        /// Print the snapshot itself, which --snapshot can read
        #[arg(long)]
        json: bool,
    },
    /// Apply a snapshot to a file, with a reason for each answer
    Predict(Predict),
    /// Compare the rules of two models and, on a file, their answers
    Diff(Diff),
    /// Write a report for a model's reviewers: its ranking, its effects and its results by group
    Report(Report),
    /// Print the rules as one SQL query for PostgreSQL, DuckDB or SQLite
    Export {
        /// The language
        #[arg(long, value_name = "FORMAT", default_value = "sql", value_parser = ["sql"])]
        format: String,
        /// The table that the query reads, which has a column for each field
        #[arg(long, value_name = "NAME", default_value = "records")]
        table: String,
    },
    /// Make decisions use one model and threshold, until another pin, an unpin or a rollback
    Pin(Pin),
    /// Let decisions follow the newest snapshot again
    Unpin(Approval),
    /// Go back to the model and threshold that were pinned before
    Rollback(Approval),
    /// List every pin, unpin and rollback, with its time, threshold, approver and note
    History {
        /// Print JSON instead of a table
        #[arg(long)]
        json: bool,
    },
}

impl Model {
    pub fn run(self, settings: Settings) -> Result<()> {
        let (choice, stored) = (&self.choice, || self.choice.stored(&settings));
        let text = match self.what {
            What::List { limit } => list(&choice.list(&settings, limit as usize)?),
            What::Show { json: true } => stored()?.to_json(),
            What::Show { json: false } => show(&stored()?),
            What::Export { table, .. } => export(stored()?, &table, &settings)?,
            What::Predict(predict) => return predict.run(settings, choice),
            What::Report(report) => return report.run(choice, settings),
            What::Diff(diff) => return diff.run(choice, settings),
            What::Pin(pin) => return pin.run(choice, &settings),
            What::Unpin(approval) => return approval.run(Action::Unpin, choice, &settings),
            What::Rollback(approval) => return approval.run(Action::Rollback, choice, &settings),
            What::History { json } => return history(choice, &settings, json),
        };
        Ok(writeln!(std::io::stdout(), "{text}")?)
    }
}

fn list(found: &[Published]) -> String {
    let header = ["Published", "Learner", "Shard", "Generation", "Version", "Rules", "Accuracy"];
    let rows = found.iter().map(|(time, snapshot)| {
        vec![
            time.map_or("n/a".into(), |time| time.to_string()),
            snapshot.learner.clone(),
            snapshot.model.shard.to_string(),
            snapshot.model.generation.to_string(),
            snapshot.model.version.to_string(),
            snapshot.rules.len().saturating_add(snapshot.rules_left_out).to_string(),
            percent(snapshot.scores["accuracy"].as_f64()),
        ]
    });
    table([header.map(String::from).to_vec()].into_iter().chain(rows), 2..7)
}

/// The scores of the decisions come first, as those are what users of the model get.
fn scores(snapshot: &Snapshot) -> Vec<String> {
    let in_words = |scores: &Value| {
        let score = |name: &str| scores[name].as_f64();
        let ranking = snapshot.positive.as_ref().zip(score("auc")).map(|(label, auc)| {
            let precision = decimals(score("average_precision"), 3);
            format!(" For {label}: AUC {auc:.3}, average precision {precision}.")
        });
        let loss = score("log_loss").map(|loss| format!(" Log loss {loss:.4}."));
        Some(format!(
            "Accuracy {}, rules alone {}, majority baseline {}, kappa {}.{}{}",
            percent(Some(score("accuracy")?)),
            percent(score("rules_accuracy")),
            percent(score("majority_accuracy")),
            decimals(score("kappa"), 2),
            ranking.unwrap_or_default(),
            loss.unwrap_or_default(),
        ))
    };
    let decisions = match in_words(&snapshot.scores["decisions"]) {
        Some(words) if snapshot.perturbation.is_null() => {
            return vec![format!("As published: {words}")];
        }
        Some(words) => Some(format!("Decisions on raw records: {words}")),
        None => snapshot.is_synthetic().then(|| {
            "Decisions on raw records: their scores are the ones to go by. They never leave the \
             decide role, which exports them as scarpd_decision_auc and \
             scarpd_decision_accuracy_ratio on /metrics."
                .to_owned()
        }),
    };
    let source = match snapshot.is_synthetic() {
        true => {
            "Predictions on synthetic records, whose sensitive values are drawn with the label \
             known, or null if it comes late"
        }
        false => "The learner's predictions",
    };
    let predictions = in_words(&snapshot.scores).unwrap_or("none has been scored yet.".into());
    decisions.into_iter().chain([format!("{source}: {predictions}")]).collect()
}

fn show(model: &StoredModel) -> String {
    let snapshot = &model.snapshot;
    let ModelId { generation, shard, version } = snapshot.model;
    let (learner, learnt) = (&snapshot.learner, count(version));
    let title =
        format!("{learner}, shard {shard}, generation {generation}: {learnt} records learnt");
    let mut parts = vec![heading(&title).to_string()];
    parts.extend(scores(snapshot).into_iter().map(paragraph));
    parts.extend(policy_words::of_model(model).into_iter().map(paragraph));
    let rows = tables::rules(snapshot);
    let figures = 0..rows[0].len() - 2;
    parts.extend([
        String::new(),
        table(rows, figures),
        String::new(),
        paragraph(tables::rule_notes(snapshot)),
    ]);
    if snapshot.rules_left_out > 0 {
        parts.push(paragraph(format!("{} more rules did not fit.", snapshot.rules_left_out)));
    }
    parts.join("\n")
}
