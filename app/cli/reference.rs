//! The man pages and `docs/commands.md`, both made from the definitions that `--help` prints.

use std::path::Path;

use anyhow::{Context as _, Result};
use clap::Command;

use crate::help::{self, GROUPS};
use crate::output::print_line;

const INTRODUCTION: &str = "\
# Commands

<!-- Generated from the code. Run the tests with UPDATE_DOCS=1 to write it again. -->

Every command and flag, as `bridgeview COMMAND --help` prints them. [Scripting](cli.md) has their JSON, exit
codes and limits. With no command, `bridgeview` opens the window.

AGENT is an id, a name or a unique prefix, and a TEXT of `-` reads stdin. Every command takes these:
";

pub fn write_man_pages(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(help::command(), folder))
        .with_context(|| format!("cannot write the man pages into {}", folder.display()))
}

pub fn print_markdown() -> Result<()> {
    let root = help::command();
    let mut page = format!("{INTRODUCTION}{}", argument_table(&root));
    for (heading, names) in GROUPS {
        page += &format!("\n## {heading}\n");
        for command in names.split(' ').filter_map(|name| root.find_subcommand(name)) {
            describe(command, "bridgeview", &mut page);
        }
    }
    print_line(page.trim_end())
}

fn describe(command: &Command, parent: &str, page: &mut String) {
    let path = format!("{parent} {}", command.get_name());
    if command.has_subcommands() {
        return command.get_subcommands().for_each(|inner| describe(inner, &path, page));
    }
    let usage = command.clone().bin_name(&path).disable_help_flag(true).render_usage().to_string();
    *page += &format!(
        "\n### {}\n\n{}.\n\n```sh\n{}\n```\n{}",
        path.trim_start_matches("bridgeview "),
        command.get_about().unwrap_or_default(),
        Vec::from_iter([usage.replacen("Usage:", "#", 1).as_str()].into_iter().chain(help::examples(&path)))
            .join("\n"),
        argument_table(command),
    );
}

fn argument_table(command: &Command) -> String {
    let mut built = command.clone().disable_help_flag(true).disable_version_flag(true);
    built.build();
    let rows = built.get_arguments().filter(|argument| !argument.is_hide_set()).filter_map(|argument| {
        let help = argument.get_help().map(ToString::to_string);
        let default = argument.get_default_values().first().filter(|_| argument.get_action().takes_values());
        let default = default.map(|value| format!("The default is {}", value.display()));
        let meaning = Vec::from_iter(help.into_iter().chain(default)).join(". ");
        let short = argument
            .get_short()
            .filter(|_| argument.get_long().is_some())
            .map(|letter| format!("-{letter}, "));
        let cells = [format!("`{}{argument}`", short.unwrap_or_default()), meaning]
            .map(|cell| cell.replace('|', "\\|"));
        (!argument.is_positional() || !cells[1].is_empty()).then(|| format!("| {} |\n", cells.join(" | ")))
    });
    match String::from_iter(rows) {
        rows if rows.is_empty() => rows,
        rows => format!("\n| Argument | Meaning |\n|---|---|\n{rows}"),
    }
}
