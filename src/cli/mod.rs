//! The command line. Each command has a file, which parses, calls and prints.

mod audit;
mod data;
mod evaluate;
mod generate;
mod init;
mod perturb;
pub mod predict;
mod produce;
mod reading;
mod reset;
mod run;
mod terminal;
mod topics;
mod validate;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::dataset::DataError;
use crate::settings::{Invalid, Sources};

/// Hides the sensitive numbers of a Kafka stream in window means, and learns readable rules from
/// the result
#[derive(Parser)]
#[command(name = "scarpd", version)]
struct Cli {
    #[command(flatten, next_help_heading = "Settings")]
    sources: Sources,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the daemon
    Run(run::Run),
    /// Go on after a stop; says what it would do, and acts with --execute
    Reset(reset::Reset),
    /// Draft commented settings from a sample file
    Init(init::Init),
    /// Send a file to the raw topic
    Produce(produce::Produce),
    /// Score a learner on a file, with and without the perturbation
    Evaluate(evaluate::Evaluate),
    /// Write a copy of a file with its sensitive values perturbed
    Perturb(perturb::Perturb),
    /// Measure how much of each sensitive field can be recovered from the output
    Audit(audit::Audit),
    /// Write a synthetic stream
    Generate(generate::Generate),
    /// Check the settings; with --connect, the brokers, topics and rights too
    Validate(validate::Validate),
    /// Print the topics and ACLs that the daemon needs, as commands for Kafka's tools
    Topics(topics::Topics),
}

impl Cli {
    fn run(self) -> anyhow::Result<()> {
        let settings = self.sources.load()?;
        settings.log.start();
        match self.command {
            Command::Run(command) => command.run(&settings),
            Command::Reset(command) => command.run(&settings),
            Command::Init(command) => command.run(settings),
            Command::Produce(command) => command.run(&settings),
            Command::Evaluate(command) => command.run(settings),
            Command::Perturb(command) => command.run(settings),
            Command::Audit(command) => command.run(settings),
            Command::Generate(command) => command.run(),
            Command::Validate(command) => command.run(&settings),
            Command::Topics(command) => command.run(&settings),
        }
    }
}

pub fn main() -> ExitCode {
    let Err(error) = Cli::parse().run() else { return ExitCode::SUCCESS };
    // A reader such as `head` has what it wanted.
    let closed = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
    };
    if error.chain().any(closed) {
        return ExitCode::SUCCESS;
    }
    _ = writeln!(io::stderr(), "error: {error:#}");
    let wrong_usage = |cause: &(dyn std::error::Error + 'static)| {
        cause.is::<Invalid>() || matches!(cause.downcast_ref(), Some(DataError::Usage(_)))
    };
    ExitCode::from(if error.chain().any(wrong_usage) { 2 } else { 1 })
}
