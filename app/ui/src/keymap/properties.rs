//! There are few enough chords to test them all.

use egui::{Key, Modifiers};

use super::Chord;

#[test]
fn every_chord_is_read_in_any_case_order_and_spacing() {
    for (key, bits) in Key::ALL.iter().flat_map(|key| (0..8u8).map(move |bits| (*key, bits))) {
        let [ctrl, alt, shift] = [1, 2, 4].map(|bit: u8| bits & bit != 0);
        let chord = Chord::of(key, Modifiers { ctrl, alt, shift, ..Modifiers::NONE });
        let all = [(ctrl, "Ctrl"), (alt, "Alt"), (shift, "Shift"), (true, key.name())];
        let mut names = Vec::from_iter(all.iter().filter(|(is_held, _)| *is_held).map(|(_, name)| *name));
        assert_eq!(Chord::parse(&names.join("+").to_lowercase()).unwrap(), chord);
        names.split_last_mut().unwrap().1.reverse();
        assert_eq!(Chord::parse(&names.join(" + ").to_uppercase()).unwrap(), chord);
    }
}
