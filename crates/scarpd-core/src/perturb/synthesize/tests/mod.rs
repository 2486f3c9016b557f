//! That only noisy counts reach the draws, and that the draws are of use.

mod dependence;
mod domain;
mod epsilon;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::perturb::Secret;
use crate::record::{Field, FieldType, Record, Schema, Values};

const SEXES: [&str; 2] = ["f", "m"];

fn sex() -> Field {
    let values = SEXES.map(String::from).to_vec();
    Field { sensitive: true, values, ..Field::new("sex", FieldType::Category) }
}

fn schema() -> Schema {
    let pay =
        Field { sensitive: true, range: Some([0.0, 1e5]), ..Field::new("pay", FieldType::Number) };
    Schema::new(vec![pay, sex(), Field::new("score", FieldType::Number)]).unwrap()
}

/// The same, with neither a range nor values.
fn open_schema() -> Schema {
    let open = |(field, _): (&Field, _)| Field { range: None, values: Vec::new(), ..field.clone() };
    Schema::new(schema().fields().map(open).collect()).unwrap()
}

fn budget(epsilon: f64) -> Budget {
    Budget { epsilon, delta: DEFAULT_DELTA, window: 1024, records_per_person: 1 }
}

fn key(number: usize) -> DrawKey {
    DrawKey::for_file(&Secret::new(&number.to_le_bytes()), "test")
}

fn record(numbers: &[f64], sex: &str) -> Record {
    let values = Values { numbers: numbers.to_vec(), categories: vec![Some(sex.into())] };
    Record { values, ..Record::default() }
}

/// The label is "yes" above a pay of 60,000, which nine in ten men and few women have.
fn applicant(dice: &mut ChaCha8Rng) -> Record {
    let pay = f64::from(dice.random_range(20_000..100_000));
    let is_man = (pay >= 60_000.0) == dice.random_bool(0.9);
    let label = Some(if pay >= 60_000.0 { "yes" } else { "no" }.into());
    Record { label, ..record(&[pay, dice.random()], SEXES[usize::from(is_man)]) }
}

fn push(synthesis: &mut Synthesis, raw: &Record, key: &DrawKey, offset: usize) -> Values {
    let place = (key, [0, 0, offset as i64]);
    synthesis.perturb(&mut raw.clone(), raw.label.as_deref(), true, place).record().values.clone()
}

fn stream(count: usize) -> Vec<Record> {
    let dice = &mut ChaCha8Rng::seed_from_u64(1);
    (0..count).map(|_| applicant(dice)).collect()
}

fn fresh(schema: &Schema, epsilon: f64) -> Synthesis {
    let mut synthesis = Synthesis::default();
    synthesis.adopt(schema, budget(epsilon));
    synthesis
}

fn bytes(value: &impl serde::Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).unwrap()
}

#[test]
fn given_the_noisy_counts_no_output_depends_on_a_raw_value() {
    [schema(), open_schema()].iter().for_each(assert_only_noisy_counts_matter);
}

/// The label turns into its opposite halfway, so that the stream has every kind of window.
fn assert_only_noisy_counts_matter(schema: &Schema) {
    let (mut real, mut other, key) = (fresh(schema, 1.0), fresh(schema, 1.0), key(0));
    let (mut drawn, mut sums, mut halves, mut pairs) = (0, 0, 0, 0);
    for (offset, mut raw) in stream(16_000).into_iter().enumerate() {
        if offset >= 8000 {
            raw.label = Some(if raw.label.as_deref() == Some("yes") { "no" } else { "yes" }.into());
        }
        // The second label is rare at first, so that its first window comes late.
        if offset < 2000 && offset % 16 != 0 && raw.label.as_deref() == Some("yes") {
            continue;
        }
        let pay = [f64::NAN, -5.0, 1e99][offset % 3];
        let changed =
            Record { label: raw.label.clone(), ..record(&[pay, raw.values.numbers[1]], "x") };
        let published = push(&mut real, &raw, &key, offset);
        assert_eq!(bytes(&published), bytes(&push(&mut other, &changed, &key, offset)), "{offset}");
        drawn += usize::from(!published.numbers[0].is_nan());
        let Some(spent) = real.measure(&key) else { continue };
        other.replay(&spent);
        for label in [spent.label].into_iter().chain(spent.partner.as_ref().map(|it| it.0)) {
            assert_eq!([real.held(label), other.held(label)], [0, 0], "{offset}");
        }
        sums += usize::from(spent.has_sums());
        halves += usize::from(matches!(spent.measurements[0], measure::Measurement::Halves { .. }));
        pairs += usize::from(spent.partner.is_some());
    }
    assert!(drawn > 13_000 && real.progress().windows > 15, "{drawn}");
    assert!(sums > 0 && halves > 0 && pairs > 0, "{sums}, {halves}, {pairs}");
}

