//! The Changes tab: scopes, viewed marks, threads, the search, and taking changes back.

use bridgeview_api::review::{FileVersion, ReviewPage, RollbackRequest};
use bridgeview_git::{Change, Changes, FileChange, Review, Scope};
use bridgeview_store::evidence::{Evidence, ReviewHints, TestRun};
use bridgeview_store::review::{Anchor, MergedWork, Since, Thread, ThreadComment, Turn};
use bridgeview_store::{Assessment, Worktree};
use serde_json::json;

use super::work::in_review;
use super::*;
use crate::features::diff::Content;
use crate::scene::Layout;

const TAX: &str = "@@ -3,5 +3,8 @@ use crate::Cents;
 /// The tax on an invoice, rounded once.
 pub fn tax(invoice: &Invoice, rate: f64) -> Cents {
-    let net: Cents = invoice.lines().sum();
+    let net: Cents = invoice.net_of_refunds().sum();
+    if net < 0 {
+        return -round(-net, rate);
+    }
     round(net, rate)
 }
";

fn file(path: &str, patch: &str) -> FileChange {
    FileChange {
        path: path.into(),
        patch: patch.into(),
        added: patch.matches("\n+").count(),
        removed: patch.matches("\n-").count(),
        version: "v1".into(),
        old_blob: Some(format!("old {path}")),
        new_blob: Some(format!("new {path}")),
        ..FileChange::default()
    }
}

fn thread(id: i64, comments: &[(Option<&str>, &str, bool)]) -> Thread {
    let comment = |(author, text, sent): &(Option<&str>, &str, bool)| ThreadComment {
        author: author.map(Into::into),
        text: text.to_string(),
        sent: *sent,
        created_at: jiff::Timestamp::now(),
    };
    let anchor = Anchor { path: "src/tax.rs".into(), line: Some(5), end_line: Some(5), ..Anchor::default() };
    Thread {
        id: id.into(),
        anchor,
        round: 1,
        comments: comments.iter().map(comment).collect(),
        ..Thread::default()
    }
}

/// A second round, in which one file has changed again and a lock file has not been viewed.
pub(super) fn second_round() -> ReviewPage {
    let viewed = |path: &str| FileChange {
        viewed: true,
        ..file(path, "@@ -1 +1 @@\n-before\n+after, in a viewed file\n")
    };
    let lock =
        FileChange { generated: true, ..file("Cargo.lock", "@@ -1 +1 @@\n-version = 1\n+version = 2\n") };
    let files = vec![
        lock,
        viewed("src/invoice.rs"),
        file("src/tax.rs", "@@ -0,0 +1 @@\n+the whole change\n"),
        viewed("tests/rounding.rs"),
    ];
    let answered = thread(
        7,
        &[
            (None, "Does this hold for refunds too?", true),
            (Some("Bo"), "No. Refunds now round away from zero.", true),
        ],
    );
    let review = Review {
        changes: Changes {
            fingerprint: "second".into(),
            files,
            base: Some("main".into()),
            ..Changes::default()
        },
        since_review: Scope { whole: ["Cargo.lock".into()].into(), partial: vec![file("src/tax.rs", TAX)] },
        last_turn: Scope { whole: [].into(), partial: vec![file("src/tax.rs", TAX)] },
        threads: vec![Thread { code_changed: true, ..answered }],
    };
    let turns = vec![Turn { number: 1, summary: "Rounded **once**".into(), ..Turn::default() }];
    ReviewPage { review, turns, message: "shop-1: Schema".into(), undo: None }
}

pub(super) fn with_evidence(agent: Agent) -> Agent {
    let evidence = Evidence {
        test_runs: Some(vec![TestRun { command: "cargo test".into(), passed: Some(true) }]),
        edited_after_tests: Some(false),
        tests_added: ["a", "b", "c"].map(Into::into).into(),
        lock_files: vec!["Cargo.lock".into()],
        ..Evidence::default()
    };
    Agent {
        summary: Some("Tax is now rounded **once per invoice** instead of per line. See `tax()`.".into()),
        last_message: None,
        evidence: Some(evidence),
        merges_with: Some(3),
        since: jiff::Timestamp::now(),
        assessment: Some(Assessment {
            passed: Some(true),
            seconds: Some(48),
            fingerprint: "second".into(),
            ..Assessment::default()
        }),
        worktree: Some(Worktree {
            base: "main".into(),
            branch: "fix-tax".into(),
            exists: true,
            ..Worktree::default()
        }),
        ..agent
    }
}

