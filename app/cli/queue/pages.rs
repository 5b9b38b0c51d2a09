//! What each page says, and the choices at its end.

use bridgeview_api::Command;
use bridgeview_api::Snapshot;
use bridgeview_api::choices::{Choice, Effect, choices_for};
use bridgeview_api::requests::Complete;
use bridgeview_api::wording::{capitalized, check_status, clock_time, count, decision_summary, fix_status};
use bridgeview_git::Changes;
use bridgeview_store::text::{as_command, join};
use bridgeview_store::{Agent, AgentId, Channel, Decision, DecisionId, DecisionKind, TaskId};
use ratatui::style::Style;

use super::text::Block;
use crate::review::as_text;

/// The key of each choice, by its number. G goes to the end of a page.
pub const CHOICE_KEYS: &str = "0123456789ABCDEFHIJKLMNOPQRSTUVWXYZ";

#[derive(Clone, PartialEq)]
pub enum Subject {
    Decision(DecisionId),
    Agent(AgentId),
    /// Each of these two is None until it has been read.
    Changes(AgentId, Option<Result<Changes, String>>),
    Screen(AgentId, Option<Result<String, String>>),
}

#[derive(Default)]
pub struct Contents {
    pub title: String,
    pub blocks: Vec<Block>,
    pub choices: Vec<Choice>,
}

impl Contents {
    /// The choices scroll with the rest, so that a long rule is read like the request.
    pub fn all_blocks(&self) -> Vec<Block> {
        let mut blocks = self.blocks.clone();
        blocks.extend((!self.choices.is_empty()).then(|| Block::plain("")));
        for Choice { digit, label, hint, .. } in &self.choices {
            let key = CHOICE_KEYS.chars().nth((*digit).into()).unwrap_or('-');
            blocks.push(Block::Prose(format!("{key} {label}"), Style::new().bold()));
            blocks.extend(
                (!hint.is_empty()).then(|| Block::Prose(format!("  {}", as_command(hint)), Style::new())),
            );
        }
        blocks
    }
}

/// One entry of a list.
pub struct Item {
    pub subject: Subject,
    pub title: String,
    pub details: String,
    pub style: Style,
}

fn title_of(snapshot: &Snapshot, task: Option<&TaskId>, agent: &AgentId, name: &str) -> String {
    let task = task.and_then(|id| snapshot.task(id)).map(|task| &task.title);
    task.or(snapshot.agent(agent).and_then(|agent| agent.title.as_ref())).map_or(name.into(), Clone::clone)
}

fn activity(agent: &Agent) -> String {
    let stage = agent.stage.word().replace('_', " ");
    let now = fix_status(agent).or(check_status(agent)).or(agent.doing.clone());
    join([Some(stage), agent.asleep.then(|| "asleep".into()), now].into_iter().flatten(), " · ")
}

pub fn decision_items(snapshot: &Snapshot) -> Vec<Item> {
    let item = |decision: &Decision| {
        let agent = snapshot.agent(&decision.agent_id);
        let summary = agent.filter(|_| decision.kind == DecisionKind::Review).and_then(check_status);
        let summary =
            summary.unwrap_or_else(|| decision_summary(agent.map_or("", |agent| &agent.cwd), decision));
        Item {
            subject: Subject::Decision(decision.id.clone()),
            title: title_of(snapshot, decision.task.as_ref(), &decision.agent_id, &decision.agent),
            details: format!("{} · {} · {summary}", snapshot.project_name(&decision.project), decision.kind),
            style: match decision.kind {
                _ if decision.snoozed_until.is_some() => Style::new().dim(),
                kind if kind == DecisionKind::Error || decision.failure.is_some() => Style::new().red(),
                DecisionKind::Review | DecisionKind::Proposal => Style::new().magenta(),
                _ => Style::new().yellow(),
            },
        }
    };
    snapshot.decisions.iter().map(item).collect()
}

