//! Property tests for request encoding and configuration parsing.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;

use bridgeview_providers::Environment;
use bridgeview_test_support::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::config::Config;
use crate::protocol::{self, Envelope};
use crate::requests::{ListAgents, SendPrompt, Spawn};

const SETTINGS: [&str; 5] =
    ["terminal.font_size = 13", "window.theme = 'light'", "agent.label = 'Café'", "# runs", ""];
const MISTAKE: &str = "terminal\\.(scrollback = (-1|100001|'5'|5 5)|x[a-z]{1,5} = 1)|agent\\.kind = 'x'";

fn load(text: &str) -> anyhow::Result<Config> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, text)?;
    Config::load(file.path())
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_command_is_one_line_and_arrives_as_it_was(text in "(?s).{0,30}", value in vec(any::<u8>(), 0..9)) {
        let environment = Environment::from(vec![(OsString::from("A"), OsString::from_vec(value))]);
        let spawn = Spawn { arguments: vec![text.clone()], prompt: Some(text.clone()), ..Spawn::default() };
        for command in [spawn.into(), SendPrompt { agent: "a".into(), text }.into(), ListAgents.into()] {
            let sent = Envelope::new(command, environment.clone());
            let line = protocol::line(&sent);
            assert_eq!(line.find(['\n', '\r']), Some(line.len() - 1));
            let arrived = Envelope::parse(line.as_bytes()).unwrap();
            assert_eq!((arrived.command, arrived.environment), (sent.command, sent.environment));
        }
    }

    #[test]
    fn settings_read_alike_in_any_order_and_a_mistake_names_its_line(
        order in Just(SETTINGS.to_vec()).prop_shuffle(), mistake in MISTAKE, place in 0..6usize,
        start in "\u{feff}?", end in select(vec!["\n", "\r\n", " # é\n"]),
    ) {
        let saved = |lines: &[&str]| load(&format!("{start}{}", lines.join(end)));
        assert_eq!(saved(&order).unwrap(), load(&SETTINGS.join("\n")).unwrap());
        let lines = [&order[..place], &[mistake.as_str()], &order[place..]].concat();
        let error = saved(&lines).unwrap_err().to_string();
        assert!(error.contains(&format!(", line {}: ", place + 1)), "{error}");
    }
}
