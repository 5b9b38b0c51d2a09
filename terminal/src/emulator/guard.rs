//! Sits between the parser and `Term`, to add the limits that `Term` lacks and handle what it ignores.

use alacritty_terminal::Term;
use alacritty_terminal::event::{Event, EventListener};
use alacritty_terminal::grid::{Charsets, Dimensions};
use alacritty_terminal::term::TermMode;
use alacritty_terminal::term::cell::{Cell, Flags};
use alacritty_terminal::vte::ansi::{
    Attr, CharsetIndex, ClearMode, CursorShape, CursorStyle, Handler, Hyperlink, KeyboardModes,
    KeyboardModesApplyBehavior, LineClearMode, Mode, ModifyOtherKeys, PrivateMode, Rgb, StandardCharset,
    TabulationClearMode,
};
use unicode_width::UnicodeWidthChar;

use super::Events;
use crate::screen::Modes;

/// `Term` panics when its stack of 4,096 kitty modes overflows.
const MAX_KITTY_STACK_DEPTH: u16 = 256;
/// `Term` would keep any number of combining marks in one cell.
const MAX_COMBINING_MARKS: usize = 16;
const MAX_BUFFERED_TEXT_BYTES: usize = 4096;
const MAX_TITLE_CHARS: usize = 512;
const MAX_LINK_BYTES: usize = 4096;

const MODES: [(TermMode, Modes); 16] = [
    (TermMode::DISAMBIGUATE_ESC_CODES, Modes::KITTY_DISAMBIGUATE),
    (TermMode::REPORT_EVENT_TYPES, Modes::KITTY_EVENT_TYPES),
    (TermMode::REPORT_ALTERNATE_KEYS, Modes::KITTY_ALTERNATE_KEYS),
    (TermMode::REPORT_ALL_KEYS_AS_ESC, Modes::KITTY_ALL_KEYS),
    (TermMode::REPORT_ASSOCIATED_TEXT, Modes::KITTY_TEXT),
    (TermMode::APP_CURSOR, Modes::APP_CURSOR),
    (TermMode::APP_KEYPAD, Modes::APP_KEYPAD),
    (TermMode::BRACKETED_PASTE, Modes::BRACKETED_PASTE),
    (TermMode::FOCUS_IN_OUT, Modes::FOCUS),
    (TermMode::MOUSE_REPORT_CLICK, Modes::MOUSE_CLICK),
    (TermMode::MOUSE_DRAG, Modes::MOUSE_DRAG),
    (TermMode::MOUSE_MOTION, Modes::MOUSE_MOTION),
    (TermMode::SGR_MOUSE, Modes::MOUSE_SGR),
    (TermMode::UTF8_MOUSE, Modes::MOUSE_UTF8),
    (TermMode::ALT_SCREEN, Modes::ALT_SCREEN),
    (TermMode::ALTERNATE_SCROLL, Modes::ALT_SCROLL),
];

pub struct Guard {
    pub term: Term<Events>,
    events: Events,
    /// The main and the alternate screen each have their own stack.
    kitty_depth: [u16; 2],
    modify_other_keys: Modes,
    /// Buffered plain text. It is written a row at a time, before the next operation.
    text: Vec<u8>,
}

impl Guard {
    pub fn new(term: Term<Events>, events: Events) -> Self {
        Self { term, events, kitty_depth: [0; 2], modify_other_keys: Modes::empty(), text: Vec::new() }
    }

    pub fn modes(&self) -> Modes {
        let set = MODES.iter().filter(|(mode, _)| self.term.mode().contains(*mode));
        set.fold(self.modify_other_keys, |modes, (_, mode)| modes | *mode)
    }

    /// Writes the buffered text to `Term` and returns it.
    #[inline]
    pub fn flushed(&mut self) -> &mut Term<Events> {
        if !self.text.is_empty() {
            let mut text = std::mem::take(&mut self.text);
            self.write_ascii(&text);
            text.clear();
            self.text = text;
        }
        &mut self.term
    }

    /// `Term::input` looks up the row and checks the modes for every character. This does so once per run of
    /// text, and leaves wrapping and wide characters to `Term`.
    pub fn write_ascii(&mut self, mut rest: &[u8]) {
        let is_plain = !self.term.mode().contains(TermMode::INSERT)
            && self.term.grid().cursor.charsets == Charsets::default();
        while !rest.is_empty() {
            let grid = self.term.grid_mut();
            let point = grid.cursor.point;
            let template = &grid.cursor.template;
            let mut written = 0;
            if is_plain && !grid.cursor.input_needs_wrap && template.extra.is_none() {
                let fg = template.fg;
                let bg = template.bg;
                let flags = template.flags;
                let end = (point.column + rest.len()).min(grid.last_column());
                for (cell, byte) in grid[point.line][point.column..end].iter_mut().zip(rest) {
                    if cell.flags.intersects(Flags::WIDE_CHAR | Flags::WIDE_CHAR_SPACER) {
                        break;
                    }
                    *cell = Cell { c: char::from(*byte), fg, bg, flags, extra: None };
                    written += 1;
                }
                grid.cursor.point.column += written;
            }
            if written == 0 {
                self.term.input(char::from(rest[0]));
            }
            rest = &rest[written.max(1)..];
        }
    }

