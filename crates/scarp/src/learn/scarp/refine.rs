//! Keeps the rules few and short, by dropping, joining and widening them.

use super::Scarp;
use super::evidence::Evidence;
use super::rule::Rule;
use crate::learn::region::Region;
use crate::learn::tally::first_best;
use crate::model::LabelId;

/// Two rules count as having the same label distribution if their G statistic is at most this.
const ALIKE: f64 = 8.0;
const ALIKE_IF_TAUGHT: f64 = 2.0;
/// Two sets of label counts certainly differ in their rates if their G statistic is at least this.
const UNLIKE: f64 = 24.0;
/// A rule must be this many records old before it can be dropped for winning too few.
const TRIAL: u64 = 2000;
/// Records that a rule must remember before it may lose a condition.
const SETTLED: usize = 64;
/// Records over which a rule's wins decay to 1/e.
const WINS_HORIZON: f64 = 10_000.0;

/// The largest G statistic at which another rule's label counts are taken to match this rule's.
/// Rates that came from the experts are less noisy than counted ones, so their threshold is lower.
fn alike_up_to(rule: &Rule) -> f64 {
    if rule.imputed > 0 { ALIKE_IF_TAUGHT } else { ALIKE }
}

/// Raises an alarm if a rule's rates have moved too slowly for any change to show within its memory.
fn review_counts(rule: &mut Rule, evidence: &Evidence) {
    if rule.memory.len() < SETTLED || rule.past.len() > 0 {
        return;
    }
    let recent = rule.memory.tally();
    if evidence.between(recent, &rule.counts.without(recent)) > UNLIKE {
        rule.restart_counts();
    }
    rule.follow_majority();
}

impl Scarp {
    pub(super) fn refine(&mut self) {
        self.rules.iter_mut().for_each(|rule| review_counts(rule, &self.evidence));
        self.drop_unused();
        self.join_alike();
        for place in 0..self.rules.len() {
            if self.rules[place].is_due_refining(self.slowdown()) {
                if self.rules[place].memory.len() >= SETTLED {
                    self.shorten(place);
                }
                self.rules[place].wins_since_refined = 0;
            }
        }
        let decay = libm::exp(-(self.limits.refine_every as f64) / WINS_HORIZON);
        self.rules.iter_mut().for_each(|rule| rule.wins *= decay);
    }

    /// Drops the least useful rules while `label`, or the model, has too many.
    pub(super) fn enforce_limits(&mut self, label: LabelId) {
        self.drop_beyond(self.limits.rules_per_label, |rule| rule.settled_label() == label);
        self.drop_beyond(self.max_rules(), |_| true);
    }

    fn drop_beyond(&mut self, max: usize, counts: impl Fn(&Rule) -> bool) {
        while self.rules.iter().filter(|rule| counts(rule)).count() > max {
            let counted = self.rules.iter().enumerate().filter(|(_, rule)| counts(rule));
            let worst = first_best(counted.map(|(at, rule)| (at, -rule.wins * rule.confidence())));
            self.rules.remove(worst.expect("more rules than the limit are at least one"));
            self.revision += 1;
        }
    }

    /// Drops the rules that are idle or win too few records. Each label keeps its busiest rule.
    fn drop_unused(&mut self) {
        let mut totals = vec![0.0; self.labels];
        let mut busiest = vec![(f64::NEG_INFINITY, 0); self.labels];
        for rule in &self.rules {
            let label = rule.label as usize;
            totals[label] += rule.wins;
            if rule.wins > busiest[label].0 {
                busiest[label] = (rule.wins, rule.id);
            }
        }
        let before = self.rules.len();
        self.rules.retain(|rule| {
            let label = rule.label as usize;
            let idle = self.now - rule.last_win >= self.limits.max_idle;
            let rare =
                self.now - rule.born >= TRIAL && rule.wins < self.limits.min_share * totals[label];
            rule.id == busiest[label].1 || !(idle || rare)
        });
        self.revision += u64::from(self.rules.len() < before);
    }

    fn join_alike(&mut self) {
        let mut first = 0;
        while first < self.rules.len() {
            let mut second = first + 1;
            while second < self.rules.len() {
                match self.safe_hull(first, second) {
                    Some(hull) => {
                        let other = self.rules.remove(second);
                        self.rules[first].absorb(other, hull);
                        self.revision += 1;
                    }
                    None => second += 1,
                }
            }
            first += 1;
        }
    }

    fn safe_hull(&self, first: usize, second: usize) -> Option<Region> {
        let (a, b) = (&self.rules[first], &self.rules[second]);
        if a.label != b.label
            || !(a.is_due_refining(self.slowdown()) || b.is_due_refining(self.slowdown()))
            || self.evidence.between(&a.history(), &b.history())
                > alike_up_to(a).min(alike_up_to(b))
        {
            return None;
        }
        Some(a.region.hull(&b.region)).filter(|hull| self.is_safe(hull, &[a, b]))
    }

    /// Drops each condition that the rule can do without, or failing that one of its bounds.
    fn shorten(&mut self, place: usize) {
        for at in (0..self.rules[place].region.intervals.len()).rev() {
            let interval = self.rules[place].region.intervals[at];
            if !self.try_widening(place, |region| _ = region.intervals.remove(at))
                && interval.above.is_finite()
                && interval.at_most.is_finite()
                && !self.try_widening(place, |r| r.intervals[at].above = f64::NEG_INFINITY)
            {
                self.try_widening(place, |region| region.intervals[at].at_most = f64::INFINITY);
            }
        }
        for at in (0..self.rules[place].region.sets.len()).rev() {
            self.try_widening(place, |region| _ = region.sets.remove(at));
        }
    }

    fn try_widening(&mut self, place: usize, widen: impl FnOnce(&mut Region)) -> bool {
        let mut wider = self.rules[place].region.clone();
        widen(&mut wider);
        let safe = self.is_safe(&wider, &[&self.rules[place]]);
        if safe {
            self.rules[place].region = wider;
            self.revision += 1;
        }
        safe
    }

    /// Whether the rules `owners`, which share a label, may grow to `region`. The region must cover
    /// few of the records of any rule that has another label, or that is less confident and so
    /// would lose them. If the owners are less confident than their label's share of the stream,
    /// they must also stay clear of more confident rules, since their conditions explain the risk.
    fn is_safe(&self, region: &Region, owners: &[&Rule]) -> bool {
        let overlap = self.limits.overlap;
        let label = owners[0].label;
        let mut allowance = overlap * owners.iter().map(|owner| owner.wins).sum::<f64>();
        let tally = owners[1..]
            .iter()
            .fold(owners[0].history().into_owned(), |all, next| all.merged(&next.history()));
        let confidence = tally.confidence(label);
        let is_risky = confidence < self.drift.share(label);
        for other in self.rules.iter().filter(|other| region.meets(&other.region)) {
            let is_harmless = other.label == label
                && (owners.iter().any(|owner| owner.id == other.id)
                    || !is_risky && other.history().confidence(label) > confidence
                    || self.evidence.between(&tally, &other.history()) <= alike_up_to(other));
            if is_harmless {
                continue;
            }
            let remembered = other.memory.len().max(1) as f64;
            let most = (overlap * remembered) as usize;
            let held =
                other.memory.records().filter(|r| region.covers(r.row)).take(most + 1).count();
            allowance -= held as f64 / remembered * other.wins;
            if held > most || allowance < 0.0 {
                return false;
            }
        }
        true
    }
}
