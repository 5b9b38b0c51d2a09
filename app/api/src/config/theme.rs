//! The window's theme: a built-in one, or one made from a colour scheme file of Alacritty's.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use bridgeview_assets::{DARK, LIGHT, Rgb, Theme};
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};
use bridgeview_terminal::screen::Palette;
use serde::Deserialize;

use super::{one_of, parse_toml};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum ThemeChoice {
    Dark,
    Light,
    System,
    /// The path as written.
    File(String),
}

impl TryFrom<String> for ThemeChoice {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        if written.contains(['/', '.']) {
            return Ok(Self::File(written));
        }
        one_of(&written, [("dark", Self::Dark), ("light", Self::Light), ("system", Self::System)])
            .map_err(|cause| format!("{cause}; or give the path of an Alacritty colour scheme"))
    }
}

pub fn palette_of(theme: &Theme) -> Palette {
    Palette { foreground: theme.text, background: theme.pane, named: theme.ansi }
}

/// Any other setting is ignored, so that a whole `alacritty.toml` can be named too.
#[derive(Deserialize)]
struct Scheme {
    colors: Colors,
}

#[derive(Deserialize)]
struct Colors {
    primary: Primary,
    #[serde(default)]
    normal: HashMap<String, Hex>,
    #[serde(default)]
    bright: HashMap<String, Hex>,
}

#[derive(Deserialize)]
struct Primary {
    foreground: Hex,
    background: Hex,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Hex(Rgb);

impl TryFrom<String> for Hex {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let digits = written.trim().to_lowercase();
        let digits = digits.strip_prefix('#').or(digits.strip_prefix("0x"));
        let number = digits
            .filter(|digits| digits.len() == 6 && !digits.starts_with('+'))
            .and_then(|digits| u32::from_str_radix(digits, 16).ok());
        let [_, red, green, blue] =
            number.ok_or_else(|| format!("{written:?} is not a colour such as \"#1d2021\""))?.to_be_bytes();
        Ok(Self([red, green, blue]))
    }
}

pub(super) fn load(path: &Path) -> Result<&'static Theme> {
    let text = read_text(path, MAX_SMALL_FILE_BYTES)
        .with_context(|| format!("cannot read the theme {}", path.display()))?;
    let scheme: Scheme =
        parse_toml(&text, path).context("the theme is not an Alacritty colour scheme in TOML")?;
    Ok(intern(theme_of(&scheme.colors)))
}

/// Views copy a reference to the theme freely, so each distinct theme lives as long as the process.
fn intern(theme: Theme) -> &'static Theme {
    static THEMES: Mutex<Vec<&'static Theme>> = Mutex::new(Vec::new());
    let mut themes = THEMES.lock().unwrap_or_else(PoisonError::into_inner);
    themes.iter().copied().find(|known| **known == theme).unwrap_or_else(|| {
        let new = &*Box::leak(Box::new(theme));
        themes.push(new);
        new
    })
}

/// The surfaces and the text follow the scheme. The states keep their built-in colours, because a scheme's
/// red and green need not look red and green.
fn theme_of(colors: &Colors) -> Theme {
    const NAMES: [&str; 8] = ["black", "red", "green", "yellow", "blue", "magenta", "cyan", "white"];
    let Primary { foreground: Hex(foreground), background: Hex(background) } = colors.primary;
    let is_dark = Palette { foreground, background, ..Palette::default() }.is_dark();
    let (built_in, strongest) = if is_dark { (DARK, [255; 3]) } else { (LIGHT, [0; 3]) };
    let surface = |share: f32| mix(background, strongest, share);
    let ansi = std::array::from_fn(|index| {
        let name = NAMES[index % 8];
        // A missing bright colour is the normal one, except black, which is often the background too.
        let normal = colors.normal.get(name).filter(|_| index != 8);
        let own = colors.bright.get(name).filter(|_| index >= 8).or(normal);
        own.map_or(built_in.ansi[index], |hex| hex.0)
    });
    Theme {
        window: mix(background, [0; 3], if is_dark { 0.2 } else { 0.035 }),
        pane: background,
        card: mix(background, [255; 3], if is_dark { 0.03 } else { 0.4 }),
        control: surface(0.08),
        hover: surface(0.13),
        line: surface(0.11),
        strong: mix(foreground, strongest, 0.6),
        text: foreground,
        weak: mix(mix(foreground, strongest, 0.3), background, 0.35),
        ansi,
        ..built_in
    }
}

fn mix(from: Rgb, to: Rgb, share: f32) -> Rgb {
    std::array::from_fn(|index| {
        (f32::from(from[index]) * (1.0 - share) + f32::from(to[index]) * share).round() as u8
    })
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    fn load(scheme: &str) -> Config {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("paper.toml"), scheme).unwrap();
        std::fs::write(folder.path().join("config.toml"), "window.theme = 'paper.toml'").unwrap();
        Config::load(&folder.path().join("config.toml")).unwrap()
    }

    #[test]
    fn a_scheme_gives_the_panes_their_colours_and_decides_between_dark_and_light() {
        let config = load(
            "\u{feff}[font]\r\nsize = 9\r\n[colors.primary]\r\nbackground = '#FFF8E0'\r\nforeground = '0x302010'\r\n\
             [colors.cursor]\r\ntext = 'CellBackground'\r\n[colors.normal]\r\nblack = '#fff8e0'\r\nred = '#aa0000'\r\nblue = '#0000aa'\r\n\
             [colors.bright]\r\nred = '#ff0000'",
        );
        let theme = config.window.resolve_theme(false);
        assert_eq!((theme.is_dark, theme.pane, theme.text), (false, [255, 248, 224], [48, 32, 16]));
        assert_eq!([1, 9, 12].map(|index| theme.ansi[index]), [[170, 0, 0], [255, 0, 0], [0, 0, 170]]);
        assert_eq!(theme.ansi[8], bridgeview_assets::LIGHT.ansi[8]);
    }

    #[test]
    fn a_broken_scheme_is_reported_and_leaves_the_configuration_usable() {
        for (scheme, cause) in [
            ("[colors.primary]\nforeground = '#fff'", "paper.toml, line 2: \"#fff\" is not a colour"),
            ("colors:\n  primary:", "not an Alacritty colour scheme in TOML"),
            ("", "missing field `colors`"),
        ] {
            let window = load(scheme).window;
            assert!(window.theme_problem().unwrap().contains(cause), "{:?}", window.theme_problem());
            assert_eq!(window.resolve_theme(true), &bridgeview_assets::DARK);
        }
    }
}