impl Window {
    pub(super) fn load(&mut self, agent: &str, page: ReviewPage) {
        self.send_event(BackendEvent::Diff(agent.into(), Box::new(page.into())));
    }
}

fn reviewing(page: ReviewPage) -> Window {
    let mut window = Window::new(Snapshot { agents: vec![with_evidence(in_review())], ..busy(Vec::new()) });
    window.press(&[Key::V]);
    assert_eq!(window.commands(), [GetReview { agent: "bo".into() }.into()]);
    window.load("bo", page);
    window
}

fn version(path: &str) -> FileVersion {
    FileVersion { path: path.into(), version: Some("v1".into()) }
}

#[test]
fn each_scope_shows_its_own_lines_and_folds_the_rest() {
    let mut window = reviewing(second_round());
    assert!(
        window.shows("net_of_refunds")
            && window.shows("2 of 4 viewed")
            && window.shows("Since your review  2")
    );
    assert!(
        !window.shows("in a viewed file")
            && !window.shows("the whole change")
            && !window.shows("version = 2")
    );
    window.press(&[Key::Enter]);
    assert!(window.shows("version = 2"), "a lock file can be unfolded");
    window.press(&[Key::Semicolon, Key::Semicolon]);
    assert!(
        window.shows("in a viewed file")
            && window.shows("the whole change")
            && !window.shows("net_of_refunds")
    );
}

#[test]
fn a_mark_names_the_version_on_screen_and_is_taken_back_if_it_is_refused() {
    let mut window = reviewing(second_round());
    window.press(&[Key::Space, Key::Space]);
    let mark =
        |path| Command::from(MarkViewed { agent: "bo".into(), files: vec![version(path)], is_viewed: true });
    assert_eq!(window.commands(), [mark("Cargo.lock"), mark("src/tax.rs")]);
    assert!(window.shows("4 of 4 viewed") && !window.shows("net_of_refunds"));
    assert!(window.shows("round away from zero"), "an open thread stays in sight");
    window.send_event(BackendEvent::Failed(Some(mark("src/tax.rs")), "it has changed meanwhile".into()));
    window.load("bo", second_round());
    window.press(&[Key::Y]);
    assert!(window.shows("2 files are not viewed") && window.shows("Lock file changed: Cargo.lock"));
}

#[test]
fn a_file_is_not_marked_in_a_scope_that_hides_a_part_of_it() {
    let mut page = second_round();
    page.review.last_turn.partial =
        vec![FileChange { old_blob: Some("later".into()), ..file("src/tax.rs", "@@ -1 +1 @@\n-a\n+b\n") }];
    let mut window = reviewing(page);
    window.press(&[Key::Semicolon, Key::Space]);
    assert!(
        window.commands().is_empty() && window.shows("earlier changes") && window.shows("net_of_refunds")
    );
}

#[test]
fn a_comment_on_a_range_is_written_inline_and_survives_a_reload_and_a_refusal() {
    let mut window = reviewing(second_round());
    window.press(&[Key::CloseBracket, Key::CloseBracket, Key::CloseBracket]);
    (0..2).for_each(|_| window.press_with(Modifiers::SHIFT, Key::ArrowDown));
    window.press(&[Key::C]);
    window.write("Why ");
    window.load("bo", second_round());
    window.press(&[Key::Escape]);
    window.shifted(Key::C);
    assert!(window.commands().is_empty() && window.shows("Add this comment first"));
    window.enter("negate?");
    let [Command::AddComment(added)] = &window.commands()[..] else { panic!() };
    assert_eq!((added.anchor.place(), added.text.as_str()), ("src/tax.rs:6-8".into(), "Why negate?"));
    assert_eq!(added.anchor.blob.as_deref(), Some("new src/tax.rs"));

    window.send_event(BackendEvent::Failed(Some(added.clone().into()), "the disk is full".into()));
    assert_eq!(window.harness.get_by_label("Comment").value().unwrap(), "Why negate?");
    window.click("Add comment");
    window.reply(window.commands().remove(0), json!(thread(8, &[(None, "Why negate?", false)])));
    assert!(window.shows("Send 1 comment"));
    window.shifted(Key::C);
    assert_eq!(window.commands(), [SendComments { agent: "bo".into(), note: None }.into()]);
}

