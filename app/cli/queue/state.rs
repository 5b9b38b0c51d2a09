//! What the queue shows, and what each key does. Nothing here waits.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bridgeview_api::choices::{Effect, READ_DELAY, written_answer};
use bridgeview_api::requests::{AnswerDecision, GetDiff, Resume, SendComments, SendPrompt, Snooze};
use bridgeview_api::wording::capitalized;
use bridgeview_api::{Command, Replied, Snapshot, Update};
use bridgeview_store::{AgentId, AgentRef, Answer, Decision};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::text::Line;

use super::pages::{self, CHOICE_KEYS, Item, Subject};
use super::text::Block;

const SNOOZE_SECONDS: u32 = 900;

#[derive(Clone, Debug, PartialEq)]
pub enum Job {
    Request(Box<Command>),
    ReadScreen(AgentId, u32),
}

#[derive(Default)]
pub struct Queue {
    pub snapshot: Snapshot,
    pub is_loaded: bool,
    /// Why each machine that cannot be reached cannot. This machine has no name.
    pub unreachable: BTreeMap<Option<String>, String>,
    pub lists_agents: bool,
    /// It stays on its subject, wherever a new entry moves that.
    selected: Option<Subject>,
    /// The pages that are open over the list, the one in sight last.
    pub pages: Vec<Page>,
    /// Shown until the next key.
    pub message: Option<String>,
    pub jobs: Vec<Job>,
    pub has_quit: bool,
}

pub struct Page {
    pub subject: Subject,
    /// What was last drawn, and the width that it was wrapped to.
    pub blocks: Vec<Block>,
    pub lines: Vec<Line<'static>>,
    pub width: usize,
    pub height: usize,
    pub scroll: usize,
    /// When it was first drawn as it is now.
    pub shown_at: Option<Instant>,
    pub has_shown_end: bool,
    /// The answers to the questions before the current one.
    pub answers: Vec<Vec<String>>,
    pub ticked: Vec<String>,
    pub text: String,
    pub mode: Mode,
}

#[derive(PartialEq)]
pub enum Mode {
    Reading,
    Writing,
    /// Enter sends this approval.
    Confirming(Box<Command>),
    Sending(Job),
}

impl Page {
    fn new(subject: Subject) -> Self {
        Self {
            subject,
            blocks: Vec::new(),
            lines: Vec::new(),
            width: 0,
            height: 0,
            scroll: 0,
            shown_at: None,
            has_shown_end: false,
            answers: Vec::new(),
            ticked: Vec::new(),
            text: String::new(),
            mode: Mode::Reading,
        }
    }

    pub fn remaining_read_delay(&self, now: Instant) -> Duration {
        READ_DELAY.saturating_sub(self.shown_at.map_or(Duration::ZERO, |since| now - since))
    }
}

impl Queue {
    pub fn items(&self) -> Vec<Item> {
        if self.lists_agents {
            pages::agent_items(&self.snapshot)
        } else {
            pages::decision_items(&self.snapshot)
        }
    }

    /// Returns the place of the selected entry, which is the first if the last one has gone.
    pub fn keep_selection(&mut self, items: &[Item]) -> usize {
        let place = items.iter().position(|item| Some(&item.subject) == self.selected.as_ref()).unwrap_or(0);
        self.selected = items.get(place).map(|item| item.subject.clone());
        place
    }

    /// How soon the open page starts to take answers, if it does not yet.
    pub fn until_answerable(&self, now: Instant) -> Option<Duration> {
        Some(self.pages.last()?.remaining_read_delay(now)).filter(|delay| !delay.is_zero())
    }

