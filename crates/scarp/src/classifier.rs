//! The simple way to learn, predict and take a snapshot.

use serde_json::Value;

use crate::learn::{
    LearnerSettings, Model, RestoreError, Section, SectionReader, SectionWriter, SnapshotPredictor,
    Workspace,
};
use crate::model::{ModelId, Prediction, Snapshot};
use crate::record::{Schema, Values, limits};

/// A snapshot takes far longer than a record. So one that answers for a model with monotone fields
/// is kept until the records learnt have grown by `1 / SNAPSHOT_LIFE`, or by `MAX_SNAPSHOT_AGE`.
const SNAPSHOT_LIFE: u64 = 8;
const MAX_SNAPSHOT_AGE: u64 = 10_000;
const POSITIVE: Section = Section { name: "positive label", version: 1 };

/// A classifier that learns from one record at a time. The [crate's page](crate) has an example.
pub struct Classifier {
    model: Model,
    settings: LearnerSettings,
    work: Workspace,
    /// The record whose prediction `work` holds, until the model next changes. Learning starts with
    /// a prediction, so learning this record can reuse it.
    predicted: Option<Values>,
    /// The snapshot that answers if a field is monotone, with its model's version.
    published: Option<(u64, SnapshotPredictor)>,
}

/// A classifier's answer to one record.
#[derive(Clone, Debug, PartialEq)]
pub struct Predicted<'a> {
    /// The likeliest label.
    pub label: &'a str,
    /// The probability of that label.
    pub confidence: f64,
    /// Each label with its probability, less those whose probability is negligible.
    pub probabilities: Vec<(&'a str, f64)>,
}

impl<'a> Predicted<'a> {
    /// `name` gives the label of an id.
    fn new(prediction: &Prediction, name: impl Fn(usize) -> &'a str) -> Option<Self> {
        let named = |&(id, probability): &(u32, f64)| (name(id as usize), probability);
        Some(Self {
            label: name(prediction.label? as usize),
            confidence: prediction.confidence,
            probabilities: prediction.probabilities.iter().map(named).collect(),
        })
    }
}

/// Why a [`Classifier`] refused its input. No message quotes a record's value.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A setting is out of range, or does not suit the schema.
    #[error("{0}")]
    Settings(String),
    /// A record does not fit the schema.
    #[error("the record cannot be used: {0}")]
    Record(String),
    /// The bytes are damaged, or were saved under other settings or fields.
    #[error(transparent)]
    Restore(#[from] RestoreError),
}

impl Classifier {
    /// A classifier for records of this schema, with the default settings.
    pub fn new(schema: &Schema) -> Self {
        let settings = LearnerSettings::default();
        Self::of(Model::new(&settings, schema), &settings)
    }

    /// A classifier with another learner or other parameters.
    pub fn with_settings(schema: &Schema, settings: &LearnerSettings) -> Result<Self, Error> {
        settings.check(schema).map_err(Error::Settings)?;
        Ok(Self::of(Model::new(settings, schema), settings))
    }

    fn of(model: Model, settings: &LearnerSettings) -> Self {
        let (settings, work) = (settings.clone(), Workspace::default());
        Self { model, settings, work, predicted: None, published: None }
    }

    /// Names the label that scores and monotone fields are about. By default it is the rarer of two.
    pub fn with_positive(mut self, label: Option<&str>) -> Self {
        self.model.set_positive(label);
        Self { predicted: None, published: None, ..self }
    }

    /// Learns from the next record of a stream, as scarpd does from a record that comes with its
    /// label. Once two labels have 20 records each, any further label may be a typing error, so its
    /// records are skipped until it has come five times.
    pub fn learn(&mut self, values: &Values, label: &str) -> Result<(), Error> {
        self.check(values)?;
        if !self.predicted.take().is_some_and(|predicted| is_same(&predicted, values)) {
            self.model.predict(values, &mut self.work);
        }
        self.model.learn_predicted(values, label, &mut self.work);
        Ok(())
    }

    /// Notes that the stream's next record has no label, so that the latest label is no longer taken
    /// for that of the record directly before.
    pub fn skip(&mut self) {
        self.predicted = None;
        self.model.skip();
    }

