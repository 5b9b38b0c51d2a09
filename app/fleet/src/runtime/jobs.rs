//! Background work. Each job has a thread while it runs; this queue decides when it does.

use std::any::Any;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bridgeview_api::{Error, ErrorCode};
use bridgeview_git::Cancel;
use futures::channel::oneshot;

/// How long a job that has timed out gets to end by itself, before its callers stop waiting.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum JobKind {
    /// Sleeps until a process ends or a connection closes.
    Wait,
    /// Writes to a waiter or to a bridge.
    Socket,
    Holder,
    /// Reads or writes a few files.
    Files,
    /// Reads the database, through a connection of its own.
    Query,
    Launch,
    /// Creates a worktree. It runs hooks, and those that hang must not hold up other launches.
    Checkout,
    Merge,
    /// Git work that a person waits for.
    Git,
    /// Git work and comparisons that nobody waits for.
    Scan,
    /// Asks a forge about pull requests.
    Forge,
    Discovery,
    History,
    Import,
    /// Runs a short program, such as the login shell.
    Program,
    Notify,
    /// Runs the command of a notification or a rule, which has a time-out of its own.
    Command,
    /// Waits for earlier commits to reach the disk, and may then take one quick step that relies on them.
    Sync,
}

impl JobKind {
    /// How many run at once, and for how long each may.
    fn limits(self) -> (usize, Option<Duration>) {
        let (at_once, seconds) = match self {
            Self::Wait => return (usize::MAX, None),
            Self::Socket | Self::Holder => (64, 30),
            Self::Files => (8, 60),
            Self::Query => (4, 120),
            Self::Launch => (32, 1800),
            // Each git call, hook and check in these has a shorter time-out of its own.
            Self::Checkout | Self::Merge => (32, 7 * 86_400),
            Self::Git => (16, 3600),
            Self::Scan => (4, 900),
            Self::Forge => (8, 900),
            Self::Discovery => (4, 10),
            Self::History => (8, 6 * 3600),
            Self::Import => (1, 600),
            Self::Program => (8, 300),
            Self::Notify => (4, 30),
            Self::Command => (32, 2 * 3600),
            Self::Sync => (8, 300),
        };
        (at_once, Some(Duration::from_secs(seconds)))
    }

    /// A busy session in another terminal must not keep the supervisor running.
    fn keeps_running(self) -> bool {
        !matches!(self, Self::Wait | Self::Discovery)
    }

    /// These jobs act on stored steps, so they first wait for those to reach the disk. After a power cut, the
    /// store is then never behind a repository or a pane.
    pub(super) fn needs_sync(self) -> bool {
        matches!(
            self,
            Self::Holder
                | Self::Launch
                | Self::Checkout
                | Self::Merge
                | Self::Git
                | Self::Import
                | Self::Sync
        )
    }

    /// Even a shutdown lets these end.
    fn is_brief(self) -> bool {
        matches!(self, Self::Socket | Self::Files | Self::Sync)
    }
}

pub struct Job {
    kind: JobKind,
    key: Option<String>,
    cancel: Cancel,
}

impl From<JobKind> for Job {
    fn from(kind: JobKind) -> Self {
        Self { kind, key: None, cancel: Cancel::default() }
    }
}

impl JobKind {
    /// Jobs with one key run one at a time, in order.
    pub fn keyed(self, purpose: &str, subject: impl std::fmt::Display) -> Job {
        Job { key: Some(format!("{purpose} {subject}")), ..self.into() }
    }
}

impl Job {
    pub fn cancelled_by(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}

pub type JobId = u64;
pub type Output = Result<Box<dyn Any + Send>>;
pub type Work = Box<dyn FnOnce(&Cancel) -> Output + Send>;
/// Copies a result for the callers that have joined.
pub(super) type Share = fn(&(dyn Any + Send)) -> Box<dyn Any + Send>;

struct Submitted {
    job: Job,
    /// None once it has started.
    work: Option<Work>,
    share: Option<Share>,
    callers: Vec<oneshot::Sender<Output>>,
    deadline: Option<Instant>,
    has_timed_out: bool,
}

/// For the event loop to run, and to report to `Jobs::finish`.
pub struct StartedJob {
    pub id: JobId,
    pub kind: JobKind,
    pub work: Box<dyn FnOnce() -> Output + Send>,
}

#[derive(Default)]
pub struct Jobs {
    /// In the order of their submission. Waits are apart, since there may be thousands.
    jobs: BTreeMap<JobId, Submitted>,
    waits: HashMap<JobId, Submitted>,
    last_id: JobId,
}

impl Jobs {
    /// With `share`, it joins a job with the same key that has not started, and its own work takes that
    /// one's place. It never joins one that runs, whose result may be out of date.
    pub(super) fn submit(&mut self, job: Job, work: Work, share: Option<Share>) -> oneshot::Receiver<Output> {
        let (caller, result) = oneshot::channel();
        let is_same = |other: &&mut Submitted| {
            other.work.is_some() && other.share.is_some() && other.job.key == job.key
        };
        match self.jobs.values_mut().find(is_same).filter(|_| share.is_some() && job.key.is_some()) {
            Some(queued) => {
                queued.work = Some(work);
                queued.callers.push(caller);
            }
            None => {
                self.last_id += 1;
                let submitted = Submitted {
                    job,
                    work: Some(work),
                    share,
                    callers: vec![caller],
                    deadline: None,
                    has_timed_out: false,
                };
                self.jobs.insert(self.last_id, submitted);
            }
        }
        result
    }

