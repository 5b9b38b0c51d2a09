//! Throughput, memory and echo, in turns with tmux and Alacritty.

use std::io::{Read, Write};
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::Size;
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::costs::anonymous_mebibytes;
use crate::frames_drawn::{FrameCounter, set_refresh_rate};
use crate::rig::display::{Display, Window};
use crate::rig::{Rig, until};
use crate::{child, millis_since, quantile, report_latency};

const SIZE: Size = Size::new(120, 40);
const BYTES: usize = 50_000_000;
/// Bridgeview's default, which the peers are given too.
const SCROLLBACK: usize = 20_000;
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
        std::fs::write(
            rig.root.join("tmux.conf"),
            format!("set -g status off\nset -g history-limit {SCROLLBACK}\n"),
        )
        .unwrap();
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

    fn discard_output(&self) {
        let mut client = self.master.try_clone_reader().unwrap();
        std::thread::spawn(move || std::io::copy(&mut client, &mut std::io::sink()));
    }
}

impl Drop for Tmux<'_> {
    fn drop(&mut self) {
        let _ = self.rig.program("tmux", &["-S", "tmux.sock", "kill-server"]).stderr(Stdio::null()).status();
        let _ = self.client.wait();
    }
}

#[derive(Clone, Copy)]
struct Throughput {
    megabytes_per_second: f64,
    frames_per_second: f64,
}

/// Lets the waiting child go, and returns what it measured. Frames are counted if there is a window.
fn measure(rig: &Rig, window: Option<&str>) -> Throughput {
    sleep(SETTLE);
    let frames = window.map(|window| FrameCounter::start(rig, window));
    std::fs::write(rig.project.join("go"), "").unwrap();
    let seconds: f64 = until("the child is done", || rig.read("seconds")?.strip_suffix('\n')?.parse().ok());
    let frames = frames.map_or(0, |frames| frames.take());
    ["go", "seconds"].iter().for_each(|file| std::fs::remove_file(rig.project.join(file)).unwrap());
    Throughput {
        megabytes_per_second: (BYTES * child::REPEATS) as f64 / 1e6 / seconds,
        frames_per_second: frames as f64 / seconds,
    }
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
        measure(rig, None)
    };
    let in_tmux = || {
        let tmux = Tmux::start(rig, &child::command(&["timed", "output"]));
        tmux.discard_output();
        measure(rig, None)
    };
    // This shows how much of the time is the kernel's.
    let unparsed = || {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::from_argv(Vec::from_iter(
            child::command(&["timed", "output"]).into_iter().map(Into::into),
        ));
        command.cwd(&rig.project);
        let mut child = pair.slave.spawn_command(command).unwrap();
        let mut output = pair.master.try_clone_reader().unwrap();
        let mut input = pair.master.take_writer().unwrap();
        let length = std::fs::metadata(rig.project.join("output")).unwrap().len() as usize * child::REPEATS;
        std::thread::spawn(move || {
            std::io::copy(&mut (&mut output).take(length as u64), &mut std::io::sink()).unwrap();
            input.write_all(b"\x1b[1;1R").unwrap();
        });
        let measured = measure(rig, None);
        child.wait().unwrap();
        measured
    };
    let in_window = || {
        // In this window, the only pane has at least as many cells as the peers do.
        std::fs::write(rig.state.join("layout.json"), r#"{"window": [1440, 810]}"#).unwrap();
        let agent = child::spawn(rig, &["timed", "output"]);
        let window = Window::open(rig);
        let (columns, rows) = window.wait_for_pane(agent["id"].as_str().unwrap());
        assert!(columns >= SIZE.columns.into() && rows >= SIZE.rows.into());
        measure(rig, Some(&window.id))
    };
    // Alacritty draws at most once for each refresh of the monitor.
    let in_alacritty = |hertz: f64| {
        set_refresh_rate(rig, hertz);
        let history = format!("scrolling.history={SCROLLBACK}");
        let options =
            ["-o", "window.dimensions={columns=120,lines=40}", "-o", "font.size=9", "-o", &history, "-e"];
        let mut alacritty = rig.program(&std::env::var("ALACRITTY").expect("run tests/bench"), &options);
        alacritty.args(child::command(&["timed", "output"]));
        let window = Window::of(rig, alacritty, "Alacritty");
        let measured = measure(rig, Some(&window.id));
        set_refresh_rate(rig, 60.0);
        measured
    };
    let paths = [
        "holder with a viewer",
        "tmux with a client",
        "Bridgeview's window",
        "Alacritty at the window's frame rate",
        "Alacritty at 60 Hz",
        "a reader that parses nothing",
    ];
    for (name, output) in [("coloured log", child::coloured_log(BYTES)), ("redraws", redraws)] {
        std::fs::write(rig.project.join("output"), output).unwrap();
        let round = |_| {
            let window = in_window();
            [
                with_viewer(),
                in_tmux(),
                window,
                in_alacritty(window.frames_per_second),
                in_alacritty(60.0),
                unparsed(),
            ]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        for (index, path) in paths.iter().enumerate() {
            let rates: Vec<_> = rounds.iter().map(|round| round[index].megabytes_per_second).collect();
            let frames: Vec<_> = rounds.iter().map(|round| round[index].frames_per_second).collect();
            let [median, slowest, fastest] = [0.5, 0.0, 1.0].map(|share| quantile(&rates, share));
            let frames = Some(quantile(&frames, 0.5)).filter(|frames| *frames > 0.0);
            let frames = frames.map(|frames| format!(", {frames:.1} frames a second")).unwrap_or_default();
            println!("{name}, {path}: {median:.1} MB/s ({slowest:.1} to {fastest:.1}){frames}");
        }
    }
}

pub fn memory() {
    let rig = Rig::new();
    let log = child::coloured_log(4 << 20);
    for lines in [0, 5000, SCROLLBACK] {
        std::fs::write(rig.project.join("log"), String::from_iter(log.split_inclusive('\n').take(lines)))
            .unwrap();
        let script = "until [ -e go ]; do sleep 0.05; done; cat log; echo done; exec cat";
        let name = format!("Lines{lines}");
        let agent = rig.script(&name, script);
        let mut viewer = child::watch(&rig, &agent, SIZE);
        std::thread::spawn(move || while viewer.receive().is_ok() {});
        let tmux = Tmux::start(&rig, &["sh", "-c", script].map(Into::into));
        tmux.discard_output();
        sleep(SETTLE);
        std::fs::write(rig.project.join("go"), "").unwrap();
        rig.wait_for_text(&name, "done");
        until("tmux has it all", || {
            rig.sh("tmux -S tmux.sock capture-pane -p").contains("done").then_some(())
        });
        std::fs::remove_file(rig.project.join("go")).unwrap();
        let server = rig.sh("tmux -S tmux.sock display -p '#{pid}'").parse().unwrap();
        let [ours, theirs] = [&agent["holder_pid"], &server].map(anonymous_mebibytes);
        println!("{lines} coloured lines: holder {ours:.2} MiB, tmux's server {theirs:.2} MiB");
    }
    let flooding = child::spawn(&rig, &["flood"]);
    let mut stalled = child::watch(&rig, &flooding, SIZE);
    stalled.send(&ToHolder::Input(Input::Text("\n".into()))).unwrap();
    for seconds in [5, 10, 15] {
        sleep(Duration::from_secs(5));
        println!(
            "after {seconds} s of flood with a stalled viewer: {:.2} MiB",
            anonymous_mebibytes(&flooding["holder_pid"])
        );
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
