//! What every subcommand needs: where its requests go, the folder it acts in, and how it prints.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use bridgeview_api::launching::Origin;
use bridgeview_api::payloads::ResolvedKind;
use bridgeview_api::requests::{GetAgent, Locate, ResolveKind};
use bridgeview_api::{Endpoint, Home, Location, Request, expand_home};
use bridgeview_fleet::roles::Identity;
use bridgeview_store::{Agent, AgentRef, Machine};

use crate::output::{Output, warn};

#[derive(Clone)]
pub struct Context {
    pub endpoint: Endpoint,
    /// The unresolved value of `-C`.
    pub directory: Option<PathBuf>,
    pub output: Output,
}

impl Context {
    pub fn local(home: Home, directory: Option<PathBuf>, output: Output) -> Self {
        Self { endpoint: Endpoint::local(&home, Origin::of_command()), directory, output }
    }

    /// Returns this machine's home, even with `--host`.
    pub fn home(&self) -> &Home {
        &self.endpoint.home
    }

    pub fn request<R: Request>(&self, request: R) -> Result<R::Reply> {
        self.endpoint.request(request)
    }

    pub fn location(&self) -> Result<Location> {
        self.locate(self.directory.as_deref().unwrap_or(Path::new(".")))
    }

    pub fn locate(&self, typed: &Path) -> Result<Location> {
        match self.endpoint.host {
            Some(_) => self.request(Locate { host: Machine::default(), folders: vec![self.path(typed)?] }),
            None => Location::of(&absolute_local_path(typed)?),
        }
    }

    /// Resolves a path that the user typed, for the machine that the command acts on.
    pub fn path(&self, typed: &Path) -> Result<String> {
        let path = match self.endpoint.host {
            None => absolute_local_path(typed)?,
            Some(_) if typed.is_absolute() || typed.starts_with("~") => typed.into(),
            Some(_) => Path::new(&self.current_folder_on_host()?).join(typed),
        };
        path.to_str().map(Into::into).with_context(|| format!("the path {} is not UTF-8", path.display()))
    }

    /// Guesses the host's counterpart of the current folder. People usually keep a project at the same path
    /// under their home folder on each machine.
    fn current_folder_on_host(&self) -> Result<String> {
        let here = std::env::current_dir().ok();
        let in_home = || Some(Path::new("~").join(here.as_ref()?.strip_prefix(std::env::home_dir()?).ok()?));
        let folders = [in_home(), here.clone(), Some("~".into())].into_iter().flatten();
        let folders = folders.map(|folder| folder.to_string_lossy().into()).collect();
        Ok(self.request(Locate { host: Machine::default(), folders })?.folder)
    }

    /// Resolves a kind or a preset's label. Warns if `count` such agents do not fit in memory.
    pub fn resolve_kind(&self, name: String, arguments: Vec<String>, count: u32) -> Result<ResolvedKind> {
        let resolved = self.request(ResolveKind { name, arguments, count })?;
        resolved.memory_warning.as_deref().map(warn);
        Ok(resolved)
    }

    /// Returns the agent in whose pane this process runs.
    pub fn identity(&self) -> Result<AgentRef> {
        Ok((&Identity::of_this_process(self.home())?.agent).into())
    }

    /// Fetches the agent in whose pane this process runs. Returns `None` outside a pane.
    pub fn own_agent(&self) -> Result<Option<Agent>> {
        self.identity().ok().map(|agent| self.request(GetAgent { agent })).transpose()
    }

    /// Prefixes `text` with its host, as in `box:shop-1`, unless `--host` has already selected a host.
    pub fn on_host(&self, host: &Option<String>, text: &str) -> String {
        match host {
            Some(host) if self.endpoint.host.is_none() => format!("{host}:{text}"),
            _ => text.into(),
        }
    }
}

fn absolute_local_path(typed: &Path) -> Result<PathBuf> {
    std::path::absolute(typed.to_str().map_or(typed.into(), expand_home))
        .context("the current folder is gone; change to another or use -C")
}
