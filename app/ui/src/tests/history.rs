use bridgeview_api::payloads::{Basis, CitedSource, Handoff, Note, Resumed};
use bridgeview_store::history::{
    Call, Day, Entry, Indexing, Query, Role as Speaker, SearchResults, Session, Tokens, Transcript,
};
use bridgeview_store::{Run, Shortage};
use serde_json::json;

use super::*;

fn session(id: &str) -> Session {
    Session {
        id: id.into(),
        title: format!("Title {id}"),
        provider: "claude".into(),
        cwd: Some("/gone".into()),
        ..Session::default()
    }
}

fn transcript(id: String) -> Transcript {
    let call = Call { tool: "Bash".into(), failed: Some(true), output: "no rule".into(), ..Call::default() };
    let said = |text: String| Entry { text, ..Entry::default() };
    let mut entries = vec![
        said("Build it".into()),
        Entry { role: Speaker::Tool, text: "make all".into(), call: Some(call), at: None },
    ];
    entries.extend((0..3000).map(|turn| said(format!("Turn {turn}."))));
    Transcript { session: session(&id), entries, files: vec!["src/tax.rs".into()], ..Transcript::default() }
}

impl Window {
    fn in_history() -> Self {
        let mut window = Self::new(busy(Vec::new()));
        window.chord(Key::Y);
        window.serve();
        window
    }

    /// Replies to the view's automatic requests. Returns the searches and the other commands.
    fn serve(&mut self) -> (Vec<Query>, Vec<Command>) {
        let (mut queries, mut others) = (Vec::new(), Vec::new());
        while let Some(commands) = Some(self.commands()).filter(|commands| !commands.is_empty()) {
            for command in commands {
                let answer = match command.clone() {
                    Command::SearchHistory(SearchHistory { query, .. }) => {
                        let date = jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now()).date();
                        let days = vec![Day {
                            date,
                            provider: "codex".into(),
                            tokens: Tokens { input: 1000, output: 500 },
                        }];
                        queries.extend((query.limit > 0).then_some(query));
                        json!(SearchResults {
                            providers: ["claude", "codex", "gemini", "hermes", "opencode"]
                                .map(Into::into)
                                .into(),
                            sessions: ["a", "b", "c"].map(session).into(),
                            days,
                            problems: vec!["Cannot read Hermes".into()],
                            is_partial: false,
                        })
                    }
                    Command::GetTranscript(GetTranscript { session }) => {
                        json!(transcript(session.to_string()))
                    }
                    Command::ListRuns(ListRuns { .. }) => {
                        json!([Run { id: "r1".into(), prompt: "Sum it up".into(), ..Run::default() }])
                    }
                    other => {
                        others.push(other);
                        continue;
                    }
                };
                self.reply(command, answer);
            }
        }
        (queries, others)
    }
}

#[test]
fn history_is_filtered_searched_and_read_with_its_tool_calls_folded() {
    let mut window = Window::in_history();
    assert!(
        ["Cannot read Hermes", "1.5k in 30 days", "1 file touched", "Build it"]
            .iter()
            .all(|text| window.shows(text))
    );
    assert!(!window.shows("make all") && !window.shows("Turn 2000."));
    window.click("1 tool call, 1 failed");
    assert!(window.shows("make all") && window.shows("no rule"));

    window.click("Codex history");
    window.serve();
    window.click("Dates");
    window.click("Last 7 days");
    window.serve();
    window.press(&[Key::Slash]);
    window.write("2000");
    let query = window.serve().0.remove(0);
    assert_eq!(
        (query.text.as_str(), query.provider.as_deref(), query.since.is_some()),
        ("2000", Some("codex"), true)
    );
    window.settle();
    assert!(window.shows("Turn 2000.") && !window.shows("Build it"));

    window.send_event(BackendEvent::Update(Update::Indexing(Indexing { done: 3, total: 9, revision: 1 })));
    assert!(window.shows("Indexing 3 of 9"));
    window.harness.run_steps(110);
    assert_eq!(window.serve().0, [query]);
    window.click("Runs history");
    window.serve();
    assert!(window.shows("No runs"));
}

