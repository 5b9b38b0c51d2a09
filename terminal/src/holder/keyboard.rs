//! Arbitrates between people's input and the prompt that is being typed automatically.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use crate::input::{Input, Motion, Phase};
use crate::protocol::{Condition, Typing};
use crate::screen::Modes;
use crate::status::State;

/// Some programs treat an Enter that closely follows a paste as a newline within it.
const AFTER_ECHO_DELAY: Duration = Duration::from_millis(250);
const NO_ECHO_DELAY: Duration = Duration::from_millis(1000);
/// People get the keyboard back after this long, even if the child never reads the text.
const TYPING_TIMEOUT: Duration = Duration::from_secs(20);

/// The bit of a mouse report that marks a move.
const MOUSE_MOTION: u8 = 32;

struct Operation {
    id: i64,
    steps: VecDeque<Vec<Input>>,
    expected: Condition,
    clears: Option<String>,
    text: String,
    steps_typed: usize,
    give_up_at: Instant,
    next_step: Instant,
    echoed: bool,
    held: Vec<Input>,
}

pub enum Step {
    Type(Vec<Input>),
    /// The operation is over; `held` is what people typed meanwhile.
    Finish {
        id: i64,
        text: String,
        submit: bool,
        held: Vec<Input>,
    },
}

#[derive(Default)]
pub struct Keyboard {
    pub disturbances: u64,
    pub last_input: Option<Instant>,
    /// The length of the line that a person is typing, estimated from their keys.
    line_length: usize,
    last_character: char,
    begun: HashSet<i64>,
    operation: Option<Operation>,
}

/// Whether the input is intentional, unlike a focus change or a mouse move.
pub fn is_deliberate(input: &Input) -> bool {
    match input {
        Input::Focus(_) => false,
        Input::Key(press) => press.phase != Phase::Release,
        Input::Mouse(mouse) => mouse.motion == Motion::Press,
        Input::Bytes(bytes) => {
            !String::from_utf8_lossy(bytes).split('\x1b').enumerate().all(|(index, part)| {
                let button =
                    part.strip_prefix("[<").and_then(|report| report.split(';').next()?.parse::<u8>().ok());
                if index == 0 {
                    part.is_empty()
                } else {
                    matches!(part, "[I" | "[O") || button.is_some_and(|button| button & MOUSE_MOTION != 0)
                }
            })
        }
        Input::Text(_) | Input::Paste(_) => true,
    }
}

impl Keyboard {
    /// Returns whether a person has an unfinished line. It also forgets input that turned out not to be a
    /// line.
    pub fn check_line(&mut self, cursor_row: impl Fn() -> String) -> bool {
        // A single key that does not appear on the cursor's row has answered a menu.
        if self.line_length == 1
            && !self.last_character.is_control()
            && self.last_input.is_some_and(|at| at.elapsed() > AFTER_ECHO_DELAY)
            && !cursor_row().contains(self.last_character)
        {
            self.line_length = 0;
        }
        self.line_length > 0
    }

    /// Returns a person's input if it may go to the child now.
    pub fn admit(&mut self, input: Input) -> Option<Input> {
        if let Some(operation) = &mut self.operation {
            operation.held.push(input);
            return None;
        }
        if is_deliberate(&input) {
            self.disturbances += 1;
            self.last_input = Some(Instant::now());
            self.track_line(&input);
        }
        Some(input)
    }

    fn track_line(&mut self, input: &Input) {
        let bytes = input.encode(Modes::empty());
        match bytes.as_slice() {
            // A paste may be bracketed, and Up recalls an earlier line.
            _ if matches!(input, Input::Paste(_)) => self.line_length += bytes.len().max(2),
            b"\x1b[A" | b"\x1bOA" | [0x1b, b'[', b'2', b'0', b'0', b'~', ..] => {
                self.line_length += bytes.len()
            }
            [0x1b, ..] => {}
            text => {
                for character in String::from_utf8_lossy(text).chars() {
                    self.last_character = character;
                    self.line_length = match character {
                        '\r' | '\n' | '\x03' | '\x15' => 0,
                        '\x7f' | '\x08' => self.line_length.saturating_sub(1),
                        _ => self.line_length + usize::from(!character.is_control()),
                    };
                }
            }
        }
    }

    /// Returns whether this typing has begun, now or before.
    pub fn begin(&mut self, typing: Typing, now: Condition) -> bool {
        if self.operation.is_none() && typing.expect == now && self.begun.insert(typing.id) {
            let pasted = typing.steps.iter().flatten().filter_map(|input| match input {
                Input::Paste(text) => Some(text.as_str()),
                _ => None,
            });
            self.operation = Some(Operation {
                id: typing.id,
                text: pasted.collect(),
                steps: typing.steps.into(),
                expected: now,
                clears: typing.clears,
                steps_typed: 0,
                give_up_at: Instant::now() + TYPING_TIMEOUT,
                next_step: Instant::now(),
                echoed: true,
                held: Vec::new(),
            });
        }
        self.begun.contains(&typing.id)
    }

    /// Output means that the child has seen the step, although it may still be reading a long one.
    pub fn saw_output(&mut self, backlog: usize) {
        if let Some(operation) = self.operation.as_mut().filter(|operation| !operation.echoed) {
            operation.echoed = backlog == 0;
            operation.next_step = Instant::now() + AFTER_ECHO_DELAY;
        }
    }

    /// Cancels the typing in progress, and invalidates any that was requested on an earlier `Condition`.
    pub fn cancel_typing(&mut self) {
        self.disturbances += 1;
        self.operation
            .iter_mut()
            .for_each(|operation| operation.give_up_at = operation.next_step.min(Instant::now()));
    }

    pub fn cancel_typing_by_id(&mut self, id: i64) {
        self.begun.insert(id);
        if self.operation.as_ref().is_some_and(|operation| operation.id == id) {
            self.cancel_typing();
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.operation.as_ref().map(|operation| operation.next_step)
    }

    pub fn next_step(
        &mut self,
        condition: Condition,
        backlog: usize,
        cursor_row: impl Fn() -> String,
    ) -> Option<Step> {
        let now = Instant::now();
        let operation = self.operation.as_mut().filter(|operation| operation.next_step <= now)?;
        // A program that was already ready may first report idle while the prompt is being typed.
        let unchanged = [operation.expected.state, Some(State::Idle)].contains(&condition.state)
            && condition.foreground == operation.expected.foreground;
        let remains = operation.steps_typed == 1
            && operation.clears.as_ref().is_some_and(|text| cursor_row().contains(text));
        let safe = unchanged && !remains && now < operation.give_up_at;
        operation.next_step = now + NO_ECHO_DELAY;
        operation.echoed = false;
        if safe && backlog > 0 {
            return None;
        }
        if safe && let Some(step) = operation.steps.pop_front() {
            operation.steps_typed += 1;
            return Some(Step::Type(step));
        }
        let Operation { id, text, held, .. } = self.operation.take()?;
        // Text that was typed but not submitted counts as an unfinished line.
        self.line_length += if safe { 0 } else { 2 };
        Some(Step::Finish { id, text, submit: safe, held })
    }
}
