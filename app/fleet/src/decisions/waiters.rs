//! Holds a connection to each hook or `ask` that waits, sends it its answer, and sees it go.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bridgeview_api::protocol;
use bridgeview_providers::Observation;
use bridgeview_store::file::ignore_not_found;
use bridgeview_store::lifecycle::Fact;
use bridgeview_store::{Answer, Channel, DecisionRecord, EventKind, Outcome};

use crate::agents::drain_spool;
use crate::agents::observe::observe;
use crate::runtime::{Changes, Context, JobKind, Service, Timers};
use crate::waiter::{self, Verdict};

const RETRY_DELAY: Duration = Duration::from_millis(250);
/// After an agent's end, so that many ends cost one sweep.
const SWEEP_DELAY: Duration = Duration::from_millis(500);

enum Connection {
    Connecting,
    Open(Arc<UnixStream>),
    Answered,
}

#[derive(Default)]
pub struct Waiters {
    by_key: HashMap<String, Connection>,
    /// For those that could not be reached for a reason of ours, such as a lack of descriptors.
    retries: Timers<String>,
    sweep_at: Option<Instant>,
}

impl Service for Waiters {
    fn react(&mut self, cx: &Context, changes: &Changes) -> Result<()> {
        if changes.is_full {
            self.sweep_at = Some(cx.now());
        } else if changes.ended_agents().next().is_some() {
            self.sweep_at.get_or_insert(cx.now() + SWEEP_DELAY);
        }
        for DecisionRecord { request, .. } in &changes.decisions {
            if request.channel == Channel::Waiter || self.by_key.contains_key(&request.key) {
                self.serve(cx, &request.key)?;
            }
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Instant> {
        self.retries.next().into_iter().chain(self.sweep_at).min()
    }

    fn tick(&mut self, cx: &Context) -> Result<()> {
        if self.sweep_at.take_if(|at| *at <= cx.now()).is_some() {
            let connected = self.by_key.keys().cloned().collect();
            cx.spawn(async move |cx| sweep(cx, connected).await);
        }
        self.retries.take_due(cx.now()).iter().try_for_each(|key| self.serve(cx, key))
    }
}

impl Waiters {
    /// Connects to it, or sends it its verdict once it has one.
    fn serve(&mut self, cx: &Context, key: &str) -> Result<()> {
        match self.by_key.get(key) {
            None => {
                self.by_key.insert(key.into(), Connection::Connecting);
                let key = key.to_owned();
                cx.spawn(async move |cx| follow(cx, &key).await);
            }
            Some(Connection::Open(stream)) => {
                let Some(verdict) = verdict(cx, key)? else { return Ok(()) };
                let stream = stream.clone();
                self.by_key.insert(key.into(), Connection::Answered);
                let key = key.to_owned();
                cx.spawn(async move |cx| send(cx, key, stream, verdict).await);
            }
            Some(Connection::Connecting | Connection::Answered) => {}
        }
        Ok(())
    }
}

async fn send(cx: &Context, key: String, stream: Arc<UnixStream>, verdict: Verdict) -> Result<()> {
    let own = stream.clone();
    let write = move |_: &_| Ok((&*own).write_all(protocol::line(&verdict).as_bytes())?);
    let Err(error) = cx.run(JobKind::Socket, write).await else { return Ok(()) };
    // If the waiter has gone, the job that reads from it removes the connection.
    let waiters = &mut *cx.service::<Waiters>();
    if let Some(connection) = waiters.by_key.get_mut(&key) {
        tracing::warn!("cannot send an answer to its waiter yet: {error:#}");
        *connection = Connection::Open(stream);
        waiters.retries.set(&key, Some(cx.now() + RETRY_DELAY));
    }
    Ok(())
}

async fn follow(cx: &Context, key: &str) -> Result<()> {
    let waited = wait_until_gone(cx, key).await;
    cx.service::<Waiters>().by_key.remove(key);
    if let Err(error) = waited {
        cx.report(format!("An agent that waits for an answer cannot be reached yet: {error:#}"));
        cx.service::<Waiters>().retries.set(&key.into(), Some(cx.now() + RETRY_DELAY));
        return Ok(());
    }
    // Whatever ended the wait in its pane may be in the spool.
    drain_spool(cx)?;
    match cx.store.decision_of_waiter(key)? {
        Some(DecisionRecord { agent: Some(agent), request, outcome: None, .. })
            if request.channel == Channel::Waiter =>
        {
            observe(
                cx,
                &agent,
                Observation::own(EventKind::StoppedWaiting, [Fact::WaiterGone { key: key.into() }]),
            )
        }
        _ => Ok(()),
    }
}

async fn wait_until_gone(cx: &Context, key: &str) -> Result<()> {
    let path = cx.home.waiters().join(key);
    let own = path.clone();
    let Some(stream) = cx.run(JobKind::Socket, move |_| connect_or_remove(&own)).await?.map(Arc::new) else {
        return Ok(());
    };
    cx.service::<Waiters>().by_key.insert(key.into(), Connection::Open(stream.clone()));
    cx.service::<Waiters>().serve(cx, key)?;
    cx.run(JobKind::Wait, move |_| {
        // A waiter writes nothing, so however this ends, the waiter has gone.
        let _ = (&*stream).read_to_end(&mut Vec::new());
        remove(&path)
    })
    .await
}

/// None if nobody listens there any more.
fn connect_or_remove(path: &Path) -> Result<Option<UnixStream>> {
    waiter::connect(path)?.map_or_else(|| remove(path).map(|()| None), |stream| Ok(Some(stream)))
}

fn remove(path: &Path) -> Result<()> {
    Ok(ignore_not_found(std::fs::remove_file(path))?)
}

/// Removes the sockets of waiters that were killed. Those that live may still lack an answer that an
/// earlier supervisor stored.
async fn sweep(cx: &Context, connected: HashSet<String>) -> Result<()> {
    let folder = cx.home.waiters();
    let find_live = move |_: &_| {
        let mut live = Vec::new();
        for entry in std::fs::read_dir(&folder)? {
            let key = entry?.file_name().to_string_lossy().into_owned();
            if !key.starts_with('.')
                && !connected.contains(&key)
                && connect_or_remove(&folder.join(&key))?.is_some()
            {
                live.push(key);
            }
        }
        Ok(live)
    };
    for key in cx.run(JobKind::Socket.keyed("sweep", "waiters"), find_live).await? {
        if cx.store.decision_of_waiter(&key)?.is_some() {
            cx.service::<Waiters>().serve(cx, &key)?;
        }
    }
    Ok(())
}

/// None while it is to go on waiting.
fn verdict(cx: &Context, key: &str) -> Result<Option<Verdict>> {
    let mut verdict = Verdict { version: 1, ..Verdict::default() };
    match cx.store.decision_of_waiter(key)? {
        Some(DecisionRecord { outcome: None, request, .. }) if request.channel == Channel::Waiter => {
            return Ok(None);
        }
        Some(DecisionRecord {
            agent: Some(agent),
            request,
            outcome: Some(Outcome::Answered(answer)),
            ..
        }) => match answer {
            _ if request.context.is_some() => {
                verdict.output = cx
                    .config()
                    .registry
                    .get(&cx.record(&agent)?.kind)
                    .answers()
                    .hook_output(&request, &answer)
            }
            Answer::Deny { .. } => verdict.refusal = Some(answer.summary()),
            Answer::Choose(choices) => verdict.output = choices.concat().join("\n"),
            Answer::Allow | Answer::Always | Answer::Suggestion(_) => verdict.output = "allow".into(),
        },
        _ => verdict.refusal = Some("the question was withdrawn".into()),
    }
    Ok(Some(verdict))
}

#[cfg(test)]
mod tests {
    use bridgeview_api::requests::AnswerDecision;
    use bridgeview_store::{DecisionKind, Request};

    use super::*;
    use crate::agents::Recorder;
    use crate::runtime::Services;
    use crate::runtime::testing::Rig;

    fn rig_with_question() -> Rig {
        let mut rig = Rig::new(Services::default().with(Recorder::default()).with(Waiters::default()));
        rig.advance(Duration::ZERO);
        rig.work(JobKind::Socket);
        let request = Request {
            key: "k".into(),
            kind: DecisionKind::Permission,
            channel: Channel::Waiter,
            ..Request::default()
        };
        rig.agent(&[Fact::Requested(request.into())]);
        rig
    }

    #[test]
    fn a_question_stays_while_its_waiter_cannot_be_reached_and_goes_when_the_waiter_has() {
        let mut rig = rig_with_question();
        for _ in 0..3 {
            rig.finish::<()>(JobKind::Socket, Err(anyhow::anyhow!("too many open files")));
            rig.advance(RETRY_DELAY);
            assert_eq!(rig.cx.board().decisions().count(), 1);
        }
        rig.finish(JobKind::Socket, Ok(None::<UnixStream>));
        assert_eq!(rig.cx.board().decisions().count(), 0);
    }

    #[test]
    fn an_answer_that_could_not_be_sent_is_sent_again() {
        let mut rig = rig_with_question();
        let (ours, waiter) = UnixStream::pair().unwrap();
        rig.finish(JobKind::Socket, Ok(Some(ours)));
        let decision = rig.cx.board().queue()[0].id.clone();
        rig.request(AnswerDecision { decision, answer: Answer::Allow }).take().unwrap().unwrap();
        rig.finish::<()>(JobKind::Socket, Err(anyhow::anyhow!("cannot start a thread")));
        rig.advance(RETRY_DELAY);
        rig.work(JobKind::Socket);
        let line = std::io::BufRead::lines(std::io::BufReader::new(waiter)).next().unwrap().unwrap();
        assert_eq!(serde_json::from_str::<Verdict>(&line).unwrap().output, "allow");
    }
}
