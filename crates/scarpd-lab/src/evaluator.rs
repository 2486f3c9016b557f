//! Runs a trial's trainer, and scores its predictions.

mod frozen;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use compact_str::ToCompactString;
use indexmap::IndexMap;
use scarp::Model;
use scarp::metrics::{LabelOrder, Ranking};
use scarp::online::{Prediction, Workspace, stated};
use scarp::snapshot::ModelId;
use scarpd_core::record::{Record, Text};
use scarpd_core::roles::learn::{Guess, Step, Trainer, for_positive_label};
use serde::Serialize;
use serde_json::{Value, json};

use self::frozen::Frozen;
use super::assessment::Judged;
use super::scoreboard::Scoreboard;
use super::timeline::Timeline;
use super::{Confusion, Outcome, Threshold};

/// While equal labels come in runs, one snapshot keeps answering until the number of records learnt
/// has grown by the fraction `1 / SNAPSHOT_LIFE`.
const SNAPSHOT_LIFE: u64 = 8;

/// One record's answer, as `evaluate --predictions` writes it.
#[derive(Serialize)]
pub struct Answered {
    pub predicted: Option<Text>,
    pub score: Option<f64>,
    pub confidence: Option<f64>,
    pub probabilities: IndexMap<Text, f64>,
    pub actual: Option<Text>,
}

impl Answered {
    fn new(model: &Model, prediction: &Prediction, record: &Record) -> Self {
        let name = |id| model.labels()[id as usize].clone();
        let probabilities = prediction.probabilities.iter().map(|&(id, it)| (name(id), stated(it)));
        Self {
            predicted: prediction.label.map(name),
            score: model.score(prediction).map(stated),
            confidence: prediction.label.map(|_| stated(prediction.confidence)),
            probabilities: probabilities.collect(),
            actual: record.label.clone(),
        }
    }
}

pub struct Evaluator {
    trainer: Trainer,
    board: Scoreboard,
    /// The scores of the model as it would be published, if those were requested.
    published: Option<Scoreboard>,
    /// The settings of the perturbation, as a snapshot describes them. Null if there is none.
    perturbation: Value,
    /// The snapshot that makes the predictions on a holdout set, and while equal labels come in
    /// runs.
    frozen: Option<Frozen>,
    /// The order of the labels in training.
    order: LabelOrder,
    /// The timeline of the training, once a holdout has begun.
    training: Option<Timeline>,
    splits: u64,
    drifts: u64,
    keep_newest: usize,
    newest: VecDeque<Record>,
    /// The answers that nobody has taken yet, if they are wanted.
    pub answers: Option<Vec<Answered>>,
    /// The answers of [`decide`](Self::decide) that nobody has taken yet, if they are wanted. One is
    /// None if it had no score.
    pub decisions: Option<Vec<Option<Judged>>>,
    numbered: Record,
    work: Workspace,
}

impl Evaluator {
    /// With a `perturbation`, the answers that are kept are those of [`decide`](Self::decide).
    pub fn new(trainer: Trainer, keep_newest: usize, perturbation: Value) -> Self {
        Self {
            trainer,
            board: Scoreboard::default(),
            published: (!perturbation.is_null()).then(Scoreboard::default),
            perturbation,
            frozen: None,
            order: LabelOrder::default(),
            training: None,
            splits: 0,
            drifts: 0,
            keep_newest,
            newest: VecDeque::new(),
            answers: None,
            decisions: None,
            numbered: Record::default(),
            work: Workspace::default(),
        }
    }

    /// Makes [`decide`](Self::decide) score the published model even without a perturbation.
    pub fn score_published(&mut self) {
        self.published.get_or_insert_default();
    }

    pub fn is_in_holdout(&self) -> bool {
        self.training.is_some()
    }

    /// Predicts and scores the record, and learns from it unless a holdout has begun.
    pub fn see(&mut self, record: &Record) {
        let mut answers = self.answers.as_mut().filter(|_| self.perturbation.is_null());
        if self.training.is_some() {
            let model = self.trainer.model();
            let prediction = match self.frozen.as_ref().filter(|frozen| frozen.is_ordered) {
                Some(frozen) => &frozen.predict(&record.values),
                None => model.predict(&record.values, &mut self.work),
            };
            answers.iter_mut().for_each(|all| all.push(Answered::new(model, prediction, record)));
            return record
                .label
                .iter()
                .for_each(|label| self.board.add_unlearnt(model, prediction, label));
        }
        let step = self.trainer.record(record, None, |model, work| {
            answers
                .iter_mut()
                .for_each(|all| all.push(Answered::new(model, work.prediction(), record)));
        });
        self.count(step);
        self.keep(record);
    }

