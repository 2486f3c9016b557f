//! `scarpd model pin`, `unpin`, `rollback` and `history`

use std::io::{self, Write};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use scarp::Snapshot;
use scarp::decision::{PinnedPolicy, Policy};
use scarp::snapshot::ModelId;
use scarpd_core::roles::decide::DecisionModel;
use scarpd_core::roles::decide::pins::{Action, PinEvent, PinHistory, PinnedModel};
use scarpd_core::runtime::{
    Lookup, ModelFilter, Published, Role, Timestamp, Topic, fetch_experts, find_snapshots,
};
use scarpd_core::stage::Plan;
use scarpd_kafka::{Inspector, append_pins};
use serde_json::json;

use super::apply::{Threshold, parse_threshold};
use super::model_source::{FILE_GENERATION, ModelChoice, read_model};
use super::policy_words;
use super::terminal::{table, warn};
use crate::settings::{Invalid, Settings};

const MAX_NOTE_BYTES: usize = 2000;
const MAX_APPROVER_BYTES: usize = 200;
/// This leaves room for the key and the framing under a producer's limit of 1,000,000 bytes.
const MAX_EVENT_BYTES: usize = 990_000;

#[derive(clap::Args)]
pub struct Approval {
    /// Why, for `scarpd model history`
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
    /// Make the change, instead of only saying what it is
    #[arg(long)]
    execute: bool,
}

#[derive(clap::Args)]
pub struct Pin {
    /// Answer the positive label from this score on, or with `none` the likeliest [default: decide.threshold]
    #[arg(long, value_name = "P", value_parser = parse_threshold)]
    threshold: Option<Threshold>,
    /// Who has approved this model and threshold
    #[arg(long, value_name = "NAME", value_parser = parse_approver)]
    approver: Option<String>,
    #[command(flatten)]
    approval: Approval,
}

fn parse_approver(text: &str) -> Result<String, String> {
    match text.trim() {
        name if (1..=MAX_APPROVER_BYTES).contains(&name.len()) => Ok(name.into()),
        _ => Err(format!("give a name of 1 to {MAX_APPROVER_BYTES} bytes")),
    }
}

/// What a change is worked out from.
struct Pins<'a> {
    history: &'a PinHistory,
    inspector: &'a mut Inspector,
    plan: &'a Plan,
    now: Timestamp,
}

impl Pin {
    pub fn run(self, choice: &ModelChoice, settings: &Settings) -> Result<()> {
        let file = choice.snapshot.as_deref().map(read_model).transpose()?;
        self.approval.change(Action::Pin, choice, settings, |shard, pins| {
            let (published, mut snapshot) = match &file {
                Some(file) => name_file(&file.snapshot, shard, pins)?,
                None => {
                    let found = choice.one_of_shard(pins.inspector, shard);
                    found.with_context(|| format!("cannot pin shard {shard}"))?
                }
            };
            let of_file = file.as_ref().map(|it| it.policy(Policy::default())).unwrap_or_default();
            let policy = self.policy(pins.plan.policy(), of_file, &snapshot)?;
            let pinned = pins.history.current(shard).and_then(|it| it.policy()?.threshold);
            if let Some(pinned) = pinned.filter(|it| self.threshold.is_none() && Some(*it) != policy.threshold) {
                warn(format!(
                    "the pinned threshold of {pinned} will end for shard {shard}, as a new pin takes \
                     the settings': to keep it, add --threshold {pinned}"
                ));
            }
            // A decision is replayed from its model and its threshold. So a model that was pinned
            // with another positive label needs a new id.
            let has_other_label = |earlier: &PinnedModel| {
                earlier.model == snapshot.model
                    && earlier.policy().is_some_and(|it| it.positive != policy.positive)
            };
            if pins.history.models().any(has_other_label) {
                let copy = Snapshot { positive: policy.positive.clone(), ..snapshot };
                snapshot = find_copy(&copy, shard, pins.history, Some(&policy))
                    .map_or_else(|| with_unused_version(copy, pins.history), |(_, copy)| copy);
            }
            let (approver, time) = (self.approver.clone(), pins.now.as_millis());
            let approved = Some(PinnedPolicy { policy, approver, time });
            Ok(Some(PinnedModel::new(&snapshot, published, approved)))
        })
    }

