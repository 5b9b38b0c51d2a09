//! Bundled fonts, and the two that come from the system: the user's own and colour emoji.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use egui::epaint::text::VariationCoords;
use egui::{FontData, FontDefinitions, FontFamily, FontId, FontTweak};
use fontique::{Collection, CollectionOptions, FontInfo, FontStyle, FontWeight, FontWidth, GenericFamily};

#[derive(Clone, Copy, PartialEq)]
pub enum Face {
    Medium,
    SemiBold,
    Terminal,
    TerminalBold,
    TerminalItalic,
    TerminalBoldItalic,
    /// The system's emoji font, if it has one.
    Emoji,
    BuiltInEmoji,
    Icons,
}

/// Indexed by bold + 2 × italic.
pub const TERMINAL_FACES: [Face; 4] =
    [Face::Terminal, Face::TerminalBold, Face::TerminalItalic, Face::TerminalBoldItalic];

impl Face {
    fn name(self) -> &'static str {
        [
            "medium",
            "semibold",
            "terminal",
            "terminal bold",
            "terminal italic",
            "terminal bold italic",
            "emoji",
            "built-in emoji",
            "icons",
        ][self as usize]
    }

    fn family(self) -> FontFamily {
        static FAMILIES: [OnceLock<FontFamily>; 9] = [const { OnceLock::new() }; 9];
        FAMILIES[self as usize].get_or_init(|| FontFamily::Name(self.name().into())).clone()
    }

    pub fn at(self, size: f32) -> FontId {
        FontId::new(size, self.family())
    }
}

pub fn bundled() -> FontDefinitions {
    use dejavu::sans_mono::{bold, bold_oblique, oblique, regular};
    let mut fonts = FontDefinitions::empty();
    fonts.font_data.insert("symbols".into(), FontData::from_static(dejavu::sans::regular()).into());
    let mut add = |family: FontFamily, name: &str, data: FontData| {
        fonts.font_data.insert(name.into(), data.into());
        fonts.families.insert(family, vec![name.into(), "mono".into(), "symbols".into()]);
    };
    let inter = |weight: f32| {
        FontData::from_static(ttf_inter::REGULAR)
            .tweak(FontTweak { coords: VariationCoords::new([(b"wght", weight)]), ..FontTweak::default() })
    };
    add(FontFamily::Proportional, "inter", inter(400.0));
    add(FontFamily::Monospace, "mono", FontData::from_static(regular()));
    add(Face::Medium.family(), Face::Medium.name(), inter(480.0));
    add(Face::SemiBold.family(), Face::SemiBold.name(), inter(590.0));
    add(Face::Icons.family(), Face::Icons.name(), FontData::from_static(lucide_icons::LUCIDE_FONT_BYTES));
    for (face, bytes) in TERMINAL_FACES.into_iter().zip([regular(), bold(), oblique(), bold_oblique()]) {
        add(face.family(), face.name(), FontData::from_static(bytes));
    }
    for face in [Face::Emoji, Face::BuiltInEmoji] {
        fonts.families.insert(face.family(), vec!["mono".into(), "symbols".into()]);
    }
    fonts
}

/// Reads the disk. If a font cannot be loaded, this returns an error and keeps the other fonts.
pub fn add_system_fonts(fonts: &mut FontDefinitions, terminal_font: Option<&str>) -> Result<()> {
    let mut collection = Collection::new(CollectionOptions { shared: false, system_fonts: true });
    let mut prefer = |face: Face, font: &FontInfo| {
        let name = format!("system {}", face.name());
        let (blob, _) = font.load(None)?.into_raw_parts();
        fonts.font_data.insert(name.clone(), Arc::new(FontData::from_blob(blob, font.index())));
        fonts.families.entry(face.family()).or_default().insert(0, name);
        Some(())
    };
    let emoji = collection.generic_families(GenericFamily::Emoji).next();
    emoji.and_then(|id| prefer(Face::Emoji, collection.family(id)?.default_font()?));

    let Some(name) = terminal_font else { return Ok(()) };
    let family = collection
        .family_by_name(name)
        .with_context(|| format!("the font {name:?} is not installed; panes use the built-in one"))?;
    for (index, face) in TERMINAL_FACES.into_iter().enumerate() {
        let weight = if index & 1 == 0 { FontWeight::NORMAL } else { FontWeight::BOLD };
        let style = if index & 2 == 0 { FontStyle::Normal } else { FontStyle::Italic };
        let font = family.match_font(FontWidth::NORMAL, style, weight, true);
        font.and_then(|font| prefer(face, font))
            .with_context(|| format!("the font {name:?} cannot be read"))?;
    }
    Ok(())
}
