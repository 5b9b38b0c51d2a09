//! A hundred live agents, ten thousand tasks and a million events, beside a tenth of each.

use std::time::Instant;

use bridgeview_terminal::Connection;
use bridgeview_terminal::protocol::{FromHolder, ToHolder};
use bridgeview_terminal::screen::Size;
use serde_json::{Value, json};

use crate::rig::display::Display;
use crate::rig::{Guarded, Rig, until};
use crate::{backlog, child, millis_since, quantile};

const ROUNDS: usize = 5;
/// Of ten agents, three are idle, four work, two ask and one is in review.
pub const AGENT: &str = r#"seq -f 'Line %g of what it has done so far' 100
case $0 in
    [012]) bridgeview signal idle --note 'All tests pass' ;;
    [3456]) bridgeview signal working --note 'Running the tests' ;;
    [78]) bridgeview ask --kind permission "make part-$$" ;;
    9) seq 200 >new.txt; bridgeview signal review --note 'Did it' ;;
esac
exec cat"#;

struct Fleet {
    rig: Rig,
    agents: Vec<Value>,
    _display: Display,
}

impl Fleet {
    fn new(count: usize) -> Self {
        let mut rig = Rig::with_repository();
        let _display = Display::start(&mut rig);
        backlog::write_tasks(&rig, count * 100);
        rig.ok(&["task", "import", "../tasks.jsonl"]);
        let start = |number: usize| {
            let (role, script) = (
                (number % 10).to_string(),
                format!("bridgeview claim big-{} >/dev/null; {AGENT}", number * 10),
            );
            rig.list(&["spawn", "exec", "--worktree", "--", "sh", "-c", &script, &role]).remove(0)
        };
        let agents = Vec::from_iter((0..count).map(start));
        until("all have settled in", || (rig.list(&["decisions"]).len() == count * 3 / 10).then_some(()));
        agents.iter().skip(9).step_by(10).for_each(|agent| _ = rig.assessment(agent["id"].as_str().unwrap()));
        rig.ok(&["shutdown"]);
        let fill = "WITH RECURSIVE n (n) AS (SELECT count(*) FROM events UNION ALL SELECT n + 1 FROM n WHERE n + 1 < ?1 * 10000)
            INSERT INTO events (at, kind, detail, source, agent, stage, spool_file)
            SELECT '2026-01-01T00:00:00.000Z', 'PreToolUse', 'Bash: cargo test ' || n, 'hook', id, 'working',
                printf('%019d-12345-1767225600.json', n)
            FROM n JOIN agents ON position = n % ?1";
        let database = rusqlite::Connection::open(rig.state.join("bridgeview.db")).unwrap();
        database.execute(fill, [count as u32]).unwrap();
        assert_eq!(
            database.query_row("SELECT count(*) FROM events", [], |row| row.get(0)),
            Ok(count as u32 * 10_000)
        );
        drop(database);
        Self { rig, agents, _display }
    }

    fn show_grid(&self) {
        let layout = json!({ "view": "Grid", "selected": self.agents[0]["id"] });
        std::fs::write(self.rig.state.join("layout.json"), layout.to_string()).unwrap();
    }

    /// Until the real window has laid a pane out, which takes the snapshot.
    fn first_frame(&self, is_cold: bool) -> f64 {
        self.show_grid();
        self.rig.ok(&[if is_cold { "shutdown" } else { "status" }]);
        let size = Size::new(33, 11);
        let wait_until = |pane: &mut Connection, has_size: bool| {
            while !matches!(pane.receive().unwrap(), FromHolder::Frame(frame) if (frame.head.size == size) == has_size)
            {
            }
        };
        wait_until(&mut child::watch(&self.rig, &self.agents[0], size), true);
        // This one leaves the size to the window.
        let mut pane = child::connect(&self.rig, &self.agents[0]);
        pane.send(&ToHolder::Watch).unwrap();
        let start = Instant::now();
        let _window = Guarded(self.rig.command(&[]).spawn().unwrap());
        wait_until(&mut pane, false);
        millis_since(start)
    }

    fn list(&self) -> f64 {
        let time = |_| {
            let start = Instant::now();
            self.rig.ok(&["agents", "--json"]);
            millis_since(start)
        };
        quantile(&Vec::from_iter((0..20).map(time)), 0.5)
    }
}

pub fn run() {
    let fleets = [10, 100].map(Fleet::new);
    let compare = |what: &str, measure: &dyn Fn(&Fleet) -> f64| {
        let (small, large): (Vec<_>, Vec<_>) =
            (0..ROUNDS).map(|_| (measure(&fleets[0]), measure(&fleets[1]))).unzip();
        let (small, large) = (quantile(&small, 0.5), quantile(&large, 0.5));
        println!("{what}: {small:.2} ms at a tenth, {large:.2} ms in full, {:.2} times", large / small);
    };
    compare("first frame, with no supervisor running", &|fleet| fleet.first_frame(true));
    compare("first frame", &|fleet| fleet.first_frame(false));
    compare("agents --json", &Fleet::list);
}
