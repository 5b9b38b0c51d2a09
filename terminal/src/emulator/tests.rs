use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::protocol::{self, FindFrom, FromHolder, Place, Scroll, Select, Unit};
use crate::screen::{Attributes, Color, Run, Screen};
use crate::status::State;
use crate::view::{self, View};

fn emulator_with(columns: u16, rows: u16, output: &str) -> Emulator {
    let palette = Palette { background: [0x11, 0x22, 0x33], ..Palette::default() };
    let mut emulator = Emulator::new(Size::new(columns, rows), 50, palette);
    emulator.advance(output.as_bytes());
    emulator
}

fn text(emulator: &Emulator) -> String {
    View::default().screen(emulator).text()
}

fn replies(emulator: &mut Emulator) -> String {
    let reply = |effect| if let Effect::Reply(text) = effect { Some(text) } else { None };
    emulator.take_effects().into_iter().filter_map(reply).collect()
}

fn numbered(lines: std::ops::Range<u32>) -> String {
    lines.map(|number| format!("line {number}\r\n")).collect()
}

fn at(column: u16, row: u16, right_half: bool) -> Place {
    Place { column, row, right_half }
}

#[test]
fn colours_and_attributes_reach_the_row() {
    let row =
        emulator_with(20, 2, "a\x1b[1;31mb\x1b[0;4:3;58;5;9;48;2;1;2;3mc\x1b[0m\x1b]8;;https://x.test\x07d")
            .row(0);
    let [plain, red, curly, link] = &row.runs[..] else { panic!("{row:?}") };
    assert_eq!((plain.foreground, plain.attributes), (Color::Default, Attributes::empty()));
    assert_eq!((red.foreground, red.attributes), (Color::Indexed(1), Attributes::BOLD));
    assert_eq!(
        (curly.background, curly.underline, curly.attributes),
        (Color::Rgb([1, 2, 3]), Color::Indexed(9), Attributes::CURLY_UNDERLINE)
    );
    assert_eq!(link.link.as_deref(), Some("https://x.test"));
}

#[test]
fn wide_and_combining_characters_keep_their_columns_and_copy_whole() {
    let line = "|\u{26a0}\u{fe0f}日本e\u{301}👩\u{200d}💻|";
    let mut emulator = emulator_with(20, 2, line);
    let row = emulator.row(0);
    let placed: Vec<_> = row.placed_runs().map(|(column, run)| (column, run.text.as_str())).collect();
    assert_eq!(
        placed,
        [
            (0, "|"),
            (1, "\u{26a0}\u{fe0f}"),
            (3, "日"),
            (5, "本"),
            (7, "e\u{301}"),
            (8, "👩\u{200d}💻"),
            (10, "|")
        ]
    );
    let mut view = View::default();
    view.select(&emulator, Select::Start(at(0, 0, false), Unit::Line));
    assert_eq!(view.selected_text(&emulator).unwrap(), line);
    emulator.advance(b"\r|abcdefghij|");
    assert_eq!(text(&emulator), "|abcdefghij|");
}

#[test]
fn the_alternate_screen_leaves_the_main_one_intact() {
    let mut emulator = emulator_with(20, 3, "shell\x1b[?1049h\x1b[Heditor");
    assert_eq!(text(&emulator), "editor");
    emulator.advance(b"\x1b[?1049l");
    assert_eq!(text(&emulator), "shell");
}

#[test]
fn a_resize_reflows_and_scrollback_is_capped() {
    let mut emulator = emulator_with(10, 3, "0123456789abcde");
    emulator.resize(Size::new(20, 3));
    assert_eq!(emulator.row(0).text(), "0123456789abcde");
    emulator.advance(numbered(0..500).as_bytes());
    assert_eq!(emulator.all_text().lines().next(), Some("line 448"));
}

#[test]
fn queries_are_answered_in_the_order_asked_however_they_are_cut() {
    let queries =
        "\x1b[>0q\x1b[=3u\x1b[?u\x1b]7501;?\x1b\\\x1b[16t\x1b]11;?\x07\x1b[6n\x1b[>4;2m\x1b[?4m\x1b[c";
    let expected = concat!(
        "\x1bP>|Bridgeview(",
        env!("CARGO_PKG_VERSION"),
        ")\x1b\\\x1b[?3u\x1b]7501;?\x1b\\\x1b[6;17;8t",
        "\x1b]11;rgb:1111/2222/3333\x07\x1b[1;1R\x1b[>4;2m\x1b[?6c"
    );
    for size in [1, 3, 1000] {
        let mut emulator = emulator_with(20, 3, "");
        queries.as_bytes().chunks(size).for_each(|chunk| emulator.advance(chunk));
        assert_eq!(replies(&mut emulator), expected);
    }
}

