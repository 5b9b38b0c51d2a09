//! Carries out intents: the one place where the window's actions have their effect.

mod board;
pub mod history;
mod navigation;
mod page;
mod review;
mod work;

use bridgeview_api::config::{Launcher, Setting, SettingValue};
use bridgeview_api::requests::{
    Archive, Assign, Interrupt, ListClosedDecisions, ListTmuxSessions, ListWorktrees, RemoveProject, Resume,
    SearchNotes, Spawn, Stop, Swap,
};
use bridgeview_api::{Command, Location};
use bridgeview_store::{Agent, AgentId, Machine, PaneRole, Project, TaskId};
use bridgeview_terminal::protocol::Scroll;
use egui::{Context, ViewportCommand};

use self::navigation::{move_selection, next_decision, open};
use super::App;
use super::keyboard::PASTE_DELAY_FRAMES;
use crate::actions::Action;
use crate::backend::Job;
use crate::features::dialogs::composer::Purpose;
use crate::features::dialogs::{Browser, Dialog, HandoffDraft, PullRequestForm, TextPrompt, composer, menus};
use crate::features::wording::why_not_ready;
use crate::features::{Features, grid, queue, sidebar};
use crate::scene::{Intent, Region, Scene, Tab, View};

const MAX_LOGGED_DECISIONS: u32 = 100;

impl App {
    pub(super) fn starts_one_agent(&self, command: &Command) -> bool {
        match command {
            Command::Adopt(_)
            | Command::EditFile(_)
            | Command::OpenCompanion(_)
            | Command::ResumeSession(_) => true,
            _ => self.kinds_launched_by(command).is_some_and(|kinds| kinds.len() == 1),
        }
    }