#[test]
fn the_draws_keep_what_the_sensitive_fields_say_of_the_label() {
    [schema(), open_schema()].iter().for_each(assert_draws_agree_with_label);
}

fn assert_draws_agree_with_label(schema: &Schema) {
    let (mut synthesis, key, mut agreeing) = (fresh(schema, 1.0), key(0), [0, 0]);
    for (offset, raw) in stream(20_000).iter().enumerate() {
        let (drawn, is_yes) =
            (push(&mut synthesis, raw, &key, offset), raw.label.as_deref() == Some("yes"));
        synthesis.measure(&key);
        assert_eq!(drawn.numbers[1], raw.values.numbers[1]);
        if offset >= 10_000 {
            agreeing[0] += usize::from((drawn.numbers[0] >= 60_000.0) == is_yes);
            agreeing[1] += usize::from((drawn.categories[0].as_deref() == Some("m")) == is_yes);
        }
    }
    assert!(agreeing[0] > 9700 && (8700..9300).contains(&agreeing[1]), "{agreeing:?}");
}

#[test]
fn a_long_steady_stream_is_measured_seldom_and_its_drift_is_still_followed() {
    let (mut synthesis, key) = (fresh(&schema(), 1.0), key(0));
    let (mut windows, mut agreeing) = ([0; 7], [0; 7]);
    for (offset, mut raw) in stream(140_000).into_iter().enumerate() {
        let (part, is_high) = (offset / 20_000, raw.values.numbers[0] >= 60_000.0);
        let is_flipped = part >= 5;
        raw.label = Some(if is_high != is_flipped { "yes" } else { "no" }.into());
        let drawn = push(&mut synthesis, &raw, &key, offset);
        windows[part] +=
            synthesis.measure(&key).map_or(0, |it| 1 + usize::from(it.partner.is_some()));
        agreeing[part] += usize::from((drawn.numbers[0] >= 60_000.0) == is_high);
    }
    assert!(windows[1] >= 18 && windows[4] <= 5 && windows[6] >= 18, "{windows:?}");
    assert!(agreeing[4] > 19_400 && agreeing[6] > 19_000, "{agreeing:?}");
}

#[test]
fn a_record_without_a_label_gets_no_value_and_is_not_measured() {
    let (mut synthesis, key) = (fresh(&schema(), 1.0), key(0));
    for (offset, raw) in stream(3000).into_iter().enumerate() {
        let has_label = offset < 2000;
        let raw = Record { label: raw.label.filter(|_| has_label), ..raw };
        let drawn = push(&mut synthesis, &raw, &key, offset);
        let is_untouched = drawn.numbers[0].is_nan() && drawn.categories[0].is_none();
        assert!(synthesis.measure(&key).is_none() && is_untouched || has_label);
    }
}

#[test]
fn odd_values_and_many_labels_give_draws_within_the_declared_domain() {
    let odd = [f64::NAN, 0.0, -0.0, 1e100, -1e100, 5e-324, 1e5, 99_999.999];
    for (seed, epsilon) in [(1, 0.001), (2, 1.0), (3, 1000.0)] {
        let (mut synthesis, key) = (fresh(&schema(), epsilon), key(seed));
        let dice = &mut ChaCha8Rng::seed_from_u64(seed as u64);
        for offset in 0..12_000 {
            let numbers =
                [0; 2].map(|_| odd[dice.random_range(0..odd.len().min(1 + offset / 1000))]);
            let label = dice.random_range(0..if offset % 4 == 0 { 50 } else { 2 }).to_string();
            let raw = Record {
                label: Some(label.into()),
                ..record(&numbers, ["f", "m", "x"][offset % 3])
            };
            let drawn = push(&mut synthesis, &raw, &key, offset);
            synthesis.measure(&key);
            assert!(drawn.numbers[0].is_nan() || (0.0..=1e5).contains(&drawn.numbers[0]));
            assert!(matches!(drawn.categories[0].as_deref(), None | Some("f" | "m" | "other")));
        }
    }
}

#[test]
fn records_that_came_under_a_smaller_budget_are_not_measured_with_a_larger_one() {
    let state_after_change_to = |epsilon: f64, pay: f64| {
        let mut synthesis = fresh(&schema(), 1.0);
        let raw = Record { label: Some("yes".into()), ..record(&[pay, 0.5], "f") };
        push(&mut synthesis, &raw, &key(0), 0);
        assert_eq!(synthesis.adopt(&schema(), budget(epsilon)), epsilon > 1.0);
        bytes(&synthesis)
    };
    assert_eq!(state_after_change_to(8.0, 30_000.0), state_after_change_to(8.0, 70_000.0));
    assert_ne!(state_after_change_to(0.5, 30_000.0), state_after_change_to(0.5, 70_000.0));
}