#[test]
fn operating_system_commands_have_their_effects() {
    let mut emulator = emulator_with(
        20,
        3,
        concat!(
            "\x1b]7501;state=done\x07\x1b]52;c;aGk=\x07\x1b]52;c;?\x07\x1b]9;built\x07\x1b]9;4;1;50\x07",
            "\x1b]777;notify;Tests;passed\x07\x07\x1b]2;my title\x07\x1b]7;file://host/a%20b\x1b\\"
        ),
    );
    assert_eq!(
        emulator.take_effects(),
        [
            Effect::Report(Report { state: State::Done, kind: None, message: None }),
            Effect::Clipboard("hi".into()),
            Effect::Notification("built".into()),
            Effect::Notification("Tests: passed".into()),
            Effect::Bell,
        ]
    );
    let head = emulator.head(0);
    assert_eq!((head.title.as_str(), head.folder.as_deref()), ("my title", Some("/a b")));
}

#[test]
fn a_synchronized_update_shows_whole_or_at_its_time_out() {
    let mut emulator = emulator_with(20, 3, "\x1b[?2026hhalf");
    assert_eq!(text(&emulator), "");
    emulator.advance(b" whole\x1b[?2026l\x1b[?2026h, late");
    assert_eq!(text(&emulator), "half whole");
    assert!(emulator.synchronized_until().is_some());
    emulator.end_synchronized_update();
    assert_eq!((text(&emulator).as_str(), emulator.synchronized_until()), ("half whole, late", None));
}

#[test]
fn hostile_output_is_bounded_and_loses_nothing_after_it() {
    let pushes = "\x1b[>1u".repeat(5000);
    let marks = "\u{301}".repeat(5000);
    let title = "t".repeat(3 << 20);
    let emulator = emulator_with(20, 3, &format!("{pushes}e{marks}\x1b]2;{title}\x07 after"));
    assert_eq!(text(&emulator), format!("e{} after", "\u{301}".repeat(16)));
    assert!(emulator.modes().contains(Modes::KITTY_DISAMBIGUATE));
    assert_eq!(emulator.head(0).title, "");
}

#[test]
fn scroll_position_and_selection_hold_while_a_full_scrollback_turns_over() {
    let mut emulator = emulator_with(20, 3, &numbered(0..200));
    let mut view = View::default();
    view.scroll(&emulator, Scroll::Lines(10));
    view.select(&emulator, Select::Start(at(6, 0, false), Unit::Word));
    emulator.advance(numbered(200..220).as_bytes());
    assert_eq!(view.screen(&emulator).text(), "line 188\nline 189\nline 190");
    assert_eq!(view.selected_text(&emulator).unwrap(), "188");
    emulator.advance(numbered(220..260).as_bytes());
    assert_eq!(view.screen(&emulator).rows[0].text(), "line 208");
    assert_eq!(view.selected_text(&emulator), None);
    emulator.advance(format!("\x1b[3J{}", numbered(260..280)).as_bytes());
    assert_eq!(view.screen(&emulator).head.scrolled, 0, "an erased scrollback ends the scrolling");
}

#[test]
fn selections_by_character_and_block() {
    let emulator = emulator_with(20, 3, "abcdef\r\nghijkl");
    for (unit, expected) in [(Unit::Character, "bcdef\nghij"), (Unit::Block, "bcd\nhij")] {
        let mut view = View::default();
        view.select(&emulator, Select::Start(at(1, 0, false), unit));
        view.select(&emulator, Select::Extend(at(3, 1, true)));
        assert_eq!(view.selected_text(&emulator).unwrap(), expected);
    }
}

