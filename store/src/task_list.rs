//! An ordered list of tasks, with an index that is built on first use and dropped on any change.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use crate::{Task, TaskId};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskList {
    tasks: Vec<Task>,
    #[serde(skip)]
    indices: OnceLock<HashMap<TaskId, usize>>,
}

impl TaskList {
    pub fn place(&self, id: &TaskId) -> Option<usize> {
        let index = || self.iter().enumerate().map(|(place, task)| (task.id.clone(), place)).collect();
        self.indices.get_or_init(index).get(id).copied()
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
        self.indices = OnceLock::new();
        &mut self.tasks
    }
}
