//! Desktop notifications.

use anyhow::Result;
use bridgeview_store::Decision;

use crate::config::Notifications;
use crate::visible;

const LONGEST_BODY: usize = 600;
const SOUND: &str = if cfg!(target_os = "macos") { "Glass" } else { "message-new-instant" };

/// One notification for all of these.
pub fn announce(decisions: &[&Decision], settings: &Notifications) {
    const MOST_LINES: usize = 5;
    let who =
        |open: &Decision| open.host.iter().fold(open.agent.clone(), |name, host| format!("{name} on {host}"));
    let line =
        |open: &&Decision| format!("{}: {:.100}", who(open), open.text.lines().next().unwrap_or_default());
    let (summary, body) = match decisions {
        _ if !settings.desktop => return,
        [] => return,
        [only] => (format!("{} needs you: {}", who(only), only.kind), only.text.clone()),
        all => (
            format!("{} decisions need you", all.len()),
            Vec::from_iter(all.iter().take(MOST_LINES).map(line)).join("\n"),
        ),
    };
    send(summary, body, settings.sound);
}

pub fn send(summary: String, body: String, has_sound: bool) {
    std::thread::spawn(move || {
        show(&summary, &body, has_sound)
            .inspect_err(|error| tracing::warn!("cannot notify the desktop: {error:#}"))
    });
}

/// Blocks until the desktop has taken it.
fn show(summary: &str, body: &str, has_sound: bool) -> Result<()> {
    let mut body: String = visible(body).chars().take(LONGEST_BODY).collect();
    // Or the library asks the user to choose an application. Ours is known only when run from its bundle.
    #[cfg(target_os = "macos")]
    let _ = notify_rust::set_application("com.apple.Finder");
    let mut notification = notify_rust::Notification::new();
    // Elsewhere a body is markup.
    if !cfg!(target_os = "macos") {
        body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    }
    notification.appname("Bridgeview").summary(&visible(summary)).body(&body);
    if has_sound {
        notification.sound_name(SOUND);
    }
    Ok(notification.show().map(drop)?)
}

/// The name of what shows them.
pub fn server() -> Result<String> {
    #[cfg(not(target_os = "macos"))]
    return Ok(notify_rust::get_server_information()?.name);
    #[cfg(target_os = "macos")]
    Ok("Notification Center".into())
}
