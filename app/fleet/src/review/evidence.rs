//! Collects the evidence about work that waits for review, from its diff and its transcript.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bridgeview_api::Home;
use bridgeview_git::{AgentCheckout, Env, FileChange, is_lock_file};
use bridgeview_providers::{Environment, SessionStore};
use bridgeview_store::evidence::Evidence;
use bridgeview_store::files::PathPattern;
use bridgeview_store::history::{self, Role};
use bridgeview_store::{AgentId, AgentRecord, DecisionKind, Step};
use jiff::Timestamp;

use super::changed_tests::changed_tests;
use super::check_files::{changed_check_files, is_ci_file};
use super::test_runs::find_test_runs;
use crate::agents::account;
use crate::agents::checkouts::checkout_of;
use crate::agents::git_env::git_env;
use crate::agents::observe::amend;
use crate::history::read_without_index;
use crate::projects::config_of;
use crate::runtime::{Changes, Context, Entry, JobKind, Service};

const MAX_LISTED: usize = 200;
/// A CLI may report the end of its turn before it has written all of the turn to its transcript.
const TRANSCRIPT_READS: usize = 8;
const TRANSCRIPT_DELAY: Duration = Duration::from_millis(250);

/// The agents whose current work has an open review.
pub fn waiting_for_review(cx: &Context) -> Vec<Rc<Entry>> {
    let board = cx.board();
    let reviews = board.decisions().filter(|decision| decision.kind == DecisionKind::Review);
    let entries = reviews
        .filter_map(|review| board.entry(&review.agent_id).filter(|entry| entry.view.task == review.task));
    entries
        .filter(|entry| entry.view.tmux.is_none() && (entry.view.launching.is_none() || entry.view.waking))
        .cloned()
        .collect()
}

/// The agents whose evidence is being collected.
#[derive(Default)]
pub struct EvidenceCollector(HashSet<AgentId>);

impl Service for EvidenceCollector {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        for entry in waiting_for_review(cx) {
            let is_outdated = |evidence: &Evidence| {
                changes.may_affect(&entry.record.id)
                    && !evidence.fingerprint.is_empty()
                    && config_of(cx, &entry.record.project)
                        .is_ok_and(|config| config.workflow.git_settings().check != evidence.check)
            };
            let is_wanted = entry.view.evidence.as_ref().is_none_or(is_outdated)
                && !entry.record.life.is_busy()
                && !cx.is_closing();
            if is_wanted && self.0.insert(entry.record.id.clone()) {
                cx.spawn(async move |cx| {
                    let updated = update(cx, &entry.record).await;
                    cx.service::<Self>().0.remove(&entry.record.id);
                    updated
                });
            }
        }
        Ok(())
    }
}

async fn update(cx: &Context, agent: &AgentRecord) -> Result<()> {
    let checkout = checkout_of(cx, agent);
    let env = git_env(cx, agent);
    let record = agent.clone();
    let home = cx.home.clone();
    let collected = cx
        .run(JobKind::Scan, move |cancel| collect(&home, &record, &checkout?, &env.cancelled_by(cancel)))
        .await;
    // No rule approves on evidence that has no fingerprint, and the trial merge shows the user the cause.
    let evidence = Evidence { since: agent.life.last_worked, ..collected.unwrap_or_default() };
    let Some(now) = cx.store.agent(&agent.id)? else { return Ok(()) };
    // The user, or a hook in the trial merge, may have changed the files meanwhile.
    let is_outdated = now.details.user_edits != agent.details.user_edits
        || now
            .assessment()
            .is_some_and(|trial| agent.assessment().is_none() && trial.fingerprint != evidence.fingerprint);
    amend(cx, &agent.id, |details| details.evidence = (!is_outdated).then_some(evidence))
}

