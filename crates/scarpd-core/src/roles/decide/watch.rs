//! Watches an instance's decisions: the fields that are missing or unfamiliar, the shift of the
//! scores, and the results by protected group. It is kept in memory only.
//!
//! The figures are served without authentication. One that moved with each decision would disclose
//! that decision, so they move only after a whole batch.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use scarp::Answer;
use scarp::metrics::stability_index;

use crate::record::{ProtectedField, Schema, Text};

/// A figure moves once for every this many decisions. A smaller group has no figures.
pub(super) const BATCH: usize = 100;
/// A figure covers this many of the newest batches.
pub(super) const RECENT_BATCHES: usize = 10;
/// The most groups of one field that get figures, which bounds the number of metrics.
const MAX_REPORTED_GROUPS: usize = 64;
/// The most groups of one field that are counted. A newcomer then replaces the smallest group
/// without figures, so that stray values cannot crowd out a real group.
const MAX_COUNTED_GROUPS: usize = 256;
/// The scores' shift is measured on the ranges between these. They are narrow at the low end, where
/// the scores of a rare outcome lie.
const SCORE_CUTS: [f64; 13] =
    [0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97];
/// The recent scores are compared with about this many before them.
const REFERENCE_SCORES: f64 = 100_000.0;

/// A record's group in each protected field.
pub type Groups = Box<[Option<Text>]>;
type ScoreCounts = [f64; SCORE_CUTS.len() + 1];

/// What one decision adds to the watch.
pub struct Sighting {
    score: Option<f64>,
    /// Whether the answer is the positive label. None without an answer, or without such a label.
    is_flagged: Option<bool>,
    missing: Box<[Text]>,
    unfamiliar: Box<[Text]>,
    pub(super) groups: Groups,
}

impl Sighting {
    pub(super) fn new(answer: &Answer, positive: Option<&str>, groups: Groups) -> Self {
        let owned = |names: &[&str]| names.iter().map(Text::new).collect();
        Self {
            score: answer.score,
            is_flagged: answer.label.zip(positive).map(|(label, positive)| label == positive),
            missing: owned(&answer.missing),
            unfamiliar: owned(&answer.unfamiliar),
            groups,
        }
    }
}

/// The totals of the newest whole batches, and of the batch that is still open.
#[derive(Default)]
struct Batches<T> {
    whole: VecDeque<T>,
    open: T,
    in_open: usize,
}

impl<T: Default> Batches<T> {
    /// Counts one decision in the open batch. Returns the batch that this has made too old, if any.
    fn add(&mut self, count: impl FnOnce(&mut T)) -> Option<T> {
        count(&mut self.open);
        self.in_open += 1;
        if self.in_open < BATCH {
            return None;
        }
        self.in_open = 0;
        self.whole.push_back(std::mem::take(&mut self.open));
        (self.whole.len() > RECENT_BATCHES).then(|| self.whole.pop_front())?
    }

    /// The number of decisions in the whole batches.
    fn decisions(&self) -> usize {
        self.whole.len() * BATCH
    }
}

#[derive(Default)]
struct FieldCounts {
    missing: HashMap<Text, usize>,
    unfamiliar: HashMap<Text, usize>,
}

#[derive(Default)]
struct Group {
    flagged: Batches<usize>,
    /// The labelled decisions, by whether the label is positive and then by whether the answer is.
    outcomes: Batches<[[usize; 2]; 2]>,
    is_reported: bool,
}

/// The groups of one protected field.
struct FieldGroups {
    field: String,
    groups: HashMap<Text, Group>,
    reported: usize,
}

impl FieldGroups {
    fn add(&mut self, name: &Text, is_flagged: bool) {
        if self.groups.len() == MAX_COUNTED_GROUPS && !self.groups.contains_key(name) {
            let small = self.groups.iter().filter(|(_, group)| !group.is_reported);
            let smallest = small.min_by_key(|(_, it)| it.flagged.decisions() + it.flagged.in_open);
            smallest.map(|(name, _)| name.clone()).map(|name| self.groups.remove(&name));
        }
        let group = self.groups.entry(name.clone()).or_default();
        group.flagged.add(|flagged| *flagged += usize::from(is_flagged));
        if !group.is_reported
            && group.flagged.decisions() > 0
            && self.reported < MAX_REPORTED_GROUPS
        {
            group.is_reported = true;
            self.reported += 1;
        }
    }
}

