//! The command line. Each command has a file, which parses, calls and prints.

mod account;
mod answers;
mod apply;
mod approve;
mod audit;
mod comparison;
mod data;
mod demo;
mod diff;
mod draft_page;
mod evaluate;
mod export;
mod flags;
mod generate;
mod given_keys;
mod init;
mod model;
mod model_source;
mod perturb;
mod policy_words;
mod predict;
mod produce;
mod reading;
mod report;
mod reset;
mod run;
mod source;
mod statement;
mod terminal;
mod topic_sample;
mod topics;
mod validate;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use scarpd_lab::dataset::DataError;

use crate::observe::{Format, Level};
use crate::settings::Invalid;
pub use flags::Sources;

/// Hides the sensitive fields of a Kafka stream, learns readable rules from the result, and decides
/// with them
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
    /// Watch the daemon learn a generated stream; needs no broker
    Demo(demo::Demo),
    /// Recover from an error that stopped the daemon; changes nothing without --execute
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
    /// Say what the settings publish of each field, what is claimed, and what is not protected
    Statement(statement::Statement),
    /// Write a synthetic stream
    Generate(generate::Generate),
    /// Check the settings; with --connect, the brokers, topics and rights too
    Validate(validate::Validate),
    /// Print the topics and ACLs that the daemon needs, as commands for Kafka's tools
    Topics(topics::Topics),
    /// Show, apply, compare, export or approve models
    Model(model::Model),
}

impl Cli {
    /// `logged` becomes the log's format once the log has started.
    fn run(self, logged: &mut Format) -> anyhow::Result<()> {
        let mut settings = self.sources.load()?;
        // Info lines in the log would garble the demo's display.
        if matches!(self.command, Command::Demo(_)) && settings.log.level == Level::Info {
            settings.log.level = Level::Warn;
        }
        settings.log.start();
        *logged = settings.log.format;
        match self.command {
            Command::Run(command) => command.run(&settings),
            Command::Demo(command) => command.run(settings),
            Command::Model(command) => command.run(settings),
            Command::Reset(command) => command.run(&settings),
            Command::Init(command) => command.run(settings, &self.sources.given()?),
            Command::Produce(command) => command.run(&settings),
            Command::Evaluate(command) => command.run(settings),
            Command::Perturb(command) => command.run(settings),
            Command::Audit(command) => command.run(settings),
            Command::Statement(command) => command.run(settings),
            Command::Generate(command) => command.run(),
            Command::Validate(command) => command.run(&settings),
            Command::Topics(command) => command.run(&settings),
        }
    }
}

pub fn main() -> ExitCode {
    crate::daemon::forbid_core_dumps();
    let mut logged = Format::Text;
    let cli = Cli::try_parse().unwrap_or_else(|error| terminal::exit_with_usage(&error));
    let Err(error) = cli.run(&mut logged) else { return ExitCode::SUCCESS };
    // A broken pipe is no error: a reader such as `head` has read all that it wanted.
    let closed = |cause: &(dyn std::error::Error + 'static)| {
        cause.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe)
    };
    if error.chain().any(closed) {
        return ExitCode::SUCCESS;
    }
    match logged {
        Format::Text => terminal::note(format!("error: {error:#}")),
        Format::Json => tracing::error!("{error:#}"),
    }
    let wrong_usage = |cause: &(dyn std::error::Error + 'static)| {
        cause.is::<Invalid>() || matches!(cause.downcast_ref(), Some(DataError::Usage(_)))
    };
    ExitCode::from(if error.chain().any(wrong_usage) { 2 } else { 1 })
}
