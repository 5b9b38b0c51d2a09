use super::*;
use crate::Activity;

struct Scenario {
    life: Life,
    now: Timestamp,
}

impl Scenario {
    fn launched() -> Self {
        let mut scenario = Self { life: Life::default(), now: Timestamp::UNIX_EPOCH };
        scenario.apply(Source::Process, Fact::Launched);
        scenario
    }

    /// An agent that is ready, reports in its terminal, and is working on a task.
    fn working() -> Self {
        let mut scenario = Self::launched();
        scenario.hook(Fact::Ready).terminal(Status::Idle).terminal(Status::Busy { doing: None });
        scenario
            .hook(Fact::Prompted { text: "go".into() })
            .apply(Source::Process, Fact::TaskStarted { task: "t-1".into() });
        scenario
    }

    fn apply(&mut self, source: Source, fact: Fact) -> &mut Self {
        self.life.apply(&fact, source, self.now);
        self
    }

    fn hook(&mut self, fact: Fact) -> &mut Self {
        self.apply(Source::Hook, fact)
    }

    fn terminal(&mut self, status: Status) -> &mut Self {
        self.apply(Source::Terminal, Fact::Status(status))
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        if self.life.deadline(self.now).is_some_and(|deadline| deadline <= self.now) {
            self.apply(Source::Process, Fact::Tick);
        }
        self
    }

    #[track_caller]
    fn is(&mut self, stage: Stage, keys: &[&str]) -> &mut Self {
        let open: Vec<_> = self.life.open_requests().into_iter().map(|request| request.key).collect();
        assert_eq!((self.life.stage(), open), (stage, keys.iter().map(|key| key.to_string()).collect()));
        self
    }
}

#[test]
fn a_session_that_has_begun_is_idle_once_it_reports_so_or_has_had_time_to_draw() {
    Scenario::launched().hook(Fact::AlmostReady).is(Stage::Starting, &[]).wait(2).is(Stage::Idle, &[]);
    Scenario::launched().hook(Fact::AlmostReady).terminal(Status::Idle).is(Stage::Idle, &[]);
}

fn request(key: &str, shown: Shown) -> Fact {
    Fact::Requested(Box::new(Request {
        key: key.into(),
        channel: Channel::Waiter,
        shown,
        call: Some(key.into()),
        ..Request::default()
    }))
}

fn blocked(text: &str) -> Status {
    Status::Blocked { kind: DecisionKind::Permission, text: text.into(), announced: true }
}

fn stop() -> Fact {
    Fact::TurnEnded { message: Some("done".into()), subagents: Vec::new() }
}

const BUSY: Status = Status::Busy { doing: None };
const DONE: Status = Status::Done { message: None };

#[test]
fn a_request_and_its_dialog_are_one_decision_in_either_order() {
    let mut first = Scenario::working();
    first.terminal(blocked("a")).is(Stage::Working, &[]).hook(request("a", Shown::Soon));
    let mut second = Scenario::working();
    second.hook(request("a", Shown::Soon)).terminal(BUSY).terminal(blocked("a"));
    for mut scenario in [first, second] {
        scenario.wait(60).is(Stage::NeedsInput, &["a"]).terminal(BUSY).is(Stage::Working, &[]);
    }
}

#[test]
fn a_dialog_that_no_hook_explains_is_sent_to_the_pane() {
    let mut scenario = Scenario::working();
    assert!(scenario.terminal(blocked("form")).life.why_not_ready().is_some());
    scenario.wait(2).is(Stage::NeedsInput, &[DIALOG]);
    assert_eq!(scenario.life.open_requests()[0].channel, Channel::Pane);
    scenario.hook(request("late", Shown::Soon)).is(Stage::NeedsInput, &["late"]);
}

