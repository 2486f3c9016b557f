//! Drafts the field declarations from a sample. A draft errs towards not publishing: a column that
//! is neither numeric nor categorical is not learnt from, and one that could identify someone is
//! not even declared.

mod clues;
mod column;
mod envelope;
mod hints;
mod profile;
mod protect;
mod role;
mod sample;

pub use column::Drafted;
pub use hints::Hints;
pub use protect::Person;
pub use sample::SAMPLE_ROWS;

use std::collections::HashSet;

use column::{Twin, Wish};
use profile::Profile;
use protect::Candidate;
use sample::Sample;
use scarpd_core::record::{
    DeclaredType, Field, FieldSettings, RecordSettings, limits, pointer, pointer_keys,
};

use super::names::{find_name, listed};
use super::{ColumnUse, DataError, DataFile};

pub struct Draft {
    /// The given record settings, with the label spelt as in the file, and with any envelope that
    /// was detected.
    pub record: RecordSettings,
    pub rows: usize,
    /// The rarer label, if the sample has two.
    pub positive: Option<String>,
    pub person: Option<Person>,
    /// Every column except the label.
    pub columns: Vec<Drafted>,
    /// What the user should check.
    pub warnings: Vec<String>,
    fields: Vec<Field>,
    /// How each column that is left out could be read as a number or, for a time, as its parts.
    withheld: Vec<FieldSettings>,
}

impl Draft {
    /// Drafts the fields from a sample of `file`, and notes the reason for each choice in the
    /// file's account (its usage summary). With `needs_label`, the sample must have the label.
    pub fn new(
        file: &mut DataFile,
        settings: &RecordSettings,
        hints: &Hints,
        needs_label: bool,
    ) -> Result<Self, DataError> {
        let mut record = settings.clone();
        let Sample { rows, profiles } = Sample::of(file, &mut record, hints)?;
        let columns = Columns { file, profiles: &profiles, root: pointer_keys(&record.root) };
        let label = match columns.find(&record.label, "the label") {
            Err(_) if needs_label && record.label.is_empty() => {
                let problem = format!("name the label with --label: {}", columns.names());
                return Err(columns.wrong(problem));
            }
            Err(error) if needs_label => return Err(error),
            found => found.ok(),
        };
        let mut warnings = Vec::new();
        if let Some(profile) = label.map(|index| &profiles[index]) {
            record.label = match &profile.keys[..] {
                [_, _, ..] => pointer(&profile.keys),
                _ if profile.name.starts_with('/') => pointer(std::slice::from_ref(&profile.name)),
                _ => profile.name.clone(),
            };
            if profile.distinct() > limits::LABELS {
                return Err(columns.wrong(format!(
                    "the label {:?} has over {} different values, the limit: scarpd predicts \
                     classes, so put them into bands",
                    profile.name,
                    limits::LABELS
                )));
            }
        }
        let wishes = columns.wishes(hints, label)?;
        let is_hidden = |wish: &Wish| wish.sensitive || wish.protected;
        let hidden: Vec<_> = profiles.iter().zip(&wishes).filter(|(_, it)| is_hidden(it)).collect();
        let others = || (0..profiles.len()).filter(|&index| Some(index) != label);
        let (mut drafted, mut withheld) = (Vec::new(), Vec::new());
        for (profile, wish) in others().map(|index| (&profiles[index], wishes[index])) {
            let twin = hidden.iter().filter(|_| !is_hidden(&wish)).find(|(it, _)| {
                clues::shares_key(&it.name, &profile.name) || it.has_same_values(profile)
            });
            let twin = twin.map(|(it, wish)| Twin { name: &it.name, is_protected: wish.protected });
            let column = Drafted::new(profile, wish, twin, &mut warnings);
            let column = column.map_err(|why| columns.wrong(why))?;
            let Drafted { name, field, why, advice, .. } = &column;
            warnings
                .extend(advice.map(|advice| format!("{name:?} is left out, as {why}; {advice}")));
            if field.is_none() {
                withheld.extend(column::readings(profile));
            }
            drafted.push(column);
        }
        let mut person = None;
        if hints.protects {
            let named =
                record.person.as_ref().map(|name| columns.find(name, "--person")).transpose()?;
            let candidate = |(drafted, index): (_, usize)| Candidate {
                drafted,
                profile: &profiles[index],
                is_public: wishes[index].public,
            };
            let candidates = &mut Vec::from_iter(drafted.iter_mut().zip(others()).map(candidate));
            let named = named.map(|index| profiles[index].name.as_str());
            person = protect::protect(candidates, named, hints.hides_categories, &mut warnings);
        }
        let is_used = |wish: Wish| wish.required || wish.monotone.is_some();
        let mut wished = drafted.iter().zip(others()).filter(|&(_, index)| is_used(wishes[index]));
        if let Some((Drafted { name, why, .. }, _)) = wished.find(|(it, _)| it.field.is_none()) {
            return Err(columns.wrong(format!(
                "{name:?} is left out, as {why}: take it out of --increasing, --decreasing and \
                 --required"
            )));
        }
        let published =
            drafted.iter().filter(|it| it.field.as_ref().is_some_and(|field| !field.sensitive));
        warnings.extend(published.filter_map(|column| column.caution.clone()));
        let mut uses =
            Vec::from_iter(drafted.iter().map(|Drafted { name, field, why, .. }| ColumnUse {
                sensitive: field.as_ref().is_some_and(|field| field.sensitive),
                ..ColumnUse::new(
                    name,
                    field.as_ref().map_or(ColumnUse::LEFT_OUT, |it| match it.protected {
                        true => ColumnUse::PROTECTED,
                        false => it.kind.as_str(),
                    }),
                    why,
                )
            }));
        if let Some(index) = label {
            uses.insert(
                index,
                ColumnUse::new(&profiles[index].name, "label", "it is named as the label"),
            );
        }
        if record.root != settings.root {
            warnings.push(format!(
                "the records are read from {:?} in an envelope, whose other members are left out; \
                 --no-envelope reads the whole message",
                record.root
            ));
        }
        let mut names = HashSet::new();
        if let Some(twice) = drafted.iter().find(|it| it.field.is_some() && !names.insert(&it.name))
        {
            let problem = format!("two keys would be named {:?}: rename one of them", twice.name);
            return Err(columns.wrong(problem));
        }
        let positive = label.and_then(|index| profiles[index].rarer_of_two()).map(String::from);
        let mut draft = Self {
            record,
            rows,
            positive,
            person,
            columns: drafted,
            warnings,
            fields: Vec::new(),
            withheld,
        };
        draft.fields = FieldSettings::expand(&draft.entries()).map_err(|why| columns.wrong(why))?;
        file.inferred = uses;
        Ok(draft)
    }

