//! Tasks in order, with indexes that are built when first asked for and dropped at any change.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::{Task, TaskId, TaskStatus};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskList {
    tasks: Vec<Task>,
    #[serde(skip)]
    places: OnceLock<HashMap<TaskId, usize>>,
    /// For each place, those of the open tasks that wait for it.
    #[serde(skip)]
    waiting: OnceLock<Vec<Vec<usize>>>,
}

impl TaskList {
    pub fn place(&self, id: &str) -> Option<usize> {
        let index = || self.iter().enumerate().map(|(place, task)| (task.id.clone(), place)).collect();
        self.places.get_or_init(index).get(id).copied()
    }

    /// How many tasks wait for this one, directly or through others.
    pub fn waiting_behind(&self, id: &str) -> usize {
        let waiting = self.waiting.get_or_init(|| {
            let mut waiting = vec![Vec::new(); self.len()];
            for (place, task) in self.iter().enumerate().filter(|(_, task)| task.status != TaskStatus::Closed)
            {
                task.waits_for
                    .iter()
                    .filter_map(|id| self.place(id))
                    .for_each(|other| waiting[other].push(place));
            }
            waiting
        });
        let (mut found, mut frontier) = (std::collections::HashSet::new(), Vec::from_iter(self.place(id)));
        while let Some(place) = frontier.pop() {
            frontier.extend(waiting[place].iter().filter(|next| found.insert(**next)));
        }
        found.len()
    }
}

impl From<Vec<Task>> for TaskList {
    fn from(tasks: Vec<Task>) -> Self {
        Self { tasks, ..Self::default() }
    }
}

impl PartialEq for TaskList {
    fn eq(&self, other: &Self) -> bool {
        self.tasks == other.tasks
    }
}

impl Deref for TaskList {
    type Target = Vec<Task>;

    fn deref(&self) -> &Vec<Task> {
        &self.tasks
    }
}

impl DerefMut for TaskList {
    fn deref_mut(&mut self) -> &mut Vec<Task> {
        (self.places, self.waiting) = Default::default();
        &mut self.tasks
    }
}