    pub(crate) fn perform_intents(&mut self, context: &Context) {
        while !self.intents.is_empty() {
            let intent = self.intents.remove(0);
            // A user who starts a single agent is about to type in it, and those keys must not act as commands.
            if let Intent::Command(command) | Intent::Launch(command, _) = &intent
                && self.starts_one_agent(command)
                && self.features.dialogs.open.is_none()
            {
                self.state.focus.leave_pane();
                self.state.focus.await_pane();
                context.memory_mut(egui::Memory::stop_text_input);
            }
            let (mut scene, _) = self.scene();
            if matches!(&intent, Intent::Command(command) if fills_dialog(command)) {
                menus::placeholder(&mut scene);
            }
            match intent {
                Intent::Action(action) => {
                    self.perform(context, action);
                    let has_opened = self.features.dialogs.open.is_some() || self.state.focus.awaits_field();
                    if action.is_followed_by_text() && !has_opened {
                        self.state.focus.start_discarding();
                    }
                }
                Intent::Command(command) => self.send(command),
                Intent::Nothing => {}
                Intent::Launch(command, launch) => {
                    self.features.dialogs.composer.forget(&command);
                    self.backend.submit(Job::Launch(command, launch))
                }
                Intent::Page(id, tab) => scene
                    .snapshot
                    .agent(&id)
                    .into_iter()
                    .for_each(|agent| page::show_tab(&mut scene, agent, tab)),
                Intent::Read(id) => {
                    let open = scene.snapshot.decisions.iter().find(|decision| decision.id == id);
                    open.into_iter().for_each(|decision| page::read(&mut scene, decision))
                }
                Intent::PaneMenu(id) => {
                    scene.snapshot.agent(&id).into_iter().for_each(|pane| menus::terminal(&mut scene, pane))
                }
                Intent::ComposeFor(task) => composer::open(&mut scene, Purpose::Task(task)),
                Intent::Compose(choice) => composer::choose(&mut scene, choice),
                Intent::Attach(project, attachment) => {
                    self.features.dialogs.composer.uploads += 1;
                    self.backend.submit(Job::Attach(project, attachment))
                }
                Intent::PickLink(title, links) => menus::links(&mut scene, title, links),
                Intent::GridShapeMenu => menus::grid_shapes(&mut scene),
                Intent::GridShape(shape) => scene.state.layout.grid_shape = shape,
                Intent::GroupingMenu => menus::groupings(&mut scene),
                Intent::Grouping(grouping) => scene.state.layout.grouping = grouping,
                Intent::Setting(setting) => self.backend.submit(Job::SaveSetting(setting)),
                Intent::Open(id) => {
                    if let Some(agent) = scene.snapshot.agent(&id) {
                        open(&mut scene, agent);
                        context.memory_mut(egui::Memory::stop_text_input);
                        self.input_queue.frames_to_wait = u8::from(self.panes.get(&id).is_none());
                    }
                }
                Intent::Start { launcher, count, task } => start(&mut scene, launcher, count, task),
                Intent::Drop { task, agent } => drop_task(&mut scene, &task, agent.as_ref()),
                Intent::TaskMenu(task) => menus::task(&mut scene, &task),
                Intent::OnTask(action, id) => {
                    scene.snapshot.task(&id).map(|task| work::on_task(&mut scene, action, task));
                }
                Intent::Review(id) => scene
                    .snapshot
                    .agent(&id)
                    .into_iter()
                    .for_each(|agent| work::open_review(&mut scene, agent)),
                Intent::ShowMerged(project, title, work) => {
                    review::show_merged(&mut scene, project, title, work)
                }
                Intent::ChooseBase(id, branch) => {
                    if let Some(agent) = scene.snapshot.agent(&id) {
                        work::choose_base(&mut scene, agent, branch)
                    }
                }
                Intent::ChooseFinish { agent, opens_pull_request } => {
                    scene.own.reviews.entry(agent.clone()).or_default().opens_pull_request =
                        Some(opens_pull_request);
                    scene
                        .snapshot
                        .agent(&agent)
                        .into_iter()
                        .for_each(|agent| menus::approve(&mut scene, agent))
                }
                Intent::DescribePullRequest(id, approval) => PullRequestForm::open(&mut scene, id, *approval),
                Intent::ShowUnreviewed(id) => scene
                    .snapshot
                    .agent(&id)
                    .into_iter()
                    .for_each(|agent| review::show_unreviewed(&mut scene, agent)),
                Intent::OpenLink(target) => _ = crate::widgets::open_link(context, &target),
                Intent::RemoveWorktrees(all) => menus::confirm_removal(&mut scene, all),
                Intent::PickKind(title, spawn) => menus::kinds(&mut scene, title, &spawn),
                Intent::Handoff(sources) => HandoffDraft::open(&mut scene, sources),
                Intent::Continue(id) => scene
                    .snapshot
                    .agent(&id)
                    .into_iter()
                    .for_each(|agent| menus::continue_in(&mut scene, agent)),
                Intent::SearchHistory(text) => {
                    scene.own.history.search_for(text);
                    scene.act(Action::History);
                }
                Intent::SearchMemory(text) => history::search_memory(&mut scene, text),
                Intent::ShowNote(note) => menus::note(&mut scene, *note),
                Intent::Period(period) => scene.own.history.period = period,
                Intent::ResumeElsewhere(wanted) => {
                    Dialog::Text(TextPrompt::resume_in(wanted)).open(&mut scene)
                }
                Intent::Project(project) => scene.state.layout.project = project,
                Intent::AskForFolder(host) => {
                    Dialog::Browser(Browser::folder(&scene, host, String::new()).into()).open(&mut scene)
                }
                Intent::HostMenu(name) => menus::host(&mut scene, &name),
                Intent::AskForHost => Dialog::Text(TextPrompt::host(&Default::default())).open(&mut scene),
                Intent::AddHost(host) => self.backend.submit(Job::AddHost(host)),
                Intent::InstallOn(host) => {
                    scene.state.toast(format!("Copying Bridgeview to {}…", host.name), false);
                    let is_new = scene.snapshot.host(&host.name).is_none();
                    self.backend.submit(Job::InstallOn { host, is_new })
                }
                Intent::Reconnect(name) => self.backend.submit(Job::Reconnect(name)),
                Intent::Commands(commands) => commands.into_iter().for_each(|command| self.send(command)),
                Intent::Snooze(id) => {
                    let open = scene.snapshot.decisions.iter().find(|decision| decision.id == id);
                    open.into_iter().for_each(|decision| menus::snooze(&mut scene, decision))
                }
                Intent::Trust(id) => scene
                    .snapshot
                    .project(&id)
                    .into_iter()
                    .for_each(|project| menus::trust(&mut scene, project)),
            }
        }
    }

