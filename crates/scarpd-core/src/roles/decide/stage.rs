//! Turns a raw record and a published model into a decision, both for the decisions topic and for
//! `POST /predict`.
//!
//! Any part of a decision can reveal raw values, so none of it may reach another topic.

use std::sync::Arc;

use scarp::Answer;
use scarp::decision::{Decision, NamedModel, Shadow, Why};

use super::ShardModels;
use super::model::Guess;
use super::watch::{Groups, Sighting};
use crate::record::json::{Members, write_integer};
use crate::record::{Decoded, FieldType, Grouping, Record, RecordSettings};
use crate::stage::{Intake, Message, Outbox, Plan, Timestamp, Topic};

/// Decodes raw records, as the perturb role does, and writes their decisions.
pub struct Decider {
    plan: Arc<Plan>,
    intake: Intake,
    /// If some field is protected: a second decoder, which reads those fields alone.
    protected: Option<(Grouping, Intake)>,
    ids: Members,
    /// The index of `record.key_field` among a record's ids.
    key_slot: Option<usize>,
    /// Whether the last record had a malformed sensitive value.
    is_malformed: bool,
    /// What the decisions so far add to the [`Figures`](super::Figures).
    sightings: Vec<Sighting>,
}

/// A record that has just been decided.
pub struct Decided<'a> {
    pub record: &'a Record,
    pub groups: &'a Groups,
    answer: Answer<'a>,
    models: &'a ShardModels,
    /// The newest model's answer, if it is known already, as under `decide.shadow`.
    newest: Option<Option<Guess>>,
}

impl Decided<'_> {
    pub(super) fn guess_of_used(&self) -> Option<Guess> {
        self.models.used.as_ref().ok()?.guess_of(&self.answer)
    }

    pub(super) fn guess_of_newest(&self) -> Option<Guess> {
        let work_out = || self.models.guess_of_newest(&self.record.values, &self.answer);
        self.newest.clone().unwrap_or_else(work_out)
    }
}

impl Decider {
    pub fn new(plan: Arc<Plan>) -> Self {
        let key_field = plan.record.key_field.as_deref().and_then(|name| plan.schema.find(name));
        // Decode strictly here; `judge` handles malformed sensitive values. A record that has only
        // sensitive fields then gets a decision, though the perturb role would not publish it.
        let strict = RecordSettings { hides_faults: false, ..plan.record.clone() };
        let grouping = Grouping::new(&plan.record).expect("the plan has passed the same check");
        let (settings, schema) = grouping.layout();
        let protected = (!grouping.fields().is_empty()).then(|| Intake::new(settings, schema));
        Self {
            intake: Intake::new(&strict, &plan.schema),
            protected: protected.map(|intake| (grouping, intake)),
            ids: Members::new(&plan.schema, |field| field.kind == FieldType::Id),
            key_slot: key_field.map(|(_, slot)| slot),
            is_malformed: false,
            sightings: Vec::new(),
            plan,
        }
    }

    /// Decodes a message. Under `synthesize`, the perturb role accepts a record with a malformed
    /// sensitive value, since a dead letter would disclose the fault. Such a record is accepted
    /// here too, and gets a null decision.
    fn judge(&mut self, message: &Message) -> Decoded {
        let decoded = self.intake.judge(message);
        let is_hidden = |name: &str| self.plan.schema.perturbed().any(|(it, _)| it.name == name);
        self.is_malformed = self.plan.record.hides_faults
            && matches!(&decoded, Decoded::Rejected(fault) if fault.field.as_deref().is_some_and(is_hidden));
        if self.is_malformed { Decoded::Accepted } else { decoded }
    }

    /// The message's record, unless it is rejected or skipped.
    pub(super) fn decode(&mut self, message: &Message) -> Option<&Record> {
        (self.judge(message) == Decoded::Accepted).then_some(&self.intake.record)
    }

