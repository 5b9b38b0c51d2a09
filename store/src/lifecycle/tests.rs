use super::*;
use crate::Activity;

struct Story {
    life: Life,
    now: Timestamp,
}

impl Story {
    fn launched() -> Self {
        let mut story = Self { life: Life::default(), now: Timestamp::UNIX_EPOCH };
        story.tell(Source::Process, Fact::Launched);
        story
    }

    /// Ready, reporting in its terminal, and at work on a task.
    fn working() -> Self {
        let mut story = Self::launched();
        story.hook(Fact::Ready).terminal(Status::Idle).terminal(Status::Busy { doing: None });
        story
            .hook(Fact::Prompted { text: "go".into() })
            .tell(Source::Process, Fact::TaskStarted { task: "t-1".into() });
        story
    }

    fn tell(&mut self, source: Source, fact: Fact) -> &mut Self {
        self.life.apply(&fact, source, self.now);
        self
    }

    fn hook(&mut self, fact: Fact) -> &mut Self {
        self.tell(Source::Hook, fact)
    }

    fn terminal(&mut self, status: Status) -> &mut Self {
        self.tell(Source::Terminal, Fact::Status(status))
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        if self.life.deadline(self.now).is_some_and(|deadline| deadline <= self.now) {
            self.tell(Source::Process, Fact::Tick);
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
    Story::launched().hook(Fact::AlmostReady).is(Stage::Starting, &[]).wait(2).is(Stage::Idle, &[]);
    Story::launched().hook(Fact::AlmostReady).terminal(Status::Idle).is(Stage::Idle, &[]);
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
    let mut first = Story::working();
    first.terminal(blocked("a")).is(Stage::Working, &[]).hook(request("a", Shown::Soon));
    let mut second = Story::working();
    second.hook(request("a", Shown::Soon)).terminal(BUSY).terminal(blocked("a"));
    for mut story in [first, second] {
        story.wait(60).is(Stage::NeedsInput, &["a"]).terminal(BUSY).is(Stage::Working, &[]);
    }
}

#[test]
fn a_dialog_that_no_hook_explains_is_sent_to_the_pane() {
    let mut story = Story::working();
    assert!(story.terminal(blocked("form")).life.why_not_ready().is_some());
    story.wait(2).is(Stage::NeedsInput, &[DIALOG]);
    assert_eq!(story.life.open_requests()[0].channel, Channel::Pane);
    story.hook(request("late", Shown::Soon)).is(Stage::NeedsInput, &["late"]);
}

#[test]
fn an_answer_that_did_not_take_comes_back() {
    let mut story = Story::working();
    story.hook(request("a", Shown::Soon)).terminal(blocked("a")).hook(Fact::Answered { key: "a".into() });
    story.is(Stage::Working, &[]).wait(2).is(Stage::NeedsInput, &[DIALOG]);
}

#[test]
fn answering_one_dialog_in_the_pane_leaves_the_next_open() {
    let mut story = Story::working();
    story.hook(request("a", Shown::Soon)).hook(request("b", Shown::Soon)).terminal(blocked("a"));
    story
        .terminal(blocked("b"))
        .is(Stage::NeedsInput, &["b"])
        .terminal(blocked("b, page 2"))
        .is(Stage::NeedsInput, &["b"]);
}

#[test]
fn a_hidden_request_survives_the_parents_turn_and_moves_to_the_pane_when_released() {
    let mut story = Story::working();
    let Fact::Requested(mut hidden) = request("a", Shown::AfterRelease) else { unreachable!() };
    hidden.subagent = Some("child".into());
    story.hook(Fact::Requested(hidden)).hook(stop()).is(Stage::NeedsInput, &["a"]);
    story.hook(Fact::Released { key: "a".into() }).hook(Fact::WaiterGone { key: "a".into() });
    story.terminal(blocked("a")).wait(5).is(Stage::NeedsInput, &["a"]).terminal(BUSY).is(Stage::Working, &[]);
}

#[test]
fn an_ask_lasts_as_long_as_its_process() {
    let mut story = Story::working();
    story
        .tell(Source::Signal, request("ask", Shown::Never))
        .hook(stop())
        .terminal(DONE)
        .is(Stage::NeedsInput, &["ask"]);
    story.tell(Source::Process, Fact::WaiterGone { key: "ask".into() }).is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_turn_ends_when_the_terminal_agrees_and_is_unread_once() {
    let mut story = Story::working();
    story.hook(stop()).is(Stage::Working, &[]).terminal(DONE).is(Stage::Review, &[REVIEW]);
    assert!(story.life.is_unread());
    story.hook(Fact::Seen).terminal(BUSY).terminal(DONE);
    assert!(!story.life.is_unread(), "a slash command is no new reply");
}

#[test]
fn a_turn_whose_end_the_terminal_tells_first_waits_a_moment_for_its_hook() {
    let failed = Status::Failed { message: "vague".into() };
    let mut story = Story::working();
    story.terminal(failed.clone()).is(Stage::Working, &[]).hook(Fact::TurnFailed { message: "429".into() });
    assert_eq!(story.wait(5).life.open_requests()[0].text, "429");
    Story::working().terminal(failed).wait(2).is(Stage::NeedsInput, &[FAILURE]);
    Story::working().terminal(DONE).is(Stage::Working, &[]).wait(2).is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_hook_that_trails_an_interrupt_does_not_leave_it_working() {
    let mut story = Story::working();
    story.terminal(Status::Idle).is(Stage::Idle, &[]);
    story.hook(Fact::ToolStarted { doing: "Running x".into(), subagent: None }).wait(2).is(Stage::Idle, &[]);
    assert!(story.life.is_interrupted());
}

#[test]
fn a_failed_turn_holds_earlier_prompts_back_until_a_person_speaks() {
    let mut story = Story::working();
    story.terminal(Status::Failed { message: "429".into() }).hook(Fact::TurnFailed { message: "429".into() });
    story.is(Stage::NeedsInput, &[FAILURE]);
    assert!(story.life.why_not_ready().is_some());
    assert_eq!(story.tell(Source::Process, Fact::Instructed).life.why_not_ready(), None);
    story.hook(Fact::Prompted { text: "again".into() }).is(Stage::Working, &[]);
}

#[test]
fn unknown_is_never_ready_and_silence_completes_nothing() {
    let mut story = Story::launched();
    story.wait(3600).is(Stage::Starting, &[]);
    assert_eq!(story.life.activity(), Activity::Unknown);
    story.tell(Source::Process, Fact::Expected).wait(9).is(Stage::NeedsInput, &[SILENT_START]);
    assert!(story.life.why_not_ready().is_some());
    story.hook(Fact::Ready).is(Stage::Idle, &[]);
    Story::working().wait(86_400).is(Stage::Working, &[]);
}

#[test]
fn a_picker_holds_prompts_back_and_is_no_decision() {
    let mut story = Story::working();
    story.terminal(Status::Idle).tell(Source::Transcript, Fact::Menu { open: true }).is(Stage::Idle, &[]);
    assert!(story.life.why_not_ready().is_some());
}

#[test]
fn a_review_outlasts_an_exit_a_resume_and_the_next_task() {
    let mut story = Story::working();
    story
        .hook(stop())
        .terminal(DONE)
        .tell(Source::Process, Fact::Exited { code: Some(0) })
        .is(Stage::Stopped, &[REVIEW]);
    story
        .tell(Source::Process, Fact::Launched)
        .hook(Fact::Ready)
        .terminal(Status::Idle)
        .is(Stage::Review, &[REVIEW]);
    story
        .terminal(BUSY)
        .hook(Fact::TaskStarted { task: "t-2".into() })
        .hook(Fact::Prompted { text: "next".into() });
    story
        .is(Stage::Working, &["review t-1"])
        .hook(stop())
        .terminal(DONE)
        .is(Stage::Review, &["review t-1", REVIEW]);
    story
        .tell(Source::Process, Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: false })
        .is(Stage::Review, &[REVIEW]);
}

#[test]
fn nothing_revives_an_exited_agent_but_a_launch() {
    let mut story = Story::working();
    story.hook(request("a", Shown::Soon)).tell(Source::Process, Fact::Exited { code: Some(3) });
    story.hook(Fact::Prompted { text: "late".into() }).is(Stage::Stopped, &[]);
    story
        .tell(Source::Process, Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: true })
        .is(Stage::Complete, &[]);
    story.tell(Source::Process, Fact::Launched).is(Stage::Starting, &[]);
    assert_eq!(story.life.exit_code(), None);
}

#[test]
fn a_signal_from_within_a_turn_counts_when_that_ends_and_not_after_an_interrupt() {
    for (stage, after_the_turn) in [(Stage::Review, Stage::Review), (Stage::NeedsInput, Stage::NeedsInput)] {
        let signalled = || {
            let mut story = Story::working();
            story.tell(Source::Signal, Fact::Signalled { stage, note: Some("Its own words".into()) });
            story.hook(Fact::Thinking { obstacle: None });
            assert_eq!(story.life.stage(), Stage::Working);
            story
        };
        let mut story = signalled();
        story
            .hook(Fact::TurnEnded { message: Some("Bye".into()), subagents: Vec::new() })
            .terminal(Status::Done { message: None });
        assert_eq!(
            (story.life.stage(), &*story.life.open_requests()[0].text),
            (after_the_turn, "Its own words")
        );
        assert_eq!(story.life.has_signalled_review(), stage == Stage::Review);
        assert_eq!(signalled().terminal(Status::Idle).life.stage(), Stage::Idle);
    }
}

#[test]
fn an_agent_that_lived_on_after_its_task_is_cut_off_like_any_other() {
    let (closed, lost) =
        (Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: true }, Fact::Exited { code: None });
    assert!(
        Story::working()
            .tell(Source::Process, closed.clone())
            .tell(Source::Process, lost.clone())
            .life
            .was_cut_off()
    );
    assert!(!Story::working().tell(Source::Process, lost).tell(Source::Process, closed).life.was_cut_off());
}

#[test]
fn a_turn_that_goes_quiet_and_then_shows_its_prompt_has_ended() {
    let mut story = Story::launched();
    story.tell(Source::Process, Fact::TaskStarted { task: "t-1".into() });
    for status in [Status::Busy { doing: None }, Status::Withdrawn, Status::Done { message: None }] {
        story.tell(Source::Screen, Fact::Status(status));
    }
    story.is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_turn_that_is_over_with_no_hook_was_interrupted() {
    assert!(Story::working().terminal(Status::Over).wait(2).is(Stage::Idle, &[]).life.is_interrupted());
    let ended = Fact::TurnEnded { message: None, subagents: Vec::new() };
    Story::working().terminal(Status::Over).hook(ended).wait(2).is(Stage::Review, &[REVIEW]);
}

#[test]
fn a_session_kept_after_its_task_can_be_paused() {
    let closed = Fact::TaskEnded { task: "t-1".into(), closed: true, is_current: true };
    let exited = Fact::Exited { code: Some(0) };
    let (mut paused, mut ended) = (Story::working(), Story::working());
    paused.hook(closed.clone()).hook(Fact::Paused).hook(exited.clone()).is(Stage::Paused, &[]);
    ended.hook(closed).hook(exited).hook(Fact::Paused).is(Stage::Complete, &[]);
}

#[test]
fn a_turn_that_ends_before_it_is_reported_as_running_still_finishes_its_task() {
    for is_receipt_first in [false, true] {
        let mut story = Story::launched();
        story.terminal(Status::Idle).tell(Source::Process, Fact::PromptTyped);
        if !is_receipt_first {
            story.terminal(Status::Done { message: None });
        }
        story.tell(Source::Transcript, Fact::TaskStarted { task: "t-1".into() });
        story.tell(Source::Transcript, Fact::PromptTaken).is(Stage::Working, &[]);
        if is_receipt_first {
            story.terminal(Status::Done { message: None });
        }
        story.wait(2).is(Stage::Review, &["review"]);
    }
}
