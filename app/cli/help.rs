//! `--help` with its examples, usage errors, and the shells' completions.

use std::ffi::OsString;

use anyhow::Result;
use bridgeview_providers::default_kind;
use bridgeview_store::text::visible;
use clap::{Command, CommandFactory, Parser};
use clap_complete::Shell;

use crate::arguments::Arguments;
use crate::output::print_line;

const OVERVIEW: &str = "\
With no command, opens the window. AGENT is an id, a name or a unique prefix. A TEXT of - reads stdin.
`bridgeview COMMAND --help` has examples of each.

Examples:
  bridgeview demo
  bridgeview spawn KIND --count 4
  bridgeview task add \"Fix tax rounding\" --priority 1
  bridgeview assign shop-1 CalmHarbor
  bridgeview answer 7 --allow";

/// One example per line. An example appears in the help of each command that it starts with.
const EXAMPLES: &str = include_str!("examples.txt");

fn with_examples(command: Command, path: &str) -> Command {
    let is_own =
        |line: &&str| line.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '));
    let examples: String = EXAMPLES.lines().filter(is_own).map(|line| format!("\n  {line}")).collect();
    command.after_help(format!("Examples:{examples}")).mut_subcommands(|inner| {
        let path = format!("{path} {}", inner.get_name());
        with_examples(inner, &path)
    })
}

/// Parses the command line. Exits the process after printing help or a usage error.
pub fn parse(words: impl IntoIterator<Item = impl Into<OsString>>) -> Arguments {
    let words: Vec<OsString> = words.into_iter().map(Into::into).collect();
    Arguments::try_parse_from(&words).unwrap_or_else(|error| {
        if error.use_stderr() {
            // Escape the error, because it quotes arguments that may have come from an agent.
            eprint!("{}", visible(&error.to_string()));
            std::process::exit(error.exit_code());
        }
        // Add the examples only when help was requested, so that other commands start faster.
        let command = with_examples(Arguments::command(), "bridgeview")
            .after_help(OVERVIEW.replace("KIND", default_kind()));
        command.try_get_matches_from(&words).err().unwrap_or(error).exit()
    })
}

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "bridgeview", &mut script);
    print_line(String::from_utf8_lossy(&script).trim_end())
}
