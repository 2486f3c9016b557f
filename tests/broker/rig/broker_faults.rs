//! Kills, freezes and cuts off the brokers of the shared cluster, one at a time.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::own_broker::order;
use super::{Kafka, pause, wait_until};

/// The faults go on for as long as any of these exists.
#[derive(Clone, Default)]
pub struct Storm {
    wanted: Arc<()>,
    raging: Arc<Mutex<()>>,
}

impl Storm {
    /// Starts the faults, if the cluster has several brokers. The thread returns their number.
    pub fn start(seed: u64) -> (Self, std::thread::JoinHandle<usize>) {
        let storm = Self::default();
        let (wanted, raging) = (Arc::downgrade(&storm.wanted), storm.raging.clone());
        let rage = move || {
            let (_raging, kafka) = (raging.lock(), Kafka::shared());
            let (mut dice, mut count) = (ChaCha8Rng::seed_from_u64(seed), 0);
            while kafka.brokers() > 1 && wanted.strong_count() > 0 {
                pause(if count == 0 { 10_000 } else { dice.random_range(40_000..100_000) });
                let cluster = PathBuf::from(std::env::var("SCARPD_TEST_CLUSTER").unwrap());
                let node = &cluster.join(dice.random_range(1..=kafka.brokers()).to_string());
                let (fault, cure) =
                    [("kill", "start"), ("freeze", "resume"), ("cut", "resume")][count % 3];
                order(fault, node);
                pause(dice.random_range(1000..25_000));
                order(cure, node);
                wait_until("every replica is in sync", || kafka.is_in_sync());
                count += 1;
            }
            count
        };
        (storm, std::thread::spawn(rage))
    }

    /// Waits until nobody wants any more faults, and the cluster is whole.
    pub fn await_calm(self) {
        drop(self.wanted);
        drop(self.raging.lock());
    }
}
