//! Grows the rules afresh from the long sample.
//!
//! A rule splits on the few hundred records that it remembers, and every later rule inherits that
//! cut. The sample holds far more, above all of a rare label, so a tree that is grown from it finds
//! better cuts and finer differences in rate. While the experts are at work, the tree is fitted to
//! their probabilities and not to the labels.

use super::distil::{MAX_LABELS, Taught, add};
use super::memory::Remembered;
use super::rule::Rule;
use super::sample::level_of;
use super::tree::{Grower, Node, loss_of};
use super::{Blend, Scarp, Work};
use crate::learn::rule_masks::RuleMasks;
use crate::learn::tally::Tally;
use crate::learn::vocabulary::{Row, RowBuffer};
use crate::model::{By, LabelId};

/// How many records are learnt before the rules are first regrown from the sample.
pub const FIRST: u64 = 64;
/// The interval between regrowths is a share of the records learnt, and that share steps up at
/// `VERY_YOUNG` and at `YOUNG` records.
const VERY_YOUNG: u64 = 20_000;
pub const YOUNG: u64 = 50_000;
const MAX_INTERVAL: u64 = 1 << 19;
/// If one label has this share of the records, the others count as rare.
const LOPSIDED: f64 = 0.8;
/// The least log loss that one more rule must save, when the tree is fitted to the noisy labels.
/// The price rises to the logarithm of the number of candidate cuts, which is about what the best
/// of them saves by chance.
const MIN_RULE_PRICE: f64 = 5.0;
/// When the tree is fitted to the experts' probabilities ("taught"), a rule's price is this share
/// of the loss that all rules save, kept between the two bounds below.
const TAUGHT_PRICE_SHARE: f64 = 0.003;
const MIN_TAUGHT_PRICE: f64 = 0.5;
const MAX_TAUGHT_PRICE: f64 = 3.0;
/// The experts give their probabilities for at most this many records of each label.
const TAUGHT_RECORDS: u64 = 4096;
/// The tree is fitted to the labels until the experts have learnt this many records.
const MIN_TAUGHT_AGE: u64 = 500;
/// The weight of a record's own label in its soft label. The experts' probabilities have the rest.
const OWN_LABEL_WEIGHT: f32 = 0.1;
/// The counts of a rule fitted to the experts' probabilities are scaled up by this, as those
/// probabilities are less noisy than counted rates.
const TAUGHT_TRUST: f64 = 3.0;

/// A new rule counts a stretch of the sample as current if the stretch has at least this many
/// current records for each outdated one.
const CURRENT_PER_OUTDATED: i64 = 10;

/// A record of the sample that is not from before its rule's last drift.
struct Current {
    /// The record's index in the sample.
    index: u32,
    /// The index of the rule that answers this record.
    place: u32,
}

/// The records of the sample that lie in one new rule's box.
#[derive(Clone, Default)]
struct Members {
    /// The times and the labels of those that their old rules treated as current.
    times: Vec<u64>,
    counts: Tally,
    /// The new rule treats records from before this time as outdated. The oldest current record's
    /// time could be too early: it may come from an area that never drifted, and would make another
    /// area's outdated records count again.
    since: u64,
    /// The current records since then, less `CURRENT_PER_OUTDATED` for each outdated one.
    balance: i64,
}

impl Members {
    fn add(&mut self, record: Remembered, level: u8, is_current: bool) {
        if is_current {
            self.times.push(record.time);
            self.counts.add(record.label, 1 << level);
        }
        self.balance += if is_current { 1 } else { -CURRENT_PER_OUTDATED };
        if self.balance < 0 {
            (self.since, self.balance) = (record.time + 1, 0);
        }
    }
}

