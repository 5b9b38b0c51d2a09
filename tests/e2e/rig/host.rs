//! Another machine: a real sshd on loopback, with throw-away keys and a home of its own. The
//! connection passes through a wire that a test can stall and cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::{BINARY, Guarded, Rig};

#[derive(Default)]
pub struct Wire {
    /// New connections are dropped.
    pub is_down: AtomicBool,
    /// Towards the host, and from it: what is sent is lost.
    pub loses: [AtomicBool; 2],
    /// The way on which the next large message to the host starts the loss.
    pub loses_at_large_message: Mutex<Option<usize>>,
    pub bytes: [AtomicUsize; 2],
    pub logins: AtomicUsize,
    open: Mutex<Vec<(TcpStream, Guarded)>>,
}

impl Wire {
    pub fn cut(&self) {
        self.open.lock().unwrap().drain(..).for_each(|(stream, _)| drop(stream.shutdown(Shutdown::Both)));
        self.loses.iter().for_each(|loses| loses.store(false, SeqCst));
    }

    fn carry(
        self: Arc<Self>,
        way: usize,
        mut from: impl Read + Send + 'static,
        mut to: impl Write + Send + 'static,
        end: impl FnOnce() + Send + 'static,
    ) {
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 15];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                self.bytes[way].fetch_add(length, SeqCst);
                if let Some(lossy) =
                    self.loses_at_large_message.lock().unwrap().take_if(|_| way == 0 && length > 1000)
                {
                    self.loses[lossy].store(true, SeqCst);
                }
                if !self.loses[way].load(SeqCst) && to.write_all(&buffer[..length]).is_err() {
                    break;
                }
            }
            end();
        });
    }
}

pub struct Machine {
    pub rig: Rig,
    pub wire: Arc<Wire>,
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.wire.is_down.store(true, SeqCst);
        self.wire.cut();
    }
}

impl Rig {
    /// `ssh NAME` then reaches it. Its key is known, and it knows ours.
    pub fn machine(&self, name: &str) -> Machine {
        let (mut there, here) = (Rig::new(), self.root.display());
        // sshd's own file has no room for the usual odd name.
        there.state = there.root.join("state");
        there.set("BRIDGEVIEW_HOME", there.state.clone().display());
        there.put_on_path("bridgeview", BINARY.as_ref());
        there.sh("ssh-keygen -qt ed25519 -N '' -f ../key");
        self.sh("[ -e ../key ] || ssh-keygen -qt ed25519 -N '' -f ../key");
        let variables =
            Vec::from_iter(there.environment.iter().map(|(name, value)| format!("\"{name}={value}\"")))
                .join(" ");
        let root = there.root.display().to_string();
        let settings = format!(
            "HostKey {root}/key\nAuthorizedKeysFile {here}/key.pub\nStrictModes no\nUsePAM no\nPasswordAuthentication no\n\
             KbdInteractiveAuthentication no\nPermitUserRC no\nMaxSessions 1\nSetEnv {variables}\nForceCommand cd && eval \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        std::fs::write(there.root.join("sshd_config"), settings).unwrap();

        let (listener, wire) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Wire>::default());
        let port = listener.local_addr().unwrap().port();
        self.sh(&format!(
            r#"printf 'Host {name}\nHostName 127.0.0.1\nPort {port}\nIdentityFile {here}/key\nIdentitiesOnly yes\nUserKnownHostsFile {here}/known\n' >>../ssh_config
            echo "[127.0.0.1]:{port} $(cat {root}/key.pub)" >>../known"#
        ));
        // ssh finds its own files by the account, whatever HOME says.
        self.script_on_path("ssh", &format!(r#"exec /usr/bin/ssh -F {here}/ssh_config "$@""#));
        let own = wire.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten().filter(|_| !own.is_down.load(SeqCst)) {
                let (ours, theirs) = UnixStream::pair().unwrap();
                let mut sshd = std::process::Command::new("/usr/sbin/sshd");
                sshd.args(["-iq", "-f", &format!("{root}/sshd_config")]).env_clear();
                let sshd = sshd
                    .stdin(OwnedFd::from(theirs.try_clone().unwrap()))
                    .stdout(OwnedFd::from(theirs))
                    .spawn()
                    .unwrap();
                client.set_nodelay(true).unwrap();
                let ([up, down, end], [inner, last]) = (
                    [(); 3].map(|()| client.try_clone().unwrap()),
                    [(); 2].map(|()| ours.try_clone().unwrap()),
                );
                own.logins.fetch_add(1, SeqCst);
                own.open.lock().unwrap().push((client, Guarded(sshd)));
                own.clone().carry(0, up, inner, move || drop(last.shutdown(Shutdown::Both)));
                own.clone().carry(1, ours, down, move || drop(end.shutdown(Shutdown::Both)));
            }
        });
        Machine { rig: there, wire }
    }

    pub fn add_host(&self, name: &str) -> Machine {
        let machine = self.machine(name);
        self.ok(&["host", "add", name, name]);
        machine
    }

    /// The arguments for a command in that machine's project.
    pub fn on<'a>(name: &'a str, machine: &'a Machine, arguments: &[&'a str]) -> Vec<&'a str> {
        [&["--host", name, "-C", machine.rig.project.to_str().unwrap()], arguments].concat()
    }
}
