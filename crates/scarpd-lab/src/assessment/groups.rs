//! A model's results for each group of each protected field.

use indexmap::IndexMap;
use scarpd_core::record::{ProtectedField, Text};
use serde::Serialize;

use super::MIN_RECORDS;
use super::interval::{Estimates, Share};
use super::tally::{Judged, Tally};
use crate::wording::{count, decimals, percent};

/// The most groups that are followed in one field. The records of later ones are only counted.
const MAX_GROUPS: usize = 10_000;
/// By the four-fifths rule, an impact ratio under this calls for a closer look.
const FOUR_FIFTHS: f64 = 0.8;

/// Tallies a model's answers, in all and by group.
pub struct Breakdown {
    pub total: Tally,
    fields: Vec<GroupTallies>,
}

/// The tallies of one protected field.
#[derive(Default)]
struct GroupTallies {
    field: String,
    /// A number's groups in rising order. Other groups are shown with the largest first.
    bands: Vec<Text>,
    groups: IndexMap<Text, Tally>,
    without_value: u64,
    past_limit: u64,
}

#[derive(Debug, Serialize)]
pub struct Group {
    /// The records that were answered, which the figures are about.
    pub records: u64,
    pub unanswered: u64,
    #[serde(flatten)]
    pub figures: Estimates,
}

/// The records that are in none of the groups shown.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Ungrouped {
    pub without_value: u64,
    /// The records of the groups that are too small to be named.
    pub in_small_groups: u64,
}

pub struct FieldGroups {
    pub groups: IndexMap<Text, Group>,
    pub ungrouped: Ungrouped,
}

/// The results by protected field. In JSON they are the two members `groups` and `ungrouped`.
#[derive(Default)]
pub struct Groups(pub IndexMap<String, FieldGroups>);

impl Serialize for Groups {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Members<'a> {
            groups: IndexMap<&'a String, &'a IndexMap<Text, Group>>,
            ungrouped: IndexMap<&'a String, Ungrouped>,
        }
        let groups = self.0.iter().map(|(name, it)| (name, &it.groups)).collect();
        let ungrouped = self.0.iter().map(|(name, it)| (name, it.ungrouped)).collect();
        Members { groups, ungrouped }.serialize(serializer)
    }
}

impl Breakdown {
    pub fn new(protected: &[ProtectedField]) -> Self {
        let fields = protected.iter().map(|it| GroupTallies {
            field: it.field.name.clone(),
            bands: it.bands(),
            ..GroupTallies::default()
        });
        Self { total: Tally::default(), fields: fields.collect() }
    }

    /// `groups` has the record's group in each protected field. No answer is a null decision.
    pub fn add(&mut self, groups: &[Option<Text>], answer: Option<Judged>) {
        self.total.add(answer);
        self.fields.iter_mut().zip(groups).for_each(|(it, group)| it.add(group.as_ref(), answer));
    }

    pub fn tallies(&mut self) -> impl Iterator<Item = &mut Tally> {
        let of_groups = self.fields.iter_mut().flat_map(|field| field.groups.values_mut());
        of_groups.chain([&mut self.total])
    }

    pub fn finish(self) -> (Tally, Groups) {
        let fields = self.fields.into_iter().map(|it| (it.field.clone(), it.finish()));
        (self.total, Groups(fields.collect()))
    }
}

impl GroupTallies {
    fn add(&mut self, group: Option<&Text>, answer: Option<Judged>) {
        match group {
            None => self.without_value += 1,
            Some(group) if self.groups.len() < MAX_GROUPS || self.groups.contains_key(group) => {
                self.groups.entry(group.clone()).or_default().add(answer);
            }
            Some(_) => self.past_limit += 1,
        }
    }

    fn finish(self) -> FieldGroups {
        let size = |tally: &Tally| tally.total().all() + tally.unanswered;
        let (mut shown, small): (Vec<_>, Vec<_>) =
            self.groups.into_iter().partition(|(_, tally)| size(tally) >= MIN_RECORDS);
        shown.sort_by_cached_key(|(name, tally)| {
            let band = self.bands.iter().position(|it| it == name);
            (band, std::cmp::Reverse(size(tally)), name.clone())
        });
        // A group that mostly got null decisions is named, so that this shows, but has no figures.
        let shares = Vec::from_iter(shown.iter().map(|(_, tally)| {
            Some(tally.flagged_share()).filter(|share| share.whole >= MIN_RECORDS)
        }));
        let others = Vec::from_iter(shares.iter().map(|share| share.map(Share::rest)));
        let group = |(place, (name, tally)): (usize, (Text, Tally))| {
            let mut figures = Estimates::default();
            figures.add("flagged", shares[place].and_then(Share::estimate));
            add_ratio(&mut figures, "impact_ratio", &others, place);
            add_ratio(&mut figures, "flagged_ratio", &shares, place);
            tally.add_labelled_figures(&mut figures);
            (name, Group { records: tally.total().all(), unanswered: tally.unanswered, figures })
        };
        let in_small_groups = small.iter().map(|(_, tally)| size(tally)).sum::<u64>();
        FieldGroups {
            groups: shown.into_iter().enumerate().map(group).collect(),
            ungrouped: Ungrouped {
                without_value: self.without_value,
                in_small_groups: in_small_groups + self.past_limit,
            },
        }
    }
}

