//! The selected session: what it is, what it touched, and its conversation.

use bridgeview_api::requests::GetTranscript;
use bridgeview_store::SessionId;
use bridgeview_store::history::{Session, Terms, Transcript};
use egui::{Sense, Ui};

use super::{History, title};
use crate::actions::Action;
use crate::features::transcript::fold;
use crate::features::wording::{amount, count};
use crate::scene::{Region, Scene};
use crate::tokens::{GAP, PADDING, ROW, Tokens};
use crate::widgets::{ButtonStyle, Line, card, excerpt, paragraph, row};

pub fn show(ui: &mut Ui, scene: &mut Scene<'_, History>) {
    let tokens = scene.tokens;
    let history = &mut *scene.own;
    let Some(session) = history.selected().cloned() else { return };
    history.subagent.take_if(|(parent, _)| *parent != session.id);
    let wanted = history.subagent.as_ref().map_or(&session.id, |(_, subagent)| subagent).clone();
    history.transcript.request(ui, GetTranscript { session: wanted.clone() }.into(), scene.intents);
    card(tokens.card(), tokens.line()).show(ui, |ui| {
        ui.set_min_size(ui.available_size());
        head(ui, scene, &session);
        let history = &mut *scene.own;
        let Some(transcript) =
            history.transcript.value().filter(|transcript| transcript.session.id == wanted)
        else {
            return match history.transcript.failure() {
                Some(failure) => paragraph(ui, failure, tokens.small().color(tokens.danger())),
                None => excerpt(ui, "Reading…", tokens.small(), 1),
            };
        };
        let mut subagent = history.subagent.clone();
        history.transcript_view.show(
            ui,
            tokens,
            transcript,
            &Terms::of(&history.text),
            false,
            |ui, is_open| preamble(ui, tokens, transcript, is_open, &mut subagent),
        );
        if std::mem::replace(&mut history.subagent, subagent) != history.subagent {
            ui.request_repaint();
        }
    });
}

fn head(ui: &mut Ui, scene: &mut Scene<'_, History>, session: &Session) {
    let tokens = scene.tokens;
    let ticked = scene.own.ticked.len();
    let is_in_pane = scene
        .snapshot
        .agents
        .iter()
        .any(|agent| Some(&agent.name) == session.agent.as_ref() && !agent.discovered);
    let hand_off = if ticked > 0 { format!("Hand off {ticked}…") } else { "Hand off…".into() };
    let mut line = Line::next(ui, ROW + GAP, tokens);
    for (text, action) in
        [(if is_in_pane { "Open" } else { "Resume" }, Action::Attach), (&hand_off, Action::Handoff)]
    {
        if line.right().button(text, ButtonStyle::Normal).clicked() {
            scene.state.focus.set(Region::Agents);
            scene.act(action);
        }
    }
    line.left().label(title(session), tokens.name());
    let when = session
        .updated_at
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime("%-d %b %Y, %H:%M")
        .to_string();
    let spent = format!("{} in, {} out", amount(session.tokens.input), amount(session.tokens.output));
    let facts =
        [Some(when), session.model.clone(), (session.tokens.input > 0).then_some(spent), session.cwd.clone()];
    excerpt(ui, &Vec::from_iter(facts.into_iter().flatten()).join(" · "), tokens.small(), 2);
    let warnings = [
        (session.live && !is_in_pane).then(|| "It is live in another terminal".into()),
        (session.skipped > 0)
            .then(|| format!("{} could not be read", count(session.skipped as usize, "record", "records"))),
    ];
    warnings
        .iter()
        .flatten()
        .for_each(|warning: &String| excerpt(ui, warning, tokens.small().color(tokens.attention()), 1));
    ui.add_space(GAP);
}

/// Draws the section above the conversation, which scrolls with it.
fn preamble(
    ui: &mut Ui,
    tokens: Tokens,
    transcript: &Transcript,
    are_open: &mut [bool; 2],
    subagent: &mut Option<(SessionId, SessionId)>,
) {
    let Transcript { files, children, omitted, .. } = transcript;
    if subagent.is_some()
        && Line::next(ui, ROW, tokens)
            .space(-GAP)
            .button("← Back from this subagent", ButtonStyle::Small)
            .clicked()
    {
        *subagent = None;
    }
    if !files.is_empty()
        && fold(
            ui,
            tokens,
            &format!("{} touched", count(files.len(), "file", "files")),
            &files.join(", "),
            &mut are_open[0],
        )
    {
        paragraph(ui, &files.join("\n"), tokens.code().color(tokens.text()));
    }
    if !children.is_empty()
        && fold(ui, tokens, &count(children.len(), "subagent", "subagents"), "", &mut are_open[1])
    {
        for child in children {
            let (response, mut line) =
                row(ui, tokens, ui.scope_id().with(&child.id), Sense::CLICK, false, || {
                    format!("Subagent {}", child.title)
                });
            line.space(PADDING).text(title(child), tokens.body());
            if response.clicked() {
                *subagent = Some((transcript.session.id.clone(), child.id.clone()));
            }
        }
    }
    if *omitted > 0 {
        excerpt(
            ui,
            &format!("{omitted} entries after the first prompt are too many to show"),
            tokens.small().color(tokens.attention()),
            2,
        );
    }
}
