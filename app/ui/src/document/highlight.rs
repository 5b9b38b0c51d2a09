//! Syntax highlighting on a thread of its own, because a grammar takes longer to compile than a frame lasts.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use bridgeview_store::text::as_command;
use egui::{Color32, Context};
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::tokens::Tokens;

/// A longer line is probably data, and can take a grammar very long.
const MAX_LINE_BYTES: usize = 2000;
/// A long file is highlighted in parts, and only as far as it is read, so that it holds no other up.
const LINES_PER_PART: usize = 100;

type Color = fn(Tokens) -> Color32;
type Runs = Vec<(Range<usize>, Color)>;

/// The first prefix that matches the innermost scope wins.
const COLORS: [(&str, Color); 14] = [
    ("comment", Tokens::weak),
    ("string", Tokens::success),
    ("constant", Tokens::attention),
    ("keyword.operator", Tokens::text),
    ("keyword", Tokens::review),
    ("storage", Tokens::review),
    ("entity.name", Tokens::working),
    ("entity.other", Tokens::attention),
    ("support", Tokens::working),
    ("variable.function", Tokens::working),
    ("markup.inserted", Tokens::success),
    ("markup.deleted", Tokens::danger),
    ("markup.heading", Tokens::working),
    ("meta.diff", Tokens::weak),
];

pub struct Listing {
    /// A language's name, a file's extension, or a file's name.
    language: String,
    pub lines: Vec<String>,
    wanted_parts: AtomicUsize,
    parts: Vec<OnceLock<Vec<Runs>>>,
}

static WORKER: LazyLock<Sender<(Weak<Listing>, Context)>> = LazyLock::new(|| {
    let (sender, requests) = channel();
    std::thread::spawn(move || work(&requests));
    sender
});

/// The listing that was asked for last goes first, because it is the one on screen.
fn work(requests: &Receiver<(Weak<Listing>, Context)>) {
    let syntaxes = two_face::syntax::extra_no_newlines();
    let mut jobs = Vec::<(Weak<Listing>, Context, Highlighter)>::new();
    loop {
        jobs.retain(|(listing, ..)| listing.strong_count() > 0);
        let is_due =
            |listing: &Arc<Listing>, done: usize| done < listing.wanted_parts.load(Ordering::Relaxed);
        let next = jobs.iter_mut().rev().find_map(|(listing, context, highlighter)| {
            Some((
                listing.upgrade().filter(|listing| is_due(listing, highlighter.done))?,
                context,
                highlighter,
            ))
        });
        let first = match next {
            Some((listing, context, highlighter)) => {
                highlighter.advance(&listing, &syntaxes);
                if !is_due(&listing, highlighter.done + 1) {
                    context.request_repaint();
                }
                None
            }
            None => requests.recv().ok(),
        };
        for (listing, context) in first.into_iter().chain(requests.try_iter()) {
            let begun =
                jobs.iter().position(|(other, ..)| other.ptr_eq(&listing)).map(|place| jobs.remove(place));
            let new = || Some((listing.clone(), context, Highlighter::new(&*listing.upgrade()?, &syntaxes)));
            jobs.extend(begun.or_else(new));
        }
    }
}

struct Highlighter {
    state: ParseState,
    stack: ScopeStack,
    done: usize,
}

impl Highlighter {
    fn new(listing: &Listing, syntaxes: &SyntaxSet) -> Self {
        let mut names = [listing.language.as_str()].into_iter().chain(listing.language.rsplit('.').next());
        let syntax = names.find_map(|name| syntaxes.find_syntax_by_token(name));
        Self {
            state: ParseState::new(syntax.unwrap_or(syntaxes.find_syntax_plain_text())),
            stack: ScopeStack::new(),
            done: 0,
        }
    }

    fn advance(&mut self, listing: &Listing, syntaxes: &SyntaxSet) {
        let colors =
            Vec::from_iter(COLORS.iter().filter_map(|(name, color)| Some((Scope::new(name).ok()?, *color))));
        let color_of =
            |scope: &Scope| colors.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|it| it.1);
        let lines = listing.lines.iter().skip(self.done * LINES_PER_PART).take(LINES_PER_PART);
        let runs_of = |line: &String| {
            let changes =
                (line.len() <= MAX_LINE_BYTES).then(|| self.state.parse_line(line, syntaxes).ok())??;
            let mut runs = Runs::new();
            for (range, change) in ScopeRangeIterator::new(&changes, line) {
                self.stack.apply(change).ok()?;
                let color =
                    self.stack.as_slice().iter().rev().find_map(color_of).filter(|_| !range.is_empty());
                runs.extend(color.map(|color| (range, color)));
            }
            Some(runs)
        };
        listing.parts[self.done].get_or_init(|| lines.map(runs_of).map(Option::unwrap_or_default).collect());
        self.done += 1;
    }
}

impl Listing {
    pub fn new(language: &str, lines: impl Iterator<Item = impl AsRef<str>>) -> Arc<Self> {
        let lines = Vec::from_iter(lines.map(|line| as_command(line.as_ref()).into_owned()));
        let parts = vec![OnceLock::new(); lines.len().div_ceil(LINES_PER_PART)];
        Arc::new(Self { language: language.into(), lines, wanted_parts: AtomicUsize::new(0), parts })
    }

    /// Returns no runs until that line has been highlighted.
    pub fn runs(self: &Arc<Self>, context: &Context, line: usize) -> &[(Range<usize>, Color)] {
        let Some(part) = self.parts.get(line / LINES_PER_PART).filter(|_| !self.language.is_empty()) else {
            return &[];
        };
        let wanted = self.parts.len().min(line / LINES_PER_PART + 2);
        if self.wanted_parts.fetch_max(wanted, Ordering::Relaxed) < wanted {
            // If the thread has died, the text stays plain.
            let _ = WORKER.send((Arc::downgrade(self), context.clone()));
        }
        // A test's picture must not depend on how far the thread has come.
        let runs = if cfg!(test) { Some(part.wait()) } else { part.get() };
        runs.and_then(|runs| runs.get(line % LINES_PER_PART)).map_or(&[], Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_over_several_lines_is_one() {
        let comment = ["/* a"].into_iter().chain(std::iter::repeat_n("", LINES_PER_PART - 1));
        let listing = Listing::new("main.rs", comment.chain(["let */ let b = 1;"]));
        let tokens = Tokens(&bridgeview_assets::DARK);
        let syntaxes = two_face::syntax::extra_no_newlines();
        let mut highlighter = Highlighter::new(&listing, &syntaxes);
        (0..2).for_each(|_| highlighter.advance(&listing, &syntaxes));
        let runs = &listing.parts[1].get().unwrap()[0];
        let color_at =
            |offset| runs.iter().find(|(range, _)| range.contains(&offset)).map(|(_, color)| color(tokens));
        assert_eq!([0, 7, 15].map(color_at), [tokens.weak(), tokens.review(), tokens.attention()].map(Some));
    }
}