pub fn agent_items(snapshot: &Snapshot) -> Vec<Item> {
    let is_listed =
        |agent: &&Agent| !agent.is_companion() && (!agent.stage.is_settled() || agent.task.is_some());
    let item = |agent: &Agent| Item {
        subject: Subject::Agent(agent.id.clone()),
        title: title_of(snapshot, agent.task.as_ref(), &agent.id, &agent.name),
        details: format!("{} · {}", snapshot.project_name(&agent.project), activity(agent)),
        style: Style::new().blue(),
    };
    snapshot.agents.iter().filter(is_listed).map(item).collect()
}

fn choice(digit: u8, label: &str, effect: Effect) -> Choice {
    Choice { digit, label: label.into(), hint: String::new(), effect }
}

/// `answered` counts the questions of the decision that have been answered.
pub fn contents(snapshot: &Snapshot, subject: &Subject, answered: usize) -> Contents {
    let gone =
        |text: &str| Contents { title: "Gone".into(), blocks: vec![Block::plain(text)], choices: Vec::new() };
    let agent = match subject {
        Subject::Decision(id) => {
            let open = snapshot.decisions.iter().find(|open| open.id == *id);
            return open.map_or_else(
                || gone("This decision has been answered or withdrawn."),
                |open| of_decision(snapshot, open, answered),
            );
        }
        Subject::Agent(id) | Subject::Changes(id, _) | Subject::Screen(id, _) => snapshot.agent(id),
    };
    let Some(agent) = agent else { return gone("This agent is gone.") };
    let title = title_of(snapshot, agent.task.as_ref(), &agent.id, &agent.name);
    let mut page = Contents { title, ..Contents::default() };
    let takes_prompts = agent.takes_prompts && !agent.stage.is_settled();
    match subject {
        Subject::Changes(_, Some(Ok(changes))) => {
            page.blocks.push(Block::Diff(as_text(changes)));
            page.choices.extend(approval(agent, changes, &mut page.blocks));
            page.choices.extend(takes_prompts.then(|| choice(2, "Request changes…", Effect::Write)));
        }
        Subject::Screen(_, Some(Ok(screen))) => page.blocks.push(Block::Verbatim(screen.trim_end().into())),
        Subject::Changes(_, Some(Err(cause))) | Subject::Screen(_, Some(Err(cause))) => {
            page.blocks.push(problem(cause))
        }
        Subject::Changes(_, None) | Subject::Screen(_, None) => page.blocks.push(Block::plain("Loading…")),
        _ => {
            let facts =
                format!("{} · {} · {}", agent.name, agent.kind, snapshot.project_name(&agent.project));
            page.blocks.extend([
                Block::Prose(facts, Style::new().dim()),
                Block::plain(capitalized(&activity(agent))),
            ]);
            page.blocks.extend(agent.last_message.iter().map(|reply| Block::plain(format!("\n{reply}"))));
            page.choices.extend(agent.in_repository.then(|| choice(1, "Review changes", Effect::OpenDiff)));
            page.choices.extend(takes_prompts.then(|| choice(2, "Send a prompt…", Effect::Write)));
            page.choices.extend((!agent.discovered).then(|| choice(3, "Show its screen", Effect::OpenPane)));
        }
    }
    page
}

fn problem(text: &str) -> Block {
    Block::Prose(capitalized(text), Style::new().red())
}

fn warning(text: &str) -> Block {
    Block::Prose(format!("Warning: {text}"), Style::new().yellow())
}