    fn perform(&mut self, context: &Context, action: Action) {
        use Action::{LargerText, ResetText, ResetZoom, SmallerText, ZoomIn, ZoomOut};
        if !matches!(action, LargerText | SmallerText | ResetText | ZoomIn | ZoomOut | ResetZoom) {
            self.features.dialogs.menu = None;
            self.features.dialogs.open = None;
            self.state.focus.stop_discarding();
            context.memory_mut(egui::Memory::stop_text_input);
        }
        if action == Action::Paste {
            self.input_queue.frames_to_wait = PASTE_DELAY_FRAMES;
        }
        let (mut scene, panes) = self.scene();
        let scene = &mut scene;
        if review::in_diff(scene, context, action) || work::in_view(scene, action) {
            return;
        }
        let selected = scene.selected();
        let focus = scene.state.focus.region();
        let all = scene.panes();
        let index = all.iter().position(|agent| scene.state.is_selected(agent)).unwrap_or(0);
        let neighbour = |step: usize| all.get((index + step) % all.len().max(1)).copied();
        let previous = neighbour(all.len().saturating_sub(1));
        let next = neighbour(1);
        let pane = scene.state.pane().and_then(|id| scene.snapshot.agent(id));
        let has_ended = pane.is_some_and(|agent| !agent.is_running());
        let pane = pane.and_then(|agent| panes.get(&agent.id));
        let decision = queue::focused(&scene.of(|all| &mut all.queue)).map(|decision| decision.id.clone());
        let decision = scene.snapshot.decisions.iter().find(|open| Some(&open.id) == decision.as_ref());
        let view = scene.state.layout.view;
        let role = scene.state.layout.tab.role().filter(|_| view == View::Agent);
        // The numbers and the order of panes are the grid's.
        if view != View::Agent
            && matches!(
                action,
                Action::AttachNumber(_) | Action::AttachPrevious | Action::AttachNext | Action::AttachLast
            )
        {
            scene.state.show_view(View::Grid);
        }
        let mut attach =
            |agent: Option<&Agent>| scene.intents.extend(agent.map(|agent| Intent::Open(agent.id.clone())));
        match action {
            Action::AttachNumber(number) => attach(all.get(usize::from(number) - 1).copied()),
            Action::AttachPrevious => attach(previous),
            Action::AttachNext => attach(next),
            Action::AttachLast => {
                attach(scene.state.focus.last_pane().and_then(|id| scene.snapshot.agent(id)))
            }
            Action::Attach if focus == Region::Queue => attach(
                scene
                    .own
                    .queue
                    .selected(scene.snapshot)
                    .and_then(|decision| scene.snapshot.agent(&decision.agent_id)),
            ),
            Action::Attach | Action::Assign | Action::Menu if focus == Region::Tasks => {
                scene.act(Action::NewTask)
            }
            Action::Attach if let Some((agent, role)) = selected.zip(role) => {
                page::open_companion(scene, agent, role)
            }
            Action::Attach => attach(selected),
            Action::Zoom | Action::Conversation | Action::ScrollPageDown
                if let Some(decision) = decision.filter(|_| focus == Region::Queue) =>
            {
                page::read(scene, decision)
            }
            Action::FollowUp if decision.is_some() => {
                queue::write_answer(&mut scene.of(|all| &mut all.queue), context.input(|input| input.time))
            }
            Action::Detach if focus != Region::Agents => scene.state.focus.set(Region::Agents),
            Action::Detach if matches!(view, View::Agent | View::Settings) => {
                scene.state.layout.view = scene.state.back;
                scene.state.reveal = true;
            }
            Action::Detach => {
                scene.state.filter.clear();
                scene.state.group_filter = None;
            }
            Action::NextDecision => next_decision(scene),
            Action::Snooze | Action::AnswerAlike | Action::StartOver => match decision {
                Some(decision) if action == Action::Snooze => menus::snooze(scene, decision),
                Some(decision) if action == Action::StartOver => {
                    queue::start_over(&mut scene.of(|all| &mut all.queue), decision)
                }
                Some(decision) => queue::toggle_alike(&mut scene.of(|all| &mut all.queue), decision),
                None => scene.state.toast("Go to a decision first", false),
            },
            Action::DecisionLog => {
                Dialog::Log(None).open(scene);
                scene.command(ListClosedDecisions { limit: MAX_LOGGED_DECISIONS });
            }
            Action::ResumeAll => {
                scene.own.banners.resume_offered = Some(jiff::Timestamp::now());
                let (agents, remote): (Vec<_>, Vec<_>) =
                    scene.cut_off().into_iter().cloned().partition(|agent| agent.host.is_none());
                let resume = |agent: Agent| Resume { agent: (&agent.id).into(), is_forced: false }.into();
                scene.intents.push(Intent::Commands(remote.into_iter().map(resume).collect()));
                self.backend.submit(Job::ResumeAll(agents));
            }
            Action::NextRegion => {
                let has_decisions = !scene.snapshot.decisions.is_empty();
                scene.state.focus.set(match focus {
                    Region::Agents | Region::Pane => Region::Tasks,
                    Region::Tasks if has_decisions => Region::Queue,
                    Region::Tasks | Region::Queue => Region::Agents,
                });
                scene.state.reveal = true;
            }
            Action::Move(direction) => move_selection(scene, direction, previous, next),
            Action::Grid => {
                if role.is_some() {
                    scene.state.focus.leave_pane();
                }
                scene.state.layout.view = View::Grid
            }
            Action::ToggleList => {
                scene.state.layout.is_list ^= view == View::Board;
                scene.state.layout.is_list |= view != View::Board;
                scene.act(Action::Board);
            }
            Action::NextFilter => {
                let filters = grid::FILTERS.map(|(filter, _)| filter);
                let current =
                    filters.iter().position(|filter| *filter == scene.state.layout.grid_filter).unwrap_or(0);
                grid::set_filter(&mut scene.of(|all| &mut all.grid), filters[(current + 1) % filters.len()]);
                scene.act(Action::Grid);
            }
            Action::ToggleSidebar | Action::ToggleQueue => {
                self.toggle_panel(usize::from(action == Action::ToggleQueue))
            }
            Action::Undo => match scene.state.toasts.take_undo() {
                Some(commands) => scene.intents.push(Intent::Commands(commands)),
                None => scene.state.toast("There is nothing to undo", false),
            },
            Action::ZoomIn | Action::ZoomOut | Action::ResetZoom => {
                let zoom = scene.config.window.zoom + if action == Action::ZoomIn { 10.0 } else { -10.0 };
                let value = (action != Action::ResetZoom)
                    .then(|| SettingValue::Number(zoom.clamp(50.0, 300.0).into()));
                scene.intents.push(Intent::Setting(Setting { table: "window", key: "zoom", value }));
            }
            Action::OpenFolder => scene.intents.push(Intent::AskForFolder(None)),
            Action::RemoveProject => scene.command(RemoveProject { project: scene.state.target().project }),
            Action::AddNote => {
                Dialog::Text(TextPrompt::note(&scene.target_name(), String::new())).open(scene)
            }
            Action::NewRun => composer::open(scene, Purpose::Run),
            Action::NextChange
            | Action::PreviousChange
            | Action::MarkViewed
            | Action::Unfold
            | Action::NextScope
            | Action::SplitDiff
            | Action::SelectUp
            | Action::SelectDown
            | Action::ResolveThread
            | Action::Discard
            | Action::EditMessage
            | Action::RestoreTurn => scene.state.toast("Open a diff first", false),
            Action::SelectAll => scene.state.toast("Go to the board first", false),
            Action::DeleteTask => scene.state.toast("Go to a task first", false),
            Action::Board => {
                scene.state.layout.view = View::Board;
                scene.state.reveal = true;
                scene.state.focus.leave_pane();
            }
            Action::Tasks => {
                scene.state.layout.view = View::Tasks;
                scene.state.focus.set(Region::Agents);
                scene.state.reveal = true;
            }
            Action::History => {
                scene.state.layout.view = View::History;
                scene.state.focus.set(Region::Agents);
            }
            Action::Usage => {
                scene.state.layout.view = View::Usage;
                scene.state.focus.set(Region::Agents);
            }
            Action::Hosts => menus::hosts(scene),
            Action::Tmux => scene.command(ListTmuxSessions { host: Machine::default(), socket: None }),
            Action::Period => menus::periods(scene),
            Action::Memory => Dialog::Text(TextPrompt::search_memory(&scene.target_name())).open(scene),
            Action::NewWithContext => {
                composer::open(scene, Purpose::NewAgent);
                scene.own.dialogs.composer.adds_recall = true;
            }
            Action::Review => work::next_review(scene),
            Action::Auto | Action::AutoOnEpic => menus::auto(scene, None),
            Action::Trust => match untrusted_project(scene) {
                Some(project) => menus::trust(scene, project),
                None => scene.state.toast("Nothing waits for your trust", false),
            },
            Action::Import => Dialog::Text(TextPrompt::import(&scene.target_name())).open(scene),
            Action::ImportIssues => Dialog::Text(TextPrompt::import_issues(&scene.target_name())).open(scene),
            Action::Worktrees => scene.command(ListWorktrees { project: scene.state.target().project }),
            Action::Comment | Action::Include => {
                scene.state.toast("Select a task, or open a plan or a diff first", false)
            }
            Action::Palette => menus::palette(scene),
            Action::PickProject => menus::projects(scene),
            Action::NewAgent => composer::open(scene, Purpose::NewAgent),
            Action::NewTask => Dialog::Task.open(scene),
            Action::Settings => {
                scene.state.show_view(View::Settings);
                scene.state.focus.set(Region::Agents);
            }
            Action::SettingsFile => work::edit_settings(scene, panes.home.config()),
            Action::Help => Dialog::Help.open(scene),
            Action::Dismiss => {
                scene.own.banners.dismiss_requested = std::mem::take(&mut scene.state.toasts.shown).is_empty()
            }
            Action::Demo => self.backend.submit(Job::Demo),
            Action::LargerText | Action::SmallerText | Action::ResetText => {
                let zoom = &mut scene.state.layout.text_zoom;
                let size = scene.config.terminal.font_size;
                let step = if action == Action::LargerText { 1.0 } else { -1.0 };
                *zoom = if action == Action::ResetText {
                    0.0
                } else {
                    (*zoom + step).clamp(6.0 - size, 72.0 - size)
                };
            }
            Action::Find if focus == Region::Tasks || (pane.is_none() && view == View::Grid) => {
                scene.state.focus.request_field(sidebar::filter_field());
                if !self.panels.are_open[0] {
                    self.toggle_panel(0);
                }
            }
            Action::Paste => context.send_viewport_cmd(ViewportCommand::RequestPaste),
            Action::Copy
            | Action::Find
            | Action::ScrollPageUp
            | Action::ScrollPageDown
            | Action::ScrollTop
            | Action::ScrollBottom => match (pane, action) {
                (None, _) => {}
                // Selections are stored in the holder, which has exited.
                (Some(pane), Action::Copy) if has_ended => {
                    context.copy_text(pane.text());
                    scene.state.toast("Copied the whole screen", false);
                }
                (Some(pane), Action::Copy) => pane.copy(),
                (Some(pane), Action::Find) => scene.state.focus.request_field(pane.open_find()),
                (Some(pane), Action::ScrollTop) => pane.scroll(Scroll::Top),
                (Some(pane), Action::ScrollBottom) => pane.scroll(Scroll::Bottom),
                (Some(pane), _) => pane.scroll_page(action == Action::ScrollPageUp),
            },
            Action::Zoom
            | Action::PreviousTab
            | Action::NextTab
            | Action::Conversation
            | Action::Run
            | Action::Pin
            | Action::Fork
            | Action::MoveEarlier
            | Action::MoveLater
            | Action::Assign
            | Action::FollowUp
            | Action::Menu
            | Action::Interrupt
            | Action::Stop
            | Action::Edit
            | Action::Diff
            | Action::Handoff
            | Action::Continue
            | Action::Approve
            | Action::SendComments
            | Action::SendFailure
            | Action::CancelMerge
            | Action::PullRequest
            | Action::Pause
            | Action::Shell
            | Action::Editor
            | Action::Archive
            | Action::Resume => match selected {
                Some(agent) => act_on_agent(
                    scene,
                    action,
                    agent,
                    if action == Action::MoveEarlier { previous } else { next },
                ),
                None => scene.state.toast("There is no agent yet", false),
            },
        }
    }

