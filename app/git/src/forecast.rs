//! Checks all waiting work together, and bisects a failure to find the changes that clash.

use anyhow::{Context, Result};
use bridgeview_store::review::Revision;

use crate::conflicts::{ConflictLines, TrialMerges};
use crate::repo::Repo;
use crate::{AgentCheckout, Env, MergeJob};

/// Each clash takes several runs of the check to find.
const MAX_CLASHES: usize = 5;

/// Changes are named by their places in the list that was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// The base's commit.
    pub onto: String,
    /// These pass the check together.
    pub compatible: Vec<usize>,
    /// Each is a smallest set that fails the check, with the check's output. It may be a single change.
    pub clashes: Vec<(Vec<usize>, String)>,
    pub conflicts: Vec<([usize; 2], ConflictLines)>,
}

/// Returns a subset of `all` that fails, and that no longer does if any member is taken out. `all` fails.
fn smallest_failing(all: &[usize], fails: &mut impl FnMut(&[usize]) -> Result<bool>) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    let mut rest = all;
    while !rest.is_empty() && (found.is_empty() || !fails(&found)?) {
        // With those found so far, the first `low` pass and the first `high` fail.
        let mut low = 0;
        let mut high = rest.len();
        while high - low > 1 {
            let middle = low.midpoint(high);
            if fails(&[&rest[..middle], &found].concat())? { high = middle } else { low = middle }
        }
        found.insert(0, rest[high - 1]);
        rest = &rest[..high - 1];
    }
    Ok(found)
}

struct Combiner<'a> {
    job: &'a MergeJob,
    repo: Repo,
    tip: String,
    revisions: Vec<Revision>,
}

impl Combiner<'_> {
    /// Returns the merged tree, and the members that it has. The others conflict.
    fn combine(&self, members: &[usize]) -> Result<(String, Vec<usize>)> {
        let mut tree = self.repo.tree_of(&self.tip)?;
        let mut included = Vec::new();
        for member in members {
            let Revision { fork, tree: own } = &self.revisions[*member];
            let merged = self.repo.merge_trees(fork, &tree, own)?;
            if merged.conflicts.is_empty() {
                tree = merged.tree;
                included.push(*member);
            }
        }
        Ok((tree, included))
    }

    /// Returns the check's output if it fails.
    fn failure(&self, members: &[usize]) -> Result<Option<String>> {
        let tree = self.combine(members)?.0;
        if let Some(known) = self.job.stored_result(&tree) {
            return Ok((!known.has_passed).then_some(known.output));
        }
        let command = self.job.checkout.settings.check.as_ref().context("there is no check")?;
        let commit = self.repo.draft_commit(&tree, &[&self.tip], "Merge the waiting work")?;
        let failure = self.job.check_commit(command, Some(&self.tip), &commit).err();
        self.job.env.fail_if_cancelled()?;
        Ok(failure.map(|error| format!("{error:#}")))
    }
}

impl MergeJob {
    /// All of `waiting` have worktrees, and the base of this job's agent.
    pub fn forecast(&mut self, waiting: &[(AgentCheckout, Env)]) -> Result<Forecast> {
        let revisions =
            waiting.iter().map(|(checkout, env)| checkout.work(env)?.revision()).collect::<Result<_>>()?;
        self.lock_project()?;
        let repo = self.checkout.repo(&self.env)?;
        let tip = repo.tip(&self.checkout.worktree.as_ref().context("it has no worktree")?.base)?;
        let combiner = Combiner { job: self, repo, tip: tip.clone(), revisions };

        let mut members = combiner.combine(&Vec::from_iter(0..waiting.len()))?.1;
        let mut forecast = Forecast { onto: tip.clone(), ..Forecast::default() };
        let mut trials = TrialMerges::on(&combiner.repo, tip);
        for outsider in (0..waiting.len()).filter(|place| !members.contains(place)) {
            for member in &members {
                let pair = [*member, outsider];
                let lines = trials.conflicts(pair.map(|place| &combiner.revisions[place]))?;
                forecast.conflicts.extend((!lines[0].is_empty()).then_some((pair, lines)));
            }
        }

        while members.len() > 1 && forecast.clashes.len() < MAX_CLASHES {
            if combiner.failure(&members)?.is_none() {
                forecast.compatible = members;
                break;
            }
            let clash = smallest_failing(&members, &mut |some| Ok(combiner.failure(some)?.is_some()))?;
            // If the base fails by itself, no change is to blame.
            if clash.len() == 1 && combiner.failure(&[])?.is_some() {
                break;
            }
            members.retain(|member| Some(member) != clash.last());
            forecast.clashes.extend(combiner.failure(&clash)?.map(|output| (clash, output)));
        }
        Ok(forecast)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bisecting_finds_any_clash_of_up_to_three_in_few_runs() {
        let all = Vec::from_iter(0..12);
        for bits in (1_u32..1 << 12).filter(|bits| bits.count_ones() <= 3) {
            let clash = Vec::from_iter(all.iter().copied().filter(|member| bits & 1 << member != 0));
            let mut runs = 0;
            let mut fails = |some: &[usize]| {
                runs += 1;
                Ok(clash.iter().all(|member| some.contains(member)))
            };
            assert_eq!(smallest_failing(&all, &mut fails).unwrap(), clash);
            assert!(runs <= 5 * clash.len(), "{runs} runs for {clash:?}");
        }
    }
}
