//! The three programs that carry records from a raw topic to a predictions topic.

use std::process::Command;

use anyhow::Result;

use crate::{Options, SCARPD};

/// The smallest heap, of 128 MiB to 1 GiB by doubling, that cost the rival no CPU time.
const JVM: [&str; 2] = ["-Xmx256m", "-XX:+UseParallelGC"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Copy,
    Scarpd,
    Rival,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Copy => "Copy loop",
            Self::Scarpd => "scarpd",
            Self::Rival => "Kafka Streams with MOA",
        }
    }

    /// The last parts of the names of the topics that must be made for it.
    pub fn topics(self) -> &'static [&'static str] {
        match self {
            Self::Rival => &["raw", "privacy", "predictions", "models"],
            _ => &["raw", "privacy", "predictions"],
        }
    }

    /// To be run in a folder that holds `scarpd.toml`.
    pub fn command(self, options: &Options, application: &str, http: &str) -> Result<Command> {
        let mut command = Command::new(match self {
            Self::Copy => std::env::current_exe()?,
            Self::Scarpd => SCARPD.into(),
            Self::Rival => "java".into(),
        });
        match self {
            Self::Copy => command.args(["copy", "-c", "scarpd.toml"]),
            Self::Scarpd => {
                command.args(["run", "-c", "scarpd.toml", "--set", &format!("http.listen={http}")])
            }
            Self::Rival => command
                .args(JVM)
                .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
                .args(["-cp", &options.classpath, "Rival", &options.brokers, application]),
        };
        Ok(command)
    }
}