#[test]
fn a_resume_asks_when_the_folder_is_gone_or_the_session_is_live() {
    let mut window = Window::in_history();
    window.press(&[Key::J, Key::Enter]);
    let wanted = ResumeSession { session: "b".into(), ..ResumeSession::default() };
    assert_eq!(window.serve().1, [Command::ResumeSession(wanted.clone())]);
    window.reply(Command::ResumeSession(wanted.clone()), json!(Resumed::FolderGone(Some("/gone".into()))));
    window.press(&[Key::Enter]);
    assert_eq!(
        window.serve().1,
        [Command::ResumeSession(ResumeSession { folder: Some(SHOP.into()), ..wanted.clone() })]
    );
    window.reply(Command::ResumeSession(wanted.clone()), json!(Resumed::FolderGone(Some(SHOP.into()))));
    window.press(&[Key::Enter]);
    assert!(window.serve().1.is_empty(), "the folder that is gone is not offered");
    window.press(&[Key::Escape]);
    window.reply(
        Command::ResumeSession(wanted.clone()),
        json!(Resumed::LiveElsewhere(agent("Cy", Stage::Idle).into())),
    );
    window.click("Resume it here too");
    assert_eq!(window.serve().1, [Command::ResumeSession(ResumeSession { is_forced: true, ..wanted })]);
}

#[test]
fn an_edited_handoff_outlives_its_dialog_and_is_what_the_agent_gets() {
    let mut window = Window::in_history();
    window.press(&[Key::Space, Key::End, Key::Space, Key::F]);
    let asked = MakeHandoff { sources: vec!["a".into(), "c".into()] }.into();
    assert_eq!(window.serve().1, std::slice::from_ref(&asked));
    let sources = vec![CitedSource { name: "c".into(), evidence: Basis::None }];
    window.reply(asked, json!(Handoff { text: "# Handoff".into(), sources, location: None }));
    assert!(window.shows("No evidence, so not used: c"));
    window.write("Mine ");
    window.press(&[Key::Escape, Key::F]);
    window.click("Start an agent…");
    window.click("New Codex agent");
    let [Command::Spawn(spawn)] = &window.serve().1[..] else {
        panic!("nothing is saved before it has started")
    };
    let text = Some("Mine # Handoff".to_owned());
    assert_eq!((&spawn.briefing.attached, spawn.kind.as_str()), (&text, "codex"));
    window.reply(Command::Spawn(spawn.clone()), json!([]));
    assert_eq!(window.serve().1, [SaveRecall { project: SHOP.into(), text }.into()]);
}

#[test]
fn an_agent_that_runs_out_is_offered_another_provider() {
    let mut snapshot =
        busy(vec![Decision { kind: DecisionKind::Error, channel: Channel::Prompt, ..permission(1, "429") }]);
    let mut window = Window::new(snapshot.clone());
    window.press(&[Key::B]);
    assert!(!window.shows("another provider"));
    snapshot.agents[1].short_of = Some(Shortage::Quota);
    window.send_event(BackendEvent::Update(Update::Snapshot(snapshot.into())));
    window.read();
    window.click("Continue in another provider…");
    window.press(&[Key::Enter]);
    assert_eq!(
        window.commands(),
        [Continue { agent: "bo".into(), kind: "codex".into(), arguments: Vec::new(), preset: None }.into()]
    );
}

#[test]
fn the_palette_searches_the_memory() {
    let mut window = Window::new(busy(Vec::new()));
    window.chord(Key::P);
    window.write("zqx");
    window.press(&[Key::Enter]);
    let asked = window.commands().remove(0);
    assert!(
        matches!(&asked, Command::SearchNotes(SearchNotes { text, project, .. }) if text == "zqx" && *project == SHOP)
    );
    window.reply(
        asked,
        json!([Note { title: "Tax".into(), text: "It is in cents".into(), ..Note::default() }]),
    );
    window.press(&[Key::Enter]);
    assert!(window.shows("It is in cents"));
}

#[test]
fn a_run_is_cancelled_only_once_that_is_confirmed() {
    let mut window = Window::in_history();
    window.click("Runs history");
    window.serve();
    for (keys, is_cancelled) in [(&[Key::Enter][..], false), (&[Key::ArrowDown, Key::Enter], true)] {
        window.click("Cancel…");
        assert!(window.shows("Cancel this run?"));
        window.press(keys);
        let cancel = CancelRun { project: Default::default(), id: "r1".into() }.into();
        assert_eq!(window.commands().contains(&cancel), is_cancelled);
    }
}
