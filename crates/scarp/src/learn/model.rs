//! A learner with its vocabulary: the one type that the rest of scarpd learns through.

use std::sync::OnceLock;

use serde_json::Value;

use super::directions::Directions;
use super::factors::{Explanation, contrast, ranked};
use super::labels::{Admission, Labels, Relabelling};
use super::learner::{Answering, Learner, Size, Timing};
use super::parameters::Parameters;
use super::profile::Profile;
use super::reference::Reference;
use super::scratch::Scratch;
use super::settings::{LearnerKind, LearnerSettings};
use super::stored::{RestoreError, Section, SectionReader, SectionWriter};
use super::vocabulary::{Encoder, RowBuffer, Vocabulary};
use super::{format1, kinds, published};
use crate::model::{
    Condition, LabelId, LearnOutcome, ModelId, Prediction, Snapshot, SnapshotExperts,
};
use crate::record::{Field, Schema, Text, Values};

const SECTION: Section = Section { name: "model", version: 1 };
const REFERENCE: Section = Section { name: "reference", version: 1 };

/// An online model, with all that a stream processor needs: late labels, explanations, snapshots
/// and checkpoints. [`Classifier`](crate::Classifier) is the simpler way to use one.
///
/// Every [`Values`] that it is given must have the layout of the model's schema.
pub struct Model {
    parameters: Parameters,
    version: u64,
    labels: Labels,
    pub(super) vocabulary: Vocabulary,
    pub(super) reference: Reference,
    pub(super) profile: Profile,
    learner: Box<dyn Learner>,
    pub(super) encoder: Encoder,
    schema: Schema,
    /// The label that the setting `record.positive` names.
    named_positive: Option<Text>,
    /// The size of the rule set, cached. It is recounted on first use after the rules change.
    size: OnceLock<Size>,
}

/// A prediction and its intermediate results. Each caller keeps one, and uses it with one model.
#[derive(Default)]
pub struct Workspace {
    pub(super) row: RowBuffer,
    prediction: Prediction,
    /// The index of the rule that gave `prediction`. It is valid until a record is learnt.
    place: Option<usize>,
    scratch: Scratch,
    /// Whether every expert was asked for `prediction`, as learning needs.
    is_live: bool,
}

impl Workspace {
    pub fn prediction(&self) -> &Prediction {
        &self.prediction
    }

    /// The index of the prediction's rule. It is valid while [`Model::revision`] stays the same.
    pub fn place(&self) -> Option<usize> {
        self.place
    }
}

impl Model {
    /// The settings must have passed [`LearnerSettings::check`].
    pub fn new(settings: &LearnerSettings, schema: &Schema) -> Self {
        Self::assemble(settings, schema, Vocabulary::default(), kinds::create(settings))
            .expect("an empty vocabulary fits every schema")
    }

    fn assemble(
        settings: &LearnerSettings,
        schema: &Schema,
        vocabulary: Vocabulary,
        mut learner: Box<dyn Learner>,
    ) -> Result<Self, RestoreError> {
        let paper = settings.kind == LearnerKind::ScarpPaper;
        let encoder = Encoder::new(&vocabulary, schema, !paper).map_err(RestoreError::Mismatch)?;
        for known in vocabulary.numbers.iter().filter(|_| paper) {
            if schema.find(&known.name).is_some_and(|(field, _)| field.range != known.range) {
                return Err(RestoreError::Mismatch(format!(
                    "the field {:?} now has another range",
                    known.name
                )));
            }
        }
        learner.widen(&vocabulary);
        Ok(Self {
            parameters: Parameters::new(settings, &learner.parameters()),
            version: 0,
            labels: Labels::default(),
            vocabulary,
            reference: Reference::default(),
            profile: Profile::default(),
            learner,
            encoder,
            schema: schema.clone(),
            named_positive: None,
            size: OnceLock::new(),
        })
    }

    /// Names the label that scores are about. Unless a field is monotone, it changes nothing that
    /// the model learns or saves.
    pub fn set_positive(&mut self, label: Option<&str>) {
        self.named_positive = label.map(|label| Field::canonical(label).into());
        self.steer();
    }

    /// What the monotone fields ask of the model. None without such a field or a positive label.
    fn directions(&self) -> Option<Directions> {
        self.schema.has_directions().then_some(())?;
        let numbers = self.encoder.number_slots().map(|slot| self.schema.numbers()[slot].monotone);
        Some(Directions {
            positive: self.labels.place(self.positive()?)?,
            numbers: numbers.collect(),
        })
    }

