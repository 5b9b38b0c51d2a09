//! Reads the bulk of real output, which is ASCII, line ends, colours and cursor moves, a stretch at
//! a time. The parser takes a byte at a time, and gets everything else.

use alacritty_terminal::vte::ansi::{Attr, Color, Handler, NamedColor, Rgb};
use memchr::memchr_iter;

use super::guard::Guard;

const MOST_NUMBERS: usize = 12;

#[rustfmt::skip]
const COLORS: [NamedColor; 16] = {
    use NamedColor::*;
    [
        Black, Red, Green, Yellow, Blue, Magenta, Cyan, White,
        BrightBlack, BrightRed, BrightGreen, BrightYellow, BrightBlue, BrightMagenta, BrightCyan, BrightWhite,
    ]
};

/// A whole CSI sequence that has only small numbers.
struct Sequence {
    numbers: [u8; MOST_NUMBERS],
    count: usize,
    action: u8,
    length: usize,
}

impl Sequence {
    #[inline]
    fn starting(bytes: &[u8]) -> Option<Self> {
        let (mut numbers, mut index, mut number) = ([0; MOST_NUMBERS], 0, 0u32);
        for (offset, &byte) in bytes.strip_prefix(b"\x1b[")?.iter().enumerate() {
            if byte.is_ascii_digit() {
                number = Some(number * 10 + u32::from(byte - b'0')).filter(|number| *number < 256)?;
                continue;
            }
            *numbers.get_mut(index)? = std::mem::take(&mut number) as u8;
            index += 1;
            match byte {
                b';' => {}
                b'm' | b'H' => return Some(Self { numbers, count: index, action: byte, length: offset + 3 }),
                _ => break,
            }
        }
        None
    }

    /// None at a rare attribute. The parser then applies the earlier ones again, to the same effect.
    #[inline]
    fn apply(&self, term: &mut impl Handler) -> Option<()> {
        if self.action == b'H' {
            term.goto(self.numbers[0].saturating_sub(1).into(), self.numbers[1].saturating_sub(1).into());
            return Some(());
        }
        let named = |index: u8| Color::Named(COLORS[usize::from(index)]);
        let mut numbers = self.numbers[..self.count].iter().copied();
        while let Some(number) = numbers.next() {
            let mut spelled_out = || match numbers.next()? {
                2 => Some(Color::Spec(Rgb { r: numbers.next()?, g: numbers.next()?, b: numbers.next()? })),
                5 => numbers.next().map(Color::Indexed),
                _ => None,
            };
            term.terminal_attribute(match number {
                0 => Attr::Reset,
                1 => Attr::Bold,
                2 => Attr::Dim,
                22 => Attr::CancelBoldDim,
                30..=37 => Attr::Foreground(named(number - 30)),
                38 => Attr::Foreground(spelled_out()?),
                39 => Attr::Foreground(Color::Named(NamedColor::Foreground)),
                40..=47 => Attr::Background(named(number - 40)),
                48 => Attr::Background(spelled_out()?),
                49 => Attr::Background(Color::Named(NamedColor::Background)),
                90..=97 => Attr::Foreground(named(number - 82)),
                _ => return None,
            });
        }
        Some(())
    }
}

/// For a parser that is between sequences. Returns how many bytes it took, and the last character.
pub fn take(guard: &mut Guard, bytes: &[u8]) -> (usize, Option<u8>) {
    let (mut rest, mut last) = (bytes, None);
    while let Some(first) = rest.first() {
        let mut length = 1;
        match first {
            b' '..=b'~' => {
                length = rest.iter().position(|byte| !matches!(byte, b' '..=b'~')).unwrap_or(rest.len());
                guard.write_ascii(&rest[..length]);
                last = Some(rest[length - 1]);
            }
            b'\r' => guard.term.carriage_return(),
            b'\n' => guard.term.linefeed(),
            _ => match Sequence::starting(rest) {
                Some(sequence) if sequence.apply(&mut guard.term).is_some() => length = sequence.length,
                _ => break,
            },
        }
        rest = &rest[length..];
    }
    (bytes.len() - rest.len(), last)
}

/// After how many bytes a parser is sure to be between sequences, whatever state it is in now.
pub fn next_rest(bytes: &[u8]) -> Option<usize> {
    memchr_iter(0x1b, bytes).find_map(|start| Some(start + Sequence::starting(&bytes[start..])?.length))
}
