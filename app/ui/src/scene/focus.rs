//! Keyboard focus. Everything that decides where the next key goes is kept here.

use bridgeview_store::AgentId;
use egui::Id;

/// A field takes the focus within three frames, even above another dialog.
const MAX_FRAMES_AWAITED: u8 = 8;

/// Where keys go, unless a dialog or a text field has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Region {
    /// The view in the middle.
    #[default]
    Agents,
    /// The selected agent's pane is attached.
    Pane,
    Tasks,
    Queue,
}

#[derive(Default)]
pub struct Focus {
    region: Region,
    /// The text field that is to get the focus when it is next drawn.
    requested_field: Option<Id>,
    frames_awaited: u8,
    /// Why keys that were meant for a field or a dialog are discarded, until Esc, a chord or a click.
    discard_reason: Option<&'static str>,
    /// A pane that will get the focus is starting. Single keys are discarded until it does.
    awaits_pane: bool,
    prefix_pending: bool,
    /// The user has clicked since the last key press.
    uses_pointer: bool,
    /// The two most recently attached panes, newest first.
    recent: [Option<AgentId>; 2],
    /// The pane that was attached before a jump to the queue.
    return_pane: Option<AgentId>,
}

impl Focus {
    pub fn region(&self) -> Region {
        self.region
    }

    pub fn set(&mut self, region: Region) {
        self.region = region;
    }

    /// Does nothing if another region has the focus.
    pub fn leave_pane(&mut self) {
        if self.region == Region::Pane {
            self.region = Region::Agents;
        }
    }

    pub fn request_field(&mut self, field: impl Into<Option<Id>>) {
        self.requested_field = field.into();
        self.frames_awaited = 0;
    }

    /// Input waits for the requested field, so the request must end even if the field never appears.
    pub fn end_frame(&mut self) {
        self.frames_awaited = self.frames_awaited.saturating_add(1);
        self.requested_field.take_if(|_| self.frames_awaited > MAX_FRAMES_AWAITED);
    }

    /// A field clears this request when it is drawn and the id is its own.
    pub fn requested_field(&mut self) -> &mut Option<Id> {
        &mut self.requested_field
    }

    pub fn awaits_field(&self) -> bool {
        self.requested_field.is_some()
    }

    pub fn discard_reason(&self) -> Option<&'static str> {
        self.discard_reason
    }

    /// Call this when a field or dialog failed to open. The keys typed next were meant for it, so they must
    /// not act as commands or reach a pane.
    pub fn start_discarding(&mut self) {
        self.discard_reason = (!self.uses_pointer).then_some("no text field has opened");
    }

    /// Returns whether this frame's keys were meant for a text field. A field that disappears in
    /// mid-sentence must not turn the rest of the sentence into commands.
    pub fn begin_frame(&mut self, had_field: bool, has_field: bool, escaped: bool, clicked: bool) -> bool {
        let was_editing = had_field || self.discard_reason.is_some();
        let reason = self.discard_reason.unwrap_or("the text field has closed");
        self.discard_reason = (was_editing && !(has_field || escaped || clicked)).then_some(reason);
        self.uses_pointer |= clicked;
        self.awaits_pane &= !(clicked || escaped);
        has_field || was_editing
    }

    pub fn stop_discarding(&mut self) {
        self.discard_reason = None;
        self.awaits_pane = false;
    }

    pub fn awaits_pane(&self) -> bool {
        self.awaits_pane
    }

    pub fn await_pane(&mut self) {
        self.awaits_pane = true;
    }

    /// Returns whether a pane was awaited.
    pub fn stop_awaiting_pane(&mut self) -> bool {
        std::mem::take(&mut self.awaits_pane)
    }

    pub fn prefix_pending(&self) -> bool {
        self.prefix_pending
    }

    /// Returns whether the key follows the prefix key.
    pub fn press_key(&mut self, is_prefix: bool) -> bool {
        self.uses_pointer = false;
        let follows_prefix = self.prefix_pending;
        self.prefix_pending = is_prefix && !follows_prefix;
        follows_prefix
    }

    pub fn uses_pointer(&self) -> bool {
        self.uses_pointer
    }

    pub fn remember_pane(&mut self, agent: &AgentId) {
        if self.recent[0].as_ref() != Some(agent) {
            self.recent = [Some(agent.clone()), self.recent[0].take()];
        }
    }

    /// Returns the most recently attached pane, other than the one that has the focus.
    pub fn last_pane(&self) -> Option<&AgentId> {
        self.recent[usize::from(self.region == Region::Pane)].as_ref()
    }

    /// Keeps the first pane that was set, until it is taken.
    pub fn set_return_pane(&mut self, agent: Option<AgentId>) {
        self.return_pane = self.return_pane.take().or(agent);
    }

    pub fn take_return_pane(&mut self) -> Option<AgentId> {
        self.return_pane.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_discarded_from_the_loss_of_a_field_until_escape() {
        let mut focus = Focus::default();
        assert!(focus.begin_frame(true, false, false, false));
        assert!(focus.begin_frame(false, false, false, false));
        assert_eq!(focus.discard_reason(), Some("the text field has closed"));
        assert!(focus.begin_frame(false, false, true, false));
        assert!(!focus.begin_frame(false, false, false, false));
    }

    #[test]
    fn the_prefix_applies_to_one_key() {
        let mut focus = Focus::default();
        let follows = [true, true, false, true, false, false].map(|is_prefix| focus.press_key(is_prefix));
        assert_eq!(follows, [false, true, false, false, true, false]);
    }
}
