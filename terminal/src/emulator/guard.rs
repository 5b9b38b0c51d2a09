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

use super::{Events, emoji, grids};
use crate::screen::Modes;
use crate::scrollback::{Packer, Scrollback};

/// `Term` panics when its stack of 4,096 kitty modes overflows.
const MAX_KITTY_STACK_DEPTH: u16 = 256;
const MAX_BUFFERED_TEXT_BYTES: usize = 4096;
const MAX_TITLE_CHARS: usize = 512;
const MAX_LINK_BYTES: usize = 4096;
/// The private mode that asks for a report whenever the colours change.
const THEME_REPORTS_MODE: u16 = 2031;
const NUM_LOCK_MODE: u16 = 1035;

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
    pub scrollback: Scrollback,
    pub packer: Packer,
    pub wants_theme_reports: bool,
    events: Events,
    /// The main and the alternate screen each have their own stack.
    kitty_depth: [u16; 2],
    modify_other_keys: Modes,
    follows_num_lock: bool,
    /// Buffered plain text. It is written a row at a time, before the next operation.
    text: Vec<u8>,
}

impl Guard {
    pub fn new(mut term: Term<Events>, scrollback: Scrollback, events: Events) -> Self {
        grids::reserve_history(term.grid_mut());
        Self {
            term,
            scrollback,
            packer: Packer::default(),
            wants_theme_reports: false,
            follows_num_lock: true,
            events,
            kitty_depth: [0; 2],
            modify_other_keys: Modes::empty(),
            text: Vec::new(),
        }
    }

    pub fn modes(&self) -> Modes {
        let set = MODES.iter().filter(|(mode, _)| self.term.mode().contains(*mode));
        let mut modes = set.fold(self.modify_other_keys, |modes, (_, mode)| modes | *mode);
        modes.set(Modes::KEYPAD_IGNORES_NUM_LOCK, !self.follows_num_lock);
        modes
    }

    /// Finishes the earlier operations, and returns `Term` for the next.
    #[inline]
    pub fn flushed(&mut self) -> &mut Term<Events> {
        self.collect_history();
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
                self.collect_history();
            }
            rest = &rest[written.max(1)..];
        }
    }

    fn kitty_depth(&mut self) -> &mut u16 {
        &mut self.kitty_depth[usize::from(self.term.mode().contains(TermMode::ALT_SCREEN))]
    }

    /// The private modes that `Term` does not know.
    fn own_mode(&mut self, mode: PrivateMode) -> Option<&mut bool> {
        match mode.raw() {
            THEME_REPORTS_MODE => Some(&mut self.wants_theme_reports),
            NUM_LOCK_MODE => Some(&mut self.follows_num_lock),
            _ => None,
        }
    }

    fn reply(&self, text: String) {
        self.events.send_event(Event::PtyWrite(text));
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
        emoji::input(self.flushed(), character);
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
        self.reply(format!("\x1b[?{}u", self.modes().kitty_flags()));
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
        self.reply(format!("\x1b[>4;{level}m"));
    }

    fn reset_state(&mut self) {
        self.kitty_depth = [0; 2];
        self.modify_other_keys = Modes::empty();
        self.wants_theme_reports = false;
        self.follows_num_lock = true;
        self.flushed().reset_state();
        self.scrollback.clear();
    }

    fn clear_screen(&mut self, mode: ClearMode) {
        let is_main = !self.flushed().mode().contains(TermMode::ALT_SCREEN);
        match mode {
            ClearMode::Saved if is_main => self.scrollback.clear(),
            _ => self.term.clear_screen(mode),
        }
    }

    fn set_private_mode(&mut self, mode: PrivateMode) {
        match self.own_mode(mode) {
            Some(is_set) => *is_set = true,
            None => self.flushed().set_private_mode(mode),
        }
    }

    fn unset_private_mode(&mut self, mode: PrivateMode) {
        match self.own_mode(mode) {
            Some(is_set) => *is_set = false,
            None => self.flushed().unset_private_mode(mode),
        }
    }

    fn report_private_mode(&mut self, mode: PrivateMode) {
        match self.own_mode(mode).copied() {
            Some(is_set) => self.reply(format!("\x1b[?{};{}$y", mode.raw(), if is_set { 1 } else { 2 })),
            None => self.flushed().report_private_mode(mode),
        }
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
        clear_line(mode: LineClearMode); decaln();
        terminal_attribute(attribute: Attr);
        set_mode(mode: Mode); unset_mode(mode: Mode); report_mode(mode: Mode);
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
