//! The real window on a private X server, driven by xdotool.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use bridgeview_assets::{DARK, Rgb};
use rustix::process::Signal;
use serde_json::Value;
use x11rb::protocol::xproto::{ClientMessageEvent, ConnectionExt, EventMask, ImageFormat};

use super::{Guarded, Rig, signal, until};

const DIGIT_KEY_WIDTH: usize = 17;

pub struct Display(Guarded);

impl Display {
    /// The number is ours to pick: in a network namespace Xvfb would take the user's for free.
    pub fn start(rig: &mut Rig) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let numbers = std::iter::repeat_with(|| {
            100 + std::process::id() % 500 * 40 + STARTED.fetch_add(1, Ordering::Relaxed)
        });
        let number = numbers
            .into_iter()
            .find(|number| !Path::new(&format!("/tmp/.X11-unix/X{number}")).exists())
            .unwrap();
        let mut server = Command::new("Xvfb");
        server.args([
            &format!(":{number}"),
            "-displayfd",
            "1",
            "-screen",
            "0",
            "1920x1080x24",
            "-nolisten",
            "tcp",
            "-noreset",
        ]);
        let mut server =
            Guarded(server.stdout(Stdio::piped()).spawn().expect("Xvfb is not installed: run tests/run"));
        BufReader::new(server.0.stdout.as_mut().unwrap())
            .lines()
            .next()
            .expect("Xvfb did not start")
            .unwrap();
        rig.set("DISPLAY", format!(":{number}"));
        rig.set("XDG_RUNTIME_DIR", rig.root.join("tmp").display());
        rig.set("WINIT_X11_SCALE_FACTOR", 1);
        Self(server)
    }
}

impl Drop for Display {
    /// Not killed outright, so that it removes its socket.
    fn drop(&mut self) {
        signal(&self.0.0.id().into(), Signal::TERM);
        let _ = self.0.0.wait();
    }
}

pub struct Window<'a> {
    rig: &'a Rig,
    pub id: String,
    pub process: Guarded,
}

impl<'a> Window<'a> {
    pub fn open(rig: &'a Rig) -> Self {
        Self::of(rig, rig.command(&[]), "^Bridgeview")
    }

    pub fn of(rig: &'a Rig, mut command: Command, title: &str) -> Self {
        let mut window = Self { rig, id: String::new(), process: Guarded(command.spawn().unwrap()) };
        window.id = until("the window is there", || {
            window
                .xdotool(&["search", "--onlyvisible", "--name", "--class", title])
                .lines()
                .next()
                .map(str::to_owned)
        });
        window.xdotool(&["windowmove", &window.id, "0", "0", "windowfocus", "--sync", &window.id]);
        window
    }

    pub fn xdotool(&self, arguments: &[&str]) -> String {
        String::from_utf8(self.rig.program("xdotool", arguments).output().unwrap().stdout).unwrap()
    }

    /// A chain of xdotool commands, as one line.
    pub fn act(&self, commands: &str) {
        self.xdotool(&commands.split(' ').collect::<Vec<_>>());
    }

    pub fn keys(&self, keys: &str) {
        self.act(&format!("key {keys}"));
    }

    pub fn type_text(&self, text: &str) {
        for line in text.split_inclusive('\n') {
            self.xdotool(&["type", "--", line.trim_end_matches('\n')]);
            if line.ends_with('\n') {
                self.keys("Return");
            }
        }
    }

    pub fn drag(&self, (x, y): (i32, i32), (to_x, to_y): (i32, i32)) {
        self.act(&format!(
            "mousemove {x} {y} mousedown 1 mousemove {} {} mousemove {to_x} {to_y} mouseup 1",
            x + 20,
            y + 2
        ));
    }

    #[track_caller]
    pub fn wait_for_title(&self, title: &str) {
        until(&format!("the title is {title}"), || {
            (self.xdotool(&["getwindowname", &self.id]).trim() == title).then_some(())
        });
    }

    #[track_caller]
    pub fn wait_for_layout(&self, field: &str, is_wanted: impl Fn(&Value) -> bool) {
        until(&format!("the layout's {field} is as wanted"), || {
            let layout: Value =
                serde_json::from_slice(&std::fs::read(self.rig.state.join("layout.json")).ok()?).ok()?;
            is_wanted(&layout[field]).then_some(())
        });
    }

