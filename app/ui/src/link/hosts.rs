//! The window's threads for other machines. Each host has its own, so that none holds another up.

use std::collections::HashMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use bridgeview_fleet::hosts::{Qualify, Remote, Unreachable, qualify_answer};
use bridgeview_fleet::launching::{self, Origin};
use bridgeview_fleet::protocol::{Command, Update};
use bridgeview_fleet::{Environment, Home};
use bridgeview_git::Changes;
use bridgeview_store::history::Findings;
use bridgeview_store::{Host, Run};
use serde_json::{Value, from_value, json};

use super::{News, Teller, send};
use crate::views::Diff;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// After a refused key and the like.
const LASTING_RETRY: Duration = Duration::from_secs(600);
/// For a link to come back and tell what became of a command.
const PATIENCE: Duration = Duration::from_secs(3600);
/// A command that has waited this long behind another is no longer what the user means.
const FRESH: Duration = Duration::from_secs(10);
/// For a list that has other machines to show, and for the last commands when the window closes.
const SHORT_WAIT: Duration = Duration::from_secs(3);

struct Errand {
    command: Command,
    routed: Command,
    given_at: Instant,
    _under_way: Sender<()>,
}

struct Follower {
    host: Host,
    wake: Sender<()>,
    watch: Arc<Mutex<Option<UnixStream>>>,
    errands: Sender<Errand>,
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.wake = channel().0;
        self.watch
            .lock()
            .ok()
            .and_then(|mut stream| stream.take())
            .map(|stream| stream.shutdown(Shutdown::Both));
    }
}

pub struct Hosts<'a> {
    home: &'a Home,
    teller: &'a Teller,
    followers: HashMap<String, Follower>,
    under_way: (Sender<()>, Receiver<()>),
}

impl<'a> Hosts<'a> {
    pub fn new(home: &'a Home, teller: &'a Teller) -> Self {
        Self { home, teller, followers: HashMap::new(), under_way: channel() }
    }

    fn spawn(&self, host: &Host, work: impl FnOnce(Remote, Teller) + Send + 'static) {
        let (remote, teller) = (Remote { home: self.home.clone(), host: host.clone() }, self.teller.clone());
        std::thread::spawn(move || work(remote, teller));
    }

    pub fn follow(&mut self, hosts: Vec<Host>) {
        self.followers.retain(|_, follower| hosts.contains(&follower.host));
        for host in hosts {
            if !self.followers.contains_key(&host.name) {
                let ((wake, woken), (errands, queued), watch) =
                    (channel(), channel(), Arc::<Mutex<_>>::default());
                let own = watch.clone();
                self.spawn(&host, move |remote, teller| follow(&remote, &teller, &woken, &own));
                self.spawn(&host, |remote, teller| {
                    queued.into_iter().for_each(|errand| run(&remote, &teller, errand))
                });
                self.followers.insert(host.name.clone(), Follower { host, wake, watch, errands });
            }
        }
    }

    pub fn reconnect(&self, name: &str) {
        self.followers.get(name).map(|follower| follower.wake.send(()));
    }

    pub fn add(&self, host: Host) {
        self.spawn(&host, |remote, teller| {
            let command = Command::AddHost(remote.host.clone());
            teller.tell(match remote.try_out() {
                Ok(_) => send(&remote.home, command, Environment::default()),
                Err(error) => News::Failed(Some(command), format!("{error:#}")),
            });
        });
    }

    /// What may take long has a thread of its own. The rest keep their order.
    pub fn send(&self, host: &Host, command: Command, routed: Command) {
        let is_slow = command.launches()
            || !command.changes_things()
            || matches!(
                command,
                Command::RemoveWorktree(_) | Command::CancelRun { .. } | Command::Interrupt { .. }
            );
        let errand =
            Errand { command, routed, given_at: Instant::now(), _under_way: self.under_way.0.clone() };
        match self.followers.get(&host.name).filter(|_| !is_slow) {
            Some(follower) => drop(follower.errands.send(errand)),
            None => self.spawn(host, |remote, teller| run(&remote, &teller, errand)),
        }
    }

