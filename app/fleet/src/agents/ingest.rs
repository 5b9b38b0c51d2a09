//! Takes the spool into the store: each record once, in order, with its effects in one transaction.

use std::collections::HashSet;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use bridgeview_api::{Client, Error, protocol};
use bridgeview_providers::Observation;
use bridgeview_providers::record::{Body, Record};
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Actor, AgentRecord, Event, EventKind, PromptState};
use bridgeview_terminal::holder::Notice;
use bridgeview_terminal::is_resource_exhaustion;

use super::external;
use super::observe::store_observation;
use crate::runtime::{Context, JobKind, Service};
use crate::spool;

/// A backlog is stored in transactions of this size.
const RECORDS_PER_TRANSACTION: usize = 256;
const MAX_SET_ASIDE: usize = 200;
const LOSS: &str = "An agent's event could not be written: the disk is full, or the event was over 32 MiB. Until its next one, its stage may be out of date";

pub struct Ingest;

impl Service for Ingest {
    fn ingest(&mut self, cx: &Context) -> Result<()> {
        drain_spool(cx)
    }

    /// The turn that this is called in has drained it already.
    fn react(&mut self, cx: &Context, changes: &crate::runtime::Changes) -> Result<()> {
        if changes.is_full {
            cx.watch::<Self>([cx.home.spool().canonicalize()?].into());
        }
        Ok(())
    }
}

/// The spool files whose records are committed, and which a job is about to delete.
#[derive(Default)]
pub struct StoredFiles(HashSet<PathBuf>);

impl Service for StoredFiles {}

/// Appends every ingested record to a file, if the user has named one.
#[derive(Default)]
pub struct Recorder(Option<File>);

impl Service for Recorder {}

impl Recorder {
    /// It holds prompts and tool inputs, and lies outside the private home.
    pub fn from_environment() -> Result<Self> {
        let Some(path) = std::env::var_os(Client::RECORD_VARIABLE) else { return Ok(Self(None)) };
        let file = File::options().create(true).append(true).mode(0o600).open(path)?;
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        Ok(Self(Some(file)))
    }

    pub(super) fn append(&mut self, record: &Record) {
        if let Some(Err(error)) =
            self.0.as_mut().map(|file| file.write_all(protocol::line(record).as_bytes()))
        {
            tracing::warn!("cannot add to the recording: {error}");
        }
    }
}

/// Each turn starts with this. A step that concludes from the lack of a record calls it again, since
/// it must not go on if the spool cannot be read.
pub fn drain_spool(cx: &Context) -> Result<()> {
    let mut pending = spool::pending_files(&cx.home).context("cannot read the spool")?;
    pending.retain(|path| !cx.service::<StoredFiles>().0.contains(path));
    let mut stored = Vec::new();
    let result = pending
        .chunks(RECORDS_PER_TRANSACTION)
        .try_for_each(|paths| store_batch(cx, paths).map(|paths| stored.extend(paths)));
    // One job deletes them all, because the end of each job is a turn that lists the spool again.
    if !stored.is_empty() {
        delete_once_synced(cx, stored);
    }
    result
}

/// Returns the files whose records are now committed.
fn store_batch(cx: &Context, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let records = paths.iter().filter_map(|path| read(cx, path).transpose()).collect::<Result<Vec<_>>>()?;
    let store = |(path, record): &(&PathBuf, Record)| {
        store_record(cx, record, path.file_name().and_then(|name| name.to_str()))
    };
    let are_new: Vec<bool> = cx.store.atomically(|| records.iter().map(store).collect::<Result<_>>())?;
    for ((_, record), _) in records.iter().zip(are_new).filter(|(_, is_new)| *is_new) {
        cx.service::<Recorder>().append(record);
    }
    Ok(records.into_iter().map(|(path, _)| path.clone()).collect())
}

fn delete_once_synced(cx: &Context, paths: Vec<PathBuf>) {
    cx.service::<StoredFiles>().0.extend(paths.iter().cloned());
    cx.spawn(async move |cx| {
        let own = paths.clone();
        let deleted =
            cx.run(JobKind::Sync, move |_| Ok(own.iter().try_for_each(std::fs::remove_file)?)).await;
        // A file that is still there is read again, and its name shows that it has been stored.
        paths.iter().for_each(|path| _ = cx.service::<StoredFiles>().0.remove(path));
        deleted.context("cannot delete a file from the spool")
    });
}

/// None if the file is no record of a known agent, and has been dealt with.
fn read<'a>(cx: &Context, path: &'a PathBuf) -> Result<Option<(&'a PathBuf, Record)>> {
    if path.ends_with(spool::LOST_RECORD_MARKER) {
        cx.report(LOSS.into());
        return Ok(std::fs::remove_file(path).map(|()| None)?);
    }
    let record = match spool::read(path) {
        Ok(record) => record,
        Err(error) if error.downcast_ref().is_some_and(is_resource_exhaustion) => {
            return Err(error.context("cannot read the spool"));
        }
        Err(error) => {
            let cause = error
                .downcast_ref()
                .map_or(error.to_string(), |error| Error::unreadable("it", error).message);
            return set_aside(cx, path, &cause).map(|()| None);
        }
    };
    match (cx.store.agent(&record.agent)?, &record.body) {
        (Some(_), _) => {}
        (None, Body::Joined { kind, pid, cwd }) => {
            external::add_with_hooks(cx, &record.agent, kind, *pid, cwd)?
        }
        (None, _) => {
            return set_aside(cx, path, &format!("there is no agent {:?}", record.agent.as_str()))
                .map(|()| None);
        }
    }
    Ok(Some((path, record)))
}