    pub fn handle_update(&mut self, host: Option<String>, update: Result<Update, String>) {
        if host.as_ref().is_some_and(|name| self.snapshot.host(name).is_none()) {
            return;
        }
        match update {
            Ok(update) => {
                self.is_loaded = true;
                self.unreachable.remove(&host);
                self.report_merge(&update);
                self.snapshot.merge(host.as_deref(), update);
                self.unreachable
                    .retain(|host, _| host.as_ref().is_none_or(|name| self.snapshot.host(name).is_some()));
            }
            Err(cause) => _ = self.unreachable.insert(host, cause),
        }
    }

    /// An approval is carried out after its reply.
    fn report_merge(&mut self, update: &Update) {
        let Update::Agent(agent) = update else { return };
        let was_completing = self.snapshot.agent(&agent.id).is_some_and(|before| before.is_completing());
        if let Some(ended) = agent.completion.as_ref().filter(|it| was_completing && !it.is_running()) {
            let failure = ended.failure.as_ref().map(|failure| format!("Not merged: {failure}"));
            self.message = failure.or(ended.outcome.clone()).map(|text| format!("{}: {text}", agent.name));
        }
    }

    pub fn handle_reply(&mut self, job: &Job, reply: Result<Replied, String>) {
        if let Job::Request(command) = job
            && let Command::GetDiff(request) = &**command
        {
            let changes = reply.map(|reply| {
                if let Replied::GetDiff(_, changes) = reply { changes } else { Default::default() }
            });
            if let Some(Subject::Changes(id, slot @ None)) =
                self.pages.last_mut().map(|page| &mut page.subject)
                && request.agent == AgentRef::from(&*id)
            {
                *slot = Some(changes);
            }
            return;
        }
        let is_awaited = self.pages.last().is_some_and(|page| page.mode == Mode::Sending(job.clone()));
        match &reply {
            Ok(_) if is_awaited => self.pages.clear(),
            // What was typed is still there, to be sent again.
            Err(_) if is_awaited => {
                self.pages.last_mut().into_iter().for_each(|page| page.mode = Mode::Reading)
            }
            _ => {}
        }
        self.message = Some(match reply {
            Ok(Replied::Complete(_, agent)) => {
                format!("Approved. The work of {} is being merged", agent.name)
            }
            Ok(_) => "Sent".into(),
            Err(cause) => capitalized(&cause),
        });
    }

    pub fn handle_screen(&mut self, job: &Job, screen: Result<String, String>) {
        if let Some(Subject::Screen(id, slot)) = self.pages.last_mut().map(|page| &mut page.subject)
            && matches!(job, Job::ReadScreen(agent, _) if agent == id)
        {
            *slot = Some(screen);
        }
    }

    pub fn handle_input(&mut self, event: Event, now: Instant) {
        let writing = self.pages.last_mut().filter(|page| page.mode == Mode::Writing);
        match (event, writing) {
            (Event::Paste(text), Some(page)) => page.text += &text.replace("\r\n", "\n").replace('\r', "\n"),
            (Event::Key(key), _) if key.kind == KeyEventKind::Press => {
                self.message = None;
                self.handle_key(key, now);
            }
            _ => {}
        }
    }

