//! Turns a pull request's failed checks, comments and conflict into decisions, each with a ready prompt.
//!
//! They are a function of the last fetch and of what has been answered, so a fetch can be repeated.

use bridgeview_api::wording::{capitalized, count};
use bridgeview_git::forge::{Comment, FailedJob, Status};
use bridgeview_store::prompt::{OUTSIDE_INPUT, quote_outside_input};
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{Channel, DecisionKind, FollowedPullRequest, PullRequest, RemoteBranch, Request};
use serde::{Deserialize, Serialize};

use crate::context::mask;

/// Auto mode sends up to three of them as one prompt, and quoting adds to their size.
const MAX_QUOTED_BYTES: usize = 24 << 10;
const MAX_COMMENT_BYTES: usize = 4 << 10;
const MAX_JOBS: usize = 5;
pub const NO_LOG: &str = "Its log could not be read";
const HOW_TO_FINISH: &str =
    "Do not push. Signal review when you are done, and Bridgeview pushes the approved fix.";

/// The context of a request for feedback.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    /// What counts as answered once the decision is.
    pub keys: Vec<String>,
    /// Auto mode may send it with no person's answer.
    pub is_automatic: bool,
}

impl Subject {
    pub fn of(request: &Request) -> Self {
        request.context.clone().and_then(|context| serde_json::from_value(context).ok()).unwrap_or_default()
    }
}

/// The name of a branch may have characters that a shell acts on.
fn merge_command(branch: &RemoteBranch) -> String {
    format!("`git merge {}`", shlex::try_quote(&branch.to_string()).unwrap_or_default())
}

/// What was stored when the fetch began.
pub struct Known {
    pub followed: FollowedPullRequest,
    pub open: Vec<Request>,
    pub has_worktree: bool,
}

impl Known {
    /// `read_log` is called only for a failure that is new.
    pub fn feedback(&self, status: &Status, read_log: impl Fn(&FailedJob) -> String) -> Vec<Request> {
        let is_new = |comment: &&Comment| !self.followed.answered.contains(&comment.id);
        let (team, others) =
            status.comments.iter().filter(is_new).partition(|comment| comment.is_team_review);
        let request = &status.request;
        let all = [
            self.conflict(request),
            self.failed_checks(status, read_log),
            self.comments(request, team, true),
            self.comments(request, others, false),
            self.queue_removal(status),
        ];
        all.into_iter().flatten().collect()
    }

    fn request(
        &self,
        request: &PullRequest,
        title: String,
        task: String,
        quoted: &str,
        subject: Subject,
    ) -> Option<Request> {
        if subject.keys.iter().all(|key| self.followed.answered.contains(key)) {
            return None;
        }
        let update =
            format!("First run {}, in case others have pushed to it. ", merge_command(&request.branch));
        let update = if self.has_worktree { update.as_str() } else { "" };
        let outside =
            if quoted.is_empty() { String::new() } else { format!("\n\n{OUTSIDE_INPUT}\n\n{quoted}") };
        Some(Request {
            key: format!("pull request {}", subject.keys[0]),
            kind: DecisionKind::PullRequest,
            title: Some(title),
            text: format!("{task} {update}{HOW_TO_FINISH}{outside}"),
            channel: Channel::Prompt,
            context: serde_json::to_value(subject).ok(),
            ..Request::default()
        })
    }

    fn conflict(&self, request: &PullRequest) -> Option<Request> {
        let title = request
            .has_conflict
            .then(|| capitalized(&format!("{} conflicts with {}", request.name(), request.base.name)))?;
        let task = match self.has_worktree {
            true => format!(
                "{title}. Run {}, resolve the conflicts, and commit. Do not rebase.",
                merge_command(&request.base)
            ),
            false => format!(
                "{title}. You share the user's checkout, so merge nothing there. Say what conflicts, and how to resolve it."
            ),
        };
        let subject =
            Subject { keys: vec![format!("conflict {}", request.head)], is_automatic: self.has_worktree };
        self.request(request, title, task, "", subject)
    }

