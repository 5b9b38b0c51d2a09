//! Every colour of the window and its panes.

pub type Rgb = [u8; 3];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Theme {
    pub is_dark: bool,
    /// Surfaces, from the window itself up to a hovered control.
    pub window: Rgb,
    pub pane: Rgb,
    pub card: Rgb,
    pub control: Rgb,
    pub hover: Rgb,
    pub line: Rgb,
    /// Text, from the strongest down.
    pub strong: Rgb,
    pub text: Rgb,
    pub weak: Rgb,
    pub accent: Rgb,
    pub on_accent: Rgb,
    pub working: Rgb,
    pub attention: Rgb,
    pub review: Rgb,
    pub success: Rgb,
    pub danger: Rgb,
    /// A terminal's sixteen named colours.
    pub ansi: [Rgb; 16],
}

const fn rgb(hex: u32) -> Rgb {
    let [_, red, green, blue] = hex.to_be_bytes();
    [red, green, blue]
}

macro_rules! colours {
    ($($hex:literal)*) => { [$(rgb($hex)),*] };
}

pub const DARK: Theme = Theme {
    is_dark: true,
    window: rgb(0x0e0f11),
    pane: rgb(0x121417),
    card: rgb(0x181b1f),
    control: rgb(0x21252b),
    hover: rgb(0x2b3038),
    line: rgb(0x272b31),
    strong: rgb(0xf5f6f8),
    text: rgb(0xd0d4db),
    weak: rgb(0x8f96a3),
    accent: rgb(0x3474f0),
    on_accent: rgb(0xffffff),
    working: rgb(0x5aa2ff),
    attention: rgb(0xf5b544),
    review: rgb(0xb08cff),
    success: rgb(0x4cc38a),
    danger: rgb(0xff8088),
    ansi: colours![
        0x2b3038 0xf47880 0x4cc38a 0xf5b544 0x5aa2ff 0xb08cff 0x4fc4cf 0xc5cad3
        0x78808e 0xff9ba1 0x77dcab 0xffd07d 0x8abeff 0xcbb2ff 0x83dde5 0xf5f6f8
    ],
};

pub const LIGHT: Theme = Theme {
    is_dark: false,
    window: rgb(0xf3f4f6),
    pane: rgb(0xfcfcfd),
    card: rgb(0xffffff),
    control: rgb(0xe4e7ec),
    hover: rgb(0xd8dce3),
    line: rgb(0xd8dce2),
    strong: rgb(0x101318),
    text: rgb(0x2c313a),
    weak: rgb(0x606876),
    accent: rgb(0x2563e0),
    on_accent: rgb(0xffffff),
    working: rgb(0x1d63d8),
    attention: rgb(0x9c6000),
    review: rgb(0x7444d6),
    success: rgb(0x167a49),
    danger: rgb(0xc42b38),
    ansi: colours![
        0x22262d 0xc42b38 0x167a49 0x9c6000 0x1d63d8 0x7444d6 0x0c7680 0xb4bac4
        0x606876 0xdd4350 0x1f9459 0xb57400 0x3a7cee 0x8d60ea 0x12909c 0xfcfcfd
    ],
};
