//! Drafts one column: the field that it becomes, or why it is left out and what the user can do.

use scarpd_core::record::time::{TimePart, TimeUnit};
use scarpd_core::record::{
    Aggregate, DELETED, DeclaredType, Direction, FieldSettings, WILDCARD, limits, pointer,
};

use super::clues::Name;
use super::profile::Profile;
use super::role::Role;

/// A protected column of numbers with at most this many values is taken for codes, each of which is
/// a group.
const MAX_GROUP_CODES: usize = 12;

/// What the command-line options request for one column.
#[derive(Clone, Copy, Default)]
pub struct Wish {
    pub sensitive: bool,
    pub kind: Option<DeclaredType>,
    pub ignored: bool,
    pub public: bool,
    pub protected: bool,
    pub monotone: Option<Direction>,
    pub required: bool,
    pub scale: Option<i32>,
    /// Whether the perturbation method can hide a categorical field.
    pub hides_categories: bool,
}

pub struct Drafted {
    pub name: String,
    /// The drafted field, or None if the column is left out. A numeric field that is not sensitive
    /// gets a range with round bounds that covers its sampled values.
    pub field: Option<FieldSettings>,
    /// Why the column got its type, or why it is left out.
    pub why: String,
    /// For a column that is left out though the user did not ask for that: what they can safely do.
    pub advice: Option<&'static str>,
    /// The warning to show if the column ends up being published unchanged.
    pub caution: Option<String>,
    /// For a column that is left out: a `[[fields]]` entry that would use it safely, if there is
    /// one.
    pub alternative: Option<FieldSettings>,
}

/// A sensitive or protected column whose values another column may repeat.
#[derive(Clone, Copy)]
pub(super) struct Twin<'a> {
    pub name: &'a str,
    pub is_protected: bool,
}

impl Drafted {
    /// Whether the column is used in decisions, though it is named like a protected attribute.
    pub fn looks_protected(&self) -> bool {
        self.field.as_ref().is_some_and(FieldSettings::is_learnt)
            && Name::new(&self.name).is_protected_attribute()
    }

    pub(super) fn new(
        profile: &Profile,
        wish: Wish,
        twin: Option<Twin>,
        warnings: &mut Vec<String>,
    ) -> Result<Self, String> {
        let (name, (role, holds)) = (&profile.name, Role::of(profile));
        let mut drafted = Self {
            name: name.clone(),
            field: None,
            why: format!("it holds {holds}"),
            advice: None,
            caution: None,
            alternative: None,
        };
        let kind = match (wish.kind, twin) {
            _ if wish.ignored => return Ok(Self { why: "--ignore names it".into(), ..drafted }),
            _ if name.is_empty() || name.len() > limits::NAME_BYTES => {
                let why = format!("its name does not have 1 to {} bytes", limits::NAME_BYTES);
                return Ok(Self { why, advice: Some("rename it"), ..drafted });
            }
            (None, _) if name == DELETED && !wish.sensitive => {
                return Ok(Self {
                    why: "it marks deleted rows, which are skipped".into(),
                    ..drafted
                });
            }
            (kind, _) if wish.protected => {
                let has_many = profile.is_mostly_numbers() && profile.distinct() > MAX_GROUP_CODES;
                let guess = if has_many { DeclaredType::Number } else { DeclaredType::Category };
                let kind = check_wish(profile, role, holds, kind.unwrap_or(guess))?;
                let field = protected_entry(profile, kind, wish);
                return Ok(Self {
                    field: Some(field),
                    why: "--protected names it".into(),
                    ..drafted
                });
            }
            (Some(kind), _) => {
                drafted.why = "an option says so".into();
                check_wish(profile, role, holds, kind)?
            }
            (None, _) if wish.sensitive => {
                hidden_type(profile, role, holds, wish.hides_categories)?
            }
            (None, _)
                if wish.public
                    && !matches!(
                        role,
                        Role::List | Role::Object | Role::Unreadable | Role::Empty
                    ) =>
            {
                public_type(profile, role)
            }
            (None, Some(Twin { name, is_protected })) => {
                let kind = if is_protected { "protected" } else { "sensitive" };
                drafted.why = format!("it may repeat the {kind} {name:?}");
                drafted.advice = Some("only if it is unrelated, publish it with --public");
                return Ok(drafted);
            }
            (None, None) => match role {
                Role::Number => DeclaredType::Number,
                Role::Category => DeclaredType::Category,
                Role::Id => DeclaredType::Id,
                _ => {
                    let (advice, alternative) = safe_use(profile, role);
                    return Ok(Self { advice: Some(advice), alternative, ..drafted });
                }
            },
        };
        let is_risky =
            matches!(role, Role::Identifying | Role::BirthDate | Role::Place | Role::FreeText);
        if (is_risky || twin.is_some()) && kind != DeclaredType::Time {
            let why =
                twin.map_or(format!("holds {holds}"), |it| format!("may repeat {:?}", it.name));
            drafted.caution = Some(format!("{name:?} is published as it is, though it {why}"));
        }
        let is_guessed_category = kind == DeclaredType::Category && wish.kind.is_none();
        if is_guessed_category && profile.strays() > 0 && profile.is_mostly_numbers() {
            warnings.push(format!(
                "{name:?} is taken for a category, as {} of its values are not numbers; with \
                 --number their rows are rejected instead",
                profile.strays()
            ));
        }
        Ok(Self { field: Some(wished_entry(profile, kind, wish)), ..drafted })
    }
}

