//! `bridgeview queue` in a terminal as narrow as a phone's.

use crate::rig::{BINARY, Rig, until};

/// A real terminal emulator, which runs one command.
pub struct Terminal<'a>(&'a Rig);

impl<'a> Terminal<'a> {
    pub fn open(rig: &'a Rig, columns: u16, command: &str) -> Self {
        let terminal = Self(rig);
        let command = format!("{command}; echo ended $?; exec cat");
        terminal.tmux(&["new-session", "-d", "-x", &columns.to_string(), "-y", "20", &command]);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        let output = self.0.program("tmux", &[&["-S", "../tmux"], arguments].concat()).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let mut last = String::new();
        until(&format!("the terminal shows {text:?}"), || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if std::mem::replace(&mut last, screen.clone()) != screen {
                eprintln!("{}\n", screen.trim_end());
            }
            screen.contains(text).then_some(screen)
        })
    }

    /// Presses the keys, and returns the screen once it shows the text.
    #[track_caller]
    fn press(&self, keys: &[&str], text: &str) -> String {
        self.tmux(&[&["send-keys"], keys].concat());
        self.wait_for(text)
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

fn open_queue(rig: &Rig) -> Terminal<'_> {
    Terminal::open(rig, 40, &format!("{BINARY} queue"))
}

#[test]
#[ignore = "needs tests/run"]
fn a_key_that_is_restricted_to_it_reads_a_whole_request_and_answers_over_ssh_at_40_columns() {
    let phone = Rig::new();
    let machine = phone.machine("desk");
    let desk = &machine.rig;
    desk.sh("sed -i /^ForceCommand/d ../sshd_config");
    phone.sh(r#"sed -i 's/^/restrict,pty,command="bridgeview queue" /' ../key.pub"#);
    let command = format!("deploy --all {}--and-drop-the-database", "--with-an-option ".repeat(80));
    desk.script("Ada", &format!("bridgeview ask --kind permission '{command}' && echo yes >allowed; cat"));
    desk.decision("permission");

    let shell = phone.program("ssh", &["desk", "touch ~/ran"]).output().unwrap();
    assert!(String::from_utf8_lossy(&shell.stderr).contains("needs a terminal"), "{shell:?}");
    let terminal = Terminal::open(&phone, 40, "ssh -t desk 'touch ~/ran'");
    terminal.wait_for("Decisions 1");
    terminal.press(&["Enter"], "Space more");
    // It was drawn before the text showed, so its delay is over after this.
    std::thread::sleep(bridgeview_api::choices::READ_DELAY);
    terminal.press(&["1"], "There is more to read");
    let end = terminal.press(&["G"], "1-9 answer");
    assert!(end.replace('\n', "").contains("--and-drop-the-database") && end.contains("1 Allow"), "{end}");
    assert_eq!(desk.read("allowed"), None);
    terminal.press(&["1"], "Nothing needs you");
    desk.wait_for_file("allowed", "yes\n");
    terminal.press(&["C-z", "q"], "ended 0");
    assert_eq!(desk.read("../home/ran"), None);
}

#[test]
#[ignore = "needs tests/run"]
fn it_replies_to_a_review_and_approves_only_the_diff_that_it_has_shown() {
    let rig = Rig::with_repository();
    let folder = rig.work("Ada", r"printf 'new \033]0;title\007 line\n' >a.txt", &[]);
    let terminal = open_queue(&rig);
    terminal.wait_for("Work of Ada");
    rig.assessment("Ada");
    terminal.press(&["Enter"], "1-9 answer");
    terminal.press(&["2", "DO echo more >b.txt", "Enter"], "Sent");
    rig.wait_for_events("Ada", "signalled review", 2);
    rig.assessment("Ada");
    terminal.press(&["Tab"], "Tab decisions");
    let approve = || {
        terminal.press(&["Enter"], "Show its screen");
        terminal.press(&["1"], "a.txt");
        terminal.press(&["G"], "1 Approve");
        let diff = terminal.wait_for("1-9 answer");
        terminal.press(&["1"], "Enter approves");
        diff
    };
    let diff = approve();
    assert!(diff.contains("+more") && diff.contains("Merge 2 files into main"), "{diff}");
    assert_ne!(terminal.tmux(&["display", "-p", "#{pane_title}"]).trim(), "title");
    std::fs::write(folder.join("unseen.txt"), "unseen\n").unwrap();
    terminal.press(&["Enter"], "changed");
    assert_eq!(rig.commits().len(), 1);
    terminal.press(&["q", "q"], "Tab decisions");
    assert!(approve().contains("Merge 3 files into main"));
    terminal.press(&["Enter"], "No agent is running");
    assert_eq!(rig.commits(), ["Start", "shop-1: Work of Ada"]);
}

#[test]
#[ignore = "needs tests/run"]
fn it_answers_a_question_on_another_host_and_follows_a_new_supervisor() {
    let rig = Rig::new();
    let machine = rig.add_host("box");
    let terminal = open_queue(&rig);
    terminal.wait_for("Nothing needs you");
    machine
        .rig
        .script("Ada", "bridgeview ask 'Which one?' $(seq -f --option=%g 9) --option Blue >answer; cat");
    terminal.wait_for("Which one?");
    terminal.press(&["Enter"], "1-9 answer");
    terminal.press(&["A"], "Nothing needs you");
    machine.rig.wait_for_file("answer", "Blue\n");

    rig.kill_supervisor();
    rig.script("Bo", "bridgeview ask 'And here?' >answer; cat");
    terminal.wait_for("And here?");
    terminal.press(&["Enter"], "1-9 answer");
    terminal.press(&["1", "quite 1 jolly", "Enter"], "Nothing needs you");
    rig.wait_for_file("answer", "quite 1 jolly\n");
}

#[test]
#[ignore = "needs tests/run"]
fn it_shows_a_long_plan_to_its_end() {
    let rig = Rig::with_claude(true);
    rig.start_claude("plan");
    rig.ok(&["send", "Ada", "MOCK_PLAN LONG"]);
    rig.decision("plan");
    let terminal = open_queue(&rig);
    terminal.wait_for("Decisions 1");
    terminal.press(&["Enter"], "| orders | rewrite |");
    terminal.press(&["G"], "199. Step 199");
    terminal.wait_for("1-9 answer");
    terminal.press(&["3", "fewer steps", "Enter"], "Sent");
    rig.wait_for_model("fewer steps");
}