    pub fn gather(&self, hosts: Vec<Host>, command: Command) {
        let ask = |host: Host| {
            let ((tell, told), command) = (channel(), command.clone());
            self.spawn(&host, move |remote, _| drop(tell.send(request(&remote, &command, command.clone()))));
            (host, told)
        };
        let (asked, home, teller) =
            (Vec::from_iter(hosts.into_iter().map(ask)), self.home.clone(), self.teller.clone());
        std::thread::spawn(move || {
            let deadline = Instant::now() + SHORT_WAIT;
            let environment = launching::environment(&home, &command, Origin::of_window());
            let mut news = send(&home, command, environment);
            if let News::Done(command, ours) = &mut news {
                for (host, told) in asked {
                    let theirs = told.recv_timeout(deadline.saturating_duration_since(Instant::now()));
                    join(command, ours, &host, theirs.unwrap_or_else(|_| bail!("it has not answered yet")));
                }
            }
            teller.tell(news)
        });
    }

    pub fn finish(self) {
        drop(self.under_way.0);
        let _ = self.under_way.1.recv_timeout(SHORT_WAIT);
    }
}

fn join(command: &Command, ours: &mut Value, host: &Host, theirs: Result<Value>) {
    match command {
        Command::History { query, .. } => {
            let failed = |error: anyhow::Error| Findings {
                problems: vec![format!("{error:#}")],
                ..Findings::default()
            };
            let mut all: Findings = from_value(ours.take()).unwrap_or_default();
            all.add(
                &host.name,
                theirs.and_then(|theirs| Ok(from_value(theirs)?)).unwrap_or_else(failed),
                query.limit,
            );
            *ours = json!(all);
        }
        Command::Runs { .. } => {
            let lists = [ours.take(), theirs.unwrap_or_default()]
                .map(|list| from_value::<Vec<Run>>(list).unwrap_or_default());
            let mut all = lists.concat();
            all.sort_by_key(|run| std::cmp::Reverse(run.started_at));
            *ours = json!(all);
        }
        _ => {}
    }
}

fn request(remote: &Remote, command: &Command, routed: Command) -> Result<Value> {
    qualify_answer(command, remote.request(routed, PATIENCE)?, &remote.host)
}

fn run(remote: &Remote, teller: &Teller, Errand { command, routed, given_at, _under_way }: Errand) {
    let answer = match given_at.elapsed() > FRESH {
        true => Err(format!("not sent: {} did not answer in time", remote.host.name)),
        false => request(remote, &command, routed).map_err(|error| format!("{error:#}")),
    };
    teller.tell(match (command, answer) {
        (Command::Diff { agent }, answer) => News::Diff(
            agent,
            answer
                .and_then(|changes| from_value::<Changes>(changes).map_err(|error| error.to_string()))
                .map(Diff::from),
        ),
        (command, Ok(answer)) => News::Done(command, answer),
        (command, Err(cause)) => News::Failed(Some(command), cause),
    });
}

/// Until `woken` has no sender.
fn follow(remote: &Remote, teller: &Teller, woken: &Receiver<()>, watch: &Mutex<Option<UnixStream>>) {
    let (name, mut retry) = (&remote.host.name, FIRST_RETRY);
    let tell = |news| {
        woken.try_recv() != Err(TryRecvError::Disconnected) && teller.tell(News::Remote(name.clone(), news))
    };
    loop {
        let (cause, delay) = match remote.client().and_then(|client| client.watch()) {
            Ok((stream, updates)) => {
                let since = Instant::now();
                let _ = watch.lock().map(|mut watch| *watch = Some(stream));
                for mut update in updates.filter(|update| !matches!(update, Update::Event(_))) {
                    update.qualify(&remote.host);
                    if !tell(Ok(update)) {
                        return;
                    }
                }
                if since.elapsed() > retry {
                    retry = FIRST_RETRY;
                }
                (format!("the link to {name} was lost"), retry)
            }
            Err(error) => {
                let is_lasting =
                    error.downcast_ref().is_some_and(|unreachable: &Unreachable| unreachable.is_lasting);
                (format!("{error:#}"), if is_lasting { LASTING_RETRY } else { retry })
            }
        };
        if !tell(Err(cause)) || woken.recv_timeout(delay) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
        retry = (retry * 2).min(LONGEST_RETRY);
    }
}