    /// Returns once the pane has the size that the window gives it.
    #[track_caller]
    pub fn wait_for_pane(&self, name: &str) -> (u64, u64) {
        until(&format!("{name} is in the grid"), || {
            Some(self.rig.pane_size(name)).filter(|size| *size != (120, 40))
        })
    }

    /// Sends what a window manager does for a click on the close button.
    pub fn request_close(&self) {
        let (server, _) = x11rb::connect(Some(&self.rig.environment["DISPLAY"])).unwrap();
        let window = self.id.parse().unwrap();
        let atom = |name: &str| server.intern_atom(false, name.as_bytes()).unwrap().reply().unwrap().atom;
        let event =
            ClientMessageEvent::new(32, window, atom("WM_PROTOCOLS"), [atom("WM_DELETE_WINDOW"), 0, 0, 0, 0]);
        server.send_event(false, window, EventMask::NO_EVENT, event).unwrap().check().unwrap();
    }

    /// Returns the pixel at `only`, or else all of the window's, row by row.
    fn pixels(&self, only: Option<(i16, i16)>) -> Vec<Rgb> {
        let (server, _) = x11rb::connect(Some(&self.rig.environment["DISPLAY"])).unwrap();
        let window = self.id.parse().unwrap();
        let size = server.get_geometry(window).unwrap().reply().unwrap();
        let (x, y, width, height) = only.map_or((0, 0, size.width, size.height), |(x, y)| (x, y, 1, 1));
        let image = server.get_image(ImageFormat::Z_PIXMAP, window, x, y, width, height, 0xff_ffff);
        image.unwrap().reply().unwrap().data.chunks(4).map(|pixel| [pixel[2], pixel[1], pixel[0]]).collect()
    }

    fn pixel(&self, x: i16, y: i16) -> Rgb {
        self.pixels(Some((x, y)))[0]
    }

    /// A pane that fills itself with a colour shows by that how far the window has followed it.
    #[track_caller]
    pub fn wait_for_color(&self, color: Rgb) {
        until("the pane has its colour", || (self.pixel(600, 400) == color).then_some(()));
    }

    /// Returns once the Changes tab has drawn the button of its first scope, which waits for the diff.
    #[track_caller]
    pub fn wait_for_diff(&self) {
        // How far down it is depends on the summary. The other views have the queue's cards on the right.
        let is_shown = || {
            self.pixel(1420, 110) == DARK.pane
                && (140..300).step_by(12).any(|y| self.pixel(243, y) == DARK.control)
        };
        until("the diff is shown", || is_shown().then_some(()));
    }

    /// Presses keys whose dialog opens later, and waits until that has dimmed the window.
    #[track_caller]
    pub fn open_dialog(&self, keys: &str) {
        let plain = until("the window is drawn", || Some(self.pixel(2, 2)).filter(|pixel| *pixel != [0; 3]));
        self.keys(keys);
        until("a dialog is open", || (self.pixel(2, 2) != plain).then_some(()));
    }

    /// Whether an answer's digit is lit, which shows that the card has the focus and has been read.
    fn takes_digits(&self) -> bool {
        // The digit's key is the strongest text colour, at 15%, over its button.
        let lit = [0, 1, 2].map(|at| 0.85 * f32::from(DARK.control[at]) + 0.15 * f32::from(DARK.strong[at]));
        let is_lit = |pixel: &Rgb| (0..3).all(|at| (f32::from(pixel[at]) - lit[at]).abs() < 2.0);
        self.pixels(None).split(|pixel| !is_lit(pixel)).any(|run| run.len() == DIGIT_KEY_WIDTH)
    }

    #[track_caller]
    pub fn answer(&self, digit: &str, decision: &str) {
        until("the card takes digits", || self.takes_digits().then_some(()));
        self.keys(digit);
        until(&format!("{digit} answers decision {decision}"), || {
            let open = self.rig.list(&["decisions"]);
            open.iter().all(|open| open["id"].as_i64() != decision.parse().ok()).then_some(())
        });
    }

    /// Returns once no frame is on screen that `answer` could take for the next card's.
    #[track_caller]
    pub fn leave_queue(&self) {
        self.keys("Escape");
        until("no card takes digits", || (!self.takes_digits()).then_some(()));
    }
}

impl Rig {
    pub fn pane_size(&self, name: &str) -> (u64, u64) {
        let screen = self.json(&["screen", name]);
        (screen["columns"].as_u64().unwrap(), screen["rows"].as_u64().unwrap())
    }
}
