//! The graph of dependencies and epics.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use crate::{Task, TaskId};

fn indices(tasks: &[Task]) -> HashMap<&str, usize> {
    tasks.iter().enumerate().map(|(index, task)| (task.id.as_str(), index)).collect()
}

fn children(tasks: &[Task], indices: &HashMap<&str, usize>) -> Vec<Vec<usize>> {
    let mut children = vec![Vec::new(); tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        if let Some(parent) = task.parent.as_deref().and_then(|id| indices.get(id)) {
            children[*parent].push(index);
        }
    }
    children
}

/// One link of a cycle. The fields are indices into the task list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Link {
    After { task: usize, other: usize },
    InEpic { task: usize, epic: usize },
    HasChild { epic: usize, task: usize },
}

pub(crate) fn describe(cycle: &[Link], tasks: &[Task]) -> String {
    let words = |link: &Link| {
        let (one, verb, other) = match *link {
            Link::After { task, other } => (task, "waits for", other),
            Link::InEpic { task, epic } => (task, "is part of", epic),
            Link::HasChild { epic, task } => (epic, "waits for its child", task),
        };
        format!("{} {verb} {}", tasks[one].id, tasks[other].id)
    };
    cycle.iter().map(words).collect::<Vec<_>>().join(", ")
}

/// Each task has two nodes: becoming unblocked, and being closed. A child is unblocked after its epic and
/// closed before it, so a cycle may run through either node.
pub(crate) fn find_cycle(tasks: &[Task]) -> Option<Vec<Link>> {
    let indices = indices(tasks);
    let children = children(tasks, &indices);
    let unblocked = |index: usize| 2 * index;
    let closed = |index: usize| 2 * index + 1;
    let predecessors = |node: usize| -> Vec<(usize, Option<Link>)> {
        let task = node / 2;
        let index = |id: &TaskId| indices.get(id.as_str()).copied();
        if node == closed(task) {
            let child_links = children[task]
                .iter()
                .map(|child| (closed(*child), Some(Link::HasChild { epic: task, task: *child })));
            return child_links.chain([(unblocked(task), None)]).collect();
        }
        let after = tasks[task]
            .after
            .iter()
            .filter_map(index)
            .map(|other| (closed(other), Some(Link::After { task, other })));
        let within = tasks[task]
            .parent
            .iter()
            .filter_map(index)
            .map(|epic| (unblocked(epic), Some(Link::InEpic { task, epic })));
        after.chain(within).collect()
    };
    let mut is_seen = vec![false; 2 * tasks.len()];
    let mut is_on_path = vec![false; 2 * tasks.len()];
    let mut roots = 0..2 * tasks.len();
    // The search uses an explicit stack, because a long chain of tasks could overflow the call stack.
    let mut path: Vec<(usize, Option<Link>, Vec<_>)> = Vec::new();
    loop {
        let next = match path.last_mut() {
            Some((.., rest)) => rest.pop(),
            None => Some((roots.next()?, None)),
        };
        match next {
            None => is_on_path[path.pop()?.0] = false,
            Some((node, link)) if is_on_path[node] => {
                let cycle = path.iter().skip_while(|(other, ..)| *other != node).skip(1);
                return Some(cycle.filter_map(|(_, link, _)| *link).chain(link).collect());
            }
            Some((node, _)) if is_seen[node] => {}
            Some((node, link)) => {
                is_seen[node] = true;
                is_on_path[node] = true;
                path.push((node, link, predecessors(node)));
            }
        }
    }
}

pub fn descendants(epic: &TaskId, tasks: &[Task]) -> HashSet<TaskId> {
    let mut children: HashMap<&TaskId, Vec<&TaskId>> = HashMap::new();
    for (parent, task) in tasks.iter().filter_map(|task| Some((task.parent.as_ref()?, task))) {
        children.entry(parent).or_default().push(&task.id);
    }
    let mut found = HashSet::new();
    let mut frontier = children.remove(epic).unwrap_or_default();
    while let Some(id) = frontier.pop() {
        found.insert(id.clone());
        frontier.extend(children.remove(id).unwrap_or_default());
    }
    found
}

/// Sorts acyclic tasks so that each comes after its epic and its dependencies.
pub(crate) fn in_dependency_order(tasks: Vec<Task>) -> Vec<Task> {
    let indices = indices(&tasks);
    let mut dependents = vec![Vec::new(); tasks.len()];
    let mut in_degree = vec![0_usize; tasks.len()];
    for (index, task) in tasks.iter().enumerate() {
        for dependency in task.after.iter().chain(&task.parent).filter_map(|id| indices.get(id.as_str())) {
            dependents[*dependency].push(index);
            in_degree[index] += 1;
        }
    }
    // Take the lowest index first, to keep the file's order where possible.
    let mut free =
        BinaryHeap::from_iter((0..tasks.len()).filter(|index| in_degree[*index] == 0).map(Reverse));
    let mut tasks = Vec::from_iter(tasks.into_iter().map(Some));
    let mut ordered = Vec::with_capacity(tasks.len());
    while let Some(Reverse(index)) = free.pop() {
        ordered.extend(tasks[index].take());
        for dependent in &dependents[index] {
            in_degree[*dependent] -= 1;
            free.extend((in_degree[*dependent] == 0).then_some(Reverse(*dependent)));
        }
    }
    ordered
}