#[test]
fn find_takes_literal_text_and_walks_the_scrollback() {
    let emulator =
        emulator_with(20, 3, &format!("A.b(1 old\r\n{}a.b(1 new\r\n{}axb(1", numbered(0..9), numbered(0..9)));
    let mut view = View::default();
    for (from, expected) in
        [(FindFrom::End, "new"), (FindFrom::Older, "old"), (FindFrom::Older, "new"), (FindFrom::Newer, "old")]
    {
        assert!(view.find(&emulator, "a.b(1", from));
        let screen = view.screen(&emulator);
        assert!(
            screen.rows[usize::from(screen.head.selection[0].row)].text().ends_with(expected),
            "{from:?}"
        );
    }
    assert!(!view.find(&emulator, "A.B", FindFrom::End));

    let emulator = emulator_with(20, 3, "日x xx");
    let columns =
        [FindFrom::End, FindFrom::Older, FindFrom::Older, FindFrom::Newer, FindFrom::Newer, FindFrom::Newer]
            .map(|from| {
                assert!(view.find(&emulator, "x", from));
                view.screen(&emulator).head.selection[0].start
            });
    assert_eq!(columns, [5, 4, 2, 4, 5, 2]);
}

#[test]
fn an_emoji_sequence_is_one_glyph_of_two_cells() {
    for emoji in ["👨‍👩‍👧‍👦", "👍🏽", "🇩🇪", "🏳️‍🌈", "❤️‍🔥", "👩🏽‍⚕️", "🧑🏻‍🤝‍🧑🏿", "☝🏿", "1️⃣"]
    {
        let emulator = emulator_with(20, 2, &format!("{emoji}{emoji}|"));
        let row = emulator.row(0);
        let placed = Vec::from_iter(row.placed_runs().map(|(column, run)| (column, run.text.as_str())));
        assert_eq!(placed, [(0, emoji), (2, emoji), (4, "|")]);
    }
    // A tone after a letter, and a variation selector that selects nothing, join no emoji.
    assert_eq!(emulator_with(20, 2, "a🏽b\u{fe0f}").head(0).cursor.column, 4);
}

#[test]
fn a_program_that_asks_is_told_the_theme_and_each_change() {
    let dark = Palette { foreground: [200; 3], ..Palette::default() };
    let light = Palette { background: [250; 3], ..Palette::default() };
    let mut emulator = emulator_with(20, 3, "");
    emulator.set_palette(dark);
    emulator.advance(b"\x1b[?996n\x1b[?2031$p\x1b[?2031h\x1b[?2031$p");
    assert_eq!(replies(&mut emulator), "\x1b[?997;1n\x1b[?2031;2$y\x1b[?2031;1$y");
    [dark, light, light].into_iter().for_each(|palette| emulator.set_palette(palette));
    assert_eq!(replies(&mut emulator), "\x1b[?997;2n");
    emulator.advance(b"\x1b[?2031l");
    emulator.set_palette(dark);
    assert_eq!(replies(&mut emulator), "");
}

#[test]
fn a_row_keeps_its_styles_links_and_tabs_in_the_scrollback_and_through_reflows() {
    let line = "a\tb \x1b[1;31m日本\x1b[0;4:3;58;5;9;48;2;1;2;3mc\x1b[0m \x1b]8;;https://x.test\x07link\x1b]8;;\x07 👍🏽";
    let mut emulator = emulator_with(30, 3, line);
    let on_screen = emulator.row(0);
    emulator.advance(format!("\r\n{}", numbered(0..20)).as_bytes());
    for size in [Size::new(7, 2), Size::new(11, 5), Size::new(30, 3), Size::new(30, 40)] {
        emulator.resize(size);
        let mut view = View::default();
        view.scroll(&emulator, Scroll::Top);
        view.select(&emulator, Select::Start(at(0, 0, false), Unit::Line));
        assert!(view.selected_text(&emulator).unwrap().ends_with("b 日本c link 👍🏽"));
        if size.columns == 30 {
            assert_eq!(view.selected_text(&emulator).unwrap(), "a\tb 日本c link 👍🏽");
            assert_eq!(emulator.row(-emulator.history()), on_screen);
        }
    }
}

#[test]
fn the_scroll_position_and_the_selection_hold_through_a_reflow() {
    let output: String =
        (0..45).map(|number| format!("{number:02} {} end{number}\r\n", "x".repeat(20))).collect();
    let mut emulator = emulator_with(10, 4, &output);
    let mut view = View::default();
    assert!(view.find(&emulator, "end12", FindFrom::End));
    let all_text = emulator.all_text();
    for columns in [60, 2, 13, 10] {
        view::resize(&mut emulator, [&mut view].into_iter(), |emulator| {
            emulator.resize(Size::new(columns, 4))
        });
        assert!(view.screen(&emulator).text().starts_with("12 "), "at {columns} columns");
        assert_eq!(view.selected_text(&emulator).unwrap(), "end12");
        assert_eq!(emulator.all_text(), all_text);
    }
}

