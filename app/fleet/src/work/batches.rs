//! Chooses the next step among a project's completions, so that those which wait together share one check.
//!
//! Their commits are built on top of each other. If the last one passes the check, all are merged at once.
//! If it fails, the first half is tried, down to a single completion, which then reports its own failure.

use bridgeview_store::{AgentRecord, Completion, Step};

#[derive(Debug, PartialEq)]
pub enum Next {
    /// The completion at this place in the queue takes its own next step.
    Step(usize),
    /// The first one was built on a commit that is not part of its batch any more.
    Rebuild,
    /// Build the commit of the completion at this place on top of that commit.
    Stack(usize, String),
    /// Check and merge the completions at these places.
    Batch(Vec<usize>),
    /// More approvals are about to join.
    Wait,
}

fn base_of(agent: &AgentRecord) -> Option<&str> {
    agent.details.worktree.as_ref().map(|worktree| worktree.base.as_str())
}

/// `queue` is in the order of approval. `can_batch` says whether the project checks and merges locally.
pub fn next_step(
    queue: &[(&AgentRecord, &Completion)],
    has_pending_approvals: bool,
    can_batch: impl FnOnce() -> bool,
) -> Next {
    // The base has these already, so their tasks close before any session is waited for.
    if let Some(place) = queue.iter().position(|(_, completion)| completion.step == Step::Merge) {
        return Next::Step(place);
    }
    let (first_agent, first) = queue[0];
    let Some(mut top) = first.candidate.as_ref().filter(|_| first.step == Step::Check) else {
        return Next::Step(0);
    };
    if first.is_stacked {
        return Next::Rebuild;
    }
    let is_alone = queue.len() == 1 && !has_pending_approvals;
    let opens_pull_request = |completion: &Completion| completion.opens_pull_request == Some(true);
    if is_alone || opens_pull_request(first) || base_of(first_agent).is_none() || !can_batch() {
        return Next::Step(0);
    }
    let limit = first.max_batch.unwrap_or(usize::MAX);
    let mut batch = vec![0];
    let others =
        queue.iter().enumerate().skip(1).filter(|(_, (agent, _))| base_of(agent) == base_of(first_agent));
    for (place, (_, completion)) in others
        .take_while(|(_, (_, other))| {
            other.max_batch != Some(1) && !opens_pull_request(other) && other.step <= Step::Check
        })
        .take(limit - 1)
    {
        match &completion.candidate {
            Some(candidate) if completion.step == Step::Check && candidate.onto == top.commit => {
                top = candidate
            }
            _ => return Next::Stack(place, top.commit.clone()),
        }
        batch.push(place);
    }
    match batch.len() {
        length if has_pending_approvals && length < limit => Next::Wait,
        1 => Next::Step(0),
        _ => Next::Batch(batch),
    }
}

#[cfg(test)]
mod tests {
    use bridgeview_store::{Candidate, Worktree};

    use super::*;

    fn built(onto: &str, commit: &str) -> Completion {
        let candidate = Candidate { onto: onto.into(), commit: commit.into(), ..Candidate::default() };
        Completion {
            step: Step::Check,
            is_stacked: onto != "base",
            candidate: Some(candidate),
            ..Completion::default()
        }
    }

    #[test]
    fn waiting_completions_are_stacked_and_a_broken_stack_is_rebuilt() {
        let mut agent = AgentRecord::default();
        agent.details.worktree = Some(Worktree::default());
        let [a, b, c] = [built("base", "a"), built("a", "b"), built("b", "c")];
        let queued = Completion::default();
        let halved = Completion { max_batch: Some(2), ..a.clone() };
        let alone = Completion { max_batch: Some(1), ..Completion::default() };
        for (queue, is_pending, expected) in [
            (vec![&a], false, Next::Step(0)),
            (vec![&a], true, Next::Wait),
            (vec![&a, &b, &queued], true, Next::Stack(2, "b".into())),
            (vec![&a, &b, &c], false, Next::Batch(vec![0, 1, 2])),
            (vec![&halved, &b, &c], true, Next::Batch(vec![0, 1])),
            (vec![&a, &alone, &queued], false, Next::Step(0)),
            (vec![&a, &c], false, Next::Stack(1, "a".into())),
            (vec![&b, &c], false, Next::Rebuild),
        ] {
            let queue = Vec::from_iter(queue.into_iter().map(|completion| (&agent, completion)));
            assert_eq!(next_step(&queue, is_pending, || true), expected);
        }
        assert_eq!(next_step(&[(&agent, &a), (&agent, &queued)], false, || false), Next::Step(0));
    }
}
