//! Desktop notifications.

use anyhow::Result;
use bridgeview_store::Decision;
use bridgeview_store::text::visible;

use crate::config::Notifications;

const MAX_BODY_LENGTH: usize = 600;
const SOUND: &str = if cfg!(target_os = "macos") { "Glass" } else { "message-new-instant" };

#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub summary: String,
    pub body: String,
    pub has_sound: bool,
}

fn agent_label(decision: &Decision) -> String {
    decision.host.iter().fold(decision.agent.clone(), |name, host| format!("{name} on {host}"))
}

/// It has nothing of what the requests say.
pub fn title(decisions: &[&Decision]) -> String {
    match decisions {
        [only] => format!("{} needs you: {}", agent_label(only), only.kind),
        all => format!("{} decisions need you", all.len()),
    }
}

/// Builds a single notification that covers all of `decisions`.
pub fn about(decisions: &[&Decision], settings: &Notifications) -> Option<Notification> {
    const MAX_LINES: usize = 5;
    let line = |decision: &&Decision| {
        format!("{}: {:.100}", agent_label(decision), decision.text.lines().next().unwrap_or_default())
    };
    let body = match decisions {
        _ if !settings.desktop => return None,
        [] => return None,
        [only] => only.text.clone(),
        all => Vec::from_iter(all.iter().take(MAX_LINES).map(line)).join("\n"),
    };
    Some(Notification { summary: title(decisions), body, has_sound: settings.sound })
}

/// Blocks until the desktop has accepted the notification.
pub fn show(Notification { summary, body, has_sound }: &Notification) -> Result<()> {
    let mut body: String = visible(body).chars().take(MAX_BODY_LENGTH).collect();
    // Without this, the library asks the user to choose an application. Finder is used because Bridgeview's
    // own identifier is known only when it runs from its bundle.
    #[cfg(target_os = "macos")]
    let _ = notify_rust::set_application("com.apple.Finder");
    let mut notification = notify_rust::Notification::new();
    // Other platforms parse the body as markup.
    if !cfg!(target_os = "macos") {
        body = body.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    }
    notification.appname("Bridgeview").summary(&visible(summary)).body(&body);
    if *has_sound {
        notification.sound_name(SOUND);
    }
    Ok(notification.show().map(drop)?)
}

/// Returns the name of the notification server.
pub fn server() -> Result<String> {
    #[cfg(not(target_os = "macos"))]
    return Ok(notify_rust::get_server_information()?.name);
    #[cfg(target_os = "macos")]
    Ok("Notification Center".into())
}