#[test]
fn a_line_of_any_length_is_bounded_and_survives_resizes() {
    let mut emulator = emulator_with(20, 3, &"0123456789".repeat(100_000));
    let before = emulator.all_text();
    assert!((10_000..50 * 1024).contains(&before.len()), "{}", before.len());
    for columns in [33, 17, 500, 20] {
        emulator.resize(Size::new(columns, 3));
        assert_eq!(emulator.all_text(), before);
    }
}

#[test]
fn a_resize_keeps_both_screens_and_the_keyboard_modes() {
    let mut emulator = emulator_with(20, 3, &format!("{}\x1b[?1049h\x1b[=5u\x1b[Heditor", numbered(0..9)));
    emulator.resize(Size::new(30, 5));
    assert_eq!((text(&emulator).as_str(), emulator.modes().kitty_flags()), ("editor", 5));
    emulator.advance(b"\x1b[3J\x1b[?1049l");
    assert_eq!(emulator.all_text(), numbered(0..9).replace('\r', "").trim_end());
    emulator.advance(b"\x1b[3J");
    assert_eq!(emulator.all_text(), "line 5\nline 6\nline 7\nline 8");
}

#[test]
fn a_double_click_takes_a_wrapped_word_or_a_pair_of_brackets() {
    let emulator = emulator_with(10, 3, "run src/main.rs (a (b)) x");
    for (place, expected) in
        [(at(1, 1, false), "src/main.rs"), (at(6, 1, false), "(a (b))"), (at(1, 2, true), "(b)")]
    {
        let mut view = View::default();
        view.select(&emulator, Select::Start(place, Unit::Word));
        assert_eq!(view.selected_text(&emulator).unwrap(), expected);
    }
}

#[derive(Clone, Debug)]
enum Action {
    Output(Vec<u8>),
    Resize(Size),
    Attach,
    Frame(usize),
}

fn action() -> impl Strategy<Value = Action> {
    let sequence = prop_oneof![
        "[ -~]{1,30}",
        "[\r\n\t\u{8}日é\u{301}\u{200d}😀─]{1,6}",
        "\x1b\\[[0-9]{0,2}(;[0-9]{1,2})?[@A-HJ-MPSTXZ`abdmr]",
        "\x1b\\[\\?(1|6|7|25|1049|2004|2026)[hl]",
        "\x1b\\[([0-2]|22|[349][0-9]?|5|255|300|)(;([0-5]|[34]8|[349][0-9]|)){0,13}[mmH]",
        "\x1b(\\[3|P1q|_a|\\]0;b|\\[)",
        "\x1b\\[[34]8;(5;[0-9]{2}|2;1;[0-9]{2};3)m",
        "\x1b(c|7|8|M|D|\\(0|\\(B|#8|\\[4[hl]|\\]8;;[a-z]{0,3}\x07|\\]4;1;#123456\x07)",
    ];
    prop_oneof![
        12 => prop::collection::vec(sequence, 1..8).prop_map(|parts| Action::Output(parts.concat().into_bytes())),
        2 => prop::collection::vec(any::<u8>(), 1..20).prop_map(Action::Output),
        1 => (0..40u16, 0..12u16).prop_map(|(columns, rows)| Action::Resize(Size::new(columns, rows))),
        1 => Just(Action::Attach),
        4 => any::<usize>().prop_map(Action::Frame),
    ]
}

fn deliver(emulator: &Emulator, (view, screen): &mut (View, Screen)) {
    let Some(frame) = view.next_frame(emulator) else { return };
    let mut wire = Vec::new();
    protocol::encode(&FromHolder::Frame(frame), &mut wire);
    let FromHolder::Frame(frame) = protocol::read(&mut wire.as_slice()).unwrap() else { panic!() };
    screen.apply(frame);
}

