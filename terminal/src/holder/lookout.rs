//! What can be told of a program that reports nothing: its title, last lines, bell and output.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use crate::emulator::Emulator;

/// Older text is prose that has scrolled past, and says nothing of now.
const LINES_IN_SIGHT: usize = 12;
/// Enough characters to find a prompt on screen, and few enough to fit in its first row.
const PROMPT_START: usize = 20;
const LOOK_DELAY: Duration = Duration::from_millis(200);
/// Output this soon after a key or a resize only answers it.
const ECHO: Duration = Duration::from_millis(400);
/// Unprompted output is a flow once it has gone on this long, and until it has paused this long.
const FLOW: Duration = Duration::from_millis(1200);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pattern {
    pub name: String,
    pub regex: String,
    pub in_title: bool,
    /// A prompt gets no Enter while it matches.
    pub is_dialog: bool,
    /// None for a pattern that says nothing about a turn.
    pub shows: Option<Shows>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Shows {
    Readiness,
    Work,
}

impl Pattern {
    pub fn compile(regex: &str) -> Result<Regex, regex::Error> {
        RegexBuilder::new(regex).multi_line(true).build()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watchlist {
    pub patterns: Vec<Pattern>,
    pub follows_output: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sight {
    /// By the pattern's name, the line where it matches.
    pub matches: BTreeMap<String, String>,
    pub is_flowing: bool,
    /// The bell was the program's last word, and nobody has typed since.
    pub has_rung: bool,
    /// Only its title has said that it is ready, which it may also say above a start-up dialog.
    pub is_starting: bool,
    /// Since the last sight, it has shown that it took the prompt that was typed.
    pub has_taken_prompt: bool,
}

/// A line that has been entered, until the program shows that it has taken it.
struct Submission {
    /// How the prompt starts. None for a line that a person typed.
    prompt_start: Option<String>,
    /// For each pattern, the fewest matches that it has had since.
    fewest_matches: Vec<usize>,
}

#[derive(Default)]
pub struct Lookout {
    patterns: Vec<(Pattern, Regex)>,
    follows_output: bool,
    sight: Sight,
    look_at: Option<Instant>,
    echo_until: Option<Instant>,
    was_entered: bool,
    is_flowing: bool,
    has_started: bool,
    submission: Option<Submission>,
    rang_at: Option<Instant>,
    /// When the last stretch of output began and ended.
    output: Option<(Instant, Instant)>,
}

impl Lookout {
    pub fn watch(&mut self, Watchlist { patterns, follows_output }: Watchlist) {
        let compiled = |pattern: Pattern| Pattern::compile(&pattern.regex).ok().map(|regex| (pattern, regex));
        (self.patterns, self.follows_output) =
            (patterns.into_iter().filter_map(compiled).collect(), follows_output);
        self.look_at = Some(Instant::now());
        if self.submission.as_ref().is_some_and(|it| it.fewest_matches.len() != self.patterns.len()) {
            self.submission = None;
        }
    }

    /// Enter is about to be pressed, after this prompt or after a person's line.
    pub fn expect_receipt(&mut self, prompt: Option<&str>, emulator: &Emulator) {
        let first_line = |prompt: &str| prompt.trim_start().lines().next().unwrap_or_default().to_owned();
        let prompt_start =
            prompt.map(|prompt| first_line(prompt).chars().take(PROMPT_START).collect::<String>());
        // A person's second Enter may be what submits our prompt.
        if prompt.is_some() || self.submission.is_none() {
            let fewest_matches = self.count_matches(emulator, prompt_start.as_deref());
            self.submission = Some(Submission { prompt_start, fewest_matches });
        }
    }

    pub fn saw_input(&mut self, is_enter: bool, now: Instant) {
        (self.was_entered, self.echo_until) = (is_enter, (!is_enter).then(|| now + ECHO));
        // An input box that a person has emptied looks like one whose prompt was taken.
        self.submission.take_if(|_| !is_enter);
        if self.rang_at.take().is_some() {
            self.look_at = Some(now);
        }
    }

    pub fn expect_redraw(&mut self, now: Instant) {
        self.echo_until = Some(now + ECHO);
    }

    fn is_echo(&self, now: Instant) -> bool {
        self.echo_until.is_some_and(|until| now < until)
    }

    pub fn saw_output(&mut self, now: Instant) {
        let stretch = self.output.filter(|(_, last)| now < *last + FLOW && !self.is_echo(now));
        let start = stretch.map_or(now, |(start, _)| start);
        self.output = Some((start, now));
        if self.follows_output {
            self.is_flowing |= std::mem::take(&mut self.was_entered) || start + FLOW <= now;
            self.rang_at.take_if(|at| *at + FLOW <= now && start + FLOW <= now);
        }
        if self.follows_output || !self.patterns.is_empty() {
            self.look_at.get_or_insert(now + LOOK_DELAY);
        }
    }

    pub fn saw_bell(&mut self, now: Instant) {
        if self.follows_output && !self.is_echo(now) {
            self.rang_at = Some(now);
        }
    }

    pub fn last_output(&self) -> Option<Instant> {
        self.output.map(|(_, last)| last)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.look_at.or(self.last_output().filter(|_| self.is_flowing).map(|last| last + FLOW))
    }

    fn last_lines(&self, emulator: &Emulator) -> Vec<String> {
        let rows = (0..emulator.size().rows.into()).rev().filter(|_| !self.patterns.is_empty());
        let lines = rows.map(|line| emulator.row(line).text().trim_end().to_owned());
        let mut lines: Vec<_> = lines.filter(|line| !line.is_empty()).take(LINES_IN_SIGHT).collect();
        lines.reverse();
        lines
    }

    /// For each pattern, its matches in the title, or on screen after the prompt's own first line.
    fn count_matches(&self, emulator: &Emulator, prompt_start: Option<&str>) -> Vec<usize> {
        let lines = self.last_lines(emulator);
        let echo =
            prompt_start.and_then(|start| lines.iter().rposition(|line| line.contains(start.trim_end())));
        let (screen, title) = (lines[echo.map_or(0, |line| line + 1)..].join("\n"), emulator.head(0).title);
        let count = |(pattern, regex): &(Pattern, Regex)| {
            regex.find_iter(if pattern.in_title { &title } else { &screen }).count()
        };
        self.patterns.iter().map(count).collect()
    }

    /// Returns the submission once a sign of a turn, or of its end, has appeared, or the idle title has gone.
    fn check_submission(&mut self, emulator: &Emulator) -> Option<Submission> {
        let counts = self.count_matches(emulator, self.submission.as_ref()?.prompt_start.as_deref());
        let mut is_taken = false;
        let fewest_matches = &mut self.submission.as_mut()?.fewest_matches;
        for (((pattern, _), fewest), count) in self.patterns.iter().zip(fewest_matches).zip(counts) {
            let is_idle_title = pattern.in_title && pattern.shows == Some(Shows::Readiness);
            is_taken |= (pattern.shows.is_some() && count > *fewest) || (is_idle_title && count < *fewest);
            *fewest = count.min(*fewest);
        }
        self.submission.take_if(|_| is_taken)
    }

    fn matches(&self, emulator: &Emulator) -> impl Iterator<Item = (&Pattern, String)> {
        let (screen, title) = (self.last_lines(emulator).join("\n"), emulator.head(0).title);
        self.patterns.iter().filter_map(move |(pattern, regex)| {
            let text = if pattern.in_title { &title } else { &screen };
            let start = text[..regex.find_iter(text).last()?.start()].rfind('\n').map_or(0, |end| end + 1);
            Some((pattern, text[start..].lines().next().unwrap_or_default().trim().to_owned()))
        })
    }

    pub fn sees_dialog(&self, emulator: &Emulator) -> bool {
        self.matches(emulator).any(|(pattern, _)| pattern.is_dialog)
    }

    /// The sight, if it has changed in more than its wording.
    pub fn look(&mut self, emulator: &Emulator, now: Instant) -> Option<Sight> {
        self.look_at = None;
        self.is_flowing &= self.last_output().is_some_and(|last| now < last + FLOW);
        let matches = self.matches(emulator).map(|(pattern, line)| (pattern.name.clone(), line)).collect();
        let taken = self.check_submission(emulator);
        let shows_readiness = |pattern: &Pattern, in_title: bool| {
            pattern.shows == Some(Shows::Readiness) && pattern.in_title == in_title
        };
        let has_idle_title = self.matches(emulator).any(|(pattern, _)| shows_readiness(pattern, true));
        let has_idle_screen = self.matches(emulator).any(|(pattern, _)| shows_readiness(pattern, false));
        // A person's line that has taken the idle title away has started a turn.
        let had_idle_title = self.patterns.iter().any(|(pattern, _)| {
            shows_readiness(pattern, true) && self.sight.matches.contains_key(&pattern.name)
        });
        self.has_started |= has_idle_screen || (taken.is_some() && had_idle_title && !has_idle_title);
        let sight = Sight {
            matches,
            is_flowing: self.is_flowing,
            has_rung: self.rang_at.is_some(),
            is_starting: !self.has_started
                && self.patterns.iter().any(|(pattern, _)| shows_readiness(pattern, true)),
            has_taken_prompt: taken.is_some_and(|taken| taken.prompt_start.is_some()),
        };
        let last = std::mem::replace(&mut self.sight, sight.clone());
        let is_same = last.matches.keys().eq(sight.matches.keys())
            && (last.is_flowing, last.has_rung) == (sight.is_flowing, sight.has_rung)
            && last.is_starting == sight.is_starting
            && !sight.has_taken_prompt;
        (!is_same).then_some(sight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::screen::{Palette, Size};

    fn watching(regex: &str) -> (Lookout, Emulator, impl Fn(u64) -> Instant + use<>) {
        let (mut lookout, start) = (Lookout::default(), Instant::now());
        let pattern = Pattern { name: "it".into(), regex: regex.into(), ..Pattern::default() };
        lookout.watch(Watchlist { patterns: vec![pattern], follows_output: true });
        let emulator = Emulator::new(Size::new(20, 30), 0, Palette::default());
        (lookout, emulator, move |millis| start + Duration::from_millis(millis))
    }

    #[test]
    fn echo_is_no_flow_and_output_after_enter_is_until_it_pauses() {
        let (mut lookout, emulator, at) = watching("never");
        for millis in (0..5000).step_by(250) {
            lookout.saw_input(false, at(millis));
            lookout.saw_output(at(millis + 5));
            lookout.saw_bell(at(millis + 5));
            assert_eq!(lookout.look(&emulator, at(millis + 200)), None);
        }
        lookout.saw_input(true, at(5000));
        lookout.saw_output(at(5005));
        assert!(lookout.look(&emulator, at(5205)).unwrap().is_flowing);
        assert_eq!(lookout.deadline(), Some(at(6205)));
        assert_eq!(lookout.look(&emulator, at(6205)), Some(Sight::default()));
        assert_eq!(lookout.deadline(), None);
    }

    #[test]
    fn only_the_last_lines_match_and_a_new_wording_is_no_news() {
        let (mut lookout, mut emulator, at) = watching(r"busy \d$");
        emulator.advance(b"one\r\n  so busy 1   ");
        assert_eq!(lookout.look(&emulator, at(0)).unwrap().matches["it"], "so busy 1");
        emulator.advance(b"\r  so busy 2");
        assert_eq!(lookout.look(&emulator, at(1)), None);
        emulator.advance("\r\nmore".repeat(LINES_IN_SIGHT).as_bytes());
        assert_eq!(lookout.look(&emulator, at(2)), Some(Sight::default()));
    }
}
