//! Chooses the remotes of a pull request, and fetches their branches.

use std::time::Duration;

use anyhow::{Context, Result};
use bridgeview_store::RemoteBranch;

use crate::repo::{Repo, branch_ref};

const FETCH_TIMEOUT: Duration = Duration::from_mins(10);
const LIST_TIMEOUT: Duration = Duration::from_mins(1);
const FETCH_ATTEMPTS: u32 = 5;
const FETCH_RETRY_DELAY: Duration = Duration::from_millis(100);

/// The parts of a remote's URL.
#[derive(Debug, PartialEq)]
pub(crate) struct Address {
    pub host: String,
    /// Such as `owner/name`.
    pub path: String,
    pub uses_ssh: bool,
}

impl Address {
    /// None for a local path.
    fn parse(url: &str) -> Option<Self> {
        let (uses_ssh, (authority, path)) = match url.split_once("://") {
            Some((scheme, rest)) => (scheme.contains("ssh"), rest.split_once('/')?),
            None => (true, url.split_once(':').filter(|(authority, _)| !authority.contains('/'))?),
        };
        let host = authority.rsplit('@').next()?.split(':').next()?.to_lowercase();
        let path = path.trim_matches('/').trim_end_matches(".git").into();
        (!host.is_empty() && !host.starts_with('-')).then_some(Self { host, path, uses_ssh })
    }
}

/// What `git ls-remote` has said of some branches.
pub(crate) struct Listing(Vec<String>);

impl Listing {
    pub fn has(&self, branch: &str) -> bool {
        let end = format!("\t{}", branch_ref(branch));
        self.0.iter().any(|line| line.ends_with(&end))
    }

    pub fn is_default(&self, branch: &str) -> bool {
        self.0.contains(&format!("ref: {}\tHEAD", branch_ref(branch)))
    }
}

impl Repo {
    pub(crate) fn remotes(&self) -> Result<Vec<String>> {
        self.git(&["remote"]).lines()
    }

    /// The remote that pull requests for `base` go to. Like `gh`, this prefers the one that
    /// `gh repo set-default` has chosen, and then `upstream`.
    pub(crate) fn base_remote(&self, base: &str) -> Result<Option<String>> {
        let remotes = self.remotes()?;
        for remote in &remotes {
            match self.config(&format!("remote.{remote}.gh-resolved"))?.as_deref() {
                Some("base") => return Ok(Some(remote.clone())),
                Some(path) => return self.remote_for(remote, path).map(Some),
                None => {}
            }
        }
        let upstream = self.resolve(&format!("refs/remotes/upstream/{base}"))?.map(|_| "upstream".into());
        let preferred = [upstream, self.config(&format!("branch.{base}.remote"))?, Some("origin".into())];
        Ok(preferred.into_iter().flatten().find(|name| remotes.contains(name)).or(remotes.into_iter().next()))
    }

    /// The remote that a new pull request's branch is pushed to.
    pub(crate) fn push_remote(&self, branch: &str, base: &RemoteBranch) -> Result<String> {
        let remotes = self.remotes()?;
        let preferred = [
            self.config(&format!("branch.{branch}.pushRemote"))?,
            self.config(&format!("branch.{}.pushRemote", base.name))?,
            self.config("remote.pushDefault")?,
            self.config(&format!("branch.{}.remote", base.name))?.filter(|name| name != "upstream"),
            Some("origin".into()),
        ];
        Ok(preferred.into_iter().flatten().find(|name| remotes.contains(name)).unwrap_or(base.remote.clone()))
    }

    /// The URL as git rewrites it, or as it is written if the rewrite leads to a local mirror.
    fn url_of(&self, remote: &str) -> Result<String> {
        let rewritten = self.git(&["ls-remote", "--get-url", remote]).text()?;
        if Address::parse(&rewritten).is_some() {
            return Ok(rewritten);
        }
        Ok(self.config(&format!("remote.{remote}.url"))?.unwrap_or(remote.into()))
    }

    pub(crate) fn address_of(&self, remote: &str) -> Result<Option<Address>> {
        Ok(Address::parse(&self.url_of(remote)?))
    }

    /// The remote for the repository at `path` on the same host as `sibling`, or its URL if there is none.
    pub(crate) fn remote_for(&self, sibling: &str, path: &str) -> Result<String> {
        let url = self.url_of(sibling)?;
        let own = Address::parse(&url).with_context(|| format!("{sibling} is a local folder"))?;
        for remote in [sibling.to_owned()].into_iter().chain(self.remotes()?) {
            let is_it = |other: Address| other.host == own.host && other.path.eq_ignore_ascii_case(path);
            if self.address_of(&remote)?.is_some_and(is_it) {
                return Ok(remote);
            }
        }
        let (start, end) = url.rsplit_once(&own.path).context("a URL ends with its path")?;
        // The result is stored, so it must not hold a token from the sibling's URL.
        let start = match start.split_once("://").zip(start.rsplit_once('@')) {
            Some(((scheme, _), (_, host))) if !own.uses_ssh => format!("{scheme}://{host}"),
            _ => start.into(),
        };
        Ok(format!("{start}{path}{end}"))
    }

    pub(crate) fn list_remote(&self, branch: &RemoteBranch) -> Result<Listing> {
        let list =
            self.git(&["ls-remote", "--symref", "--", &branch.remote, "HEAD", &branch_ref(&branch.name)]);
        list.timeout(LIST_TIMEOUT).lines().map(Listing)
    }

    /// Returns the branch's tip.
    pub(crate) fn fetch(&self, branch: &RemoteBranch) -> Result<String> {
        self.fetch_as(&branch.remote, &branch_ref(&branch.name), &branch.tracking_ref())
    }

    pub(crate) fn fetch_as(&self, remote: &str, name: &str, local: &str) -> Result<String> {
        let fetch = || {
            self.git(&["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"])
                .args(["--", remote, &format!("+{name}:{local}")])
                .timeout(FETCH_TIMEOUT)
                .run()
        };
        let mut fetched = fetch();
        // Of two fetches that move one ref at once, the second fails and names the ref.
        for attempt in 1..FETCH_ATTEMPTS {
            if fetched.as_ref().is_err_and(|error| error.to_string().contains(local)) {
                std::thread::sleep(FETCH_RETRY_DELAY * attempt);
                fetched = fetch();
            }
        }
        fetched?;
        self.resolve(local)?.with_context(|| format!("{name} was not fetched from {remote}"))
    }

    /// The branch's tip as it was last fetched.
    pub(crate) fn last_fetched(&self, branch: &RemoteBranch) -> Result<Option<String>> {
        self.resolve(&branch.tracking_ref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_url_gives_its_host_and_path() {
        for (url, uses_ssh) in [
            ("https://me:secret@GitHub.com/acme/shop.git/", false),
            ("git@github.com:acme/shop.git", true),
            ("ssh://git@github.com:22/acme/shop", true),
            ("github.com:/acme/shop", true),
        ] {
            let expected = Address { host: "github.com".into(), path: "acme/shop".into(), uses_ssh };
            assert_eq!(Address::parse(url), Some(expected), "{url}");
        }
        for url in ["../origin", "/srv/a:b", "file:///srv/shop", "ssh://-oProxyCommand=x/a/b"] {
            assert_eq!(Address::parse(url), None, "{url}");
        }
    }
}
