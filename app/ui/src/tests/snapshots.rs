//! Pictures of the main views. `UPDATE_SNAPSHOTS=1 tests/run snapshots` replaces them.

use bridgeview_api::config::ThemeChoice;
use egui_kittest::SnapshotOptions;

use super::fleet::fleet;
use super::reader::{PLAN, plan};
use super::review::{second_round, with_evidence};
use super::*;

#[test]
#[ignore = "needs tests/run"]
fn the_main_views_look_as_they_did() {
    // Versions of the software renderer differ slightly at the edges of shapes.
    let options =
        SnapshotOptions::new().output_path("src/tests/snapshots").threshold(4.0).max_failed_pixels(100);
    let mut snapshot = fleet();
    let Decision { agent, agent_id, project, created_at, .. } = snapshot.decisions[0].clone();
    snapshot.decisions[0] = Decision { agent, agent_id, project, created_at, ..plan(PLAN) };
    let mut window = Window::sized(snapshot, 1280.0, 800.0);
    let compare = |window: &mut Window, name: &str| {
        window.read();
        window.harness.snapshot_options(name, &options);
    };
    compare(&mut window, "grid");
    window.press(&[Key::B]);
    compare(&mut window, "board");
    window.chord(Key::J);
    window.press(&[Key::Z]);
    compare(&mut window, "reader");
    window.harness.state_mut().config.window.theme = ThemeChoice::Light;
    window.shifted(Key::B);
    compare(&mut window, "list-light");
    window.open_composer();
    window.write("Stock goes negative. Fix it in @src");
    compare(&mut window, "composer-light");
    window.press(&[Key::Escape, Key::V]);
    let app = window.harness.state();
    let reviewed = app.snapshot.agent(app.state.layout.selected.as_ref().unwrap()).unwrap().clone();
    window.send_event(BackendEvent::Update(Update::Agent(with_evidence(reviewed.clone()).into())));
    window.load(&reviewed.id, second_round());
    compare(&mut window, "review-light");
}
