//! The Tasks view, approvals, and the workflow's dialogs.

use bridgeview_git::{Changes, Commit, FileChange, RemovalPreview};
use bridgeview_store::{Assessment, Auto, Completion, Overlap, Step, TaskChange, Usage, Worktree};
use serde_json::json;

use super::*;

fn changes(fingerprint: &str, lines: usize) -> BackendEvent {
    let mut changes = Changes::default();
    let added: String = (1..=lines).map(|number| format!("+line {number}\n")).collect();
    changes.fingerprint = fingerprint.into();
    changes.files = [("src/a.rs", false), ("notes.txt", true)]
        .map(|(path, doubtful)| FileChange {
            path: path.into(),
            doubtful,
            patch: format!("@@ -0,0 +1,{lines} @@\n{added}"),
            ..FileChange::default()
        })
        .into();
    BackendEvent::Diff("bo".into(), Box::new(changes.into()))
}

pub(super) fn in_review() -> Agent {
    Agent { in_repository: true, task: Some("shop-1".into()), ..agent("Bo", Stage::Review) }
}

/// Opens a review from the queue, with the diff on screen.
fn reviewing(lines: usize) -> Window {
    let review = Decision {
        kind: DecisionKind::Review,
        task: Some("shop-1".into()),
        channel: Channel::Prompt,
        ..permission(1, "Done")
    };
    let mut window =
        Window::new(Snapshot { agents: vec![agent("Ada", Stage::Idle), in_review()], ..busy(vec![review]) });
    window.chord(Key::J);
    window.read();
    window.press(&[Key::Num1]);
    assert_eq!(window.commands(), [GetReview { agent: "bo".into() }.into()]);
    window.send_event(changes("first", lines));
    window
}

fn approval(fingerprint: &str, include: &[&str], keep_session: bool) -> [Command; 1] {
    let include = Some(include.iter().map(|path| path.to_string()).collect());
    [Command::Complete(Complete {
        agent: "bo".into(),
        fingerprint: Some(fingerprint.into()),
        include,
        keep_session,
        deletes: Some(Vec::new()),
        ..Complete::default()
    })]
}

#[test]
fn keys_typed_ahead_of_the_diff_neither_act_nor_attach() {
    for key in [Key::C, Key::Y] {
        let mut window = Window::new(Snapshot { agents: vec![in_review()], ..busy(Vec::new()) });
        window.press(&[Key::V]);
        assert_eq!(window.commands(), [GetReview { agent: "bo".into() }.into()]);
        window.press(&[key, Key::B]);
        window.send_event(changes("first", 3));
        window.press(&[Key::Y, Key::Enter]);
        assert_eq!(window.commands(), []);
        assert!(window.shows("no text field has opened") && window.shows("File src/a.rs"), "{key:?}");
        window.press(&[Key::Escape, Key::Y, Key::Enter]);
        assert_eq!(window.commands(), approval("first", &[], false));
    }
}

#[test]
fn a_failed_check_differs_from_a_conflict_and_the_approval_names_it() {
    for (step, verdict, warning) in [
        (Step::Check, "Check failed", "Its check failed"),
        (Step::Commit, "Cannot be merged", "could not be merged"),
    ] {
        let mut window = reviewing(3);
        let assessment =
            Some(Assessment { passed: Some(false), failed_step: Some(step), ..Assessment::default() });
        window.send_event(BackendEvent::Update(Update::Agent(Agent { assessment, ..in_review() }.into())));
        window.press(&[Key::Y]);
        assert!(window.shows(verdict) && window.shows(warning), "{step}");
    }
}

#[test]
fn a_stopped_agents_failure_waits_for_a_resume() {
    let mut window = reviewing(3);
    let assessment = Some(Assessment { passed: Some(false), ..Assessment::default() });
    window.send_event(BackendEvent::Update(Update::Agent(
        Agent { assessment, stage: Stage::Stopped, ..in_review() }.into(),
    )));
    assert!(!window.shows("the failure"));
    window.read();
    window.click("Resume Bo");
    assert!(window.commands().contains(&Resume { agent: "bo".into(), is_forced: false }.into()));
}

