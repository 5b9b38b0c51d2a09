//! Opens the native window, or says what is missing.

mod event_loop;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bridgeview_api::{Client, Home, Location};

use crate::App;
use crate::scene::Layout;

const X11_LIBRARY_HINT: &str =
    "on Debian or Ubuntu: sudo apt install libx11-xcb1 libxcursor1 libxi6 libxkbcommon-x11-0";
const DRIVER_HINT: &str =
    "on Debian or Ubuntu: sudo apt install libvulkan1 mesa-vulkan-drivers, which also works with no GPU";

/// Software rendering competes with the agents for CPU, so flooding panes repaint less often.
const SOFTWARE_FLOOD_DELAY: Duration = Duration::from_millis(400);

pub fn check_display() -> Result<()> {
    let is_set = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    ensure!(
        cfg!(target_os = "macos") || ["DISPLAY", "WAYLAND_DISPLAY", "WAYLAND_SOCKET"].into_iter().any(is_set),
        "there is no display: neither DISPLAY nor WAYLAND_DISPLAY is set. Run this in a desktop session or \
         over `ssh -X`. The commands in `bridgeview --help` need no display"
    );
    Ok(())
}

pub fn run(home: Home, location: Location) -> Result<()> {
    check_display()?;
    home.create()?;
    // Start the supervisor now, so that it loads the store while the graphics start. The backend's own
    // connection reports any failure.
    let early = home.clone();
    std::thread::spawn(move || Client::connect(&early).is_ok());
    // `App::new` reports a layout that cannot be read.
    let size = Layout::read(&home.layout()).unwrap_or_default().window;
    let viewport = egui::ViewportBuilder::default()
        .with_title("Bridgeview")
        .with_app_id("bridgeview")
        .with_icon(eframe::icon_data::from_png_bytes(bridgeview_assets::ICON_PNG)?)
        .with_inner_size(size)
        .with_min_inner_size([560.0, 400.0]);
    // Ctrl+C, V and X must reach panes as keys. Dithering would speckle flat colours.
    let mut options = eframe::NativeOptions {
        viewport,
        clipboard_shortcuts: false,
        dithering: false,
        ..Default::default()
    };
    allow_largest_window(&mut options);

    // winit panics when it cannot load xkbcommon.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        match panic.payload_as_str().filter(|text| text.contains("xkbcommon")) {
            Some(cause) => {
                eprintln!("bridgeview: a keyboard library is missing ({cause}); {X11_LIBRARY_HINT}");
                std::process::exit(1);
            }
            None => report(panic),
        }
    }));
    let surface = event_loop::Surface::new();
    let create = |creation: &eframe::CreationContext<'_>| {
        let mut app = App::new(&creation.egui_ctx, home, location);
        if let Some((gpu, window)) = creation.wgpu_render_state.as_ref().zip(creation.winit_window()) {
            if gpu.adapter.get_info().device_type == eframe::wgpu::DeviceType::Cpu {
                app.panes.flood_delay = SOFTWARE_FLOOD_DELAY;
            }
            let max_side = gpu.device.limits().max_texture_dimension_2d;
            window.set_max_inner_size(Some(winit::dpi::PhysicalSize::new(max_side, max_side)));
            surface.get_or_init(|| (Arc::downgrade(window), max_side));
            fit_on_monitor(window);
        }
        Ok(Box::new(app) as Box<dyn eframe::App>)
    };
    match event_loop::run(options, Box::new(create), &surface) {
        Ok(None) => Ok(()),
        Ok(Some(cause)) if surface.get().is_none() => {
            bail!("there is no working graphics driver ({cause}). Install a Vulkan driver; {DRIVER_HINT}")
        }
        Ok(Some(cause)) => bail!("the window failed ({cause})"),
        Err(cause) => bail!(
            "cannot open the display ({cause}). Check that DISPLAY names a running server and that its libraries are installed; {X11_LIBRARY_HINT}"
        ),
    }
}

/// eframe allows the monitor's whole height, so the title bar would push the status bar off the screen.
fn fit_on_monitor(window: &winit::window::Window) {
    let Some(monitor) = window.current_monitor().map(|monitor| monitor.size()) else { return };
    let size = window.inner_size();
    if (1..=size.height).contains(&monitor.height) {
        // The result only says whether the resize was immediate.
        let _ = window.request_inner_size(winit::dpi::PhysicalSize::new(size.width, monitor.height * 9 / 10));
    }
}

/// eframe asks for textures of 8,192 pixels at most, which is less than two 5K monitors.
fn allow_largest_window(options: &mut eframe::NativeOptions) {
    if let eframe::egui_wgpu::WgpuSetup::CreateNew(setup) = &mut options.wgpu_options.wgpu_setup {
        let describe = Arc::clone(&setup.device_descriptor);
        setup.device_descriptor = Arc::new(move |adapter| {
            let mut device = describe(adapter);
            device.required_limits.max_texture_dimension_2d = adapter.limits().max_texture_dimension_2d;
            device
        });
    }
}
