//! Syntax highlighting on a thread of its own, because a grammar takes longer to compile than a frame lasts.

use std::ops::Range;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, LazyLock, Once, OnceLock, Weak};

use bridgeview_store::text::as_command;
use egui::{Color32, Context};
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::tokens::Tokens;

/// A longer line is probably data, and can take a grammar very long.
const MAX_LINE_BYTES: usize = 2000;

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
    language: String,
    pub lines: Vec<String>,
    requested: Once,
    runs: OnceLock<Vec<Runs>>,
}

static WORKER: LazyLock<Sender<(Weak<Listing>, Context)>> = LazyLock::new(|| {
    let (sender, requests) = channel::<(Weak<Listing>, Context)>();
    std::thread::spawn(move || {
        let syntaxes = two_face::syntax::extra_no_newlines();
        for (listing, context) in requests {
            if let Some(listing) = listing.upgrade() {
                listing.runs.get_or_init(|| listing.highlight(&syntaxes));
                context.request_repaint();
            }
        }
    });
    sender
});

impl Listing {
    pub fn new<'a>(language: &str, lines: impl Iterator<Item = &'a str>) -> Arc<Self> {
        let lines = lines.map(|line| as_command(line).into()).collect();
        Arc::new(Self { language: language.into(), lines, requested: Once::new(), runs: OnceLock::new() })
    }

    /// Returns no runs until the listing has been highlighted.
    pub fn runs(self: &Arc<Self>, context: &Context, line: usize) -> &[(Range<usize>, Color)] {
        if !self.language.is_empty() {
            // If the thread has died, the text stays plain.
            self.requested.call_once(|| _ = WORKER.send((Arc::downgrade(self), context.clone())));
        }
        self.runs.get().and_then(|runs| runs.get(line)).map_or(&[], Vec::as_slice)
    }

    fn highlight(&self, syntaxes: &SyntaxSet) -> Vec<Runs> {
        let Some(syntax) = syntaxes.find_syntax_by_token(&self.language) else { return Vec::new() };
        let colors =
            Vec::from_iter(COLORS.iter().filter_map(|(name, color)| Some((Scope::new(name).ok()?, *color))));
        let color_of =
            |scope: &Scope| colors.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope)).map(|it| it.1);
        let mut state = ParseState::new(syntax);
        let mut stack = ScopeStack::new();
        let runs_of = |line: &String| {
            let changes = (line.len() <= MAX_LINE_BYTES).then(|| state.parse_line(line, syntaxes).ok())??;
            let mut runs = Runs::new();
            for (range, change) in ScopeRangeIterator::new(&changes, line) {
                stack.apply(change).ok()?;
                let color = stack.as_slice().iter().rev().find_map(color_of).filter(|_| !range.is_empty());
                runs.extend(color.map(|color| (range, color)));
            }
            Some(runs)
        };
        self.lines.iter().map(runs_of).map(Option::unwrap_or_default).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_over_several_lines_is_one() {
        let listing = Listing::new("rust", ["/* a", "let */ let b = 1;"].into_iter());
        let tokens = Tokens(&bridgeview_assets::DARK);
        let runs = &listing.highlight(&two_face::syntax::extra_no_newlines())[1];
        let color_at =
            |offset| runs.iter().find(|(range, _)| range.contains(&offset)).map(|(_, color)| color(tokens));
        assert_eq!([0, 7, 15].map(color_at), [tokens.weak(), tokens.review(), tokens.attention()].map(Some));
    }
}
