//! Turns the batches of one sealed partition into privacy records with synthetic sensitive values.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::store::place;
use super::{SynthesisReport, SynthesisStore, journal};
use crate::perturb::{DrawKey, PersonKey, Perturbation, SpentWindow, Unopened};
use crate::record::{Field, Record, Schema, without_member};
use crate::stage::join::{Arrival, JoinStep};
use crate::stage::privacy::{Envelope, LateMessage, PrivacyWriter};
use crate::stage::sealed::{Entry, SealedSettings, read_batch};
use crate::stage::{Message, Outbox, Plan};

/// Where the noisy counts of a batch's windows come from.
pub enum Measuring<'a> {
    /// The batch is new, so noisy counts are taken when a window fills.
    Fresh,
    /// The batch was read before, so its noisy counts are taken from the front of this journal.
    Replay(&'a mut VecDeque<journal::Entry>),
}

/// The state that is derived from a batch's settings and its encryption key.
struct Context {
    /// The batch's settings as JSON.
    settings: Vec<u8>,
    fingerprint: String,
    key: DrawKey,
    writer: PrivacyWriter,
    /// The index of `labels.id` among a record's ids.
    late_slot: Option<usize>,
    run: Option<String>,
}

/// A batch's settings without `run`, which differs for each input partition.
fn without_run(json: &[u8]) -> Cow<'_, [u8]> {
    let shorter = str::from_utf8(json).ok().and_then(|json| without_member(json, &["run".into()]));
    shorter.map_or(json.into(), |json| json.into_bytes().into())
}

pub struct SynthesizeStage {
    /// Only the secret keys in this are used.
    perturbation: Arc<Perturbation>,
    shard: i32,
    application: String,
    /// The shard's name in the derivation of `DrawKey`, so that each shard has its own keys.
    stream: String,
    store: SynthesisStore,
    context: Option<Context>,
    published: u64,
    foreign: u64,
    /// For each input partition with output since the last commit: the name of the current pass
    /// over it, and the offset of its last message. The key's `bool` is true for the labels topic.
    pub(super) newly_published: BTreeMap<(bool, i32), (String, i64)>,
}

impl SynthesizeStage {
    pub fn new(
        perturbation: Arc<Perturbation>,
        plan: &Plan,
        shard: i32,
        store: SynthesisStore,
    ) -> Self {
        let (application, stream) =
            (plan.application.clone(), format!("{}/{shard}", plan.raw_topic));
        Self {
            perturbation,
            shard,
            application,
            stream,
            store,
            context: None,
            published: 0,
            foreign: 0,
            newly_published: BTreeMap::new(),
        }
    }

    /// Processes one encrypted batch. Without an outbox nothing is published or reported. A message
    /// that this application did not write is skipped, and so is a record that was read before.
    /// After an error, nothing has changed.
    ///
    /// If a window filled, returns the index of the record that filled it and the window's noisy
    /// counts. The caller must commit them before reading another batch, whose synthetic values may
    /// depend on them.
    pub fn read(
        &mut self,
        message: &Message,
        mut measuring: Measuring,
        mut outbox: Option<&mut Outbox>,
    ) -> Result<Option<(usize, SpentWindow)>, Unopened> {
        let (mut measured, mut is_foreign, mut last) = (None, true, None);
        for (position, entry) in self.open(message)?.into_iter().enumerate() {
            let context = self.context.as_ref().expect("opening a batch sets it");
            if !self.store.note_read(&entry, context.run.as_deref()) {
                continue;
            }
            is_foreign = false;
            last = (!matches!(entry, Entry::Forwarded(_))).then(|| place(&entry));
            let mut batch = Batch { store: &mut self.store, context, shard: self.shard };
            match entry {
                Entry::Record { envelope, record, person, is_redacted } => {
                    batch.record(&envelope, record, person, is_redacted, outbox.as_deref_mut());
                    self.published += u64::from(outbox.is_some());
                }
                Entry::Late(late) => batch.late(&late, false, outbox.as_deref_mut()),
                Entry::Forwarded(late) => batch.late(&late, true, outbox.as_deref_mut()),
            }
            match &mut measuring {
                Measuring::Replay(journal) => self.replay(journal, (message.offset, position)),
                Measuring::Fresh => {
                    // A batch gives at most one set of noisy counts: no window is counted while
                    // earlier counts are pending, and they stay pending for at least a batch's
                    // length.
                    let spent = self.store.synthesis.measure(&context.key);
                    measured = spent.map(|spent| (position, spent)).or(measured);
                }
            }
        }
        if let Measuring::Replay(journal) = measuring {
            self.replay(journal, (message.offset, usize::MAX));
        }
        if let Some((partition, offset)) = last.filter(|_| outbox.is_some())
            && let Some(run) = self.context.as_ref().and_then(|context| context.run.clone())
        {
            self.newly_published.insert(partition, (run, offset));
        }
        self.foreign += u64::from(is_foreign && outbox.is_some());
        Ok(measured)
    }

