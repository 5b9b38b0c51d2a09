//! What the window keeps in `layout.json`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use bridgeview_api::Home;
use bridgeview_api::LayoutComment;
use bridgeview_store::file::{MAX_LARGE_FILE_BYTES, read_text};
use bridgeview_store::{AgentId, ContextMode, PaneRole, ProjectId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum View {
    Board,
    Tasks,
    /// The selected agent's page.
    Agent,
    History,
    Usage,
    Settings,
    #[default]
    #[serde(other)]
    Grid,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tab {
    Conversation,
    Changes,
    Shell,
    Editor,
    Run,
    #[default]
    #[serde(other)]
    Terminal,
}

impl Tab {
    /// The role of the pane that the tab shows, if that is not the agent's own.
    pub fn role(self) -> Option<PaneRole> {
        match self {
            Self::Shell => Some(PaneRole::Shell),
            Self::Editor => Some(PaneRole::Editor),
            Self::Run => Some(PaneRole::Run),
            Self::Terminal | Self::Conversation | Self::Changes => None,
        }
    }

    pub fn of(role: PaneRole) -> Self {
        match role {
            PaneRole::Shell => Self::Shell,
            PaneRole::Editor => Self::Editor,
            PaneRole::Run => Self::Run,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum GridFilter {
    Active,
    Pinned,
    #[default]
    #[serde(other)]
    All,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grouping {
    Project,
    None,
    #[default]
    #[serde(other)]
    Stage,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SidePanel {
    /// None until the user resizes it.
    pub width: Option<f32>,
    pub is_hidden: bool,
}

/// What the composer was last set to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchChoices {
    /// The label of a launcher, by which `models` and `modes` are keyed too.
    pub agent: Option<String>,
    pub models: BTreeMap<String, String>,
    pub modes: BTreeMap<String, String>,
    pub context: Option<ContextMode>,
    pub count: u32,
    /// By the project's qualified path.
    pub workplaces: BTreeMap<String, Workplace>,
    pub keeps_open: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Workplace {
    /// A new worktree from the branch that is checked out.
    #[default]
    Worktree,
    WorktreeFrom(String),
    Branch(String),
    Checkout,
}

/// The comments on a plan, by block, each with the text that it is about.
pub type PlanComments = BTreeMap<usize, (String, String)>;

/// What survives a restart, in `layout.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Layout {
    pub window: [f32; 2],
    pub view: View,
    pub project: Option<ProjectId>,
    pub selected: Option<AgentId>,
    pub tab: Tab,
    pub sidebar: SidePanel,
    pub queue: SidePanel,
    pub grid_filter: GridFilter,
    /// The columns and rows that the user has picked.
    pub grid_shape: Option<[usize; 2]>,
    pub pinned: Vec<AgentId>,
    pub is_list: bool,
    pub grouping: Grouping,
    pub launch: LaunchChoices,
    /// Added to the configured font size.
    pub text_zoom: f32,
    /// For each shape of grid, such as `2x3`: where its columns and rows are divided, from 0 to 1.
    pub splits: BTreeMap<String, [Vec<f32>; 2]>,
    /// When the user last touched the window.
    pub last_input: Option<Timestamp>,
    /// What each machine had spent by then, by its host's name. That of this machine is empty.
    pub total_costs: BTreeMap<String, f64>,
    /// Agents that were cut off before this time are not offered for resuming again.
    pub resume_offered: Option<Timestamp>,
    /// None lets the width decide.
    pub is_diff_split: Option<bool>,
    /// The unsent review comments of format 3, until their supervisor has stored them.
    pub comments: BTreeMap<AgentId, Vec<LayoutComment>>,
    /// The unsent comments on plans, by the decision's qualified id.
    pub plan_comments: BTreeMap<String, PlanComments>,
}

impl Default for Layout {
    fn default() -> Self {
        Self {
            window: [1440.0, 900.0],
            view: View::Grid,
            project: None,
            selected: None,
            tab: Tab::default(),
            sidebar: SidePanel::default(),
            queue: SidePanel::default(),
            grid_filter: GridFilter::default(),
            grid_shape: None,
            pinned: Vec::new(),
            is_list: false,
            grouping: Grouping::default(),
            launch: LaunchChoices::default(),
            text_zoom: 0.0,
            splits: BTreeMap::new(),
            last_input: None,
            total_costs: BTreeMap::new(),
            resume_offered: None,
            is_diff_split: None,
            comments: BTreeMap::new(),
            plan_comments: BTreeMap::new(),
        }
    }
}

impl Layout {
    pub fn shows_tab(&self, tab: Tab) -> bool {
        self.view == View::Agent && self.tab == tab
    }

    /// A file that cannot be read is renamed, because it may hold comments and the next save would replace it.
    pub fn load(home: &Home) -> Result<Self> {
        let path = home.layout();
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::read(&path).or_else(|error| {
            let kept = path.with_extension(format!("{}.json", Timestamp::now().as_second()));
            std::fs::rename(&path, &kept)
                .with_context(|| format!("cannot read or rename {}", path.display()))?;
            Err(error
                .context(format!("The window's layout could not be read, and is kept as {}", kept.display())))
        })
    }

    pub fn read(path: &Path) -> Result<Self> {
        let layout: Self = serde_json::from_str(&read_text(path, MAX_LARGE_FILE_BYTES)?)?;
        // A host's name has no slash, and a project on this machine starts with one.
        let host = |name: &str| (!name.contains('/')).then(|| name.to_owned());
        let agent = |id: AgentId| AgentId::parse_qualified(&id, host);
        Ok(Self {
            window: layout.window.map(|side| side.clamp(400.0, 4096.0)),
            project: layout.project.map(|id| ProjectId::parse_qualified(&id, host)),
            selected: layout.selected.map(agent),
            pinned: layout.pinned.into_iter().map(agent).collect(),
            grid_shape: layout.grid_shape.map(|shape| shape.map(|count| count.clamp(1, 4))),
            comments: layout.comments.into_iter().map(|(id, comments)| (agent(id), comments)).collect(),
            ..layout
        })
    }

    /// An id on a host is stored as `HOST:ID`.
    pub fn save(&self, home: &Home) -> Result<()> {
        let mut stored = json!(self);
        stored["project"] = json!(self.project.as_ref().map(ProjectId::qualified));
        stored["selected"] = json!(self.selected.as_ref().map(AgentId::qualified));
        stored["pinned"] = self.pinned.iter().map(AgentId::qualified).collect();
        stored["comments"] =
            self.comments.iter().map(|(id, comments)| (id.qualified(), json!(comments))).collect();
        bridgeview_store::file::replace(&home.layout(), stored.to_string()).context("cannot save the layout")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_keep_their_hosts() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().into());
        let comment = json!([[{ "path": "a", "old": null, "new": 1, "quote": "" }, "Why?"]]);
        let stored = json!({ "project": "/a:b", "selected": "box:1f", "comments": { "1f": comment, "box:1f": comment } });
        std::fs::write(home.layout(), stored.to_string()).unwrap();
        let layout = Layout::load(&home).unwrap();
        assert_eq!(layout.project, Some("/a:b".into()));
        assert_eq!(layout.selected, Some(AgentId::from("1f").on(Some("box"))));
        assert_eq!(Vec::from_iter(layout.comments.keys().map(AgentId::host)), [None, Some("box")]);
        layout.save(&home).unwrap();
        assert_eq!(Layout::load(&home).unwrap(), layout);
    }

    #[test]
    fn a_damaged_layout_is_kept_and_reported_once() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().into());
        std::fs::write(home.layout(), "{\"comments\": {").unwrap();
        let message = Layout::load(&home).unwrap_err().to_string();
        let kept = message.split_once("kept as ").unwrap().1;
        assert_eq!(std::fs::read_to_string(kept).unwrap(), "{\"comments\": {");
        assert_eq!(Layout::load(&home).unwrap(), Layout::default());
    }
}
