//! A private session bus, and the notifications that pass over it.

use std::fs::File;

use super::{Guarded, Rig, until};

impl Rig {
    pub fn add_desktop(&mut self) {
        let config = format!(
            r#"<busconfig><type>session</type><listen>{}</listen><policy context="default">
            <allow send_destination="*" eavesdrop="true"/><allow eavesdrop="true"/><allow own="*"/>
            </policy></busconfig>"#,
            self.environment["DBUS_SESSION_BUS_ADDRESS"]
        );
        std::fs::write(self.root.join("bus.conf"), config).unwrap();
        let bus = self.program("dbus-daemon", &["--nofork", "--config-file=../bus.conf"]).spawn();
        self.helpers.push(Guarded(bus.expect("dbus is not installed: run tests/run")));
        until("the bus listens", || self.root.join("bus").exists().then_some(()));
        let log = File::create(self.root.join("bus.log")).unwrap();
        let monitor = self.program("dbus-monitor", &["member=Notify"]).stdout(log).spawn().unwrap();
        self.helpers.push(Guarded(monitor));
        until("the bus is monitored", || self.read("../bus.log")?.contains("NameLost").then_some(()));
    }

    /// The arguments of each, as text.
    pub fn notifications_so_far(&self) -> Vec<String> {
        let log = self.read("../bus.log").unwrap();
        log.split("member=Notify")
            .skip(1)
            .filter(|call| call.contains(" int32 "))
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    pub fn notifications(&self, count: usize) -> Vec<String> {
        until(&format!("there are {count} notifications"), || {
            Some(self.notifications_so_far()).filter(|all| all.len() == count)
        })
    }
}
