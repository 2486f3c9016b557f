//! On a stream that does not change, a model forgets nothing.

use super::*;
use crate::model::auc;

/// A rare outcome whose risk rests on every field, so that a model needs many records.
fn calls(seed: u64, count: usize) -> Vec<Example> {
    let mut dice = Dice::new(seed);
    let example = |_| {
        let x: Vec<f64> = (0..6).map(|_| dice.unit()).collect();
        let risk = 0.9 * (x[0] * x[1] + (x[2] - x[3]).abs() * x[4] * x[5]).min(1.0).powi(2);
        (numbers(&x), if dice.unit() < risk { "yes" } else { "no" }.into())
    };
    (0..count).map(example).collect()
}

#[test]
fn a_stretch_of_bad_luck_is_no_drift_and_costs_the_model_nothing() {
    let mut model = Subject::new(&settings(LearnerKind::Scarp), &schema(6, 0));
    let holdout = calls(2, 4000);
    let score = |model: &mut Subject| {
        let (Subject { model, work }, yes) = (model, "yes");
        let id = model.label_id(yes).unwrap();
        auc(holdout
            .iter()
            .map(|it| (model.predict_as_published(&it.0, work).probability(id), it.1 == yes)))
        .unwrap()
    };
    let learn = |model: &mut Subject, examples: &[Example]| -> u32 {
        examples.iter().map(|(values, label)| model.learn(values, label).unwrap().drifts).sum()
    };
    let mut drifts = learn(&mut model, &calls(1, 12_000));
    let before = score(&mut model);
    // Records near the border between the labels raise the loss, though no rate has changed.
    let mut hard = calls(3, 6000);
    hard.retain(|(x, _)| (0.55..0.85).contains(&(x.numbers[0] * x.numbers[1])));
    drifts += learn(&mut model, &hard[..400]) + learn(&mut model, &calls(4, 1500));
    let after = score(&mut model);
    assert!(drifts == 0 && after > before - 0.003, "{drifts} drifts, {before} and then {after}");
}

const SLANT: Concept = |x| x[0] + x[1] > 1.0;

#[test]
fn a_model_that_has_slowed_down_is_restored_exactly_and_still_follows_a_drift() {
    let (settings, schema) = (settings(LearnerKind::Scarp), schema(6, 0));
    let mut model = Subject::new(&settings, &schema);
    train(&mut model, &calls(1, 125_000));
    let mut restored = Subject::restore(&model.save(), &settings, &schema).unwrap();
    let more = calls(2, 6000);
    assert_eq!(train(&mut model, &more), train(&mut restored, &more));
    assert!(model.save() == restored.save());

    let changed = square(3, 6000, 6, 0.1, SLANT);
    train(&mut model, &changed);
    model.conclude();
    let [accuracy, _] = test(&mut model, &square(4, 2000, 6, 0.0, SLANT));
    assert!(accuracy > 0.94, "{accuracy}");
}
