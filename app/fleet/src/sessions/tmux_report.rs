//! How the agent in an adopted tmux session stands, by JAT's files and by its CLI's own.

use bridgeview_providers::history::external::ExternalSession;
use bridgeview_providers::tmux::jat;
use bridgeview_store::lifecycle::{Fact, Status};
use bridgeview_store::text::digest;
use bridgeview_store::{Channel, DecisionKind, Request, Stage, TmuxReport, TmuxSession};
use jiff::Timestamp;

/// JAT knows the task and what the agent last said of it. The CLI knows better whether a turn runs.
pub fn report(
    session: &TmuxSession,
    native: Option<&ExternalSession>,
    is_attended: bool,
    now: Timestamp,
) -> TmuxReport {
    let before = &session.report;
    let mut report = jat::read(session);
    let has_only_expired = before
        .asked_at
        .is_some_and(|at| at + jat::QUESTION_TIMEOUT < now && jat::signalled_at(session) < Some(at));
    if report.asked_at.is_none() && has_only_expired && !is_attended {
        report = before.clone();
    }
    let Some(native) = native else { return report };
    // A question that was signalled outlasts the turn. One of the CLI's own lasts as long as its dialog.
    let was_signalled = report.asked_at.is_some() && report.asked_at <= jat::signalled_at(session);
    let (stage, note) = match (&native.status, report.stage) {
        (Status::Withdrawn, _) => return report,
        (Status::Blocked { kind, .. }, Some(Stage::NeedsInput)) if *kind != DecisionKind::Permission => {
            return report;
        }
        (Status::Blocked { text, .. } | Status::Failed { message: text }, _) => {
            (Stage::NeedsInput, Some(text.clone()))
        }
        (_, Some(Stage::NeedsInput)) if was_signalled => return report,
        (Status::Busy { .. }, Some(Stage::Completing | Stage::Working)) => return report,
        (Status::Busy { .. }, _) => (Stage::Working, None),
        (_, Some(Stage::Review | Stage::Idle)) => return report,
        (Status::Done { message }, _) => (Stage::Idle, message.clone()),
        _ => (Stage::Idle, None),
    };
    TmuxReport {
        stage: Some(stage),
        note,
        task: report.task,
        title: report.title.or(native.title.clone()),
        ..TmuxReport::default()
    }
}

pub fn change(before: &TmuxReport, now: &TmuxReport) -> Vec<Fact> {
    const KEY: &str = "tmux";
    let request = |report: &TmuxReport| {
        let asked = Vec::from_iter(report.questions.iter().map(|question| question.text.as_str())).join("\n");
        (report.stage == Some(Stage::NeedsInput)).then(|| Request {
            key: format!(
                "{KEY} {:.12}",
                digest(format!("{asked} {:?}", report.note.as_ref().filter(|_| asked.is_empty())).as_bytes())
            ),
            kind: if asked.is_empty() { DecisionKind::Blocker } else { DecisionKind::Question },
            text: Some(asked)
                .filter(|asked| !asked.is_empty())
                .or(report.note.clone())
                .unwrap_or("It needs you, in its pane".into()),
            questions: report.questions.clone(),
            channel: Channel::Pane,
            ..Request::default()
        })
    };
    let closed = request(before);
    let opened = request(now);
    if closed == opened && (opened.is_some() || (before.stage, &before.note) == (now.stage, &now.note)) {
        return Vec::new();
    }
    let state = match (opened, now.stage) {
        (Some(request), _) => Fact::Requested(request.into()),
        (None, Some(stage)) => Fact::Signalled { stage, note: now.note.clone() },
        (None, None) => Fact::Status(Status::Withdrawn),
    };
    closed.map(|request| Fact::Answered { key: request.key }).into_iter().chain([state]).collect()
}
