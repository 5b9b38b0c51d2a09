//! Opening, following and merging a pull request, and starting work from GitHub.

use bridgeview_api::review::ReviewPage;
use bridgeview_git::forge::{Item, ItemFilter};
use bridgeview_git::{Changes, FileChange, Review};
use bridgeview_store::{Checks, MergeMethod, NewTask, PullRequest, ReviewDecision, TaskSource, Worktree};
use serde_json::json;

use super::*;

const URL: &str = "https://github.com/acme/shop/pull/12";

fn with_pull_request(request: PullRequest) -> Window {
    let request = PullRequest {
        number: Some(12),
        url: Some(URL.into()),
        head: "b".repeat(40),
        methods: vec![MergeMethod::Rebase, MergeMethod::Squash],
        ..request
    };
    let agents = vec![Agent { pull_request: Some(request), ..agent("Bo", Stage::Idle) }];
    let mut window = Window::new(Snapshot { agents, ..busy(Vec::new()) });
    window.press(&[Key::B]);
    window
}

#[test]
fn the_approval_offers_both_endings_and_keeps_the_text_that_was_typed() {
    let worktree = Some(Worktree { base: "main".into(), exists: true, ..Worktree::default() });
    let agents = vec![Agent { worktree, in_repository: true, ..agent("Bo", Stage::Review) }];
    let review = Decision { kind: DecisionKind::Review, ..permission(1, "Done") };
    let mut window = Window::new(Snapshot { agents, ..busy(vec![review]) });
    window.press(&[Key::V]);
    let files = vec![FileChange { path: "a.rs".into(), ..FileChange::default() }];
    let changes = Changes { files, base: Some("main".into()), has_remote: true, ..Changes::default() };
    window
        .load("bo", ReviewPage { review: Review { changes, ..Review::default() }, ..ReviewPage::default() });
    window.click("Approve…");
    assert!(window.shows("Merge 1 file into main"));
    window.click("Open a pull request instead…");
    assert!(window.shows("Merge here instead…"));
    let describe = |window: &mut Window| {
        window.click("Open a pull request…");
        let request = window.commands().pop().unwrap();
        assert_eq!(request, GetPullRequestDraft { agent: "bo".into(), base: "main".into() }.into());
        window.reply(
            request,
            json!({ "target": "main of acme/shop", "text": { "title": "Tax", "body": "## Summary" } }),
        );
    };
    describe(&mut window);
    assert!(window.shows("for main of acme/shop"));
    window.write(" rounding");
    window.press(&[Key::Escape]);
    window.click("Approve…");
    describe(&mut window);
    window.press_with(Modifiers::ALT, Key::D);
    window.press(&[Key::Enter]);
    let [Command::Complete(sent)] = &window.commands()[..] else { panic!("no approval was sent") };
    let text = (sent.title.as_deref(), sent.body.as_deref());
    assert_eq!(
        (sent.pull_request, sent.is_draft, text),
        (Some(true), true, (Some("Tax rounding"), Some("## Summary")))
    );
}

#[test]
fn a_card_shows_its_pull_request_and_merges_the_head_that_it_showed() {
    let mut window = with_pull_request(PullRequest {
        reviewed: Some("b".repeat(40)),
        checks: Checks { failed: vec!["lint".into()], ..Checks::default() },
        review: Some(ReviewDecision::Approved),
        has_conflict: true,
        stale: Some("offline".into()),
        ..PullRequest::default()
    });
    for text in ["Open pull request #12 in the browser", "1 check failed", "Conflict", "Approved", "Stale"] {
        assert!(window.shows(text), "{text}");
    }
    window.click("Merge the pull request of Bo…");
    assert!(window.shows("Failed: lint") && !window.shows("merge commit"));
    window.click("Squash and merge");
    let merge = MergePullRequest {
        agent: "bo".into(),
        head: Some("b".repeat(40)),
        method: Some(MergeMethod::Squash),
    };
    assert_eq!(window.commands(), [merge.into()]);
}

#[test]
fn commits_that_were_not_reviewed_are_shown_before_a_merge_is_possible() {
    let mut window =
        with_pull_request(PullRequest { reviewed: Some("a".repeat(40)), ..PullRequest::default() });
    window.click("Merge the pull request of Bo…");
    window.press(&[Key::ArrowDown, Key::ArrowDown, Key::ArrowDown, Key::Enter]);
    assert!(!window.commands().iter().any(|command| matches!(command, Command::MergePullRequest(_))));
    window.press(&[Key::Escape]);
    window.click("Merge the pull request of Bo…");
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), [GetUnreviewedDiff { agent: "bo".into() }.into()]);
    let files = vec![FileChange { path: "theirs.rs".into(), ..FileChange::default() }];
    window.send_event(BackendEvent::UnreviewedDiff(
        "bo".into(),
        Box::new(Changes { files, ..Changes::default() }.into()),
    ));
    assert!(window.shows("theirs.rs") && window.shows("since your review"));
}

#[test]
fn a_strangers_issue_starts_an_agent_only_once_its_end_has_been_shown() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.press_with(Modifiers::ALT, Key::G);
    let list = Command::from(ListForgeItems { project: SHOP.into() });
    assert_eq!(window.commands(), std::slice::from_ref(&list));
    let source = Some(TaskSource { number: 7, ..TaskSource::default() });
    let task = NewTask {
        title: "Crash".into(),
        description: Some("> line\n".repeat(30)),
        source,
        ..NewTask::default()
    };
    window.reply(list, json!([Item { task: task.clone(), outsider: Some("zed".into()) }]));
    window.enter("#7");
    assert!(window.shows("zed is outside the team"));
    window.enter("Keep it small");
    assert_eq!(window.commands(), []);
    for _ in 0..4 {
        window.press(&[Key::PageDown]);
        window.read();
    }
    window.press(&[Key::Enter]);
    let spawn = window.spawned();
    assert_eq!((spawn.new_task, spawn.prompt.as_deref()), (Some(task), Some("Keep it small")));
}

#[test]
fn issues_are_imported_with_a_filter() {
    let mut window = Window::new(busy(Vec::new()));
    window.shifted(Key::T);
    window.click("GitHub issues…");
    window.enter(r#"label:"good first" Assignee:@me"#);
    let filter = ItemFilter { labels: vec!["good first".into()], assignee: Some("@me".into()), number: None };
    assert_eq!(window.commands(), [ImportIssues { project: SHOP.into(), filter }.into()]);
}

#[test]
fn the_composer_takes_keys_again_after_a_list_that_fails_at_once() {
    let mut window = Window::new(busy(Vec::new()));
    window.open_composer();
    window.harness.key_press_modifiers(Modifiers::ALT, Key::G);
    while window.commands().is_empty() {
        window.harness.step();
    }
    window.send_event(BackendEvent::Failed(
        Some(ListForgeItems { project: SHOP.into() }.into()),
        "no gh".into(),
    ));
    window.enter("Fix it");
    assert_eq!(window.spawned().new_task.unwrap().title, "Fix it");
}
