use scarpd_core::record::{Field, FieldType, ProtectedField, Text};

use super::effects::settings;
use super::interval::Share;
use super::proxies::cramers_v;
use super::sample::{Column, roundest};
use super::stability::psi;
use super::tally::Tally;
use super::*;

#[track_caller]
fn assert_near(found: f64, expected: f64, tolerance: f64) {
    assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
}

#[track_caller]
fn assert_interval(estimate: Option<Estimate>, expected: [f64; 2], tolerance: f64) {
    let interval = estimate.unwrap().interval.unwrap();
    interval.into_iter().zip(expected).for_each(|(end, it)| assert_near(end, it, tolerance));
}

/// For each score, so many positive and so many negative records, flagged from 0.5 on.
fn answers(scores: &[(f64, usize, usize)]) -> Vec<Option<Judged>> {
    let of_score = |&(score, positives, negatives): &(f64, usize, usize)| {
        (0..positives + negatives).map(move |nth| {
            Some(Judged { score, is_flagged: score >= 0.5, is_positive: Some(nth < positives) })
        })
    };
    scores.iter().flat_map(of_score).collect()
}

/// 15 positive and 25 negative records.
const WORKED: [(f64, usize, usize); 3] = [(0.9, 8, 2), (0.5, 5, 5), (0.1, 2, 18)];

fn worked_tally() -> Tally {
    let mut tally = Tally::default();
    answers(&WORKED).into_iter().for_each(|answer| tally.add(answer));
    tally
}

#[test]
fn the_auc_its_interval_and_ks_of_a_worked_ranking_come_out() {
    let tally = worked_tally();
    // The positives beat 24, 20.5 and 9 of the negatives, counting a tie as a half.
    assert_near(tally.auc().unwrap().value, (8.0 * 24.0 + 5.0 * 20.5 + 2.0 * 9.0) / 375.0, 1e-12);
    // DeLong's variance is 0.038489 / 14 + 0.036444 / 24.
    assert_interval(tally.auc(), [0.70529, 0.96137], 1e-5);
    assert_near(tally.ks().unwrap(), 13.0 / 15.0 - 7.0 / 25.0, 1e-12);
}

#[test]
fn a_reversed_tally_is_about_the_other_label() {
    let mut tally = worked_tally();
    tally.reverse();
    assert_near(tally.auc().unwrap().value, 5.0 / 6.0, 1e-12);
    assert_eq!((tally.flagged.positives, tally.flagged.negatives), (18, 2));
    tally.apply_threshold(0.5);
    assert_eq!((tally.flagged.positives, tally.flagged.negatives), (23, 7));
}

#[test]
fn the_cheapest_threshold_falls_as_a_miss_gets_dearer() {
    let cheapest = |costs: &str| {
        let found = costs.parse::<Costs>().unwrap().cheapest(&worked_tally()).unwrap();
        (found.threshold, [found.cost, found.cost_as_answered, found.cost_without_model])
    };
    let per_record = |costs: [f64; 3]| costs.map(|cost| cost / 40.0);
    assert_eq!(cheapest("100,1"), (1.0, per_record([15.0, 702.0, 15.0])));
    assert_eq!(cheapest("2,1"), (0.9, per_record([11.0, 16.0, 15.0])));
    assert_eq!(cheapest("1,5"), (0.5, per_record([17.0, 17.0, 25.0])));
    assert_eq!(cheapest("1,20"), (0.1, per_record([25.0, 47.0, 25.0])));
    for wrong in ["1", "1,2,3", "0,1", "-1,2", "nan,1", "1,inf", "a,b"] {
        assert!(wrong.parse::<Costs>().is_err(), "{wrong}");
    }
}

#[test]
fn the_intervals_of_a_share_and_of_a_ratio_are_the_textbook_ones() {
    let share = |part, whole| Share { part, whole };
    assert_interval(share(8, 10).estimate(), [0.4902, 0.9433], 1e-4);
    assert_interval(share(0, 20).estimate(), [0.0, 0.1611], 1e-4);
    // With this many records it is near 0.8 times exp(±1.96 × 0.05), the interval of the log ratio.
    assert_interval(share(400, 1000).over(share(500, 1000)), [0.7253, 0.8824], 1e-3);
    let [low, high] = share(0, 20).over(share(20, 20)).unwrap().interval.unwrap();
    assert!(low == 0.0 && (0.1611..0.17).contains(&high), "{low} {high}");
    assert_eq!(share(1, 20).over(share(0, 20)), None);
}

