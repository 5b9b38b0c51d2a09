//! Throughput and echo, in turns with tmux and Alacritty.

use std::io::{Read, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::Size;
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::rig::display::{Display, Window};
use crate::rig::{Guarded, Rig, until};
use crate::{child, millis_since, quantile, report_latency};

const SIZE: Size = Size::new(120, 40);
const BYTES: usize = 50_000_000;
const ROUNDS: usize = 5;
const KEYS: usize = 500;
/// For a terminal to finish starting before the clock does.
const SETTLE: Duration = Duration::from_millis(1200);

/// A private server with a client on a PTY. Nothing emulates that PTY, which favours tmux.
struct Tmux<'a> {
    rig: &'a Rig,
    client: Box<dyn portable_pty::Child + Send + Sync>,
    master: Box<dyn portable_pty::MasterPty + Send>,
}

impl<'a> Tmux<'a> {
    fn start(rig: &'a Rig, command: &[String]) -> Self {
        std::fs::write(rig.root.join("tmux.conf"), "set -g status off\nset -g history-limit 5000\n").unwrap();
        let pair = native_pty_system()
            .openpty(PtySize { rows: SIZE.rows, cols: SIZE.columns, ..PtySize::default() })
            .unwrap();
        let mut client = CommandBuilder::new("tmux");
        client.args(
            ["-S", "tmux.sock", "-f", "../tmux.conf", "-T", "RGB", "new-session"]
                .into_iter()
                .chain(command.iter().map(String::as_str)),
        );
        client.env_clear();
        rig.environment.iter().for_each(|(name, value)| client.env(name, value));
        client.env("TERM", "xterm-256color");
        client.cwd(&rig.project);
        Self { rig, client: pair.slave.spawn_command(client).unwrap(), master: pair.master }
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.rig.program("tmux", &["-S", "tmux.sock", "kill-server"]).stderr(Stdio::null()).status();
        let _ = self.client.wait();
    }
}

/// Lets the waiting child go, and returns the megabytes a second that it measured.
fn rate(rig: &Rig) -> f64 {
    sleep(SETTLE);
    std::fs::write(rig.project.join("go"), "").unwrap();
    let rate = until("the child is done", || rig.read("rate")?.strip_suffix('\n')?.parse().ok());
    ["go", "rate"].iter().for_each(|file| std::fs::remove_file(rig.project.join(file)).unwrap());
    rate
}

pub fn throughput() {
    let mut rig = Rig::new();
    let _display = Display::start(&mut rig);
    let rig = &rig;
    let mut random = fastrand::Rng::with_seed(2);
    let redraws: String = std::iter::repeat_with(|| child::redraw(&mut random, SIZE))
        .scan(0, |total, screen| {
            *total += screen.len();
            (*total <= BYTES).then_some(screen)
        })
        .collect();

    let with_viewer = || {
        let mut viewer = child::watch(rig, &child::spawn(rig, &["timed", "output"]), SIZE);
        std::thread::spawn(move || while viewer.receive().is_ok() {});
        rate(rig)
    };
    let in_tmux = || {
        let tmux = Tmux::start(rig, &child::command(&["timed", "output"]));
        let mut client = tmux.master.try_clone_reader().unwrap();
        std::thread::spawn(move || std::io::copy(&mut client, &mut std::io::sink()));
        rate(rig)
    };
    let in_window = || {
        // In this window, the only pane has at least as many cells as the peers do.
        std::fs::write(rig.state.join("layout.json"), r#"{"window": [1440, 810]}"#).unwrap();
        let agent = child::spawn(rig, &["timed", "output"]);
        let window = Window::open(rig);
        let (columns, rows) = window.wait_for_pane(agent["id"].as_str().unwrap());
        assert!(columns >= SIZE.columns.into() && rows >= SIZE.rows.into());
        rate(rig)
    };
    let in_alacritty = || {
        let options = [
            "-o",
            "window.dimensions={columns=120,lines=40}",
            "-o",
            "font.size=9",
            "-o",
            "scrolling.history=5000",
            "-e",
        ];
        let alacritty = std::env::var("ALACRITTY").expect("run tests/bench");
        let _alacritty = Guarded(
            rig.program(&alacritty, &options).args(child::command(&["timed", "output"])).spawn().unwrap(),
        );
        rate(rig)
    };
    let paths: [(&str, &dyn Fn() -> f64); 4] = [
        ("holder with a viewer", &with_viewer),
        ("tmux with a client", &in_tmux),
        ("Bridgeview's window", &in_window),
        ("Alacritty", &in_alacritty),
    ];
    for (name, output) in [("coloured log", child::coloured_log(BYTES)), ("redraws", redraws)] {
        std::fs::write(rig.project.join("output"), output).unwrap();
        let rounds: Vec<_> = (0..ROUNDS).map(|_| paths.map(|(_, measure)| measure())).collect();
        for (index, (path, _)) in paths.iter().enumerate() {
            let rates: Vec<_> = rounds.iter().map(|round| round[index]).collect();
            println!(
                "{name}, {path}: {:.1} MB/s ({:.1} to {:.1})",
                quantile(&rates, 0.5),
                quantile(&rates, 0.0),
                quantile(&rates, 1.0)
            );
        }
    }
}

fn timed(key: usize, press_and_wait: impl FnOnce(char)) -> f64 {
    sleep(Duration::from_millis(5));
    let start = Instant::now();
    // Two characters in turn that no escape sequence of tmux's has.
    press_and_wait(['%', '&'][key % 2]);
    millis_since(start)
}

pub fn echo() {
    let rig = Rig::new();
    let mut viewer = child::watch(&rig, &child::spawn(&rig, &["echo"]), SIZE);
    let mut through_holder = |key: char| {
        viewer.send(&ToHolder::Input(Input::Text(key.into()))).unwrap();
        while !matches!(viewer.receive().unwrap(), FromHolder::Frame(frame) if frame.rows.iter().any(|(_, row)| row.text().ends_with(key)))
        {
        }
    };
    let tmux = Tmux::start(&rig, &child::command(&["echo"]));
    let (mut output, mut input) =
        (tmux.master.try_clone_reader().unwrap(), tmux.master.take_writer().unwrap());
    let mut through_tmux = |key: char| {
        input.write_all(&[key as u8]).unwrap();
        let mut buffer = [0; 4096];
        while output.read(&mut buffer).is_ok_and(|length| !buffer[..length].contains(&(key as u8))) {}
    };
    sleep(SETTLE);
    let (ours, theirs): (Vec<_>, Vec<_>) =
        (0..KEYS).map(|key| (timed(key, &mut through_holder), timed(key, &mut through_tmux))).unzip();
    report_latency("holder", &ours);
    report_latency("tmux", &theirs);

    let mut flooded = child::watch(&rig, &child::spawn(&rig, &["flood"]), SIZE);
    flooded.send(&ToHolder::Input(Input::Text("\n".into()))).unwrap();
    std::thread::spawn(move || while flooded.receive().is_ok() {});
    sleep(SETTLE);
    report_latency(
        "holder, while another pane floods",
        &(0..KEYS).map(|key| timed(key, &mut through_holder)).collect::<Vec<_>>(),
    );
}
