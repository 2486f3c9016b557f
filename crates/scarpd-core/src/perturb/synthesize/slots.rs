//! Gives the labels that are frequent now a model of their own. All others share one.

use serde::{Deserialize, Serialize};

/// How many labels have a model of their own. A slot is a model's index, and the slot `OWN_SLOTS`
/// is shared by all other labels.
pub const OWN_SLOTS: usize = 31;
/// The most labels that are tracked as candidates for a model of their own.
const MAX_CONTENDERS: usize = 64;
/// Every count is halved after this many records, so that it follows the stream.
const HALF_LIFE: u32 = 8192;
/// A label takes over the rarest label's slot once it has twice that label's count plus this
/// margin.
const MARGIN: u32 = 3;

#[derive(Default, Serialize, Deserialize)]
pub struct LabelSlots {
    /// For each slot (model index), the label that owns it and a count of that label's recent
    /// records.
    owners: Vec<(String, u32)>,
    /// A Misra-Gries summary of the other labels: a count here is never too high.
    contenders: Vec<(String, u32)>,
    since_halving: u32,
}

impl LabelSlots {
    pub fn holding(owners: Vec<(String, u32)>) -> Self {
        Self { owners, ..Self::default() }
    }

    /// Counts a record. Returns its label's slot (model index), and whether that slot has just been
    /// taken from another label. The `busy` slots are never taken.
    pub fn count(&mut self, label: &str, busy: [Option<usize>; 2]) -> (usize, bool) {
        self.since_halving += 1;
        if self.since_halving == HALF_LIFE {
            self.since_halving = 0;
            self.owners.iter_mut().chain(&mut self.contenders).for_each(|(_, count)| *count /= 2);
        }
        if let Some(slot) = self.owners.iter().position(|(owner, _)| owner == label) {
            self.owners[slot].1 += 1;
            return (slot, false);
        }
        if self.owners.len() < OWN_SLOTS {
            self.owners.push((label.to_owned(), 1));
            return (self.owners.len() - 1, false);
        }
        let Some(place) = self.contenders.iter().position(|(known, _)| known == label) else {
            if self.contenders.len() < MAX_CONTENDERS {
                self.contenders.push((label.to_owned(), 1));
            } else {
                self.contenders.iter_mut().for_each(|(_, count)| *count = count.saturating_sub(1));
                self.contenders.retain(|(_, count)| *count > 0);
            }
            return (OWN_SLOTS, false);
        };
        self.contenders[place].1 += 1;
        let free = (0..OWN_SLOTS).filter(|&slot| !busy.contains(&Some(slot)));
        match free.min_by_key(|&slot| self.owners[slot].1) {
            Some(slot) if self.contenders[place].1 >= 2 * self.owners[slot].1 + MARGIN => {
                self.owners[slot] = self.contenders.swap_remove(place);
                (slot, true)
            }
            _ => (OWN_SLOTS, false),
        }
    }
}