    /// The policy to pin. What the option and the settings leave open comes from the pin that the
    /// file was saved from, if any.
    fn policy(
        &self,
        of_settings: Policy,
        of_file: Policy,
        snapshot: &Snapshot,
    ) -> Result<Policy, Invalid> {
        let usual = of_settings.threshold.or(of_file.threshold);
        let threshold = self.threshold.map_or(usual, |Threshold(given)| given);
        let positive = of_settings.positive.or(of_file.positive).or(snapshot.positive.clone());
        if positive.is_none() && self.threshold.is_some() && threshold.is_some() {
            return Err(Invalid("a threshold needs a label: name it in record.positive".into()));
        }
        Ok(Policy { threshold: threshold.filter(|_| positive.is_some()), positive })
    }
}

impl Approval {
    /// Unpins, or rolls back.
    pub fn run(self, action: Action, choice: &ModelChoice, settings: &Settings) -> Result<()> {
        self.change(action, choice, settings, |shard, pins| {
            let earlier = || {
                pins.history.rollback_target(shard).cloned().with_context(|| {
                    format!(
                        "shard {shard} has no earlier pin to go back to: choose a model with \
                         `scarpd model pin --version N`, or roll back another with --shard N"
                    )
                })
            };
            (action == Action::Rollback).then(earlier).transpose()
        })
    }

    /// Says what changes, and with `--execute` changes it. `wanted` gives what a shard is to have
    /// pinned.
    fn change(
        &self,
        action: Action,
        choice: &ModelChoice,
        settings: &Settings,
        wanted: impl Fn(u32, &mut Pins) -> Result<Option<PinnedModel>>,
    ) -> Result<()> {
        let cluster = settings.cluster()?;
        let plan = &settings.plan(&cluster)?;
        let shards = self.check(action, choice, cluster.shards).map_err(Invalid)?;
        let inspector = &mut Inspector::new(&cluster, Role::DECIDE)?;
        let (history, time) = (&read_history(inspector)?, Timestamp::from(SystemTime::now()));

        let (out, mut messages) = (&mut io::stdout().lock(), Vec::new());
        for shard in shards {
            let current = history.current(shard);
            let pinned = wanted(shard, &mut Pins { history, inspector, plan, now: time })?;
            let before = current.map_or("nothing".into(), |it| in_words(it.model));
            let is_wanted = action != Action::Unpin
                || current.is_none_or(|it| {
                    choice.generation.is_none_or(|wanted| wanted == it.model.generation)
                });
            let is_same = match (&pinned, current) {
                (Some(new), Some(old)) => {
                    new.decides_like(old)
                        && approver(new).is_none_or(|it| Some(it) == approver(old))
                }
                (new, old) => new.is_none() && old.is_none(),
            };
            // A shard's first unpin is recorded even if nothing is pinned. After the pins topic has
            // lost its records, the decide role needs an event for every shard before it can start.
            let is_on_record = history.mentions(shard) && !history.is_broken(shard);
            if (is_same && is_on_record) || !is_wanted {
                writeln!(out, "- Shard {shard} has {before} pinned, and stays as it is.")?;
                continue;
            }
            let after = match &pinned {
                Some(pinned) => {
                    if !choice.filter().matches(pinned.model) && action == Action::Rollback {
                        bail!(
                            "shard {shard} would go back to {}, not to that generation",
                            in_words(pinned.model)
                        );
                    }
                    let stored = pinned.stored()?;
                    let model = DecisionModel::pinned(&stored, plan, None)?;
                    if stored.snapshot.rules.is_empty() {
                        bail!("the snapshot has no rule, so every decision would be null");
                    }
                    policy_words::differences(&stored.snapshot, &plan.schema)
                        .into_iter()
                        .for_each(warn);
                    format!(
                        "decide with {}, which has {} rules. It answers {}",
                        in_words(pinned.model),
                        stored.snapshot.rules.len(),
                        policy_words::of_policy(&model.policy)
                    )
                }
                None if plan.decide.require_pin => {
                    "give null decisions, as decide.require_pin is set".into()
                }
                None => "follow the newest snapshot, without approval".into(),
            };
            writeln!(out, "- Shard {shard} has {before} pinned, and will {after}.")?;
            let message =
                PinEvent { action, shard, time, note: self.note.clone(), pinned }.to_message();
            if message.1.len() > MAX_EVENT_BYTES {
                bail!(
                    "the model takes {} bytes, and a pin holds {MAX_EVENT_BYTES}",
                    message.1.len()
                );
            }
            messages.push(message);
        }
        if messages.is_empty() {
            return Ok(writeln!(out, "There is nothing to change.")?);
        }
        if settings.decide.is_none() {
            warn("these settings have no [decide] table, and only the decide role uses pins");
        }
        if !self.execute {
            return Ok(writeln!(out, "Nothing has changed. Add --execute to do this.")?);
        }
        append_pins(&cluster, inspector, &messages)?;
        Ok(writeln!(out, "Done. Running instances pick this up within seconds.")?)
    }

