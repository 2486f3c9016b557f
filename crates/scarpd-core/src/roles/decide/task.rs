//! The decide role's tasks: a raw partition gives decisions, and a labels partition scores them.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::models::ModelStore;
use super::scores::{Guesses, Observation, Scoreboard, ShardQuality};
use super::wait::{Learning, Wait};
use super::watch::{Figures, Sighting, Watch};
use super::{DecideReport, Decider, DecisionModel, ShardModels};
use crate::runtime::progress::Progress;
use crate::runtime::task::{CommitContext, OpenContext, Task, TaskFactory};
use crate::runtime::{Event, Fault, Lookup, Partition, Report, Timestamp, Topic};
use crate::stage::{LabelReader, Message, Outbox, Plan, SourceOffsets};

/// Without a model, a new task searches this many offsets of its backlog for a label to wait for.
const LOOKAHEAD: i64 = 100_000;

pub struct DecideFactory {
    plan: Arc<Plan>,
    pub models: Arc<ModelStore>,
    /// The state that a shard's tasks share, for each shard. Each task holds a clone of its `Arc`.
    shards: Vec<Arc<SharedByShard>>,
    watch: Arc<Mutex<Watch>>,
}

struct SharedByShard {
    scoreboard: Mutex<Scoreboard>,
    /// The offset after the last label seen in each partition: see [`Learning::labelled`].
    labelled: Mutex<SourceOffsets>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl DecideFactory {
    pub fn new(plan: &Arc<Plan>) -> Self {
        let shared = |_| {
            let scoreboard = Scoreboard::new(plan).into();
            Arc::new(SharedByShard { scoreboard, labelled: Mutex::default() })
        };
        Self {
            plan: plan.clone(),
            models: Arc::new(ModelStore::new(plan.clone())),
            shards: (0..plan.learner.shards).map(shared).collect(),
            watch: Arc::new(Watch::new(&plan.schema, &plan.record.protected).into()),
        }
    }

    /// The figures of this instance's recent decisions, on the topic and over HTTP together.
    pub fn figures(&self) -> Figures {
        lock(&self.watch).figures()
    }

    /// Adds decisions that no task has made to the [`figures`](Self::figures).
    pub fn add_sightings(&self, sightings: impl Iterator<Item = Sighting>) {
        let mut watch = lock(&self.watch);
        sightings.for_each(|sighting| watch.add(sighting));
    }

    /// The scores of a shard's decisions. They are empty while this instance has no task of the
    /// shard, so that it does not report stale scores beside the current owner's.
    pub fn quality(&self, shard: u32) -> ShardQuality {
        let shared = &self.shards[shard as usize];
        if Arc::strong_count(shared) == 1 {
            return ShardQuality::default();
        }
        lock(&shared.scoreboard).quality()
    }
}

impl TaskFactory for DecideFactory {
    fn open(&self, context: OpenContext) -> Result<Box<dyn Task>, Fault> {
        let OpenContext { partition, bounds, progress, now, lookup, observe, .. } = context;
        // No record may be decided before the pins are known.
        if self.models.get(0).is_none() {
            self.follow(lookup, observe)?;
        }
        let (shard, backlog) =
            (self.plan.shard_of(partition.index) as u32, progress.offset..bounds.end);
        let mut task = DecideTask {
            partition,
            shard,
            models: self.models.clone(),
            decider: Decider::new(self.plan.clone()),
            labels: self.plan.labels.clone().map(|labels| LabelReader::new(&self.plan, labels)),
            wait: Wait::new(&self.plan, partition, progress.metadata.wait, now),
            progress,
            shared: self.shards[shard as usize].clone(),
            watch: self.watch.clone(),
            observations: Vec::new(),
            read_times: Vec::new(),
        };
        task.look_ahead(lookup, backlog)?;
        task.progress.metadata.labelled_until.inspect(|&next| task.note_label(next));
        Ok(Box::new(task))
    }

    fn follow(&self, lookup: &mut dyn Lookup, observe: &mut dyn FnMut(Event)) -> Result<(), Fault> {
        self.models.refresh(lookup, observe)
    }
}

struct DecideTask {
    partition: Partition,
    shard: u32,
    models: Arc<ModelStore>,
    decider: Decider,
    labels: Option<LabelReader>,
    wait: Wait,
    progress: Progress,
    shared: Arc<SharedByShard>,
    watch: Arc<Mutex<Watch>>,
    /// Decisions and labels since the last commit. They are added to the scoreboard only after the
    /// next commit, so that no decision is scored twice.
    observations: Vec<Observation>,
    /// For each decision since the last commit, the time at which its record was read.
    read_times: Vec<Timestamp>,
}

impl DecideTask {
    /// Finds the backlog's last label, so that the unlabelled records before it wait for the first
    /// model too.
    fn look_ahead(&mut self, lookup: &mut dyn Lookup, backlog: Range<i64>) -> Result<(), Fault> {
        let (models, _) = self.models.with_read_until(self.shard);
        let is_known = !lock(&self.shared.labelled).is_empty();
        if backlog.is_empty() || is_known || !self.wait.lacks_first_model(&models) {
            return Ok(());
        }
        let end = lookup.stable_bounds(self.partition)?.end.min(backlog.start + LOOKAHEAD);
        // Errors are ignored, since this read only helps to decide whether to wait. An error such
        // as a missing schema recurs when the worker reaches that message, after deciding the
        // earlier ones.
        _ = lookup.read(self.partition, backlog.start..end, &mut |message| {
            let has_label = match &mut self.labels {
                Some(labels) if message.partition.topic == Topic::Labels => labels
                    .read(message)
                    .is_ok_and(|(id, label)| label.is_some() && labels.samples(&id)),
                _ => self.decider.decode(message).is_some_and(|record| record.label.is_some()),
            };
            if has_label {
                self.note_label(message.offset + 1);
            }
            ControlFlow::Continue(())
        });
        Ok(())
    }

