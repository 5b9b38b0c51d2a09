//! Finding, reading and resuming the CLIs' own sessions.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use bridgeview_api::payloads::Resumed;
use bridgeview_api::requests::{GetTranscript, ResumeSession, SearchHistory};
use bridgeview_store::history::{Entry, Query, Role, SearchResults, Session, Transcript};
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{AgentRef, SessionId};
use clap::{ArgGroup, Args};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::output::{local, table, warn};
use crate::{Context, hosts};

const TITLE_WIDTH: usize = 60;

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true)))]
pub struct Resume {
    #[arg(group = "what")]
    pub agent: Option<AgentRef>,
    /// Resume, one after another, all that were live when the machine stopped
    #[arg(long, group = "what")]
    pub all: bool,
    /// A native id from `history`, or the start of one
    #[arg(long, group = "what")]
    pub session: Option<SessionId>,
    /// Resume the session in this folder instead of its own
    #[arg(long = "in", value_name = "DIR", conflicts_with_all = ["agent", "all"])]
    pub folder: Option<PathBuf>,
    /// Although it would use another account, or the session is live in another terminal
    #[arg(long, conflicts_with = "all")]
    pub force: bool,
    /// For the session's new agent
    #[arg(long, conflicts_with_all = ["agent", "all"])]
    pub name: Option<String>,
    /// Passed to the session's CLI
    #[arg(last = true, value_name = "ARGS", conflicts_with_all = ["agent", "all"])]
    pub arguments: Vec<String>,
}

#[derive(Args)]
pub struct Search {
    /// All of these words must occur in its prompts or replies; double quotes make a phrase
    #[arg(value_name = "QUERY")]
    words: Vec<String>,
    #[arg(long, value_name = "P")]
    provider: Option<String>,
    #[arg(long, value_name = "N", default_value_t = 20)]
    limit: u32,
    /// Add other projects and hosts
    #[arg(long)]
    all: bool,
    /// Last active on this day or later, as in 2026-03-01
    #[arg(long, value_name = "DATE", value_parser = date)]
    since: Option<Date>,
    /// Last active on this day or earlier
    #[arg(long, value_name = "DATE", value_parser = date)]
    until: Option<Date>,
}

fn date(text: &str) -> Result<Date, &'static str> {
    text.parse().map_err(|_| "expected a date such as 2026-03-01")
}

fn midnight(date: Date) -> Result<Timestamp> {
    Ok(date.to_zoned_datetime(TimeZone::system())?.timestamp())
}

pub fn search(context: &Context, Search { words, provider, limit, all, since, until }: Search) -> Result<()> {
    let query = Query {
        text: words.join(" "),
        provider,
        project: (!all).then(|| context.location()).transpose()?.map(|location| location.project),
        since: since.map(midnight).transpose()?,
        until: until.map(|date| midnight(date.saturating_add(1.day()))).transpose()?,
        limit,
        days_at_offset: None,
    };
    let command = SearchHistory { query, waits: true };
    let mut results = context.request(command.clone())?;
    for (host, remote_results) in
        all.then(|| hosts::gather(context, command)).transpose()?.unwrap_or_default()
    {
        results.add(&host.name, remote_results, limit);
    }
    let SearchResults { sessions, problems, .. } = results;
    ensure!(
        problems.is_empty() || !sessions.is_empty(),
        "no session was found, and not all could be read:\n{}",
        problems.join("\n")
    );
    problems.iter().for_each(|problem| warn(problem));
    warn_about_skipped_records(&sessions);
    let row = |session: &Session| {
        let title = format!(
            "{}{}",
            truncate_middle(&session.title, TITLE_WIDTH),
            if session.forked_from.is_some() { " (fork)" } else { "" }
        );
        let last = session.snippet.as_ref().or(session.cwd.as_ref()).cloned().unwrap_or_default();
        let provider = format!(
            "{}{}",
            context.on_host(&session.host, &session.provider),
            if session.live { " (live)" } else { "" }
        );
        [session.id.to_string(), provider, local(session.updated_at, "%Y-%m-%d %H:%M"), title, last]
    };
    let none = if all {
        "No session was found."
    } else {
        "No session of this project was found. --all searches the others too."
    };
    let header =
        ["SESSION", "PROVIDER", "UPDATED", "TITLE", if words.is_empty() { "FOLDER" } else { "FOUND" }];
    context.output.show(&sessions, || table(header, sessions.iter().map(row), none))
}

