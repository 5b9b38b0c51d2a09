//! Tells whether a command that failed has since succeeded, perhaps in an equivalent form.

/// Words before a program that only say how to start it.
const LAUNCHERS: [&[&str]; 9] = [
    &["env"],
    &["npx"],
    &["sudo"],
    &["time"],
    &["bundle", "exec"],
    &["poetry", "run"],
    &["python", "-m"],
    &["python3", "-m"],
    &["uv", "run"],
];
/// These options change what a command prints, but not what it does.
const OUTPUT_OPTIONS: [&str; 6] = ["-q", "-v", "-vv", "--quiet", "--verbose", "2>&1"];

/// The steps of the commands that succeeded, each as its program's name and its arguments.
#[derive(Default)]
pub(super) struct Successes<'a>(Vec<Vec<&'a str>>);

impl<'a> Successes<'a> {
    pub fn add(&mut self, command: &'a str) {
        self.0.extend(steps(command));
    }

    pub fn cover(&self, command: &str) -> bool {
        steps(command).iter().all(|step| self.0.iter().any(|passed| covers(passed, step)))
    }
}

/// A run of all tests also covers a run of the tests that further arguments name.
fn covers(passed: &[&str], failed: &[&str]) -> bool {
    let Some(selection) = failed.strip_prefix(passed) else { return false };
    let runs_tests = passed.iter().take(3).any(|word| word.ends_with("test") || *word == "jest");
    selection.is_empty() || (runs_tests && selection.iter().all(|word| !word.starts_with('-')))
}

fn steps(command: &str) -> Vec<Vec<&str>> {
    // Only in a plain `&&` chain does success mean that each step succeeded.
    if command.contains(['|', ';', '\n']) {
        vec![words(command)]
    } else {
        command.split("&&").map(words).collect()
    }
}

fn words(step: &str) -> Vec<&str> {
    let mut words = Vec::from_iter(step.split_whitespace().filter(|word| !OUTPUT_OPTIONS.contains(word)));
    while let Some(&first) = words.first() {
        if first.contains('=') {
            words.remove(0);
            continue;
        }
        words[0] = first.rsplit('/').next().unwrap_or(first);
        let Some(launcher) = LAUNCHERS.iter().find(|launcher| words.starts_with(launcher)) else { break };
        words.drain(..launcher.len());
    }
    words
}

#[cfg(test)]
mod tests {
    use super::Successes;

    #[test]
    fn a_success_covers_only_equivalent_commands() {
        for (failed, passed, is_covered) in [
            ("pytest", ".venv/bin/pytest", true),
            ("pytest tests/tax.py", "CI=1 .venv/bin/python -m pytest -q", true),
            ("make", "cd app && make", true),
            ("cargo test", "cargo test tax", false),
            ("cargo test --release", "cargo test", false),
            ("make lint", "make", false),
            ("pytest", "pytest | tail", false),
            ("cd app && make", "cd docs && make", false),
        ] {
            let mut successes = Successes::default();
            successes.add(passed);
            assert_eq!(successes.cover(failed), is_covered, "{failed} and then {passed}");
        }
    }
}
