//! Opens the window, and installs its desktop entry and icons.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use bridgeview_api::Location;
use bridgeview_assets::{DESKTOP_ENTRY, ICON_PNG, ICON_SVG};
use bridgeview_store::file::ignore_not_found;
use serde_json::json;

use crate::Context;

pub fn open_window(context: &Context) -> Result<()> {
    let mut location = context.location()?;
    // Finder starts applications in `/`, so use the home folder instead.
    if let Some(home) = std::env::home_dir().filter(|_| context.directory.is_none() && location.folder == "/")
    {
        location = Location::of(&home)?;
    }
    crate::window::run(context.home().clone(), location)
}

pub fn install(context: &Context, remove: bool) -> Result<()> {
    ensure!(
        !cfg!(target_os = "macos"),
        "macOS has no desktop entries; assets/desktop/macos-bundle in the source makes an app bundle"
    );
    ensure!(remove || cfg!(feature = "window"), "this build has no window for a desktop entry to open");
    let data =
        directories::BaseDirs::new().context("there is no home folder; set HOME")?.data_dir().to_owned();
    // Use the absolute path, because a desktop's PATH rarely includes ~/.cargo/bin.
    let entry =
        DESKTOP_ENTRY.replace("\nExec=bridgeview", &format!("\nExec={}", quoted(&std::env::current_exe()?)?));
    let files = [
        (data.join("applications/bridgeview.desktop"), entry.as_bytes()),
        (data.join("icons/hicolor/scalable/apps/bridgeview.svg"), ICON_SVG),
        (data.join("icons/hicolor/512x512/apps/bridgeview.png"), ICON_PNG),
    ];
    for (path, contents) in &files {
        let done = match remove {
            true => ignore_not_found(fs::remove_file(path)),
            false => {
                fs::create_dir_all(path.parent().unwrap_or(&data)).and_then(|()| fs::write(path, contents))
            }
        };
        done.with_context(|| format!("cannot change {}", path.display()))?;
    }
    let paths = files.map(|(path, _)| path.to_string_lossy().into_owned());
    context.output.show(&json!({ "installed": !remove, "files": paths }), || {
        format!("{} {} and its icons.", if remove { "Removed" } else { "Installed" }, paths[0])
    })
}

/// Quotes a path as the Desktop Entry Specification requires: it is escaped once as an argument and again as
/// a string value.
fn quoted(program: &Path) -> Result<String> {
    let text = program.to_str().filter(|text| !text.contains(char::is_control));
    let text = text.context("a desktop entry cannot name this binary's path; move the binary")?;
    let escaped = ['\\', '"', '`', '$']
        .iter()
        .fold(text.to_owned(), |text, mark| text.replace(*mark, &format!("\\{mark}")));
    Ok(format!("\"{}\"", escaped.replace('\\', "\\\\").replace('%', "%%")))
}
