//! The agent's open requests. The pane shows the first of them, the queue has all, and the first answer wins.

use bridgeview_store::text::as_command;
use bridgeview_store::{Answer, DecisionKind};
use serde_json::Value;

use super::events::Input;
use super::{Client, Phase, Queued};
use crate::acp::calls::ToolCall;
use crate::acp::log::Line;
use crate::acp::pane::Style;
use crate::acp::requests::{Request, typed_choice};
use crate::bridge::{Event, RequestDetails, WaitingHook};

pub struct OpenRequest {
    request: Request,
    /// The answers that have been typed for its questions so far.
    typed: Vec<Vec<String>>,
    /// Dropping this takes the request out of the queue.
    _hook: Option<WaitingHook>,
}

impl OpenRequest {
    pub fn hint(&self) -> &'static str {
        match self.request.shown.questions.get(self.typed.len()) {
            Some(question) if question.options.is_empty() => "Type an answer, or answer in the queue",
            Some(question) if question.multiple => "Type one or more numbers, or answer in the queue",
            Some(question) if !question.options_only => "Type a number or an answer, or answer in the queue",
            _ => "Type a number, or answer in the queue",
        }
    }

    fn text(&self) -> String {
        let RequestDetails { kind, title, text, questions, .. } = &self.request.shown;
        let Some(question) = questions.get(self.typed.len()) else {
            let answers = self
                .request
                .numbered_answers()
                .into_iter()
                .map(|(number, label, _)| format!("\n{number}. {label}"));
            let is_plan = *kind == Some(DecisionKind::Plan);
            let title =
                title.as_deref().unwrap_or(if is_plan { "Approve this plan?" } else { "Allow this?" });
            return format!("{title}\n{}\n{}", as_command(text), String::from_iter(answers));
        };
        let option = |(index, label): (usize, &String)| match question
            .descriptions
            .get(index)
            .filter(|it| !it.is_empty())
        {
            Some(description) => format!("\n{}. {label}: {description}", index + 1),
            None => format!("\n{}. {label}", index + 1),
        };
        format!("{}{}", question.text, String::from_iter(question.options.iter().enumerate().map(option)))
    }
}

impl Client {
    pub(super) fn ask_permission(&mut self, id: Value, params: &Value) {
        let call = match &mut self.session {
            Some(session) => session.call_for_request(&params["toolCall"], &mut self.out),
            None => ToolCall::default(),
        };
        self.open_request(Request::permission(id, params, &call, &self.settings.label));
    }

    pub(super) fn ask_form(&mut self, id: Value, params: &str) {
        match Request::form(id.clone(), params, self.settings.takes_free_text) {
            Some(request) => self.open_request(request),
            None => {
                self.out
                    .pane
                    .say(Style::Error, "The agent asked for a secret, or to open a link. That was declined.");
                self.connection.respond(&id, serde_json::json!({ "action": "decline" }));
            }
        }
    }

    fn open_request(&mut self, request: Request) {
        if self.phase == Phase::Cancelling {
            return self.connection.respond(&request.id, request.cancellation());
        }
        let sender = self.sender.clone();
        let id = request.id.clone();
        let hook = self.out.hook.ask(&Event::Request(request.shown.clone()), move |output| {
            _ = sender.send(Input::Answer(id, output))
        });
        self.requests.push_back(OpenRequest { request, typed: Vec::new(), _hook: hook });
        if self.requests.len() == 1 {
            self.show_first_request();
        }
    }

    fn show_first_request(&mut self) {
        if let Some(open) = self.requests.front() {
            self.session.iter_mut().for_each(|session| session.end_reply(&mut self.out));
            self.out.pane.say(Style::Request, &open.text());
        }
    }

    /// A hook that has ended with no answer leaves the request to the pane.
    pub(super) fn take_answer(&mut self, id: &Value, output: &str) {
        let index = self.requests.iter().position(|open| open.request.id == *id);
        if let Some((index, answer)) = index.zip(serde_json::from_str(output).ok()) {
            if index == 0 {
                self.drop_typed_number();
            }
            self.answer(index, answer);
        }
    }