#[test]
fn a_summary_and_a_task_can_be_read_in_full_by_keyboard() {
    let mut window = reviewing(3);
    window.press(&[Key::Z]);
    assert!(window.shows("There is nothing more to read"));
    let mut snapshot = busy(Vec::new());
    snapshot.tasks = vec![
        Task { children: vec!["shop-2".into()], ..task("shop-1", "Epic", &[]) },
        task("shop-2", "API", &[]),
    ]
    .into();
    let mut window = Window::new(snapshot);
    window.shifted(Key::T);
    window.press(&[Key::Z]);
    assert!(window.shows("shop-2 API (open)"));
}

#[test]
fn in_the_tasks_view_an_agents_keys_reach_only_the_tasks_own() {
    for (agent_id, shown) in [(Some("bo".into()), "Stop Bo?"), (None, "Go to an agent first")] {
        let tasks = vec![Task { agent_id, ..task("shop-1", "Schema", &[]) }].into();
        let mut window = Window::new(Snapshot { tasks, ..busy(Vec::new()) });
        window.shifted(Key::T);
        window.press(&[Key::X]);
        assert!(window.shows(shown), "{shown}");
    }
}

#[test]
fn a_short_window_keeps_room_for_the_diff() {
    let long = "A line\n".repeat(40);
    let assessment = Some(Assessment { passed: Some(false), output: long.clone(), ..Assessment::default() });
    let agents = vec![Agent { assessment, last_message: Some(long), ..in_review() }];
    let mut window = Window::sized(Snapshot { agents, ..busy(Vec::new()) }, 700.0, 480.0);
    window.shifted(Key::V);
    window.send_event(changes("first", 20));

    assert!(window.place("Added: line 4").y < 450.0);
}

#[test]
fn an_included_file_stays_ticked_after_leaving_the_review() {
    let mut window = reviewing(3);
    window
        .send_event(BackendEvent::Update(Update::Agent(Agent { stage: Stage::Idle, ..in_review() }.into())));
    window.click("Include notes.txt");
    window.press(&[Key::B]);
    window.shifted(Key::V);
    window.send_event(changes("first", 3));
    window.press(&[Key::Y]);
    assert!(window.shows("Commit 2 files"));
}

#[test]
fn a_task_that_was_closed_by_hand_does_not_look_merged() {
    let worktree = Some(bridgeview_store::Worktree { exists: true, ..Default::default() });
    let agents = vec![Agent { worktree, stage: Stage::Complete, task: None, ..in_review() }];
    let mut window = Window::new(Snapshot { agents, ..busy(Vec::new()) });
    window.press(&[Key::B]);
    assert!(window.shows("Closed with no merge"));
}

#[test]
fn a_failure_is_offered_to_the_agent_unless_it_lies_in_the_users_checkout() {
    for (step, is_offered) in [(Step::Check, true), (Step::Merge, false)] {
        let mut window = reviewing(3);
        let completion = Some(Completion { step, failure: Some("No".into()), ..Completion::default() });
        let bo = Agent { completion, ..window.harness.state().snapshot.agent(&"bo".into()).unwrap().clone() };
        window.send_event(BackendEvent::Update(Update::Agent(bo.into())));
        assert_eq!(window.shows("Send the failure"), is_offered);
    }
}

#[test]
fn a_step_with_nothing_to_do_gets_no_tick() {
    for (has_no_check, mark) in [(true, "– Check"), (false, "✓ Check")] {
        let mut window = reviewing(3);
        let completion = Some(Completion { step: Step::Done, has_no_check, ..Completion::default() });
        let bo = Agent { completion, ..window.harness.state().snapshot.agent(&"bo".into()).unwrap().clone() };
        window.send_event(BackendEvent::Update(Update::Agent(bo.into())));
        assert!(window.shows(mark) && window.shows("– Commit") && window.shows("– Merge"));
    }
}