#[test]
fn each_group_has_its_own_figures_and_a_small_one_is_only_counted() {
    let sex = ProtectedField { field: Field::new("sex", FieldType::Category), cuts: Vec::new() };
    let mut breakdown = Breakdown::new(&[sex]);
    let mut add = |group: Option<&str>, answers: Vec<Option<Judged>>| {
        answers.into_iter().for_each(|answer| breakdown.add(&[group.map(Text::from)], answer));
    };
    add(Some("f"), answers(&WORKED));
    add(Some("f"), vec![None; 3]);
    add(Some("m"), answers(&[(0.9, 3, 1), (0.1, 2, 14)]));
    add(Some("rare"), answers(&[(0.1, 0, 19)]));
    add(None, answers(&[(0.9, 2, 0)]));
    let json = serde_json::to_value(breakdown.finish().1).unwrap();
    let expected = [
        ("records", 40.0, 20.0),
        ("unanswered", 3.0, 0.0),
        ("flagged", 0.5, 0.2),
        ("impact_ratio", 0.5 / 0.8, 1.0),
        ("flagged_ratio", 1.0, 0.2 / 0.5),
        ("auc", 5.0 / 6.0, (3.0 * 14.5 + 2.0 * 7.0) / 75.0),
        ("false_positive_rate", 7.0 / 25.0, 1.0 / 15.0),
        ("false_negative_rate", 2.0 / 15.0, 2.0 / 5.0),
        ("mean_score", 0.4, 0.26),
        ("rate", 15.0 / 40.0, 5.0 / 20.0),
    ];
    for (name, of_women, of_men) in expected {
        assert_near(json["groups"]["sex"]["f"][name].as_f64().unwrap(), of_women, 1e-12);
        assert_near(json["groups"]["sex"]["m"][name].as_f64().unwrap(), of_men, 1e-12);
    }
    assert_eq!(
        json["ungrouped"]["sex"],
        serde_json::json!({"without_value": 2, "in_small_groups": 19})
    );
    assert!(!json.to_string().contains("rare"));
}

#[test]
fn no_calibration_band_is_smaller_than_a_group_may_be() {
    for records in [20, 39, 45, 219, 1003] {
        let scores =
            Vec::from_iter((1..=records).map(|nth| (nth as f64 / 2000.0, nth % 2, 1 - nth % 2)));
        let mut tally = Tally::default();
        answers(&scores).into_iter().for_each(|answer| tally.add(answer));
        let sizes = Vec::from_iter(tally.calibration().iter().map(|band| band.records));
        assert_eq!(sizes.iter().sum::<u64>(), records as u64);
        assert!(sizes.len() <= 10 && sizes.iter().all(|&size| size >= MIN_RECORDS), "{sizes:?}");
    }
}

fn numbers(runs: &[(f64, usize)]) -> Column<'static> {
    Column::Numbers(runs.iter().flat_map(|&(value, times)| vec![value; times]).collect())
}

#[test]
fn the_stability_index_sees_shifts_gaps_and_new_values() {
    let even = numbers(&[(1.0, 50), (2.0, 50)]);
    assert_eq!(psi(&even, &even), 0.0);
    // 0.3 ln(0.8 / 0.5) + 0.3 ln(0.5 / 0.2) is 0.3 ln 4.
    assert_near(psi(&even, &numbers(&[(1.0, 80), (2.0, 20)])), 0.3 * 4_f64.ln(), 1e-12);
    // A share of 0 counts as 0.001.
    let half_gone = 2.0 * 0.499 * 500_f64.ln();
    assert_near(psi(&even, &numbers(&[(1.0, 50), (f64::NAN, 50)])), half_gone, 1e-12);
    let [a, b, c] = ["a", "b", "c"].map(Text::from);
    let pair = |other| Column::Categories(vec![Some(&a), Some(other)]);
    assert_near(psi(&pair(&b), &pair(&c)), half_gone, 1e-12);
    let [seldom, often] = [5, 50].map(|zeros| numbers(&[(0.0, zeros), (1.0, 100 - zeros)]));
    assert_near(psi(&seldom, &often), 0.45 * 19_f64.ln(), 1e-12);
}

#[test]
fn a_field_is_tied_to_a_group_by_what_it_tells_and_not_by_having_many_values() {
    assert_near(cramers_v((0..1000).map(|row| (row % 2, row % 2))), 1.0, 1e-9);
    assert_eq!(cramers_v((0..1000).map(|row| (row / 2 % 2, row % 2))), 0.0);
    assert_eq!(cramers_v((0..1000).map(|row| (row, row % 2))), 0.0);
    // The table is 40, 10, 10, 40, so phi squared is 0.36 before the correction of 1 / 99.
    let pairs = (0..100).map(|row| (row % 2, (row + usize::from(row < 20)) % 2));
    assert_near(cramers_v(pairs), ((0.36_f64 - 1.0 / 99.0) / (1.0 - 1.0 / 99.0)).sqrt(), 1e-12);
    assert_eq!(cramers_v([].into_iter()), 0.0);
}

#[test]
fn the_roundest_number_lies_in_its_range() {
    let cases = [
        (0.1234, 0.31, 0.3),
        (0.29, 0.3, 0.3),
        (-3.0, 7.0, 0.0),
        (1987.0, 1994.5, 1990.0),
        (-57.0, -43.0, -50.0),
    ];
    cases.into_iter().for_each(|(low, high, round)| assert_eq!(roundest(low, high), round));
    for number in [0.0, 51_234.56, -1e300, 1e-300] {
        assert_eq!(roundest(number, number), number);
    }
}

#[test]
fn a_plot_has_neither_an_extreme_nor_a_rare_value() {
    let salaries = (0..400).map(|nth| 20_017.0 + 101.0 * f64::from(nth)).chain([9_876_543.0, 3.0]);
    let (points, _) = settings(&Column::Numbers(salaries.collect()));
    let ends = [&points[0], &points[points.len() - 1]];
    assert_eq!(ends, [&Setting::Number(22_000.0), &Setting::Number(58_000.0)]);
    assert_eq!(settings(&numbers(&[(1.0, 30), (2.0, 30)])).0, []);

    let [clerk, judge] = ["clerk", "judge"].map(Text::from);
    let jobs = [vec![Some(&clerk); 20], vec![Some(&judge); 19], vec![None; 19]].concat();
    assert_eq!(settings(&Column::Categories(jobs)), (vec![Setting::Category(clerk.clone())], 1));
}