/// Adds the share at `place`, divided by the highest of all the groups' shares.
fn add_ratio(figures: &mut Estimates, name: &'static str, shares: &[Option<Share>], place: usize) {
    let value = |&place: &usize| shares[place].and_then(Share::value).unwrap_or(-1.0);
    let best = (0..shares.len()).rev().max_by(|a, b| value(a).total_cmp(&value(b)));
    let ratio = best.and_then(|best| shares[place]?.over(shares[best]?));
    match best == Some(place) {
        true => figures.add_plain(name, ratio.map(|it| it.value)),
        false => figures.add(name, ratio),
    }
}

/// A figure in words, and its interval, which may be empty.
pub type Cell = [String; 2];

impl FieldGroups {
    /// A table with a header. It has only the columns for which some group has a figure.
    pub fn table(&self) -> Vec<Vec<Cell>> {
        const COLUMNS: [(&str, &str, Option<usize>); 7] = [
            ("Flagged", "flagged", None),
            ("Impact ratio", "impact_ratio", Some(2)),
            ("Mean score", "mean_score", None),
            ("Actual rate", "rate", None),
            ("AUC", "auc", Some(3)),
            ("False positives", "false_positive_rate", None),
            ("False negatives", "false_negative_rate", None),
        ];
        let groups = || self.groups.values();
        let is_known = |name| groups().any(|group| group.figures.get(name).is_some());
        let columns = Vec::from_iter(COLUMNS.into_iter().filter(|(_, name, _)| is_known(name)));
        let has_nulls = groups().any(|group| group.unanswered > 0);
        let plain = |text: &str| [text.to_owned(), String::new()];
        let header = ["Group", "Records"].into_iter().chain(has_nulls.then_some("No decision"));
        let header = header.chain(columns.iter().map(|(title, ..)| *title)).map(plain).collect();
        let rows = self.groups.iter().map(|(name, group)| {
            let counts = [group.records].into_iter().chain(has_nulls.then_some(group.unanswered));
            let figures =
                columns.iter().map(|&(_, name, places)| cell(&group.figures, name, places));
            let counts = counts.map(|records| plain(&count(records)));
            [plain(name)].into_iter().chain(counts).chain(figures).collect()
        });
        [header].into_iter().chain(rows).collect()
    }

    /// Says which records the table lacks, if any.
    pub fn note(&self) -> Option<String> {
        let Ungrouped { without_value, in_small_groups } = self.ungrouped;
        let parts = [
            (without_value, "without a value".to_owned()),
            (in_small_groups, format!("in groups of under {MIN_RECORDS}")),
        ];
        let parts = parts.iter().filter(|(records, _)| *records > 0);
        let parts =
            Vec::from_iter(parts.map(|(records, why)| format!("{} {why}", count(*records))));
        (!parts.is_empty()).then(|| format!("Records not shown: {}.", parts.join(", and ")))
    }

    /// The widest gap between the groups in words, and whether it fails the four-fifths rule.
    /// scarpd cannot know which answer is the welcome one, so both readings count.
    pub fn verdict(&self, field: &str, positive: &str) -> (String, bool) {
        let rated = self.groups.iter().filter_map(|(name, Group { figures, .. })| {
            Some((figures.value("flagged")?, name, figures))
        });
        let mut rated = Vec::from_iter(rated);
        rated.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [(least, of_least, low), .., (most, of_most, high)] = rated[..] else {
            let words = format!(
                "By {field}, nothing can be compared: that takes two groups with {MIN_RECORDS} \
                 answered records each."
            );
            return (words, true);
        };
        let [from, to] = [least, most].map(|share| percent(Some(share)));
        if most == 0.0 {
            let words = format!(
                "By {field}, no group is ever answered \"{positive}\". To compare them, set a \
                 threshold that flags some records."
            );
            return (words, false);
        } else if least == most {
            return (format!("By {field}, {to} of each group are answered \"{positive}\"."), false);
        }
        let ratios = [high.value("impact_ratio"), low.value("flagged_ratio")];
        let [impact, if_welcome] = ratios.map(|ratio| decimals(ratio, 2));
        let [in_least, in_most] = [of_least, of_most].map(|name| count(self.groups[name].records));
        let words = format!(
            "By {field}, the share answered \"{positive}\" runs from {from} ({of_least}, {in_least} \
             records) to {to} ({of_most}, {in_most} records). The lowest impact ratio is {impact} if that answer is unwelcome, and \
             {if_welcome} if it is welcome."
        );
        (words, ratios.into_iter().flatten().any(|ratio| ratio < FOUR_FIFTHS))
    }
}

/// A figure with so many decimal places, or without `places` as a percentage.
pub fn cell(figures: &Estimates, name: &str, places: Option<usize>) -> Cell {
    let end = |end: f64| match places {
        Some(places) => decimals(Some(end), places),
        None => decimals(Some(100.0 * end), 1),
    };
    let interval = figures.get(name).and_then(|it| it.interval);
    let value = figures.value(name);
    [
        places.map_or_else(|| percent(value), |places| decimals(value, places)),
        interval.map(|[low, high]| format!("{}–{}", end(low), end(high))).unwrap_or_default(),
    ]
}

/// Says how to read [`FieldGroups::table`].
pub fn group_notes(positive: &str) -> String {
    format!(
        "Flagged is the share answered \"{positive}\". The impact ratio is a group's share of the \
         other answers, over that of the group that gets them most; under {FOUR_FIFTHS} is the usual \
         sign of adverse impact. False positives are a share of the records without that label, and \
         false negatives of those with it. The ranges are 95 % confidence intervals."
    )
}
