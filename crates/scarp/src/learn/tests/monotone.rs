//! Monotone fields.

use super::*;
use crate::learn::SnapshotPredictor;
use crate::record::Direction::{self, Decreasing, Increasing};

const NUMBERS: usize = 4;

fn steered(directions: [Option<Direction>; NUMBERS]) -> Schema {
    let mut fields = fields(NUMBERS, 1);
    for (field, monotone) in fields.iter_mut().zip(directions) {
        (field.monotone, field.required) = (monotone, Some(false));
    }
    Schema::new(fields).unwrap()
}

fn random_values(dice: &mut Dice) -> Values {
    let mut number = |_| if dice.unit() < 0.05 { f64::NAN } else { dice.unit() };
    let numbers = (0..NUMBERS).map(&mut number).collect();
    Values { numbers, categories: vec![Some(["a", "b", "c"][dice.below(3)].into())] }
}

/// A stream whose labels follow random waves, and so go against any direction somewhere.
fn waves(dice: &mut Dice, count: usize, labels: &[&str]) -> Vec<Example> {
    let waves: [_; NUMBERS] = std::array::from_fn(|_| [9.0 * dice.unit(), 6.0 * dice.unit()]);
    let example = |_| {
        let values = random_values(dice);
        let shift = f64::from(values.categories[0] == Some("a".into()));
        let parts = values.numbers.iter().zip(waves).filter(|(x, _)| !x.is_nan());
        let level: f64 = parts.map(|(x, [speed, phase])| (speed * x + phase + shift).sin()).sum();
        let place = (0.5 + 0.2 * level + 0.3 * (dice.unit() - 0.5)) * labels.len() as f64;
        (values, labels[(place as usize).min(labels.len() - 1)].into())
    };
    (0..count).map(example).collect()
}

/// Moves each monotone field of random records by steps of all sizes. Returns how often the score
/// moved the right way, and how often the wrong way.
fn moves(model: &Subject, schema: &Schema, dice: &mut Dice) -> [usize; 2] {
    let (snapshot, mut moves) = (published(model), [0, 0]);
    for apply in [SnapshotPredictor::new, SnapshotPredictor::of_rules] {
        let predictor = apply(&snapshot, schema).unwrap();
        for _ in 0..300 {
            let values = random_values(dice);
            for (slot, field) in schema.numbers().iter().enumerate() {
                let Some(direction) = field.monotone else { continue };
                let mut risen = values.clone();
                risen.numbers[slot] += [1e-9, 0.01, 0.1, 0.5, 1e9][dice.below(5)];
                let [before, after] =
                    [&values, &risen].map(|it| predictor.predict(it).score.unwrap());
                if before != after {
                    moves[usize::from((after > before) != (direction == Increasing))] += 1;
                }
            }
        }
    }
    moves
}

#[test]
fn no_record_moves_the_wrong_way_in_any_published_model() {
    let mut right = 0;
    for seed in 0..12 {
        let dice = &mut Dice::new(seed);
        let mut directions =
            [(); NUMBERS].map(|()| [None, Some(Increasing), Some(Decreasing)][dice.below(3)]);
        directions[0].get_or_insert(Increasing);
        let (schema, labels) = (steered(directions), &["a", "b", "c"][..2 + seed as usize % 2]);
        let settings = LearnerSettings { experts: seed % 3 > 0, ..LearnerSettings::default() };
        let mut model = Subject::new(&settings, &schema);
        model.model.set_positive(Some(labels[dice.below(labels.len())]));
        let stream = waves(dice, 2000, labels);
        for part in [&stream[..300], &stream[300..]] {
            train(&mut model, part);
            assert_eq!(published(&model).experts.is_some(), settings.experts);
            let [with, against] = moves(&model, &schema, dice);
            assert_eq!(against, 0, "seed {seed}");
            right += with;
        }
    }
    assert!(right > 2000, "the fields hardly matter: {right}");
}

#[test]
fn a_stored_model_takes_new_directions_at_once_and_keeps_them_through_a_restart() {
    let (dice, settings) = (&mut Dice::new(1), LearnerSettings::default());
    let schema = steered([Some(Increasing), Some(Decreasing), None, None]);
    let stream = waves(dice, 3000, &["no", "yes"]);
    let mut free = Subject::new(&settings, &steered([None; NUMBERS]));
    free.model.set_positive(Some("yes"));
    train(&mut free, &stream[..2000]);
    assert!(moves(&free, &schema, dice)[1] > 0);

    let restore = |model: &Subject| {
        let mut model = Subject::restore(&model.save(), &settings, &schema).unwrap();
        model.model.set_positive(Some("yes"));
        model
    };
    let mut model = restore(&free);
    assert!(published(&model).experts.is_some());
    assert_eq!(moves(&model, &schema, dice)[1], 0);
    let predictor = || SnapshotPredictor::new(&published(&model), &schema).unwrap();
    let (compiled, rate) = (predictor(), published(&model).labels["yes"]);
    let mean =
        stream.iter().map(|(values, _)| compiled.score(values).unwrap()).sum::<f64>() / 3000.0;
    assert!((mean - rate).abs() < 0.02, "the mean score is {mean}, and the rate {rate}");
    let other = crate::decision::Policy { threshold: None, positive: Some("no".into()) };
    assert!(other.apply(predictor()).is_err_and(|it| it.to_string().contains("monotone")));

    train(&mut model, &stream[2000..2500]);
    let mut restarted = restore(&model);
    [&mut model, &mut restarted].into_iter().for_each(|it| _ = train(it, &stream[2500..]));
    assert!(model.save() == restarted.save());
}

#[test]
fn a_learner_that_cannot_keep_a_direction_refuses_it() {
    let schema = steered([Some(Increasing), None, None, None]);
    for kind in [LearnerKind::ScarpPaper, LearnerKind::Hoeffding] {
        assert!(settings(kind).check(&schema).unwrap_err().contains("monotone"));
    }
    let job = Field { monotone: Some(Increasing), ..Field::new("job", FieldType::Category) };
    assert!(Schema::new(vec![job]).unwrap_err().contains("not a number"));
}