    fn kitty_depth(&mut self) -> &mut u16 {
        &mut self.kitty_depth[usize::from(self.term.mode().contains(TermMode::ALT_SCREEN))]
    }

    /// The number of combining marks in the cell that the next mark would join.
    fn marks_at_cursor(&self) -> usize {
        let cursor = &self.term.grid().cursor;
        let row = &self.term.grid()[cursor.point.line][..];
        let mut column = cursor.point.column.saturating_sub(usize::from(!cursor.input_needs_wrap));
        if row[column].flags.contains(Flags::WIDE_CHAR_SPACER) {
            column = column.saturating_sub(1);
        }
        row[column].zerowidth().map_or(0, <[char]>::len)
    }
}

macro_rules! delegate {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline]
        fn $name(&mut self, $($argument: $type),*) {
            Handler::$name(self.flushed(), $($argument),*);
        }
    )*};
}

impl Handler for Guard {
    #[inline]
    fn input(&mut self, character: char) {
        if matches!(character, ' '..='~') && self.text.len() < MAX_BUFFERED_TEXT_BYTES {
            return self.text.push(character as u8);
        }
        self.flushed();
        if character.width() != Some(0) || self.marks_at_cursor() < MAX_COMBINING_MARKS {
            self.term.input(character);
        }
    }

    fn set_title(&mut self, title: Option<String>) {
        self.term.set_title(title.map(|title| title.chars().take(MAX_TITLE_CHARS).collect()));
    }

    fn set_hyperlink(&mut self, link: Option<Hyperlink>) {
        let length = |link: &Hyperlink| link.uri.len() + link.id.as_ref().map_or(0, String::len);
        self.flushed().set_hyperlink(link.filter(|link| length(link) <= MAX_LINK_BYTES));
    }

    fn push_keyboard_mode(&mut self, mode: KeyboardModes) {
        if *self.kitty_depth() == MAX_KITTY_STACK_DEPTH {
            self.pop_keyboard_modes(1);
        }
        *self.kitty_depth() += 1;
        self.term.push_keyboard_mode(mode);
    }

    fn pop_keyboard_modes(&mut self, count: u16) {
        *self.kitty_depth() = self.kitty_depth().saturating_sub(count);
        self.term.pop_keyboard_modes(count);
    }

    /// `Term` would report its stack and miss modes set with `CSI = u`.
    fn report_keyboard_mode(&mut self) {
        self.events.send_event(Event::PtyWrite(format!("\x1b[?{}u", self.modes().kitty_flags())));
    }

    fn set_modify_other_keys(&mut self, level: ModifyOtherKeys) {
        self.modify_other_keys = match level {
            ModifyOtherKeys::Reset => Modes::empty(),
            ModifyOtherKeys::EnableExceptWellDefined => Modes::MODIFY_OTHER_KEYS_1,
            ModifyOtherKeys::EnableAll => Modes::MODIFY_OTHER_KEYS_2,
        };
    }

    fn report_modify_other_keys(&mut self) {
        let level = self.modify_other_keys.modify_other_keys_level();
        self.events.send_event(Event::PtyWrite(format!("\x1b[>4;{level}m")));
    }

    fn reset_state(&mut self) {
        self.kitty_depth = [0; 2];
        self.modify_other_keys = Modes::empty();
        self.flushed().reset_state();
    }

    delegate! {
        set_cursor_style(style: Option<CursorStyle>); set_cursor_shape(shape: CursorShape);
        goto(line: i32, column: usize); goto_line(line: i32); goto_col(column: usize);
        move_up(count: usize); move_down(count: usize);
        move_forward(count: usize); move_backward(count: usize);
        move_down_and_cr(count: usize); move_up_and_cr(count: usize);
        save_cursor_position(); restore_cursor_position();
        backspace(); carriage_return(); linefeed(); newline(); reverse_index(); bell(); substitute();
        put_tab(count: u16); set_horizontal_tabstop(); set_tabs(interval: u16);
        move_backward_tabs(count: u16); move_forward_tabs(count: u16);
        clear_tabs(mode: TabulationClearMode);
        scroll_up(count: usize); scroll_down(count: usize);
        set_scrolling_region(top: usize, bottom: Option<usize>);
        insert_blank(count: usize); insert_blank_lines(count: usize); delete_lines(count: usize);
        erase_chars(count: usize); delete_chars(count: usize);
        clear_line(mode: LineClearMode); clear_screen(mode: ClearMode); decaln();
        terminal_attribute(attribute: Attr);
        set_mode(mode: Mode); unset_mode(mode: Mode); report_mode(mode: Mode);
        set_private_mode(mode: PrivateMode); unset_private_mode(mode: PrivateMode);
        report_private_mode(mode: PrivateMode);
        set_keypad_application_mode(); unset_keypad_application_mode();
        set_keyboard_mode(mode: KeyboardModes, behavior: KeyboardModesApplyBehavior);
        set_active_charset(index: CharsetIndex);
        configure_charset(index: CharsetIndex, charset: StandardCharset);
        set_color(index: usize, color: Rgb); reset_color(index: usize);
        dynamic_color_sequence(prefix: String, index: usize, terminator: &str);
        clipboard_store(clipboard: u8, base64: &[u8]);
        identify_terminal(intermediate: Option<char>); device_status(kind: usize);
        text_area_size_pixels(); text_area_size_chars();
        push_title(); pop_title();
    }
}
