//! How the draws depend on the label and on the other columns.

use super::*;

/// A record's label, and its numbers with the sensitive ones first.
type Raw = (bool, Vec<f64>);

/// Each of `count` records, as it is published, and the number of restarts. The first `sensitive`
/// numbers are hidden.
fn published(
    (count, sensitive): (usize, usize),
    seed: usize,
    make: impl Fn(usize, &mut ChaCha8Rng) -> Raw,
) -> (Vec<Raw>, u64) {
    let (dice, key) = (&mut ChaCha8Rng::seed_from_u64(seed as u64), key(seed));
    let field = |at| Field {
        sensitive: at < sensitive,
        ..Field::new(format!("x{at:02}"), FieldType::Number)
    };
    let schema = Schema::new((0..make(0, dice).1.len()).map(field).collect()).unwrap();
    let mut synthesis = fresh(&schema, 1.0);
    let publish = |offset| {
        let (is_yes, numbers) = make(offset, dice);
        let (label, values) =
            (Some(is_yes.to_string().into()), Values { numbers, categories: Vec::new() });
        let drawn =
            push(&mut synthesis, &Record { label, values, ..Record::default() }, &key, offset);
        synthesis.measure(&key);
        (is_yes, drawn.numbers)
    };
    ((0..count).map(publish).collect(), synthesis.progress().changes)
}

/// About normal, with a mean of 0 and a standard deviation of 1.
fn normal(dice: &mut ChaCha8Rng) -> f64 {
    (0..3).map(|_| dice.random_range(-1.0..1.0)).sum()
}

fn mean(records: &[Raw], of: impl Fn(&Raw) -> Option<f64>) -> f64 {
    let values = Vec::from_iter(records.iter().filter_map(of));
    values.iter().sum::<f64>() / values.len() as f64
}

/// How much higher `of` is on average under the label yes.
fn difference(records: &[Raw], of: impl Fn(&[f64]) -> f64) -> f64 {
    let under = |label| mean(records, |(is_yes, numbers)| (*is_yes == label).then(|| of(numbers)));
    under(true) - under(false)
}

#[test]
fn the_draws_keep_a_weak_dependence_on_each_of_many_columns() {
    let (records, _) = published((16_000, 1), 1, |_, dice| {
        let public = [0; 12].map(|_| normal(dice));
        let hidden = 30.0 + 0.2 * public.iter().sum::<f64>() + 0.72 * normal(dice);
        (dice.random_bool(0.2), [&[hidden], &public[..]].concat())
    });
    for column in 1..=12 {
        let slope = mean(&records[10_000..], |(_, it)| Some((it[0] - 30.0) * it[column]));
        assert!((0.1..0.3).contains(&slope), "column {column}: {slope}");
    }
}

#[test]
fn a_field_that_only_repeats_the_public_ones_tells_nothing_more_of_the_label() {
    let repeating = |_, dice: &mut ChaCha8Rng| {
        let public = [0; 4].map(|_| normal(dice));
        let score = public.iter().sum::<f64>() / 2.0;
        let hidden = 3.0 + 0.6 * score + 0.8 * normal(dice);
        (score + normal(dice) > 1.5, [&[hidden], &public[..]].concat())
    };
    for seed in 0..3 {
        let (records, changes) = published((12_000, 1), seed, repeating);
        let whole = difference(&records[6000..], |it| it[0]);
        let added = difference(&records[6000..], |it| it[0] - 0.3 * it[1..].iter().sum::<f64>());
        assert!(whole > 0.55 && added.abs() < 0.25 && changes == 0, "{seed}: {whole}, {added}");
    }
}

#[test]
fn a_rare_label_gets_draws_of_every_field_from_its_first_window_on() {
    let (records, _) = published((4000, 3), 2, |_, dice| {
        let is_yes = dice.random_bool(0.04);
        (is_yes, (0..4).map(|_| 3.0 + normal(dice) / 2.0 + f64::from(is_yes)).collect())
    });
    // By then about 100 records have had the label.
    for field in 0..3 {
        let apart = difference(&records[2500..], |it| it[field]);
        assert!(apart > 0.3, "field {field}: {apart}");
    }
}

#[test]
fn a_concept_of_three_columns_is_learnt_after_a_drift() {
    // No two of the three columns say anything of the new label.
    let parity = |numbers: &[f64]| numbers[..3].iter().filter(|&&it| it >= 50.0).count() % 2 == 1;
    let (records, changes) = published((35_000, 2), 3, |offset, dice| {
        let numbers = Vec::from_iter((0..6).map(|_| f64::from(dice.random_range(0..100))));
        (if offset < 15_000 { numbers[0] >= 50.0 } else { parity(&numbers) }, numbers)
    });
    let agreeing = mean(&records[27_000..], |(is_yes, it)| Some(f64::from(parity(it) == *is_yes)));
    assert!(agreeing > 0.8 && changes == 1, "{agreeing}, {changes}");
}
