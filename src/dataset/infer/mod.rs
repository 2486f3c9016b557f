//! Drafts the fields from a sample. What is neither a number nor a category is not learnt from,
//! and what could identify someone is not even declared.

mod profile;
mod sample;

pub use profile::Role;

use super::file::listed;
use super::table::find_name;
use super::{DataError, DataFile};
use crate::record::{Field, FieldType, RecordSettings, limits, pointer_keys};
use profile::Profile;
use sample::Sample;

/// What the user says of the columns, which overrules what their values suggest.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Hints {
    /// The numbers to perturb, and the ids to hash
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub sensitive: Vec<String>,
    /// Take these for numbers
    #[arg(long = "number", value_name = "A,B", value_delimiter = ',')]
    pub numbers: Vec<String>,
    /// Take these for categories, such as a postcode
    #[arg(long = "category", value_name = "A,B", value_delimiter = ',')]
    pub categories: Vec<String>,
    /// Carry these to the output, and do not learn from them
    #[arg(long = "id", value_name = "A,B", value_delimiter = ',')]
    pub ids: Vec<String>,
    /// Leave these out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

impl Hints {
    /// Each option that sets a type, with its names and that type. None leaves them out.
    pub fn types(&self) -> [(&'static str, &[String], Option<FieldType>); 4] {
        [
            ("--number", &self.numbers, Some(FieldType::Number)),
            ("--category", &self.categories, Some(FieldType::Category)),
            ("--id", &self.ids, Some(FieldType::Id)),
            ("--ignore", &self.ignore, None),
        ]
    }
}

pub struct Drafted {
    /// A number has a round range around its sample.
    pub field: Field,
    /// Why the field is not declared, if it is not.
    pub left_out: Option<String>,
    /// Whether it was the user who left it out.
    pub ignored: bool,
}

pub struct Draft {
    /// The given settings, with the label as the file spells it and the envelope that it has.
    pub record: RecordSettings,
    pub rows: usize,
    pub columns: Vec<Drafted>,
    /// What the user should check.
    pub warnings: Vec<String>,
}

impl Draft {
    /// With `needs_label`, the sample must have the label.
    pub fn new(
        file: &mut DataFile,
        settings: &RecordSettings,
        hints: &Hints,
        needs_label: bool,
    ) -> Result<Self, DataError> {
        let mut record = settings.clone();
        let Sample { rows, profiles } = Sample::of(file, &mut record)?;
        let columns = Columns { file: file.name(), profiles: &profiles };
        let label = match columns.find(&record.label, "the label") {
            Err(_) if needs_label && record.label.is_empty() => {
                return Err(columns
                    .wrong(format!("name the label with --label: there are {}", columns.names())));
            }
            Err(error) if needs_label => return Err(error),
            found => found.ok(),
        };
        let mut warnings = Vec::new();
        if let Some(profile) = label.map(|index| &profiles[index]) {
            record.label = path(profile).unwrap_or_else(|| profile.name.clone());
            if profile.distinct() > limits::LABELS {
                return Err(columns.wrong(format!(
                    "the label {:?} has over {} different values, the limit: scarpd predicts \
                     classes, so put them into bands",
                    profile.name,
                    limits::LABELS
                )));
            }
            warnings.extend(near_repeat(profile));
        }
        let wishes = columns.wishes(hints, label)?;
        let mut drafted = Vec::new();
        for (index, (profile, wish)) in profiles.iter().zip(wishes).enumerate() {
            if Some(index) != label {
                drafted
                    .push(draft(profile, wish, &mut warnings).map_err(|why| columns.wrong(why))?);
            }
        }
        Ok(Self { record, rows, columns: drafted, warnings })
    }

    pub fn fields(&self) -> Vec<Field> {
        let declared = self.columns.iter().filter(|column| column.left_out.is_none());
        declared.map(|column| column.field.clone()).collect()
    }
}

#[derive(Clone, Copy, Default)]
struct Wish {
    sensitive: bool,
    /// The type, where None is to be left out.
    kind: Option<Option<FieldType>>,
}

struct Columns<'a> {
    file: &'a str,
    profiles: &'a [Profile],
}

