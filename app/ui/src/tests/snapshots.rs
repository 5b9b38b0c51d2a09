//! Pictures of the main views. `UPDATE_SNAPSHOTS=1 tests/run snapshots` replaces them.

use bridgeview_api::config::ThemeChoice;
use egui_kittest::SnapshotOptions;

use super::fleet::fleet;
use super::reader::{PLAN, plan};
use super::review::{second_round, with_evidence};
use super::*;

fn compare(window: &mut Window, name: &str) {
    // Versions of the software renderer differ slightly at the edges of shapes.
    let options =
        SnapshotOptions::new().output_path("src/tests/snapshots").threshold(4.0).max_failed_pixels(100);
    window.read();
    window.harness.snapshot_options(name, &options);
}

#[test]
#[ignore = "needs tests/run"]
fn the_main_views_look_as_they_did() {
    let mut snapshot = fleet();
    let Decision { agent, agent_id, project, created_at, .. } = snapshot.decisions[0].clone();
    snapshot.decisions[0] = Decision { agent, agent_id, project, created_at, ..plan(PLAN) };
    let mut window = Window::sized(snapshot, 1280.0, 800.0);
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
}

#[test]
#[ignore = "needs tests/run"]
fn the_changes_tab_looks_as_it_did() {
    let mut snapshot = fleet();
    snapshot.agents.insert(0, with_evidence(super::work::in_review()));
    let mut window = Window::sized(snapshot, 1440.0, 900.0);
    window.shifted(Key::V);
    window.load("bo", second_round());
    compare(&mut window, "review");
}