    /// `side` is 0 for the sidebar and 1 for the queue.
    fn toggle_panel(&mut self, side: usize) {
        let was_open = self.panels.are_open[side];
        let layout = &mut self.state.layout;
        // A panel that was only opened for a crowded view stays available in the others.
        let panel = if side == 0 { &mut layout.sidebar } else { &mut layout.queue };
        let was_hidden = std::mem::replace(&mut panel.is_hidden, was_open && !self.panels.are_forced[side]);
        self.panels.are_forced = [false; 2];
        self.panels.are_forced[side] = !was_open && !was_hidden;
        if self.state.focus.region() == [Region::Tasks, Region::Queue][side] {
            self.state.focus.set(Region::Agents);
        }
    }
}

pub fn fills_dialog(command: &Command) -> bool {
    matches!(
        command,
        Command::ListWorktrees(ListWorktrees { .. })
            | Command::ListTmuxSessions(ListTmuxSessions { .. })
            | Command::SearchNotes(SearchNotes { .. })
    )
}

/// Prefers the project that new agents go to, and then any other visible project.
fn untrusted_project<'a>(scene: &Scene<'a, Features>) -> Option<&'a Project> {
    let shown = scene.snapshot.projects.iter().filter(|project| scene.state.shows(&project.path));
    shown
        .filter(|project| project.untrusted.is_some())
        .min_by_key(|project| project.path != scene.state.target().project)
}

