//! A scratch home and project for the real binary, which leaves no process behind.

pub mod claude;
pub mod desktop;
pub mod display;
pub mod github;
pub mod host;
pub mod outside;
pub mod providers;
pub mod repository;
pub mod sessions;

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use bridgeview_api::launching::Origin;
use bridgeview_api::{Client, Endpoint, Home, Request};
use bridgeview_terminal::Pane;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_bridgeview");
/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(90);
const SHORTEST_PAUSE: Duration = Duration::from_millis(30);
/// Most checks start the binary, which is costly in a debug build, so long waits back off there.
/// The benchmark is an optimised build and times some waits, so it does not back off.
const LONGEST_PAUSE: Duration =
    if cfg!(debug_assertions) { Duration::from_millis(250) } else { SHORTEST_PAUSE };

#[track_caller]
pub fn until<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < TIMEOUT, "timed out waiting until {what}");
        std::thread::sleep((start.elapsed() / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}

pub fn signal(pid: &Value, signal: Signal) {
    kill_process(Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(), signal).unwrap();
}

/// A zombie that nobody has reaped is not running.
pub fn is_running(pid: &Value) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

/// A child that ends with the test.
pub struct Guarded(pub Child);

impl Drop for Guarded {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Rig {
    pub root: PathBuf,
    pub project: PathBuf,
    pub state: PathBuf,
    pub environment: BTreeMap<String, String>,
    pub helpers: Vec<Guarded>,
    /// What each program is run by.
    wrapper: Vec<String>,
    _scratch: TempDir,
}

impl Rig {
    /// For a test that speaks to the supervisor itself. A command must have started it.
    pub fn endpoint(&self) -> Endpoint {
        Endpoint::local(&Home::at(self.state.clone()), Origin::Shell)
    }

    /// Sends a request that only the window makes.
    pub fn request<R: Request>(&self, request: R) -> anyhow::Result<R::Reply> {
        let environment =
            Vec::from_iter(self.environment.iter().map(|(name, value)| (name.into(), value.into())));
        Client::existing(&self.endpoint().home).unwrap().request_with(request, environment.into())
    }

    pub fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        // Longer than a socket's path may be, and in need of quoting.
        let state = root.join(format!("it's $state {}", "x".repeat(100)));
        let mut rig = Self {
            project: root.join("shop"),
            state,
            environment: BTreeMap::new(),
            helpers: Vec::new(),
            wrapper: Vec::new(),
            root,
            _scratch: scratch,
        };
        for (name, folder) in [("HOME", "home"), ("TMPDIR", "tmp"), ("PATH", "bin")] {
            std::fs::create_dir(rig.root.join(folder)).unwrap();
            rig.set(name, rig.root.join(folder).display());
        }
        for folder in [&rig.project, &rig.state] {
            std::fs::create_dir(folder).unwrap();
        }
        rig.link_binary();
        rig.set("PATH", format!("{}:/usr/bin:/bin", rig.environment["PATH"]));
        rig.set("BRIDGEVIEW_HOME", rig.state.clone().display());
        rig.set("SHELL", "/bin/sh");
        rig.set("LANG", "C.UTF-8");
        // Or notifications would find the user's own desktop.
        rig.set("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}/bus", rig.root.display()));
        rig
    }

    /// Spares each test the copy of a debug build that its first command would write into the home.
    fn link_binary(&self) {
        let file = std::fs::metadata(BINARY).unwrap();
        let build = format!("bin/{}-{}-{}", env!("CARGO_PKG_VERSION"), file.mtime(), file.size());
        let folder = self.state.join(build);
        std::fs::create_dir_all(&folder).unwrap();
        // On another file system this fails, and the copy is made.
        let _ = std::fs::hard_link(BINARY, folder.join("bridgeview"));
    }

    /// Undoes `link_binary`, for a test that needs a home in which Bridgeview has never run.
    pub fn unlink_binary(&self) {
        std::fs::remove_dir_all(self.state.join("bin")).unwrap();
    }

    /// From now on programs run as root of a namespace with mounts and limits of its own.
    pub fn enter_namespace(&mut self) {
        let mut keeper =
            self.program("unshare", &["--map-root-user", "--mount", "sh", "-c", "echo; exec cat"]);
        let mut keeper = Guarded(keeper.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        keeper.0.stdout.as_mut().unwrap().read_exact(&mut [0]).expect("no namespace can be made");
        let (pid, folder) = (keeper.0.id().to_string(), self.project.to_str().unwrap());
        self.wrapper = ["nsenter", "-t", &pid, "-U", "-m", "--preserve-credentials", "env", "-C", folder]
            .map(Into::into)
            .into();
        self.helpers.push(keeper);
    }

    #[track_caller]
    pub fn wait_for_problem(&self, text: &str) {
        until(&format!("the status says {text:?}"), || self.ok(&["status"]).contains(text).then_some(()));
    }

    /// As its agent would have, with a name that sorts by `number`.
    pub fn spool_signal(&self, agent: &Value, number: usize) {
        let body = json!({ "signal": { "stage": "working", "note": number.to_string() } });
        let record = json!({ "version": 1, "agent": agent["id"], "launch": 1, "at": jiff::Timestamp::now(), "body": body });
        let draft = self.state.join("spool/.draft");
        std::fs::write(&draft, record.to_string()).unwrap();
        std::fs::rename(&draft, draft.with_file_name(format!("{number:019}.json"))).unwrap();
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.environment.insert(name.into(), value.to_string());
    }

    pub fn put_on_path(&self, name: &str, program: &Path) {
        std::os::unix::fs::symlink(program, self.root.join("bin").join(name)).unwrap();
    }

    /// The scratch PATH may lack the Python that the tests were given.
    pub fn add_python(&self) {
        let python = Command::new("python3")
            .args(["-c", "import sys; print(sys.executable, end='')"])
            .output()
            .unwrap();
        self.put_on_path("python3", Path::new(std::str::from_utf8(&python.stdout).unwrap()));
    }

    pub fn script_on_path(&self, name: &str, script: &str) {
        self.script_file(&format!("../bin/{name}"), script);
    }

    /// Writes an executable shell script at this path from the project.
    pub fn script_file(&self, path: &str, script: &str) {
        let write = r#"mkdir -p "${1%/*}" && printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1""#;
        // By another process: one forked from ours would hold the file open, and so busy.
        assert!(self.program("sh", &["-c", write, "sh", path, script]).status().unwrap().success());
    }

    pub fn program(&self, program: &str, arguments: &[&str]) -> Command {
        let mut words = self.wrapper.iter().map(String::as_str).chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .args(arguments)
            .env_clear()
            .envs(&self.environment)
            .current_dir(&self.project)
            .stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.program(BINARY, arguments)
    }

    /// A command that hangs fails its test, and does not hold up the others.
    pub fn finish(&self, arguments: &[&str]) -> Output {
        let child = self.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (pid, (_running, ended)) = (child.id(), std::sync::mpsc::channel::<()>());
        std::thread::spawn(move || {
            if ended.recv_timeout(Duration::from_secs(120)) == Err(std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                signal(&pid.into(), Signal::KILL);
            }
        });
        child.wait_with_output().unwrap()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let Output { status, stdout, stderr } = self.finish(arguments);
        assert!(status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[&["--json"], arguments].concat())).unwrap()
    }

    #[track_caller]
    pub fn list(&self, arguments: &[&str]) -> Vec<Value> {
        self.json(arguments).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn fails(&self, arguments: &[&str], cause: &str) {
        let Output { status, stdout, stderr } = self.finish(arguments);
        let stderr = String::from_utf8_lossy(&stderr);
        assert_eq!((status.code(), stdout.len()), (Some(1), 0), "{arguments:?}: {stderr}");
        assert!(stderr.contains(cause), "{arguments:?}: {stderr}");
    }

    /// Starts a shell script as an agent of this name.
    #[track_caller]
    pub fn script(&self, name: &str, script: &str) -> Value {
        self.list(&["spawn", "exec", "--name", name, "--", "sh", "-c", script]).remove(0)
    }

    /// With the events behind its stage.
    #[track_caller]
    pub fn agent(&self, name: &str) -> Value {
        self.json(&["explain", name])
    }

    pub fn count_events(&self, name: &str, kind: &str) -> usize {
        self.list(&["events"]).iter().filter(|event| event["agent"] == name && event["kind"] == kind).count()
    }

    #[track_caller]
    pub fn wait(&self, name: &str, stage: &str) -> Value {
        self.json(&["wait", name, "--stage", stage, "--timeout", &TIMEOUT.as_secs().to_string()])
    }

    #[track_caller]
    pub fn wait_for_field(&self, name: &str, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        until(&format!("{name}'s {field} is {value}"), || {
            Some(self.agent(name)).filter(|agent| agent[field] == value)
        })
    }

    #[track_caller]
    pub fn wait_for_events(&self, name: &str, kind: &str, count: usize) {
        until(&format!("{kind} is logged {count} times"), || {
            (self.count_events(name, kind) == count).then_some(())
        });
    }

    /// Types a line into a pane.
    pub fn enter(&self, name: &str, line: &str) {
        self.ok(&["keys", name, "--text", line]);
        self.ok(&["keys", name, "Enter"]);
    }

    #[track_caller]
    pub fn wait_for_text(&self, name: &str, text: &str) -> String {
        until(&format!("{name} shows {text:?}"), || {
            Some(self.ok(&["screen", name, "--history"])).filter(|screen| screen.contains(text))
        })
    }

    /// The first of this kind in the queue, with its id as text.
    #[track_caller]
    pub fn decision(&self, kind: &str) -> (String, Value) {
        let decision = until(&format!("a {kind} is queued"), || {
            self.list(&["decisions"]).into_iter().find(|decision| decision["kind"] == kind)
        });
        (decision["id"].to_string(), decision)
    }

    #[track_caller]
    pub fn wait_for_reason(&self, name: &str, reason: &str) {
        until(&format!("a prompt waits because {reason}"), || {
            self.agent(name)["prompts"][0]["reason"].as_str()?.contains(reason).then_some(())
        });
    }

    pub fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.project.join(file)).ok()
    }

    #[track_caller]
    pub fn wait_for_file(&self, file: &str, contents: &str) {
        let mut last = None;
        until(&format!("{file} holds {contents:?}"), || {
            let now = self.read(file);
            if now != last {
                eprintln!("{file}: {now:?}");
                last = now;
            }
            (last.as_deref() == Some(contents)).then_some(())
        });
    }

    pub fn configure(&self, text: &str) {
        std::fs::write(self.state.join("config.toml"), text).unwrap();
    }

    pub fn kill_supervisor(&self) {
        let pid = &self.json(&["status"])["supervisor_pid"];
        signal(pid, Signal::KILL);
        until("the supervisor is dead", || (!is_running(pid)).then_some(()));
    }

    /// The pane of its first launch.
    pub fn pane(&self, agent: &Value) -> Pane {
        Home::at(self.state.clone()).pane(&agent["id"].as_str().unwrap().into(), 1)
    }

    pub fn spooled(&self) -> Vec<PathBuf> {
        let paths = std::fs::read_dir(self.state.join("spool")).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.')).collect()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let output = |arguments: &[&str]| {
            self.command(arguments).current_dir("/").output().map(|output| output.stdout).unwrap_or_default()
        };
        if std::thread::panicking() {
            let agents: Vec<Value> =
                serde_json::from_slice(&output(&["agents", "--all", "--json"])).unwrap_or_default();
            for (agent, command) in agents.iter().flat_map(|agent| [(agent, "explain"), (agent, "screen")]) {
                eprintln!(
                    "{}",
                    String::from_utf8_lossy(&output(&[command, agent["id"].as_str().unwrap_or_default()]))
                );
            }
        }
        output(&["shutdown", "--agents"]);
    }
}