    /// Checks the flags, and returns the shards that they mean.
    fn check(&self, action: Action, choice: &ModelChoice, shards: u32) -> Result<Vec<u32>, String> {
        let names_model = choice.version.is_some() || choice.snapshot.is_some();
        Err(if self.note.as_ref().is_some_and(|note| note.len() > MAX_NOTE_BYTES) {
            format!("keep --note within {MAX_NOTE_BYTES} bytes")
        } else if choice.pinned || (action != Action::Pin && names_model) {
            "to choose a model, use `scarpd model pin` with --version N or --snapshot FILE".into()
        } else if choice.snapshot.is_some()
            && (choice.version.is_some() || choice.generation.is_some())
        {
            "--snapshot names the model by itself: leave out --version and --generation".into()
        } else if choice.shard.is_some_and(|shard| shard >= shards) {
            format!("learner.shards is {shards}, so --shard must be from 0 to {}", shards - 1)
        } else if choice.version.is_some() && choice.shard.is_none() && shards > 1 {
            "each shard counts its own versions: add --shard N".into()
        } else {
            return Ok(choice.shard.map_or_else(|| (0..shards).collect(), |shard| vec![shard]));
        })
    }
}

fn in_words(model: ModelId) -> String {
    format!("generation {} version {}", model.generation, model.version)
}

fn read_history(inspector: &mut Inspector) -> Result<PinHistory> {
    let history = PinHistory::read(inspector)?;
    for (shard, _) in &history.unreadable {
        warn(format!("a pin of shard {shard} is damaged or in a newer format, and is left out"));
    }
    Ok(history)
}

fn approver(pinned: &PinnedModel) -> Option<&str> {
    pinned.approved.as_ref()?.approver.as_deref()
}

/// Gives a file's model an id that no other model has. A copy of a published or pinned snapshot
/// keeps its id. Any other gets [`FILE_GENERATION`], and the first unused version at or above its own.
fn name_file(file: &Snapshot, shard: u32, pins: &mut Pins) -> Result<Published> {
    let Pins { history, inspector, now, .. } = pins;
    let mut snapshot = file.clone();
    snapshot.model.shard = shard;
    if let Some(copy) = find_copy(file, shard, history, None) {
        return Ok(copy);
    }
    if snapshot.model.generation != FILE_GENERATION && inspector.exists(Topic::Models)? {
        let filter = ModelFilter::exactly(snapshot.model);
        if let Some((time, mut published)) = find_snapshots(*inspector, filter, 1, &mut drop)?.pop()
        {
            fetch_experts(*inspector, &mut published)?;
            if published == snapshot {
                return Ok((time, snapshot));
            }
        }
    }
    Ok((Some(*now), with_unused_version(snapshot, history)))
}