fn warn_about_skipped_records(sessions: &[Session]) {
    for Session { id, skipped, .. } in sessions.iter().filter(|session| session.skipped > 0) {
        warn(&format!("records of {id} that could not be read and were skipped: {skipped}"));
    }
}

pub fn transcript(
    context: &Context,
    session: SessionId,
    with_output: bool,
    last: Option<usize>,
) -> Result<()> {
    let mut transcript = context.request(GetTranscript { session })?;
    let surplus = last.map_or(0, |last| transcript.entries.len().saturating_sub(last));
    transcript.omitted += transcript.entries.drain(..surplus).count();
    warn_about_skipped_records(std::slice::from_ref(&transcript.session));
    context.output.show(&transcript, || {
        let Transcript { session, entries, omitted, files, children, .. } = &transcript;
        let mut head = vec![
            format!("# {}\n", session.title),
            format!(
                "{} session {}, {}",
                session.provider,
                session.id,
                local(session.updated_at, "%Y-%m-%d %H:%M")
            ),
            format!("Tokens: {} in, {} out", session.tokens.input, session.tokens.output),
        ];
        head.extend(session.cwd.iter().map(|cwd| format!("Folder: {cwd}")));
        head.extend(session.forked_from.iter().map(|origin| format!("Forked from: {origin}")));
        head.extend((!files.is_empty()).then(|| format!("Files: {}", files.join(", "))));
        head.extend(children.iter().map(|child| format!("Subagent {}: {}", child.id, child.title)));
        head.extend((*omitted > 0).then(|| format!("Earlier entries left out: {omitted}")));
        let parts =
            [head.join("\n")].into_iter().chain(entries.iter().map(|entry| show_entry(entry, with_output)));
        Vec::from_iter(parts).join("\n\n")
    })
}

fn show_entry(Entry { role, text, call, .. }: &Entry, with_output: bool) -> String {
    match (role, call) {
        (_, Some(call)) => {
            let failed = if call.failed == Some(true) { " (failed)" } else { "" };
            match with_output {
                true => format!("[{}{failed}] {text}\n{}", call.tool, call.output).trim_end().into(),
                false => {
                    format!(
                        "[{}{failed}] {}",
                        call.tool,
                        truncate_middle(&text.replace('\n', " "), 2 * TITLE_WIDTH)
                    )
                }
            }
        }
        (Role::User, _) => format!("## You\n\n{text}"),
        (Role::Assistant, _) => format!("## Agent\n\n{text}"),
        _ => format!("({text})"),
    }
}

pub fn resume(
    context: &Context,
    Resume { session, folder, force, name, arguments, .. }: Resume,
) -> Result<()> {
    let session = session.unwrap_or_default();
    let folder = folder.map(|folder| context.locate(&folder)).transpose()?.map(|location| location.folder);
    let command = ResumeSession { session, folder, is_forced: force, name, arguments };
    match context.request(command)? {
        Resumed::Agent(agent) => {
            context.output.show(&agent, || format!("{} has the session, in {}.", agent.name, agent.cwd))
        }
        Resumed::FolderGone(Some(folder)) => bail!("its folder {folder} is gone; name another with --in DIR"),
        Resumed::FolderGone(None) => bail!("its folder was not recorded; name one with --in DIR"),
        Resumed::LiveElsewhere(agent) => bail!(
            "that session is live in another terminal (pid {}, in {}), and two CLIs would both write to it; end it there, or add --force",
            agent.pid.unwrap_or_default(),
            agent.cwd
        ),
    }
}