/// Each line's glyphs with their styles, without the spaces at its end, which a reflow may drop.
fn glyphs<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Vec<Vec<Run>> {
    let mut lines = vec![Vec::new()];
    for row in rows {
        let line: &mut Vec<Run> = lines.last_mut().unwrap();
        for run in &row.runs {
            let pieces = run.text.split_inclusive(|_| run.cluster_width == 0);
            line.extend(pieces.map(|text| Run { text: text.into(), ..run.clone() }));
        }
        if !row.wraps {
            while line.pop_if(|run| run.text == " ").is_some() {}
            lines.push(Vec::new());
        }
    }
    lines
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7501), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_fast_paths_and_the_scrollback_give_the_same_lines_as_term_alone(actions in prop::collection::vec(action(), 1..60)) {
        let mut emulator = Emulator::new(Size::new(20, 6), 10_000, Palette::default());
        let (mut plain, mut parser) = (Term::new(Config::default(), &emulator.size(), Events::default()), Processor::<ansi::StdSyncHandler>::new());
        let mut has_hidden_reflow = false;
        for action in actions {
            match action {
                // Term alone neither joins emoji nor limits the marks in a cell.
                Action::Output(bytes) if String::from_utf8_lossy(&bytes).contains(['😀', '\u{301}', '\u{200d}']) => {}
                // Nor does it move a saved cursor with a reflow behind the alternate screen.
                Action::Output(bytes) if has_hidden_reflow && bytes.windows(2).any(|pair| pair == b"\x1b8") => {}
                Action::Output(bytes) => {
                    emulator.advance(&bytes);
                    parser.advance(&mut plain, &bytes);
                }
                Action::Resize(size) => {
                    emulator.resize(size);
                    plain.resize(size.bounded());
                    has_hidden_reflow |= emulator.is_alternate();
                }
                Action::Attach | Action::Frame(_) => {}
            }
            prop_assert_eq!(emulator.term().grid().cursor.point, plain.grid().cursor.point);
            let expected = (plain.topmost_line().0..=plain.bottommost_line().0)
                .map(|line| cells::pack(&mut Packer::default(), &plain.grid()[Line(line)][..]).unpack());
            let actual = emulator.range().map(|line| emulator.packed(line).unpack());
            let [expected, actual] = [Vec::from_iter(expected), Vec::from_iter(actual)].map(|rows| {
                let screen = rows[rows.len() - plain.screen_lines()..].iter().map(|row| glyphs([row]));
                (Vec::from_iter(screen), glyphs(&rows))
            });
            prop_assert_eq!(actual.0, expected.0);
            if actual.1 != expected.1 {
                // Term adds a space to its history when a wide character that wrapped is overwritten.
                let without_spaces = |lines: Vec<Vec<Run>>| Vec::from_iter(lines.concat().into_iter().filter(|run| run.text != " "));
                prop_assert_eq!(without_spaces(actual.1), without_spaces(expected.1));
                break;
            }
        }
    }

    #[test]
    fn every_viewer_ends_with_the_holders_screen(actions in prop::collection::vec(action(), 1..60), chunk in 1..40usize) {
        let mut emulator = emulator_with(20, 6, "");
        let mut viewers = vec![<(View, Screen)>::default()];
        for action in actions {
            match action {
                Action::Output(bytes) => bytes.chunks(chunk).for_each(|chunk| emulator.advance(chunk)),
                Action::Resize(size) => emulator.resize(size),
                Action::Attach => viewers.push(Default::default()),
                Action::Frame(which) => {
                    let which = which % viewers.len();
                    deliver(&emulator, &mut viewers[which]);
                }
            }
        }
        for viewer in &mut viewers {
            deliver(&emulator, viewer);
            prop_assert_eq!(&viewer.1, &View::default().screen(&emulator));
            // Also compare with the grid itself, or a bug in building rows would affect both sides and go
            // unnoticed.
            for (line, row) in (0..).zip(&viewer.1.rows) {
                let cells = &emulator.term().grid()[Line(line)][..];
                for (start, run) in row.placed_runs() {
                    let characters = run.text.chars().take(if run.cluster_width == 0 { usize::MAX } else { 1 });
                    for (cell, character) in cells[start..].iter().zip(characters) {
                        prop_assert_eq!(if cell.c == '\t' { ' ' } else { cell.c }, character);
                    }
                }
                let width: usize = row.runs.iter().map(|run| run.width()).sum();
                prop_assert!(cells[width..].iter().all(|cell| cell.c == ' '));
            }
        }
    }
}
