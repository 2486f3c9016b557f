//! Chooses the rule that answers a record, for a learner and for a snapshot alike.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::LearnerKind;
use super::alternatives::Alternatives;
use super::paper::{Published, Ranges};
use super::region::{Interval, Region, Set, Side};
use super::rule_masks::RuleMasks;
use super::tally::first_best;
use super::vocabulary::{Category, Number, Row, Texts, UNSEEN};
use crate::model::{By, Condition, Rule, Snapshot};
use crate::record::{FieldType, Schema, Text};

/// The limit on the rules times the values and bounds that they tell apart, which is about the bits
/// in their masks. No learner comes near it, and a file that was altered could ask for gigabytes.
const MAX_MASK_BITS: usize = 1 << 31;

/// Returns the index of the covering rule with the highest `priority`, or if no rule covers the row
/// that of the nearest. `weights` gives each numeric field's weight in the squared distance.
pub fn choose<'a, W: AsRef<[f64]>>(
    regions: impl Iterator<Item = &'a Region> + Clone,
    priority: impl Fn(usize) -> f64,
    row: Row<impl Number>,
    weights: impl FnOnce() -> W,
) -> Option<(usize, By)> {
    let covering = regions.clone().enumerate().filter(|(_, region)| region.covers(row));
    if let Some(place) = first_best(covering.map(|(place, _)| (place, priority(place)))) {
        return Some((place, By::Rule));
    }
    let weights = weights();
    let nearness = regions.map(|region| -region.distance(row, weights.as_ref()));
    first_best(nearness.enumerate()).map(|place| (place, By::Nearest))
}

/// The `predictor` member of a snapshot whose nearest rule is found by a weighted distance.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Distances {
    /// Each numeric field's weight in the squared distance, by field name.
    #[serde(default)]
    pub weights: IndexMap<String, f64>,
}

/// The rules of a snapshot, bound to the fields of a schema.
pub struct RuleSet {
    rules: Vec<BoundRule>,
    /// Whether the first covering rule answers, and not the most confident.
    is_ordered: bool,
    /// The weight of each of the schema's numeric fields in the distance to a rule.
    weights: Vec<f64>,
    masks: RuleMasks,
    /// `scarp-paper` has its own way to choose among the rules.
    paper: Option<Published>,
}

struct BoundRule {
    rule: Rule,
    /// One for each of the rule's conditions.
    tests: Vec<Side>,
    region: Region,
    has_long_list: bool,
}

/// The rule that answers one record.
#[derive(Clone, Copy)]
pub struct Choice<'a> {
    set: &'a RuleSet,
    pub place: usize,
    pub by: By,
}

impl RuleSet {
    /// Binds the snapshot's `rules` or its `working_rules`. Fields are matched by name, and each one
    /// that a rule tests must be in the schema. The values that the rules name are added to `named`,
    /// which has a set for each category field. A row's category is then its index in that set.
    pub fn new(
        rules: &[Rule],
        is_ordered: bool,
        snapshot: &Snapshot,
        schema: &Schema,
        named: &mut [Texts],
    ) -> Result<Self, String> {
        let malformed = |error| format!("its predictor is malformed: {error}");
        let paper = match snapshot.learner.parse()? {
            LearnerKind::ScarpPaper => {
                let ranges = Ranges::deserialize(&snapshot.predictor).map_err(malformed)?;
                Some(Published::new(rules, &ranges, schema)?)
            }
            LearnerKind::Scarp | LearnerKind::Hoeffding => None,
        };
        let distances = Option::<Distances>::deserialize(&snapshot.predictor).map_err(malformed)?;
        let weights = distances.unwrap_or_default().weights;
        let weights = schema.numbers().iter().map(|it| weights.get(&it.name).map_or(0.0, |w| *w));
        let rules = rules.iter().map(|rule| BoundRule::new(rule, schema, named));
        let rules: Vec<_> = rules.collect::<Result<_, _>>()?;
        let bounds: usize = rules.iter().map(|rule| 2 * rule.tests.len()).sum();
        let values: usize = named.iter().map(Texts::len).sum();
        if rules.len().saturating_mul(bounds + values) > MAX_MASK_BITS {
            return Err("its rules are too many and too long".into());
        }
        let regions: Vec<_> = rules.iter().map(|rule| &rule.region).collect();
        let masks = RuleMasks::new(&regions, schema.numbers().len());
        Ok(Self { rules, is_ordered, weights: weights.collect(), masks, paper })
    }