fn act_on_agent(scene: &mut Scene<'_, Features>, action: Action, agent: &Agent, neighbour: Option<&Agent>) {
    let layout = &mut scene.state.layout;
    match action {
        Action::Zoom => page::zoom(scene, agent),
        Action::PreviousTab => page::step_tab(scene, agent, -1),
        Action::NextTab => page::step_tab(scene, agent, 1),
        Action::Conversation => page::show_tab(scene, agent, Tab::Conversation),
        Action::Shell => page::open_companion(scene, agent, PaneRole::Shell),
        Action::Editor => page::open_companion(scene, agent, PaneRole::Editor),
        Action::Run => page::open_companion(scene, agent, PaneRole::Run),
        Action::Pin => {
            if layout.pinned.extract_if(.., |id| *id == agent.id).count() == 0 {
                layout.pinned.push(agent.id.clone());
            }
        }
        Action::Fork => menus::confirm_fork(scene, agent),
        Action::Assign => menus::tasks_for(scene, agent),
        Action::Menu => menus::agent(scene, agent),
        Action::Handoff => HandoffDraft::open(scene, vec![(&agent.id).into()]),
        Action::Continue => menus::continue_in(scene, agent),
        Action::Stop | Action::Pause if agent.stage.is_settled() => {
            scene.state.toast(format!("{} has already ended", agent.name), false)
        }
        Action::Stop if agent.tmux.is_some() => scene.command(Stop { agent: (&agent.id).into() }),
        Action::Stop | Action::Pause => menus::confirm_end_of(scene, action, &[agent]),
        Action::Interrupt => scene.command(Interrupt { agent: (&agent.id).into() }),
        Action::Resume => scene.command(Resume { agent: (&agent.id).into(), is_forced: false }),
        Action::Edit => Dialog::Text(TextPrompt::rename(agent)).open(scene),
        Action::Archive => scene.command(Archive { agent: (&agent.id).into(), is_archived: !agent.archived }),
        Action::FollowUp if !agent.takes_prompts || agent.stage.is_settled() => {
            scene.state.toast(format!("{} cannot take a prompt", agent.name), false)
        }
        Action::FollowUp => composer::open(scene, Purpose::FollowUp(vec![agent.id.clone()])),
        Action::MoveEarlier | Action::MoveLater => {
            scene.intents.extend(neighbour.map(|other| {
                Intent::Command(Swap { agent: agent.id.clone(), other: other.id.clone() }.into())
            }))
        }
        _ => work::on_agent(scene, action, agent),
    }
}

