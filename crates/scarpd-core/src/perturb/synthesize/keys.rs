//! Where a stream's randomness comes from.

use crate::perturb::random::Bits;
use crate::perturb::{Secret, fresh_bytes};

/// The keys derived from the secret for one stream, a separate one for each purpose.
pub struct DrawKey {
    draws: [u8; 32],
    /// The key for the privacy noise. If None, each window gets a fresh key from the operating
    /// system.
    noise: Option<[u8; 32]>,
    pub(super) persons: [u8; 32],
}

impl DrawKey {
    /// For the daemon. A replay repeats the draws, and takes the noisy counts from the journal.
    pub fn for_shard(secret: &Secret, stream: &str) -> Self {
        Self { noise: None, ..Self::for_file(secret, stream) }
    }

    /// For one pass over a file. All noise follows from `secret` and `stream`, so one of the two must
    /// be fresh, unless this is a trial whose output is not kept.
    pub fn for_file(secret: &Secret, stream: &str) -> Self {
        let derive = |purpose: &[u8]| -> [u8; 32] {
            let mut hasher = secret.noise_hasher();
            // Domain separation: the `block` method hashes a length first, which is never this
            // large.
            hasher.update(&u64::MAX.to_le_bytes()).update(purpose).update(stream.as_bytes());
            hasher.finalize().into()
        };
        Self {
            draws: derive(b"draws\0"),
            noise: Some(derive(b"windows\0")),
            persons: derive(b"persons\0"),
        }
    }

    /// The random bits that place one record's synthetic values within their bins. They depend on `coordinates`, its
    /// position in the stream, and never on its raw values.
    pub(super) fn draws(&self, coordinates: [i64; 3]) -> Bits {
        let bytes = coordinates.map(i64::to_le_bytes);
        Bits::new(blake3::Hasher::new_keyed(&self.draws).update(bytes.as_flattened()))
    }

    /// The bits for the noise of the window with this number.
    pub(super) fn noise(&self, window: u64) -> Bits {
        let key = self.noise.unwrap_or_else(fresh_bytes);
        Bits::new(blake3::Hasher::new_keyed(&key).update(&window.to_le_bytes()))
    }
}