    /// Drafts protected entries for these columns alone, for a file whose other fields are known.
    pub fn protected_entries(
        file: &mut DataFile,
        settings: &RecordSettings,
        names: &[String],
    ) -> Result<Vec<FieldSettings>, DataError> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let hints = Hints { protected: names.to_vec(), no_envelope: true, ..Hints::default() };
        let inferred = std::mem::take(&mut file.inferred);
        let mut entries = Self::new(file, settings, &hints, false)?.entries();
        file.inferred = inferred;
        entries.retain(|entry| entry.protected);
        Ok(entries)
    }

    /// The `[[fields]]` entries.
    pub fn entries(&self) -> Vec<FieldSettings> {
        self.columns.iter().filter_map(|column| column.field.clone()).collect()
    }

    /// The fields that the drafted `[[fields]]` entries expand to.
    pub fn fields(&self) -> Vec<Field> {
        self.fields.clone()
    }

    /// The drafted fields, plus the numeric fields that could be read from the columns that are
    /// left out. A model may have been configured to learn from those.
    pub fn readable_fields(&self) -> Vec<Field> {
        let others = self.withheld.chunks(1).flat_map(FieldSettings::expand).flatten();
        self.fields().into_iter().chain(others).collect()
    }
}

/// Matches the names in the options with the sample's columns.
struct Columns<'a> {
    file: &'a DataFile,
    profiles: &'a [Profile],
    root: Vec<String>,
}