#[test]
fn a_thread_is_answered_edited_and_resolved_by_keyboard() {
    let mut window = reviewing(second_round());
    assert!(window.shows("Code changed"));
    window.press(&[Key::CloseBracket, Key::CloseBracket, Key::Enter]);
    window.enter("Add a test");
    let reply = Command::from(AddReply { thread: 7.into(), text: "Add a test".into() });
    assert_eq!(window.commands(), std::slice::from_ref(&reply));
    window.reply(reply, json!(thread(7, &[(None, "Why?", true), (None, "Add a test", false)])));
    window.press(&[Key::Enter]);
    window.enter(" too");
    window.press(&[Key::D, Key::Delete]);
    let edit = |text: Option<&str>| EditComment { thread: 7.into(), text: text.map(Into::into) }.into();
    assert_eq!(
        window.commands(),
        [
            edit(Some("Add a test too")),
            ResolveThread { thread: 7.into(), is_resolved: true }.into(),
            edit(None)
        ]
    );
    window.reply(edit(None), json!(thread(7, &[(None, "Why?", true)])));
    window.press_with(COMMAND, Key::Z);
    assert_eq!(window.commands(), [AddReply { thread: 7.into(), text: "Add a test".into() }.into()]);
}

#[test]
fn the_cursor_follows_the_wheel_and_a_drag_selects_lines() {
    let long = |path| {
        file(
            path,
            &format!(
                "@@ -0,0 +1,90 @@\n{}",
                String::from_iter((1..=90).map(|line| format!("+{path} {line};\n")))
            ),
        )
    };
    let mut window = reviewing(ReviewPage::default());
    window.send_event(BackendEvent::Diff(
        "bo".into(),
        Box::new(Changes { files: vec![long("a"), long("b")], ..Changes::default() }.into()),
    ));
    window.drag("Added: a 2;", "Added: a 4;");
    window.press(&[Key::C]);
    assert!(window.shows("Comment on a:2-4"));
    window.press(&[Key::Escape]);
    let delta = vec2(0.0, -9000.0);
    window.harness.hover_at(window.place("Added: a 9;"));
    window.harness.event(Event::MouseWheel {
        unit: egui::MouseWheelUnit::Point,
        delta,
        modifiers: Modifiers::NONE,
        phase: egui::TouchPhase::Move,
        source: egui::MouseWheelSource::Wheel,
    });
    window.read();
    window.press(&[Key::Space]);
    assert_eq!(
        window.commands(),
        [MarkViewed { agent: "bo".into(), files: vec![version("b")], is_viewed: true }.into()]
    );
}

#[test]
fn the_search_finds_lines_in_folded_files() {
    let mut window = reviewing(second_round());
    window.press(&[Key::Slash]);
    window.enter("VIEWED file");
    assert!(
        window.shows("1 of 2 found")
            && window.shows("Fold src/invoice.rs")
            && window.shows("Unfold tests/rounding.rs")
    );
    window.press(&[Key::CloseBracket]);
    assert!(window.shows("2 of 2 found") && window.shows("Fold tests/rounding.rs"));
    window.press(&[Key::Escape]);
    assert!(!window.shows("found") && window.shows("File src/tax.rs"));
}

