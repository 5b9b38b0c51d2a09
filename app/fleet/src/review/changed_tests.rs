//! Finds the tests that a diff adds, removes or skips, by how the common frameworks declare them.

use std::path::Path;
use std::sync::LazyLock;

use bridgeview_git::FileChange;
use regex::Regex;

/// Each language has its file extensions, a pattern whose group is a test's name, and a pattern for a line
/// that keeps tests from running.
const LANGUAGES: [(&str, &str, &str); 7] = [
    (
        "rs",
        r"#\[(?:\w+::)*(?:rs)?test\b.*?\](?:\s*(?:#\[.*?\]|//.*))*\s*(?:pub )?(?:async )?fn (\w+)",
        r"#\[(?:cfg_attr\(.*, *)?ignore\b",
    ),
    (
        "py",
        r"(?:async )?def (test\w*)",
        r"@(?:\w+\.)*(?:skip|xfail|expectedFailure)|(?:pytest\.skip|self\.skipTest)\(|pytestmark *=.*skip",
    ),
    (
        "js jsx mjs cjs ts tsx mts cts",
        r#"[xf]?(?:it|test)(?:\.\w+)*\(\s*("[^"\n]*"|'[^'\n]*'|`[^`\n]*`)"#,
        r"(?:it|test|describe)(?:\.\w+)*\.(?:skip|only|fixme|todo)\w*\(|(?:xit|xtest|xdescribe|fdescribe)\(|(?:it|test)\(.*\bskip: *true",
    ),
    ("go", r"func (Test\w*)\(", r"t\.Skip\w*\("),
    (
        "java kt cs",
        r"(?:@(?:Parameterized)?Test\b.*|\[(?:Fact|Theory|Test|TestMethod)\b.*)(?:\s*[@\[].*)*\s*(?:\w+ )+(\w+|`[^`]+`)\(",
        r"@(?:Disabled|Ignore)\b|\[Ignore\b|\[\w+\(Skip *=",
    ),
    (
        "rb",
        r#"(?:x?it|test|specify) ("[^"\n]*"|'[^'\n]*')|def (test_\w+)"#,
        r"(?:xit|xdescribe|skip|pending)\b",
    ),
    (
        "php swift",
        r"(?:public )?func(?:tion)? (test\w+)\(",
        r"\$this->markTestSkipped\(|(?:throw|try) XCTSkip",
    ),
];

struct Language {
    extensions: &'static str,
    test: Regex,
    skip: Regex,
}

fn language_of(path: &str) -> Option<&'static Language> {
    static ALL: LazyLock<[Language; LANGUAGES.len()]> = LazyLock::new(|| {
        let at_line_start =
            |pattern| Regex::new(&format!(r"(?m)^[ \t\uFEFF]*(?:{pattern})")).expect("they are tested");
        LANGUAGES.map(|(extensions, test, skip)| Language {
            extensions,
            test: at_line_start(test),
            skip: at_line_start(skip),
        })
    });
    let extension = Path::new(path).extension()?;
    ALL.iter().find(|language| language.extensions.split(' ').any(|known| extension == known))
}

/// The tests on one side of a diff, and the lines there that skip tests, each with its file.
#[derive(Default)]
struct Side {
    tests: Vec<(String, String)>,
    skips: Vec<(String, String)>,
}

impl Side {
    fn add(&mut self, path: &str, patch: &str, sign: char) {
        let Some(language) = language_of(path) else { return };
        for hunk in patch.split("\n@@").skip(1) {
            let text = Vec::from_iter(hunk.lines().skip(1).filter_map(|line| line.strip_prefix([' ', sign])))
                .join("\n");
            let names =
                language.test.captures_iter(&text).filter_map(|found| found.iter().skip(1).flatten().next());
            self.tests
                .extend(names.map(|name| (name.as_str().trim_matches(['"', '\'', '`']).into(), path.into())));
            let skips = text.lines().filter(|line| language.skip.is_match(line));
            self.skips.extend(skips.map(|line| (line.trim().into(), path.into())));
        }
    }
}

/// What only moves between files is in neither result.
fn difference(all: &[(String, String)], without: &[(String, String)]) -> Vec<String> {
    let mut counts = std::collections::HashMap::<&str, usize>::new();
    without.iter().for_each(|(name, _)| *counts.entry(name).or_default() += 1);
    let mut is_left =
        |name: &str| counts.get_mut(name).filter(|count| **count > 0).map(|count| *count -= 1).is_none();
    all.iter().filter(|(name, _)| is_left(name)).map(|(name, path)| format!("{name} in {path}")).collect()
}

#[derive(Debug, PartialEq)]
pub struct ChangedTests {
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub skipped: Vec<String>,
}

pub fn changed_tests(files: &[FileChange]) -> ChangedTests {
    let mut old = Side::default();
    let mut new = Side::default();
    for file in files {
        old.add(file.old_path.as_ref().unwrap_or(&file.path), &file.patch, '-');
        new.add(&file.path, &file.patch, '+');
    }
    ChangedTests {
        added: difference(&new.tests, &old.tests),
        removed: difference(&old.tests, &new.tests),
        skipped: difference(&new.skips, &old.skips),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, hunk: &str) -> FileChange {
        FileChange { path: path.into(), patch: format!("diff\n@@ -1 +1 @@\n{hunk}"), ..FileChange::default() }
    }

    #[test]
    fn tests_are_counted_as_added_removed_or_skipped() {
        for (path, hunk, expected) in [
            ("a.rs", "+#[tokio::test]\n+#[should_panic]\n+async fn new() {}\n-fn helper() {}", [1, 0, 0]),
            ("a.rs", "-#[test]\n fn old() {}", [0, 1, 0]),
            ("a.rs", " #[test]\n+#[ignore = \"slow\"]\n fn old() {\n-a\n+b", [0, 0, 1]),
            ("a.py", "-def test_a():\n+# def test_a():\n+@pytest.mark.skip\n def test_b():", [0, 1, 1]),
            (
                "a.test.ts",
                "-  it('adds', () => {\r\n+  it.skip(\"adds\", () => {\r\n+test(`new`, f)",
                [1, 0, 1],
            ),
            ("a_test.go", "+func TestA(t *testing.T) {\n+\tt.Skip()", [1, 0, 1]),
            ("A.java", "-@Test\n-public void rounds() {", [0, 1, 0]),
            ("a_spec.rb", "-it 'rounds' do\n+def test_new", [1, 1, 0]),
            ("A.php", "-public function testA() {", [0, 1, 0]),
            ("README.md", "-def test_a():", [0, 0, 0]),
        ] {
            let ChangedTests { added, removed, skipped } = changed_tests(&[file(path, hunk)]);
            assert_eq!([added.len(), removed.len(), skipped.len()], expected, "{hunk}");
        }
    }

    #[test]
    fn a_test_that_moves_is_not_removed() {
        let found =
            changed_tests(&[file("a.py", "-def test_a():\n-def test_b():"), file("b.py", "+def test_a():")]);
        assert_eq!(
            found,
            ChangedTests { added: vec![], removed: vec!["test_b in a.py".into()], skipped: vec![] }
        );
    }
}
