//! Markdown tables, ready for docs/performance.md.

/// One figure from each round.
pub struct Spread(Vec<f64>);

impl Spread {
    pub fn of<T>(rounds: impl IntoIterator<Item = T>, figure: impl Fn(T) -> f64) -> Self {
        let mut figures: Vec<_> = rounds.into_iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        Self(figures)
    }

    pub fn median(&self) -> f64 {
        self.0[(self.0.len() - 1) / 2].midpoint(self.0[self.0.len() / 2])
    }

    /// The median, then the lowest and the highest.
    pub fn show(&self, decimals: usize) -> String {
        let median = format!("{:.decimals$}", self.median());
        match self.0[..] {
            [low, .., high] => format!("{median} ({low:.decimals$} to {high:.decimals$})"),
            _ => median,
        }
    }
}

pub fn heading(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

pub fn row(name: &str, cells: &[String]) {
    println!("| {name} | {} |", cells.join(" | "));
}

#[derive(Default)]
pub struct Targets {
    rows: Vec<(String, [String; 3])>,
    missed: usize,
}

impl Targets {
    pub fn at_least(&mut self, measure: impl Into<String>, value: f64, bound: f64) {
        self.add(measure.into(), value, format!("at least {bound}"), value >= bound);
    }

    pub fn at_most(&mut self, measure: impl Into<String>, value: f64, bound: f64) {
        self.add(measure.into(), value, format!("at most {bound}"), value <= bound);
    }

    fn add(&mut self, measure: String, value: f64, target: String, met: bool) {
        let decimals = match value.abs() {
            ..0.1 => 3,
            ..20.0 => 2,
            _ => 0,
        };
        let verdict = if met { "yes" } else { "no" };
        self.rows.push((measure, [format!("{value:.decimals$}"), target, verdict.into()]));
        self.missed += usize::from(!met);
    }

    /// Prints the table, and fails if a target was missed.
    pub fn conclude(&self) -> anyhow::Result<()> {
        heading(
            "scarpd against its targets, from the medians",
            &["Measure", "Result", "Target", "Met"],
        );
        for (measure, cells) in &self.rows {
            row(measure, cells);
        }
        anyhow::ensure!(self.missed == 0, "{} of {} targets missed", self.missed, self.rows.len());
        Ok(())
    }
}
