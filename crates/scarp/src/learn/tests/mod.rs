//! Tests of whole learners, through [`Model`].

mod conformance;
mod hoeffding;
mod labels;
mod list;
mod monotone;
mod paper;
mod reasons;
mod risk;
mod scarp;
mod spelling;
mod steady;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};
use serde_json::Value;

use super::{
    LearnerKind, LearnerSettings, Model, RestoreError, SectionReader, SectionWriter, Workspace,
};
use crate::model::{LearnOutcome, ModelId, Prediction, Snapshot};
use crate::record::{Field, FieldType, Schema, Text, Values};

type Example = (Values, Text);

/// A model with its workspace.
struct Subject {
    model: Model,
    work: Workspace,
}

impl std::ops::Deref for Subject {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl Subject {
    fn new(settings: &LearnerSettings, schema: &Schema) -> Self {
        Self { model: Model::new(settings, schema), work: Workspace::default() }
    }

    fn restore(
        mut bytes: &[u8],
        settings: &LearnerSettings,
        schema: &Schema,
    ) -> Result<Self, RestoreError> {
        let model = Model::restore(&mut SectionReader::new(&mut bytes)?, settings, schema)?;
        Ok(Self { model, work: Workspace::default() })
    }

    fn save(&self) -> Vec<u8> {
        SectionWriter::collect(|out| self.model.save(out))
    }

    fn predict(&mut self, values: &Values) -> &Prediction {
        self.model.predict(values, &mut self.work)
    }

    fn learn(&mut self, values: &Values, label: &str) -> Option<LearnOutcome> {
        self.model.learn(values, label, &mut self.work)
    }

    fn learn_predicted(&mut self, values: &Values, label: &str) -> Option<LearnOutcome> {
        self.model.learn_predicted(values, label, &mut self.work)
    }

    fn conclude(&mut self) {
        self.model.conclude();
    }
}

struct Dice(ChaCha8Rng);

impl Dice {
    fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    fn unit(&mut self) -> f64 {
        f64::from(self.0.next_u32()) / 4_294_967_296.0
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.unit() * bound as f64) as usize
    }
}

/// Numbers `x0`, `x1` and so on from 0 to 1, and categories `c0`, `c1` and so on.
fn fields(numbers: usize, categories: usize) -> Vec<Field> {
    let range = Some([0.0, 1.0]);
    let number = |nth| Field { range, ..Field::new(format!("x{nth}"), FieldType::Number) };
    let category = |nth| Field::new(format!("c{nth}"), FieldType::Category);
    (0..numbers).map(number).chain((0..categories).map(category)).collect()
}

fn schema(numbers: usize, categories: usize) -> Schema {
    Schema::new(fields(numbers, categories)).unwrap()
}

fn settings(kind: LearnerKind) -> LearnerSettings {
    LearnerSettings { kind, ..LearnerSettings::default() }
}

fn numbers(numbers: &[f64]) -> Values {
    Values { numbers: numbers.to_vec(), categories: Vec::new() }
}

/// Uniform numbers, labelled `yes` or `no` by `concept`, with a share of the labels wrong.
fn square(seed: u64, count: usize, width: usize, noise: f64, concept: Concept) -> Vec<Example> {
    let mut dice = Dice::new(seed);
    let example = |_| {
        let point: Vec<f64> = (0..width).map(|_| dice.unit()).collect();
        let yes = concept(&point) != (dice.unit() < noise);
        (numbers(&point), if yes { "yes" } else { "no" }.into())
    };
    (0..count).map(example).collect()
}

type Concept = fn(&[f64]) -> bool;
const HALVES: Concept = |x| x[0] > 0.5;

/// Test-then-train. Returns the shares that the model, and its rules alone, had right.
fn train(model: &mut Subject, examples: &[Example]) -> [f64; 2] {
    shares_right(examples, |values, label| {
        let said = answers(model, values);
        model.learn_predicted(values, label);
        said
    })
}

/// Like [`train`], without learning.
fn test(model: &mut Subject, examples: &[Example]) -> [f64; 2] {
    model.model.skip();
    shares_right(examples, |values, _| answers(model, values))
}

fn answers(model: &mut Subject, values: &Values) -> [Option<Text>; 2] {
    let prediction = model.predict(values);
    [prediction.label, prediction.rules_label].map(|id| Some(model.labels()[id? as usize].clone()))
}

fn shares_right(
    examples: &[Example],
    mut answer: impl FnMut(&Values, &str) -> [Option<Text>; 2],
) -> [f64; 2] {
    let mut right = [0.0; 2];
    for (values, label) in examples {
        for (right, said) in right.iter_mut().zip(answer(values, label)) {
            *right += f64::from(said.as_ref() == Some(label));
        }
    }
    right.map(|right| right / examples.len() as f64)
}

/// The snapshot as a consumer reads it.
fn published(model: &Subject) -> Snapshot {
    let json = model.snapshot(ModelId::default(), Value::Null, Value::Null).to_json();
    Snapshot::from_json(&json).unwrap()
}

/// Each rule as "label: conditions", in alphabetical order.
fn rules_in_words(model: &Subject) -> Vec<String> {
    let rules = published(model).rules.into_iter();
    let mut words: Vec<_> =
        rules.map(|rule| format!("{}: {}", rule.label, rule.in_words())).collect();
    words.sort();
    words
}
