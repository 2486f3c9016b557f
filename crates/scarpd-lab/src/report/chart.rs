//! Places lines, dots and boxes between two axes, for `chart.html` to draw.

use minijinja::{Value, context};
use scarpd_core::record::Text;

use super::list;

/// The number of label colours in the style sheet.
const COLOURS: usize = 10;
const RIGHT: f64 = 22.0;
const TOP: f64 = 26.0;
const BOTTOM: f64 = 46.0;
const LETTER_WIDTH: f64 = 6.6;
const MAX_LETTERS: usize = 22;

/// The CSS class that colours a label.
pub fn colour(labels: &[Text], label: &str) -> String {
    format!("c{}", labels.iter().position(|known| known == label).unwrap_or(0) % COLOURS)
}

#[derive(Clone)]
pub struct Axis {
    title: String,
    pub ends: [f64; 2],
    ticks: Vec<(f64, String)>,
}

impl Axis {
    /// Runs between round numbers around the values. `unit` follows each tick's number.
    pub fn numbers(title: &str, values: impl IntoIterator<Item = f64>, unit: &str) -> Self {
        Self::in_steps(7.0, title, values, unit)
    }

    /// As [`numbers`](Self::numbers), with fewer ticks, for a small plot.
    pub fn coarse(title: &str, values: impl IntoIterator<Item = f64>, unit: &str) -> Self {
        Self::in_steps(4.0, title, values, unit)
    }

    fn in_steps(
        steps: f64,
        title: &str,
        values: impl IntoIterator<Item = f64>,
        unit: &str,
    ) -> Self {
        let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
        let [low, high] = match values.into_iter().fold([f64::MAX, f64::MIN], widen) {
            [low, high] if low > high => [0.0, 1.0],
            [low, high] if high - low <= (high.abs() * 1e-9).max(1e-200) => {
                [low, low + low.abs().max(1.0)]
            }
            ends => ends,
        };
        let rough = (high - low) / steps;
        let power = 10f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0].into_iter().find(|times| times * power >= rough).unwrap_or(10.0)
            * power;
        let (first, last) =
            ((low / step + 1e-9).floor() as i64, (high / step - 1e-9).ceil() as i64);
        let ticks = (first..=last).map(|index| index as f64 * step);
        let ticks = ticks.map(|value| (value, tick(value, step) + unit)).collect();
        Self { title: title.into(), ends: [first as f64 * step, last as f64 * step], ticks }
    }

    /// Band `i` runs from `i` to `i + 1`.
    pub fn bands<'a>(title: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        let ticks =
            names.into_iter().enumerate().map(|(index, name)| (index as f64 + 0.5, name.into()));
        let ticks: Vec<_> = ticks.collect();
        Self { title: title.into(), ends: [0.0, ticks.len().max(1) as f64], ticks }
    }

    pub fn titled(&self, title: &str) -> Self {
        Self { title: title.into(), ..self.clone() }
    }

    fn share(&self, value: f64) -> f64 {
        ((value - self.ends[0]) / (self.ends[1] - self.ends[0])).clamp(0.0, 1.0)
    }
}

fn tick(value: f64, step: f64) -> String {
    let with_places = |scale: f64, suffix: &str| {
        let places = (-(step / scale).log10() - 1e-9).ceil().max(0.0) as usize;
        format!("{:.places$}{suffix}", value / scale)
    };
    match step {
        _ if value == 0.0 => "0".into(),
        _ if !(1e-6..1e12).contains(&step) => format!("{value:.1e}"),
        5e5.. => with_places(1e6, "M"),
        1e3.. => with_places(1e3, "k"),
        _ => with_places(1.0, ""),
    }
}

fn clipped(name: &str, most: usize) -> String {
    match name.chars().nth(most) {
        Some(_) => name.chars().take(most - 1).chain(['…']).collect(),
        None => name.into(),
    }
}

/// Each mark has a CSS class, which gives its colour.
pub struct Chart {
    size: [f64; 2],
    left: f64,
    axes: [Axis; 2],
    boxes: Vec<Value>,
    paths: Vec<Value>,
}

impl Chart {
    pub fn new(size: [f64; 2], x: Axis, y: Axis) -> Self {
        let letters = y.ticks.iter().map(|(_, name)| name.chars().count().min(MAX_LETTERS)).max();
        let left = 22.0 + LETTER_WIDTH * letters.unwrap_or(0).max(3) as f64;
        Self { size, left, axes: [x, y], boxes: Vec::new(), paths: Vec::new() }
    }

    fn place(&self, [x, y]: [f64; 2]) -> [f64; 2] {
        let [width, height] = self.size;
        let across = self.left + self.axes[0].share(x) * (width - self.left - RIGHT);
        let down = height - BOTTOM - self.axes[1].share(y) * (height - TOP - BOTTOM);
        [across, down].map(|pixels| (pixels * 10.0).round() / 10.0)
    }

    pub fn line(&mut self, class: &str, points: impl IntoIterator<Item = [f64; 2]>) {
        let places: Vec<_> = points.into_iter().map(|point| self.place(point)).collect();
        let steps: String = places.iter().map(|[x, y]| format!("L{x} {y}")).collect();
        if let Some([x, y]) = places.first() {
            self.paths.push(
                context! { class => format!("line {class}"), steps => format!("M{x} {y}{steps}") },
            );
        }
    }

    pub fn dots(&mut self, class: &str, points: impl IntoIterator<Item = [f64; 2]>) {
        let places = points.into_iter().map(|point| self.place(point));
        let steps: String = places.map(|[x, y]| format!("M{x} {y}h0")).collect();
        self.paths.push(context! { class => format!("dots {class}"), steps });
    }

    /// `strength` runs from 0 to 1, and `hint` shows when the pointer rests on the box.
    pub fn rectangle(
        &mut self,
        class: &str,
        xs: [f64; 2],
        ys: [f64; 2],
        strength: f64,
        hint: &str,
    ) {
        let ([x, bottom], [right, y]) = (self.place([xs[0], ys[0]]), self.place([xs[1], ys[1]]));
        let [width, height] = [right - x, bottom - y].map(|length| (length * 10.0).round() / 10.0);
        let opacity = (strength * 80.0).round() / 100.0;
        self.boxes.push(context! { class, x, y, width, height, opacity, hint });
    }
}

impl From<Chart> for Value {
    fn from(chart: Chart) -> Self {
        let ([x, y], [width, height]) = (&chart.axes, chart.size);
        let room = (width - chart.left - RIGHT) / x.ticks.len().max(1) as f64 / LETTER_WIDTH;
        let across = x.ticks.iter().map(|(value, name)| {
            context! { at => chart.place([*value, 0.0])[0], name => clipped(name, (room as usize).max(8)) }
        });
        let down = y.ticks.iter().map(|(value, name)| {
            context! { at => chart.place([0.0, *value])[1], name => clipped(name, MAX_LETTERS) }
        });
        context! {
            width,
            height,
            left => chart.left,
            right => width - RIGHT,
            top => TOP,
            bottom => height - BOTTOM,
            x_title => &x.title,
            y_title => &y.title,
            x_ticks => list(across),
            y_ticks => list(down),
            boxes => list(&chart.boxes),
            paths => list(&chart.paths),
        }
    }
}
