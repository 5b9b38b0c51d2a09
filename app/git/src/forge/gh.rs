//! Calls GitHub's API through the user's own `gh`, which keeps the token.

use std::cell::Cell;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bridgeview_store::Repository;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::repo::{Call, Repo};

const TIMEOUT: Duration = Duration::from_mins(2);
const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// The exit code for "authentication required", from `gh help exit-codes`.
const NEEDS_LOGIN: i32 = 4;
/// The rate limit is the user's, so this much of it is left for their other tools.
const RESERVED_REQUESTS: i64 = 100;
/// GitHub asks for this wait after a secondary rate limit that names no time.
const DEFAULT_PAUSE: SignedDuration = SignedDuration::from_mins(1);
const MAX_PAUSE: SignedDuration = SignedDuration::from_hours(1);
const INSTALL: &str =
    "GitHub is reached through `gh`. Install it from https://cli.github.com, and run `gh auth login`";

fn gh(repo: &Repo) -> Call<'_> {
    // Colours and pagers would change the output.
    let plain =
        [("CLICOLOR_FORCE", "0"), ("GH_FORCE_TTY", ""), ("GH_DEBUG", "0"), ("GH_NO_UPDATE_NOTIFIER", "1")];
    repo.program("gh", "`gh`".into()).variables(plain).timeout(TIMEOUT).max_stdout(MAX_RESPONSE_BYTES)
}

/// None unless the remote is on github.com or on a host that `gh` is set up for. No other host is contacted,
/// because `gh` would send it the enterprise token.
pub(crate) fn repository_of(repo: &Repo, remote: &str) -> Result<Option<Repository>> {
    let Some(address) = repo.address_of(remote)? else { return Ok(None) };
    let Some((owner, name)) = address.path.split_once('/').filter(|(_, name)| !name.contains('/')) else {
        return Ok(None);
    };
    let is_known = |host: &String| {
        host == "github.com"
            || repo
                .env
                .variables
                .get(std::ffi::OsStr::new("GH_HOST"))
                .is_some_and(|it| it.eq_ignore_ascii_case(host))
            || gh(repo)
                .args(["config", "get", "user", "--host", host])
                .text()
                .is_ok_and(|user| !user.is_empty())
    };
    let behind_alias = || {
        let settings = repo.program("ssh", "`ssh`".into()).args(["-G", &address.host]).lines().ok()?;
        settings.iter().find_map(|line| Some(line.strip_prefix("hostname ")?.to_lowercase()))
    };
    let hosts = [address.host.clone()]
        .into_iter()
        .chain(std::iter::once_with(|| address.uses_ssh.then(behind_alias)?).flatten());
    let mut hosts = hosts.map(|host| if host.ends_with(".github.com") { "github.com".into() } else { host });
    Ok(hosts.find(is_known).map(|host| Repository { host, owner: owner.into(), name: name.into() }))
}

pub(super) struct Api {
    pub repo: Repo,
    pub host: String,
    pub paused_until: Cell<Option<Timestamp>>,
}

/// What `gh api --include` prints.
struct Response<'a> {
    status: u16,
    headers: &'a str,
    body: &'a str,
}

impl<'a> Response<'a> {
    fn parse(output: &'a str) -> Option<Self> {
        let (headers, body) = output.split_once("\r\n\r\n")?;
        Some(Self { status: headers.split(' ').nth(1)?.parse().ok()?, headers, body })
    }

    fn number(&self, header: &str) -> Option<i64> {
        let mut headers = self.headers.lines().filter_map(|line| line.split_once(':'));
        headers.find(|(name, _)| name.eq_ignore_ascii_case(header))?.1.trim().parse().ok()
    }

    fn is_rate_limited(&self) -> bool {
        let is_refused = self.status == 403 && self.body.contains("rate limit");
        self.status == 429
            || is_refused
            || (self.number("x-ratelimit-remaining") == Some(0) && self.body.contains("RATE_LIMIT"))
    }

