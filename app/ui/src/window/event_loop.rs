//! Runs eframe behind a filter, for what it would otherwise lose or crash on.

use std::cell::OnceCell;
use std::sync::{Mutex, PoisonError, Weak};

use eframe::{AppCreator, EframeWinitApplication, NativeOptions, UserEvent};
use winit::application::ApplicationHandler;
use winit::dpi::PhysicalSize;
use winit::error::EventLoopError;
use winit::event::{DeviceEvent, DeviceId, StartCause, WindowEvent};
use winit::event_loop::{ActiveEventLoop, EventLoop};
use winit::window::{Window, WindowId};

use crate::keypad;

/// The window, and the longest side in pixels that the graphics driver can draw. The reference is weak,
/// because eframe closes the window by dropping it.
pub type Surface = OnceCell<(Weak<Window>, u32)>;

/// In an event loop that it does not own, eframe only logs the error that ends it.
struct FatalError(Mutex<Option<String>>);

static FATAL_ERROR: FatalError = FatalError(Mutex::new(None));

impl log::Log for FatalError {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target() == "eframe::native::run"
    }

    fn log(&self, record: &log::Record<'_>) {
        if self.enabled(record.metadata()) {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(record.args().to_string());
        }
    }

    fn flush(&self) {}
}

/// Returns eframe's error, if one has ended it.
pub fn run(
    options: NativeOptions,
    create: AppCreator<'_>,
    surface: &Surface,
) -> Result<Option<String>, EventLoopError> {
    if log::set_logger(&FATAL_ERROR).is_ok() {
        log::set_max_level(log::LevelFilter::Error);
    }
    let event_loop = EventLoop::with_user_event().build()?;
    let eframe = eframe::create_native("bridgeview", options, create, &event_loop);
    event_loop.run_app(&mut Filter { eframe, surface })?;
    Ok(FATAL_ERROR.0.lock().unwrap_or_else(PoisonError::into_inner).take())
}

struct Filter<'a, 'b> {
    eframe: EframeWinitApplication<'a>,
    surface: &'b Surface,
}

impl Filter<'_, '_> {
    /// Shrinks a window that is too large to draw, and returns whether it still is.
    fn limit_size(&self) -> bool {
        let Some((window, max_side)) = self.surface.get() else { return false };
        let Some(window) = window.upgrade() else { return false };
        let size = window.inner_size();
        let fitting = PhysicalSize::new(size.width.min(*max_side), size.height.min(*max_side));
        size != fitting && window.request_inner_size(fitting) != Some(fitting)
    }
}

impl ApplicationHandler<UserEvent> for Filter<'_, '_> {
    fn window_event(&mut self, event_loop: &ActiveEventLoop, window: WindowId, mut event: WindowEvent) {
        match &mut event {
            WindowEvent::KeyboardInput { event, .. } => keypad::mark(event),
            WindowEvent::Resized(_) if self.limit_size() => return,
            _ => {}
        }
        self.eframe.window_event(event_loop, window, event);
    }

    fn resumed(&mut self, event_loop: &ActiveEventLoop) {
        self.eframe.resumed(event_loop);
    }

    fn new_events(&mut self, event_loop: &ActiveEventLoop, cause: StartCause) {
        self.eframe.new_events(event_loop, cause);
    }

    fn user_event(&mut self, event_loop: &ActiveEventLoop, event: UserEvent) {
        self.eframe.user_event(event_loop, event);
    }

    fn device_event(&mut self, event_loop: &ActiveEventLoop, device: DeviceId, event: DeviceEvent) {
        self.eframe.device_event(event_loop, device, event);
    }

    fn about_to_wait(&mut self, event_loop: &ActiveEventLoop) {
        self.eframe.about_to_wait(event_loop);
    }

    fn suspended(&mut self, event_loop: &ActiveEventLoop) {
        self.eframe.suspended(event_loop);
    }

    fn exiting(&mut self, event_loop: &ActiveEventLoop) {
        self.eframe.exiting(event_loop);
    }
}
