//! What tasks wait for, through dependencies and epics.

use std::collections::{HashMap, HashSet};

use crate::{Task, TaskId, TaskStatus};

fn places(tasks: &[Task]) -> HashMap<&str, usize> {
    tasks.iter().enumerate().map(|(place, task)| (task.id.as_str(), place)).collect()
}

fn children(tasks: &[Task], places: &HashMap<&str, usize>) -> Vec<Vec<usize>> {
    let mut children = vec![Vec::new(); tasks.len()];
    for (place, task) in tasks.iter().enumerate() {
        if let Some(parent) = task.parent.as_deref().and_then(|id| places.get(id)) {
            children[*parent].push(place);
        }
    }
    children
}

/// Fills in `children` and `waits_for`, as far as the related tasks are among these.
pub(crate) fn relate(tasks: &mut [Task]) {
    let (all, places) = (&*tasks, places(tasks));
    let find = |id: &TaskId| places.get(id.as_str()).map(|place| &all[*place]);
    let is_open = |task: &&Task| task.status != TaskStatus::Closed;
    let relations = |(place, children): (usize, Vec<usize>)| {
        let task = &all[place];
        let children = children.iter().map(|place| &all[*place]);
        let line = std::iter::successors(Some(task), |task| find(task.parent.as_ref()?)).take_while(is_open);
        let blockers = line.flat_map(|holder| {
            let by_hand =
                Some(holder).filter(|_| holder.status == TaskStatus::Blocked && holder.id != task.id);
            holder.after.iter().filter_map(find).chain(by_hand)
        });
        let ids = blockers.chain(children.clone()).filter(is_open).map(|other| other.id.clone());
        let mut waits_for: Vec<_> = ids.collect();
        waits_for.sort();
        waits_for.dedup();
        (children.map(|child| child.id.clone()).collect(), waits_for)
    };
    let related: Vec<_> = children(all, &places).into_iter().enumerate().map(relations).collect();
    for (task, relations) in tasks.iter_mut().zip(related) {
        (task.children, task.waits_for) = relations;
    }
}

/// One link of a cycle, between places in the list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Link {
    After { task: usize, other: usize },
    Within { task: usize, epic: usize },
    Holds { epic: usize, task: usize },
}

pub(crate) fn describe(cycle: &[Link], tasks: &[Task]) -> String {
    let words = |link: &Link| {
        let (one, verb, other) = match *link {
            Link::After { task, other } => (task, "waits for", other),
            Link::Within { task, epic } => (task, "is part of", epic),
            Link::Holds { epic, task } => (epic, "waits for its child", task),
        };
        format!("{} {verb} {}", tasks[one].id, tasks[other].id)
    };
    cycle.iter().map(words).collect::<Vec<_>>().join(", ")
}

/// Each task has two moments: when it is unblocked, and when it is closed. A child is unblocked
/// after its epic and closed before it, so a cycle may run through either.
pub(crate) fn find_cycle(tasks: &[Task]) -> Option<Vec<Link>> {
    let places = places(tasks);
    let children = children(tasks, &places);
    let (unblocked, closed) = (|place: usize| 2 * place, |place: usize| 2 * place + 1);
    let earlier = |moment: usize| -> Vec<(usize, Option<Link>)> {
        let (task, place) = (moment / 2, |id: &TaskId| places.get(id.as_str()).copied());
        if moment == closed(task) {
            let held = children[task]
                .iter()
                .map(|child| (closed(*child), Some(Link::Holds { epic: task, task: *child })));
            return held.chain([(unblocked(task), None)]).collect();
        }
        let after = tasks[task]
            .after
            .iter()
            .filter_map(place)
            .map(|other| (closed(other), Some(Link::After { task, other })));
        let within = tasks[task]
            .parent
            .iter()
            .filter_map(place)
            .map(|epic| (unblocked(epic), Some(Link::Within { task, epic })));
        after.chain(within).collect()
    };
    let (mut is_seen, mut is_on_path) = (vec![false; 2 * tasks.len()], vec![false; 2 * tasks.len()]);
    let mut roots = 0..2 * tasks.len();
    // A list of our own, since a chain of tasks may be deeper than the stack.
    let mut path: Vec<(usize, Option<Link>, Vec<_>)> = Vec::new();
    loop {
        let next = match path.last_mut() {
            Some((.., rest)) => rest.pop(),
            None => Some((roots.next()?, None)),
        };
        match next {
            None => is_on_path[path.pop()?.0] = false,
            Some((moment, link)) if is_on_path[moment] => {
                let round = path.iter().skip_while(|(other, ..)| *other != moment).skip(1);
                return Some(round.filter_map(|(_, link, _)| *link).chain(link).collect());
            }
            Some((moment, _)) if is_seen[moment] => {}
            Some((moment, link)) => {
                (is_seen[moment], is_on_path[moment]) = (true, true);
                path.push((moment, link, earlier(moment)));
            }
        }
    }
}

pub fn descendants<'a>(epic: &str, tasks: &'a [Task]) -> HashSet<&'a str> {
    let mut children: HashMap<&str, Vec<&str>> = HashMap::new();
    for (parent, task) in tasks.iter().filter_map(|task| Some((task.parent.as_ref()?, task))) {
        children.entry(parent).or_default().push(&task.id);
    }
    let (mut found, mut frontier) = (HashSet::new(), children.remove(epic).unwrap_or_default());
    while let Some(id) = frontier.pop() {
        found.insert(id);
        frontier.extend(children.remove(id).unwrap_or_default());
    }
    found
}
