//! Follows the desktop portal's colour scheme, because winit reports none on Linux.

use zbus::blocking::{Connection, Proxy};
use zbus::zvariant::OwnedValue;

use super::{Event, EventSender};

const SETTING: (&str, &str) = ("org.freedesktop.appearance", "color-scheme");
/// GNOME's light style is 0, which means no preference, and other desktops' is 2.
const PREFERS_DARK: u32 = 1;

pub(super) fn follow(events: &EventSender) -> zbus::Result<()> {
    let portal = Proxy::new(
        &Connection::session()?,
        "org.freedesktop.portal.Desktop",
        "/org/freedesktop/portal/desktop",
        "org.freedesktop.portal.Settings",
    )?;
    let report = |value: OwnedValue| {
        value.downcast_ref().is_ok_and(|it: u32| events.send(Event::SystemTheme(it != PREFERS_DARK)))
    };
    let changes = portal.receive_signal_with_args("SettingChanged", &[(0, SETTING.0), (1, SETTING.1)])?;
    report(portal.call("Read", &SETTING)?);
    for change in changes {
        let (_, _, value): (String, String, OwnedValue) = change.body().deserialize()?;
        report(value);
    }
    Ok(())
}
