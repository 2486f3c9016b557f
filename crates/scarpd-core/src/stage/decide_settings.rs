//! The `[decide]` table.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::record::limits;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct DecideSettings {
    /// `record.positive` is the answer when its probability reaches this threshold. A pin has its own.
    pub threshold: Option<f64>,
    /// Whether a shard without a pin gives no answer, instead of following the newest snapshot.
    pub require_pin: bool,
    /// Whether each decision also has the newest model's score.
    pub shadow: bool,
    /// How long, in all, a partition's decisions may pause for a first model or for a backfill.
    #[serde(with = "humantime_serde")]
    pub max_wait: Duration,
    /// Where `POST /predict` is served. The keys below are about that listener.
    pub listen: Option<SocketAddr>,
    pub token_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub max_body_bytes: usize,
    pub max_connections: usize,
    /// How long a client may take over a TLS handshake, a request's head, or its body.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
}

impl Default for DecideSettings {
    fn default() -> Self {
        Self {
            threshold: None,
            require_pin: false,
            shadow: false,
            max_wait: Duration::from_secs(300),
            listen: None,
            token_file: None,
            cert_file: None,
            key_file: None,
            max_body_bytes: 1 << 20,
            max_connections: 128,
            timeout: Duration::from_secs(10),
        }
    }
}

impl DecideSettings {
    /// Where `init --decide` and `run --snapshot` listen, unless `listen` is set.
    pub const USUAL_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9465);

    /// Checks the values. It reads no file, since the other roles may have no access to them.
    pub fn check(&self) -> Result<(), String> {
        let is_exposed = self.listen.is_some_and(|at| !at.ip().to_canonical().is_loopback());
        let max_body = limits::RECORD_BYTES;
        Err(if self.threshold.is_some_and(|threshold| !(0.0..=1.0).contains(&threshold)) {
            "decide.threshold is a probability, and must be from 0 to 1".into()
        } else if is_exposed && self.token_file.is_none() {
            "decide.listen is not a loopback address, so it needs decide.token_file: make a token \
             with `openssl rand -hex 32 > FILE`"
                .into()
        } else if self.cert_file.is_some() != self.key_file.is_some() {
            "TLS needs both decide.cert_file and decide.key_file: set the other one too".into()
        } else if !(1024..=max_body).contains(&self.max_body_bytes) {
            format!("decide.max_body_bytes must be from 1024 to {max_body}")
        } else if !(1..=100_000).contains(&self.max_connections) {
            "decide.max_connections must be from 1 to 100000".into()
        } else if !(Duration::from_millis(100)..=Duration::from_secs(3600)).contains(&self.timeout)
        {
            "decide.timeout must be from \"100ms\" to \"1h\"".into()
        } else {
            return Ok(());
        })
    }
}
