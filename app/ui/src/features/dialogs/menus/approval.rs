//! The dialogs of an approval: what it will do, which branch the work goes into, and which turn it has.

use bridgeview_api::Command;
use bridgeview_api::requests::{Complete, CompleteAll, RollBack};
use bridgeview_api::review::RollbackRequest;
use bridgeview_store::{Agent, DecisionKind};

use crate::document::preview;
use crate::features::Features;
use crate::features::dialogs::picker::{Item, Picker};
use crate::features::review::waiting;
use crate::features::wording::{count, names};
use crate::scene::{Intent, Scene};

const MAX_WARNINGS: usize = 4;

pub fn approve(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let review = scene.own.reviews.entry(agent.id.clone()).or_default();
    if review.diff.is_none() && agent.in_repository {
        scene.state.focus.start_discarding();
        return scene.state.toast("Its changes have not been shown", false);
    }
    review.has_changed = false;
    let review = &scene.own.reviews[&agent.id];
    let no_diff = Default::default();
    let diff = review.diff.as_ref().map_or(&no_diff, |diff| &diff.changes);
    let (doubtful, taken): (Vec<_>, Vec<_>) =
        diff.files.iter().partition(|file| file.doubtful && !review.included.contains(&file.path));
    let approval = review.approval(agent);
    if approval.onto.is_none() && diff.base.is_none() && !diff.branches.is_empty() && !taken.is_empty() {
        return choose_base(scene, agent);
    }

    let doubtful = Vec::from_iter(doubtful.iter().map(|file| file.path.as_str()));
    let changed = Vec::from_iter(doubtful.iter().copied().chain(diff.left_out.iter().map(String::as_str)));
    let would_drop_changes = taken.is_empty() && !changed.is_empty();
    let files = count(taken.len(), "file", "files");
    let opens_pull_request = approval.pull_request.unwrap_or(diff.opens_pull_request);
    let open = agent.open_pull_request().filter(|_| opens_pull_request);
    let effect = match approval.onto.as_ref().or(diff.base.as_ref()) {
        _ if would_drop_changes => {
            format!("Nothing would be committed, although {} changed.", names(changed))
        }
        _ if let Some(request) = open => format!("Push {files} to {}.", request.name()),
        _ if taken.is_empty() => "There is nothing to commit.".into(),
        Some(base) if opens_pull_request => format!("Open a pull request of {files} for {base}."),
        Some(base) if agent.worktree.is_some() => format!("Merge {files} into {base}."),
        _ => format!("Commit {files}."),
    };
    let held = scene.snapshot.decisions.iter().filter(|open| {
        open.agent_id == agent.id && open.kind == DecisionKind::Review && open.task != agent.task
    });
    let tasks: Vec<_> = held.filter_map(|open| open.task.as_deref()).chain(agent.task.as_deref()).collect();
    let fault = if agent.has_failed_its_check() { "Its check failed" } else { "It could not be merged" };
    let comments = review.unsent_comments();
    let unviewed = taken.iter().filter(|file| !review.is_viewed(file)).count();
    let warnings = agent.warnings().into_iter().take(MAX_WARNINGS).collect();
    let is_ready = |other: &&Agent| {
        other.id != agent.id
            && other.project == agent.project
            && scene.own.reviews.get(&other.id).is_some_and(|review| review.is_ready_to_approve(other))
    };
    let mut others = Vec::<&Agent>::new();
    for other in waiting(scene).into_iter().filter(is_ready) {
        let mut clashes = other.overlaps.iter().filter(|overlap| overlap.is_clash());
        let is_taken = |name: &String| *name == agent.name || others.iter().any(|taken| taken.name == *name);
        let has_parents = other
            .stacked_on
            .iter()
            .all(|task| [agent].iter().chain(&others).any(|taken| taken.task.as_ref() == Some(task)));
        if has_parents && !clashes.any(|clash| is_taken(&clash.agent)) {
            others.push(other);
        }
    }
    let together = CompleteAll {
        approvals: [approval.clone()]
            .into_iter()
            .chain(others.iter().map(|other| scene.own.reviews[&other.id].approval(other)))
            .collect(),
    };
    let is_pushed = open.is_some() || (opens_pull_request && !taken.is_empty());
    let notes = [
        agent.failure().map(|_| format!("{fault}; an approval tries again.")),
        agent.in_repository.then_some(effect),
        (!agent.stacked_on.is_empty()).then(|| {
            format!("It merges only after {}.", names(agent.stacked_on.iter().map(|task| task.as_str())))
        }),
        (unviewed > 0).then(|| format!("{} not viewed.", count(unviewed, "file is", "files are"))),
        review.diff.as_ref().filter(|diff| diff.history_files > 0).map(|diff| {
            format!(
                "Its commits also hold {}, at the end of the diff.",
                count(diff.history_files, "earlier file version", "earlier file versions")
            )
        }),
        (!doubtful.is_empty() && !would_drop_changes)
            .then(|| format!("Leave out {}, which may be somebody else’s.", names(doubtful))),
        (!tasks.is_empty()).then(|| {
            format!("Close {}{}.", names(tasks), if is_pushed { " once that is merged" } else { "" })
        }),
        (comments > 0).then(|| format!("{} not been sent.", count(comments, "comment has", "comments have"))),
        (!diff.deletes.is_empty())
            .then(|| format!("Ending the session deletes these large folders: {}.", diff.deletes.join(", "))),
    ];

    let item = |label: &str, hint: &str, approval: Complete| {
        let intent = match is_pushed && open.is_none() && !approval.allow_empty {
            true => Intent::DescribePullRequest(agent.id.clone(), approval.into()),
            false => Intent::Command(Command::Complete(approval)),
        };
        Item::new(label, hint, intent)
    };
    let cancel = Item::new("Cancel", "", Intent::Nothing);
    let mut items = match would_drop_changes {
        // Cancel comes first, so that Enter alone cannot discard the changes.
        true => {
            vec![cancel, item("Close with nothing committed", "", Complete { allow_empty: true, ..approval })]
        }
        false if is_pushed => vec![
            item(
                if open.is_some() { "Approve and push" } else { "Open a pull request…" },
                "its session ends at the merge",
                approval.clone(),
            ),
            item("The same, and keep the session", "", Complete { keep_session: true, ..approval }),
            cancel,
        ],
        false => vec![
            item("Approve", "and end its session", approval.clone()),
            item("Approve, and keep the session", "", Complete { keep_session: true, ..approval }),
            cancel,
        ],
    };
    if diff.branches.len() > 1 && !taken.is_empty() && open.is_none() {
        let label =
            if opens_pull_request { "Choose another base…" } else { "Merge into another branch…" };
        items.insert(2, Item::new(label, "", Intent::ChooseBase(agent.id.clone(), None)));
    }
    // The diff of pushed work has only what is new, so it cannot be merged by itself.
    let has_been_pushed = agent.worktree.as_ref().is_some_and(|worktree| worktree.pushed.is_some());
    if (diff.has_remote || opens_pull_request) && !taken.is_empty() && !has_been_pushed {
        let label =
            if opens_pull_request { "Merge here instead…" } else { "Open a pull request instead…" };
        let other = Intent::ChooseFinish { agent: agent.id.clone(), opens_pull_request: !opens_pull_request };
        items.insert(2, Item::new(label, "", other));
    }
    if !others.is_empty() && !would_drop_changes {
        let label = format!("Approve with {} that you have viewed", count(others.len(), "other", "others"));
        items.insert(
            2,
            Item::new(
                label,
                names(others.iter().map(|other| other.name.as_str())),
                Intent::Command(together.into()),
            ),
        );
    }
    let subject = review.diff.as_ref().and_then(|diff| diff.message.lines().next());
    let title =
        subject.or(scene.task_of(agent).map(|task| task.title.as_str())).map(|title| format!("“{title}”"));
    let note = Some(Vec::from_iter([title].into_iter().chain(notes).flatten()).join("\n"));
    Picker {
        note,
        warnings,
        needs_enter: true,
        ..Picker::new(format!("Approve the work of {}?", agent.name), items)
    }
    .open(scene);
}

