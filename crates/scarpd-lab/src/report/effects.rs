//! One plot for each field, of the mean score against the field's value.

use minijinja::{Value, context};
use scarp::Direction;

use super::chart::{Axis, Chart};
use super::list;
use crate::assessment::{Assessment, Card, Effect, Setting};
use crate::wording::percent;

const SIZE: [f64; 2] = [310.0, 230.0];
const BAR_HEIGHT: f64 = 16.0;

/// The plots share one scale of the score, so that their sizes compare. None if there is no plot.
pub fn plots(model: &Card, data: &Assessment) -> Option<Value> {
    let usual = 100.0 * data.usual_score?;
    let (drawn, others): (Vec<_>, Vec<_>) = data.effects.iter().partition(|it| it.points.len() > 1);
    let scores = drawn.iter().flat_map(|it| &it.points).map(|point| 100.0 * point.mean_score);
    let scale = Axis::coarse("mean score, %", scores.chain([0.0, usual]), "");
    let plots = drawn.iter().map(|effect| {
        let field = model.fields.iter().find(|field| field.name == effect.field);
        let direction = field.and_then(|field| field.monotone).map(|direction| match direction {
Direction::Increasing => "increasing",
Direction::Decreasing => "decreasing",
});
        let (chart, note) = match effect.points[0].value {
            Setting::Number(_) => curve(effect, &scale, usual),
            _ => bars(effect, &scale, usual),
        };
        context! { name => &effect.field, importance => percent(Some(effect.importance)), direction, chart, note }
    });
    let others = Vec::from_iter(others.iter().map(|it| it.field.as_str())).join(", ");
    (!drawn.is_empty()).then(|| context! { plots => list(plots), others })
}

/// A number's plot, and a note on its missing values.
fn curve(effect: &Effect, scale: &Axis, usual: f64) -> (Chart, Option<String>) {
    let points = Vec::from_iter(effect.points.iter().filter_map(|point| match point.value {
        Setting::Number(value) => Some([value, 100.0 * point.mean_score]),
        _ => None,
    }));
    let across = Axis::coarse("", points.iter().map(|[value, _]| *value), "");
    let mut chart = Chart::new(SIZE, across.clone(), scale.clone());
    chart.line("guide", across.ends.map(|end| [end, usual]));
    chart.line("c0", points);
    let missing = effect.points.iter().find(|point| point.value == Setting::Missing);
    (chart, missing.map(|point| format!("If missing: {}.", percent(Some(point.mean_score)))))
}

/// A category's plot, with the highest score on top, and a note on the values that it lacks.
fn bars(effect: &Effect, scale: &Axis, usual: f64) -> (Chart, Option<String>) {
    let mut bars = Vec::from_iter(effect.points.iter().map(|point| match &point.value {
        Setting::Category(value) => (value.as_str(), point.mean_score),
        _ => ("(missing)", point.mean_score),
    }));
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let names = Axis::bands("", bars.iter().map(|(name, _)| *name));
    let height = SIZE[1].max(72.0 + BAR_HEIGHT * bars.len() as f64);
    let mut chart = Chart::new([SIZE[0], height], scale.clone(), names.clone());
    let half = (0.4_f64).min(0.06 * bars.len() as f64);
    for (place, (name, score)) in bars.into_iter().enumerate() {
        let (middle, hint) = (place as f64 + 0.5, format!("{name}: {}", percent(Some(score))));
        chart.rectangle("c0", [0.0, 100.0 * score], [middle - half, middle + half], 1.0, &hint);
    }
    chart.line("guide", names.ends.map(|end| [usual, end]));
    let left_out = effect.values_left_out;
    (chart, (left_out > 0).then(|| format!("Rarer values not shown: {left_out}.")))
}