    fn steer(&mut self) {
        if self.schema.has_directions() {
            self.learner.steer(self.directions());
        }
    }

    pub fn named_positive(&self) -> Option<&Text> {
        self.named_positive.as_ref()
    }

    /// The label that scores are about: the one named by `set_positive`, once it has been learnt.
    /// If none is named, it is the rarer of [`two_labels`](Self::two_labels).
    pub fn positive(&self) -> Option<LabelId> {
        match &self.named_positive {
            Some(label) => self.label_id(label).filter(|&id| self.labels.place(id).is_some()),
            None => self.two_labels().map(|[_, rarer]| rarer),
        }
    }

    /// The commoner and the rarer label of a binary stream. Very rare further labels are ignored.
    pub fn two_labels(&self) -> Option<[LabelId; 2]> {
        self.labels.pair()
    }

    /// The prediction's probability of the positive label, if there is a prediction and such a label.
    pub fn score(&self, prediction: &Prediction) -> Option<f64> {
        prediction.label.and(self.positive()).map(|label| prediction.probability(label))
    }

    pub fn label_id(&self, label: &str) -> Option<LabelId> {
        self.labels.id(label)
    }

    pub fn predict<'w>(&self, values: &Values, work: &'w mut Workspace) -> &'w Prediction {
        self.answer(values, Answering::Live, work)
    }

    /// Answers without the experts that a snapshot leaves out. That gives the probabilities of a
    /// snapshot taken now, unless its list of rules answers alone.
    pub fn predict_as_published<'w>(
        &self,
        values: &Values,
        work: &'w mut Workspace,
    ) -> &'w Prediction {
        self.answer(values, Answering::AsPublished, work)
    }

    fn answer<'w>(
        &self,
        values: &Values,
        answering: Answering,
        work: &'w mut Workspace,
    ) -> &'w Prediction {
        self.encoder.encode(&self.vocabulary, values, &mut work.row);
        self.answer_row(answering, work)
    }

    /// Answers the row that is in `work`.
    pub(super) fn answer_row<'w>(
        &self,
        answering: Answering,
        work: &'w mut Workspace,
    ) -> &'w Prediction {
        work.prediction.clear();
        work.is_live = answering == Answering::Live;
        work.place = self.learner.predict(
            work.row.row(),
            answering,
            &mut work.scratch,
            &mut work.prediction,
        );
        work.prediction.map_labels(|place| self.labels.id_at(place));
        &work.prediction
    }

    /// Explains the last prediction's score, or without a positive label its confidence. Call it
    /// before learning.
    pub fn explain(&self, work: &mut Workspace) -> Explanation<'_> {
        let Some((label, effects)) = self.effects(work) else { return Explanation::default() };
        let names = self.vocabulary.fields().map(|(name, _)| name);
        Explanation::new(work.prediction.probability(label), ranked(names, &effects))
    }

    pub(super) fn effects(&self, work: &mut Workspace) -> Option<(LabelId, Vec<f32>)> {
        let (place, label) = work.place.zip(self.positive().or(work.prediction.label))?;
        let (row, mut effects) = (work.row.row(), vec![0.0; self.vocabulary.width().fields()]);
        let mut by_id = Vec::new();
        contrast(&work.prediction, label, self.labels().len(), &mut by_id);
        let contrast: Vec<_> = self.held_labels().map(|id| by_id[id as usize]).collect();
        let weight = self.learner.explain(row, &mut work.scratch, &contrast, &mut effects);
        let alternatives = self.learner.alternatives(place, row, self.labels.place(label)?);
        alternatives.add_effects(
            work.prediction.rules_probability(label),
            self.labels.share(label),
            weight,
            &mut effects,
        );
        Some((label, effects))
    }

    /// Call this when a predicted record has no label. The latest label helps to predict the next
    /// record only if no other record came between them.
    pub fn skip(&mut self) {
        self.learner.skip();
    }

    /// Like [`learn`](Self::learn), for the values that were just predicted, reusing that work.
    pub fn learn_predicted(
        &mut self,
        values: &Values,
        label: &str,
        work: &mut Workspace,
    ) -> Option<LearnOutcome> {
        let is_inline = work.place.take().is_some();
        if !is_inline {
            self.encoder.encode(&self.vocabulary, values, &mut work.row);
        }
        let Admission::Admitted(place, room) = self.labels.admit(label) else {
            self.skip();
            return None;
        };
        let is_new_label = room.is_some() || place as usize == self.vocabulary.labels.len();
        let has_grown =
            self.encoder.admit(&mut self.vocabulary, values, &mut work.row, self.version == 0);
        if is_new_label {
            self.follow_labels(room.as_ref());
        } else if has_grown {
            self.learner.widen(&self.vocabulary);
        }
        self.steer();
        let (row, revision) = (work.row.row(), self.learner.revision());
        self.version += 1;
        self.reference.add(row);
        self.profile.add(row);
        let reuses_prediction = is_inline && work.is_live && !has_grown && !is_new_label;
        let timing = Timing { is_inline, reuses_prediction };
        let outcome = self.learner.learn(row, place, &mut work.scratch, timing);
        if self.learner.revision() != revision {
            self.size.take();
        }
        let label = self.labels.id_at(place);
        if let Some(relabelling) = self.labels.sweep() {
            self.follow_labels(Some(&relabelling));
            self.steer();
        }
        Some(LearnOutcome { label, ..outcome })
    }

    /// Brings the vocabulary and the learner in line with the labels that are held now.
    fn follow_labels(&mut self, relabelling: Option<&Relabelling>) {
        relabelling.into_iter().for_each(|it| self.learner.relabel(it));
        self.vocabulary.labels = self.labels.held_names();
        self.learner.widen(&self.vocabulary);
        self.size.take();
    }

    /// Learns from one record. Returns None, and learns nothing, if its label is new and has come
    /// too seldom to rule out a typing error, or if the model has no room for another label.
    pub fn learn(
        &mut self,
        values: &Values,
        label: &str,
        work: &mut Workspace,
    ) -> Option<LearnOutcome> {
        work.place = None;
        self.learn_predicted(values, label, work)
    }

    /// Ends the training on a finite stream. `scarp` and `scarp-paper` then answer as
    /// [`predict_as_published`](Self::predict_as_published) does.
    pub fn conclude(&mut self) {
        self.learner.conclude();
        self.size.take();
    }

    /// Indexed by [`LabelId`]. A label that was dropped stays here until a new one needs its id.
    pub fn labels(&self) -> &[Text] {
        self.labels.names()
    }

    /// The labels that the model can answer with now.
    pub fn held_labels(&self) -> impl Iterator<Item = LabelId> {
        self.labels.held_ids()
    }

    /// How many records of this label the model has counted.
    pub fn records_of(&self, label: LabelId) -> u64 {
        self.labels.records(label)
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// How many records have been learnt.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// A number that changes whenever a rule's index or conditions change.
    pub fn revision(&self) -> u64 {
        self.learner.revision()
    }

    pub fn conditions(&self, place: usize) -> Vec<Condition> {
        self.learner.conditions(place, &self.vocabulary)
    }

    pub fn size(&self) -> Size {
        *self.size.get_or_init(|| self.learner.size())
    }

    /// A warning for each way in which a limit, such as the memory budget, restricts learning.
    pub fn warnings(&self) -> Vec<String> {
        if self.version == 0 { Vec::new() } else { self.learner.warnings() }
    }

    /// The model as it is published. The rules of `scarp` are tidied into an ordered list.
    /// `perturbation` and `scores` are copied into the snapshot, and may be null.
    pub fn snapshot(&self, model: ModelId, perturbation: Value, scores: Value) -> Snapshot {
        let mut snapshot = Snapshot { model, scores, ..self.snapshot_without_rules(perturbation) };
        let is_complete: Vec<bool> = snapshot.fields.iter().map(|it| it.never_missing).collect();
        let directions = self.directions();
        let Some(list) =
            self.learner.list_rules(&self.vocabulary, &is_complete, directions.as_ref())
        else {
            // The working rules keep to no direction, so they cannot stand in for a monotone list.
            return if directions.is_some() { snapshot } else { self.with_working_rules(snapshot) };
        };
        if list.needs_working_rules {
            (snapshot.working_rules, snapshot.predictor) = self.learner.describe(&self.vocabulary);
            snapshot.working_rules.iter_mut().for_each(|rule| rule.prototype.clear());
        }
        Snapshot { format: Snapshot::ORDERED_FORMAT, ordered: true, rules: list.rules, ..snapshot }
    }

    /// A snapshot of the rules that the learner works with, and that its predictions name.
    pub fn working_snapshot(&self) -> Snapshot {
        let mut snapshot = self.snapshot_without_rules(Value::Null);
        snapshot.fields.iter_mut().for_each(|field| field.monotone = None);
        self.with_working_rules(snapshot)
    }

    fn with_working_rules(&self, snapshot: Snapshot) -> Snapshot {
        let (rules, predictor) = self.learner.describe(&self.vocabulary);
        Snapshot { rules, predictor, ..snapshot }
    }

    fn snapshot_without_rules(&self, perturbation: Value) -> Snapshot {
        let data = published::publish(&*self.learner, &self.vocabulary, self.directions().as_ref());
        let name = |id: LabelId| self.labels()[id as usize].clone();
        let snapshot = Snapshot {
            format: 1,
            learner: self.parameters.kind.to_string(),
            model: ModelId { version: self.version, ..ModelId::default() },
            perturbation,
            fields: Vec::new(),
            labels: self.held_labels().map(|id| (name(id), self.labels.share(id))).collect(),
            positive: self.named_positive.clone().or(self.positive().map(name)),
            scores: Value::Null,
            read_until: Value::Null,
            predictor: Value::Object(Default::default()),
            rules_left_out: 0,
            ordered: false,
            rules: Vec::new(),
            working_rules: Vec::new(),
            experts: data.map(|data| SnapshotExperts { version: self.version, data: Some(data) }),
            experts_left_out: false,
        };
        Snapshot { fields: self.describe_fields(&snapshot), ..snapshot }
    }

    /// Writes all that the model needs to go on learning as if it had never stopped.
    pub fn save(&self, out: &mut SectionWriter) {
        out.put(SECTION, &(&self.parameters, self.version, self.labels.counts()));
        out.put(Vocabulary::SECTION, &self.vocabulary);
        out.put(REFERENCE, &self.reference);
        out.put(Labels::SECTION, &self.labels);
        out.put(Profile::SECTION, &self.profile);
        self.learner.save(out);
    }

    /// Restores a model from what `save` wrote. Fields are matched by name, and the schema may have
    /// gained fields since.
    pub fn restore(
        stored: &mut SectionReader,
        settings: &LearnerSettings,
        schema: &Schema,
    ) -> Result<Self, RestoreError> {
        let (parameters, version, counts): (_, _, Vec<u64>) = stored.take(SECTION)?;
        check_unchanged(&parameters, settings)?;
        let (vocabulary, reference) = (stored.take(Vocabulary::SECTION)?, stored.take(REFERENCE)?);
        let labels = stored.take_optional::<Labels>(Labels::SECTION)?;
        let profile = stored.take_optional(Profile::SECTION)?;
        let profile = profile.unwrap_or_else(|| Profile::of_sample(&reference, &vocabulary));
        let model =
            Self::assemble(settings, schema, vocabulary, kinds::restore(stored, settings)?)?;
        let model = Self { version, reference, profile, ..model };
        Ok(match labels {
            Some(labels) => Self { labels: labels.indexed(), ..model },
            None => model.migrated(&counts),
        })
    }

    /// Completes a model that was stored before labels could be dropped, and before texts had one
    /// canonical spelling. `counts` has the records of each label.
    fn migrated(mut self, counts: &[u64]) -> Self {
        self.labels = Labels::from_counts(&self.vocabulary.labels, counts, self.version);
        self.vocabulary.respell_categories();
        let merging = self.labels.respell();
        self.follow_labels(merging.as_ref());
        self
    }

    /// Restores a checkpoint of format 1. That format has no label counts, so they start from the
    /// rules' counts.
    pub fn from_format_1(
        bytes: &[u8],
        settings: &LearnerSettings,
        schema: &Schema,
    ) -> Result<Self, RestoreError> {
        let (parameters, version, vocabulary, learner) = format1::open(bytes)?;
        check_unchanged(&parameters, settings)?;
        let model =
            Self::assemble(settings, schema, vocabulary, kinds::from_format_1(learner, settings)?)?;
        let (rules, labels) =
            (model.learner.describe(&model.vocabulary).0, &model.vocabulary.labels);
        let count = |label: &Text| {
            let of_rules = rules.iter().map(|rule| {
                rule.share.unwrap_or(1.0 / rules.len() as f64)
                    * rule.probability(label, labels.len())
            });
            (version as f64 * of_rules.sum::<f64>()) as u64
        };
        let counts: Vec<u64> = labels.iter().map(count).collect();
        Ok(Self { version, ..model }.migrated(&counts))
    }
}

fn check_unchanged(stored: &Parameters, settings: &LearnerSettings) -> Result<(), RestoreError> {
    let now = Parameters::new(settings, &kinds::create(settings).parameters());
    stored.change_by_user(&now).map(RestoreError::Mismatch).map_or(Ok(()), Err)
}