pub fn choose_base(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let Some(diff) =
        scene.own.reviews.get(&agent.id).and_then(|review| review.diff.as_ref()).map(|diff| &diff.changes)
    else {
        return;
    };
    let item = |branch: &String| {
        let hint = if diff.base.as_ref() == Some(branch) { "its base" } else { "" };
        Item::new(branch, hint, Intent::ChooseBase(agent.id.clone(), Some(branch.clone())))
    };
    let gone = agent.worktree.as_ref().filter(|_| diff.base.is_none());
    let note = gone.map(|worktree| format!("{}, the branch that it started from, is gone.", worktree.base));
    let picker = Picker::new(
        format!("Merge the work of {} into", agent.name),
        diff.branches.iter().map(item).collect(),
    );
    Picker { note, ..picker.searchable() }.open(scene);
}

pub fn turns(scene: &mut Scene<'_, Features>, agent: &Agent) {
    let Some(diff) = scene.own.reviews.get(&agent.id).and_then(|review| review.diff.as_ref()) else { return };
    let item = |label: String, hint: &str, target| {
        Item::new(label, hint, Intent::Command(RollBack { agent: (&agent.id).into(), target }.into()))
    };
    let undo =
        diff.undo.iter().map(|done| item("Undo".into(), &format!("You {done}"), RollbackRequest::Undo));
    let turns = diff.turns.iter().rev().map(|turn| {
        item(
            format!("End of turn {}", turn.number),
            &preview(&turn.summary),
            RollbackRequest::Turn(turn.number),
        )
    });
    let start = item("Start of the work".into(), "", RollbackRequest::Turn(0));
    // Cancel comes first, so that Enter alone changes no file.
    let items = [Item::new("Cancel", "", Intent::Nothing)]
        .into_iter()
        .chain(undo)
        .chain(turns)
        .chain([start])
        .collect();
    let note = Some("The conversation stays as it is. A restore can be undone.".into());
    Picker { note, needs_enter: true, ..Picker::new(format!("Restore the files of {}", agent.name), items) }
        .open(scene);
}
