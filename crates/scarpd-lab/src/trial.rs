//! One learner over one stream, through the perturber and the trainer that the daemon runs.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use scarp::LearnerSettings;
use scarpd_core::perturb::{Perturbation, Perturber};
use scarpd_core::record::{Field, FieldType, Record, Schema, Text};
use scarpd_core::roles::learn::Trainer;
use scarpd_core::stage::LabelSettings;
use serde_json::Value;

use super::assessment::Judged;
use super::evaluator::Evaluator;
use super::{Answered, Outcome};

pub const MAX_LABEL_DELAY: u64 = 5_000_000;
/// More records than any perturbation window or batch holds back.
const HELD_BY_A_WINDOW: usize = 20_000;
/// The id by which a delayed label finds its record.
const POSITION: &str = "(position)";

#[derive(Clone, Default)]
pub struct TrialSettings {
    /// The learner's settings, which must have passed their check.
    pub learner: LearnerSettings,
    /// Each label arrives this many records after the record that it belongs to.
    pub label_delay: u64,
    /// How many records to keep for [`Outcome::newest`].
    pub keep_newest: usize,
    /// `record.positive`.
    pub positive: Option<String>,
}

/// Call [`train`](Self::train) for a stream, then perhaps [`test`](Self::test) for another.
pub struct Trial {
    perturbation: Option<Arc<Perturbation>>,
    perturber: Option<Perturber<()>>,
    evaluator: Evaluator,
    label_delay: u64,
    /// If set, the sensitive fields of this schema are dropped from each record.
    dropping: Option<Schema>,
    /// The delayed labels that have not yet arrived, each with its record's position in the stream.
    in_transit: VecDeque<(u64, Text)>,
    position: u64,
    copy: Record,
    too_short: bool,
    spent: Duration,
}

impl Trial {
    /// Without a perturbation, the learner sees the original values.
    pub fn new(
        schema: &Schema,
        settings: &TrialSettings,
        perturbation: Option<Arc<Perturbation>>,
    ) -> Result<Self, String> {
        let delayed = settings.label_delay > 0;
        let learnt = schema.fields().filter(|(field, _)| field.kind != FieldType::Id);
        let position = delayed.then(|| Field::new(POSITION, FieldType::Id));
        let schema = Schema::new(learnt.map(|(field, _)| field.clone()).chain(position).collect())?;
        let max_pending = settings.label_delay as usize + HELD_BY_A_WINDOW;
        let labels = delayed.then(|| LabelSettings { max_pending, ..LabelSettings::new(POSITION) });
        let trainer = Trainer::new(&settings.learner, labels.as_ref(), &schema)
            .with_positive(settings.positive.as_deref());
        let described = perturbation.as_ref().map_or(Value::Null, |it| it.settings().describe());
        Ok(Self {
            perturber: perturbation.clone().map(|shared| Perturber::new(shared, "training")),
            perturbation,
            evaluator: Evaluator::new(trainer, settings.keep_newest, described),
            label_delay: settings.label_delay,
            dropping: None,
            in_transit: VecDeque::new(),
            position: 0,
            copy: Record::default(),
            too_short: false,
            spent: Duration::ZERO,
        })
    }

    /// A trial that drops the sensitive numeric and categorical fields from every record.
    pub fn without_sensitive(schema: &Schema, settings: &TrialSettings) -> Result<Self, String> {
        Ok(Self { dropping: Some(schema.clone()), ..Self::new(schema, settings, None)? })
    }

    /// Also scores the model as it is published, which a trial with a perturbation always does.
    pub fn with_published(mut self) -> Self {
        self.evaluator.score_published();
        self
    }

    /// Predicts each record, scores the prediction, and then learns from the record.
    pub fn train(&mut self, records: &[Record]) {
        assert!(!self.evaluator.is_in_holdout(), "training is over once a test has begun");
        self.feed(records);
    }

