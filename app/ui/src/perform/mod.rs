//! Carries out intents: the one place where the window's actions have their effect.

pub mod history;
mod work;

use bridgeview_fleet::Location;
use bridgeview_fleet::config::Launcher;
use bridgeview_fleet::hosts::split;
use bridgeview_fleet::protocol::{Command, Spawn};
use bridgeview_store::{Agent, Project, TaskId};
use bridgeview_terminal::protocol::Scroll;
use egui::{Context, ViewportCommand};

use crate::App;
use crate::actions::{Action, Direction};
use crate::keyboard::FRAMES_TO_PASTE;
use crate::link::Job;
use crate::overlays::{HandoffDraft, Overlay, TextPrompt, menus};
use crate::state::{Focus, Intent, Scene, View};
use crate::views;

const LOGGED_DECISIONS: u32 = 100;

impl App {
    pub(crate) fn perform_intents(&mut self, context: &Context) {
        while !self.intents.is_empty() {
            let intent = self.intents.remove(0);
            if let Intent::Command(Command::Spawn(spawn)) | Intent::Launch(Command::Spawn(spawn), _) = &intent
            {
                // Who has asked for one pane goes on to type in it.
                let is_bare = spawn.count == 1 && spawn.task.is_none();
                self.state.awaits_pane |= is_bare && self.state.layout.view == View::Grid;
            }
            let (mut scene, _) = self.scene();
            if matches!(&intent, Intent::Command(command) if fills_a_dialog(command)) {
                menus::placeholder(&mut scene);
            }
            match intent {
                Intent::Action(action) => {
                    self.perform(context, action);
                    let has_opened = self.state.overlay.is_some() || self.state.field_to_focus.is_some();
                    if action.is_followed_by_text() && !has_opened {
                        self.state.nothing_has_opened();
                    }
                }
                Intent::Command(command) => self.send(command),
                Intent::Launch(command, launch) => drop(self.link.jobs.send(Job::Launch(command, launch))),
                Intent::Open(id) => {
                    if let Some(agent) = scene.snapshot.agent(&id) {
                        open(&mut scene, agent);
                        context.memory_mut(egui::Memory::stop_text_input);
                        self.pacer.frames_to_wait = u8::from(self.panes.get(&id).is_none());
                    }
                }
                Intent::Start { launcher, count, task } => start(&mut scene, launcher, count, task),
                Intent::Drop { task, agent } => drop_task(&mut scene, &task, agent.as_deref()),
                Intent::TaskMenu(task) => menus::task(&mut scene, &task),
                Intent::OnTask(action, id) => {
                    scene.snapshot.task(&id).map(|task| work::on_task(&mut scene, action, task));
                }
                Intent::Review(id) => scene
                    .snapshot
                    .agent(&id)
                    .into_iter()
                    .for_each(|agent| work::open_review(&mut scene, agent)),
                Intent::ChooseBase(id, branch) => {
                    if let Some(agent) = scene.snapshot.agent(&id) {
                        work::choose_base(&mut scene, agent, branch)
                    }
                }
                Intent::RemoveWorktrees(all) => menus::confirm_removal(&mut scene, all),
                Intent::PickKind(title, spawn) => menus::kinds(&mut scene, title, &spawn),
                Intent::Handoff(sources) => HandoffDraft::open(&mut scene, sources),
                Intent::Continue(id) => scene
                    .snapshot
                    .agent(&id)
                    .into_iter()
                    .for_each(|agent| menus::continue_in(&mut scene, agent)),
                Intent::SearchHistory(text) => {
                    scene.state.history.search_for(text);
                    scene.act(Action::History);
                }
                Intent::SearchMemory(text) => history::search_memory(&mut scene, text),
                Intent::ShowNote(note) => menus::note(&mut scene, *note),
                Intent::Period(period) => scene.state.history.period = period,
                Intent::ResumeElsewhere(wanted) => {
                    Overlay::Text(TextPrompt::resume_in(wanted)).open(scene.state)
                }
                Intent::Project(project) => scene.state.layout.project = project,
                Intent::AskForFolder(host) => {
                    Overlay::Text(TextPrompt::folder(host, String::new())).open(scene.state)
                }
                Intent::HostMenu(name) => menus::host(&mut scene, &name),
                Intent::AskForHost => Overlay::Text(TextPrompt::host(&Default::default())).open(scene.state),
                Intent::AddHost(host) => drop(self.link.jobs.send(Job::AddHost(host))),
                Intent::Reconnect(name) => drop(self.link.jobs.send(Job::Reconnect(name))),
                Intent::Commands(commands) => commands.into_iter().for_each(|command| self.send(command)),
                Intent::OpenFolder(folder) if split(&scene.snapshot.hosts, &folder).is_some() => {
                    self.send(Command::Locate { folder })
                }
                Intent::OpenFolder(path) => drop(self.link.jobs.send(Job::OpenFolder(path))),
            }
        }
    }