    /// Counts a message that another application has sealed with its own key.
    pub fn count_foreign(&mut self) {
        self.foreign += 1;
    }

    /// Decrypts a batch, switches to its settings, and returns its entries. Another application's
    /// batch gives no entries.
    fn open(&mut self, message: &Message) -> Result<Vec<Entry<Record>>, Unopened> {
        let keys = self.perturbation.keys().expect("synthesize needs a key");
        let (batch, secret) = match keys.open(message.value.unwrap_or_default()) {
            Err(Unopened::Foreign) => return Ok(Vec::new()),
            opened => opened?,
        };
        let (json, mut entries) = read_batch(&batch).ok_or(Unopened::Damaged)?;
        let is_same = |it: &Context| it.settings == json && it.fingerprint == secret.fingerprint();
        if !self.context.as_ref().is_some_and(is_same) {
            let settings: SealedSettings =
                serde_json::from_slice(json).map_err(|_| Unopened::Damaged)?;
            // A duplicate of a batch that was already read must not restore that batch's old
            // settings.
            let is_copy = !entries
                .last()
                .is_some_and(|last| self.store.has_not_read(last, settings.run.as_deref()));
            if is_copy || settings.application.as_ref().is_some_and(|it| *it != self.application) {
                return Ok(Vec::new());
            }
            let (run, fingerprint) = (settings.run.clone(), secret.fingerprint().to_owned());
            let is_adopted = |it: &Context| {
                without_run(&it.settings) == without_run(json) && it.fingerprint == fingerprint
            };
            // `adopt` re-encodes every waiting record, so call it only if the settings or key
            // changed.
            if let Some(context) = self.context.as_mut().filter(|it| is_adopted(it)) {
                (context.settings, context.run) = (json.to_vec(), run);
            } else {
                let (writer, late_slot) =
                    adopt(settings, &mut self.store).ok_or(Unopened::Damaged)?;
                let (settings, key) = (json.to_vec(), DrawKey::for_shard(secret, &self.stream));
                self.context = Some(Context { settings, fingerprint, key, writer, late_slot, run });
            }
        }
        if self.context.as_ref().is_some_and(|context| context.run.is_none()) {
            entries.iter_mut().for_each(respell);
        }
        Ok(entries)
    }

    /// Applies the journal's noisy counts up to `place`: a batch's offset, and an index in that
    /// batch.
    fn replay(&mut self, journal: &mut VecDeque<journal::Entry>, place: (i64, usize)) {
        while journal.front().is_some_and(|entry| (entry.offset, entry.position) <= place)
            && let Some(entry) = journal.pop_front()
        {
            entry.windows.iter().for_each(|spent| self.store.synthesis.replay(spent));
            // An older release formed windows differently, so the open windows may hold records
            // that it has already measured.
            if entry.is_older && journal.front().is_none_or(|next| !next.is_older) {
                self.store.synthesis.drop_windows();
            }
        }
    }

    pub fn store(&self) -> &SynthesisStore {
        &self.store
    }

    /// The number of records whose values wait for a label.
    pub fn waiting(&self) -> usize {
        self.store.waiting.as_ref().map_or(0, |join| join.pending().0)
    }

    pub fn report(&mut self) -> SynthesisReport {
        SynthesisReport {
            published: std::mem::take(&mut self.published),
            foreign: std::mem::take(&mut self.foreign),
            progress: self.store.synthesis.progress(),
        }
    }
}