impl Scarp {
    /// Grows a tree on the sample. Its leaves replace the rules if they fit the sample better.
    pub(super) fn regrow(&mut self) {
        let interval = match self.now {
            // Each regrowth risks keeping a cut that is due to chance, above all with a rare
            // outcome. So only a young model with balanced labels regrows this often.
            now @ ..VERY_YOUNG if self.sample.majority_share() < LOPSIDED => now / 5,
            now @ ..YOUNG => now * 2 / 5,
            now => now,
        };
        self.next_regrowth = self.now + interval.min(MAX_INTERVAL);
        // While labels come in runs, the counts of a rule describe the run and not the pattern.
        if self.drift.labels_come_in_runs() || self.width.fields() == 0 {
            return;
        }
        let mut evidence = std::mem::take(&mut self.evidence);
        evidence.widen(self.sample.len(), self.labels);
        let rules = self.regrown(&mut Grower {
            width: self.width,
            labels: self.labels,
            evidence: &mut evidence,
            min_gain: 0.0,
        });
        self.evidence = evidence;
        let Some((mut rules, members)) = rules else { return };
        // Free the old rules' memories before filling the new ones, to stay within the budget.
        let wins: f64 = self.rules.drain(..).map(|rule| rule.wins).sum();
        self.capacity = self.capacity_for(rules.len());
        for (rule, members) in rules.iter_mut().zip(members) {
            (rule.id, rule.born, rule.last_win) = (self.next_id, self.now, self.now);
            rule.wins *= wins;
            rule.set_capacity(self.capacity);
            let records = members.iter().map(|&time| self.sample.at(self.sample.first_since(time)));
            // A rule's memory must hold the labels in their true shares, so every label is
            // subsampled to the lowest sampling rate among these records.
            let thinnest = records.clone().map(|(_, level)| level).max().unwrap_or(0);
            let records = records.filter(|(record, _)| level_of(record.time) >= thinnest);
            records.for_each(|(record, _)| rule.memory.push(record));
            rule.fade_counts();
            self.next_id += 1;
        }
        self.rules = rules;
        self.revision += 1;
    }

    /// Returns the new rules, and for each the times of its records in the sample. The rules'
    /// memories are empty, and `wins` holds each one's share. None if the old rules should stay.
    fn regrown(&self, grower: &mut Grower) -> Option<(Vec<Rule>, Vec<Vec<u64>>)> {
        let current = self.current_records();
        // Just after a drift, so few records are current that a single rule would seem enough.
        let remembered: usize = self.rules.iter().map(|rule| rule.memory.len()).sum();
        if current.len() < self.limits.memory.min(self.now as usize / 4).max(remembered / 2) {
            return None;
        }
        let (chosen, masses) = self.targets(&current);
        let is_taught = !masses.is_empty();
        let width = masses.len() / chosen.len();
        let records: Vec<_> = chosen
            .iter()
            .enumerate()
            .map(|(nth, it)| Taught {
                record: self.record_of(it),
                masses: &masses[nth * width..][..width],
            })
            .collect();
        let mut old = vec![vec![0.0; self.labels]; self.rules.len()];
        for (it, taught) in chosen.iter().zip(&records) {
            match is_taught {
                true => add(&mut old[it.place as usize], taught.masses),
                false => old[it.place as usize][taught.record.label as usize] += 1.0,
            }
        }
        let old_loss: f64 = old.iter().map(|sums| loss_of(sums)).sum();
        let cuts = (records.len() * self.width.fields()) as f64;
        let mut price = MIN_RULE_PRICE.max(libm::log(cuts));
        if is_taught {
            let all: Vec<f64> =
                (0..self.labels).map(|label| old.iter().map(|sums| sums[label]).sum()).collect();
            price = (TAUGHT_PRICE_SHARE * (loss_of(&all) - old_loss))
                .clamp(MIN_TAUGHT_PRICE, MAX_TAUGHT_PRICE);
        }
        grower.min_gain = price;
        let tree = grower.grow(&records);
        let (leaves, loss) = self.prune_to_limits(&tree, price);
        if loss + price * (leaves.len() as f64 - old.len() as f64) >= old_loss {
            return None;
        }

        let members = self.members(&leaves, &current);
        let total: u64 = members.iter().map(|it| it.counts.total()).sum();
        let rules = leaves.iter().zip(members).filter_map(|(leaf, members)| {
            let Members { times, counts, since, .. } = members;
            times.first()?;
            let mut rule = Rule::first(0, self.width, self.capacity);
            (rule.region, rule.since) = (leaf.region.clone(), since);
            (rule.wins, rule.wins_since_refined) = (counts.total() as f64 / total as f64, u32::MAX);
            rule.counts = counts;
            if is_taught {
                let scale =
                    TAUGHT_TRUST * rule.counts.total() as f64 / leaf.sums.iter().sum::<f64>();
                let mut taught = Tally::default();
                (0..)
                    .zip(&leaf.sums)
                    .for_each(|(label, sum)| taught.add(label, (sum * scale).round() as u64));
                rule.imputed = taught.total().saturating_sub(rule.counts.total());
                rule.counts = taught;
            }
            rule.follow_majority();
            Some((rule, times))
        });
        Some(rules.unzip())
    }

