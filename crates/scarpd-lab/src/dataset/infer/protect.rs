//! Hides the ids and other columns that would reveal a drafted sensitive field. Also finds the id
//! that identifies the person whom a record is about.

use std::collections::BTreeSet;

use scarpd_core::record::DeclaredType;

use super::clues::Name;
use super::column::Drafted;
use super::profile::Profile;
use crate::guard::{Column, Revealing, is_constant_within, revealing_columns};

/// An id column taken to identify a person, because records with the same id have nearly the same
/// sensitive values.
pub struct Person {
    pub id: String,
    /// How many different persons the sample has.
    pub count: usize,
}

/// A drafted column, with its sample.
pub struct Candidate<'a> {
    pub drafted: &'a mut Drafted,
    pub profile: &'a Profile,
    /// Whether `--public` names it.
    pub is_public: bool,
}

impl Candidate<'_> {
    fn kind(&self) -> Option<DeclaredType> {
        self.drafted.field.as_ref().map(|field| field.kind)
    }

    fn is_sensitive(&self) -> bool {
        self.drafted.field.as_ref().is_some_and(|field| field.sensitive)
    }

    fn is_learnt(&self) -> bool {
        !self.is_protected()
            && matches!(self.kind(), Some(DeclaredType::Number | DeclaredType::Category))
    }

    fn is_protected(&self) -> bool {
        self.drafted.field.as_ref().is_some_and(|field| field.protected)
    }

    fn hide(&mut self, kind: Option<DeclaredType>, why: String) {
        if let Some(field) = &mut self.drafted.field {
            (field.sensitive, field.range, field.kind) = (true, None, kind.unwrap_or(field.kind));
        }
        self.drafted.why = why;
    }
}

/// Changes the drafts, and adds advice to `warnings`. `person` is the id that the user has named as
/// the person, if any. Unless the method `hides_categories`, a revealing category is left out.
pub fn protect(
    candidates: &mut [Candidate],
    person: Option<&str>,
    hides_categories: bool,
    warnings: &mut Vec<String>,
) -> Option<Person> {
    let places = |holds: &dyn Fn(&Candidate) -> bool| {
        Vec::from_iter((0..candidates.len()).filter(|&at| holds(&candidates[at])))
    };
    let sensitive = places(&|it| it.is_learnt() && it.is_sensitive());
    let could_be_person = places(&|it| match person {
        Some(name) => it.drafted.name == name,
        None if it.is_learnt() => {
            !it.is_sensitive() && !it.is_public && Name::new(&it.drafted.name).is_person()
        }
        None => it.kind() == Some(DeclaredType::Id),
    });
    // A sensitive column that is also protected is never published, but others could reveal it.
    let guarded = places(&|it| it.is_sensitive() && (it.is_learnt() || it.is_protected()));
    let columns = if guarded.is_empty() { Vec::new() } else { sampled(candidates) };
    let is_person = |&at: &usize| {
        let ids = || Column { is_category: true, ..columns[at].clone() };
        sensitive
            .iter()
            .any(|&field| person.is_some() || is_constant_within(&ids(), &columns[field]))
    };
    // If a customer has several accounts, the privacy budget must apply to the customer, and not to
    // each account.
    let found = could_be_person
        .into_iter()
        .filter(is_person)
        .min_by_key(|&at| candidates[at].profile.distinct());
    for (at, candidate) in candidates.iter_mut().enumerate().filter(|(_, it)| !it.is_public) {
        if Some(at) == found {
            candidate
                .hide(Some(DeclaredType::Id), "it says whose record it is, and is hashed".into());
        } else if candidate.kind() == Some(DeclaredType::Id) && !candidate.is_sensitive() {
            candidate.hide(None, format!("{}, and is hashed", candidate.drafted.why));
        }
    }
    if !guarded.is_empty() {
        let unhidden = (0..candidates.len())
            .filter(|&at| candidates[at].is_learnt() && !candidates[at].is_sensitive());
        let (kept, open): (Vec<usize>, Vec<usize>) =
            unhidden.partition(|&at| candidates[at].is_public);
        let persons = found.map(|at| &columns[at]);
        for revealing in revealing_columns(&columns, &guarded, (&open, &kept), persons) {
            warnings.push(hide_revealing(candidates, revealing, hides_categories));
        }
    }
    found.map(|at| Person {
        id: candidates[at].drafted.name.clone(),
        count: candidates[at].profile.distinct(),
    })
}

/// Each declared column's values, row by row.
fn sampled(candidates: &[Candidate]) -> Vec<Column> {
    let lines = BTreeSet::from_iter(
        candidates.iter().flat_map(|it| it.profile.cells.iter().map(|cell| cell.line)),
    );
    let column = |candidate: &Candidate| {
        let mut cells = candidate.profile.cells.iter().peekable();
        let by_row = lines.iter().map(|&line| cells.next_if(|cell| cell.line == line));
        match candidate.kind() {
            Some(DeclaredType::Number) => {
                Column::of_numbers(by_row.map(|cell| cell.map_or(f64::NAN, |it| it.number)))
            }
            _ => Column::of_categories(by_row.map(|cell| cell.map(|it| it.text))),
        }
    };
    candidates.iter().map(column).collect()
}

/// Hides or leaves out a column that reveals a sensitive one. Returns the advice for the user.
fn hide_revealing(
    candidates: &mut [Candidate],
    found: Revealing,
    hides_categories: bool,
) -> String {
    let name = |at: usize| &candidates[at].drafted.name;
    let with = found.partner.map(|at| format!("together with {:?} ", name(at))).unwrap_or_default();
    let why = format!("{with}it gives the sensitive {:?} away", name(found.sensitive));
    let candidate = &mut candidates[found.column];
    candidate.hide(None, why.clone());
    let can_be_hidden = hides_categories || candidate.kind() == Some(DeclaredType::Number);
    candidate.drafted.field.take_if(|_| !can_be_hidden);
    format!(
        "{:?} is {}, as {why}; only if that may be known, publish it with --public",
        candidate.drafted.name,
        if can_be_hidden { "hidden too" } else { "left out" }
    )
}
