//! The plots of how scores rank the positive label: ROC, lift and calibration.

use minijinja::{Value, context};
use scarp::metrics::{Band, Ranking};

use super::chart::{Axis, Chart};
use crate::Comparison;

const SIZE: [f64; 2] = [310.0, 290.0];
/// A curve gets one point for each step of this share of the records.
const STEP: f64 = 0.005;
/// Lift is not drawn below this share of the records, where it is too noisy.
const MIN_LIFT_SHARE: f64 = 0.01;
const CALIBRATION_GROUPS: u64 = 12;

/// The ROC, lift and calibration plots, or None if there is no AUC.
pub fn plots(comparison: &Comparison) -> Option<Value> {
    comparison.original.auc?;
    let lines = |curve: fn(&Ranking) -> Vec<[f64; 2]>| -> Vec<_> {
        let ranked = comparison.outcomes().filter(|(_, outcome)| outcome.auc.is_some());
        ranked.map(|(name, outcome)| (name, curve(&outcome.ranking))).collect()
    };
    Some(three_plots(lines(roc), lines(lift), lines(calibration)))
}

/// The same plots for one model, whose ranking must have an AUC. `calibration` has the mean score
/// and the actual rate of each band, in percent.
pub fn of_model(ranking: &Ranking, calibration: Vec<[f64; 2]>) -> Value {
    let [roc, lift, calibration] =
        [roc(ranking), lift(ranking), calibration].map(|it| vec![("c0", it)]);
    three_plots(roc, lift, calibration)
}

/// The lines of one plot, each with the CSS class that colours it.
type Lines<'a> = Vec<(&'a str, Vec<[f64; 2]>)>;

fn three_plots(rocs: Lines, lifts: Lines, calibrations: Lines) -> Value {
    let percent = |title| Axis::numbers(title, [0.0, 100.0], " %");
    let lift_axis = Axis::numbers(
        "lift",
        lifts.iter().flat_map(|(_, line)| line).map(|point| point[1]).chain([0.0]),
        "",
    );
    let rates = calibrations.iter().flat_map(|(_, line)| line).flatten().copied().chain([0.0]);
    let rate_axis = Axis::numbers("mean score", rates, " %");
    let diagonal = rate_axis.ends.map(|end| [end, end]);
    context! {
        roc => draw(percent("false positive rate"), percent("recall"), [[0.0, 0.0], [100.0, 100.0]], rocs),
        lift => draw(percent("records flagged"), lift_axis, [[0.0, 1.0], [100.0, 1.0]], lifts),
        calibration => draw(rate_axis.clone(), rate_axis.titled("actual rate"), diagonal, calibrations),
    }
}

fn draw(x: Axis, y: Axis, guide: [[f64; 2]; 2], lines: Lines) -> Chart {
    let mut chart = Chart::new(SIZE, x, y);
    chart.line("guide", guide);
    lines.into_iter().for_each(|(name, points)| chart.line(name, points));
    chart
}

/// The records above each of a bounded number of thresholds.
fn flagged(ranking: &Ranking) -> impl Iterator<Item = Band> {
    let (records, mut next) = (ranking.total().records, 0.0);
    ranking.flagged().filter(move |band| {
        let is_kept = band.records as f64 >= next || band.records == records;
        if is_kept {
            next = band.records as f64 + STEP * records as f64;
        }
        is_kept
    })
}

fn roc(ranking: &Ranking) -> Vec<[f64; 2]> {
    let total = ranking.total();
    let point = |band: Band| {
        [
            100.0 * (band.records - band.positives) as f64
                / (total.records - total.positives) as f64,
            100.0 * band.positives as f64 / total.positives as f64,
        ]
    };
    [Band::default()].into_iter().chain(flagged(ranking)).map(point).collect()
}

fn lift(ranking: &Ranking) -> Vec<[f64; 2]> {
    let total = ranking.total();
    let points = flagged(ranking).filter_map(|band| {
        Some([100.0 * band.records as f64 / total.records as f64, band.rate()? / total.rate()?])
    });
    points.filter(|[share, _]| *share >= 100.0 * MIN_LIFT_SHARE).collect()
}

/// The calibration curve. Each group has the same sum of scores, and so about the same number of
/// positives, even if those are rare.
fn calibration(ranking: &Ranking) -> Vec<[f64; 2]> {
    let size = ranking.total().score_sum / CALIBRATION_GROUPS as f64;
    let mut groups: Vec<Band> = Vec::new();
    for band in ranking.bands() {
        match groups.last_mut().filter(|group| group.score_sum < size) {
            Some(group) => *group = group.plus(band),
            None => groups.push(band),
        }
    }
    groups
        .into_iter()
        .filter_map(|group| Some([100.0 * group.mean_score(), 100.0 * group.rate()?]))
        .collect()
}
