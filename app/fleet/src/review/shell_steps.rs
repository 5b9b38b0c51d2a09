//! Splits a shell command into the programs that it runs.

use std::sync::LazyLock;

use regex::Regex;

/// Words before a program that only say how to start it.
const LAUNCHERS: [&[&str]; 22] = [
    &["!"],
    &["do"],
    &["else"],
    &["env"],
    &["exec"],
    &["if"],
    &["nice"],
    &["npx"],
    &["then"],
    &["time"],
    &["xvfb-run"],
    &["{"],
    &["bunx"],
    &["bundle", "exec"],
    &["pipenv", "run"],
    &["pnpm", "exec"],
    &["poetry", "run"],
    &["python", "-m"],
    &["python3", "-m"],
    &["uv", "run"],
    &["pdm", "run"],
    &["hatch", "run"],
];
pub const SHELLS: [&str; 4] = ["bash", "dash", "sh", "zsh"];

#[derive(Debug, PartialEq)]
pub struct ShellStep {
    /// The program and its arguments, without launchers, variables and redirections.
    pub words: Vec<String>,
    /// The whole command succeeds only if this step has run and succeeded.
    pub is_required: bool,
}

impl ShellStep {
    pub fn program(&self) -> &str {
        base_name(&self.words[0])
    }
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn without_here_documents(command: &str) -> String {
    static START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[^<]<<-? *["']?(\w+)"#).expect("it is tested"));
    let mut end = None;
    let kept = command.lines().filter(|line| match end {
        Some(word) => {
            end = Some(word).filter(|word| *word != line.trim());
            false
        }
        None => {
            end = START.captures(line).and_then(|found| found.get(1)).map(|word| word.as_str());
            true
        }
    });
    Vec::from_iter(kept).join("\n").replace("\\\n", " ")
}

fn plain_words(step: &str) -> Vec<String> {
    static REDIRECTION: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9&]?[<>]+&?(.*)").expect("it is tested"));
    let mut given = shlex::split(step).unwrap_or_default().into_iter();
    let mut words = Vec::new();
    while let Some(word) = given.next() {
        match REDIRECTION.captures(&word).map(|found| found[1].is_empty()) {
            Some(true) => _ = given.next(),
            Some(false) => {}
            None => words.push(word),
        }
    }
    loop {
        let names = Vec::from_iter(words.iter().take(2).map(|word| base_name(word)));
        let launcher = match names[..] {
            [] => None,
            _ if words[0].contains('=') => Some(1),
            ["timeout", _] => Some(2),
            _ => LAUNCHERS.iter().find(|launcher| names.starts_with(launcher)).map(|launcher| launcher.len()),
        };
        let Some(length) = launcher else { return words };
        words.drain(..length);
    }
}

pub fn shell_steps(command: &str) -> Vec<ShellStep> {
    // A token is a quoted text, a comment, a redirection, or in the group an operator.
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"'[^']*'|"(?s:[^"\\]|\\.)*"|\\.|(?m:(?:^|[ \t])#.*)|>&|&>|(&&\s*|\|\|\s*|\|&?\s*|[;&\n()])"#,
        )
        .expect("it is tested")
    });
    let command = without_here_documents(command.trim());
    let operators = TOKEN.captures_iter(&command).filter_map(|found| found.get(1));
    let mut steps = Vec::<ShellStep>::new();
    let mut start = 0;
    let mut before = "";
    for (range, operator) in operators
        .map(|found| (found.range(), found.as_str().trim_end()))
        .chain([(command.len()..command.len(), "&&")])
    {
        let words = plain_words(&command[start..range.start]);
        let mut found = match &words[..] {
            [] => Vec::new(),
            [shell, option, script]
                if SHELLS.contains(&base_name(shell)) && option.starts_with('-') && option.ends_with('c') =>
            {
                shell_steps(script)
            }
            _ => vec![ShellStep { words, is_required: true }],
        };
        found.iter_mut().for_each(|step| step.is_required &= before != "||");
        steps.extend(found);
        if !matches!(operator, "&&" | "(" | ")") {
            steps.iter_mut().for_each(|step| step.is_required = false);
        }
        start = range.end;
        before = operator;
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_found_outside_quotes_comments_and_here_documents() {
        for (command, expected) in [
            ("cd app && CI=1 npx jest -t 'a; b' 2>&1", "cd app!, jest -t a; b!"),
            ("timeout 60 cargo test > log 2>&1; tail log", "cargo test, tail log!"),
            ("(cd a && make test) | tail -5", "cd a, make test, tail -5!"),
            ("true || pytest", "true, pytest"),
            ("cat > a.sh <<'END'\ncargo test\nEND\nls # it's; pytest", "cat, ls!"),
            ("/bin/bash -lc '.venv/bin/python -m pytest \\\n-q'", "pytest -q!"),
        ] {
            let describe = |step: &ShellStep| step.words.join(" ") + if step.is_required { "!" } else { "" };
            assert_eq!(Vec::from_iter(shell_steps(command).iter().map(describe)).join(", "), expected);
        }
    }
}