#[test]
fn a_dialog_that_stays_open_after_its_answer_is_queued_again() {
    let mut scenario = Scenario::working();
    scenario.hook(request("a", Shown::Soon)).terminal(blocked("a")).hook(Fact::Answered { key: "a".into() });
    scenario.is(Stage::Working, &[]).wait(2).is(Stage::NeedsInput, &[DIALOG]);
}

#[test]
fn answering_one_dialog_in_the_pane_leaves_the_next_open() {
    let mut scenario = Scenario::working();
    scenario.hook(request("a", Shown::Soon)).hook(request("b", Shown::Soon)).terminal(blocked("a"));
    scenario
        .terminal(blocked("b"))
        .is(Stage::NeedsInput, &["b"])
        .terminal(blocked("b, page 2"))
        .is(Stage::NeedsInput, &["b"]);
}

#[test]
fn a_hidden_request_survives_the_parents_turn_and_moves_to_the_pane_when_released() {
    let mut scenario = Scenario::working();
    let Fact::Requested(mut hidden) = request("a", Shown::AfterRelease) else { unreachable!() };
    hidden.subagent = Some("child".into());
    scenario.hook(Fact::Requested(hidden)).hook(stop()).is(Stage::NeedsInput, &["a"]);
    scenario.hook(Fact::Released { key: "a".into() }).hook(Fact::WaiterGone { key: "a".into() });
    scenario
        .terminal(blocked("a"))
        .wait(5)
        .is(Stage::NeedsInput, &["a"])
        .terminal(BUSY)
        .is(Stage::Working, &[]);
}