/// Converts the store to a batch's settings. Returns a privacy topic writer for those settings, and
/// the index of `labels.id` among a record's ids.
fn adopt(
    settings: SealedSettings,
    store: &mut SynthesisStore,
) -> Option<(PrivacyWriter, Option<usize>)> {
    let SealedSettings { fields, person, key_field, labels, budget, .. } = settings;
    let schema = Schema::new(fields).and_then(|it| it.with_person(person.as_deref())).ok()?;
    if store.synthesis.adopt(&schema, budget) {
        let admissions = store.waiting.iter_mut().flat_map(|join| join.notes_mut());
        admissions.for_each(|is_admitted| *is_admitted = false);
    }
    if let Some(labels) = &labels {
        store.waiting = Some(store.waiting.take().unwrap_or_default().adopt(labels, &schema));
    }
    let late_id = labels.as_ref().map(|labels| labels.id.as_str());
    let writer = PrivacyWriter::new(&schema, key_field.as_deref(), late_id);
    Some((writer, labels.map(|labels| labels.slot(&schema))))
}

/// Gives the label and the categorical values of an entry in format 1 their canonical spelling.
fn respell(entry: &mut Entry<Record>) {
    let (categories, label) = match entry {
        Entry::Record { record, .. } => (&mut record.values.categories[..], &mut record.label),
        Entry::Late(late) | Entry::Forwarded(late) => (&mut [][..], &mut late.label),
    };
    for text in categories.iter_mut().chain([label]).flatten() {
        *text = Field::canonical(text).into();
    }
}

struct Batch<'a> {
    store: &'a mut SynthesisStore,
    context: &'a Context,
    shard: i32,
}

impl Batch<'_> {
    /// Publishes one record. If it has no label, its sensitive fields are published as null, and
    /// under `[labels]` its raw values are kept until the label comes.
    fn record(
        &mut self,
        envelope: &Envelope,
        mut record: Record,
        person: Option<PersonKey>,
        is_redacted: bool,
        outbox: Option<&mut Outbox>,
    ) {
        let (SynthesisStore { synthesis, waiting, .. }, Context { key, writer, late_slot, .. }) =
            (&mut *self.store, self.context);
        let id = late_slot.and_then(|slot| record.ids[slot].as_deref());
        let can_be_measured = !is_redacted && (record.label.is_some() || id.is_some());
        let is_admitted = can_be_measured && synthesis.admit(person, key);
        let early = waiting.as_mut().zip(id).and_then(|(join, id)| {
            join.rename(envelope.previous_id.as_deref(), id);
            join.record(&record, is_admitted, None, &mut JoinStep::default())
        });
        let label = record.label.clone().or(early).filter(|_| !is_redacted);
        let coordinates = [0, envelope.source.partition.into(), envelope.source.offset];
        let perturbed =
            synthesis.perturb(&mut record, label.as_deref(), is_admitted, (key, coordinates));
        outbox
            .into_iter()
            .for_each(|outbox| writer.record(self.shard, envelope, perturbed, outbox));
    }

    /// Publishes a late label or a withdrawal. If the label's record is waiting, the label is
    /// published with synthetic values for that record's sensitive fields.
    fn late(&mut self, late: &LateMessage, is_forwarded: bool, outbox: Option<&mut Outbox>) {
        let (SynthesisStore { synthesis, waiting, .. }, Context { key, writer, .. }) =
            (&mut *self.store, self.context);
        let arrival = waiting.as_mut().and_then(|join| {
            join.rename(late.previous_id.as_deref(), &late.id);
            match &late.label {
                _ if is_forwarded && !join.holds(&late.id) => None,
                Some(label) => join.label(&late.id, label, None, &mut JoinStep::default()),
                None => {
                    join.withdraw(&late.id);
                    None
                }
            }
        });
        let drawn = arrival.map(|Arrival { values, note: is_admitted }| {
            let coordinates = [1, late.source.partition.into(), late.source.offset];
            let record = &mut Record { values, ..Record::default() };
            synthesis.perturb(record, late.label.as_deref(), is_admitted, (key, coordinates))
        });
        let write = if is_forwarded { PrivacyWriter::forwarded } else { PrivacyWriter::late };
        outbox.into_iter().for_each(|outbox| write(writer, self.shard, late, drawn, outbox));
    }
}
