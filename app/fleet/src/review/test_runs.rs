//! Finds the test commands in a transcript, and how each one ended.

use std::path::Path;
use std::sync::LazyLock;

use bridgeview_store::evidence::TestRun;
use bridgeview_store::history::{Call, Entry};
use bridgeview_store::text::truncate_middle;
use regex::Regex;

use super::shell_steps::{SHELLS, ShellStep, shell_steps};
use crate::context::{mask, was_not_run};

const RUNNERS: [&str; 13] = [
    "ava", "bats", "ctest", "jest", "mocha", "nox", "phpunit", "py.test", "pytest", "rspec", "tox",
    "unittest", "vitest",
];
/// These run tests when an early argument is `test`.
const TOOLS: [&str; 24] = [
    "bazel",
    "bun",
    "cabal",
    "cargo",
    "dart",
    "deno",
    "dotnet",
    "flutter",
    "go",
    "gradle",
    "gradlew",
    "just",
    "make",
    "mix",
    "mvn",
    "node",
    "npm",
    "playwright",
    "pnpm",
    "rails",
    "rake",
    "swift",
    "yarn",
    "zig",
];
/// These options run no test.
const LISTING_OPTIONS: [&str; 6] = ["--co", "--collect-only", "--help", "--list", "--no-run", "--version"];
/// These options leave the set of tests as it is.
const NEUTRAL_OPTIONS: [&str; 11] =
    ["--", "--no-fail-fast", "--nocapture", "--quiet", "--run", "--verbose", "-q", "-s", "-v", "-vv", "-x"];
const WIDENING_OPTIONS: [&str; 3] = ["--all", "--workspace", "./..."];
/// These options select some of the tests.
const SELECTING_OPTIONS: [&str; 10] =
    ["--bin", "--exact", "--grep", "--lib", "--package", "--test", "-k", "-p", "-run", "-t"];
const MAX_RUNS: usize = 5;
const MAX_COMMAND_BYTES: usize = 60;

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)test result: FAILED|\b[1-9]\d* (?:failed|failing|failures?)\b|\b[1-9]\d* errors?\b.* in [\d.]+s|^(?:--- )?FAIL(?:ED)?\b|^(?:#|ℹ) fail [1-9]|^error: (?:could not compile|test failed)";
    Regex::new(pattern).expect("it is tested")
});
/// These lines end a whole run. Cargo has none: it prints a result for each binary.
static SUCCESS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)test result: ok\..*\s*\z|^[= ]*\d+ passed\b[^\n]* in [\d.]+s|^\s*Tests:? +\d+ passed\b|^(?:#|ℹ) fail 0$|^OK$";
    Regex::new(pattern).expect("it is tested")
});

fn is_test_name(word: &str) -> bool {
    word.split(['/', '.', '_', '-', ':']).any(|part| matches!(part, "test" | "tests" | "nextest"))
}

fn runs_tests(step: &ShellStep, check: &[ShellStep]) -> bool {
    let mut arguments = step.words[1..].iter().map(String::as_str);
    let is_listing = arguments.clone().any(|word| LISTING_OPTIONS.contains(&word));
    let is_target = |word: &str| {
        matches!(word.split(':').next(), Some("test" | "tests" | "nextest" | "--test" | "jest" | "vitest"))
    };
    let is_test = match step.program() {
        program if RUNNERS.contains(&program) => true,
        program if TOOLS.contains(&program) => arguments.take(3).any(is_target),
        program if SHELLS.contains(&program) || program.starts_with("python") => {
            arguments.next().is_some_and(is_test_name)
        }
        program => step.words[0].contains('/') && is_test_name(&step.words[0]) && program != "test",
    };
    !is_listing && (is_test || matches!(check, [only] if only.words == step.words))
}

fn outcome(call: &Call, step: &ShellStep, is_alone: bool) -> Option<bool> {
    let is_unfinished =
        ["running in background", "running with session"].iter().any(|sign| call.output.contains(sign));
    match call.failed? {
        false if step.is_required && !is_unfinished && call.has_succeeded() => Some(true),
        true if step.is_required && is_alone => Some(false),
        // The exit code may be another step's, as in `cargo test | tail`.
        _ if FAILURE.is_match(&call.output) => Some(false),
        _ => SUCCESS.is_match(&call.output).then_some(true),
    }
}

struct Run {
    step: ShellStep,
    /// The folder that the command changed to first, if any.
    folder: Option<String>,
    passed: Option<bool>,
}

impl Run {
    fn selection(&self) -> Vec<&str> {
        let arguments = self.step.words[1..].iter().map(String::as_str);
        let arguments =
            arguments.filter(|word| !NEUTRAL_OPTIONS.contains(word) && !WIDENING_OPTIONS.contains(word));
        [self.step.program()].into_iter().chain(arguments).collect()
    }

    fn is_widened(&self) -> bool {
        self.step.words.iter().any(|word| WIDENING_OPTIONS.contains(&word.as_str()))
    }

    /// A run of all tests also covers a run of some of them. A shell may stay in the folder of an earlier `cd`.
    fn covers(&self, earlier: &Self) -> bool {
        let selects = |word: &&str| !word.starts_with('-') || SELECTING_OPTIONS.contains(word);
        self.folder
            .as_ref()
            .zip(earlier.folder.as_ref())
            .is_none_or(|(own, other)| Path::new(own).ends_with(other) || Path::new(other).ends_with(own))
            && (self.is_widened() || !earlier.is_widened())
            && earlier
                .selection()
                .strip_prefix(&self.selection()[..])
                .is_some_and(|rest| rest.iter().all(selects))
    }
}

