//! Finding and reading past sessions.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use bridgeview_api::requests::{GetSession, GetTranscript, SearchHistory};
use bridgeview_providers::{Environment, SessionStore};
use bridgeview_store::SessionId;
use bridgeview_store::history::{SearchResults, Session, Transcript};

use super::discovery;
use crate::agents::account;
use crate::history::{HistoryReader, HistoryService, Progress};
use crate::runtime::{Caller, Context, Entry, Handler, JobKind, Service};

/// The index of past sessions, opened when it is first asked for.
#[derive(Default)]
pub struct SessionIndex(Option<Arc<HistoryService>>);

impl Service for SessionIndex {}

impl SessionIndex {
    fn service(&mut self, cx: &Context) -> Arc<HistoryService> {
        let notifier = cx.notifier.clone();
        let on_progress = move |progress| notifier(Box::new(move |cx| Self::show_progress(cx, progress)));
        self.0
            .get_or_insert_with(|| {
                Arc::new(HistoryService::new(cx.home.clone(), cx.build.path(&cx.home), on_progress))
            })
            .clone()
    }

    /// Each call has the window's History view ask again.
    pub fn show_progress(cx: &Context, progress: Progress) {
        let mut indexing = cx.indexing();
        indexing.revision += 1;
        match progress {
            Progress::Outdated => {}
            Progress::Indexed { done, total } => {
                indexing.done = done;
                indexing.total = total;
            }
            Progress::Finished => {
                indexing.done = 0;
                indexing.total = 0;
            }
        }
    }
}

/// Reads the stores of this environment and of the presets, and those of the agents that `names` name
/// or whose sessions they name.
pub(super) async fn reader(
    cx: &Context,
    names: &[SessionId],
    environment: &Environment,
) -> Result<HistoryReader> {
    let mut stores = SessionStore::all(environment);
    stores.extend(account::preset_stores(&cx.config(), environment).into_iter().map(|(_, own)| own));
    discovery::scan_new(cx, &stores).await?;
    for entry in names.iter().filter_map(|name| agent_behind(cx, name)) {
        stores.extend(SessionStore::all(&account::with_homes(&entry.record, environment.clone())));
    }
    stores.push(SessionStore::of_acp(cx.home.acp_sessions()));
    stores.sort();
    stores.dedup();
    let board = cx.board();
    let in_worktrees = board.agents().filter(|agent| agent.worktree.is_some());
    let projects = in_worktrees.map(|agent| (agent.cwd.clone(), agent.project.to_string())).collect();
    Ok(HistoryReader { service: cx.service::<SessionIndex>().service(cx), stores, projects })
}

/// Not by a prefix, since that could be a session's as well.
fn named_exactly(cx: &Context, name: &str) -> Option<Rc<Entry>> {
    cx.board()
        .entries()
        .find(|entry| entry.view.id == name || entry.view.name.eq_ignore_ascii_case(name))
        .cloned()
}

/// The latest of our agents that has had this session.
pub(super) fn last_agent_with(cx: &Context, session: &SessionId) -> Option<Rc<Entry>> {
    cx.board()
        .entries()
        .filter(|entry| entry.view.session_id.as_ref() == Some(session))
        .max_by_key(|entry| entry.view.since)
        .cloned()
}

pub(super) fn agent_behind(cx: &Context, name: &SessionId) -> Option<Rc<Entry>> {
    named_exactly(cx, name).or_else(|| last_agent_with(cx, name))
}

/// One of ours comes before one in another terminal.
pub(super) fn live_agent_with(cx: &Context, session: &SessionId) -> Option<Rc<Entry>> {
    cx.board()
        .live()
        .filter(|entry| entry.view.session_id.as_ref() == Some(session))
        .min_by_key(|entry| entry.view.discovered)
        .cloned()
}

fn mark_live(cx: &Context, session: &mut Session) {
    session.agent = live_agent_with(cx, &session.id).map(|entry| entry.view.name.clone());
    session.live = session.agent.is_some();
}

impl Handler for SearchHistory {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<SearchResults> {
        let Self { mut query, waits } = self;
        query.provider =
            query.provider.map(|kind| cx.config().find_kind(&kind).map(Into::into)).transpose()?;
        let reader = reader(cx, &[], &caller.environment).await?;
        if !waits {
            let reader = reader.clone();
            cx.spawn(async move |cx| {
                if let Err(error) = cx.run(JobKind::History, move |_| reader.refresh_unless_busy()).await {
                    cx.report(format!("{error:#}"));
                    let mut indexing = cx.indexing();
                    indexing.done = 0;
                    indexing.total = 0;
                }
                Ok(())
            });
        }
        let search =
            move |_: &_| waits.then(|| reader.refresh()).transpose().and_then(|_| reader.search(&query));
        let mut findings = cx.run(JobKind::History, search).await?;
        findings.sessions.iter_mut().for_each(|session| mark_live(cx, session));
        Ok(findings)
    }
}

impl Handler for GetSession {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Session> {
        let reader = reader(cx, std::slice::from_ref(&self.session), &caller.environment).await?;
        cx.run(JobKind::History, move |_| Ok(reader.session(&self.session)?.0)).await
    }
}

impl Handler for GetTranscript {
    async fn handle(self, cx: &Context, caller: Caller) -> Result<Transcript> {
        let reader = reader(cx, std::slice::from_ref(&self.session), &caller.environment).await?;
        let id = named_exactly(cx, &self.session)
            .and_then(|entry| entry.view.session_id.clone())
            .unwrap_or(self.session);
        let mut transcript = cx.run(JobKind::History, move |_| reader.transcript(&id)).await?;
        mark_live(cx, &mut transcript.session);
        Ok(transcript)
    }
}
