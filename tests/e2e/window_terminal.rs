//! The pane as a terminal, in the real window.

use std::io::Write;
use std::process::Stdio;

use crate::rig::display::{Display, Window};
use crate::rig::{Guarded, Rig, until};

/// The middle of a cell of the only pane, at the default size and font.
fn cell(column: i32, row: i32) -> String {
    format!("mousemove {} {}", 245 + 7 * column + 3, 116 + 16 * row + 8)
}

/// One pane that prints `output` and then writes all that it reads to the file `input`.
fn recording(output: &str) -> (Rig, Display) {
    let mut rig = Rig::new();
    let display = Display::start(&mut rig);
    rig.script(
        "Ada",
        &format!(r"until [ -e go ]; do sleep 0.05; done; printf '{output}'; stty raw -echo; exec cat >input"),
    );
    (rig, display)
}

fn attached(rig: &Rig) -> Window<'_> {
    let window = Window::open(rig);
    window.wait_for_pane("Ada");
    std::fs::write(rig.project.join("go"), "").unwrap();
    until("it reads", || rig.read("input"));
    window.wait_for_layout("selected", |selected| selected.is_string());
    window.keys("ctrl+shift+1");
    window
}

fn selection(rig: &Rig, which: &str) -> String {
    String::from_utf8(rig.program("xclip", &["-o", "-selection", which]).output().unwrap().stdout).unwrap()
}

#[track_caller]
fn wait_for_selection(rig: &Rig, which: &str, text: &str) {
    until(&format!("the {which} selection is {text:?}"), || (selection(rig, which) == text).then_some(()));
}

