//! Keeps the rules few and short: drops, joins and widens them.

use super::Scarp;
use super::rule::Rule;
use crate::learn::region::Region;
use crate::learn::tally::first_best;
use crate::model::LabelId;

/// Two rules whose G is at most this have labels in much the same shares.
const ALIKE: f64 = 8.0;
/// Records before a rule is judged by its rate.
const TRIAL: u64 = 2000;
/// Records that a rule must remember before it may lose a condition.
const SETTLED: usize = 64;
/// Records over which a rate decays to 1/e.
const RATE_HORIZON: f64 = 10_000.0;

impl Scarp {
    pub(super) fn refine(&mut self) {
        self.drop_unused();
        self.join_alike();
        for place in 0..self.rules.len() {
            if self.rules[place].is_due_refining() {
                if self.rules[place].memory.len() >= SETTLED {
                    self.shorten(place);
                }
                self.rules[place].wins_since_refined = 0;
            }
        }
        let decay = libm::exp(-(self.limits.refine_every as f64) / RATE_HORIZON);
        self.rules.iter_mut().for_each(|rule| rule.rate *= decay);
    }

    /// Drops the least useful rules while `label`, or the model, has too many.
    pub(super) fn enforce_limits(&mut self, label: LabelId) {
        self.drop_beyond(self.limits.rules_per_label, |rule| rule.settled_label() == label);
        self.drop_beyond(self.limits.rules, |_| true);
    }

    fn drop_beyond(&mut self, most: usize, counts: impl Fn(&Rule) -> bool) {
        while self.rules.iter().filter(|rule| counts(rule)).count() > most {
            let counted = self.rules.iter().enumerate().filter(|(_, rule)| counts(rule));
            let worst = first_best(counted.map(|(at, rule)| (at, -rule.rate * rule.confidence())));
            self.rules.remove(worst.expect("more rules than the limit are at least one"));
            self.revision += 1;
        }
    }

    /// Each label keeps its busiest rule, however idle.
    fn drop_unused(&mut self) {
        let mut totals = vec![0.0; self.labels];
        let mut busiest = vec![(f64::NEG_INFINITY, 0); self.labels];
        for rule in &self.rules {
            let label = rule.label as usize;
            totals[label] += rule.rate;
            if rule.rate > busiest[label].0 {
                busiest[label] = (rule.rate, rule.id);
            }
        }
        let before = self.rules.len();
        self.rules.retain(|rule| {
            let label = rule.label as usize;
            let idle = self.now - rule.last_win >= self.limits.most_idle;
            let rare = self.now - rule.born >= TRIAL
                && rule.rate < self.limits.least_share * totals[label];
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
            || !(a.is_due_refining() || b.is_due_refining())
            || self.evidence.between(&a.history(), &b.history()) > ALIKE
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

    /// Whether `owners`, of one label, may take this larger box: it holds little of other labels'
    /// rules, and reaches no further rule of their own label that is unlike them.
    fn is_safe(&self, region: &Region, owners: &[&Rule]) -> bool {
        let overlap = self.limits.overlap;
        let label = owners[0].label;
        let mut allowance = overlap * owners.iter().map(|owner| owner.rate).sum::<f64>();
        let tally = owners[1..]
            .iter()
            .fold(owners[0].history().into_owned(), |all, next| all.merged(&next.history()));
        for other in self.rules.iter().filter(|other| region.meets(&other.region)) {
            if other.label == label {
                if !owners.iter().any(|owner| owner.region.meets(&other.region))
                    && self.evidence.between(&tally, &other.history()) > ALIKE
                {
                    return false;
                }
                continue;
            }
            let remembered = other.memory.len() as f64;
            let most = (overlap * remembered) as usize;
            let held =
                other.memory.records().filter(|r| region.covers(r.row)).take(most + 1).count();
            allowance -= held as f64 / remembered * other.rate;
            if held > most || allowance < 0.0 {
                return false;
            }
        }
        true
    }
}