    /// Answers the stream's next record. Returns None until a record has been learnt. The answer
    /// changes nothing that is learnt, and makes it faster to learn the same record next.
    ///
    /// Only a snapshot keeps monotone fields exactly, so with such a field a recent one answers.
    pub fn predict(&mut self, values: &Values) -> Result<Option<Predicted<'_>>, Error> {
        self.check(values)?;
        if self.schema().has_directions() {
            let predictor = self.recent_snapshot();
            let labels = Vec::from_iter(predictor.labels());
            return Ok(Predicted::new(&predictor.prediction(values), |id| labels[id]));
        }
        self.predicted = Some(values.clone());
        let prediction = self.model.predict(values, &mut self.work);
        Ok(Predicted::new(prediction, |id| self.model.labels()[id].as_str()))
    }

    /// Makes the next answer rest on all that has been learnt, even if a field is monotone.
    pub fn catch_up(&mut self) {
        self.published = None;
    }

    fn recent_snapshot(&mut self) -> &SnapshotPredictor {
        let now = self.model.version();
        let is_recent = |taken: u64| now - taken <= (taken / SNAPSHOT_LIFE).min(MAX_SNAPSHOT_AGE);
        let kept = self.published.take().filter(|(taken, _)| is_recent(*taken));
        let recent = kept.unwrap_or_else(|| {
            let predictor = SnapshotPredictor::new(&self.snapshot(), self.schema());
            (now, predictor.expect("a snapshot fits the schema of its own model"))
        });
        &self.published.insert(recent).1
    }

    /// The model as it stands, with its rules as a list to read.
    pub fn snapshot(&self) -> Snapshot {
        // scarpd counts generations from 1.
        let id = ModelId { generation: 1, shard: 0, version: self.model.version() };
        self.model.snapshot(id, Value::Null, Value::Null)
    }

    pub fn schema(&self) -> &Schema {
        self.model.schema()
    }

    /// Changes to a schema that has gained fields. This copies the whole model.
    pub fn widen(&mut self, schema: &Schema) -> Result<(), Error> {
        *self = Self::restore(&self.save(), schema, &self.settings)?;
        Ok(())
    }

    /// A warning for each way in which a limit, such as the memory budget, restricts learning.
    pub fn warnings(&self) -> Vec<String> {
        self.model.warnings()
    }

    /// All that the classifier needs to learn on later. Unlike a snapshot, this holds a sample of the
    /// records, so keep it as safe as the records themselves.
    pub fn save(&self) -> Vec<u8> {
        SectionWriter::collect(|out| {
            out.put(POSITIVE, &self.model.named_positive());
            self.model.save(out);
        })
    }

    /// Reads what [`save`](Self::save) returned. The schema may have gained fields since.
    pub fn restore(
        mut bytes: &[u8],
        schema: &Schema,
        settings: &LearnerSettings,
    ) -> Result<Self, Error> {
        settings.check(schema).map_err(Error::Settings)?;
        let mut stored = SectionReader::new(&mut bytes)?;
        let positive: Option<String> = stored.take(POSITIVE)?;
        let model = Model::restore(&mut stored, settings, schema)?;
        stored.finish()?;
        Ok(Self::of(model, settings).with_positive(positive.as_deref()))
    }

    fn check(&self, values: &Values) -> Result<(), Error> {
        let schema = self.model.schema();
        let [numbers, categories] = [schema.numbers().len(), schema.categories().len()];
        if (values.numbers.len(), values.categories.len()) != (numbers, categories) {
            return Err(Error::Record(format!(
                "the schema has {numbers} numbers and {categories} categories, and the record {} and {}",
                values.numbers.len(),
                values.categories.len()
            )));
        }
        match values.numbers.iter().position(|number| number.abs() > limits::MAGNITUDE) {
            Some(slot) => Err(Error::Record(format!(
                "{:?} is infinite or beyond 1e100: give NaN for a missing number",
                schema.numbers()[slot].name
            ))),
            None => Ok(()),
        }
    }
}

/// Numbers are compared by their bits, since NaN, a missing value, does not equal itself.
fn is_same(one: &Values, other: &Values) -> bool {
    let mut numbers = one.numbers.iter().zip(&other.numbers);
    numbers.all(|(a, b)| a.to_bits() == b.to_bits()) && one.categories == other.categories
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Field, FieldType};

    #[test]
    fn a_record_that_does_not_fit_is_refused_and_a_saved_classifier_answers_alike() {
        let schema = Schema::new(vec![Field::new("x", FieldType::Number)]).unwrap();
        let record = |numbers: &[f64]| Values { numbers: numbers.into(), categories: Vec::new() };
        let mut classifier = Classifier::new(&schema);
        assert_eq!(classifier.predict(&record(&[1.0])), Ok(None));
        for unfit in [&[][..], &[1.0, 2.0], &[f64::INFINITY]] {
            assert!(matches!(classifier.learn(&record(unfit), "a"), Err(Error::Record(_))));
            assert!(matches!(classifier.predict(&record(unfit)), Err(Error::Record(_))));
        }
        for x in (0..200).map(|nth| f64::from(nth * 7 % 10)) {
            classifier.learn(&record(&[x]), if x > 4.0 { "high" } else { "low" }).unwrap();
        }
        let mut restored =
            Classifier::restore(&classifier.save(), &schema, &Default::default()).unwrap();
        assert_eq!(restored.predict(&record(&[8.0])), classifier.predict(&record(&[8.0])));
        assert_eq!(restored.predict(&record(&[8.0])).unwrap().unwrap().label, "high");
    }

    #[test]
    fn what_is_learnt_depends_neither_on_predictions_nor_on_when_a_field_is_declared() {
        let fields = ["x", "y"].map(|name| Field::new(name, FieldType::Number));
        let [narrow, wide] = [1, 2].map(|count| Schema::new(fields[..count].into()).unwrap());
        let record = |numbers: &[f64]| Values { numbers: numbers.into(), categories: Vec::new() };
        let (mut plain, mut asked) = (Classifier::new(&wide), Classifier::new(&narrow));
        for nth in 0..600 {
            let x = f64::from(nth * 7 % 10);
            let (y, width) = if nth < 300 { (f64::NAN, 1) } else { (f64::from(nth % 4), 2) };
            let label = if x > 4.0 || y > 2.0 { "high" } else { "low" };
            plain.learn(&record(&[x, y]), label).unwrap();
            if nth == 300 {
                asked.widen(&wide).unwrap();
            }
            // Every other prediction is of a record that is not the one learnt next.
            asked.predict(&record(&[x + f64::from(nth % 2), y][..width])).unwrap();
            asked.learn(&record(&[x, y][..width]), label).unwrap();
        }
        assert!(plain.save() == asked.save());
    }
}
