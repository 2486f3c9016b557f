//! Self-contained HTML pages, without scripts. The templates escape all that they are given.

mod audit;
mod chart;
mod curves;
mod effects;
mod evaluation;
mod groups;
mod model;
mod surface;

use minijinja::{Environment, UndefinedBehavior, Value};

pub use audit::audit;
pub use evaluation::{Provenance, evaluation};
pub use model::model;

use crate::wording::steers;

/// The most records that a scatter plot shows.
pub const DOTS: usize = 1200;

const TEMPLATES: [(&str, &str); 7] = [
    ("audit.html", include_str!("audit.html")),
    ("page.html", include_str!("page.html")),
    ("chart.html", include_str!("chart.html")),
    ("evaluation.html", include_str!("evaluation.html")),
    ("groups.html", include_str!("groups.html")),
    ("model.html", include_str!("model.html")),
    ("tables.html", include_str!("tables.html")),
];

fn render(name: &str, context: Value) -> String {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    let added =
        TEMPLATES.iter().try_for_each(|(name, source)| templates.add_template(name, source));
    let page = added.and_then(|()| templates.get_template(name)?.render(context));
    let page = page.expect("the templates are constants, and take any text");
    // A control of text direction in a user's text would reorder the figures that follow it.
    page.replace(|c: char| steers(c) && !c.is_ascii_whitespace(), "\u{fffd}")
}

fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Value {
    items.into_iter().collect()
}

fn rows(table: Vec<Vec<String>>) -> Value {
    list(table.into_iter().map(list))
}