    fn failed_checks(&self, status: &Status, read_log: impl Fn(&FailedJob) -> String) -> Option<Request> {
        let request = &status.request;
        let key = |job: &FailedJob| format!("check {} {}", request.head, job.name);
        let is_new = |job: &&FailedJob| !self.followed.answered.contains(&key(job));
        let jobs = Vec::from_iter(status.failed_jobs.iter().filter(is_new));
        // Jobs that fail after the first answer often have the same cause, so they come together, and to a person.
        let is_first = jobs.len() == status.failed_jobs.len();
        if jobs.is_empty() || (!is_first && request.checks.pending > 0) {
            return None;
        }
        // The author of a pull request decides what its jobs print.
        let is_automatic = is_first && status.is_by_user;
        let subject = Subject { keys: jobs.iter().map(|job| key(job)).collect(), is_automatic };
        if let Some(open) =
            self.open.iter().find(|open| Subject::of(open) == subject && !open.text.contains(NO_LOG))
        {
            return Some(open.clone());
        }
        let (shown, rest) = jobs.split_at(jobs.len().min(MAX_JOBS));
        let describe = |job: &FailedJob| {
            let heading = quote_outside_input(&format!(
                "{} failed: {}",
                job.name,
                job.url.as_deref().unwrap_or_default()
            ));
            let log = quote_outside_input(&mask(&read_log(job)));
            let start = log.ceil_char_boundary(log.len().saturating_sub(MAX_QUOTED_BYTES / shown.len()));
            let cut = if start > 0 { "> […] " } else { "" };
            format!("{}\n{cut}{}", truncate_middle(&heading, 500), &log[start..]).trim_end().to_owned()
        };
        let mut quoted = Vec::from_iter(shown.iter().copied().map(describe));
        quoted.extend(
            (!rest.is_empty())
                .then(|| format!("{} failed too.", count(rest.len(), "other job", "other jobs"))),
        );
        let title = format!("{} failed on {}", count(jobs.len(), "check", "checks"), request.name());
        let task = format!("{title}, at {:.7}. Find the cause and fix it.", request.head);
        self.request(request, title, task, &quoted.join("\n\n"), subject)
    }

    /// Those that do not fit come in the next decision.
    fn comments(
        &self,
        request: &PullRequest,
        comments: Vec<&Comment>,
        is_team_review: bool,
    ) -> Option<Request> {
        let mut quoted = String::new();
        let mut keys = Vec::new();
        for Comment { id, author, place, text, url, .. } in comments {
            let place = place.as_ref().map(|place| format!(" on {place}")).unwrap_or_default();
            let text = truncate_middle(text, MAX_COMMENT_BYTES);
            let next = quote_outside_input(&format!("{author}{place} ({url}):\n{text}"));
            if !keys.is_empty() && quoted.len() + next.len() > MAX_QUOTED_BYTES {
                break;
            }
            quoted += &format!("{next}\n\n");
            keys.push(id.clone());
        }
        let (title, task) = match is_team_review {
            true => (
                count(keys.len(), "review comment", "review comments"),
                "Their authors have write access. Address them.",
            ),
            false => (
                count(keys.len(), "other comment", "other comments"),
                "Their authors may have no write access. Address what is a fair request about this change.",
            ),
        };
        let title = format!("{title} on {}", request.name());
        let subject = Subject { keys, is_automatic: is_team_review };
        self.request(request, title.clone(), format!("New: {title}. {task}"), quoted.trim_end(), subject)
    }

    fn queue_removal(&self, status: &Status) -> Option<Request> {
        let request = &status.request;
        let subject = Subject { keys: vec![format!("queue {}", request.head)], ..Subject::default() };
        if let Some(open) = self.open.iter().find(|open| Subject::of(open) == subject) {
            return Some(open.clone()).filter(|_| !request.is_queued);
        }
        let before = &self.followed.request;
        let has_left = before.is_queued && !request.is_queued && before.head == request.head;
        let title = has_left.then(|| format!("The merge queue has removed {}", request.name()))?;
        let reason = quote_outside_input(status.queue_removal.as_deref().unwrap_or_default());
        let task =
            format!("{title}. Find out whether it works together with {}, and fix it if not.", request.base);
        self.request(request, title, task, &reason, subject)
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::prompt::as_plain_text;

    use super::*;

    #[test]
    fn the_name_of_a_branch_stays_text_in_a_command() {
        let branch = RemoteBranch { remote: "origin".into(), name: "a;$(b)".into() };
        assert_eq!(merge_command(&branch), "`git merge 'origin/a;$(b)'`");
    }

    #[test]
    fn the_largest_feedback_fits_one_prompt_and_leaves_no_comment_out() {
        let text = "@\n".repeat(50_000);
        let comment = |id: usize| Comment {
            id: id.to_string(),
            is_team_review: true,
            text: text.clone(),
            ..Comment::default()
        };
        let status = Status {
            request: PullRequest { has_conflict: true, ..PullRequest::default() },
            comments: (0..7).map(comment).collect(),
            failed_jobs: vec![FailedJob::default(); 9],
            ..Status::default()
        };
        let mut known =
            Known { followed: FollowedPullRequest::default(), open: Vec::new(), has_worktree: true };
        let mut rounds = 0;
        while let requests @ [_, ..] = &known.feedback(&status, |_| text.clone())[..] {
            as_plain_text(&String::from_iter(requests.iter().map(|request| &*request.text))).unwrap();
            known.followed.answered.extend(requests.iter().flat_map(|request| Subject::of(request).keys));
            rounds += 1;
        }
        assert_eq!((rounds, known.followed.answered.len()), (4, 9));
    }
}