fn of_decision(snapshot: &Snapshot, decision: &Decision, answered: usize) -> Contents {
    let agent = snapshot.agent(&decision.agent_id);
    let facts =
        format!("{} · {} · {}", decision.kind, decision.agent, snapshot.project_name(&decision.project));
    let mut blocks = vec![Block::Prose(capitalized(&facts), Style::new().dim())];
    blocks.extend(decision.expires_at.map(|at| warning(&format!("it expires at {}", clock_time(at)))));
    blocks.extend(decision.title.iter().map(|title| Block::Prose(title.clone(), Style::new().bold())));
    blocks.push(Block::plain(""));
    let question = decision.questions.get(answered);
    blocks.push(match (question, decision.kind) {
        (Some(question), _) if decision.questions.len() > 1 => Block::plain(format!(
            "Question {} of {}: {}",
            answered + 1,
            decision.questions.len(),
            question.text
        )),
        (Some(question), _) => Block::plain(&question.text),
        (_, DecisionKind::Permission) if decision.text.contains("\n@@ ") => {
            Block::Diff(decision.text.clone())
        }
        (_, DecisionKind::Permission | DecisionKind::PullRequest) => Block::Verbatim(decision.text.clone()),
        _ => Block::plain(&decision.text),
    });
    if let Some(agent) = agent.filter(|_| decision.kind == DecisionKind::Review) {
        blocks.extend(
            agent.summary.iter().filter(|it| **it != decision.text).map(|it| Block::plain(format!("\n{it}"))),
        );
        blocks.extend(check_status(agent).map(|status| Block::plain(format!("\n{}", capitalized(&status)))));
        blocks
            .extend(agent.stacked_on.iter().map(|parent| Block::plain(format!("It merges after {parent}."))));
    }
    blocks.extend(decision.warnings.iter().map(|text| warning(text)));
    blocks.extend(decision.failure.as_deref().map(problem));
    let continues_at =
        agent.and_then(|agent| agent.continues_at).filter(|_| decision.kind == DecisionKind::Error);
    blocks.extend(continues_at.map(|at| Block::plain(format!("\nIt continues at {}.", clock_time(at)))));
    if decision.channel == Channel::Pane {
        blocks.push(Block::plain(
            "\nIt can be answered only in its pane, in the window or with `bridgeview attach`.",
        ));
    }
    let mut choices = choices_for(snapshot, decision, question, 0);
    choices.retain(|choice| choice.effect != Effect::Continue);
    for choice in choices.iter_mut().filter(|choice| choice.effect == Effect::OpenPane) {
        choice.label = "Show its screen".into();
    }
    Contents {
        title: title_of(snapshot, decision.task.as_ref(), &decision.agent_id, &decision.agent),
        blocks,
        choices,
    }
}

/// Adds what an approval would do to `blocks`. It holds only for these changes, and deletes only these folders.
fn approval(agent: &Agent, changes: &Changes, blocks: &mut Vec<Block>) -> Option<Choice> {
    blocks.push(Block::plain(""));
    if let Some(completion) = agent.completion.as_ref().filter(|completion| completion.is_running()) {
        blocks.push(Block::plain(completion.step.label()));
        return None;
    }
    blocks.extend(check_status(agent).map(|status| Block::plain(capitalized(&status))));
    blocks.extend(agent.failure().map(problem));
    let doubtful = changes.files.iter().filter(|file| file.doubtful).map(|file| &file.path);
    let lists = [
        ("it merges only after", join(&agent.stacked_on, ", ")),
        ("these may be somebody else's, and are left out:", join(doubtful, ", ")),
        ("these have changed, and are no part of the diff:", changes.left_out.join(", ")),
        ("ending the session deletes these large folders:", changes.deletes.join(", ")),
    ];
    let notes =
        lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(text, list)| format!("{text} {list}"));
    blocks.extend(agent.warnings().into_iter().chain(notes).map(|text| warning(&text)));
    let files = count(changes.own_files(), "file", "files");
    let hint = match &changes.base {
        _ if let Some(request) = agent.open_pull_request() => format!("Push {files} to {}", request.name()),
        _ if changes.own_files() == 0 => "There is nothing to commit".into(),
        Some(base) if changes.opens_pull_request => format!("Open a pull request of {files} for {base}"),
        Some(base) if agent.worktree.is_some() => format!("Merge {files} into {base}"),
        _ => format!("Commit {files}"),
    };
    let approval = Complete {
        agent: (&agent.id).into(),
        fingerprint: Some(changes.fingerprint.clone()),
        include: Some(Vec::new()),
        deletes: Some(changes.deletes.clone()),
        ..Complete::default()
    };
    Some(Choice { hint, ..choice(1, "Approve…", Effect::Request(Command::from(approval).into())) })
}
