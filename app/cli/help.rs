//! `--help` with its groups and examples, and usage errors.

use std::ffi::OsString;

use bridgeview_providers::default_kind;
use bridgeview_store::text::visible;
use clap::{Command, CommandFactory, Parser};

use crate::arguments::Arguments;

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

/// Every command, under the job that it is for.
pub const GROUPS: [(&str, &str); 9] = [
    ("Start and stop agents", "demo spawn agents stop pause resume fork continue rename archive"),
    ("Watch and direct an agent", "attach screen send cancel keys interrupt wait explain"),
    ("Answer decisions", "queue decisions answer snooze"),
    ("Plan and hand out work", "task assign auto conflicts trust usage"),
    (
        "Review and merge",
        "diff viewed comment comments reply resolve turns restore discard complete pr unstack worktree",
    ),
    ("Past sessions and context", "history transcript handoff recall memory run runs"),
    ("Other machines and tmux", "host adopt"),
    ("For an agent, from inside its pane", "signal ask claim declare whoami mcp"),
    ("Set up and maintain", "doctor setup completions man desktop status events shutdown"),
];

pub fn examples(path: &str) -> impl Iterator<Item = &str> {
    let is_own = move |line: &&str| {
        line.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
    };
    EXAMPLES.lines().filter(is_own)
}

/// The commands with their examples.
pub fn command() -> Command {
    with_examples(Arguments::command(), "bridgeview").after_help(OVERVIEW.replace("KIND", default_kind()))
}

/// clap has one heading for all commands, so the list is written into its template.
fn with_groups(command: Command) -> Command {
    let heading = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        template += &format!("{heading}{title}:{heading:#}\n");
        for inner in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            template += &format!(
                "  {literal}{:12}{literal:#} {}\n",
                inner.get_name(),
                inner.get_about().unwrap_or_default()
            );
        }
        template.push('\n');
    }
    command.help_template(format!("{template}{heading}Options:{heading:#}\n{{options}}{{after-help}}"))
}

fn with_examples(command: Command, path: &str) -> Command {
    let examples: String = examples(path).map(|line| format!("\n  {line}")).collect();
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
        with_groups(command()).try_get_matches_from(&words).err().unwrap_or(error).exit()
    })
}