    /// The record's label is withheld until [`learn_label`](Self::learn_label) brings it.
    pub fn see_awaiting_label(&mut self, record: &Record, position: u64) {
        self.numbered.values.numbers.clone_from(&record.values.numbers);
        self.numbered.values.categories.clone_from(&record.values.categories);
        self.numbered.ids.clear();
        self.numbered.ids.push(Some(position.to_compact_string()));
        let mut answers = self.answers.as_mut().filter(|_| self.perturbation.is_null());
        let step = self.trainer.record(&self.numbered, None, |model, work| {
            answers
                .iter_mut()
                .for_each(|all| all.push(Answered::new(model, work.prediction(), record)));
        });
        self.count(step);
        self.keep(record);
    }

    pub fn learn_label(&mut self, position: u64, label: &str) {
        let step = self.trainer.label(&position.to_compact_string(), label, None);
        self.count(step);
    }

    /// Answers a raw record as the decide role would. Call it before the record is learnt.
    pub fn decide(&mut self, raw: &Record) {
        if self.published.is_some() && !self.is_in_holdout() {
            self.renew_snapshot();
            raw.label.iter().for_each(|label| self.order.add(label));
        }
        let (Some(board), model) = (&mut self.published, self.trainer.model()) else { return };
        let prediction = match &self.frozen {
            Some(frozen) => &frozen.predict(&raw.values),
            None => model.predict_as_published(&raw.values, &mut self.work),
        };
        let answers = self.answers.iter_mut().filter(|_| !self.perturbation.is_null());
        answers.for_each(|all| all.push(Answered::new(model, prediction, raw)));
        self.decisions.iter_mut().for_each(|all| all.push(judged(model, prediction, raw)));
        raw.label.iter().for_each(|label| board.add_unlearnt(model, prediction, label));
    }

    /// Whether `decisions` were about the commoner of two labels. Unless the positive label is
    /// named, they are about the one that came second, as the rarer is not known until the end.
    pub fn decisions_are_reversed(&self) -> bool {
        let model = self.trainer.model();
        model.named_positive().is_none()
            && model.two_labels().is_some_and(|[commoner, rarer]| rarer < commoner)
    }

    /// Decides which snapshot answers. Usually the model answers as if a snapshot were taken before
    /// each record. Where labels come in runs, such a fresh snapshot would know the current run,
    /// which a published one does not, so a real snapshot answers for a while. A stream that has
    /// had only one label so far may be in a run too. Monotone fields need a real snapshot as well,
    /// since only that always keeps their directions.
    fn renew_snapshot(&mut self) {
        let model = self.trainer.model();
        if self
            .frozen
            .as_ref()
            .is_some_and(|it| model.version() <= it.version + it.version / SNAPSHOT_LIFE)
        {
            return;
        }
        let may_be_in_run = self.order.comes_in_runs() || model.labels().len() < 2;
        let is_frozen = may_be_in_run || model.schema().has_directions();
        let next = is_frozen.then(|| Frozen::new(model, &self.perturbation));
        if std::mem::replace(&mut self.frozen, next).is_some() || is_frozen {
            self.published.iter_mut().for_each(Scoreboard::end_period);
        }
    }

    fn keep(&mut self, record: &Record) {
        if self.keep_newest > 0 && record.label.is_some() {
            if self.newest.len() == self.keep_newest {
                self.newest.pop_front();
            }
            self.newest.push_back(record.clone());
        }
    }

    fn count(&mut self, step: Step) {
        self.board.past_label_limit += u64::from(step.too_many_labels);
        if let Some(learnt) = step.learnt {
            self.board.add(learnt.scored, learnt.ranked, self.trainer.model());
            self.splits += u64::from(learnt.outcome.splits);
            self.drifts += u64::from(learnt.outcome.drifts);
        }
    }

    /// Ends the training. From here on the scores are those of the records that follow.
    pub fn begin_holdout(&mut self) {
        self.trainer.conclude();
        let labels = self.trainer.model().labels();
        let fresh =
            || Scoreboard { labels: labels.iter().cloned().collect(), ..Scoreboard::default() };
        let training = std::mem::replace(&mut self.board, fresh());
        self.board.past_label_limit = training.past_label_limit;
        self.training = Some(training.timeline);
        self.published = self.published.as_ref().map(|_| fresh());
        self.frozen = Some(Frozen::new(self.trainer.model(), &self.perturbation));
    }