    /// A job that is cancelled starts even past its kind's limit, so that it can say so at once.
    pub(super) fn start_ready(&mut self, now: Instant) -> Vec<StartedJob> {
        let mut running = HashMap::<JobKind, usize>::new();
        let mut taken_keys = HashSet::new();
        for started in self.jobs.values().filter(|submitted| submitted.work.is_none()) {
            *running.entry(started.job.kind).or_default() += usize::from(!started.callers.is_empty());
            taken_keys.extend(started.job.key.clone());
        }
        let mut started = Vec::new();
        for (id, queued) in self.jobs.iter_mut().filter(|(_, submitted)| submitted.work.is_some()) {
            let Job { kind, key, cancel } = &queued.job;
            let (at_once, timeout) = kind.limits();
            let count = running.entry(*kind).or_default();
            let has_room = *count < at_once || cancel.is_cancelled();
            if has_room
                && key.as_ref().is_none_or(|key| taken_keys.insert(key.clone()))
                && let Some(work) = queued.work.take()
            {
                *count += 1;
                queued.deadline = timeout.map(|timeout| now + timeout);
                let cancel = cancel.clone();
                started.push(StartedJob { id: *id, kind: *kind, work: Box::new(move || work(&cancel)) });
            }
        }
        self.waits
            .extend(self.jobs.extract_if(.., |_, job| job.job.kind == JobKind::Wait && job.work.is_none()));
        started
    }

    pub(super) fn finish(&mut self, id: JobId, output: Output) {
        let Some(Submitted { mut callers, share, .. }) =
            self.jobs.remove(&id).or_else(|| self.waits.remove(&id))
        else {
            return;
        };
        let last = callers.pop();
        // A send fails only if that caller no longer waits.
        for (caller, share) in callers.into_iter().zip(share.into_iter().cycle()) {
            let _ = caller.send(
                output.as_ref().map(|value| share(&**value)).map_err(|error| anyhow!(Error::of(error))),
            );
        }
        let _ = last.map(|caller| caller.send(output));
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.jobs.values().filter_map(|submitted| submitted.deadline).min()
    }

    /// A job that does not end keeps its key, so that no second one piles up behind the same cause.
    pub(super) fn time_out(&mut self, now: Instant) {
        for late in self.jobs.values_mut().filter(|submitted| submitted.deadline.is_some_and(|at| at <= now))
        {
            late.job.cancel.cancel();
            late.deadline = (!late.has_timed_out).then(|| now + CANCEL_GRACE);
            if std::mem::replace(&mut late.has_timed_out, true) {
                let seconds = late.job.kind.limits().1.unwrap_or_default().as_secs();
                let error = Error::new(ErrorCode::TimedOut, format!("it did not end within {seconds} s"));
                // A send fails only if that caller no longer waits.
                late.callers.drain(..).for_each(|caller| _ = caller.send(Err(error.clone().into())));
            }
        }
    }

    fn has_awaited(&self, is_wanted: fn(JobKind) -> bool) -> bool {
        self.jobs.values().any(|submitted| is_wanted(submitted.job.kind) && !submitted.callers.is_empty())
    }

    pub(super) fn is_busy(&self) -> bool {
        self.has_awaited(JobKind::keeps_running)
    }

    pub(super) fn has_brief_jobs(&self) -> bool {
        self.has_awaited(JobKind::is_brief)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn giving(number: u32) -> Work {
        Box::new(move |_| Ok(Box::new(number)))
    }

    const COPY: Option<Share> = Some(|value| Box::new(*value.downcast_ref::<u32>().unwrap()));

    fn result(receiver: &mut oneshot::Receiver<Output>) -> Option<Result<u32, ErrorCode>> {
        let output = receiver.try_recv().unwrap()?;
        Some(output.map(|value| *value.downcast().unwrap()).map_err(|error| Error::of(&error).code))
    }

    #[test]
    fn requests_for_a_running_job_join_in_one_more_run() {
        let mut jobs = Jobs::default();
        let now = Instant::now();
        let scan = || JobKind::Scan.keyed("files of", "a");
        let mut first = jobs.submit(scan(), giving(1), COPY);
        let running = jobs.start_ready(now).pop().unwrap();
        let mut later = [2, 3].map(|number| jobs.submit(scan(), giving(number), COPY));
        assert!(jobs.start_ready(now).is_empty());

        jobs.finish(running.id, (running.work)());
        assert_eq!((result(&mut first), result(&mut later[0])), (Some(Ok(1)), None));
        let [again] = jobs.start_ready(now).try_into().ok().unwrap();
        jobs.finish(again.id, (again.work)());
        assert_eq!(later.each_mut().map(result), [Some(Ok(3)); 2]);
        assert!(!jobs.is_busy());
    }

    #[test]
    fn a_full_kind_holds_up_no_other() {
        let mut jobs = Jobs::default();
        let _callers = [JobKind::Import, JobKind::Import, JobKind::Socket]
            .map(|kind| jobs.submit(kind.into(), giving(0), None));
        let started = jobs.start_ready(Instant::now());
        assert_eq!(Vec::from_iter(started.iter().map(|job| job.kind)), [JobKind::Import, JobKind::Socket]);
    }

    #[test]
    fn a_job_that_hangs_is_cancelled_and_then_given_up() {
        let mut jobs = Jobs::default();
        let cancel = Cancel::default();
        let mut caller = jobs.submit(Job::from(JobKind::Import).cancelled_by(&cancel), giving(1), None);
        let _next = jobs.submit(JobKind::Import.into(), giving(2), None);
        let _hanging = jobs.start_ready(Instant::now());
        jobs.time_out(jobs.deadline().unwrap());
        assert!(cancel.is_cancelled() && result(&mut caller).is_none());

        let end = jobs.deadline().unwrap();
        jobs.time_out(end);
        assert_eq!(result(&mut caller), Some(Err(ErrorCode::TimedOut)));
        assert_eq!(jobs.start_ready(end).len(), 1);
    }
}
