//! Each machine has one thread for its updates and one for its quick commands, which keep their order. Each
//! slow command gets its own thread, so that it cannot delay an answer to a decision.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bridgeview_api::launching::Origin;
use bridgeview_api::remote::Remote;
use bridgeview_api::{Command, Endpoint, Home, Update, Watch, WatchCloser, notification};
use bridgeview_store::Host;

use super::{Event, EventSender, Job, attachments, requests};

/// How long to wait for a lost connection to return and report a command's outcome.
const OUTCOME_TIMEOUT: Duration = Duration::from_secs(3600);
/// A command for a host is dropped after this long in the queue, because the user may no longer want it.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long pending commands get when the window closes. A launch may first have to run the user's shell.
const EXIT_TIMEOUT: Duration = Duration::from_secs(15);

/// A guard that is held while a command that changes something is in flight.
type InFlight = Sender<()>;

struct Machine {
    endpoint: Endpoint,
    retry_now: Sender<()>,
    watch: WatchCloser,
    commands: Sender<(Command, Instant, InFlight)>,
}

impl Machine {
    fn start(endpoint: Endpoint, events: &EventSender) -> Self {
        let watch = Watch::new(&endpoint, None).with_tasks();
        let closer = watch.closer();
        let (retry_now, retries) = channel();
        let host = endpoint.host_name().map(str::to_owned);
        let updates = events.clone();
        std::thread::spawn(move || follow(watch, host, &updates, &retries));

        let (commands, queued) = channel::<(Command, Instant, InFlight)>();
        let own = endpoint.clone();
        let replies = events.clone();
        std::thread::spawn(move || {
            for (command, queued_at, _in_flight) in queued {
                replies.send(match own.host_name().filter(|_| queued_at.elapsed() > QUEUE_TIMEOUT) {
                    Some(host) => {
                        Event::Failed(Some(command), format!("not sent: {host} did not answer in time"))
                    }
                    None => requests::send(&own, command),
                });
            }
        });
        Self { endpoint, retry_now, watch: closer, commands }
    }
}

pub struct Machines {
    local: Machine,
    hosts: HashMap<String, Machine>,
    events: EventSender,
    in_flight: (InFlight, Receiver<()>),
}

impl Machines {
    pub fn new(home: &Home, events: EventSender) -> Self {
        let endpoint =
            Endpoint { outcome_timeout: OUTCOME_TIMEOUT, ..Endpoint::local(home, Origin::of_window()) };
        Self { local: Machine::start(endpoint, &events), hosts: HashMap::new(), events, in_flight: channel() }
    }

    pub fn start(&mut self, job: Job) {
        let local = self.local.endpoint.clone();
        match job {
            Job::Command(command) => self.send(command, requests::send, true),
            Job::Launch(command, launch) => {
                self.send(command, |endpoint, command| requests::launch(endpoint, command, launch), false)
            }
            Job::ResumeAll(agents) => {
                self.spawn(true, move |events| requests::resume_all(&local, &agents, events))
            }
            Job::Broadcast(hosts, command) => {
                self.spawn(false, move |events| _ = events.send(requests::broadcast(&local, hosts, command)))
            }
            Job::Follow(hosts) => self.follow(hosts),
            // The send fails only if the host's thread has ended with the window.
            Job::Reconnect(name) => _ = self.hosts.get(&name).map(|host| host.retry_now.send(())),
            Job::AddHost(host) => {
                self.spawn(false, move |events| _ = events.send(requests::add_host(&local, host)))
            }
            Job::InstallOn { host, is_new } => self.spawn(false, move |events| {
                events.send(match (Remote { home: local.home.clone(), host: host.clone() }).install() {
                    Ok(_) if is_new => requests::add_host(&local, host),
                    Ok(_) => Event::Installed(host.name),
                    Err(error) => Event::Failed(None, format!("{error:#}")),
                });
            }),
            // A failure is harmless, because the queue still shows the decision.
            Job::Notify(shown) => self.spawn(false, move |_| _ = notification::show(&shown)),
            Job::SaveLayout(layout) => self.events.report(layout.save(&local.home)),
            Job::SaveSetting(setting) => self.events.report(setting.save(local.home.config())),
            Job::Attach(project, attachment) => {
                let endpoint = self.machine_named(project.host()).map(|machine| machine.endpoint.clone());
                self.spawn(false, move |events| {
                    let send = || endpoint?.send(attachments::request(project, attachment)?.into());
                    events.send(send().map_or_else(
                        |error| Event::AttachmentFailed(format!("{error:#}")),
                        |replied| Event::Replied(replied.into()),
                    ));
                })
            }
            Job::Demo => self.spawn(false, |events| events.report(run_demo())),
        }
    }

    fn machine_named(&self, host: Option<&str>) -> Result<&Machine> {
        host.map_or(Ok(&self.local), |name| {
            self.hosts.get(name).with_context(|| format!("not sent: there is no host {name}"))
        })
    }

    fn send(
        &self,
        command: Command,
        send: impl FnOnce(&Endpoint, Command) -> Event + Send + 'static,
        may_queue: bool,
    ) {
        match command.host().and_then(|host| self.machine_named(host.as_deref())) {
            Ok(machine) if may_queue && command.kind().is_quick() => {
                // The send cannot fail, because the receiving thread runs until this sender is dropped.
                let _ = machine.commands.send((command, Instant::now(), self.in_flight.0.clone()));
            }
            Ok(machine) => {
                let endpoint = machine.endpoint.clone();
                self.spawn(command.kind().must_run_once(), move |events| {
                    _ = events.send(send(&endpoint, command))
                });
            }
            Err(error) => _ = self.events.send(Event::Failed(Some(command), format!("{error:#}"))),
        }
    }

    fn spawn(&self, delays_exit: bool, work: impl FnOnce(&EventSender) + Send + 'static) {
        let events = self.events.clone();
        let in_flight = delays_exit.then(|| self.in_flight.0.clone());
        std::thread::spawn(move || {
            work(&events);
            drop(in_flight);
        });
    }

    fn follow(&mut self, hosts: Vec<Host>) {
        let is_removed = |_: &String, known: &mut Machine| {
            !hosts.iter().any(|host| Some(host) == known.endpoint.host.as_ref())
        };
        for (_, Machine { retry_now, watch, .. }) in self.hosts.extract_if(is_removed) {
            drop(retry_now);
            watch.close();
        }
        for host in hosts {
            self.hosts
                .entry(host.name.clone())
                .or_insert_with(|| Machine::start(self.local.endpoint.on(&host), &self.events));
        }
    }

    pub fn finish(self) {
        drop(self.in_flight.0);
        // Nothing is sent on this channel, so the result is always a disconnect or a timeout.
        let _ = self.in_flight.1.recv_timeout(EXIT_TIMEOUT);
    }
}

/// Forwards a machine's updates, until `retries` has no sender.
fn follow(watch: Watch, host: Option<String>, events: &EventSender, retries: &Receiver<()>) {
    let send = |update: Result<Update, String>| {
        let event = match &host {
            Some(host) => Event::Remote(host.clone(), update),
            None => update.map_or_else(Event::Offline, Event::Update),
        };
        retries.try_recv() != Err(TryRecvError::Disconnected) && events.send(event)
    };
    watch.follow(retries, send);
}

fn run_demo() -> Result<()> {
    let status = std::process::Command::new(std::env::current_exe()?).arg("demo").status()?;
    ensure!(status.success(), "the demo failed ({status}); run `bridgeview demo` in a terminal to see why");
    Ok(())
}