impl Columns<'_> {
    fn wrong(&self, problem: String) -> DataError {
        DataError::Usage(format!("{}: {problem}", self.file))
    }

    fn names(&self) -> String {
        listed(self.profiles.iter().map(|profile| profile.name.as_str()))
    }

    fn find(&self, name: &str, wanted_as: &str) -> Result<usize, DataError> {
        let names = self.profiles.iter().map(|profile| profile.name.as_str());
        let leaves =
            self.profiles.iter().map(|profile| profile.keys.last().map_or("", String::as_str));
        let is_one_leaf = leaves.clone().filter(|leaf| *leaf == name).count() == 1;
        (find_name(names.clone(), name).or_else(|| find_name(names, &pointer_keys(name).join("."))))
            .or_else(|| leaves.clone().position(|leaf| leaf == name && is_one_leaf))
            .filter(|_| !name.is_empty())
            .ok_or_else(|| {
                self.wrong(format!("there is no {name:?} for {wanted_as}, only {}", self.names()))
            })
    }

    fn wishes(&self, hints: &Hints, label: Option<usize>) -> Result<Vec<Wish>, DataError> {
        let mut wishes = vec![Wish::default(); self.profiles.len()];
        let typed = hints.types().map(|(option, names, kind)| (option, names, Some(kind)));
        for (option, names, kind) in
            [("--sensitive", &hints.sensitive[..], None)].into_iter().chain(typed)
        {
            for name in names {
                let index = self.find(name, option)?;
                let wish = &mut wishes[index];
                if Some(index) == label {
                    return Err(
                        self.wrong(format!("{name:?} is the label: take it out of {option}"))
                    );
                }
                if wish.kind.is_some_and(|earlier| Some(earlier) != kind) {
                    return Err(self.wrong(format!("{name:?} is given two types: keep one")));
                }
                *wish = Wish { sensitive: wish.sensitive || kind.is_none(), kind };
            }
        }
        Ok(wishes)
    }
}

fn draft(profile: &Profile, wish: Wish, warnings: &mut Vec<String>) -> Result<Drafted, String> {
    let (name, role) = (&profile.name, profile.role());
    let suggested = match role {
        Role::Number => Some(FieldType::Number),
        Role::Id => Some(FieldType::Id),
        _ if wish.sensitive && profile.is_mostly_numbers() => Some(FieldType::Number),
        Role::Identifying if wish.sensitive => Some(FieldType::Id),
        Role::Empty if wish.sensitive => Some(FieldType::Number),
        _ if wish.sensitive && wish.kind.is_none() => {
            return Err(format!(
                "the sensitive field {name:?} holds {}, which have no mean: mend its cells, hash it \
                 with --id, or leave it out with --ignore",
                role.in_words()
            ));
        }
        Role::Category => Some(FieldType::Category),
        _ => None,
    };
    // A salary that rises by one from row to row is still no id to be hashed.
    let is_serial = role == Role::Id && wish.sensitive && !profile.is_named_as_id();
    let kind = wish.kind.unwrap_or(if is_serial { Some(FieldType::Number) } else { suggested });
    let left_out = match kind {
        None if wish.kind.is_some() => Some("--ignore names it".to_owned()),
        None => Some(format!("it holds {}", role.in_words())),
        Some(_) if name.is_empty() || name.len() > limits::NAME_BYTES => {
            Some(format!("its name does not have 1 to {} bytes", limits::NAME_BYTES))
        }
        Some(_) => None,
    };
    if kind == Some(FieldType::Category) {
        warnings.extend(near_repeat(profile));
        if wish.kind.is_none() && profile.strays() > 0 && profile.is_mostly_numbers() {
            warnings.push(format!(
                "{name:?} is taken for a category, as {} of its values are not numbers; with \
                 --number their rows are rejected instead",
                profile.strays()
            ));
        }
    }
    let kind = kind.unwrap_or(FieldType::Id);
    let field = Field {
        sensitive: wish.sensitive,
        path: path(profile).filter(|_| profile.keys.len() > 1),
        range: profile.range(wish.sensitive).filter(|_| kind == FieldType::Number),
        ..Field::new(name, kind)
    };
    Ok(Drafted { field, left_out, ignored: wish.kind == Some(None) })
}

/// The JSON pointer, where the name alone would not lead to the value.
fn path(profile: &Profile) -> Option<String> {
    let step = |key: &String| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
    match profile.keys.len() {
        2.. => Some(profile.keys.iter().map(step).collect()),
        _ => profile.name.starts_with('/').then(|| step(&profile.name)),
    }
}

fn near_repeat(profile: &Profile) -> Option<String> {
    let [first, second] = profile.near_repeat()?;
    Some(format!(
        "on lines {first} and {second}, the values of {:?} differ only in letter case, Unicode \
         form, space or a full stop, and count as two: spell them alike if they mean the same",
        profile.name
    ))
}
