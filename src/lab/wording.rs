//! Figures and users' text as the terminal and the reports show them.

use super::Outcome;
use crate::perturb::{Method, PerturbSettings};

const NONE: &str = "n/a";

/// The text with control and direction characters spelt out, so that it cannot steer a terminal.
pub fn printable(text: &str) -> String {
    let spelt = |c: char| if steers(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spelt).collect()
}

pub fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or(NONE.into(), |share| format!("{:.1} %", share * 100.0))
}

pub fn decimals(number: Option<f64>, places: usize) -> String {
    number.map_or(NONE.into(), |number| format!("{number:.places$}"))
}

pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// Such as "block, window 10, epsilon 1".
pub fn method(settings: &PerturbSettings) -> String {
    let (method, window) = (settings.method.unwrap_or(Method::Block), settings.window);
    let epsilon = settings.epsilon.map(|epsilon| format!(", epsilon {epsilon}"));
    format!("{method}, window {window}{}", epsilon.unwrap_or_default())
}

/// Each measure's name and value, in the order in which they are shown.
pub fn measures(outcome: &Outcome) -> [(&'static str, String); 10] {
    [
        ("Accuracy", percent(outcome.accuracy)),
        ("Kappa", decimals(outcome.kappa, 3)),
        ("Majority baseline", percent(outcome.majority_accuracy)),
        ("Rules alone", percent(outcome.rules_accuracy)),
        ("Rules", count(outcome.rules as u64)),
        ("Conditions a rule", decimals(Some(outcome.conditions_per_rule), 1)),
        ("Fields in use", count(outcome.fields_in_use as u64)),
        ("Splits", count(outcome.splits)),
        ("Drifts", count(outcome.drifts)),
        ("Seconds", decimals(Some(outcome.seconds), 2)),
    ]
}
