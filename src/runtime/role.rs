//! The two halves of the daemon, and where they begin.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Role {
    /// From the raw topic to the privacy topic
    Perturb,
    /// From the privacy topic to predictions and snapshots
    Learn,
}

impl Role {
    pub const ALL: [Self; 2] = [Self::Perturb, Self::Learn];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Perturb => "perturb",
            Self::Learn => "learn",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

/// Where an application's very first run starts to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    Earliest,
    Latest,
}