    pub fn rules(&self) -> impl Iterator<Item = &Rule> {
        self.rules.iter().map(|bound| &bound.rule)
    }

    /// The fields that some rule tests, as [`field_index`] numbers them.
    pub fn fields(&self) -> impl Iterator<Item = usize> {
        self.masks.fields()
    }

    /// None if there is no rule. `mask` is working memory.
    pub fn choose(&self, row: Row, mask: &mut Vec<u64>) -> Option<Choice<'_>> {
        if let Some(paper) = &self.paper {
            let (place, covers) = paper.classify(row.numbers)?;
            return Some(Choice {
                set: self,
                place,
                by: if covers { By::Rule } else { By::Nearest },
            });
        }
        let mut covering = self.masks.covering(row, mask);
        let winner = match self.is_ordered {
            true => covering.next(),
            false => first_best(covering.map(|place| (place, self.rules[place].rule.confidence))),
        };
        let nearest = || {
            let nearness = self.rules.iter().map(|it| -it.region.distance(row, &self.weights));
            Some((first_best(nearness.enumerate())?, By::Nearest))
        };
        let (place, by) = winner.map(|place| (place, By::Rule)).or_else(nearest)?;
        Some(Choice { set: self, place, by })
    }
}

impl<'a> Choice<'a> {
    pub fn rule(&self) -> &'a Rule {
        &self.set.rules[self.place].rule
    }

    /// The rule's conditions that the record meets. The last rule of a list has no conditions, so
    /// its reason is the conditions that rule out the rules above it.
    /// `value` gives the record's value of a category field.
    pub fn reason<'v>(
        &self,
        row: Row,
        value: impl Fn(usize) -> Option<&'v Text>,
    ) -> Vec<Cow<'a, Condition>> {
        let bound = &self.set.rules[self.place];
        if self.set.is_ordered && bound.tests.is_empty() {
            return self.reason_against_earlier(row, value);
        }
        let holding = bound.rule.when.iter().zip(&bound.tests).filter(|(_, it)| it.passes(row));
        let briefly = |(condition, test): (&'a Condition, &Side)| match test {
            Side::Category(set) if bound.has_long_list => condition.briefly(value(set.field)),
            _ => Cow::Borrowed(condition),
        };
        holding.map(briefly).collect()
    }

    /// For each earlier rule, the opposite of one condition that the record fails. Conditions on
    /// one field are joined, and a field that is in the reason already is preferred.
    fn reason_against_earlier<'v>(
        &self,
        row: Row,
        value: impl Fn(usize) -> Option<&'v Text>,
    ) -> Vec<Cow<'a, Condition>> {
        // For each field: a condition that names it, and the bounds that hold of a number.
        let mut reason: Vec<(&Condition, &Side, [Option<f64>; 2])> = Vec::new();
        for bound in &self.set.rules[..self.place] {
            let failed = bound.rule.when.iter().zip(&bound.tests).filter(|(_, it)| !it.passes(row));
            let opposites = failed.filter_map(|(condition, test)| match test {
                Side::Number(it) => {
                    Some((condition, test, condition.opposite_at(row.numbers[it.field])?))
                }
                Side::Category(_) => Some((condition, test, [None; 2])),
            });
            let known = |new: &Side| reason.iter().position(|it| it.1.has_field_of(new));
            match opposites.map(|new| (known(new.1), new)).min_by_key(|(at, _)| at.is_none()) {
                Some((Some(at), (.., [above, at_most]))) => {
                    let old = &mut reason[at].2;
                    old[0] = old[0].into_iter().chain(above).reduce(f64::max);
                    old[1] = old[1].into_iter().chain(at_most).reduce(f64::min);
                }
                Some((None, new)) => reason.push(new),
                None => {}
            }
        }
        let conditions = reason.into_iter().map(
            |(Condition { field, .. }, test, [above, at_most])| match test {
                Side::Number(_) => {
                    Condition { field: field.clone(), above, at_most, ..Condition::default() }
                }
                Side::Category(set) => Condition::equal_to(field, value(set.field)),
            },
        );
        conditions.map(Cow::Owned).collect()
    }

    /// The fields that led to this rule, as [`field_index`] numbers them, and every rule as an
    /// alternative to it. `odds` has each rule's share of the records, and its probability.
    pub fn alternatives(&self, row: Row, odds: &'a [(f64, f64)]) -> Alternatives<'a> {
        let RuleSet { rules, masks, is_ordered, .. } = self.set;
        if *is_ordered {
            let listed =
                rules.iter().zip(odds).map(|(rule, &(share, it))| (&rule.region, share, it));
            return Alternatives::in_list(self.place, listed, row);
        }
        Alternatives::from_masks(&rules[self.place].region, odds, row, |field| {
            masks.passing(field, row)
        })
    }
}

