//! Finds the test commands in a transcript, and how each one ended.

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
/// These options leave the set of tests as it is, or widen it.
const NEUTRAL_OPTIONS: [&str; 14] = [
    "--",
    "--all",
    "--no-fail-fast",
    "--nocapture",
    "--quiet",
    "--run",
    "--verbose",
    "--workspace",
    "-q",
    "-s",
    "-v",
    "-vv",
    "-x",
    "./...",
];
/// These options select some of the tests.
const SELECTING_OPTIONS: [&str; 10] =
    ["--bin", "--exact", "--grep", "--lib", "--package", "--test", "-k", "-p", "-run", "-t"];
const MAX_RUNS: usize = 5;
const MAX_COMMAND_BYTES: usize = 60;

static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)test result: FAILED|\b[1-9]\d* (?:failed|failing|failures?)\b|^(?:--- )?FAIL(?:ED)?\b|^(?:#|ℹ) fail [1-9]|^error: (?:could not compile|test failed)";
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
        false if step.is_required && !is_unfinished => Some(true),
        true if step.is_required && is_alone => Some(false),
        // The exit code may be another step's, as in `cargo test | tail`.
        _ if FAILURE.is_match(&call.output) => Some(false),
        _ => SUCCESS.is_match(&call.output).then_some(true),
    }
}

fn selection(step: &ShellStep) -> Vec<&str> {
    let arguments = step.words[1..].iter().map(String::as_str).filter(|word| !NEUTRAL_OPTIONS.contains(word));
    [step.program()].into_iter().chain(arguments).collect()
}

/// A run of all tests also covers a run of some of them.
fn covers(later: &ShellStep, earlier: &ShellStep) -> bool {
    let selects = |word: &&str| !word.starts_with('-') || SELECTING_OPTIONS.contains(word);
    selection(earlier).strip_prefix(&selection(later)[..]).is_some_and(|rest| rest.iter().all(selects))
}

/// Returns the last run of each test command, and the index of the entry that has the last of all.
pub fn find_test_runs(entries: &[Entry], check: Option<&str>) -> (Vec<TestRun>, Option<usize>) {
    let check = shell_steps(check.unwrap_or_default());
    let mut runs = Vec::<(ShellStep, Option<bool>)>::new();
    let mut last = None;
    for (index, entry) in entries.iter().enumerate() {
        let Some(call) = entry.call.as_ref().filter(|call| call.is_command && !was_not_run(call)) else {
            continue;
        };
        let steps = shell_steps(&entry.text);
        let is_alone = steps.iter().filter(|step| step.program() != "cd").count() == 1;
        for step in steps.into_iter().filter(|step| runs_tests(step, &check)) {
            let passed = outcome(call, &step, is_alone);
            // A run whose result is unknown must not hide a failure.
            runs.retain(|(earlier, result)| {
                !covers(&step, earlier) || (passed.is_none() && *result == Some(false))
            });
            runs.push((step, passed));
            last = Some(index);
        }
    }
    while runs.len() > MAX_RUNS {
        runs.remove(runs[..MAX_RUNS].iter().position(|(_, passed)| *passed != Some(false)).unwrap_or(0));
    }
    let describe = |(step, passed): (ShellStep, _)| TestRun {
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
