//! The holder, through real PTYs.

use std::path::Path;

use bridgeview_api::config::palette_of;
use bridgeview_terminal::Connection;
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::{Screen, Size};
use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Rig, is_running, signal, until};

fn viewer(rig: &Rig, agent: &Value, size: Size) -> Connection {
    let mut viewer = Connection::open(&rig.pane(agent)).unwrap();
    viewer.send(&ToHolder::Resize { size, cell_pixels: (8, 16) }).unwrap();
    viewer.snapshot(false).unwrap();
    viewer
}

#[test]
fn a_pane_answers_queries_takes_keys_and_leaves_its_screen() {
    let rig = Rig::new();
    rig.script("Ada", r"seq 1 100; stty raw -echo; printf '\033[31m日本\033[0m\033[6n'; dd bs=1 count=7 of=reply 2>/dev/null; printf '\033[?1h\033[>1uready'; dd bs=1 count=19 of=keys 2>/dev/null");
    rig.wait_for_text("Ada", "ready");
    rig.ok(&["keys", "Ada", "--text", "é", "Shift+Enter", "Enter", "ctrl+c", "A", "Tab"]);
    rig.wait("Ada", "stopped");
    assert_eq!(
        [rig.read("reply").unwrap(), rig.read("keys").unwrap()],
        ["\x1b[40;5R", "é\x1b[13;2u\r\x1b[99;5uA\t"]
    );
    let (screen, history) = (rig.ok(&["screen", "Ada"]), rig.ok(&["screen", "Ada", "--history"]));
    assert!(
        screen.starts_with("62\n") && screen.ends_with("100\n日本ready\n") && history.starts_with("1\n2\n"),
        "{screen}"
    );
    rig.fails(&["keys", "Ada", "Enter"], "has stopped");
}