pub fn archived(scene: &mut Scene<'_, Features>, id: &AgentId) {
    let Some(agent) = scene.snapshot.agent(id) else { return };
    // An archived agent shows only while it is selected.
    if scene.state.is_selected(agent) && scene.state.focus.region() != Region::Pane {
        scene.state.layout.selected = next_to_archive(scene, agent)
            .filter(|_| scene.state.layout.view == View::Board)
            .map(|next| next.id.clone());
    }
    let undo = Archive { agent: id.into(), is_archived: false };
    scene.state.toasts.add_joinable("Archived", &agent.name, "agents", vec![undo.into()]);
}

/// Returns the next settled agent, so that one key can archive them in turn.
fn next_to_archive<'a>(scene: &Scene<'a, Features>, agent: &Agent) -> Option<&'a Agent> {
    let mut settled = crate::features::board::settled(scene.agents());
    let place = settled.iter().position(|other| other.id == agent.id)?;
    settled.remove(place);
    settled.get(place).or(settled.last()).copied()
}

fn start(scene: &mut Scene<'_, Features>, launcher: Launcher, count: u32, task: Option<TaskId>) {
    if launcher.lacks_command() {
        return Dialog::Text(TextPrompt::command(launcher, count, task)).open(scene);
    }
    let target = scene.state.target();
    let project = task.as_ref().and_then(|task| scene.snapshot.task(task)).map(|task| &task.project);
    let location = project.filter(|project| **project != target.project).map_or(target, Location::of_project);
    scene.own.dialogs.open = None;
    scene.state.focus.request_field(None);
    scene.state.focus.leave_pane();
    scene.command(Command::Spawn(Spawn {
        location,
        kind: launcher.kind,
        arguments: launcher.arguments,
        preset: launcher.preset,
        count,
        task,
        ..Spawn::default()
    }));
}

fn drop_task(scene: &mut Scene<'_, Features>, task: &TaskId, agent: Option<&AgentId>) {
    let Some(task) = scene.snapshot.task(task) else { return };
    match agent.and_then(|id| scene.snapshot.agent(id)) {
        _ if !task.is_ready() => scene.state.toast(why_not_ready(scene.snapshot, task), true),
        None => {
            let launcher = scene.config.launchers().into_iter().find(|launcher| launcher.takes_prompts);
            scene.intents.extend(launcher.map(|launcher| Intent::Start {
                launcher,
                count: 1,
                task: Some(task.id.clone()),
            }));
        }
        Some(agent) if agent.free && agent.project == task.project => {
            scene.command(Assign { task: task.id.clone(), agent: (&agent.id).into(), reuse: false });
        }
        Some(agent) => menus::fresh_or_reuse(scene, task, agent),
    }
}