#[test]
fn an_approval_names_the_diff_that_was_on_screen_and_the_files_that_were_ticked() {
    let mut window = reviewing(3);
    window.press(&[Key::Y]);
    assert!(window.shows("Leave out notes.txt"));
    window.send_event(changes("second", 2));
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), approval("first", &[], false));
    window.press(&[Key::Space, Key::Y, Key::J, Key::Enter]);
    assert_eq!(window.commands(), approval("second", &["notes.txt"], true));

    window.press(&[Key::B, Key::Y]);
    assert_eq!(
        window.commands(),
        [GetReview { agent: "bo".into() }.into()],
        "from the board, it only shows the diff"
    );
}

#[test]
fn a_long_diff_draws_only_visible_rows() {
    let mut window = reviewing(25_000);
    assert!(window.shows("Added: line 1") && !window.shows("line 100"));
    window.press(&[Key::End]);
    assert!(window.shows("Added: line 25000") && !window.shows("line 24900"));
}

#[test]
fn a_failed_step_shows_and_can_be_sent_to_the_agent() {
    let mut window = reviewing(1);
    let candidate = Some(bridgeview_store::Candidate { commit: "abc".into(), ..Default::default() });
    let completion = Completion {
        step: Step::Check,
        candidate,
        failure: Some("2 tests failed".into()),
        ..Completion::default()
    };
    window.send_event(BackendEvent::Update(Update::Agent(
        Agent { completion: Some(completion), ..in_review() }.into(),
    )));
    assert!(["✓ Commit", "✗ Check", "○ Merge", "2 tests failed"].iter().all(|text| window.shows(text)));
    window.click("Send the failure");
    assert!(
        matches!(&window.commands()[..], [Command::SendPrompt(SendPrompt { text, .. })] if text.contains("2 tests failed"))
    );
}

#[test]
fn cards_show_overlaps_and_checks_and_a_session_that_knows_the_files_is_recommended() {
    let overlaps =
        vec![Overlap { agent: "Ada".into(), files: vec!["src/db.rs".into()].into(), ..Overlap::default() }];
    let assessment = Some(Assessment { passed: Some(true), files: 3, ..Assessment::default() });
    for (used, reuse) in [(20, true), (70, false)] {
        let usage = Usage { context_tokens: Some(used), context_window: Some(100), ..Usage::default() };
        let bo = Agent {
            overlaps: overlaps.clone(),
            assessment: assessment.clone(),
            changed: vec!["src/db.rs".into()],
            usage,
            task: None,
            ..in_review()
        };
        let mut window = Window::new(Snapshot {
            agents: vec![bo],
            tasks: vec![Task { files: vec!["src/**".into()], ..task("shop-1", "Schema", &[]) }].into(),
            ..busy(Vec::new())
        });
        window.press(&[Key::B]);
        assert!(["Ada is also on src/db.rs", "Check passed"].iter().all(|text| window.shows(text)));
        window.drag("Task Schema", "Card of Bo");
        window.press(&[Key::Enter]);
        assert_eq!(window.commands(), [Assign { task: "shop-1".into(), agent: "bo".into(), reuse }.into()]);
    }
}

