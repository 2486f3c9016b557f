//! `scarpd evaluate` against MOA's command line: test-then-train on one file, as whole processes.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::Options;
use crate::process::time;
use crate::report::{self, Spread, Targets};

const RECORDS: u64 = 200_000;

pub fn measure(options: &Options, targets: &mut Targets) -> Result<()> {
    let folder = TempDir::new()?;
    let command = |program: &Path| {
        let mut command = Command::new(program);
        command.current_dir(folder.path());
        command
    };
    for file in ["agrawal.csv", "agrawal.arff"] {
        let count = RECORDS.to_string();
        time(
            command(&options.scarpd).args(["generate", "agrawal", "--count", &count, "-o", file]),
        )?;
    }

    // Each gives CPU seconds, and the accuracy in per cent.
    let scarpd = || -> Result<(f64, f64)> {
        let arguments = ["evaluate", "agrawal.csv", "--label", "class", "--json"];
        let (seconds, output) = time(command(&options.scarpd).args(arguments))?;
        let scores: serde_json::Value = serde_json::from_str(&output)?;
        Ok((seconds, scores["original"]["accuracy"].as_f64().context("no accuracy")? * 100.0))
    };
    let moa = || -> Result<(f64, f64)> {
        let task = format!(
            "EvaluatePrequential -l trees.HoeffdingTree -s (ArffFileStream -f agrawal.arff) \
             -e BasicClassificationPerformanceEvaluator -f {RECORDS}"
        );
        let arguments = ["-XX:+UseSerialGC", "-cp", &options.classpath, "moa.DoTask", &task];
        let (seconds, output) = time(command("java".as_ref()).args(arguments))?;
        let accuracy = moa_accuracy(&output).with_context(|| format!("MOA printed {output}"))?;
        Ok((seconds, accuracy))
    };

    eprintln!("evaluate");
    let (mut ours, mut tree) = (Vec::new(), Vec::new());
    for _ in 0..options.rounds {
        ours.push(scarpd()?);
        tree.push(moa()?);
    }

    let title = format!("Test-then-train on a file of {RECORDS} Agrawal records");
    report::heading(&title, &["", "CPU seconds", "Accuracy %"]);
    let [ours, tree] =
        [("scarpd evaluate", ours), ("MOA's Hoeffding tree", tree)].map(|(name, rounds)| {
            let seconds = Spread::of(&rounds, |(seconds, _)| *seconds);
            report::row(name, &[seconds.show(2), format!("{:.1}", rounds[0].1)]);
            seconds.median()
        });
    targets.at_least("evaluate, times as fast as the Hoeffding tree", tree / ours, 6.0);
    Ok(())
}

/// MOA prints a table in CSV, whose last row covers the whole file.
fn moa_accuracy(output: &str) -> Option<f64> {
    const COLUMN: &str = "classifications correct (percent)";
    let header = output.lines().find(|line| line.contains(COLUMN))?;
    let column = header.split(',').position(|name| name == COLUMN)?;
    output.trim_end().lines().last()?.split(',').nth(column)?.parse().ok()
}
