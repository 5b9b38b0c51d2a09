//! Facts about work in review that a reader of its summary would want to check.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MAX_NAMED: usize = 3;

/// What the agent says in its review signal, besides the summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewHints {
    /// Each starts with a file's path, if it is about one.
    pub look_first: Vec<String>,
    pub undone: Vec<String>,
}

/// The last run of one test command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestRun {
    pub command: String,
    /// None if nothing shows how it ended.
    pub passed: Option<bool>,
}

/// This is stored as JSON, so fields may only be added.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// The changes that the evidence is about.
    pub fingerprint: String,
    /// When the agent had last worked.
    pub since: Timestamp,
    /// Oldest first. None if the agent has no transcript that can be read.
    pub test_runs: Option<Vec<TestRun>>,
    /// None if no test ran, or its time is unknown.
    pub edited_after_tests: Option<bool>,
    pub tests_added: Vec<String>,
    pub tests_removed: Vec<String>,
    pub tests_skipped: Vec<String>,
    pub ci_files: Vec<String>,
    pub lock_files: Vec<String>,
    /// The check command that `check_files` is about.
    pub check: Option<String>,
    /// The changed files that define the project's check.
    pub check_files: Vec<String>,
    /// The changed files that are outside the agent's declaration, if it has one.
    pub undeclared_files: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// No rule approves the work.
    Serious,
    Warning,
    Good,
    Note,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub severity: Severity,
    pub text: String,
    /// The names behind a count.
    pub items: Vec<String>,
}

impl Finding {
    pub fn new(severity: Severity, text: impl Into<String>) -> Self {
        Self { severity, text: text.into(), items: Vec::new() }
    }

    /// The text, followed by the first of its items.
    pub fn summary(&self) -> String {
        match self.items.split_at_checked(MAX_NAMED) {
            _ if self.items.is_empty() => self.text.clone(),
            Some((first, [_, ..])) => format!("{}: {}, …", self.text, first.join(", ")),
            _ => format!("{}: {}", self.text, self.items.join(", ")),
        }
    }
}

impl Evidence {
    /// The most serious come first.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.test_findings();
        let count = |items: &[String], noun: &str, rest: &str| {
            format!("{} {noun}{} {rest}", items.len(), if items.len() == 1 { "" } else { "s" })
        };
        for (severity, items, text) in [
            (Severity::Serious, &self.tests_removed, count(&self.tests_removed, "test", "removed")),
            (Severity::Serious, &self.tests_skipped, count(&self.tests_skipped, "test", "skipped")),
            (Severity::Serious, &self.check_files, "Check script changed".into()),
            (Severity::Warning, &self.ci_files, "CI file changed".into()),
            (Severity::Warning, &self.lock_files, "Lock file changed".into()),
            (
                Severity::Warning,
                &self.undeclared_files,
                count(&self.undeclared_files, "file", "not declared"),
            ),
            (Severity::Note, &self.tests_added, count(&self.tests_added, "test", "added")),
        ] {
            findings.extend((!items.is_empty()).then(|| Finding { severity, text, items: items.clone() }));
        }
        findings.sort_by_key(|finding| finding.severity);
        findings
    }

    fn test_findings(&self) -> Vec<Finding> {
        let Some(runs) = &self.test_runs else { return Vec::new() };
        if runs.is_empty() {
            return vec![Finding::new(Severity::Note, "No test run seen")];
        }
        let describe = |(place, TestRun { command, passed }): (usize, &TestRun)| {
            let edited_after = self.edited_after_tests.filter(|_| place + 1 == runs.len());
            match (passed, edited_after) {
                (Some(false), _) => {
                    Finding::new(Severity::Serious, format!("{command} failed in its last run"))
                }
                (Some(true), Some(false)) => {
                    Finding::new(Severity::Good, format!("{command} passed after the last edit"))
                }
                (Some(true), _) => Finding::new(Severity::Note, format!("{command} passed")),
                (None, _) => Finding::new(Severity::Note, format!("{command} ran, result unknown")),
            }
        };
        let edited = (self.edited_after_tests == Some(true))
            .then(|| Finding::new(Severity::Warning, "Files changed after the last test run"));
        runs.iter().enumerate().map(describe).chain(edited).collect()
    }

    pub fn allows_rule(&self) -> bool {
        self.findings().iter().all(|finding| finding.severity != Severity::Serious)
    }
}
