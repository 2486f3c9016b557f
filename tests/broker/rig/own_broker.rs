//! Brokers for one test alone, which that test may stop.

use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub struct OwnBroker {
    folder: TempDir,
    pub address: String,
}

impl OwnBroker {
    pub fn up() -> Self {
        Self::with(&[], "")
    }

    /// `shape` has variables of `scripts/kafka` without their `SCARPD_KAFKA_`, and `properties` has
    /// lines for each broker's settings.
    pub fn with(shape: &[(&str, &str)], properties: &str) -> Self {
        let mut broker = Self { folder: TempDir::new().unwrap(), address: String::new() };
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, properties).unwrap();
        let mut up = script("up", broker.folder.path());
        up.envs(shape.iter().map(|(name, value)| (format!("SCARPD_KAFKA_{name}"), value)));
        broker.address = succeed(up.env("SCARPD_KAFKA_PROPERTIES", file.path())).trim().to_owned();
        broker
    }

    /// Three brokers, of which at least one has no coordinator, so that its loss spares them.
    pub fn three_with_one_to_spare(shape: &[(&str, &str)], properties: &str) -> Self {
        let internal = "offsets.topic.num.partitions=1\noffsets.topic.replication.factor=1\n\
                        transaction.state.log.num.partitions=1\n\
                        transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\n";
        Self::with(&[&[("NODES", "3")], shape].concat(), &format!("{internal}{properties}"))
    }

    /// A command of `scripts/kafka`, such as stop, kill or start.
    pub fn order(&self, command: &str) {
        order(command, self.folder.path());
    }

    /// The same for one broker of several.
    pub fn order_node(&self, command: &str, node: i32) {
        order(command, &self.folder.path().join(node.to_string()));
    }
}

impl Drop for OwnBroker {
    fn drop(&mut self) {
        _ = script("down", self.folder.path()).status();
    }
}

pub fn order(command: &str, folder: &Path) {
    succeed(&mut script(command, folder));
}

fn script(command: &str, folder: &Path) -> Command {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka"));
    script.arg(command).arg(folder);
    script
}

fn succeed(script: &mut Command) -> String {
    let output = script.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{script:?} failed");
    String::from_utf8(output.stdout).unwrap()
}