    fn pause(&self, now: Timestamp) -> Option<Timestamp> {
        let is_low = self.number("x-ratelimit-remaining").is_some_and(|left| left < RESERVED_REQUESTS);
        let reset = self.number("x-ratelimit-reset").filter(|_| is_low).map(|at| at - now.as_second());
        let wait = self.number("retry-after").or(reset).map(SignedDuration::from_secs);
        let wait = wait.or(self.is_rate_limited().then_some(DEFAULT_PAUSE))?;
        Some(now + wait.clamp(SignedDuration::ZERO, MAX_PAUSE))
    }
}

impl Api {
    /// Returns the body of a successful response.
    pub fn call(&self, arguments: &[&str], input: String) -> Result<String> {
        let Self { repo, host, .. } = self;
        let call = gh(repo).args(["api", "--include", "--hostname", host]).args(arguments).input(input);
        let output = call.output().map_err(|error| match error.downcast_ref::<std::io::Error>() {
            Some(cause) if cause.kind() == std::io::ErrorKind::NotFound => anyhow!(INSTALL),
            _ => error,
        })?;
        let log_in = || anyhow!("`gh` is not logged in to {host}; run `gh auth login --hostname {host}`");
        let text = String::from_utf8_lossy(&output.stdout);
        let Some(response) = Response::parse(&text) else {
            return Err(match output.code {
                NEEDS_LOGIN => log_in(),
                _ => anyhow!("`gh` could not reach {host}: {}", output.messages),
            });
        };
        self.paused_until.set(self.paused_until.get().max(response.pause(Timestamp::now())));
        match response.status {
            _ if response.is_rate_limited() => {
                bail!("the rate limit of {host} is used up; wait for its reset")
            }
            200..300 => Ok(response.body.into()),
            401 => Err(log_in()),
            _ => bail!("{host} refused: {}", output.messages.trim_start_matches("gh: ")),
        }
    }

    /// Returns the response's data, and the errors of the parts of the query that have failed.
    pub fn query_partly(&self, query: &str, variables: Value) -> Result<(Value, Vec<QueryError>)> {
        let input = json!({ "query": query, "variables": variables }).to_string();
        let body = self.call(&["graphql", "--input", "-"], input)?;
        let Reply { data, errors } =
            serde_json::from_str(&body).with_context(|| format!("the reply of {} is not JSON", self.host))?;
        Ok((data, errors))
    }

    pub fn query(&self, query: &str, variables: Value) -> Result<Value> {
        let (data, errors) = self.query_partly(query, variables)?;
        errors.first().map_or(Ok(data), |error| Err(anyhow!(error.describe())))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    data: Value,
    errors: Vec<QueryError>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct QueryError {
    #[serde(rename = "type")]
    kind: String,
    message: String,
    /// The field that has failed, from the top of the query.
    pub path: Vec<Value>,
}

impl QueryError {
    pub fn describe(&self) -> String {
        let remedy = match self.kind.as_str() {
            "FORBIDDEN" | "NOT_FOUND" | "INSUFFICIENT_SCOPES" => {
                ". Check with `gh auth status` that your account and its token have access"
            }
            _ => "",
        };
        format!("GitHub refused: {}{remedy}", self.message.trim_end_matches('.'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_follows_the_headers_of_the_rate_limit() {
        for (head, seconds) in [
            ("200 OK\nX-Ratelimit-Remaining: 4000\r\nX-Ratelimit-Reset: 1500", None),
            ("200 OK\nX-Ratelimit-Remaining: 99\r\nX-Ratelimit-Reset: 1500", Some(500)),
            (
                "403 Forbidden\nRetry-After: 30\r\nX-Ratelimit-Remaining: 0\r\nX-Ratelimit-Reset: 1500",
                Some(30),
            ),
            ("429 Too Many Requests\nDate: today", Some(60)),
            ("429 Too Many Requests\nRetry-After: 99999999999", Some(3600)),
        ] {
            let output = format!("HTTP/2.0 {head}\r\n\r\n{{}}");
            let pause = Response::parse(&output).unwrap().pause(Timestamp::from_second(1000).unwrap());
            assert_eq!(pause.map(|at| at.as_second() - 1000), seconds, "{head}");
        }
    }
}
