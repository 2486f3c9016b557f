//! The command line. Each command has a file, which parses, calls and prints.

mod reset;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Check the settings
    Validate,
}

impl Cli {
    fn run(self) -> anyhow::Result<()> {
        let settings = self.sources.load()?;
        settings.log.start();
        match self.command {
            Command::Run(command) => command.run(&settings),
            Command::Reset(command) => command.run(&settings),
            Command::Validate => Ok(settings.schema().map(drop)?),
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
    ExitCode::from(if error.chain().any(|cause| cause.is::<Invalid>()) { 2 } else { 1 })
}