#[test]
fn an_ask_lasts_as_long_as_its_process() {
    let mut scenario = Scenario::working();
    scenario
        .apply(Source::Signal, request("ask", Shown::Never))
        .hook(stop())
        .terminal(DONE)
        .is(Stage::NeedsInput, &["ask"]);
    scenario.apply(Source::Process, Fact::WaiterGone { key: "ask".into() }).is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_turn_ends_when_the_terminal_agrees_and_is_unread_once() {
    let mut scenario = Scenario::working();
    scenario.hook(stop()).is(Stage::Working, &[]).terminal(DONE).is(Stage::Review, &[REVIEW]);
    assert!(scenario.life.is_unread());
    scenario.hook(Fact::Seen).terminal(BUSY).terminal(DONE);
    assert!(!scenario.life.is_unread(), "a slash command is no new reply");
}

#[test]
fn a_turn_whose_end_the_terminal_reports_first_waits_briefly_for_its_hook() {
    let failed = Status::Failed { message: "vague".into() };
    let mut scenario = Scenario::working();
    scenario
        .terminal(failed.clone())
        .is(Stage::Working, &[])
        .hook(Fact::TurnFailed { message: "429".into() });
    assert_eq!(scenario.wait(5).life.open_requests()[0].text, "429");
    Scenario::working().terminal(failed).wait(2).is(Stage::NeedsInput, &[FAILURE]);
    Scenario::working().terminal(DONE).is(Stage::Working, &[]).wait(2).is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_hook_that_arrives_after_an_interrupt_does_not_leave_the_agent_working() {
    let mut scenario = Scenario::working();
    scenario.terminal(Status::Idle).is(Stage::Idle, &[]);
    scenario
        .hook(Fact::ToolStarted { doing: "Running x".into(), subagent: None })
        .wait(2)
        .is(Stage::Idle, &[]);
    assert!(scenario.life.is_interrupted());
}

#[test]
fn a_failed_turn_holds_earlier_prompts_back_until_a_person_gives_instructions() {
    let mut scenario = Scenario::working();
    scenario
        .terminal(Status::Failed { message: "429".into() })
        .hook(Fact::TurnFailed { message: "429".into() });
    scenario.is(Stage::NeedsInput, &[FAILURE]);
    assert!(scenario.life.why_not_ready().is_some());
    assert_eq!(scenario.apply(Source::Process, Fact::Instructed).life.why_not_ready(), None);
    scenario.hook(Fact::Prompted { text: "again".into() }).is(Stage::Working, &[]);
}

#[test]
fn unknown_is_never_ready_and_silence_completes_nothing() {
    let mut scenario = Scenario::launched();
    scenario.wait(3600).is(Stage::Starting, &[]);
    assert_eq!(scenario.life.activity(), Activity::Unknown);
    scenario.apply(Source::Process, Fact::Expected).wait(9).is(Stage::NeedsInput, &[SILENT_START]);
    assert!(scenario.life.why_not_ready().is_some());
    scenario.hook(Fact::Ready).is(Stage::Idle, &[]);
    Scenario::working().wait(86_400).is(Stage::Working, &[]);
}

#[test]
fn a_picker_holds_prompts_back_and_is_no_decision() {
    let mut scenario = Scenario::working();
    scenario.terminal(Status::Idle).apply(Source::Transcript, Fact::Menu { open: true }).is(Stage::Idle, &[]);
    assert!(scenario.life.why_not_ready().is_some());
}

#[test]
fn a_review_outlasts_an_exit_a_resume_and_the_next_task() {
    let mut scenario = Scenario::working();
    scenario
        .hook(stop())
        .terminal(DONE)
        .apply(Source::Process, Fact::Exited { code: Some(0) })
        .is(Stage::Stopped, &[REVIEW]);
    scenario
        .apply(Source::Process, Fact::Launched)
        .hook(Fact::Ready)
        .terminal(Status::Idle)
        .is(Stage::Review, &[REVIEW]);
    scenario
        .terminal(BUSY)
        .hook(Fact::TaskStarted { task: "t-2".into() })
        .hook(Fact::Prompted { text: "next".into() });
    scenario
        .is(Stage::Working, &["review t-1"])
        .hook(stop())
        .terminal(DONE)
        .is(Stage::Review, &["review t-1", REVIEW]);
    scenario
        .apply(Source::Process, Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: false })
        .is(Stage::Review, &[REVIEW]);
}

#[test]
fn nothing_revives_an_exited_agent_but_a_launch() {
    let mut scenario = Scenario::working();
    scenario.hook(request("a", Shown::Soon)).apply(Source::Process, Fact::Exited { code: Some(3) });
    scenario.hook(Fact::Prompted { text: "late".into() }).is(Stage::Stopped, &[]);
    scenario
        .apply(Source::Process, Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: true })
        .is(Stage::Complete, &[]);
    scenario.apply(Source::Process, Fact::Launched).is(Stage::Starting, &[]);
    assert_eq!(scenario.life.exit_code(), None);
}

#[test]
fn a_signal_from_within_a_turn_counts_when_that_ends_and_not_after_an_interrupt() {
    for (stage, after_the_turn) in [(Stage::Review, Stage::Review), (Stage::NeedsInput, Stage::NeedsInput)] {
        let signalled = || {
            let mut scenario = Scenario::working();
            scenario.apply(Source::Signal, Fact::Signalled { stage, note: Some("Its own words".into()) });
            scenario.hook(Fact::Thinking { obstacle: None });
            assert_eq!(scenario.life.stage(), Stage::Working);
            scenario
        };
        let mut scenario = signalled();
        scenario
            .hook(Fact::TurnEnded { message: Some("Bye".into()), subagents: Vec::new() })
            .terminal(Status::Done { message: None });
        assert_eq!(
            (scenario.life.stage(), &*scenario.life.open_requests()[0].text),
            (after_the_turn, "Its own words")
        );
        assert_eq!(scenario.life.has_signalled_review(), stage == Stage::Review);
        assert_eq!(signalled().terminal(Status::Idle).life.stage(), Stage::Idle);
    }
}