fn collect(home: &Home, agent: &AgentRecord, checkout: &AgentCheckout, env: &Env) -> Result<Evidence> {
    let changes = checkout.changes(env)?;
    let files = Vec::from_iter(changes.files.into_iter().filter(|file| !file.doubtful));
    let top = checkout.top.as_ref().unwrap_or(&checkout.project);
    let check = checkout.settings.check.as_deref();
    let paths = |is_wanted: &dyn Fn(&str) -> bool| {
        files.iter().map(|file| file.path.clone()).filter(|path| is_wanted(path)).take(MAX_LISTED).collect()
    };
    let declared = Vec::from_iter(checkout.declared.iter().map(|glob| PathPattern::glob(glob)));
    let is_declared = |path: &str| declared.iter().any(|glob| glob.overlaps(&PathPattern::file(path)));
    let read =
        |file: &FileChange, blob: &str| checkout.file_contents(&file.path, blob, env).unwrap_or_default();
    let first = |names: Vec<String>| names.into_iter().take(MAX_LISTED).collect();
    let tests = changed_tests(&files);
    let mut evidence = Evidence {
        fingerprint: changes.fingerprint,
        check: check.map(Into::into),
        tests_added: first(tests.added),
        tests_removed: first(tests.removed),
        tests_skipped: first(tests.skipped),
        ci_files: paths(&is_ci_file),
        lock_files: paths(&is_lock_file),
        check_files: check.map(|check| changed_check_files(check, top, &files, read)).unwrap_or_default(),
        undeclared_files: paths(&|path| !declared.is_empty() && !is_declared(path)),
        ..Evidence::default()
    };
    if let Some(entries) = transcript_since_merge(home, agent) {
        let (runs, last) = find_test_runs(&entries, check);
        evidence.test_runs = Some(runs);
        evidence.edited_after_tests = last.and_then(|last| has_edits_in(&entries[last + 1..], top, &files));
    }
    Ok(evidence)
}

/// None if the agent has no transcript that can be read.
fn transcript_since_merge(home: &Home, agent: &AgentRecord) -> Option<Vec<history::Entry>> {
    let session = agent.life.session_id.as_ref()?;
    let acp = SessionStore::of_acp(home.acp_sessions());
    let stores = SessionStore::all(&account::with_homes(agent, Environment::current()));
    let is_acp =
        agent.life.transcript.as_ref().is_some_and(|file| Path::new(file).starts_with(home.acp_sessions()));
    let store = if is_acp { acp } else { stores.into_iter().find(|store| store.kind == agent.kind)? };
    let archive = store.open()?;
    let has_final_reply = |entries: &[history::Entry]| {
        entries.last().is_some_and(|last| {
            last.role == Role::Assistant
                && last.at.is_none_or(|at| at.as_second() >= agent.life.turn_began.as_second())
        })
    };
    let mut entries = read_without_index(&*archive, session).ok()?;
    for _ in 1..TRANSCRIPT_READS {
        if has_final_reply(&entries) {
            break;
        }
        std::thread::sleep(TRANSCRIPT_DELAY);
        entries = read_without_index(&*archive, session).ok()?;
    }
    let merge = agent.details.completion.as_ref().filter(|completion| completion.step >= Step::End);
    entries.retain(|entry| entry.at.zip(merge).is_none_or(|(at, merge)| at > merge.approved_at));
    Some(entries).filter(|entries| !entries.is_empty())
}

/// `later` is all that follows the last test run, which had ended by the time of the first of those entries.
fn has_edits_in(later: &[history::Entry], top: &Path, files: &[FileChange]) -> Option<bool> {
    let calls =
        later.iter().filter_map(|entry| entry.call.as_ref()).filter(|call| call.failed == Some(false));
    if calls
        .flat_map(|call| &call.files)
        .any(|edited| files.iter().any(|file| Path::new(edited).ends_with(&file.path)))
    {
        return Some(true);
    }
    // Some transcripts have only whole seconds.
    let end = later.first()?.at?;
    let end = end + Duration::from_secs((end.subsec_nanosecond() == 0).into());
    let modified = |file: &FileChange| {
        Timestamp::try_from(top.join(&file.exact_path).symlink_metadata().ok()?.modified().ok()?).ok()
    };
    // A test run may write a lock file by itself.
    Some(files.iter().filter(|file| !is_lock_file(&file.path)).filter_map(modified).any(|at| at > end))
}
