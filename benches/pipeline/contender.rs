//! The programs that carry records from a raw topic to a predictions or decisions topic.

use std::process::Command;

use anyhow::{Context, Result};

use crate::Options;
use crate::workload::Workload;

/// The smallest heap, of 128 MiB to 1 GiB by doubling, that cost the rival's tree no CPU time.
const TREE_HEAP: &str = "-Xmx256m";
/// The forest grows with the stream, and outgrows 1 GiB on the default backlog.
const FOREST_HEAP: &str = "-Xmx4g";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Contender {
    Copy,
    EagerCopy,
    Scarpd,
    /// The binary that `--older` names.
    Older,
    /// scarpd with `POST /predict`, and a new snapshot every second.
    Serving,
    Tree,
    Forest,
}

impl Contender {
    pub fn name(self) -> &'static str {
        match self {
            Self::Copy => "Copy loop",
            Self::EagerCopy => "Eager copy loop",
            Self::Scarpd | Self::Serving => "scarpd",
            Self::Older => "The older scarpd",
            Self::Tree => "Kafka Streams with MOA's adaptive tree",
            Self::Forest => "Kafka Streams with MOA's forest of 10 trees",
        }
    }

    pub fn is_rival(self) -> bool {
        matches!(self, Self::Tree | Self::Forest)
    }

    pub fn is_copy(self) -> bool {
        matches!(self, Self::Copy | Self::EagerCopy)
    }

    /// The last parts of the names of the topics that must be made for it.
    pub fn topics(self) -> &'static [&'static str] {
        match self {
            Self::Tree | Self::Forest => &["raw", "privacy", "predictions", "models"],
            Self::Copy => &["raw", "sealed", "privacy", "predictions", "decisions"],
            _ => &["raw", "privacy", "predictions", "decisions"],
        }
    }

    /// The last parts of the names of the topics in which a record has gone all its way. The
    /// accuracy is that of the last.
    pub fn outputs(self, workload: &Workload) -> &'static [&'static str] {
        match self {
            Self::EagerCopy => &["decisions"],
            _ if workload.decides && !self.is_rival() => &["predictions", "decisions"],
            _ => &["predictions"],
        }
    }

    /// To be run in a folder that holds `scarpd.toml` and `rival.json`.
    pub fn command(self, options: &Options, application: &str, http: &str) -> Result<Command> {
        let mut command = Command::new(match self {
            Self::Copy | Self::EagerCopy => std::env::current_exe()?,
            Self::Scarpd | Self::Serving => options.scarpd.clone(),
            Self::Older => options.older.clone().context("there is no older binary")?,
            Self::Tree | Self::Forest => "java".into(),
        });
        match self {
            Self::Copy => command.args(["copy", "-c", "scarpd.toml"]),
            Self::EagerCopy => command.args(["eager-copy", "-c", "scarpd.toml"]),
            Self::Scarpd | Self::Older | Self::Serving => {
                command.args(["run", "-c", "scarpd.toml", "--set", &format!("http.listen={http}")])
            }
            Self::Tree | Self::Forest => {
                let (heap, learner) =
                    if self == Self::Tree { (TREE_HEAP, "tree") } else { (FOREST_HEAP, "forest") };
                command
                    .args([heap, "-XX:+UseParallelGC"])
                    .arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
                    .args(["-cp", &options.classpath, "Rival", &options.brokers, application])
                    .args([learner, "rival.json"])
            }
        };
        if self == Self::Serving {
            command.args(["--set", "decide.listen=127.0.0.1:0"]);
            command.args(["--set", "learner.snapshot_interval=1s"]);
        }
        Ok(command)
    }
}