    /// Records that this partition has a label. `next` is the offset after the label's message.
    fn note_label(&self, next: i64) {
        let mut labelled = lock(&self.shared.labelled);
        if !labelled.reaches(self.partition, next) {
            labelled.set(self.partition, next);
        }
    }

    fn read_backfill(&mut self, message: &Message) {
        let Some(has_label) = self.decider.decode(message).map(|it| it.label.is_some()) else {
            return;
        };
        if has_label {
            self.note_label(message.offset + 1);
        }
        if has_label || self.labels.is_some() {
            self.wait.note_backfill(message.offset);
        }
    }

    fn read_late_label(&mut self, message: &Message) {
        if let Some(labels) = &mut self.labels
            && let Ok((id, label)) = labels.read(message)
            && labels.samples(&id)
        {
            if label.is_some() {
                self.note_label(message.offset + 1);
            }
            self.observations.push(Observation::LateLabel { id, label });
        }
    }

    /// Rechecks whether the next record must wait.
    fn update_wait(&mut self, models: &ShardModels, learnt: &SourceOffsets, now: Timestamp) {
        let labelled = &lock(&self.shared.labelled);
        self.wait.update(&Learning { models, learnt, labelled }, now);
    }

    /// Decides a record that is not backfill, unless it must wait for the learner.
    fn read_live(&mut self, message: &Message, now: Timestamp, outbox: &mut Outbox) {
        let (models, learnt) = self.models.with_read_until(self.shard);
        // This record's label may be the first, which starts the wait for a model. Once there is a
        // model the check is skipped, to avoid decoding each record twice.
        if models.used.is_err()
            && self.decider.decode(message).is_some_and(|record| record.label.is_some())
        {
            self.note_label(message.offset + 1);
        }
        self.update_wait(&models, &learnt, now);
        if self.wait.reason().is_some() {
            return;
        }
        let Some(decided) = self.decider.decide_message(message, &models, outbox) else { return };
        self.read_times.push(now);
        // A model is not scored on a record that it may have learnt, which would inflate its
        // scores.
        let is_new_to = |model: &&Arc<DecisionModel>| {
            !model.read_until.reaches(message.partition, message.offset + 1)
        };
        let guesses = || Guesses {
            answers: [
                models.used.as_ref().ok().filter(is_new_to).and_then(|_| decided.guess_of_used()),
                models.newest.as_ref().filter(is_new_to).and_then(|_| decided.guess_of_newest()),
            ],
            groups: decided.groups.clone(),
        };
        let record = decided.record;
        if let Some(label) = record.label.clone() {
            self.observations.push(Observation::Labelled { guesses: guesses(), label });
        } else if let Some(id) = self.labels.as_ref().and_then(|labels| labels.id_of(record))
            && self.labels.as_ref().is_some_and(|labels| labels.samples(id))
        {
            self.observations.push(Observation::Decided { id: id.into(), guesses: guesses() });
        }
    }
}

impl Task for DecideTask {
    fn next_offset(&self) -> i64 {
        self.progress.offset
    }

    fn process(&mut self, message: &Message, now: Timestamp, outbox: &mut Outbox) {
        self.advance_to(message.offset);
        match message.partition.topic {
            Topic::Labels => self.read_late_label(message),
            _ if message.is_backfill() => self.read_backfill(message),
            _ => self.read_live(message, now, outbox),
        }
        self.advance_to(message.offset + 1);
    }

    fn advance_to(&mut self, offset: i64) {
        if self.wait.reason().is_none() {
            self.progress.offset = self.progress.offset.max(offset);
        }
    }

    fn waits_for(&self) -> Option<&'static str> {
        self.wait.reason()
    }

    fn prepare_commit(&mut self, context: CommitContext) -> Result<Progress, Fault> {
        if self.wait.reason().is_some() {
            let (models, learnt) = self.models.with_read_until(self.shard);
            self.update_wait(&models, &learnt, context.now);
        }
        let metadata = &mut self.progress.metadata;
        if self.partition.topic == Topic::Raw {
            (metadata.pins, metadata.wait) = (self.models.trusted_pins(), self.wait.state());
        }
        metadata.labelled_until = lock(&self.shared.labelled).get(self.partition);
        Ok(self.progress.clone())
    }

    fn report(&mut self, now: Timestamp) -> Option<Report> {
        let (mut scoreboard, mut watch) = (lock(&self.shared.scoreboard), lock(&self.watch));
        self.decider.take_sightings().for_each(|sighting| watch.add(sighting));
        self.observations.drain(..).for_each(|observation| scoreboard.add(observation, &mut watch));
        Some(Box::new(DecideReport {
            latencies: self.read_times.drain(..).map(|read| now.since(read)).collect(),
        }))
    }
}