#[test]
fn context_and_images_come_from_the_whole_files() {
    let mut page = second_round();
    page.review.changes.files.push(FileChange {
        binary: true,
        change: Change::Added,
        old_blob: None,
        ..file("logo.png", "")
    });
    page.review.since_review.whole.insert("logo.png".into());
    let mut window = reviewing(page);
    let wanted = Vec::from_iter(window.jobs.try_iter().filter_map(|job| match job {
        Job::Command(Command::GetFileContents(request)) => Some(request.blob),
        _ => None,
    }));
    assert_eq!(wanted, ["new logo.png", "new src/tax.rs", "old src/tax.rs"]);
    let mut png = std::io::Cursor::new(Vec::new());
    image::RgbaImage::new(3, 2).write_to(&mut png, image::ImageFormat::Png).unwrap();
    for (path, bytes) in [("src/tax.rs", &b"use first;\nuse second;\n"[..]), ("logo.png", png.get_ref())] {
        let encoded = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, bytes);
        window.send_event(BackendEvent::Content(
            format!("new {path}"),
            Content::decode(path, &encoded).unwrap(),
        ));
    }
    window.click("Show 2 lines above");
    assert!(
        window.shows("Same: use second;") && window.shows("Before: no file") && window.shows("After: 3 × 2")
    );
    assert!(window.shows("lines().sum(); Added:"), "a wide window is split");
    window.press(&[Key::S]);
    assert!(!window.shows("lines().sum(); Added:"));
}

#[test]
fn a_new_round_scrolls_past_many_viewed_files_and_stays_at_its_change() {
    let mut page = second_round();
    let viewed = |number| FileChange { viewed: true, ..file(&format!("src/{number}.rs"), TAX) };
    page.review.changes.files = Vec::from_iter((10..40).map(viewed));
    page.review.threads.clear();
    page.review.since_review = Scope::default();
    let mut window = reviewing(page.clone());

    let lines = String::from_iter((1..=60).map(|number| format!("+line {number};\n")));
    page.review.changes.files[29] = file("src/39.rs", &format!("@@ -0,0 +1,60 @@\n{lines}"));
    page.review.changes.fingerprint = "third".into();
    page.review.since_review.whole = ["src/39.rs".into()].into();
    window.load("bo", page);
    let place = window.place("line 1;");
    window.read();
    assert_eq!(window.place("line 1;"), place);
    assert!(window.shows("line 20;"));
}

#[test]
fn a_hunk_a_file_and_a_turn_are_taken_back_with_an_undo() {
    let mut window = reviewing(second_round());
    let roll_back = |target| Command::from(RollBack { agent: "bo".into(), target });
    window.press(&[Key::Delete, Key::CloseBracket, Key::Delete, Key::U]);
    let turn = window.harness.get_by_label("End of turn 1").accesskit_node();
    assert_eq!(turn.description().as_deref(), Some("Rounded once"));
    window.press(&[Key::J, Key::Enter]);
    let discard =
        |path, line| RollbackRequest::Discard { file: version(path), since: Some(Since::Review), line };
    let hunk = discard("src/tax.rs", Some(5));
    assert_eq!(
        window.commands(),
        [discard("Cargo.lock", None), hunk.clone(), RollbackRequest::Turn(1)].map(roll_back)
    );
    window.reply(
        roll_back(hunk),
        json!({ "description": "discarded the hunk at src/tax.rs:5", "skipped": [] }),
    );
    assert!(window.shows("Discarded the hunk"));
    let mut page = second_round();
    page.review.changes.fingerprint = "third".into();
    window.load("bo", page);
    assert!(!window.shows("not the ones you saw"));
    window.press_with(COMMAND, Key::Z);
    assert_eq!(window.commands(), [roll_back(RollbackRequest::Undo)]);
}

#[test]
fn the_commit_message_is_edited_and_changes_are_requested_without_a_line() {
    let mut window = reviewing(second_round());
    window.press(&[Key::E]);
    window.write(", round");
    window.press(&[Key::Escape, Key::E]);
    window.enter("ed");
    window.shifted(Key::C);
    window.enter("Split it");
    let expected = [
        SetCommitMessage { agent: "bo".into(), message: Some("shop-1: Schema, rounded".into()) }.into(),
        SendComments { agent: "bo".into(), note: Some("Split it".into()) }.into(),
    ];
    assert_eq!(window.commands(), expected);
}