fn wished_entry(profile: &Profile, kind: DeclaredType, wish: Wish) -> FieldSettings {
    FieldSettings {
        scale: wish.scale,
        monotone: wish.monotone,
        required: wish.required.then_some(true),
        ..entry(profile, kind, wish.sensitive)
    }
}

/// The entry of a protected column. A number's groups are cut at the sample's quartiles.
fn protected_entry(profile: &Profile, kind: DeclaredType, wish: Wish) -> FieldSettings {
    let numbers = profile.cells.iter().map(|cell| cell.number).filter(|number| !number.is_nan());
    let mut numbers = Vec::from_iter(numbers.filter(|_| kind == DeclaredType::Number));
    numbers.sort_by(f64::total_cmp);
    // Three significant digits keep a cut readable, and keep it from being one person's value.
    let rounded = |number: &f64| format!("{number:.2e}").parse().ok();
    let quartile = |nth: usize| numbers.get(numbers.len() * nth / 4).and_then(rounded);
    let mut groups = Vec::from_iter((1..=3).filter_map(quartile));
    groups.dedup();
    FieldSettings { protected: true, groups, range: None, ..wished_entry(profile, kind, wish) }
}

fn entry(profile: &Profile, kind: DeclaredType, sensitive: bool) -> FieldSettings {
    let mut field = FieldSettings {
        sensitive,
        path: (profile.keys.len() > 1).then(|| pointer(&profile.keys)),
        range: profile.range().filter(|_| kind == DeclaredType::Number && !sensitive),
        ..FieldSettings::new(&profile.name, kind)
    };
    if kind == DeclaredType::Time {
        field.unit = profile.time_unit();
        let has_hour = profile.with_hour > 0 || field.unit.is_some_and(|it| it != TimeUnit::Days);
        field.parts.extend(has_hour.then_some(TimePart::Hour));
        field.parts.extend([TimePart::Weekday, TimePart::Month]);
    }
    field
}

/// The type for a column that is published unchanged. The id type can carry any short text.
fn public_type(profile: &Profile, role: Role) -> DeclaredType {
    match role {
        Role::Number => DeclaredType::Number,
        Role::Place if profile.whole < profile.numbers => DeclaredType::Number,
        Role::Category | Role::Place => DeclaredType::Category,
        _ => DeclaredType::Id,
    }
}

/// The `[[fields]]` entries that could read this column, whether or not it is safe to use them.
pub(super) fn readings(profile: &Profile) -> Vec<FieldSettings> {
    let mut time = entry(profile, DeclaredType::Time, false);
    time.parts = vec![TimePart::Hour, TimePart::Weekday, TimePart::Day, TimePart::Month];
    vec![entry(profile, DeclaredType::Number, false), time]
}

