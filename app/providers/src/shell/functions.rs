//! Defines a shell function for each agent CLI, so that a CLI started by hand is tracked.
//!
//! They are defined after the user's own start-up files have run, and replace no function of theirs.

use std::path::Path;

use anyhow::Result;

use crate::provider::{Launch, Plan};

/// The functions find the binary through this variable, which avoids quoting its path for each shell.
const BINARY_VARIABLE: &str = "BRIDGEVIEW_BINARY";

pub fn add(plan: &mut Plan, launch: &Launch<'_>) -> Result<()> {
    let each = |definition: &dyn Fn(&str) -> String| {
        String::from_iter(launch.cli_kinds.iter().map(|kind| definition(kind) + "\n"))
    };
    let write = |name: &str, text: String| {
        let file = launch.folder.join(name);
        std::fs::write(&file, text).map(|()| file)
    };
    let restore = |name: &str| match launch.environment.get(name) {
        Some(value) => shlex::try_quote(&value.to_string_lossy()).map(|value| format!("{name}={value}\n")),
        None => Ok(format!("unset {name}\n")),
    };
    let body = |cli: &str| format!(r#"{{ "${BINARY_VARIABLE}" by-hand {cli} "$@"; }}"#);
    // With the keyword, an alias of the same name is not expanded in the definition.
    let with_keyword = each(&|cli| format!("typeset -f {cli} >/dev/null || function {cli} {}", body(cli)));
    plan.environment.push((BINARY_VARIABLE, launch.binary.into()));
    match Path::new(&plan.command[0]).file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        "bash" => {
            let file = write("bashrc", format!("[ ! -f ~/.bashrc ] || . ~/.bashrc\n{with_keyword}"))?;
            plan.command.extend(["--rcfile".into(), file.to_string_lossy().into()]);
        }
        "zsh" => {
            let text = format!(
                "{}[[ ! -f ${{ZDOTDIR:-~}}/.zshenv ]] || . ${{ZDOTDIR:-~}}/.zshenv\n\
                 _bridgeview() {{\nprecmd_functions=(${{precmd_functions:#_bridgeview}})\n{with_keyword}}}\n\
                 precmd_functions+=(_bridgeview)\n",
                restore("ZDOTDIR")?
            );
            write(".zshenv", text)?;
            plan.environment.push(("ZDOTDIR", launch.folder.into()));
        }
        "fish" => {
            let text = each(&|cli| {
                format!("functions -q {cli}; or function {cli}; ${BINARY_VARIABLE} by-hand {cli} $argv; end")
            });
            plan.command.extend(["--init-command".into(), text]);
        }
        "sh" | "dash" => {
            // Use aliases, because a POSIX function name cannot contain a hyphen.
            let aliases = each(&|cli| {
                format!(
                    r#"[ "$(command -v {cli})" = {cli} ] || alias {cli} >/dev/null 2>&1 || alias {cli}='"${BINARY_VARIABLE}" by-hand {cli}'"#
                )
            });
            let file =
                write("shrc", format!("{}[ ! -f \"$ENV\" ] || . \"$ENV\"\n{aliases}", restore("ENV")?))?;
            // The shell expands ENV, so the path itself goes in another variable.
            plan.environment.extend([("BRIDGEVIEW_ENV", file.into()), ("ENV", "$BRIDGEVIEW_ENV".into())]);
        }
        _ => {}
    }
    Ok(())
}