    /// Deals the sample's records out to the leaves.
    fn members(&self, leaves: &[&Node], current: &[Current]) -> Vec<Members> {
        let regions: Vec<_> = leaves.iter().map(|leaf| &leaf.region).collect();
        let (masks, mask) = (RuleMasks::new(&regions, self.width.numbers), &mut Vec::new());
        let (mut members, mut current) =
            (vec![Members::default(); leaves.len()], current.iter().peekable());
        for (index, (record, level)) in (0..).zip(self.sample.records()) {
            let is_current = current.next_if(|it| it.index == index).is_some();
            if let Some(leaf) = masks.covering(record.row, mask).next() {
                members[leaf].add(record, level, is_current);
            }
        }
        members
    }

    fn current_records(&self) -> Vec<Current> {
        let mut find_winner = self.winner_finder();
        let since: Vec<_> = self.rules.iter().map(Rule::described_since).collect();
        let current = (0..).zip(self.sample.records()).filter_map(|(index, (record, _))| {
            let (place, _) = find_winner(record.row)?;
            (record.time >= since[place]).then_some(Current { index, place: place as u32 })
        });
        current.collect()
    }

    fn record_of(&self, current: &Current) -> Remembered<'_> {
        self.sample.at(current.index as usize).0
    }

    /// The records to grow the tree on, and their soft labels from the experts. The soft labels are
    /// empty if the experts cannot give any.
    fn targets<'c>(&self, current: &'c [Current]) -> (Vec<&'c Current>, Vec<f32>) {
        let can_teach = self.now >= MIN_TAUGHT_AGE && self.labels <= MAX_LABELS;
        let Some(experts) =
            self.experts.as_ref().filter(|experts| can_teach && experts.are_at_work())
        else {
            return (current.iter().collect(), Vec::new());
        };
        let counts: Tally = current.iter().map(|it| self.record_of(it).label).collect();
        let stride = |label: LabelId| counts.count(label).div_ceil(TAUGHT_RECORDS);
        let (mut chosen, mut masses, mut seen) = (Vec::new(), Vec::new(), vec![0; self.labels]);
        let (work, row) = (&mut Work::default(), &mut RowBuffer::default());
        for it in current {
            let (record, level) = self.sample.at(it.index as usize);
            let Remembered { row: Row { numbers, categories }, label, .. } = record;
            seen[label as usize] += 1;
            if seen[label as usize] % stride(label) != 0 {
                continue;
            }
            row.numbers.clear();
            row.numbers.extend(numbers.iter().map(|&value| f64::from(value)));
            row.categories.clear();
            row.categories.extend_from_slice(categories);
            work.winner = Some((it.place as usize, By::Rule));
            self.consult_winner(row.row(), Blend::Published, work);
            experts.advise(Blend::Published, &mut work.opinions, &mut work.by_rule);
            let (weight, start) = ((stride(label) << level) as f32, masses.len());
            masses.resize(start + self.labels, 0.0);
            let own = OWN_LABEL_WEIGHT;
            for &(label, probability) in &work.by_rule.probabilities {
                masses[start + label as usize] = weight * (1.0 - own) * probability as f32;
            }
            masses[start + label as usize] += weight * own;
            chosen.push(it);
        }
        (chosen, masses)
    }

    /// Prunes the tree at a rising price for each leaf, until the leaves are within the limits on
    /// rules. Returns the leaves and their loss.
    fn prune_to_limits<'n>(&self, tree: &'n Node, mut price: f64) -> (Vec<&'n Node>, f64) {
        let mut leaves = Vec::new();
        loop {
            let loss = tree.prune(price, &mut leaves);
            let labels: Tally = leaves.iter().map(|leaf| leaf.label()).collect();
            let most_of_a_label = labels.count(labels.majority(0)) as usize;
            if most_of_a_label <= self.limits.rules_per_label && leaves.len() <= self.max_rules() {
                return (leaves, loss);
            }
            leaves.clear();
            price *= 1.05;
        }
    }
}