#[derive(Default)]
pub struct Watch {
    /// The fields that a model can learn from. Each has its shares, even at 0.
    names: Vec<Text>,
    fields: Batches<FieldCounts>,
    scores: Batches<ScoreCounts>,
    /// The scores before the recent ones. Older ones fade.
    reference: ScoreCounts,
    protected: Vec<FieldGroups>,
}

/// The watch's figures at one moment.
#[derive(Debug, Default, PartialEq)]
pub struct Figures {
    /// By field: the share of the recent decisions that were null because it was missing.
    pub missing: BTreeMap<Text, f64>,
    /// By field: the share of the recent decisions in which its value was unfamiliar.
    pub unfamiliar: BTreeMap<Text, f64>,
    /// The population stability index of the recent scores, against the earlier ones.
    pub score_shift: Option<f64>,
    /// By protected field and group.
    pub groups: BTreeMap<(String, Text), GroupFigures>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupFigures {
    /// The number of recent answers that `flagged` is about.
    pub records: usize,
    /// The share that was answered with the positive label.
    pub flagged: f64,
    pub false_positive_rate: Option<f64>,
    pub false_negative_rate: Option<f64>,
}

impl Watch {
    pub(super) fn new(schema: &Schema, protected: &[ProtectedField]) -> Self {
        let groups = |it: &ProtectedField| FieldGroups {
            field: it.field.name.clone(),
            groups: HashMap::default(),
            reported: 0,
        };
        let learnt = schema.numbers().iter().chain(schema.categories());
        Self {
            names: learnt.map(|field| Text::new(&field.name)).collect(),
            protected: protected.iter().map(groups).collect(),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, sighting: Sighting) {
        let Sighting { score, is_flagged, missing, unfamiliar, groups } = sighting;
        self.fields.add(|counts| {
            missing.into_iter().for_each(|field| *counts.missing.entry(field).or_default() += 1);
            unfamiliar
                .into_iter()
                .for_each(|field| *counts.unfamiliar.entry(field).or_default() += 1);
        });
        let range = score.map(|score| SCORE_CUTS.partition_point(|&cut| cut <= score));
        if let Some(old) = range.and_then(|range| self.scores.add(|counts| counts[range] += 1.0)) {
            let kept = (REFERENCE_SCORES / self.reference.iter().sum::<f64>()).min(1.0);
            self.reference = std::array::from_fn(|range| self.reference[range] * kept + old[range]);
        }
        for (field, group) in self.protected.iter_mut().zip(&groups) {
            if let Some((group, is_flagged)) = group.as_ref().zip(is_flagged) {
                field.add(group, is_flagged);
            }
        }
    }

    /// Counts a decision whose label has come. Its sighting must have been added before.
    pub(super) fn add_outcome(&mut self, groups: &Groups, is_positive: bool, is_flagged: bool) {
        for (field, name) in self.protected.iter_mut().zip(groups) {
            if let Some(group) = name.as_ref().and_then(|name| field.groups.get_mut(name)) {
                group.outcomes.add(|it| it[usize::from(is_positive)][usize::from(is_flagged)] += 1);
            }
        }
    }

    pub(super) fn figures(&self) -> Figures {
        let shares = |of: fn(&FieldCounts) -> &HashMap<Text, usize>| {
            let names = self.names.iter().filter(|_| self.fields.decisions() > 0);
            let mut shares = BTreeMap::from_iter(names.map(|name| (name.clone(), 0.0)));
            for (field, &count) in self.fields.whole.iter().flat_map(of) {
                *shares.entry(field.clone()).or_default() += count as f64;
            }
            shares.values_mut().for_each(|count| *count /= self.fields.decisions() as f64);
            shares
        };
        let groups = self.protected.iter().flat_map(|FieldGroups { field, groups, .. }| {
            let reported = groups.iter().filter(|(_, group)| group.is_reported);
            reported.map(|(name, group)| ((field.clone(), name.clone()), group.figures()))
        });
        Figures {
            missing: shares(|counts| &counts.missing),
            unfamiliar: shares(|counts| &counts.unfamiliar),
            score_shift: self.score_shift(),
            groups: groups.collect(),
        }
    }

    /// None until there are as many earlier scores as recent ones.
    fn score_shift(&self) -> Option<f64> {
        let (recent, earlier) =
            (self.scores.decisions() as f64, self.reference.iter().sum::<f64>());
        // Half a recent score is added to each range's share, so that an empty range stays finite.
        let shares = |range: usize| {
            let count: f64 = self.scores.whole.iter().map(|counts| counts[range]).sum();
            let [now, before] =
                [count / recent, self.reference[range] / earlier].map(|share| share + 0.5 / recent);
            (before, now)
        };
        (recent > 0.0 && earlier >= recent)
            .then(|| stability_index((0..self.reference.len()).map(shares)))
    }
}

impl Group {
    fn figures(&self) -> GroupFigures {
        let error_rate = |is_positive: bool| {
            let answers = self.outcomes.whole.iter().map(|batch| batch[usize::from(is_positive)]);
            let wrong: usize = answers.clone().map(|it| it[usize::from(!is_positive)]).sum();
            let all: usize = answers.flatten().sum();
            (all > 0).then(|| wrong as f64 / all as f64)
        };
        let records = self.flagged.decisions();
        GroupFigures {
            records,
            flagged: self.flagged.whole.iter().sum::<usize>() as f64 / records as f64,
            false_positive_rate: error_rate(false),
            false_negative_rate: error_rate(true),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Field, FieldType};

    fn by_sex() -> Watch {
        let schema = Schema::new(vec![Field::new("pay", FieldType::Number)]).unwrap();
        Watch::new(
            &schema,
            &[ProtectedField { field: Field::new("sex", FieldType::Category), cuts: vec![] }],
        )
    }

    fn sighting(group: &str, score: f64) -> Sighting {
        let label = Some(if score >= 0.5 { "yes" } else { "no" });
        let answer = Answer { label, score: Some(score), ..Answer::default() };
        Sighting::new(&answer, Some("yes"), [Some(group.into())].into())
    }

    #[test]
    fn a_group_has_figures_from_its_hundredth_decision_on_and_they_move_only_in_batches() {
        let (mut watch, mut changes) = (by_sex(), Vec::new());
        for count in 1..=250 {
            // One in four is flagged and one in five is positive, so one in twenty is both.
            let (before, is_flagged) = (watch.figures(), count % 4 == 0);
            watch.add(sighting("f", if is_flagged { 0.9 } else { 0.1 }));
            watch.add_outcome(&[Some("f".into())].into(), count % 5 == 0, is_flagged);
            changes.extend((watch.figures() != before).then_some(count));
        }
        (0..99).for_each(|_| watch.add(sighting("m", 0.9)));
        let expected = GroupFigures {
            records: 200,
            flagged: 0.25,
            false_positive_rate: Some(0.25),
            false_negative_rate: Some(0.75),
        };
        assert_eq!(changes, [100, 200]);
        assert_eq!(watch.figures().groups, [(("sex".into(), "f".into()), expected)].into());
    }

    #[test]
    fn stray_values_neither_crowd_out_a_real_group_nor_grow_without_bound() {
        let mut watch = by_sex();
        (0..1000).for_each(|stray| watch.add(sighting(&stray.to_string(), 0.1)));
        for stray in 1000..1050 {
            ["f", "f", &stray.to_string()].iter().for_each(|group| watch.add(sighting(group, 0.1)));
        }
        assert_eq!(Vec::from_iter(watch.figures().groups.keys().map(|(_, it)| &**it)), ["f"]);
        (0..30_000).for_each(|nth| watch.add(sighting(&format!("g{}", nth / 100), 0.1)));
        assert_eq!(watch.figures().groups.len(), MAX_REPORTED_GROUPS);
        assert_eq!(watch.protected[0].groups.len(), MAX_COUNTED_GROUPS);
    }

    #[test]
    fn the_shift_is_near_zero_while_the_scores_hold_and_large_once_they_halve() {
        let mut watch = by_sex();
        let mut shift_after = |count: usize, scale: f64| {
            (0..count)
                .for_each(|nth| watch.add(sighting("f", scale * (nth * 37 % 101) as f64 / 101.0)));
            watch.figures().score_shift
        };
        assert_eq!(shift_after(1900, 1.0), None);
        assert!(shift_after(3100, 1.0).unwrap() < 0.01);
        assert!(shift_after(1000, 0.5).unwrap() > 1.0);
    }

    #[test]
    fn a_missing_field_s_share_is_of_the_last_thousand_decisions() {
        let mut watch = by_sex();
        let mut share_after = |count: usize, missing: &[&'static str]| {
            let answer = Answer { missing: missing.to_vec(), ..Answer::default() };
            (0..count).for_each(|_| watch.add(Sighting::new(&answer, None, Groups::default())));
            watch.figures().missing.get("pay").copied()
        };
        assert_eq!(share_after(99, &["pay"]), None);
        assert_eq!(share_after(901, &[]), Some(0.099));
        assert_eq!(share_after(100, &[]), Some(0.0));
    }
}
