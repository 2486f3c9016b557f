//! A broker for one test alone, which that test may stop.

use std::process::{Command, Stdio};

use tempfile::TempDir;

pub struct OwnBroker {
    folder: TempDir,
    pub address: String,
}

impl OwnBroker {
    pub fn up() -> Self {
        let mut broker = Self { folder: TempDir::new().unwrap(), address: String::new() };
        broker.address = broker.order("up").trim().to_owned();
        broker
    }

    /// A command of `scripts/kafka`: stop, kill or start.
    pub fn order(&self, command: &str) -> String {
        let output = self.script(command).stderr(Stdio::inherit()).output().unwrap();
        assert!(output.status.success(), "scripts/kafka {command} failed");
        String::from_utf8(output.stdout).unwrap()
    }

    fn script(&self, command: &str) -> Command {
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka"));
        script.arg(command).arg(self.folder.path());
        script
    }
}

impl Drop for OwnBroker {
    fn drop(&mut self) {
        _ = self.script("down").status();
    }
}