#[test]
fn tasks_are_filtered_drawn_as_a_graph_and_edited_and_a_refused_edit_comes_back() {
    let mut snapshot = busy(Vec::new());
    (snapshot.tasks[1].after, snapshot.tasks[1].labels) = (vec!["shop-1".into()], vec!["http".into()]);
    let mut window = Window::new(snapshot);
    window.shifted(Key::T);
    assert!(window.place("Node Schema").x < window.place("Node API").x);
    window.press(&[Key::Slash]);
    window.enter("label:http");
    assert!(window.shows("shop-2: API") && !window.shows("shop-1: Schema"));

    window.press(&[Key::E]);
    window.write(" v2");
    window.click("Do not wait for Schema");
    window.click("Priority 1");
    window.click("Save");
    let change = TaskChange {
        title: Some("API v2".into()),
        priority: Some(1),
        remove_after: vec!["shop-1".into()],
        ..TaskChange::default()
    };
    let edit = EditTask { task: "shop-2".into(), change }.into();
    assert_eq!(window.commands(), std::slice::from_ref(&edit));
    window.send_event(BackendEvent::Failed(Some(edit.clone()), "no".into()));
    window.click("Save");
    assert_eq!(window.commands(), [edit]);

    window.press(&[Key::C]);
    window.enter("Later");
    assert!(
        matches!(&window.commands()[..], [Command::EditTask(EditTask { change: TaskChange { comment: Some(comment), .. }, .. })] if comment.text == "Later")
    );
    window.press(&[Key::M]);
    window.click("Block");
    assert!(matches!(
        &window.commands()[..],
        [Command::EditTask(EditTask { change: TaskChange { is_blocked: Some(true), .. }, .. })]
    ));
}

#[test]
fn a_type_that_is_typed_after_tab_replaces_the_old_one() {
    let mut snapshot = busy(Vec::new());
    snapshot.tasks[0].kind = "bug".into();
    let mut window = Window::new(snapshot);
    window.shifted(Key::T);
    window.press(&[Key::E]);
    window.press(&[Key::Tab; 4]);
    window.enter("epic");
    let change = TaskChange { kind: Some("epic".into()), ..TaskChange::default() };
    assert_eq!(window.commands(), [EditTask { task: "shop-1".into(), change }.into()]);
}

#[test]
fn a_project_offers_its_import_and_is_trusted_only_once_its_workflow_has_been_read() {
    let (mut snapshot, text) = (busy(Vec::new()), "check = 'make'\n".repeat(50));
    (snapshot.projects[0].untrusted, snapshot.projects[0].importable) =
        (Some(text.clone()), Some(format!("{SHOP}/.jat/tasks.db")));
    let mut window = Window::new(snapshot);
    window.click("Import");
    assert_eq!(
        window.commands(),
        [ImportTasks { project: SHOP.into(), file: Some(format!("{SHOP}/.jat/tasks.db")) }.into()]
    );
    window.click("Review…");
    window.press(&[Key::Y]);
    assert_eq!(window.commands(), []);
    window.press(&[Key::PageDown, Key::Y]);
    assert_eq!(window.commands(), [Trust { project: SHOP.into(), text: Some(text) }.into()]);
    window.click("Auto off");
    window.click("Keep 3 agents at work");
    assert_eq!(
        window.commands(),
        [SetAuto { project: SHOP.into(), auto: Some(Auto { count: 3, ..Auto::default() }) }.into()]
    );
}

#[test]
fn a_worktree_is_removed_only_after_a_preview() {
    let mut window = Window::new(busy(Vec::new()));
    let preview = RemovalPreview {
        agent: "Bo".into(),
        files: vec!["draft.txt".into()],
        deletes: vec!["target".into()],
        ..RemovalPreview::default()
    };
    window.press(&[Key::W]);
    window.reply(window.commands().remove(0), json!([preview]));
    window.click("Remove the worktree of Bo…");
    assert_eq!(preview.lines()[0], "Ignored, deleted for good: target");
    assert!(window.shows("Unmerged file: draft.txt") && window.commands().is_empty());
    window.press(&[Key::Y]);
    assert_eq!(window.commands(), [RemoveWorktree { preview }.into()]);
}

#[test]
fn no_key_in_the_tasks_view_pauses_a_hidden_agent() {
    let mut window = Window::new(busy(Vec::new()));
    let pause = |window: &mut Window| {
        window.harness.state_mut().intents.push(crate::scene::Intent::Action(crate::actions::Action::Pause));
        window.settle();
        window.shows("Pause Ada?")
    };
    assert!(pause(&mut window));
    window.press(&[Key::Escape]);
    window.click("Tasks");
    assert!(!pause(&mut window));
}