#[test]
fn evidence_shows_beside_the_summary_and_a_warning_on_the_card() {
    let warned = Decision {
        kind: DecisionKind::Review,
        warnings: vec!["pytest failed in its last run".into()],
        ..permission(1, "Done")
    };
    let hints = ReviewHints {
        look_first: vec!["src/invoice.rs:1 has the sum".into()],
        undone: vec!["The docs".into()],
    };
    let mut window = Window::new(Snapshot {
        agents: vec![Agent { hints, ..with_evidence(in_review()) }],
        ..busy(vec![warned])
    });
    assert!(window.shows("pytest failed in its last run"));
    window.press(&[Key::V]);
    window.load("bo", second_round());
    for text in [
        "Check passed on main + this · 48s",
        "cargo test passed after the last edit",
        "3 tests added",
        "Left undone: The docs",
        "Merges cleanly with 3 waiting",
    ] {
        assert!(window.shows(text), "{text}");
    }
    window.click("Look first: src/invoice.rs:1 has the sum");
    assert!(window.shows("in a viewed file"));
}

#[test]
fn only_work_that_was_viewed_in_full_is_offered_along_with_an_approval() {
    let names = ["Ada", "Bo", "Cy"];
    let agents = names.map(|name| with_evidence(Agent { in_repository: true, ..agent(name, Stage::Review) }));
    let review = |(agent, id): (&Agent, i64)| Decision {
        kind: DecisionKind::Review,
        agent_id: agent.id.clone(),
        ..permission(id, "Done")
    };
    let decisions = agents.iter().zip(1..).map(review).collect();
    let mut window = Window::new(Snapshot { agents: agents.into(), ..busy(decisions) });
    for (id, marks) in [("ada", 2), ("bo", 1), ("cy", 0)] {
        window.press(&[Key::V]);
        window.load(id, second_round());
        window.press(&vec![Key::Space; marks]);
    }
    window.press(&[Key::Y]);
    window.commands();
    window.click("Approve with 1 other that you have viewed");
    let [Command::CompleteAll(all)] = &window.commands()[..] else { panic!() };
    let approved =
        all.approvals.iter().map(|approval| (approval.agent.as_str(), approval.fingerprint.as_deref()));
    assert_eq!(Vec::from_iter(approved), [("cy", Some("second")), ("ada", Some("second"))]);
}

#[test]
fn merged_work_is_read_from_its_task() {
    let merged = vec![MergedWork {
        pull_request: None,
        agent: "Bo".into(),
        commit: "abcdef123".into(),
        at: jiff::Timestamp::now(),
    }];
    let done = Task { merged, ..task("shop-1", "Schema", &[]) };
    let mut window = Window::new(Snapshot { tasks: vec![done].into(), ..busy(Vec::new()) });
    window.shifted(Key::T);
    window.shifted(Key::V);
    assert_eq!(
        window.commands(),
        [GetMergedDiff { project: SHOP.into(), commit: "abcdef123".into() }.into()]
    );
    let changes = Changes { files: vec![file("src/tax.rs", TAX)], ..Changes::default() };
    window.send_event(BackendEvent::MergedDiff("abcdef123".into(), Box::new(changes.into())));
    window.press(&[Key::Delete, Key::Space]);
    assert!(
        window.shows("net_of_refunds")
            && window.shows("Merged as abcdef1 · Bo")
            && window.commands().is_empty()
    );
    window.press(&[Key::Escape]);
    assert!(window.shows("Show the diff of abcdef1"));
}

#[test]
fn comments_leave_an_old_layout_only_once_the_supervisor_has_them() {
    let mut window = Window::new(Snapshot::default());
    let comments = json!({ "bo": [[{ "path": "a", "old": null, "new": 2, "quote": "x" }, "Why?"]] });
    window
        .harness
        .state_mut()
        .restore(serde_json::from_value::<Layout>(json!({ "comments": comments })).unwrap());
    window.send_event(BackendEvent::Update(Update::Snapshot(busy(Vec::new()).into())));
    let [Command::AddComment(import)] = &window.commands()[..] else { panic!() };
    assert_eq!(
        (import.anchor.place(), window.harness.state().state.layout.comments.len()),
        ("a:2".into(), 1)
    );
    window.reply(import.clone().into(), json!(null));
    assert!(window.harness.state().state.layout.comments.is_empty());
}