fn own_clipboard(rig: &Rig, kind: &str, bytes: &[u8]) -> Guarded {
    let mut owner = Guarded(
        rig.program("xclip", &["-quiet", "-selection", "clipboard", "-t", kind])
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    owner.0.stdin.take().unwrap().write_all(bytes).unwrap();
    until("xclip owns the clipboard", || {
        (rig.program("xclip", &["-o", "-selection", "clipboard", "-t", kind]).output().unwrap().stdout
            == bytes)
            .then_some(())
    });
    owner
}

#[test]
#[ignore = "needs tests/run"]
fn every_key_but_the_chords_reaches_the_child() {
    let (rig, _display) = recording(r"\033[?1004h");
    let window = attached(&rig);
    rig.wait_for_file("input", "\x1b[I");
    window.keys("ctrl+c ctrl+v ctrl+x ctrl+q ctrl+z Escape Tab shift+Tab Up ctrl+Left alt+b ctrl+underscore F5 BackSpace Return at");
    let expected = "\x1b[I\x03\x16\x18\x11\x1a\x1b\t\x1b[Z\x1b[A\x1b[1;5D\x1bb\x1f\x1b[15~\x7f\r@";
    rig.wait_for_file("input", expected);
    // Detached keys navigate, however fast they follow the chord.
    window.keys("--delay 0 ctrl+shift+d j k Return y");
    until("y arrives", || rig.read("input").filter(|input| input.contains('y')));
    assert_eq!(rig.read("input").unwrap()[expected.len()..].replace("\x1b[I", ""), "\x1b[Oy");
}

#[test]
#[ignore = "needs tests/run"]
fn kitty_keys_outlast_the_window_and_a_german_layout_types_its_own_characters() {
    let (rig, _display) = recording(r"\033[>1u");
    let once = "\x1b[13;2u\r";
    let window = attached(&rig);
    window.keys("shift+Return Return");
    rig.wait_for_file("input", once);
    drop(window);
    assert!(rig.program("setxkbmap", &["de"]).status().unwrap().success());
    let window = attached(&rig);
    window.keys("ctrl+shift+b");
    window.wait_for_layout("view", |view| view == "Board");
    window.keys("ctrl+shift+1 shift+Return Return");
    // By key code: AltGr+Q, AltGr+7, then the dead acute accent and E.
    window.act("keydown 108 key 24 16 keyup 108 key 21 26");
    rig.wait_for_file("input", &format!("{once}{once}@{{é"));
}

#[test]
#[ignore = "needs tests/run"]
fn text_is_selected_copied_and_pasted() {
    let (rig, _display) = recording(r"\033[?2004halpha beta 日本\r\ngamma delta");
    let window = attached(&rig);
    window.act(&format!("{} mousedown 1 {} mouseup 1", cell(6, 0), cell(5, 1)));
    wait_for_selection(&rig, "primary", "beta 日本\ngamma");
    window.act(&format!("keydown alt {} mousedown 1 {} mouseup 1 keyup alt", cell(1, 0), cell(4, 1)));
    wait_for_selection(&rig, "primary", "lph\namm");
    for (place, clicks, text) in [(cell(8, 1), 2, "delta"), (cell(2, 0), 3, "alpha beta 日本")] {
        // One slow frame between the clicks makes them single ones.
        until(&format!("{text:?} is selected"), || {
            window.act(&format!(
                "{} click 1 {place} click --repeat {clicks} --delay 20 1 sleep 1.5",
                cell(30, 5)
            ));
            (selection(&rig, "primary") == text).then_some(())
        });
    }
    window.keys("ctrl+shift+c");
    wait_for_selection(&rig, "clipboard", "alpha beta 日本");
    window.act("click 2");
    let mut expected = "\x1b[200~alpha beta 日本\x1b[201~".to_owned();
    rig.wait_for_file("input", &expected);

    let owner = own_clipboard(&rig, "UTF8_STRING", b"a\x1b[201~b");
    window.keys("ctrl+shift+v");
    expected += "\x1b[200~a[201~b\x1b[201~";
    rig.wait_for_file("input", &expected);
    // Text fields keep the usual keys.
    window.keys("ctrl+shift+t ctrl+v");
    until("the field's text is copied", || {
        // Pressed faster than a slow window draws, the keys would pile up.
        window.keys("ctrl+a ctrl+c sleep 2");
        (!crate::rig::is_running(&owner.0.id().into())).then_some(())
    });
    window.keys("Escape");

    // An agent reads an image from the clipboard itself, once it gets the key.
    let _image = own_clipboard(&rig, "image/png", b"\x89PNG");
    window.keys("ctrl+v");
    rig.wait_for_file("input", &(expected + "\x16"));
}

#[test]
#[ignore = "needs tests/run"]
fn the_mouse_is_reported_unless_shift_is_held_and_links_open() {
    let (mut rig, _display) = recording(r"\033[?1002;1006hsee https://example.test/a");
    let browser = rig.root.join("browser");
    assert!(
        rig.program(
            "sh",
            &[
                "-c",
                r#"printf '#!/bin/sh\necho "$1" >opened\n' >"$0"; chmod +x "$0""#,
                browser.to_str().unwrap()
            ]
        )
        .status()
        .unwrap()
        .success()
    );
    rig.set("BROWSER", browser.display());
    let window = attached(&rig);
    window.act(&format!("{} mousedown 1 {} mouseup 1 click 4", cell(2, 3), cell(4, 3)));
    let expected = "\x1b[<0;3;4M\x1b[<32;5;4M\x1b[<0;5;4m\x1b[<64;5;4M";
    until("the wheel is reported", || rig.read("input").filter(|input| input.starts_with(expected)));
    window.act(&format!("keydown shift {} mousedown 1 {} mouseup 1 keyup shift", cell(0, 0), cell(3, 0)));
    wait_for_selection(&rig, "primary", "see");
    window.act(&format!("{} keydown ctrl click 1 keyup ctrl", cell(10, 0)));
    rig.wait_for_file("opened", "https://example.test/a\n");
    assert_eq!(rig.read("input").unwrap()[expected.len()..].replace("\x1b[<64;5;4M", ""), "");
}

#[test]
#[ignore = "needs tests/run"]
fn scrollback_is_paged_and_searched_and_the_child_can_set_the_clipboard() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.script(
        "Ada",
        r"touch input; seq 1000 1499; echo Needle; seq 2000 2499; read go; printf '\033]52;c;aGk=\007'; cat",
    );
    let window = attached(&rig);
    let top_line = |expected: &str| {
        window.act(&format!("{} mousedown 1 {} mouseup 1", cell(0, 0), cell(9, 0)));
        wait_for_selection(&rig, "primary", expected);
    };
    window.keys("ctrl+shift+Home");
    top_line("1000");
    window.keys("shift+Next");
    top_line(&(999 + rig.pane_size("Ada").1).to_string());

    window.keys("ctrl+shift+f");
    window.type_text("needle");
    window.keys("Escape ctrl+shift+c");
    wait_for_selection(&rig, "clipboard", "Needle");
    window.keys("Return");
    wait_for_selection(&rig, "clipboard", "hi");

    rig.configure("[terminal]\nscrollback = 100");
    until("the scrollback is cut", || {
        (!rig.ok(&["screen", "Ada", "--history"]).contains("Needle")).then_some(())
    });
}