    /// Ends the training, and scores these records instead, without learning from them.
    pub fn test(&mut self, records: &[Record]) {
        if !self.evaluator.is_in_holdout() {
            self.end_stream();
            self.label_delay = 0;
            self.perturber = self.perturbation.clone().map(|shared| Perturber::new(shared, "test"));
            self.evaluator.begin_holdout();
        }
        self.feed(records);
    }

    /// From now on, keeps each record's answer until [`take_answers`](Self::take_answers).
    pub fn keep_answers(&mut self) {
        self.evaluator.answers.get_or_insert_default();
    }

    pub fn take_answers(&mut self) -> impl Iterator<Item = Answered> {
        self.evaluator.answers.iter_mut().flat_map(|answers| answers.drain(..))
    }

    /// From now on, keeps the published model's answer to each raw record until
    /// [`take_decisions`](Self::take_decisions).
    pub(crate) fn keep_decisions(&mut self) {
        self.evaluator.decisions.get_or_insert_default();
    }

    pub(crate) fn take_decisions(&mut self) -> impl Iterator<Item = Option<Judged>> {
        self.evaluator.decisions.iter_mut().flat_map(|decisions| decisions.drain(..))
    }

    /// Ends the stream, and tells whether the decisions were about the other of two labels than the
    /// positive one.
    pub(crate) fn decisions_are_reversed(&mut self) -> bool {
        self.end_stream();
        self.evaluator.decisions_are_reversed()
    }

    /// The outcome on the records as the learner saw them and, if it was scored, that of the
    /// published model on the raw records.
    pub fn finish(mut self) -> (Outcome, Option<Outcome>) {
        self.end_stream();
        self.evaluator.finish(self.spent, self.too_short)
    }

    fn feed(&mut self, records: &[Record]) {
        let start = Instant::now();
        let mut rest = Record::default();
        for mut record in records {
            if let Some(schema) = &self.dropping {
                rest.clone_from(record);
                rest.drop_sensitive(schema);
                record = &rest;
            }
            self.evaluator.decide(record);
            if self.perturber.is_none() && self.label_delay == 0 {
                self.evaluator.see(record);
            } else {
                self.pass_on(record);
            }
        }
        self.spent += start.elapsed();
    }

    fn pass_on(&mut self, record: &Record) {
        if let Some(label) = record.label.as_ref().filter(|_| self.label_delay > 0) {
            self.in_transit.push_back((self.position, label.clone()));
        }
        match &mut self.perturber {
            Some(perturber) => {
                // No learner reads ids, so they are copied only if the privacy budget is kept per
                // person.
                if self.perturbation.as_ref().is_some_and(|it| it.schema().person().is_some()) {
                    self.copy.ids.clone_from(&record.ids);
                }
                self.copy.values.numbers.clone_from(&record.values.numbers);
                self.copy.values.categories.clone_from(&record.values.categories);
                self.copy.label.clone_from(&record.label);
                perturber.push(&mut self.copy, self.position as i64, ());
                self.take_released();
            }
            None => self.evaluator.see_awaiting_label(record, self.position),
        }
        // As in the daemon, a label does not wait for its record's window.
        self.deliver_labels(self.position.checked_sub(self.label_delay));
        self.position += 1;
    }

    fn take_released(&mut self) {
        while let Some((released, position, ())) = self.perturber.as_mut().and_then(Perturber::pop)
        {
            if self.label_delay == 0 {
                self.evaluator.see(released.record());
            } else {
                self.evaluator.see_awaiting_label(released.record(), position as u64);
            }
        }
    }

    fn deliver_labels(&mut self, up_to: Option<u64>) {
        while let Some((position, label)) = self.in_transit.front()
            && Some(*position) <= up_to
        {
            self.evaluator.learn_label(*position, label);
            self.in_transit.pop_front();
        }
    }

    fn end_stream(&mut self) {
        let start = Instant::now();
        self.too_short |= self.perturber.as_mut().is_some_and(|perturber| !perturber.finish());
        self.take_released();
        self.deliver_labels(Some(u64::MAX));
        self.spent += start.elapsed();
    }
}
