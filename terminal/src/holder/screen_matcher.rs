//! Infers the state of a program that reports none from its title, last lines, bell and output.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::emulator::Emulator;
use crate::view::Lines;
use crate::watchlist::{Pattern, Shows, Watchlist};

/// Earlier lines are old output, which says nothing about the current state.
const MAX_MATCHED_LINES: usize = 12;
/// Enough characters to find a prompt on screen, and few enough to fit in its first row.
const PROMPT_START_CHARS: usize = 20;
const MATCH_DELAY: Duration = Duration::from_millis(200);
/// Output this soon after a key or a resize is treated as an echo or a redraw.
const ECHO_TIMEOUT: Duration = Duration::from_millis(400);
/// Unprompted output counts as flowing once it has lasted this long, until it pauses for this long.
const FLOW_DELAY: Duration = Duration::from_millis(1200);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScreenMatches {
    /// Maps the name of each matching pattern to the line that it matches.
    pub matches: BTreeMap<String, String>,
    pub is_flowing: bool,
    /// The program's output ended with a bell, and nobody has typed since.
    pub has_rung: bool,
    /// Only the title has shown readiness so far, and it may also do so during a start-up dialog.
    pub is_starting: bool,
    /// Since the last check, the program has shown that it accepted the typed prompt.
    pub has_taken_prompt: bool,
}

/// A line that has been entered, tracked until the program shows that it accepted it.
struct Submission {
    /// The start of the prompt. None for a line that a person typed.
    prompt_start: Option<String>,
    /// For each pattern, its lowest match count since the line was entered.
    fewest_matches: Vec<usize>,
}

#[derive(Default)]
pub struct ScreenMatcher {
    patterns: Vec<(Pattern, Regex)>,
    follows_output: bool,
    last_matches: ScreenMatches,
    check_at: Option<Instant>,
    echo_until: Option<Instant>,
    was_entered: bool,
    is_flowing: bool,
    has_started: bool,
    submission: Option<Submission>,
    rang_at: Option<Instant>,
    /// When the last burst of output began and ended.
    output: Option<(Instant, Instant)>,
}

impl ScreenMatcher {
    pub fn watch(&mut self, Watchlist { patterns, follows_output }: Watchlist) {
        let compiled = |pattern: Pattern| Pattern::compile(&pattern.regex).ok().map(|regex| (pattern, regex));
        self.patterns = patterns.into_iter().filter_map(compiled).collect();
        self.follows_output = follows_output;
        self.check_at = Some(Instant::now());
        if self.submission.as_ref().is_some_and(|it| it.fewest_matches.len() != self.patterns.len()) {
            self.submission = None;
        }
    }

    /// Call this just before Enter is pressed. `prompt` is None for a line that a person typed.
    pub fn expect_receipt(&mut self, prompt: Option<&str>, emulator: &Emulator) {
        let first_line = |prompt: &str| prompt.trim_start().lines().next().unwrap_or_default().to_owned();
        let prompt_start =
            prompt.map(|prompt| first_line(prompt).chars().take(PROMPT_START_CHARS).collect::<String>());
        // A person's second Enter may be what submits our prompt.
        if prompt.is_some() || self.submission.is_none() {
            let fewest_matches = self.count_matches(emulator, prompt_start.as_deref());
            self.submission = Some(Submission { prompt_start, fewest_matches });
        }
    }

    pub fn saw_input(&mut self, is_enter: bool, now: Instant) {
        self.was_entered = is_enter;
        self.echo_until = (!is_enter).then(|| now + ECHO_TIMEOUT);
        // An input box that a person has emptied looks like one whose prompt was accepted, so stop tracking
        // it.
        self.submission.take_if(|_| !is_enter);
        if self.rang_at.take().is_some() {
            self.check_at = Some(now);
        }
    }

    pub fn expect_redraw(&mut self, now: Instant) {
        self.echo_until = Some(now + ECHO_TIMEOUT);
    }

    fn is_echo(&self, now: Instant) -> bool {
        self.echo_until.is_some_and(|until| now < until)
    }

    pub fn saw_output(&mut self, now: Instant) {
        let burst = self.output.filter(|(_, last)| now < *last + FLOW_DELAY && !self.is_echo(now));
        let start = burst.map_or(now, |(start, _)| start);
        self.output = Some((start, now));
        if self.follows_output {
            self.is_flowing |= std::mem::take(&mut self.was_entered) || start + FLOW_DELAY <= now;
            self.rang_at.take_if(|at| *at + FLOW_DELAY <= now && start + FLOW_DELAY <= now);
        }
        if self.follows_output || !self.patterns.is_empty() {
            self.check_at.get_or_insert(now + MATCH_DELAY);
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
        self.check_at.or(self.last_output().filter(|_| self.is_flowing).map(|last| last + FLOW_DELAY))
    }

    fn last_lines(&self, emulator: &Emulator) -> Vec<String> {
        let rows = (0..emulator.size().rows.into()).rev().filter(|_| !self.patterns.is_empty());
        let lines = rows.map(|line| emulator.row(line).text().trim_end().to_owned());
        let mut lines: Vec<_> = lines.filter(|line| !line.is_empty()).take(MAX_MATCHED_LINES).collect();
        lines.reverse();
        lines
    }

    /// Counts each pattern's matches in the title, or on screen after the prompt's own first line.
    fn count_matches(&self, emulator: &Emulator, prompt_start: Option<&str>) -> Vec<usize> {
        let lines = self.last_lines(emulator);
        let echo =
            prompt_start.and_then(|start| lines.iter().rposition(|line| line.contains(start.trim_end())));
        let screen = lines[echo.map_or(0, |line| line + 1)..].join("\n");
        let title = emulator.head(0).title;
        let count = |(pattern, regex): &(Pattern, Regex)| {
            regex.find_iter(if pattern.in_title { &title } else { &screen }).count()
        };
        self.patterns.iter().map(count).collect()
    }

    /// Returns the submission once a new sign of work or readiness has appeared, or the idle title has gone.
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
        let screen = self.last_lines(emulator).join("\n");
        let title = emulator.head(0).title;
        self.patterns.iter().filter_map(move |(pattern, regex)| {
            let text = if pattern.in_title { &title } else { &screen };
            let start = text[..regex.find_iter(text).last()?.start()].rfind('\n').map_or(0, |end| end + 1);
            Some((pattern, text[start..].lines().next().unwrap_or_default().trim().to_owned()))
        })
    }