    fn perform(&mut self, context: &Context, action: Action) {
        if !matches!(action, Action::LargerText | Action::SmallerText | Action::ResetText) {
            (self.state.overlay, self.state.keys_astray, self.state.awaits_pane) = (None, None, false);
            context.memory_mut(egui::Memory::stop_text_input);
        }
        if action == Action::Paste {
            self.pacer.frames_to_wait = FRAMES_TO_PASTE;
        }
        let (mut scene, panes) = self.scene();
        let scene = &mut scene;
        if work::in_view(scene, action) {
            return;
        }
        let (selected, focus, all) = (scene.selected(), scene.state.focus, scene.panes());
        let index = all.iter().position(|agent| scene.state.is_selected(agent)).unwrap_or(0);
        let neighbour = |step: usize| all.get((index + step) % all.len().max(1)).copied();
        let (previous, next) = (neighbour(all.len().saturating_sub(1)), neighbour(1));
        let pane = selected.and_then(|agent| panes.get(&agent.id));
        let mut attach =
            |agent: Option<&Agent>| scene.intents.extend(agent.map(|agent| Intent::Open(agent.id.clone())));
        match action {
            Action::AttachNumber(number) => attach(all.get(usize::from(number) - 1).copied()),
            Action::AttachPrevious => attach(previous),
            Action::AttachNext => attach(next),
            Action::AttachLast => attach(
                scene.state.recent[usize::from(focus == Focus::Pane)]
                    .as_ref()
                    .and_then(|id| scene.snapshot.agent(id)),
            ),
            Action::Attach if focus == Focus::Queue => attach(
                scene
                    .state
                    .queue
                    .selected(scene.snapshot)
                    .and_then(|decision| scene.snapshot.agent(&decision.agent_id)),
            ),
            Action::Attach | Action::Assign | Action::Menu if focus == Focus::Tasks => {
                scene.act(Action::NewTask)
            }
            Action::Attach => attach(selected),
            Action::FollowUp if focus == Focus::Queue => {
                views::write_answer(scene, context.input(|input| input.time))
            }
            Action::Detach => scene.state.focus = Focus::Agents,
            Action::NextDecision => next_decision(scene),
            Action::Snooze | Action::AnswerAlike | Action::StartOver => {
                match scene.state.queue.selected(scene.snapshot).filter(|_| focus == Focus::Queue) {
                    Some(decision) if action == Action::Snooze => menus::snooze(scene, decision),
                    Some(decision) if action == Action::StartOver => views::start_over(scene, decision),
                    Some(decision) => views::toggle_alike(scene, decision),
                    None => scene.state.toast("Go to a decision first", false),
                }
            }
            Action::DecisionLog => {
                Overlay::Log(None).open(scene.state);
                scene.command(Command::ClosedDecisions { limit: LOGGED_DECISIONS });
            }
            Action::ResumeAll => {
                scene.state.layout.resume_offered = Some(jiff::Timestamp::now());
                let (agents, remote): (Vec<_>, Vec<_>) =
                    scene.cut_off().into_iter().cloned().partition(|agent| agent.host.is_none());
                remote
                    .into_iter()
                    .for_each(|agent| scene.command(Command::Resume { agent: agent.id, is_forced: false }));
                let _ = self.link.jobs.send(Job::ResumeAll(agents));
            }
            Action::NextRegion => {
                let has_decisions = !scene.snapshot.decisions.is_empty();
                scene.state.focus = match focus {
                    Focus::Agents | Focus::Pane => Focus::Tasks,
                    Focus::Tasks if has_decisions => Focus::Queue,
                    Focus::Tasks | Focus::Queue => Focus::Agents,
                };
                scene.state.reveal = true;
            }
            Action::Move(direction) => move_selection(scene, direction, previous, next),
            Action::Grid => scene.state.layout.view = View::Grid,
            Action::Board => {
                (scene.state.layout.view, scene.state.reveal) = (View::Board, true);
                scene.state.focus = if focus == Focus::Pane { Focus::Agents } else { focus };
            }
            Action::Tasks => {
                (scene.state.layout.view, scene.state.focus, scene.state.reveal) =
                    (View::Tasks, Focus::Agents, true)
            }
            Action::History => (scene.state.layout.view, scene.state.focus) = (View::History, Focus::Agents),
            Action::Hosts => menus::hosts(scene),
            Action::Tmux => scene.command(Command::TmuxSessions { host: None, socket: None }),
            Action::Period => menus::periods(scene),
            Action::Memory => {
                Overlay::Text(TextPrompt::search_memory(&scene.target_name())).open(scene.state)
            }
            Action::NewWithContext => menus::context(scene, None),
            Action::Review => work::next_review(scene),
            Action::Auto | Action::AutoOnEpic => menus::auto(scene, None),
            Action::Trust => match untrusted_project(scene) {
                Some(project) => menus::trust(scene, project),
                None => scene.state.toast("Nothing waits for your trust", false),
            },
            Action::Import => Overlay::Text(TextPrompt::import(&scene.target_name())).open(scene.state),
            Action::Worktrees => scene.command(Command::Worktrees { project: scene.state.target().project }),
            Action::Comment | Action::Include => {
                scene.state.toast("Go to a task, or to a line of a review, first", false)
            }
            Action::Palette => menus::palette(scene),
            Action::PickProject => menus::projects(scene),
            Action::NewAgent => menus::new_agent(scene),
            Action::NewTask => Overlay::Task.open(scene.state),
            Action::Settings => work::edit_settings(scene, panes.home.config()),
            Action::Help => Overlay::Help.open(scene.state),
            Action::Dismiss => {
                scene.state.dismisses_banner = std::mem::take(&mut scene.state.toasts).is_empty()
            }
            Action::Demo => drop(self.link.jobs.send(Job::Demo)),
            Action::LargerText | Action::SmallerText | Action::ResetText => {
                let (zoom, size) = (&mut scene.state.layout.text_zoom, scene.config.terminal.font_size);
                let step = if action == Action::LargerText { 1.0 } else { -1.0 };
                *zoom = if action == Action::ResetText {
                    0.0
                } else {
                    (*zoom + step).clamp(6.0 - size, 72.0 - size)
                };
            }
            Action::ScrollPageUp | Action::ScrollPageDown if focus == Focus::Queue => {
                scene.state.queue.pages_to_scroll = if action == Action::ScrollPageUp { -1.0 } else { 1.0 };
            }
            Action::Paste => context.send_viewport_cmd(ViewportCommand::RequestPaste),
            Action::Copy
            | Action::Find
            | Action::ScrollPageUp
            | Action::ScrollPageDown
            | Action::ScrollTop
            | Action::ScrollBottom => match (pane, action) {
                (None, _) => {}
                // Selections live in the holder, which has gone.
                (Some(pane), Action::Copy) if selected.is_some_and(|agent| agent.stage.is_settled()) => {
                    context.copy_text(pane.text());
                    scene.state.toast("Copied the whole screen", false);
                }
                (Some(pane), Action::Copy) => pane.copy(),
                (Some(pane), Action::Find) => scene.state.field_to_focus = Some(pane.open_find()),
                (Some(pane), Action::ScrollTop) => pane.scroll(Scroll::Top),
                (Some(pane), Action::ScrollBottom) => pane.scroll(Scroll::Bottom),
                (Some(pane), _) => pane.scroll_page(action == Action::ScrollPageUp),
            },
            Action::Zoom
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
                None => scene.state.toast("There is no agent yet. Start one from the New menu", false),
            },
        }
    }
}

