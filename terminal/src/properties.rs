//! Property tests of holder messages, OSC sequences and key names.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::emulator::{Effect, Emulator};
use crate::input::{Input, Key, KeyPress, Modifiers};
use crate::protocol::{self, ToHolder};
use crate::screen::{Palette, Size};
use crate::status::{Report, State};

/// Queries, notifications and reports, whole, cancelled or left open.
const SEQUENCE: &str = "[a-z\r\n\x07]{1,5}|\x1b\\[(>0?q|16t|1|6n|c|31m)\
    |\x1b\\](9;[a-zé日]{0,5}|777;notify;a;b|7501;(\\?|state=idle)|52;c;YQ==)(\x07|\x1b\\\\|\x18)?";

fn message() -> impl Strategy<Value = ToHolder> {
    prop_oneof![
        Just(ToHolder::Watch),
        any::<i64>().prop_map(ToHolder::CancelTyping),
        ".{0,40}".prop_map(|text| ToHolder::Input(Input::Paste(text))),
        vec(any::<u8>(), 0..300).prop_map(|bytes| ToHolder::Input(Input::Bytes(bytes))),
    ]
}

fn effects(output: &str, chunk: usize) -> Vec<Effect> {
    let mut emulator = Emulator::new(Size::new(20, 4), 0, Palette::default());
    output.as_bytes().chunks(chunk).for_each(|chunk| emulator.advance(chunk));
    emulator.take_effects()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(7501), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn messages_arrive_however_the_bytes_are_cut(sent in vec(message(), 0..6), chunk in 1..50usize) {
        let (mut wire, mut buffer, mut received) = (Vec::new(), Vec::new(), Vec::new());
        for message in &sent {
            protocol::encode(&"FromTheFuture", &mut wire);
            protocol::encode(message, &mut wire);
        }
        for bytes in wire.chunks(chunk) {
            buffer.extend_from_slice(bytes);
            received.extend(protocol::drain::<ToHolder>(&mut buffer).unwrap());
        }
        assert_eq!((&received, buffer.len()), (&sent, 0));
        let mut stream = wire.as_slice();
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| protocol::read::<ToHolder>(&mut stream).ok())), sent);
    }

    #[test]
    fn a_damaged_message_does_not_affect_the_next(
        first in message(), next in message(), place in any::<Index>(), byte in any::<u8>(),
    ) {
        let mut wire = Vec::new();
        protocol::encode(&first, &mut wire);
        *place.get_mut(&mut wire[4..]) = byte;
        protocol::encode(&next, &mut wire);
        assert_eq!(protocol::drain::<ToHolder>(&mut wire).unwrap().last(), Some(&next));
    }

    #[test]
    fn sequences_act_alike_however_the_bytes_are_cut(parts in vec(SEQUENCE, 1..12), chunk in 1..9usize) {
        assert_eq!(effects(&parts.concat(), chunk), effects(&parts.concat(), usize::MAX));
    }

    #[test]
    fn a_report_is_read_whatever_came_before_it(
        before in SEQUENCE, kind in "[a-z]{1,10}", message in ".{1,40}", turn in 0..4usize,
        state in select(vec![State::Idle, State::Working, State::Blocked, State::Done, State::Error]),
        end in "\x07|\x1b\\\\", chunk in 1..200usize,
    ) {
        let (word, encoded) = (format!("{state:?}").to_lowercase(), STANDARD.encode(&message));
        let mut fields =
            [format!("state={word}"), format!("kind={kind}"), format!("msg={encoded}"), "x=1".into()];
        fields.rotate_left(turn);
        let found = effects(&format!("{before}\x1b]7501;{}{end}", fields.join(":")), chunk).pop();
        assert_eq!(found, Some(Effect::Report(Report { state, kind: Some(kind), message: Some(message) })));
    }

    #[test]
    fn a_key_is_read_in_any_case(bits in 1..16u8, character in "[!-@\\[-~]", number in 1..=20u8) {
        let modifiers = Modifiers::from_bits_retain(bits);
        let held = Vec::from_iter(modifiers.iter_names().map(|(name, _)| name)).join("+");
        let typed = Key::Char(character.parse().unwrap());
        for (name, key) in [(character, typed), (format!("F{number}"), Key::Function(number))] {
            let written = format!("{held}+{name}");
            for spelling in [written.to_lowercase(), written.to_uppercase()] {
                assert_eq!(spelling.parse::<KeyPress>(), Ok(KeyPress::new(key, modifiers)));
            }
        }
    }
}