    /// Appends the message's decision to the outbox. A message that is backfill, rejected or
    /// skipped gets no decision. Its dead letter, if it is due one, comes from the perturb role.
    pub fn decide_message<'a>(
        &'a mut self,
        message: &Message,
        models: &'a ShardModels,
        outbox: &mut Outbox,
    ) -> Option<Decided<'a>> {
        if message.is_backfill() || self.judge(message) != Decoded::Accepted {
            return None;
        }
        let (answer, newest) = self.answer(message, models);
        let (record, partition) = (&self.intake.record, message.partition.index);
        let id = self.key_slot.and_then(|slot| record.ids[slot].as_ref());
        let key = id.map(|id| id.as_bytes()).or(message.key.filter(|_| self.plan.record.keep_key));
        outbox.note_origin(message.time);
        outbox.push(
            Topic::Decisions,
            key.is_none().then_some(partition),
            key,
            message.headers,
            |out| {
                out.extend_from_slice(b"{\"source\":{\"partition\":");
                write_integer(out, partition);
                out.extend_from_slice(b",\"offset\":");
                write_integer(out, message.offset);
                out.extend_from_slice(b"},");
                self.write_from_time_on(message.time, (&answer, &newest), models, out);
            },
        );
        let groups = &self.sightings.last()?.groups;
        Some(Decided { record, groups, answer, models, newest })
    }

    /// Appends the decision for one record of a request to `out`, if the record is accepted.
    pub fn decide_request(
        &mut self,
        json: &[u8],
        now: Timestamp,
        models: &ShardModels,
        out: &mut Vec<u8>,
    ) -> Decoded {
        let message = &Message::new(Topic::Raw.partition(0), 0, Some(json));
        let decoded = self.judge(message);
        if decoded == Decoded::Accepted {
            let (answer, newest) = self.answer(message, models);
            out.push(b'{');
            self.write_from_time_on(Some(now), (&answer, &newest), models, out);
        }
        decoded
    }

    /// One sighting for each decision since the last call. The caller adds them to the watch once
    /// the decisions are committed or answered, and otherwise drops them.
    pub fn take_sightings(&mut self) -> impl Iterator<Item = Sighting> {
        self.sightings.drain(..)
    }

    /// Answers the message that was just accepted, and notes its sighting. The second value is
    /// [`Decided::newest`].
    fn answer<'a>(
        &mut self,
        message: &Message,
        models: &'a ShardModels,
    ) -> (Answer<'a>, Option<Option<Guess>>) {
        let (values, used) = (&self.intake.record.values, models.used.as_ref().ok());
        let asked = used.filter(|_| !self.is_malformed);
        let answer = asked.map(|model| model.predictor.predict(values)).unwrap_or_default();
        let newest = match self.is_malformed {
            true => Some(None),
            false => self.plan.decide.shadow.then(|| models.guess_of_newest(values, &answer)),
        };
        let groups = self.protected.as_mut().map_or_else(Groups::default, |(grouping, intake)| {
            let is_read = intake.judge(message) == Decoded::Accepted;
            grouping.groups(is_read.then_some(&intake.record)).collect()
        });
        let positive = used.and_then(|model| model.policy.positive.as_deref());
        self.sightings.push(Sighting::new(&answer, positive, groups));
        (answer, newest)
    }

    /// Appends the decision's members from `time` on, and its closing brace.
    fn write_from_time_on(
        &self,
        time: Option<Timestamp>,
        (answer, newest): (&Answer, &Option<Option<Guess>>),
        models: &ShardModels,
        out: &mut Vec<u8>,
    ) {
        let record = &self.intake.record;
        out.extend_from_slice(b"\"time\":");
        match time.filter(|_| self.plan.record.keep_time) {
            Some(time) => write_integer(out, time.as_millis()),
            None => out.extend_from_slice(b"null"),
        }
        out.extend_from_slice(b",\"ids\":{");
        self.ids.write(record, out);
        out.push(b'}');

        let actual = record.label.as_deref();
        let mut decision = match &models.used {
            Ok(used) => Decision {
                model: Some(NamedModel { id: used.id, pinned: Some(used.pinned) }),
                ..Decision::new(answer, actual, used.id)
            },
            Err(why) => Decision {
                answer,
                actual,
                model: None,
                shadow: None,
                why: Some(Why::NoModel(*why)),
            },
        };
        if self.is_malformed {
            decision.why = Some(Why::MalformedField);
        }
        decision.shadow = self.plan.decide.shadow.then(|| {
            let scored = newest.iter().flatten().find_map(|guess| guess.score.as_ref());
            let score = scored.map(|(_, score)| *score);
            models.newest.as_ref().map(|newest| Shadow { score, model: newest.id })
        });
        decision.write_members(out);
        out.push(b'}');
    }
}