pub fn fills_a_dialog(command: &Command) -> bool {
    matches!(command, Command::Worktrees { .. } | Command::TmuxSessions { .. } | Command::Notes { .. })
}

/// That of new agents, or else any other in sight.
fn untrusted_project<'a>(scene: &Scene<'a>) -> Option<&'a Project> {
    let shown = scene.snapshot.projects.iter().filter(|project| scene.state.shows(&project.path));
    shown
        .filter(|project| project.untrusted.is_some())
        .min_by_key(|project| project.path != scene.state.target().project)
}

fn act_on_agent(scene: &mut Scene<'_>, action: Action, agent: &Agent, neighbour: Option<&Agent>) {
    let layout = &mut scene.state.layout;
    match action {
        Action::Zoom => {
            (layout.zoomed, layout.view) = (!layout.zoomed || layout.view != View::Grid, View::Grid)
        }
        Action::Assign => menus::tasks_for(scene, agent),
        Action::Menu => menus::agent(scene, agent),
        Action::Handoff => HandoffDraft::open(scene, vec![agent.id.clone()]),
        Action::Continue => menus::continue_in(scene, agent),
        Action::Stop if agent.stage.is_settled() => {
            scene.state.toast(format!("{} has already ended", agent.name), false)
        }
        Action::Stop if agent.tmux.is_some() => scene.command(Command::Stop { agent: agent.id.clone() }),
        Action::Stop => menus::confirm_stop(scene, agent),
        Action::Interrupt => scene.command(Command::Interrupt { agent: agent.id.clone() }),
        Action::Resume => scene.command(Command::Resume { agent: agent.id.clone(), is_forced: false }),
        Action::Edit => Overlay::Text(TextPrompt::rename(agent)).open(scene.state),
        Action::Archive => {
            scene.command(Command::Archive { agent: agent.id.clone(), is_archived: !agent.archived })
        }
        Action::FollowUp if !agent.takes_prompts || agent.stage.is_settled() => {
            scene.state.toast(format!("{} cannot take a prompt", agent.name), false)
        }
        Action::FollowUp if layout.view == View::Board => {
            (scene.state.field_to_focus, scene.state.reveal) =
                (Some(views::follow_up_field(&agent.id)), true);
        }
        Action::FollowUp => Overlay::Text(TextPrompt::follow_up(agent)).open(scene.state),
        Action::MoveEarlier | Action::MoveLater => scene.intents.extend(neighbour.map(|other| {
            Intent::Command(Command::Swap { agent: agent.id.clone(), other: other.id.clone() })
        })),
        _ => work::on_agent(scene, action, agent),
    }
}

