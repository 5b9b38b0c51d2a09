//! The programs that run inside the terminals, and the output that they print.

use std::fmt::Write as _;
use std::io::{Read, Write, stdin, stdout};
use std::time::Instant;

use bridgeview_terminal::Connection;
use bridgeview_terminal::protocol::ToHolder;
use bridgeview_terminal::screen::Size;
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use serde_json::Value;

use crate::rig::Rig;

/// A timed file is printed this often, so that a window draws enough frames to count.
pub const REPEATS: usize = 3;
const WORDS: [&str; 8] =
    ["request", "handled", "in", "cache", "worker-12", "compiling", "src/store/db.rs:141", "ok"];

pub fn command(arguments: &[&str]) -> Vec<String> {
    let program = std::env::current_exe().unwrap().to_string_lossy().into_owned();
    [&program, "child"].iter().chain(arguments).map(|word| word.to_string()).collect()
}

pub fn spawn(rig: &Rig, arguments: &[&str]) -> Value {
    let command = command(arguments);
    rig.list(
        &["spawn", "exec", "--"].into_iter().chain(command.iter().map(String::as_str)).collect::<Vec<_>>(),
    )
    .remove(0)
}

pub fn connect(rig: &Rig, agent: &Value) -> Connection {
    Connection::open(&rig.pane(agent)).unwrap()
}

pub fn watch(rig: &Rig, agent: &Value, size: Size) -> Connection {
    let mut viewer = connect(rig, agent);
    viewer.send(&ToHolder::Resize { size, cell_pixels: (7, 16) }).unwrap();
    viewer.send(&ToHolder::Watch).unwrap();
    viewer
}

pub fn coloured_log(bytes: usize) -> String {
    let (mut random, mut log) = (fastrand::Rng::with_seed(1), String::new());
    while log.len() < bytes {
        let _ = write!(
            log,
            "\x1b[2m12:{:02}:{:02}\x1b[0m \x1b[1;3{}mINFO\x1b[0m",
            random.u8(..60),
            random.u8(..60),
            random.u8(1..7)
        );
        for _ in 0..random.usize(4..14) {
            let word = WORDS[random.usize(..WORDS.len())];
            let _ = if random.u8(..5) == 0 {
                write!(log, " \x1b[3{}m{word}\x1b[0m", random.u8(1..7))
            } else {
                write!(log, " {word}")
            };
        }
        log += "\r\n";
    }
    log
}

/// Every cell new, with a true colour for each word.
pub fn redraw(random: &mut fastrand::Rng, size: Size) -> String {
    let mut screen = String::new();
    for row in 1..=size.rows {
        let _ = write!(screen, "\x1b[{row}H");
        let mut room = usize::from(size.columns);
        while room > 0 {
            let word = format!("{} ", WORDS[random.usize(..WORDS.len())]);
            let word = &word[..word.len().min(room)];
            let _ = write!(
                screen,
                "\x1b[38;2;{};{};{}m{word}",
                random.u8(90..),
                random.u8(90..),
                random.u8(90..)
            );
            room -= word.len();
        }
    }
    screen
}

pub fn run(arguments: &[String]) {
    let mut settings = tcgetattr(stdin()).unwrap();
    settings.make_raw();
    tcsetattr(stdin(), OptionalActions::Now, &settings).unwrap();
    let print = |bytes: &[u8]| stdout().write_all(bytes).and_then(|()| stdout().flush()).unwrap();
    let mut keys = stdin().lock().bytes().map_while(Result::ok);
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // Prints a file once `go` exists, and times it until the terminal answers a query after it.
        ["timed", file] => {
            let bytes = std::fs::read(file).unwrap();
            crate::rig::until("the start", || std::fs::metadata("go").ok());
            let start = Instant::now();
            (0..REPEATS).for_each(|_| print(&bytes));
            print(b"\x1b[6n");
            keys.find(|key| *key == b'R');
            std::fs::write("seconds", format!("{}\n", start.elapsed().as_secs_f64())).unwrap();
        }
        ["flood"] => {
            let log = coloured_log(1 << 20);
            keys.next();
            loop {
                print(log.as_bytes());
            }
        }
        ["echo"] => keys.for_each(|key| print(&[b'\r', b'#', key])),
        ["redraw"] => {
            let mut random = fastrand::Rng::with_seed(std::process::id().into());
            keys.for_each(|_| {
                print(format!("\x1b[?2026h{}\x1b[?2026l", redraw(&mut random, Size::new(100, 30))).as_bytes())
            });
        }
        _ => panic!("no such child: {arguments:?}"),
    }
}
