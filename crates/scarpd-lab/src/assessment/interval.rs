//! Figures with their 95 % confidence intervals.

/// The standard normal quantile that leaves 2.5 % in each tail.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    /// None where the figure is exact, or the records are too few to give one.
    pub interval: Option<[f64; 2]>,
}

/// So many records out of so many.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub part: u64,
    pub whole: u64,
}

impl Share {
    pub fn value(self) -> Option<f64> {
        (self.whole > 0).then(|| self.part as f64 / self.whole as f64)
    }

    pub fn rest(self) -> Self {
        Self { part: self.whole - self.part, ..self }
    }

    /// With Wilson's interval, which also holds for a share near 0 or 1.
    pub fn estimate(self) -> Option<Estimate> {
        let (value, records) = (self.value()?, self.whole as f64);
        let centre = value + Z * Z / (2.0 * records);
        let reach = Z * ((value * (1.0 - value) + Z * Z / (4.0 * records)) / records).sqrt();
        let ends = [centre - reach, centre + reach];
        let interval = ends.map(|end| (end / (1.0 + Z * Z / records)).clamp(0.0, 1.0));
        Some(Estimate { value, interval: Some(interval) })
    }

    /// This share divided by that of other records, with the interval that Donner and Zou derive
    /// from the intervals of the two shares. None if the other share is 0.
    pub fn over(self, other: Self) -> Option<Estimate> {
        let (top, bottom) = (self.estimate()?, other.estimate().filter(|it| it.value > 0.0)?);
        let ([top_low, top_high], [bottom_low, bottom_high]) = (top.interval?, bottom.interval?);
        let product = top.value * bottom.value;
        // Each end is a root of a quadratic equation. The lower root is written in the form that
        // never divides by 0.
        let term = |value: f64, end: f64| end * (2.0 * value - end);
        let root = |a: f64, b: f64| product + (product * product - a * b).max(0.0).sqrt();
        let (a, b) = (term(top.value, top_low), term(bottom.value, bottom_high));
        let low = if self.part == 0 { 0.0 } else { a / root(a, b) };
        let (a, b) = (term(top.value, top_high), term(bottom.value, bottom_low));
        Some(Estimate { value: top.value / bottom.value, interval: Some([low, root(a, b) / b]) })
    }
}

impl Estimate {
    /// For a figure from 0 to 1 whose error is about normal.
    pub fn with_variance(value: f64, variance: Option<f64>) -> Self {
        let ends = |reach: f64| [(value - reach).max(0.0), (value + reach).min(1.0)];
        Self { value, interval: variance.map(|variance| ends(Z * variance.sqrt())) }
    }
}

/// Named estimates. In JSON each is a plain number or null, and one more member, `intervals`, has
/// their intervals under the same names.
#[derive(Clone, Debug, Default)]
pub struct Estimates(Vec<(&'static str, Option<Estimate>)>);

impl Estimates {
    pub fn add(&mut self, name: &'static str, estimate: Option<Estimate>) {
        self.0.push((name, estimate));
    }

    /// Adds a figure that has no interval.
    pub fn add_plain(&mut self, name: &'static str, value: Option<f64>) {
        self.add(name, value.map(|value| Estimate { value, interval: None }));
    }

    pub fn get(&self, name: &str) -> Option<Estimate> {
        self.0.iter().find(|(known, _)| *known == name)?.1
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        Some(self.get(name)?.value)
    }
}

impl serde::Serialize for Estimates {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde_json::json;
        let values = self.0.iter().map(|&(name, it)| (name, json!(it.map(|it| it.value))));
        let intervals = self.0.iter().filter_map(|&(name, it)| Some((name, it?.interval?)));
        let intervals = json!(indexmap::IndexMap::<_, _>::from_iter(intervals));
        serializer.collect_map(values.chain([("intervals", intervals)]))
    }
}