    /// A number that was typed for a request which has gone must not answer the next one.
    fn drop_typed_number(&mut self) {
        let input = &mut self.out.pane.input;
        if input.value().chars().all(|character| character.is_ascii_digit() || ", ".contains(character)) {
            input.reset();
        }
    }

    /// A line that is no answer stays in the input, since it may be a draft that the request has interrupted.
    pub(super) fn take_typed_answer(&mut self, line: &str) {
        let Some(open) = self.requests.front_mut() else { return };
        let answer = match open.request.shown.questions.get(open.typed.len()) {
            Some(question) => typed_choice(question, line).map(|chosen| {
                open.typed.push(chosen);
                (open.typed.len() == open.request.shown.questions.len())
                    .then(|| Answer::Choose(open.typed.clone()))
            }),
            None => {
                let (number, reason) = line
                    .split_once(' ')
                    .map_or((line, None), |(number, rest)| (number, Some(rest.trim().into())));
                match open
                    .request
                    .numbered_answers()
                    .into_iter()
                    .find(|(other, ..)| other.to_string() == number)
                {
                    Some((_, _, Answer::Deny { .. })) => Ok(Some(Answer::Deny { reason })),
                    Some((_, _, answer)) if reason.is_none() => Ok(Some(answer)),
                    _ => Err("type only its number; Ctrl+U clears the line".into()),
                }
            }
        };
        match answer {
            Ok(answer) => {
                self.out.pane.input.reset();
                match answer {
                    Some(answer) => self.answer(0, answer),
                    None => self.show_first_request(),
                }
            }
            Err(cause) => self.out.pane.say(Style::Output, &format!("That is no answer: {cause}")),
        }
    }

    fn answer(&mut self, index: usize, answer: Answer) {
        let Some(OpenRequest { request, .. }) = self.requests.remove(index) else { return };
        self.connection.respond(&request.id, request.response(&answer));
        let shown = &request.shown;
        let is_denied = matches!(answer, Answer::Deny { .. });
        if let Some(session) = &mut self.session {
            let asked =
                Vec::from_iter(shown.questions.iter().map(|question| question.text.as_str())).join("\n");
            let text = match shown.kind {
                Some(DecisionKind::Plan) => format!("The plan was {}:\n\n{}", answer.summary(), shown.text),
                _ if asked.is_empty() => format!("The request was {}:\n{}", answer.summary(), shown.text),
                _ => format!("{asked}\nAnswer: {}", answer.summary()),
            };
            // The pane shows only its first request, so another one's text is still to be printed.
            if index == 0 {
                self.out.pane.say(Style::Output, &format!("→ {}", answer.summary()));
                session.keep(&Line::Note { text }, &mut self.out);
            } else {
                session.record(Line::Note { text }, &mut self.out);
            }
            if shown.kind == Some(DecisionKind::Plan) && !is_denied {
                session.keep(&Line::ApprovedPlan { text: shown.text.clone() }, &mut self.out);
            }
        }
        if let Answer::Deny { reason: Some(reason) } = &answer {
            let prompt = request.prompt_for_denial(reason);
            if self.phase == Phase::Working {
                // Most agents would go on without the reason, and might try another way.
                self.interrupt();
                self.follow_up = Some(prompt);
            } else {
                self.queued.push_front(Queued::Ordered(prompt));
            }
        }
        self.show_first_request();
    }

    /// Ends the requests that the agent no longer waits for.
    pub(super) fn withdraw(&mut self, is_over: impl Fn(&Request) -> bool) {
        let is_first_over = self.requests.front().is_some_and(|open| is_over(&open.request));
        for open in self.requests.iter().filter(|open| is_over(&open.request)) {
            self.connection.respond(&open.request.id, open.request.cancellation());
        }
        self.requests.retain(|open| !is_over(&open.request));
        if is_first_over {
            self.drop_typed_number();
            self.out.pane.say(Style::Output, "→ withdrawn");
            self.show_first_request();
        }
    }

    pub(super) fn cancel_requests(&mut self) {
        self.withdraw(|_| true);
    }
}