fn in_worktree(change: impl FnOnce(&mut Changes)) -> Window {
    let mut window = reviewing(3);
    let worktree = Some(Worktree { base: "feature".into(), exists: true, ..Worktree::default() });
    window.send_event(BackendEvent::Update(Update::Agent(Agent { worktree, ..in_review() }.into())));
    let mut changes = Changes {
        files: vec![FileChange { path: "src/a.rs".into(), ..FileChange::default() }],
        base: Some("feature".into()),
        branches: ["feature", "main"].map(Into::into).into(),
        ..Changes::default()
    };
    change(&mut changes);
    window.send_event(BackendEvent::Diff("bo".into(), Box::new(changes.into())));
    window
}

#[track_caller]
fn approved(window: &mut Window) -> Complete {
    match &window.commands()[..] {
        [Command::Complete(approval)] => approval.clone(),
        others => panic!("{others:?}"),
    }
}

#[test]
fn an_approval_names_its_branch_and_the_folders_that_it_deletes() {
    let mut window = in_worktree(|changes| changes.deletes = vec!["web/node_modules".into()]);
    window.press(&[Key::Y]);
    assert!(window.shows("Merge 1 file into feature") && window.shows("large folders: web/node_modules"));
    window.click("Merge into another branch…");
    window.enter("mai");
    assert!(window.shows("Merge 1 file into main"));
    window.press(&[Key::Enter]);
    let approval = approved(&mut window);
    assert_eq!(
        (approval.onto, approval.deletes),
        (Some("main".into()), Some(vec!["web/node_modules".into()]))
    );
}

#[test]
fn a_base_that_is_gone_is_asked_for_before_the_approval() {
    let mut window = in_worktree(|changes| (changes.base, changes.branches) = (None, vec!["main".into()]));
    assert!(window.shows("feature (gone)"));
    window.press(&[Key::Y]);
    assert!(window.shows("feature, the branch that it started from, is gone"));
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), []);
    window.press(&[Key::Enter]);
    assert_eq!(approved(&mut window).onto.as_deref(), Some("main"));
}

#[test]
fn closing_with_nothing_committed_takes_more_than_enter_when_files_have_changed() {
    let mut window =
        in_worktree(|changes| (changes.files, changes.left_out) = (Vec::new(), vec!["out.local".into()]));
    window.press(&[Key::Y]);
    assert!(window.shows("Nothing would be committed, although out.local changed"));
    window.press(&[Key::Enter]);
    assert_eq!(window.commands(), []);
    window.press(&[Key::Y, Key::ArrowDown, Key::Enter]);
    assert!(approved(&mut window).allow_empty);
}

#[test]
fn kept_commits_are_shown_and_not_counted_as_files() {
    let key =
        FileChange { path: "key".into(), patch: "@@ -0,0 +1 @@\n+SECRET\n".into(), ..FileChange::default() };
    let commit = Commit { id: "0123456789".into(), message: "First".into(), files: vec![key] };
    let mut window = in_worktree(|changes| changes.commits = vec![commit]);
    assert!(window.shows("File Commit 0123456") && window.shows("File key in 0123456"));
    window.press(&[Key::Y]);
    assert!(window.shows("Merge 1 file into"));
}

#[test]
fn the_summary_stays_beside_a_later_reply_and_a_running_merge_can_be_cancelled() {
    let mut window = reviewing(3);
    let agent = Agent {
        stage: Stage::Completing,
        summary: Some("Rounds once".into()),
        last_message: Some("You are welcome".into()),
        completion: Some(Completion { step: Step::Merge, ..Completion::default() }),
        ..in_review()
    };
    window.send_event(BackendEvent::Update(Update::Agent(agent.into())));
    assert!(window.shows("Rounds once") && window.shows("You are welcome"));
    window.click("Cancel merge");
    assert_eq!(window.commands(), [CancelCompletion { agent: "bo".into() }.into()]);
}