/// A field's index over all fields, numeric ones first. `numbers` is the count of numeric fields.
pub fn field_index((kind, slot): (FieldType, usize), numbers: usize) -> usize {
    if kind == FieldType::Number { slot } else { numbers + slot }
}

impl BoundRule {
    /// Adds the category values that the rule names to `named`.
    fn new(rule: &Rule, schema: &Schema, named: &mut [Texts]) -> Result<Self, String> {
        let (id, mut tests, mut region) = (rule.id, Vec::new(), Region::default());
        for condition in &rule.when {
            let name = &condition.field;
            let Some((field, slot)) = schema.find(name) else {
                return Err(format!("rule {id} tests the field {name:?}, which the records lack"));
            };
            let test = match (field.kind, condition.tests_a_number(), condition.tests_a_category())
            {
                (FieldType::Number, _, false) => Side::Number(interval(condition, slot)),
                (FieldType::Category, false, _) => {
                    let set = set(condition, slot, &mut named[slot]);
                    Side::Category(
                        set.ok_or(format!("the rules name too many values of {name:?}"))?,
                    )
                }
                _ => {
                    return Err(format!(
                        "the test of {name:?} in rule {id} does not suit the field's type"
                    ));
                }
            };
            region = region.narrowed(&test);
            tests.push(test);
        }
        let has_long_list = rule.when.iter().any(Condition::has_long_list);
        Ok(Self { rule: rule.clone(), tests, region, has_long_list })
    }
}

fn interval(condition: &Condition, field: usize) -> Interval {
    let lower_bounds = [condition.above, condition.at_least.map(f64::next_down)];
    Interval {
        field,
        above: lower_bounds.into_iter().flatten().fold(f64::NEG_INFINITY, f64::max),
        at_most: condition.at_most.unwrap_or(f64::INFINITY),
        or_missing: condition.or_missing,
    }
}

/// Encodes a category condition, adding its values to `named`. None if the field has run out of
/// codes for its values.
fn set(condition: &Condition, field: usize, named: &mut Texts) -> Option<Set> {
    let excluded = condition.not_in.as_deref().unwrap_or_default();
    let values: Vec<&Text> = match &condition.one_of {
        Some(values) => values.iter().filter(|value| !excluded.contains(value)).collect(),
        None => excluded.iter().collect(),
    };
    let code = |value: &Text| named.insert_full(value.clone()).0 as Category;
    let mut listed: Vec<_> = values.into_iter().map(code).collect();
    listed.sort_unstable();
    let (negated, or_missing) = (condition.one_of.is_none(), condition.or_missing);
    (named.len() < UNSEEN.into()).then_some(Set { field, listed, negated, or_missing })
}
