//! Masks what looks like a secret. It matches known formats and names, so it can miss one.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const MASK: &str = "[masked]";

/// What the first group matches is kept, if there is one. The rest is masked.
const SECRET_PATTERNS: [&str; 11] = [
    r"()-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|\z)",
    r"()\b(?:[sprk]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xai-|gsk_|hf_|npm_|pypi-|whsec_|AIza|ya29\.)[A-Za-z0-9_-]{16,}",
    r"()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"()\beyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*",
    r"(://[^\s/:@]*:)[^\s/]+(?<after>@)",
    r"((?i:\bbearer|authorization: *(?:basic|token)) +)[A-Za-z0-9._~+/=-]{12,}",
    r#"((?i:(?:pass(?:word|wd|phrase)|secret|token|(?:api|access|private|secret)[_-]?key|credentials?))["']?(?: *=|:) *)(?:"[^"\n]{4,}"|'[^'\n]{4,}'|[^\s"',;&=:(\[]{6,}(?<after>[\s"',;&]|\z))"#,
    r#"(\b(?:[A-Z0-9]+_)*(?:PASS|PASSWORD|PWD|SECRET|TOKEN|KEY|APIKEY)(?:_[A-Z0-9]+)*=)[^\s"'$/\[][^\s"']{5,}"#,
    r"(\b(?:mysql|mariadb)\S* (?:.* )?-p)\S+",
    r"((?i:--(?:password|token|secret|api-key)|\bpassword is) +)[^\s-]\S{3,}",
    r"(\bcurl .*(?:-u|--user) +[^\s:]+:)\S+",
];

pub fn mask(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; SECRET_PATTERNS.len()]> =
        LazyLock::new(|| SECRET_PATTERNS.map(|pattern| Regex::new(pattern).expect("the shapes are tested")));
    let masked = |found: &Captures<'_>| {
        [&found[1], MASK, found.name("after").map_or("", |after| after.as_str())].concat()
    };
    PATTERNS.iter().fold(text.into(), |text: String, pattern| pattern.replace_all(&text, masked).into())
}

#[cfg(test)]
mod tests {
    use super::mask;

    #[test]
    fn secrets_are_masked_but_text_about_secrets_is_not() {
        let key = "0123456789ABCDEFabcdef";
        for (text, expected) in [
            (format!("use sk-ant-{key} and ghp_{key}."), "use [masked] and [masked]."),
            (format!("id AKIA{}", &key[..16]), "id [masked]"),
            (format!("AWS_SECRET_ACCESS_KEY={key} make"), "AWS_SECRET_ACCESS_KEY=[masked] make"),
            (r#"{"password": "two words", "a": 1}"#.into(), r#"{"password": [masked], "a": 1}"#),
            ("postgres://app:p@ss@db/shop".into(), "postgres://app:[masked]@db/shop"),
            (format!("-H 'Authorization: Bearer {key}'"), "-H 'Authorization: Bearer [masked]'"),
            (format!("eyJ{key}.{key}.{key}"), "[masked]"),
            (format!("a -----BEGIN RSA PRIVATE KEY-----\n{key}"), "a [masked]"),
            (
                "API_KEY=dGhpc2lz== DB_PASS=hunter2 BOT_TOKEN=123:AAH".into(),
                "API_KEY=[masked] DB_PASS=[masked] BOT_TOKEN=[masked]",
            ),
            ("mysql -u root -phunter2 shop".into(), "mysql -u root -p[masked] shop"),
            ("login --password hunter2 -v".into(), "login --password [masked] -v"),
            ("curl -s -u me:hunter2 localhost".into(), "curl -s -u me:[masked] localhost"),
        ] {
            assert_eq!(mask(&text), expected);
        }
        for text in [
            "Rotate the API key and the token",
            "let token = next_token(input);",
            "task-list-of-many-words-here",
            "http://localhost:80/a@b",
            "max_tokens=100000",
        ] {
            assert_eq!(mask(text), text);
        }
    }
}
