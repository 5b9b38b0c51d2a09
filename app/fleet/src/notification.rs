//! Desktop notifications.

use anyhow::Result;

use crate::visible;

const LONGEST_BODY: usize = 600;
const SOUND: &str = if cfg!(target_os = "macos") { "Glass" } else { "message-new-instant" };

/// Blocks until the desktop has taken it.
pub fn show(summary: &str, body: &str, has_sound: bool) -> Result<()> {
    let mut body: String = visible(body).chars().take(LONGEST_BODY).collect();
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