/// Returns the last run of each test command, and the index of the entry that has the last of all.
pub fn find_test_runs(entries: &[Entry], check: Option<&str>) -> (Vec<TestRun>, Option<usize>) {
    let check = shell_steps(check.unwrap_or_default());
    let mut runs = Vec::<Run>::new();
    let mut last = None;
    for (index, entry) in entries.iter().enumerate() {
        let Some(call) = entry
            .call
            .as_ref()
            .filter(|call| call.is_command && (!was_not_run(call) || FAILURE.is_match(&call.output)))
        else {
            continue;
        };
        let steps = shell_steps(&entry.text);
        let is_alone = steps.iter().filter(|step| step.program() != "cd").count() == 1;
        let mut folder = None;
        for step in steps {
            if step.program() == "cd" {
                folder = step.words.get(1).cloned();
            } else if runs_tests(&step, &check) {
                let run = Run { passed: outcome(call, &step, is_alone), folder: folder.clone(), step };
                // A run whose result is unknown must not hide a failure.
                runs.retain(|earlier| {
                    !run.covers(earlier) || (run.passed.is_none() && earlier.passed == Some(false))
                });
                runs.push(run);
                last = Some(index);
            }
        }
    }
    while runs.len() > MAX_RUNS {
        runs.remove(runs[..MAX_RUNS].iter().position(|run| run.passed != Some(false)).unwrap_or(0));
    }
    let describe = |Run { step, passed, .. }| TestRun {
        command: truncate_middle(&mask(&step.words.join(" ")), MAX_COMMAND_BYTES).into(),
        passed,
    };
    (runs.into_iter().map(describe).collect(), last)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(calls: &[(&str, bool, &str)]) -> Vec<(String, Option<bool>)> {
        let entry = |(command, failed, output): &(&str, bool, &str)| Entry {
            text: command.to_string(),
            call: Some(Call {
                is_command: true,
                failed: Some(*failed),
                output: output.to_string(),
                ..Call::default()
            }),
            ..Entry::default()
        };
        let found = find_test_runs(&Vec::from_iter(calls.iter().map(entry)), Some("./verify")).0;
        found.into_iter().map(|run| (run.command, run.passed)).collect()
    }

    #[test]
    fn a_command_whose_exit_code_is_hidden_passes_only_by_its_output() {
        for (output, passed) in [("", None), ("1 failed", Some(false)), ("2 passed in 0.1s", Some(true))] {
            let call = Call {
                is_command: true,
                failed: Some(false),
                hides_exit_code: true,
                output: output.into(),
                ..Call::default()
            };
            let entry = Entry { text: "pytest".into(), call: Some(call), ..Entry::default() };
            assert_eq!(find_test_runs(&[entry], None).0[0].passed, passed);
        }
    }

    #[test]
    fn a_result_is_given_only_where_the_exit_code_or_the_output_shows_it() {
        for (call, expected) in [
            (("cd app && cargo test", true, ""), Some(("cargo test", Some(false)))),
            (("npm run test:unit && git status", false, ""), Some(("npm run test:unit", Some(true)))),
            (("cargo build && cargo test", true, "no such file"), Some(("cargo test", None))),
            (
                ("cargo test 2>&1 | tail", false, "test result: FAILED. 3 passed; 1 failed"),
                Some(("cargo test", Some(false))),
            ),
            (
                ("cargo test | tail", false, "test result: ok. 3 passed; 0 failed\n"),
                Some(("cargo test", Some(true))),
            ),
            (("pytest || true", false, "== 2 passed in 0.1s =="), Some(("pytest", Some(true)))),
            (("pytest | head -1", false, "collected 2 items"), Some(("pytest", None))),
            (("sh run_tests.sh", false, "Command running in background"), Some(("sh run_tests.sh", None))),
            (("./verify", true, ""), Some(("./verify", Some(false)))),
            (("pytest", true, "The user rejected this"), None),
            (("pytest", true, "FAIL refund requires approval"), Some(("pytest", Some(false)))),
            (("pytest | tail", false, "3 passed, 1 error in 0.12s"), Some(("pytest", Some(false)))),
            (("cargo test --no-run", false, ""), None),
            (("test -f a && cat tests/a.py && git commit -m 'a; npm test'", false, ""), None),
        ] {
            assert_eq!(
                runs(&[call]),
                Vec::from_iter(expected.map(|(name, passed)| (name.to_owned(), passed))),
                "{call:?}"
            );
        }
    }

    #[test]
    fn only_a_run_of_the_same_tests_or_more_replaces_a_failure() {
        for (failed, later, is_replaced) in [
            ("cargo test -p shop tax", "cargo test --workspace", true),
            ("pytest -x tests/tax.py", "uv run pytest -q", true),
            ("cargo test", "cargo test tax", false),
            ("cargo test --release", "cargo test", false),
            ("pytest", "pytest | head -1", false),
            ("cd api && npm test", "cd web && npm test", false),
            ("go test ./...", "go test", false),
        ] {
            let found = runs(&[(failed, true, ""), (later, false, "")]);
            assert_eq!(
                found.iter().all(|(_, passed)| *passed != Some(false)),
                is_replaced,
                "{failed}, {later}"
            );
        }
    }
}