#[test]
fn an_agent_that_kept_running_after_its_task_is_cut_off_like_any_other() {
    let (closed, lost) =
        (Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: true }, Fact::Exited { code: None });
    assert!(
        Scenario::working()
            .apply(Source::Process, closed.clone())
            .apply(Source::Process, lost.clone())
            .life
            .was_cut_off()
    );
    assert!(
        !Scenario::working().apply(Source::Process, lost).apply(Source::Process, closed).life.was_cut_off()
    );
}

#[test]
fn a_turn_that_goes_quiet_and_then_shows_its_prompt_has_ended() {
    let mut scenario = Scenario::launched();
    scenario.apply(Source::Process, Fact::TaskStarted { task: "t-1".into() });
    for status in [Status::Busy { doing: None }, Status::Withdrawn, Status::Done { message: None }] {
        scenario.apply(Source::Screen, Fact::Status(status));
    }
    scenario.is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_turn_that_is_over_with_no_hook_was_interrupted() {
    assert!(Scenario::working().terminal(Status::Over).wait(2).is(Stage::Idle, &[]).life.is_interrupted());
    let ended = Fact::TurnEnded { message: None, subagents: Vec::new() };
    Scenario::working().terminal(Status::Over).hook(ended).wait(2).is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_session_kept_after_its_task_can_be_paused() {
    let closed = Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: true };
    let exited = Fact::Exited { code: Some(0) };
    let (mut paused, mut ended) = (Scenario::working(), Scenario::working());
    paused.hook(closed.clone()).hook(Fact::Paused).hook(exited.clone()).is(Stage::Paused, &[]);
    ended.hook(closed).hook(exited).hook(Fact::Paused).is(Stage::Complete, &[]);
}

#[test]
fn a_turn_that_ends_before_it_is_reported_as_running_still_finishes_its_task() {
    for is_receipt_first in [false, true] {
        let mut scenario = Scenario::launched();
        scenario.terminal(Status::Idle).apply(Source::Process, Fact::PromptTyped);
        if !is_receipt_first {
            scenario.terminal(Status::Done { message: None });
        }
        scenario.apply(Source::Transcript, Fact::TaskStarted { task: "t-1".into() });
        scenario.apply(Source::Transcript, Fact::PromptTaken).is(Stage::Working, &[]);
        if is_receipt_first {
            scenario.terminal(Status::Done { message: None });
        }
        scenario.wait(2).is(Stage::Review, &["review"]);
    }
}

#[test]
fn a_cli_is_never_ready_before_its_bridge_and_is_unsupported_if_that_stays_away() {
    let mut scenario = Scenario::launched();
    scenario.apply(Source::Process, Fact::BridgeExpected).wait(29);
    assert!(!scenario.life.has_undescribed_missing_bridge());
    scenario
        .terminal(Status::Idle)
        .terminal(Status::Busy { doing: None })
        .terminal(Status::Done { message: None });
    assert_eq!(scenario.life.stage(), Stage::Starting);
    assert!(scenario.wait(1).life.has_undescribed_missing_bridge());

    scenario.apply(Source::Process, Fact::Unsupported("Pi 9.0".into())).terminal(Status::Idle);
    assert_eq!(
        (scenario.life.stage(), scenario.life.limitation.as_deref()),
        (Stage::NeedsInput, Some("Unsupported: Pi 9.0"))
    );
    scenario.hook(Fact::Listener(Some("key".into()))).hook(Fact::Ready);
    assert_eq!((scenario.life.stage(), &scenario.life.limitation), (Stage::Idle, &None));
}

#[test]
fn a_start_up_dialog_does_not_count_against_the_bridge() {
    let mut scenario = Scenario::launched();
    let dialog =
        Status::Blocked { kind: DecisionKind::Permission, text: "Trust it?".into(), announced: false };
    scenario.apply(Source::Process, Fact::BridgeExpected).terminal(dialog).wait(600);
    assert!(!scenario.terminal(Status::Idle).wait(7).life.has_undescribed_missing_bridge());
    assert!(scenario.wait(1).life.has_undescribed_missing_bridge());
}