#[test]
#[ignore = "needs tests/run"]
fn settings_reload_live_and_a_hidden_pane_is_not_resized() {
    let (rig, _display) = recording("");
    let window = attached(&rig);
    let normal = rig.pane_size("Ada");
    window.keys("ctrl+equal ctrl+equal");
    until("the text is larger", || (rig.pane_size("Ada").1 < normal.1).then_some(()));
    window.keys("ctrl+0");
    until("it is as before", || (rig.pane_size("Ada") == normal).then_some(()));

    rig.configure("[terminal]\nfont_size = 16\n[keys]\nprefix = 'Ctrl+B'");
    let large = until("the font is larger", || Some(rig.pane_size("Ada")).filter(|size| *size != normal));
    window.keys("ctrl+b ctrl+b ctrl+b b");
    window.wait_for_layout("view", |view| view == "Board");
    rig.wait_for_file("input", "\x02");
    window.xdotool(&["windowsize", &window.id, "1000", "700"]);
    window.wait_for_layout("window", |size| size[0] == 1000.0);
    assert_eq!(rig.pane_size("Ada"), large);
}

#[test]
#[ignore = "needs tests/run"]
fn a_wide_full_screen_program_that_drew_while_hidden_shows_whole() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.configure("[terminal]\nfont_size = 6");
    rig.script("Ada", r"until [ -e go ]; do sleep 0.05; done; trap 'touch resized' WINCH; printf '\033[?1049h\033[HLEFT\033[1;196HRIGHT'; while :; do sleep 0.05; done");
    let window = Window::open(&rig);
    assert!(window.wait_for_pane("Ada").0 >= 200);
    window.keys("b");
    window.wait_for_layout("view", |view| view == "Board");
    std::fs::write(rig.project.join("go"), "").unwrap();
    rig.wait_for_text("Ada", "RIGHT");
    drop(window);
    let window = Window::open(&rig);
    until("the row is copied from the window", || {
        window.keys("ctrl+shift+1");
        window.act("mousemove 400 120 click --repeat 3 --delay 40 1 sleep 1");
        (selection(&rig, "primary").trim_end() == format!("LEFT{:191}RIGHT", "")).then_some(())
    });
    assert_eq!(rig.read("resized"), None);
}

#[test]
#[ignore = "needs tests/run"]
fn the_keypad_types_digits_until_a_program_or_the_user_insists_on_its_codes() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let script = r"until [ -e go ]; do sleep 0.05; done; printf '\033='; stty raw -echo; head -c 3 >input
        printf '\033[?1035l\033[41m\033[2J'; exec cat >>input";
    rig.script("Ada", script);
    let window = attached(&rig);
    window.keys("KP_5 KP_Multiply KP_Enter");
    rig.wait_for_file("input", "5*\r");
    window.wait_for_color(bridgeview_assets::DARK.ansi[1]);
    window.keys("KP_5 5 KP_Multiply KP_Enter Return");
    rig.wait_for_file("input", "5*\r\x1bOu5\x1bOj\x1bOM\r");
}

#[test]
#[ignore = "needs tests/run"]
fn a_click_on_a_path_and_line_opens_the_editor_there() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    rig.script_on_path("code", r#"echo "$@" >opened; exec cat >typed"#);
    rig.set("VISUAL", "code --wait");
    rig.export_in_profile();
    rig.sh("mkdir src; touch src/tax.rs");
    rig.script("Ada", r"touch input; printf 'b/src/tax.rs:12:5\n\033[41m\033[J'; cat");
    let window = attached(&rig);
    window.wait_for_color(bridgeview_assets::DARK.ansi[1]);
    window.act(&format!("{} keydown ctrl click 1 keyup ctrl", cell(4, 0)));
    rig.wait_for_file("opened", &format!("--wait --goto {}/src/tax.rs:12:5\n", rig.project.display()));
    window.type_text("hi");
    window.keys("Return");
    rig.wait_for_file("typed", "hi\n");
}

#[test]
#[ignore = "needs tests/run"]
fn a_window_leaves_room_for_its_title_bar_and_closes_when_asked() {
    let (rig, _display) = recording("");
    std::fs::write(rig.state.join("layout.json"), r#"{"window": [1440, 1080]}"#).unwrap();
    let mut window = Window::open(&rig);
    window.wait_for_layout("window", |size| size[1] == 972.0);
    window.request_close();
    assert!(until("the window's process has ended", || window.process.0.try_wait().unwrap()).success());
}

#[test]
#[ignore = "needs tests/run"]
fn a_window_larger_than_the_driver_can_draw_stays_open() {
    let (rig, _display) = recording("");
    let window = attached(&rig);
    window.xdotool(&["windowsize", &window.id, "8400", "400"]);
    window.wait_for_layout("window", |size| size[0] == 8400.0);
    window.xdotool(&["windowsize", &window.id, "32000", "400"]);
    window.wait_for_layout("window", |size| (8401.0..32000.0).contains(&size[0].as_f64().unwrap()));
    window.xdotool(&["windowsize", &window.id, "1", "1"]);
    window.wait_for_layout("window", |size| size[0] == 1.0);
    window.keys("x");
    rig.wait_for_file("input", "x");
}
