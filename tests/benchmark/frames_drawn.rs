//! Counts the frames that a window really presents, and limits those of a terminal that follows the monitor.

use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::damage::{ConnectionExt as _, ReportLevel};
use x11rb::protocol::randr::{ConnectionExt as _, ModeInfo};
use x11rb::protocol::xproto::ConnectionExt as _;
use x11rb::rust_connection::RustConnection;

use crate::rig::Rig;

fn connect(rig: &Rig) -> RustConnection {
    x11rb::connect(Some(&rig.environment["DISPLAY"])).unwrap().0
}

/// The X server reports each picture that is put on the window, with its own clock.
pub struct FrameCounter(RustConnection);

impl FrameCounter {
    pub fn start(rig: &Rig, window: &str) -> Self {
        let server = connect(rig);
        server.damage_query_version(1, 1).unwrap().reply().unwrap();
        let id = server.generate_id().unwrap();
        server
            .damage_create(id, window.parse().unwrap(), ReportLevel::RAW_RECTANGLES)
            .unwrap()
            .check()
            .unwrap();
        let counter = Self(server);
        // The server starts by reporting the whole window.
        counter.take();
        counter
    }

    /// The frames since the last call. One may come in several strips, of which one is at the top.
    pub fn take(&self) -> usize {
        self.0.get_input_focus().unwrap().reply().unwrap();
        let events = std::iter::from_fn(|| self.0.poll_for_event().unwrap());
        events.filter(|event| matches!(event, Event::DamageNotify(damage) if damage.area.y == 0)).count()
    }
}

pub fn set_refresh_rate(rig: &Rig, hertz: f64) {
    let server = connect(rig);
    let screen = &server.setup().roots[0];
    let [width, height] = [screen.width_in_pixels, screen.height_in_pixels];
    let name = uuid::Uuid::new_v4().to_string();
    let info = ModeInfo {
        width,
        height,
        htotal: width,
        vtotal: height,
        dot_clock: (hertz * f64::from(width) * f64::from(height)) as u32,
        name_len: name.len() as u16,
        ..ModeInfo::default()
    };
    let mode = server.randr_create_mode(screen.root, info, name.as_bytes()).unwrap().reply().unwrap().mode;
    let resources = server.randr_get_screen_resources(screen.root).unwrap().reply().unwrap();
    server.randr_add_output_mode(resources.outputs[0], mode).unwrap().check().unwrap();
    let upright = x11rb::protocol::randr::Rotation::ROTATE0;
    let outputs = &resources.outputs[..1];
    let set = server.randr_set_crtc_config(
        resources.crtcs[0],
        0,
        resources.config_timestamp,
        0,
        0,
        mode,
        upright,
        outputs,
    );
    set.unwrap().reply().unwrap();
}
