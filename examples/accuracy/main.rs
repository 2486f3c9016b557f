//! Prints the tables of docs/accuracy.md, through the same code as `scarpd evaluate`.

mod drift;
mod files;
mod outcomes;
mod perturbation;
mod shapes;

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use scarp::{LearnerKind, LearnerSettings};

#[derive(Clone, Copy, ValueEnum)]
enum Table {
    /// scarp and hoeffding on each file of DATA
    Files,
    /// The AUC and log loss on each file of DATA, whose outcome is the label yes
    Outcomes,
    /// The perturbation paper's tables, on agrawal.csv and adult.csv of DATA
    Perturbation,
    /// Decisions under synthesize after each drift of Agrawal's stream
    Drift,
    /// SCARP's Table 1
    Shapes,
    /// Halves at the paper's 500 million records
    Endless,
}

#[derive(Parser)]
struct Options {
    #[arg(default_values = ["files", "perturbation", "shapes"])]
    tables: Vec<Table>,
    /// A folder of CSV files whose label is named class
    #[arg(long, value_name = "DATA")]
    data: Option<PathBuf>,
}

fn main() -> Result<()> {
    let Options { tables, data } = Options::parse();
    for table in tables {
        match (table, &data) {
            (Table::Files, Some(folder)) => files::print(folder)?,
            (Table::Outcomes, Some(folder)) => outcomes::print(folder)?,
            (Table::Perturbation, Some(folder)) => perturbation::print(folder)?,
            (Table::Drift, _) => drift::print()?,
            (Table::Shapes, _) => shapes::print()?,
            (Table::Endless, _) => shapes::print_endless()?,
            (_, None) => bail!("name the folder of CSV files, as in: make accuracy DATA=streams"),
        }
    }
    Ok(())
}

fn learner(kind: LearnerKind, experts: bool) -> LearnerSettings {
    LearnerSettings { kind, experts, ..LearnerSettings::default() }
}

/// Begins a Markdown table.
fn print_head(title: &str, columns: &[&str]) {
    println!("\n{title}\n\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
}

fn percent(share: Option<f64>) -> f64 {
    100.0 * share.unwrap_or(f64::NAN)
}