    fn handle_key(&mut self, KeyEvent { code, modifiers, .. }: KeyEvent, now: Instant) {
        if !(modifiers - KeyModifiers::SHIFT).is_empty() {
            self.has_quit |= modifiers == KeyModifiers::CONTROL && code == KeyCode::Char('c');
            return;
        }
        let Some(page) = self.pages.last_mut() else { return self.key_in_list(code) };
        let screenful = page.height.saturating_sub(1).max(1);
        match (&page.mode, code) {
            (_, KeyCode::Down) | (Mode::Reading, KeyCode::Char('j')) => page.scroll += 1,
            (_, KeyCode::Up) | (Mode::Reading, KeyCode::Char('k')) => {
                page.scroll = page.scroll.saturating_sub(1)
            }
            (_, KeyCode::PageDown) | (Mode::Reading, KeyCode::Char(' ')) => page.scroll += screenful,
            (_, KeyCode::PageUp) | (Mode::Reading, KeyCode::Char('b')) => {
                page.scroll = page.scroll.saturating_sub(screenful)
            }
            (Mode::Reading, KeyCode::Home | KeyCode::Char('g')) => page.scroll = 0,
            (Mode::Reading, KeyCode::End | KeyCode::Char('G')) => page.scroll = page.lines.len(),
            (Mode::Reading | Mode::Sending(_), KeyCode::Esc | KeyCode::Left | KeyCode::Char('q')) => {
                _ = self.pages.pop()
            }
            (Mode::Reading, KeyCode::Char('z')) => self.snooze(),
            (Mode::Reading, KeyCode::Char(key)) if let Some(digit) = CHOICE_KEYS.find(key) => {
                self.choose(digit as u8, now)
            }
            (Mode::Writing, KeyCode::Char(character)) => page.text.push(character),
            (Mode::Writing, KeyCode::Backspace) => _ = page.text.pop(),
            (Mode::Writing, KeyCode::Enter) => self.submit_text(now),
            (Mode::Confirming(approval), KeyCode::Enter) => {
                let approval = Clone::clone(&**approval);
                if self.require_reading(now) {
                    self.send(approval);
                }
            }
            (Mode::Writing, KeyCode::Esc) | (Mode::Confirming(_), _) => page.mode = Mode::Reading,
            _ => {}
        }
    }

    fn key_in_list(&mut self, code: KeyCode) {
        let items = self.items();
        let place = self.keep_selection(&items);
        let mut select =
            |place: usize| self.selected = items.get(place).or(items.last()).map(|item| item.subject.clone());
        match code {
            KeyCode::Down | KeyCode::Char('j') => select(place + 1),
            KeyCode::Up | KeyCode::Char('k') => select(place.saturating_sub(1)),
            KeyCode::Home | KeyCode::Char('g') => select(0),
            KeyCode::End | KeyCode::Char('G') => select(usize::MAX),
            KeyCode::Enter | KeyCode::Right => self.pages.extend(self.selected.clone().map(Page::new)),
            KeyCode::Tab | KeyCode::Char('a') => self.lists_agents = !self.lists_agents,
            KeyCode::Char('q') => self.has_quit = true,
            _ => {}
        }
    }

    fn decision(&self) -> Option<&Decision> {
        let Subject::Decision(id) = &self.pages.last()?.subject else { return None };
        self.snapshot.decisions.iter().find(|open| open.id == *id)
    }

    fn agent(&self) -> Option<AgentId> {
        match &self.pages.last()?.subject {
            Subject::Decision(_) => Some(self.decision()?.agent_id.clone()),
            Subject::Agent(id) | Subject::Changes(id, _) | Subject::Screen(id, _) => Some(id.clone()),
        }
    }

    /// Returns whether the page has been in sight, to its end and for long enough. If not, a message says so.
    fn require_reading(&mut self, now: Instant) -> bool {
        let Some(page) = self.pages.last() else { return false };
        let has_changed =
            page.blocks != pages::contents(&self.snapshot, &page.subject, page.answers.len()).all_blocks();
        let message = if has_changed || !page.remaining_read_delay(now).is_zero() {
            "That has only just appeared. Read it, then answer"
        } else if !page.has_shown_end {
            "There is more to read before you answer"
        } else {
            return true;
        };
        self.message = Some(message.into());
        false
    }