    /// The outcome on the records that the model saw, and that of [`decide`](Self::decide).
    pub fn finish(mut self, spent: Duration, too_short: bool) -> (Outcome, Option<Outcome>) {
        let (model, newest) = (self.trainer.model(), Vec::from(self.newest));
        let is_holdout = self.training.is_some();
        if let Some(training) = self.training {
            self.board.timeline = training;
        }
        let id = ModelId { generation: 1, shard: 0, version: model.version() };
        let snapshot = model.snapshot(id, self.perturbation.clone(), Value::Null);
        let conditions = || snapshot.rules.iter().flat_map(|rule| &rule.when);
        let mut warnings = model.warnings();
        warnings.extend(self.order.is_sorted().then(|| SORTED.to_owned()));
        let outcome = |mut board: Scoreboard, in_runs: bool| {
            let ranking = for_positive_label(&board.ranking, model);
            let pooled = [&ranking.model, &ranking.rules].map(Ranking::auc);
            // A snapshot's scores are biased by the run of equal labels in which it was taken, so
            // the AUC compares only records that the same snapshot answered.
            let [auc, rules_auc] = match in_runs && pooled[0].is_some() {
                true => board.auc_within_periods(),
                false => pooled,
            };
            let is_ranked = !(in_runs && self.order.is_sorted());
            let labels = if board.labels.is_empty() {
                model.labels().to_vec()
            } else {
                Vec::from_iter(board.labels)
            };
            let scores = &board.scores;
            let unknown =
                labels.iter().filter(|label| is_holdout && model.label_id(label).is_none());
            Outcome {
                scored: scores.count(),
                accuracy: scores.accuracy(),
                kappa: scores.kappa(),
                majority_accuracy: scores.majority_accuracy(),
                rules_accuracy: scores.rules_accuracy(),
                positive: snapshot.positive.clone(),
                auc,
                rules_auc,
                average_precision: ranking.model.average_precision().filter(|_| is_ranked),
                log_loss: ranking.log_loss(),
                rules: snapshot.rules.len(),
                conditions_per_rule: conditions().count() as f64
                    / snapshot.rules.iter().filter(|it| !it.when.is_empty()).count().max(1) as f64,
                fields_in_use: BTreeSet::from_iter(conditions().map(|it| &it.field)).len(),
                splits: self.splits,
                drifts: self.drifts,
                seconds: spent.as_secs_f64(),
                confusion: Confusion::new(scores, &labels),
                thresholds: if is_ranked { Threshold::table(&ranking.model) } else { Vec::new() },
                ranking: ranking.model,
                past_label_limit: board.past_label_limit,
                unknown_labels: unknown.count(),
                in_runs,
                too_short,
                warnings: warnings.clone(),
                timeline: board.timeline.finish(model.size().rules),
                snapshot: snapshot.clone(),
                fields: Vec::new(),
                newest: Vec::new(),
            }
        };
        let fields = model.report_fields(newest.iter().rev().map(|record| &record.values));
        let mut own = Outcome { fields, newest, ..outcome(self.board, false) };
        let in_runs = self.order.comes_in_runs() && !is_holdout;
        let published = self.published.map(|board| outcome(board, in_runs));
        own.snapshot.scores = match (&published, self.perturbation.is_null()) {
            (Some(published), true) => summary(published),
            _ => summary(&own),
        };
        if let Some(published) = &published {
            own.snapshot.scores["decisions"] = summary(published);
        }
        (own, published)
    }
}

fn judged(model: &Model, prediction: &Prediction, record: &Record) -> Option<Judged> {
    let guess = Some(Guess::new(model, prediction)).filter(|guess| !guess.score.is_nan())?;
    let is_flagged = match model.named_positive() {
        Some(_) => guess.predicted == model.positive(),
        None => guess.score > 0.5,
    };
    let is_positive = record.label.as_ref().map(|it| guess.ranked(model, it, None).is_positive);
    Some(Judged { score: stated(guess.score.into()), is_flagged, is_positive })
}

const SORTED: &str = "the file is sorted by its label, so the model saw one label at a time and its \
    scores say little: shuffle the rows, unless records really come in this order";

/// An outcome as a snapshot's `scores`.
fn summary(outcome: &Outcome) -> Value {
    json!({
        "accuracy": outcome.accuracy,
        "rules_accuracy": outcome.rules_accuracy,
        "majority_accuracy": outcome.majority_accuracy,
        "kappa": outcome.kappa,
        "auc": outcome.auc,
        "average_precision": outcome.average_precision,
        "log_loss": outcome.log_loss,
    })
}
