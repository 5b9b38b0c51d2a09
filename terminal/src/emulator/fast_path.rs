//! A fast path for the bulk of real output: ASCII, line ends, colours and cursor moves. Everything else goes
//! to the parser, which reads one byte at a time.

use alacritty_terminal::vte::ansi::{Attr, Color, Handler, NamedColor, Rgb};
use memchr::memchr_iter;

use super::guard::Guard;

const MAX_PARAMETERS: usize = 12;

#[rustfmt::skip]
const COLORS: [NamedColor; 16] = {
    use NamedColor::*;
    [
        Black, Red, Green, Yellow, Blue, Magenta, Cyan, White,
        BrightBlack, BrightRed, BrightGreen, BrightYellow, BrightBlue, BrightMagenta, BrightCyan, BrightWhite,
    ]
};

/// A complete CSI sequence whose parameters all fit in a byte.
struct Sequence {
    numbers: [u8; MAX_PARAMETERS],
    count: usize,
    action: u8,
    length: usize,
}

impl Sequence {
    #[inline]
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut numbers = [0; MAX_PARAMETERS];
        let mut index = 0;
        let mut number = 0u32;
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

    /// Returns None at a rare attribute. The parser then applies the earlier ones again, which is harmless.
    #[inline]
    fn apply(&self, term: &mut impl Handler) -> Option<()> {
        if self.action == b'H' {
            term.goto(self.numbers[0].saturating_sub(1).into(), self.numbers[1].saturating_sub(1).into());
            return Some(());
        }
        let named = |index: u8| Color::Named(COLORS[usize::from(index)]);
        let mut numbers = self.numbers[..self.count].iter().copied();
        while let Some(number) = numbers.next() {
            let mut extended_color = || match numbers.next()? {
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
                38 => Attr::Foreground(extended_color()?),
                39 => Attr::Foreground(Color::Named(NamedColor::Foreground)),
                40..=47 => Attr::Background(named(number - 40)),
                48 => Attr::Background(extended_color()?),
                49 => Attr::Background(Color::Named(NamedColor::Background)),
                90..=97 => Attr::Foreground(named(number - 82)),
                _ => return None,
            });
        }
        Some(())
    }
}

/// Returns the number of bytes consumed and the last character printed. The parser must be between sequences.
pub fn consume(guard: &mut Guard, bytes: &[u8]) -> (usize, Option<u8>) {
    let mut rest = bytes;
    let mut last = None;
    while let Some(first) = rest.first() {
        let mut length = 1;
        match first {
            b' '..=b'~' => {
                length = rest.iter().position(|byte| !matches!(byte, b' '..=b'~')).unwrap_or(rest.len());
                guard.write_ascii(&rest[..length]);
                last = Some(rest[length - 1]);
            }
            b'\r' => guard.term.carriage_return(),
            b'\n' => {
                guard.term.linefeed();
                guard.collect_history();
            }
            _ => match Sequence::parse(rest) {
                Some(sequence) if sequence.apply(&mut guard.term).is_some() => length = sequence.length,
                _ => break,
            },
        }
        rest = &rest[length..];
    }
    (bytes.len() - rest.len(), last)
}

/// Returns the number of bytes after which the parser is sure to be between sequences, whatever its state
/// now.
pub fn next_ground_state(bytes: &[u8]) -> Option<usize> {
    memchr_iter(0x1b, bytes).find_map(|start| Some(start + Sequence::parse(&bytes[start..])?.length))
}