    fn choose(&mut self, digit: u8, now: Instant) {
        let Some((page, agent)) = self.pages.last().zip(self.agent()) else { return };
        let choices = pages::contents(&self.snapshot, &page.subject, page.answers.len()).choices;
        let Some(effect) =
            choices.into_iter().find(|choice| choice.digit == digit).map(|choice| choice.effect)
        else {
            return;
        };
        // A text field always opens, or the words typed next would be treated as keys.
        if !matches!(effect, Effect::Write | Effect::OpenDiff | Effect::OpenPane)
            && !self.require_reading(now)
        {
            return;
        }
        let Some(page) = self.pages.last_mut() else { return };
        match effect {
            Effect::Write => page.mode = Mode::Writing,
            Effect::Tick(label) => {
                if page.ticked.extract_if(.., |ticked| *ticked == label).count() == 0 {
                    page.ticked.push(label);
                }
            }
            Effect::Request(command) if matches!(*command, Command::Complete(_)) => {
                page.mode = Mode::Confirming(command)
            }
            Effect::Request(command) => self.send(*command),
            Effect::Send(answer) => self.answer(answer),
            Effect::Pick(label) => self.answer_question(Some(label)),
            Effect::Confirm => self.submit_text(now),
            Effect::Resume => self.send(Resume { agent: (&agent).into(), is_forced: false }),
            Effect::OpenDiff => {
                self.jobs.push(Job::Request(
                    Command::from(GetDiff { agent: (&agent).into(), since: None }).into(),
                ));
                self.pages.push(Page::new(Subject::Changes(agent, None)));
            }
            Effect::OpenPane => {
                self.jobs
                    .extend(self.snapshot.agent(&agent).map(|it| Job::ReadScreen(agent.clone(), it.launch)));
                self.pages.push(Page::new(Subject::Screen(agent, None)));
            }
            // No page offers these.
            Effect::QueueComments | Effect::Continue => {}
        }
    }

    fn submit_text(&mut self, now: Instant) {
        let Some(page) = self.pages.last() else { return };
        let text = Some(page.text.trim().to_owned()).filter(|text| !text.is_empty());
        match (&page.subject, text) {
            (Subject::Changes(id, _), note @ Some(_)) => self.send(SendComments { agent: id.into(), note }),
            (Subject::Agent(id), Some(text)) => self.send(SendPrompt { agent: id.into(), text }),
            (Subject::Decision(_), text) => match self.decision().cloned() {
                None => self.message = Some("Not sent: the decision has been closed".into()),
                Some(_) if !self.require_reading(now) => {}
                Some(decision) if !decision.questions.is_empty() => self.answer_question(text),
                Some(decision) => {
                    written_answer(&decision, text).into_iter().for_each(|answer| self.answer(answer))
                }
            },
            _ => {}
        }
    }

    fn answer_question(&mut self, last: Option<String>) {
        let questions = self.decision().map_or(0, |decision| decision.questions.len());
        let Some(page) = self.pages.last_mut() else { return };
        let chosen = Vec::from_iter(page.ticked.iter().cloned().chain(last));
        if chosen.is_empty() {
            self.message = Some("Choose at least one answer".into());
            return;
        }
        let answers = [page.answers.clone(), vec![chosen]].concat();
        if answers.len() < questions {
            *page = Page { answers, ..Page::new(page.subject.clone()) };
        } else {
            self.answer(Answer::Choose(answers));
        }
    }

    fn answer(&mut self, answer: Answer) {
        if let Some(decision) = self.decision().map(|decision| decision.id.clone()) {
            self.send(AnswerDecision { decision, answer });
        }
    }

    fn snooze(&mut self) {
        if let Some(decision) = self.decision() {
            let seconds = if decision.snoozed_until.is_some() { 0 } else { SNOOZE_SECONDS };
            self.send(Snooze { decision: decision.id.clone(), seconds });
        }
    }

    fn send(&mut self, command: impl Into<Command>) {
        let command = command.into();
        // It is not kept for later, because the user may no longer want it when the host returns.
        if let Some(host) =
            command.host().ok().flatten().filter(|host| self.unreachable.contains_key(&Some(host.clone())))
        {
            self.message = Some(format!("Not sent: {host} cannot be reached"));
            return;
        }
        let job = Job::Request(command.into());
        self.pages.last_mut().into_iter().for_each(|page| page.mode = Mode::Sending(job.clone()));
        self.jobs.push(job);
    }
}
