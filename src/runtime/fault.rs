//! The two ways in which the loop's work can fail.

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// It may pass. The clients and all state are dropped, and rebuilt from what is committed.
    #[error("{0}")]
    Passing(String),
    #[error(transparent)]
    Stop(#[from] Stop),
}

/// Going on would lose, repeat or disclose something. The message names the cause and the way on.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Stop {
    pub message: String,
    /// The cause is in the settings, so a restart with the same ones cannot help.
    pub in_settings: bool,
}

impl Fault {
    pub fn stop(message: impl Into<String>) -> Self {
        Stop { message: message.into(), in_settings: false }.into()
    }

    pub fn settings(message: impl Into<String>) -> Self {
        Stop { message: message.into(), in_settings: true }.into()
    }
}