fn set_aside(cx: &Context, path: &Path, cause: &str) -> Result<()> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_start_matches('.');
    let mut kept = cx.home.set_aside().join(name);
    if kept.exists() {
        kept.set_file_name(format!("{name}.{}", cx.clock.time().as_nanosecond()));
    }
    std::fs::create_dir_all(cx.home.set_aside())?;
    crate::context::folder::prune(&cx.home.set_aside(), MAX_SET_ASIDE - 1, |_| true);
    std::fs::rename(path, &kept)?;
    let problem = format!("A spool file was set aside as {}: {cause}", kept.display());
    cx.report(problem.clone());
    let event = Event {
        at: cx.clock.time(),
        kind: EventKind::SpoolFileSetAside,
        detail: Some(problem),
        ..Event::default()
    };
    Ok(cx.store.log(&event, None)?)
}

/// Returns whether it said anything new. Must run inside a transaction.
pub(super) fn store_record(cx: &Context, record: &Record, file: Option<&str>) -> Result<bool> {
    let store = &cx.store;
    let Some(agent) = store.agent(&record.agent)? else { return Ok(false) };
    let mut observation = record.body.observation(cx.config().registry.get(&agent.kind));
    if file.map(|file| store.has_ingested(file)).transpose()? == Some(true)
        || is_repetition(&observation, &agent)
    {
        return Ok(false);
    }
    if record.launch != agent.launch {
        observation.facts.clear();
    } else if let Body::Holder(Notice::Typed { id, submitted }) = record.body
        && let Some(prompt) = store.pending_prompts(&agent.id)?.iter().find(|prompt| prompt.id.number() == id)
    {
        let withheld = "the pane changed while it was typed, so Enter was not pressed";
        let (state, reason) = match submitted {
            // A CLI gives no receipt for a slash command, and may start no turn.
            true if prompt.is_command() => {
                observation.facts.clear();
                (PromptState::Delivered, None)
            }
            true => (PromptState::Typed, None),
            false => (PromptState::Lost, Some(withheld)),
        };
        store.set_prompt_state(&id.into(), state, reason)?;
    }
    // The spool is also read in the middle of a request, whose actor did not cause this.
    store
        .acting_as(Actor::System, || store_observation(cx, agent, observation, record.at, file))
        .map(|()| true)
}

/// A status line may be refreshed every second. It must neither fill the log nor count as a sign of life.
fn is_repetition(observation: &Observation, agent: &AgentRecord) -> bool {
    let is_known = |fact: &Fact| match fact {
        Fact::Titled(title) => agent.life.title.as_ref() == Some(title),
        Fact::Used(usage) => agent.life.usage.with(usage) == agent.life.usage,
        Fact::SessionCost(cost) => agent.life.counted_cost == Some(*cost),
        Fact::Quota(windows) => agent.life.quota == *windows,
        _ => false,
    };
    !observation.facts.is_empty() && observation.facts.iter().all(is_known)
}

#[cfg(test)]
mod tests {
    use bridgeview_store::Stage;
    use serde_json::json;

    use super::*;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    #[test]
    fn one_job_deletes_a_backlog_of_several_transactions() {
        let mut rig =
            Rig::new(Services::default().with(Recorder::default()).with(StoredFiles::default()).with(Ingest));
        let record = Record::new(
            &rig.agent(&[]),
            1,
            Body::Signal { stage: Stage::Working, note: None, hints: Default::default() },
        );
        let count = 2 * RECORDS_PER_TRANSACTION + 1;
        for number in 0..count {
            std::fs::write(rig.cx.home.spool().join(format!("{number}.json")), protocol::line(&record))
                .unwrap();
        }
        rig.turn(|_| Ok(()));
        assert_eq!(rig.count_events(&EventKind::Signalled(Stage::Working)), count);
        assert_eq!(rig.running(JobKind::Sync), 1);
        rig.work(JobKind::Sync);
        assert!(spool::pending_files(&rig.cx.home).unwrap().is_empty());
    }

    #[test]
    fn a_record_counts_once_and_one_from_a_newer_version_is_reported_as_that() {
        let mut rig =
            Rig::new(Services::default().with(Recorder::default()).with(StoredFiles::default()).with(Ingest));
        let id = rig.agent(&[]);
        let mut record = json!(Record::new(
            &id,
            1,
            Body::Signal { stage: Stage::Working, note: None, hints: Default::default() }
        ));
        let spool = |rig: &mut Rig, name: &str, record: &serde_json::Value| {
            let path = rig.cx.home.spool().join(name);
            std::fs::write(&path, record.to_string()).unwrap();
            rig.turn(|_| Ok(()));
            path
        };
        for _ in 0..2 {
            let path = spool(&mut rig, "1.json", &record);
            assert!(path.exists(), "it stays until its commit is on the disk");
            rig.work(JobKind::Sync);
            assert!(!path.exists());
        }
        record["body"]["signal"]["stage"] = json!("dreaming");
        assert!(!spool(&mut rig, "2.json", &record).exists());
        assert_eq!(rig.running(JobKind::Sync), 0);

        assert_eq!(rig.count_events(&EventKind::Signalled(Stage::Working)), 1);
        assert_eq!(rig.view(&id).stage, Stage::Working);
        assert!(rig.cx.problems()[0].contains("`dreaming`, which is from a newer Bridgeview"));
    }
}