#[test]
fn a_stalled_viewer_and_a_flood_of_queries_do_not_stall_the_child() {
    let rig = Rig::new();
    let agent = rig.script("Ada", r#"stty -echo; read go; seq 1 300000; yes "$(printf '\033[c\033[>1u')" | head -n 50000; echo finished; sleep 600"#);
    let mut stalled = viewer(&rig, &agent, Size::new(200, 60));
    stalled.send(&ToHolder::Watch).unwrap();
    rig.ok(&["keys", "Ada", "Enter"]);
    rig.wait_for_text("Ada", "finished");
    let mut screen = Screen::default();
    while !screen.text().ends_with("finished") {
        if let FromHolder::Frame(frame) = stalled.receive().unwrap() {
            screen.apply(frame);
        }
    }
}

#[test]
fn the_viewer_last_typed_in_sets_the_size() {
    let rig = Rig::new();
    let agent = rig.script("Ada", "while read go; do stty size; done");
    let (mut first, mut second) =
        (viewer(&rig, &agent, Size::new(100, 30)), viewer(&rig, &agent, Size::new(70, 20)));
    assert_eq!(rig.pane_size("Ada"), (100, 30));
    for (viewer, size) in [(&mut second, "20 70"), (&mut first, "30 100")] {
        viewer.send(&ToHolder::Input(Input::Text("\r".into()))).unwrap();
        rig.wait_for_text("Ada", size);
    }
    second.send(&ToHolder::Input(Input::Bytes(b"\x1b[I\x1b[<35;4;4M".into()))).unwrap();
    assert_eq!(
        second.snapshot(false).unwrap().screen.head.size,
        Size::new(100, 30),
        "focus and hovering are not typing"
    );
    drop(first);
    until("the other takes over", || (rig.pane_size("Ada") == (70, 20)).then_some(()));
}

#[test]
fn stop_ends_a_child_that_ignores_the_hang_up() {
    let rig = Rig::new();
    let agent = rig.script("Ada", "trap '' HUP TERM; echo ready; while :; do sleep 1; done");
    rig.wait_for_text("Ada", "ready");
    assert_eq!(rig.json(&["stop", "Ada"])["exit_code"], 128 + 9);
    assert!(!is_running(&agent["pid"]));
}

/// One pane's shell plays the user's terminal.
#[test]
fn attach_drives_a_pane_and_restores_the_terminal_on_every_exit() {
    let rig = Rig::new();
    rig.script("Inner", r"printf '\033[?1002h\033[>1u\033[?25linner\n'; cat");
    let script = r#"for turn in 1 2 3; do before=$(stty -g); sh -c 'echo $$ >pid; exec bridgeview attach Inner'; [ "$before" = "$(stty -g)" ] && echo restored $turn; read go; done"#;
    let outer = rig.list(&["spawn", "shell", "--name", "Outer", "--", "-c", script]).remove(0);
    let head = || Connection::open(&rig.pane(&outer)).unwrap().snapshot(false).unwrap().screen.head;
    let exits: [&dyn Fn(); 3] = [
        &|| drop(rig.ok(&["keys", "Outer", "Ctrl+]"])),
        &|| signal(&rig.read("pid").unwrap().parse().unwrap(), Signal::TERM),
        &|| drop(rig.ok(&["stop", "Inner"])),
    ];
    for (turn, exit) in (1..).zip(exits) {
        rig.wait_for_text("Outer", "inner\n");
        assert!(head().modes.reports_mouse() && head().modes.kitty_flags() == 1);
        rig.ok(&["keys", "Outer", "--text", &format!("typed {turn}"), "Enter"]);
        rig.wait_for_text("Inner", &format!("typed {turn}\ntyped {turn}"));
        exit();
        rig.wait_for_text("Outer", &format!("restored {turn}"));
        assert!(!head().modes.reports_mouse() && head().modes.kitty_flags() == 0 && head().cursor.visible);
        rig.ok(&["keys", "Outer", "Enter"]);
    }
    rig.fails(&["attach", "Outer"], "needs a terminal");
}

#[test]
fn attach_scrolls_through_the_scrollback_and_sends_those_keys_to_no_program() {
    let rig = Rig::new();
    rig.script("Inner", "seq 1000 20999; stty raw -echo; exec cat >input");
    until("it reads", || rig.read("input"));
    rig.ok(&["spawn", "shell", "--name", "Outer", "--", "-c", "bridgeview attach Inner"]);
    rig.wait_for_text("Outer", "20999");
    let page = rig.json(&["screen", "Outer"])["rows"].as_u64().unwrap() - 1;
    rig.ok(&["keys", "Outer", "Shift+PageUp"]);
    rig.wait_for_text("Outer", &format!(" {page} lines up"));
    rig.ok(&["keys", "Outer", "PageUp"]);
    let screen = rig.wait_for_text("Outer", &format!(" {} lines up", 2 * page));
    assert!(screen.starts_with(&(21000 - 3 * page).to_string()), "{screen}");
    rig.ok(&["keys", "Outer", "Esc"]);
    rig.wait_for_text("Outer", "20999");
    rig.ok(&["keys", "Outer", "x"]);
    rig.wait_for_file("input", "x");

    // The default keeps 20,000 lines, also once the pane has ended.
    rig.ok(&["stop", "Inner"]);
    assert!(rig.ok(&["screen", "Inner", "--history"]).starts_with("1000\n1001\n"));
}

#[test]
fn a_pane_that_no_window_shows_is_told_of_a_new_theme() {
    let rig = Rig::new();
    rig.script("Ada", r"stty raw -echo; printf '\033[?2031h\033[?996n'; exec cat >input");
    rig.wait_for_file("input", "\x1b[?997;1n");
    let scheme = rig.root.join("paper.toml");
    std::fs::write(&scheme, "[colors.primary]\nbackground = '#fff8e0'\nforeground = '#302010'").unwrap();
    rig.configure(&format!("window.theme = {scheme:?}"));
    rig.wait_for_file("input", "\x1b[?997;1n\x1b[?997;2n");
    std::fs::write(&scheme, "[colors.primary]\nbackground = '#302010'\nforeground = '#fff8e0'").unwrap();
    rig.wait_for_file("input", "\x1b[?997;1n\x1b[?997;2n\x1b[?997;1n");
}

#[test]
fn the_theme_of_a_window_that_shows_a_pane_wins_over_the_supervisors() {
    use bridgeview_assets::{DARK, LIGHT};

    let rig = Rig::new();
    let agent = rig.script("Ada", r"stty raw -echo; printf '\033[?2031h\033[?996n'; exec cat >input");
    rig.wait_for_file("input", "\x1b[?997;1n");
    let mut window = viewer(&rig, &agent, Size::new(80, 24));
    window.send(&ToHolder::Watch).unwrap();
    window.send(&ToHolder::Palette(palette_of(&LIGHT))).unwrap();
    rig.wait_for_file("input", "\x1b[?997;1n\x1b[?997;2n");
    let mut supervisor = Connection::open(&rig.pane(&agent)).unwrap();
    supervisor.send(&ToHolder::Palette(palette_of(&DARK))).unwrap();
    supervisor.send(&ToHolder::Input(Input::Bytes(b"end".into()))).unwrap();
    rig.wait_for_file("input", "\x1b[?997;1n\x1b[?997;2nend");
}

/// They are read where cargo has put them.
#[test]
fn the_recordings_of_alacritty_terminal_give_the_same_screen_through_a_holder() {
    use alacritty_terminal::event::VoidListener;
    use alacritty_terminal::index::Line;
    use alacritty_terminal::term::cell::Flags;
    use alacritty_terminal::term::{Config, Term};
    use alacritty_terminal::vte::ansi::{self, Processor};
    use bridgeview_terminal::screen::{Attributes, Color};

    let metadata = std::process::Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--locked", "--filter-platform=host-tuple"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let package = metadata["packages"]
        .as_array()
        .unwrap()
        .iter()
        .find(|package| package["name"] == "alacritty_terminal")
        .unwrap();
    let folders: Vec<_> = Path::new(package["manifest_path"].as_str().unwrap())
        .with_file_name("tests/ref")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(folders.len() >= 40);

    let rig = Rig::new();
    for folder in folders {
        let size: Value = serde_json::from_slice(&std::fs::read(folder.join("size.json")).unwrap()).unwrap();
        let size = Size::new(
            size["columns"].as_u64().unwrap() as u16,
            size["screen_lines"].as_u64().unwrap() as u16,
        );
        let recording = folder.join("alacritty.recording");
        let mut direct = Term::new(Config::default(), &size, VoidListener);
        Processor::<ansi::StdSyncHandler>::new().advance(&mut direct, &std::fs::read(&recording).unwrap());

        let script = r#"stty raw -echo; printf '\033]2;ready\007'; dd bs=1 count=1 >/dev/null 2>&1; cat "$0"; printf '\030\033]2;played\007'; exec sleep 600"#;
        let agent =
            rig.list(&["spawn", "exec", "--", "sh", "-c", script, recording.to_str().unwrap()]).remove(0);
        let (mut viewer, mut screen) = (viewer(&rig, &agent, size), Screen::default());
        for (message, title) in
            [(ToHolder::Watch, "ready"), (ToHolder::Input(Input::Text("x".into())), "played")]
        {
            viewer.send(&message).unwrap();
            while screen.head.title != title {
                if let FromHolder::Frame(frame) = viewer.receive().unwrap() {
                    screen.apply(frame);
                }
            }
        }
        viewer.send(&ToHolder::Stop).unwrap();

        let color = |color: ansi::Color| {
            let index = match color {
                ansi::Color::Spec(rgb) => return Color::Rgb([rgb.r, rgb.g, rgb.b]),
                ansi::Color::Indexed(index) => index.into(),
                ansi::Color::Named(name) => name as usize,
            };
            direct.colors()[index].map_or(u8::try_from(index).map_or(Color::Default, Color::Indexed), |rgb| {
                Color::Rgb([rgb.r, rgb.g, rgb.b])
            })
        };
        for (line, row) in (0..).zip(&screen.rows) {
            let mut shown = Vec::new();
            for run in &row.runs {
                let cells = if run.cluster_width == 0 {
                    run.text.chars().map(String::from).collect()
                } else {
                    vec![run.text.clone()]
                };
                shown.extend(cells.into_iter().map(|text| {
                    (
                        text,
                        run.foreground,
                        run.background,
                        run.attributes.contains(Attributes::BOLD),
                        run.attributes.contains(Attributes::UNDERLINE),
                    )
                }));
            }
            let cells = direct.grid()[Line(line)][..].iter().filter(|cell| {
                !cell.flags.intersects(Flags::WIDE_CHAR_SPACER | Flags::LEADING_WIDE_CHAR_SPACER)
            });
            for (index, cell) in cells.enumerate() {
                let text = [cell.c]
                    .iter()
                    .chain(cell.zerowidth().unwrap_or_default())
                    .collect::<String>()
                    .replace('\t', " ");
                let blank = (" ".into(), color(cell.fg), Color::Default, false, false);
                let expected = (
                    text,
                    color(cell.fg),
                    color(cell.bg),
                    cell.flags.contains(Flags::BOLD),
                    cell.flags.contains(Flags::UNDERLINE),
                );
                assert_eq!(
                    shown.get(index).unwrap_or(&blank),
                    &expected,
                    "{} at {line}, {index}",
                    folder.display()
                );
            }
        }
        let cursor = direct.grid().cursor.point;
        assert_eq!(
            (i32::from(screen.head.cursor.row), usize::from(screen.head.cursor.column)),
            (cursor.line.0, cursor.column.0)
        );
    }
}
