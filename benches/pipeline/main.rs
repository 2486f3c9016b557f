//! Whole processes, measured on a real broker. `make bench` prepares and runs this.

mod answers;
mod applicants;
mod block;
mod codecs;
mod compressible;
mod contender;
mod copy;
mod decide;
mod encoding;
mod evaluate;
mod memory;
mod network;
mod predictor;
mod process;
mod race;
mod real;
mod report;
mod requests;
mod scale;
mod trial;
mod workload;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

use crate::workload::Workload;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    /// Passed by `cargo bench`
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Print the tables
    Measure(Box<Options>),
    /// Be the copy loop, with the Kafka settings of scarpd
    Copy(scarpd::cli::Sources),
    /// Be the copy loop from raw to decisions, which commits as soon as its input is drained
    EagerCopy(scarpd::cli::Sources),
}

#[derive(Clone, clap::Args)]
struct Options {
    #[arg(long)]
    brokers: String,
    /// The brokers behind round trips of 20 ms and of 50 ms
    #[arg(long)]
    delayed: Vec<String>,
    /// Where Java finds the rival, Kafka Streams and MOA
    #[arg(long)]
    classpath: String,
    /// A Python that has LightGBM
    #[arg(long, default_value = "python3")]
    python: PathBuf,
    /// The binary to measure
    #[arg(long, default_value = env!("CARGO_BIN_EXE_scarpd"))]
    scarpd: PathBuf,
    /// An older binary to compare it with
    #[arg(long)]
    older: Option<PathBuf>,
    /// How many times as fast as the older binary it must be
    #[arg(long, default_value_t = 1.0)]
    speedup: f64,
    /// A data file of the user's
    #[arg(long, requires_all = ["label", "sensitive"])]
    data: Option<PathBuf>,
    /// Its field to predict
    #[arg(long)]
    label: Option<String>,
    /// Its sensitive fields, separated by commas
    #[arg(long)]
    sensitive: Option<String>,
    /// The size of the backlog
    #[arg(long, value_parser = clap::value_parser!(u64).range(10_000..))]
    records: u64,
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    parts: Vec<Part>,
}

impl Options {
    /// The workload of `--data`, if that is given.
    fn file(&self) -> anyhow::Result<Option<Workload>> {
        let (Some(data), Some(label), Some(sensitive)) = (&self.data, &self.label, &self.sensitive)
        else {
            return Ok(None);
        };
        Workload::file(&self.scarpd, data, label, sensitive).map(Some)
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Real,
    File,
    Block,
    Predictor,
    Evaluate,
    Decide,
    Network,
    Codecs,
    Compressible,
    Scale,
    Memory,
}

fn main() -> anyhow::Result<()> {
    match Cli::parse().command {
        None => eprintln!("This benchmark needs a broker and its rival: run `make bench`."),
        Some(Command::Copy(sources)) => copy::run(&sources.load()?)?,
        Some(Command::EagerCopy(sources)) => copy::run_eagerly(&sources.load()?.cluster()?)?,
        Some(Command::Measure(options)) => {
            let mut targets = report::Targets::default();
            for part in &options.parts {
                match part {
                    Part::Real => real::on_applicants(&options, &mut targets)?,
                    Part::File => real::on_file(&options, &mut targets)?,
                    Part::Block => block::measure(&options, &mut targets)?,
                    Part::Predictor => predictor::measure(&options, &mut targets)?,
                    Part::Network => network::measure(&options, &mut targets)?,
                    Part::Compressible => compressible::measure(&options, &mut targets)?,
                    Part::Codecs => codecs::measure(&options, &mut targets)?,
                    Part::Decide => decide::measure(&options, &mut targets)?,
                    Part::Evaluate => evaluate::measure(&options, &mut targets)?,
                    Part::Scale => scale::measure(&options, &mut targets)?,
                    Part::Memory => memory::measure(&options, &mut targets)?,
                }
            }
            targets.conclude()?;
        }
    }
    Ok(())
}