pub fn archived(scene: &mut Scene<'_>, id: &str) {
    let Some(agent) = scene.snapshot.agent(id) else { return };
    // An archived agent shows only while it is selected.
    if scene.state.is_selected(agent) && scene.state.focus != Focus::Pane {
        scene.state.layout.selected = next_to_archive(scene, agent)
            .filter(|_| scene.state.layout.view == View::Board)
            .map(|next| next.id.clone());
    }
    scene.state.toast(format!("Archived {}. The palette still finds it", agent.name), false);
}

/// Its neighbour among the settled, so that the same key clears one after another.
fn next_to_archive<'a>(scene: &Scene<'a>, agent: &Agent) -> Option<&'a Agent> {
    let mut settled = views::settled(scene.agents());
    let place = settled.iter().position(|other| other.id == agent.id)?;
    settled.remove(place);
    settled.get(place).or(settled.last()).copied()
}

fn open(scene: &mut Scene<'_>, agent: &Agent) {
    let state = &mut *scene.state;
    // Going anywhere but to what needs the user ends the round of jumps.
    if !agent.unread && !scene.snapshot.decisions.iter().any(|decision| decision.is_awaited_by(&agent.id)) {
        state.came_from = None;
    }
    state.layout.project.take_if(|picked| *picked != agent.project);
    if agent.discovered {
        (state.layout.view, state.layout.selected, state.focus) =
            (View::Board, Some(agent.id.clone()), Focus::Agents);
        state.toast(
            format!("{} has no pane here: it runs in another terminal, in {}", agent.name, agent.cwd),
            false,
        );
        return scene
            .intents
            .extend(agent.unread.then(|| Intent::Command(Command::MarkRead { agent: agent.id.clone() })));
    }
    (state.layout.view, state.layout.selected) = (View::Grid, Some(agent.id.clone()));
    state.focus = if agent.stage.is_settled() { Focus::Agents } else { Focus::Pane };
    if state.recent[0].as_ref() != Some(&agent.id) {
        state.recent = [Some(agent.id.clone()), state.recent[0].take()];
    }
}