/// The shard's latest pin of this same model under any id, and with the positive label of `policy`
/// if one is given.
fn find_copy(
    snapshot: &Snapshot,
    shard: u32,
    history: &PinHistory,
    policy: Option<&Policy>,
) -> Option<Published> {
    let has_label = |pinned: &PinnedModel| {
        policy.is_none_or(|wanted| pinned.policy().is_some_and(|it| it.positive == wanted.positive))
    };
    let pins = history.models().filter(|pinned| pinned.model.shard == shard && has_label(pinned));
    pins.filter_map(|pinned| Some((pinned.published, pinned.snapshot().ok()?)))
        .find(|(_, other)| *other == Snapshot { model: other.model, ..snapshot.clone() })
}

fn with_unused_version(mut snapshot: Snapshot, history: &PinHistory) -> Snapshot {
    snapshot.model.generation = FILE_GENERATION;
    while history.models().any(|pinned| pinned.model == snapshot.model) {
        snapshot.model.version = snapshot.model.version.wrapping_add(1);
    }
    snapshot
}

/// Prints every pin, unpin and rollback, the oldest first.
pub fn history(choice: &ModelChoice, settings: &Settings, as_json: bool) -> Result<()> {
    if choice.snapshot.is_some() || choice.pinned {
        bail!(Invalid(
            "the history comes from the pins topic: leave out --snapshot and --pinned".into()
        ));
    }
    let history = read_history(&mut Inspector::new(&settings.cluster()?, Role::DECIDE)?)?;
    let is_wanted = |event: &&PinEvent| match &event.pinned {
        Some(pinned) => choice.filter().matches(pinned.model),
        None => {
            choice.shard.is_none_or(|shard| shard == event.shard)
                && choice.version.is_none()
                && choice.generation.is_none()
        }
    };
    let events: Vec<_> = history.events.iter().filter(is_wanted).collect();
    let model = |event: &PinEvent| event.pinned.as_ref().map(|pinned| pinned.model);
    let policy = |event: &PinEvent| event.pinned.as_ref().and_then(|it| it.policy().cloned());
    let approver = |event: &PinEvent| event.pinned.as_ref().and_then(approver).map(String::from);
    let text = if as_json {
        let entry = |event: &&PinEvent| {
            let PinEvent { time, action, shard, note, .. } = event;
            let Policy { threshold, positive } = policy(event).unwrap_or_default();
            json!({
                "time": time, "action": action, "shard": shard, "model": model(event), "note": note,
                "threshold": threshold, "positive": positive, "approver": approver(event),
            })
        };
        serde_json::to_string_pretty(&Vec::from_iter(events.iter().map(entry)))?
    } else if events.is_empty() {
        "There is no pin to show.".into()
    } else {
        let header = [
            "Time",
            "Action",
            "Shard",
            "Generation",
            "Version",
            "Threshold",
            "Positive",
            "Approver",
            "Note",
        ]
        .map(String::from)
        .to_vec();
        let rows = events.iter().map(|event| {
            let threshold = match policy(event) {
                Some(policy) => policy.threshold.map_or("none".into(), |it| it.to_string()),
                None if event.pinned.is_some() => "the settings'".into(),
                None => String::new(),
            };
            vec![
                event.time.to_string(),
                format!("{:?}", event.action).to_lowercase(),
                event.shard.to_string(),
                model(event).map(|it| it.generation.to_string()).unwrap_or_default(),
                model(event).map(|it| it.version.to_string()).unwrap_or_default(),
                threshold,
                policy(event).and_then(|it| it.positive).unwrap_or_default().into(),
                approver(event).unwrap_or_default(),
                event.note.clone().unwrap_or_default(),
            ]
        });
        table([header].into_iter().chain(rows), 2..6)
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}
