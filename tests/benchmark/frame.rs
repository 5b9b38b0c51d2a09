//! The CPU time of the whole window's frame, pass and tessellation, on sixteen real panes.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use bridgeview_api::{Home, Location};
use bridgeview_terminal::input::Input;
use bridgeview_terminal::protocol::ToHolder;
use bridgeview_ui::App;
use egui::{Context, Event, Pos2, RawInput, Rect, pos2};
use rustix::time::{ClockId, clock_gettime};

use crate::rig::{Rig, until};
use crate::{child, quantile};

pub const FRAMES: usize = 100;

fn thread_millis() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 * 1e3 + time.tv_nsec as f64 / 1e6
}

/// Exits as the real window does, or a late save of its layout would replace the next window's.
struct RunningApp(App);

impl Drop for RunningApp {
    fn drop(&mut self) {
        eframe::App::on_exit(&mut self.0);
    }
}

/// Each call is one frame with these events, and returns its CPU time in milliseconds.
pub fn headless_window(state: &Path, project: &Path, corner: Pos2) -> impl FnMut(Vec<Event>) -> f64 + use<> {
    let mut frame = window_with_text(state, project, corner, "");
    move |events| frame(events).0
}

/// The same, but each frame also says whether it has drawn this text.
pub fn window_with_text(
    state: &Path,
    project: &Path,
    corner: Pos2,
    text: &'static str,
) -> impl FnMut(Vec<Event>) -> (f64, bool) + use<> {
    let context = Context::default();
    let mut running = RunningApp(App::new(&context, Home::at(state.into()), Location::of(project).unwrap()));
    move |events| {
        let RunningApp(app) = &mut running;
        let input = RawInput {
            events,
            screen_rect: Some(Rect::from_min_max(Pos2::ZERO, corner)),
            ..RawInput::default()
        };
        let start = thread_millis();
        let mut output = context.run_ui(input, |ui| {
            app.take_events(ui.ctx());
            app.draw(ui);
        });
        output.textures_delta.clear();
        let has_text = output
            .shapes
            .iter()
            .any(|it| matches!(&it.shape, egui::Shape::Text(shape) if shape.galley.text().contains(text)));
        drop(context.tessellate(output.shapes, output.pixels_per_point));
        (thread_millis() - start, has_text)
    }
}

pub fn cpu() {
    let rig = Rig::new();
    rig.configure("[window]\nmin_pane_columns = 100");
    let agents: Vec<_> = (0..16).map(|_| child::spawn(&rig, &["redraw"])).collect();
    let mut panes: Vec<_> = agents.iter().map(|agent| child::connect(&rig, agent)).collect();
    let mut frame = headless_window(&rig.state, &rig.project, pos2(3434.0, 2236.0));
    until("all panes are 100 by 30", || {
        frame(Vec::new());
        agents.iter().all(|agent| rig.pane_size(agent["id"].as_str().unwrap()) == (100, 30)).then_some(())
    });
    for (what, changing) in [("16 panes change", 16), ("one pane changes", 1), ("the mouse moves", 0)] {
        let measure = |index: usize| {
            panes[..changing]
                .iter_mut()
                .for_each(|pane| pane.send(&ToHolder::Input(Input::Text("x".into()))).unwrap());
            sleep(Duration::from_millis(if changing > 1 { 50 } else { 16 }));
            frame(Vec::from_iter(
                (changing == 0).then(|| Event::PointerMoved(pos2(300.0 + 25.0 * index as f32, 400.0))),
            ))
        };
        let millis: Vec<_> = (0..FRAMES).map(measure).collect();
        println!("{what}: median {:.2} ms, p90 {:.2} ms", quantile(&millis, 0.5), quantile(&millis, 0.9));
    }
}