/// Decisions first, then unread replies, then back to where the round began.
fn next_decision(scene: &mut Scene<'_>) {
    let state = &mut *scene.state;
    if state.came_from.is_none() {
        state.came_from = state.attached().cloned();
    }
    let unread =
        scene.snapshot.agents.iter().find(|agent| agent.unread && state.attached() != Some(&agent.id));
    let has_been_through = state.focus == Focus::Queue && state.queue.is_at_its_end();
    if scene.snapshot.awake_decisions().next().is_some() && !(has_been_through && unread.is_some()) {
        state.queue.step(usize::from(state.focus == Focus::Queue) as isize, true);
        (state.focus, state.reveal) = (Focus::Queue, true);
        return;
    }
    match unread.map(|agent| agent.id.clone()).or_else(|| state.came_from.take()) {
        Some(id) if state.attached() != Some(&id) => scene.intents.push(Intent::Open(id)),
        _ => state.toast("Nothing needs you", false),
    }
}

fn move_selection(
    scene: &mut Scene<'_>,
    direction: Direction,
    previous: Option<&Agent>,
    next: Option<&Agent>,
) {
    let is_forward = matches!(direction, Direction::Down | Direction::Right);
    let step = if is_forward { 1 } else { -1 };
    scene.state.reveal = true;
    match (scene.state.focus, direction) {
        (Focus::Queue, Direction::Up | Direction::Down) => scene.state.queue.step(step, false),
        (Focus::Tasks, Direction::Up | Direction::Down) => views::step_task(scene, step),
        (Focus::Queue | Focus::Tasks, _) => scene.state.focus = Focus::Agents,
        (Focus::Agents | Focus::Pane, _) => {
            let places = &scene.state.places;
            let from = places
                .iter()
                .find(|(id, _)| Some(id) == scene.state.layout.selected.as_ref())
                .map(|(_, rect)| rect.min);
            let distance = |to: egui::Pos2| {
                let offset =
                    from.map_or(egui::Vec2::splat(step as f32 * 2.0), |from| to - from) * step as f32;
                let (along, across) = if matches!(direction, Direction::Up | Direction::Down) {
                    (offset.y, offset.x)
                } else {
                    (offset.x, offset.y)
                };
                (along > 1.0).then_some((along + 4.0 * across.abs()) as u32)
            };
            let nearest = places
                .iter()
                .filter_map(|(id, rect)| Some((distance(rect.min)?, id)))
                .min()
                .map(|(_, id)| id.clone());
            // Past the edge of a page of the grid lies the next page.
            let beyond = || {
                let mut panes = scene.panes();
                if !is_forward {
                    panes.reverse();
                }
                let is_shown = |agent: &&Agent| places.iter().any(|(id, _)| *id == agent.id);
                let paged =
                    panes.iter().copied().skip_while(|agent| !is_shown(agent)).find(|agent| !is_shown(agent));
                paged
                    .or(if is_forward { next } else { previous }.filter(|_| places.len() == 1))
                    .map(|agent| agent.id.clone())
            };
            match nearest.or_else(|| beyond().filter(|_| scene.state.layout.view == View::Grid)) {
                Some(id) if scene.state.focus == Focus::Pane => scene.intents.push(Intent::Open(id)),
                Some(id) => scene.state.layout.selected = Some(id),
                None => {}
            }
        }
    }
}

fn start(scene: &mut Scene<'_>, launcher: Launcher, count: u32, task: Option<TaskId>) {
    if launcher.lacks_command() {
        return Overlay::Text(TextPrompt::command(launcher, count, task)).open(scene.state);
    }
    let target = scene.state.target();
    let project = task.as_ref().and_then(|task| scene.snapshot.task(task)).map(|task| &task.project);
    let location = project
        .filter(|project| **project != target.project)
        .map_or(target, |project| Location::of_project(project));
    if scene.state.focus == Focus::Pane {
        scene.state.focus = Focus::Agents;
    }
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

fn drop_task(scene: &mut Scene<'_>, task: &str, agent: Option<&str>) {
    let Some(task) = scene.snapshot.task(task) else { return };
    match agent.and_then(|id| scene.snapshot.agent(id)) {
        _ if !task.is_ready() => scene.state.toast(views::why_not_ready(scene.snapshot, task), true),
        None => {
            let launcher =
                scene.config.launchers().into_iter().find(|launcher| launcher.provider.takes_prompts);
            scene.intents.extend(launcher.map(|launcher| Intent::Start {
                launcher,
                count: 1,
                task: Some(task.id.clone()),
            }));
        }
        Some(agent) if agent.free && agent.project == task.project => {
            scene.command(Command::Assign { task: task.id.clone(), agent: agent.id.clone(), reuse: false });
        }
        Some(agent) => menus::fresh_or_reuse(scene, task, agent),
    }
}