    pub fn sees_dialog(&self, emulator: &Emulator) -> bool {
        self.matches(emulator).any(|(pattern, _)| pattern.is_dialog)
    }

    /// Returns the current matches if more than the text of the matched lines has changed.
    pub fn check(&mut self, emulator: &Emulator, now: Instant) -> Option<ScreenMatches> {
        self.check_at = None;
        self.is_flowing &= self.last_output().is_some_and(|last| now < last + FLOW_DELAY);
        let matches = self.matches(emulator).map(|(pattern, line)| (pattern.name.clone(), line)).collect();
        let taken = self.check_submission(emulator);
        let shows_readiness = |pattern: &Pattern, in_title: bool| {
            pattern.shows == Some(Shows::Readiness) && pattern.in_title == in_title
        };
        let has_idle_title = self.matches(emulator).any(|(pattern, _)| shows_readiness(pattern, true));
        let has_idle_screen = self.matches(emulator).any(|(pattern, _)| shows_readiness(pattern, false));
        // If a person's line made the idle title disappear, it started a turn.
        let had_idle_title = self.patterns.iter().any(|(pattern, _)| {
            shows_readiness(pattern, true) && self.last_matches.matches.contains_key(&pattern.name)
        });
        self.has_started |= has_idle_screen || (taken.is_some() && had_idle_title && !has_idle_title);
        let current = ScreenMatches {
            matches,
            is_flowing: self.is_flowing,
            has_rung: self.rang_at.is_some(),
            is_starting: !self.has_started
                && self.patterns.iter().any(|(pattern, _)| shows_readiness(pattern, true)),
            has_taken_prompt: taken.is_some_and(|taken| taken.prompt_start.is_some()),
        };
        let last = std::mem::replace(&mut self.last_matches, current.clone());
        let is_same = last.matches.keys().eq(current.matches.keys())
            && (last.is_flowing, last.has_rung) == (current.is_flowing, current.has_rung)
            && last.is_starting == current.is_starting
            && !current.has_taken_prompt;
        (!is_same).then_some(current)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::screen::{Palette, Size};

    fn watching(regex: &str) -> (ScreenMatcher, Emulator, impl Fn(u64) -> Instant + use<>) {
        let mut screen_matcher = ScreenMatcher::default();
        let start = Instant::now();
        let pattern = Pattern { name: "it".into(), regex: regex.into(), ..Pattern::default() };
        screen_matcher.watch(Watchlist { patterns: vec![pattern], follows_output: true });
        let emulator = Emulator::new(Size::new(20, 30), 0, Palette::default());
        (screen_matcher, emulator, move |millis| start + Duration::from_millis(millis))
    }

    #[test]
    fn echo_does_not_count_as_flowing_and_output_after_enter_does_until_it_pauses() {
        let (mut screen_matcher, emulator, at) = watching("never");
        for millis in (0..5000).step_by(250) {
            screen_matcher.saw_input(false, at(millis));
            screen_matcher.saw_output(at(millis + 5));
            screen_matcher.saw_bell(at(millis + 5));
            assert_eq!(screen_matcher.check(&emulator, at(millis + 200)), None);
        }
        screen_matcher.saw_input(true, at(5000));
        screen_matcher.saw_output(at(5005));
        assert!(screen_matcher.check(&emulator, at(5205)).unwrap().is_flowing);
        assert_eq!(screen_matcher.deadline(), Some(at(6205)));
        assert_eq!(screen_matcher.check(&emulator, at(6205)), Some(ScreenMatches::default()));
        assert_eq!(screen_matcher.deadline(), None);
    }

    #[test]
    fn only_the_last_lines_match_and_a_change_of_text_alone_is_not_reported() {
        let (mut screen_matcher, mut emulator, at) = watching(r"busy \d$");
        emulator.advance(b"one\r\n  so busy 1   ");
        assert_eq!(screen_matcher.check(&emulator, at(0)).unwrap().matches["it"], "so busy 1");
        emulator.advance(b"\r  so busy 2");
        assert_eq!(screen_matcher.check(&emulator, at(1)), None);
        emulator.advance("\r\nmore".repeat(MAX_MATCHED_LINES).as_bytes());
        assert_eq!(screen_matcher.check(&emulator, at(2)), Some(ScreenMatches::default()));
    }
}
