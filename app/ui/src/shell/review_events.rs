//! What the window does with the replies to a review's commands.

use bridgeview_api::requests::{AddComment, AddReply, EditComment, RollBack};
use bridgeview_api::review::RollbackRequest;
use bridgeview_api::wording::pull_request_status;
use bridgeview_api::{Command, Replied};
use bridgeview_store::review::Thread;
use bridgeview_store::{AgentId, AgentRef, ThreadId};

use super::App;
use super::hosts::id_of;
use crate::features::dialogs::{Dialog, PullRequestForm, TextPrompt};
use crate::features::diff::Viewer;
use crate::features::review::merged::{Merged, Subject};
use crate::features::review::{Diff, Review};
use crate::features::wording::{capitalized, count, names};

impl App {
    pub(super) fn review_of(&mut self, agent: &AgentRef) -> &mut Review {
        self.features.reviews.entry(id_of(agent)).or_default()
    }

    fn review_with(&mut self, thread: &ThreadId) -> Option<(&AgentId, &mut Review)> {
        let has_it = |diff: &Diff| diff.threads.iter().any(|own| own.id == *thread);
        self.features.reviews.iter_mut().find(|(_, review)| review.diff.as_ref().is_some_and(has_it))
    }

    pub(super) fn take_merged_diff(&mut self, commit: &str, diff: Result<Diff, String>) {
        let is_it =
            |merged: &&mut Merged| matches!(&merged.subject, Subject::Merged(work) if work.commit == commit);
        if let Some(merged) = self.features.merged.as_mut().filter(is_it) {
            merged.take(diff);
        }
    }

    pub(super) fn take_unreviewed_diff(&mut self, agent: &AgentRef, diff: Result<Diff, String>) {
        let subject = Subject::Unreviewed(id_of(agent));
        if let Some(merged) = self.features.merged.as_mut().filter(|merged| merged.subject == subject) {
            merged.take(diff);
        }
    }

    pub(super) fn each_viewer(&mut self) -> impl Iterator<Item = &mut Viewer> {
        let viewers = self.features.reviews.values_mut().map(|review| &mut review.viewer);
        viewers.chain(self.features.merged.iter_mut().map(|merged| &mut merged.viewer))
    }

    /// Sends the comments that format 3 kept in the layout to this machine. They leave the layout once it has them.
    pub(super) fn import_layout_comments(&mut self, host: Option<&str>) {
        let own = self
            .state
            .layout
            .comments
            .iter()
            .filter(|(id, _)| id.host() == host && self.snapshot.agent(id).is_some());
        let commands = own
            .flat_map(|(id, comments)| comments.iter().map(|comment| AddComment::from_layout(id, comment)));
        Vec::from_iter(commands).into_iter().for_each(|command| self.send(command));
    }

    /// Returns the reply if it is not about a review.
    pub(super) fn take_review_reply(&mut self, replied: Replied) -> Option<Replied> {
        match replied {
            Replied::AddComment(request, _) if request.import_key.is_some() => {
                self.state.layout.comments.retain(|id, comments| {
                    comments.retain(|comment| AddComment::from_layout(id, comment) != request);
                    !comments.is_empty()
                });
            }
            Replied::AddComment(request, Some(thread)) => self.review_of(&request.agent).take_thread(thread),
            Replied::EditComment(EditComment { text: None, .. }, thread) => self.offer_to_restore(thread),
            Replied::AddReply(_, thread)
            | Replied::EditComment(_, thread)
            | Replied::ResolveThread(_, thread) => self
                .review_with(&thread.id)
                .into_iter()
                .for_each(|(_, review)| review.take_thread(thread.clone())),
            Replied::SendComments(request, threads) => {
                let sent = if threads.is_empty() {
                    "your request".into()
                } else {
                    count(threads.len(), "thread", "threads")
                };
                self.state.toast(format!("Sending {sent} to the agent"), false);
                threads.into_iter().for_each(|thread| self.review_of(&request.agent).take_thread(thread));
            }
            Replied::RollBack(RollBack { agent, target }, done) => {
                let text = capitalized(&done.description);
                if target == RollbackRequest::Undo {
                    self.state.toast(text, false);
                } else {
                    let undo = RollBack { agent, target: RollbackRequest::Undo };
                    self.state.toasts.add_undoable(text, vec![undo.into()]);
                }
                if !done.skipped.is_empty() {
                    self.state
                        .toasts
                        .add_long(format!("Left alone: {}", names(done.skipped.iter().map(String::as_str))));
                }
            }
            Replied::GetPullRequestDraft(request, draft) => {
                PullRequestForm::take(&mut self.scene().0, &id_of(&request.agent), draft)
            }
            Replied::Complete(request, _) => {
                self.features.dialogs.pull_request.forget(&id_of(&request.agent))
            }
            Replied::MergePullRequest(_, agent) | Replied::MarkPullRequestReady(_, agent) => {
                if let Some(request) = &agent.pull_request {
                    self.state.toast(
                        capitalized(&format!("{}: {}", request.name(), pull_request_status(request))),
                        false,
                    )
                }
            }
            other => return Some(other),
        }
        None
    }

    /// `thread` is what is left after its last unsent comment was deleted.
    fn offer_to_restore(&mut self, thread: Thread) {
        let Some((agent, review)) = self.review_with(&thread.id) else { return };
        let before = review.diff.iter().flat_map(|diff| &diff.threads).find(|own| own.id == thread.id);
        let text = before
            .and_then(|before| before.comments.iter().rfind(|comment| !comment.sent))
            .map(|comment| comment.text.clone());
        let undo = text.map(|text| match thread.comments.is_empty() {
            true => AddComment { agent: agent.into(), anchor: thread.anchor.clone(), text, import_key: None }
                .into(),
            false => AddReply { thread: thread.id.clone(), text }.into(),
        });
        review.take_thread(thread);
        self.state.toasts.add_undoable("Deleted the comment".into(), Vec::from_iter(undo));
    }

    /// Puts the text of a refused command back. Returns the dialog that it was typed in, if there was one.
    pub(super) fn restore_review_input(&mut self, command: &Command) -> Option<Dialog> {
        match command.clone() {
            Command::Complete(request) => self.review_of(&request.agent).reload(),
            Command::MarkViewed(request) => self.review_of(&request.agent).reload(),
            Command::RollBack(request) => {
                let review = self.review_of(&request.agent);
                review.expects_change = false;
                review.reload();
            }
            Command::CompleteAll(all) => {
                all.approvals.iter().for_each(|request| self.review_of(&request.agent).reload())
            }
            Command::AddComment(AddComment { agent, anchor, text, import_key: None }) => {
                self.review_of(&agent).viewer.add_draft(anchor, text);
            }
            Command::AddReply(AddReply { thread, text })
            | Command::EditComment(EditComment { thread, text: Some(text) }) => {
                self.review_with(&thread)?.1.viewer.restore_reply(thread, &text)
            }
            Command::SendComments(request) => {
                return Some(Dialog::Text(TextPrompt::request_changes(
                    &id_of(&request.agent),
                    request.note?,
                )));
            }
            Command::SetCommitMessage(request) => {
                return Some(Dialog::Text(TextPrompt::commit_message(
                    &id_of(&request.agent),
                    request.message?,
                )));
            }
            _ => {}
        }
        None
    }
}