impl Columns<'_> {
    fn wrong(&self, problem: String) -> DataError {
        DataError::Usage(format!("{}: {problem}", self.file.name()))
    }

    fn names(&self) -> String {
        match &self.file.table {
            Some(table) => table.names_in_words(),
            None => listed(self.profiles.iter().map(|profile| profile.name.as_str())),
        }
    }

    /// Finds a column's index by its name, by its JSON pointer with or without the root, or by the
    /// last key of its path.
    fn find(&self, name: &str, wanted_as: &str) -> Result<usize, DataError> {
        let names = || self.profiles.iter().map(|profile| profile.name.as_str());
        let last_keys = self.profiles.iter().map(|it| it.keys.last().map_or("", String::as_str));
        let (keys, root) = (pointer_keys(name), self.root.join(".") + ".");
        let dotted = keys.join(".");
        let has_keys = |it: &Profile| it.keys == keys.strip_prefix(&self.root[..]).unwrap_or(&keys);
        let is_one_key = last_keys.clone().filter(|key| *key == name).count() == 1;
        (find_name(names(), name).or_else(|| self.profiles.iter().position(has_keys)))
            .filter(|&index| {
                !keys.is_empty() && (keys != self.root || self.profiles[index].name == name)
            })
            .or_else(|| find_name(names(), &dotted))
            .or_else(|| find_name(names(), dotted.strip_prefix(&root)?))
            .or_else(|| last_keys.clone().position(|key| key == name && is_one_key))
            .filter(|_| !name.is_empty())
            .ok_or_else(|| {
                self.wrong(format!("there is no {name:?} for {wanted_as}: {}", self.names()))
            })
    }

    fn wishes(&self, hints: &Hints, label: Option<usize>) -> Result<Vec<Wish>, DataError> {
        let mut wishes = vec![Wish::default(); self.profiles.len()];
        let find = |name: &str, option: &str| match self.find(name, option)? {
            index if Some(index) == label => {
                Err(self.wrong(format!("{name:?} is the label: take it out of {option}")))
            }
            index => Ok(index),
        };
        for name in &hints.sensitive {
            let wish = &mut wishes[find(name, "--sensitive")?];
            (wish.sensitive, wish.hides_categories) = (true, hints.hides_categories);
        }
        for name in &hints.public {
            let wish = &mut wishes[self.find(name, "--public")?];
            if wish.sensitive {
                return Err(
                    self.wrong(format!("--sensitive and --public both name {name:?}: keep one"))
                );
            }
            wish.public = true;
        }
        for name in &hints.protected {
            let wish = &mut wishes[find(name, "--protected")?];
            if wish.public {
                return Err(
                    self.wrong(format!("--protected and --public both name {name:?}: keep one"))
                );
            }
            wish.protected = true;
        }
        for name in &hints.required {
            wishes[find(name, "--required")?].required = true;
        }
        for (option, names, direction) in hints.directions() {
            for name in names {
                let earlier = wishes[find(name, option)?].monotone.replace(direction);
                if earlier.is_some_and(|earlier| earlier != direction) {
                    return Err(self.wrong(format!("{name:?} is given two directions: keep one")));
                }
            }
        }
        for (option, names, kind) in hints.types() {
            for name in names {
                // The members of an envelope are left out in any case.
                let is_outside =
                    !self.root.is_empty() && pointer_keys(name).join(".").contains('.');
                if kind.is_none() && is_outside && self.find(name, option).is_err() {
                    continue;
                }
                let wish = &mut wishes[find(name, option)?];
                if wish.kind.is_some_and(|earlier| Some(earlier) != kind) {
                    return Err(self.wrong(format!("{name:?} is given two types: keep one")));
                }
                (wish.kind, wish.ignored) = (kind, kind.is_none());
            }
        }
        for (name, scale) in &hints.scales {
            let index = find(name, "--scale")?;
            let wish = &mut wishes[index];
            (wish.scale, wish.kind) = (Some(*scale), wish.kind.or(Some(DeclaredType::Number)));
        }
        Ok(wishes)
    }
}