/// Refuses a type under which most rows would be rejected, where the sample shows why.
fn check_wish(
    profile: &Profile,
    role: Role,
    holds: &str,
    kind: DeclaredType,
) -> Result<DeclaredType, String> {
    let name = &profile.name;
    match (role, kind) {
        (Role::List | Role::Object, _) => Err(format!(
            "{name:?} holds {holds}, and a field holds one value: {}",
            safe_use(profile, role).0
        )),
        (Role::Unreadable, _) => Err(format!("{name:?} holds {holds}: leave it out with --ignore")),
        (Role::Base64, DeclaredType::Number) => Err(format!("{name:?} holds {holds}: {SCALE}")),
        (_, DeclaredType::Time) if profile.present > 0 && !profile.has_readable_times() => {
            Err(format!("--time cannot read {name:?}: {RESPELL}"))
        }
        _ => Ok(kind),
    }
}

const SCALE: &str = "if they are decimals, give the digits after the point with --scale NAME=N";
const RESPELL: &str = "to learn from its weekday or month, write it as 2024-03-01 and use --time";

/// The type under which a sensitive column can be hidden.
fn hidden_type(
    profile: &Profile,
    role: Role,
    holds: &str,
    hides_categories: bool,
) -> Result<DeclaredType, String> {
    const AS_CATEGORY: &str = "hide it with --method synthesize, or leave it out with --ignore";
    let is_id = Name::new(&profile.name).is_id() || !profile.is_mostly_numbers();
    let remedy = match role {
        // With few values, each hash's frequency would show which value it stands for.
        Role::Id | Role::Category | Role::Identifying if is_id && profile.has_few_values() => {
            match hides_categories {
                true => return Ok(DeclaredType::Category),
                false => AS_CATEGORY,
            }
        }
        // The name must suggest an id too: a salary that happens to rise by one from row to row
        // must not be hashed.
        Role::Id | Role::Category if Name::new(&profile.name).is_id() => {
            return Ok(DeclaredType::Id);
        }
        Role::Identifying if !profile.is_mostly_numbers() => return Ok(DeclaredType::Id),
        Role::List | Role::Object => "take it out of --sensitive, which leaves it out",
        _ if profile.is_mostly_numbers() || role == Role::Empty => return Ok(DeclaredType::Number),
        Role::Category if hides_categories => return Ok(DeclaredType::Category),
        Role::Category => AS_CATEGORY,
        Role::Base64 => SCALE,
        Role::UntidyNumbers => "write them as plain numbers in one unit, or use --ignore",
        _ => "leave it out with --ignore",
    };
    Err(format!(
        "the sensitive field {:?} holds {holds}, and so has no mean: {remedy}",
        profile.name
    ))
}

/// What can be done with a column that is left out, without publishing its values.
fn safe_use(profile: &Profile, role: Role) -> (&'static str, Option<FieldSettings>) {
    match role {
        Role::Identifying if profile.distinct() > 20 => (
            "to carry it as a keyed hash, name it with --id",
            Some(entry(profile, DeclaredType::Id, true)),
        ),
        Role::Time if profile.has_readable_times() => (
            "--time publishes its weekday, month and any hour, and not the time itself",
            Some(entry(profile, DeclaredType::Time, false)),
        ),
        Role::List => {
            let path = pointer(&[&profile.keys[..], &[WILDCARD.to_owned()]].concat());
            let count = FieldSettings::new(format!("{}.count", profile.name), DeclaredType::Number);
            (
                "a field in the settings can count or add up its items: the draft from `scarpd init` has an example",
                Some(FieldSettings {
                    path: Some(path),
                    aggregate: Some(Aggregate::Count),
                    ..count
                }),
            )
        }
        Role::Time if profile.is_mostly_numbers() && profile.declared.is_none() => (
            "only if they are amounts, publish it with --number; if they are days, write them as \
             2024-03-01 and use --time",
            None,
        ),
        Role::Time => (RESPELL, None),
        Role::BirthDate => ("a sensitive `span` in the settings can make an age of it", None),
        Role::Place => ("a wider region is safer to learn from", None),
        Role::Base64 => (SCALE, None),
        Role::UntidyNumbers => ("write them as plain numbers in one unit", None),
        Role::Object => ("the keys inside them are fields of their own", None),
        _ => ("--ignore leaves it out without this warning", None),
    }
}
