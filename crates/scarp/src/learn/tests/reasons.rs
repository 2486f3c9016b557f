//! An answer's principal reasons, and its required and unfamiliar fields.

use std::sync::LazyLock;

use super::*;
use crate::learn::SnapshotPredictor;

const FIELDS: [&str; 6] = ["x0", "x1", "x2", "x3", "x4", "c0"];

/// A record, whether it is refused, and what each field truly adds to the log-odds of that.
fn additive(dice: &mut Dice) -> (Example, [f64; 6]) {
    let (x, job): ([f64; 5], _) = (std::array::from_fn(|_| dice.unit()), dice.below(3));
    let effects = [
        6.0 * (x[0] - 0.5),
        -5.0 * (x[1] - 0.5),
        if x[2] > 0.75 { 1.5 } else { -0.5 },
        0.0,
        0.0,
        job as f64 - 1.0,
    ];
    let is_refused = dice.unit() * (1.0 + (1.5 - effects.iter().sum::<f64>()).exp()) < 1.0;
    let values = Values { categories: vec![Some(["a", "b", "c"][job].into())], ..numbers(&x) };
    ((values, if is_refused { "refuse" } else { "approve" }.into()), effects)
}

fn learnt(schema: &Schema, records: usize, change: impl Fn(usize, &mut Values)) -> Subject {
    let (dice, mut model) = (&mut Dice::new(1), Subject::new(&LearnerSettings::default(), schema));
    let mut stream: Vec<_> = (0..records).map(|_| additive(dice).0).collect();
    stream.iter_mut().enumerate().for_each(|(nth, (values, _))| change(nth, values));
    train(&mut model, &stream);
    model
}

static PREDICTOR: LazyLock<SnapshotPredictor> = LazyLock::new(|| {
    let mut fields = fields(5, 1);
    fields[0].reason_code = Some("R01".into());
    let schema = Schema::new(fields).unwrap();
    let snapshot = published(&learnt(&schema, 15_000, |_, _| {}));
    SnapshotPredictor::new(&snapshot, &schema).unwrap().with_threshold(0.3)
});

#[test]
fn the_first_principal_reason_of_a_refusal_is_the_truly_largest() {
    let (dice, mut found) = (&mut Dice::new(2), Vec::new());
    for ((values, _), effects) in (0..4000).map(|_| additive(dice)) {
        let answer = PREDICTOR.predict(&values);
        if answer.label == Some("refuse") {
            let largest = (0..6).max_by(|&a, &b| effects[a].total_cmp(&effects[b])).unwrap();
            found.push(answer.principal_reasons[0].field == FIELDS[largest]);
        }
    }
    let share = found.iter().filter(|&&it| it).count() as f64 / found.len() as f64;
    assert!(found.len() > 1000 && share >= 0.9, "{share} of {}", found.len());
}

#[test]
fn every_reason_counts_towards_the_answer_that_was_given() {
    let (dice, mut overruled) = (&mut Dice::new(3), 0);
    for ((values, _), _) in (0..1000).map(|_| additive(dice)) {
        let answer = PREDICTOR.predict(&values);
        let sign = if answer.label == Some("refuse") { 1.0 } else { -1.0 };
        let towards = answer.explanation.factors.iter().filter(|it| sign * it.effect > 0.0);
        let expected: Vec<_> = towards.map(|it| (it.field, sign * it.effect)).take(4).collect();
        let given: Vec<_> =
            answer.principal_reasons.iter().map(|it| (it.field, it.effect)).collect();
        assert_eq!(given, expected);
        assert!(
            answer
                .principal_reasons
                .iter()
                .all(|it| it.code == (it.field == "x0").then_some("R01"))
        );
        assert_eq!(answer.reason.is_empty(), answer.by == Some(crate::By::Expert));
        assert_eq!((answer.threshold, answer.score), (Some(0.3), PREDICTOR.score(&values)));
        overruled += usize::from(answer.reason.is_empty());
    }
    assert!(overruled > 0);
}

#[test]
fn a_value_unlike_all_that_was_learnt_is_unfamiliar() {
    let unfamiliar = |change: fn(&mut Values)| {
        let mut values = Values { categories: vec![Some("a".into())], ..numbers(&[0.5; 5]) };
        change(&mut values);
        PREDICTOR.predict(&values).unfamiliar
    };
    assert_eq!(unfamiliar(|it| it.numbers[0] = 1.1), [""; 0]);
    assert_eq!(unfamiliar(|it| it.numbers[0] = 2.0), ["x0"]);
    assert_eq!(unfamiliar(|it| it.numbers[1] = -0.1), ["x1"]);
    assert_eq!(unfamiliar(|it| it.numbers[3] = f64::NAN), ["x3"]);
    assert_eq!(unfamiliar(|it| it.categories[0] = Some("new".into())), ["c0"]);
}

#[test]
fn a_field_is_required_if_it_matters_and_had_no_gaps_unless_the_user_says_otherwise() {
    let mut fields = fields(6, 1);
    (fields[0].sensitive, fields[2].required, fields[5].required) = (true, Some(false), Some(true));
    let schema = Schema::new(fields).unwrap();
    // x0 is withheld twice, x1 has gaps, x3 and x4 are noise, and x5 never has a value.
    let model = learnt(&schema, 6000, |nth, values| {
        values.numbers.push(f64::NAN);
        let gap = if nth % 3000 < 300 { Some(0) } else { (nth % 100 == 0).then_some(1) };
        gap.into_iter().for_each(|slot| values.numbers[slot] = f64::NAN);
    });
    let predictor = SnapshotPredictor::new(&published(&model), &schema).unwrap();
    let blank = Values { categories: vec![None], ..numbers(&[f64::NAN; 6]) };
    let missing = vec!["c0", "x0", "x5"];
    assert_eq!(predictor.predict(&blank), crate::Answer { missing, ..Default::default() });
    assert_eq!((predictor.score(&blank), predictor.label_and_score(&blank)), (None, None));
}
