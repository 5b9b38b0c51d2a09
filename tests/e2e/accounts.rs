//! The account, the CLI home and the environment that a launch gets.

use crate::rig::display::{Display, Window};
use crate::rig::{BINARY, Rig, until};

/// A `claude` that reports its home, its credentials and its wrapper's mark.
const CLAUDE: &str = r#"case $* in *--session-id*) ;; *) exit ;; esac
report "${CLAUDE_CONFIG_DIR#"$HOME"/}|$ANTHROPIC_API_KEY|$CLAUDE_CODE_OAUTH_TOKEN|$TEAM"; exec cat"#;
const WORK_PRESET: &str = r#"[[presets]]
label = 'Work'
kind = 'claude'
command = 'wrapper "the team"'
env = { CLAUDE_CONFIG_DIR = '~/work-home', ANTHROPIC_API_KEY = 'dummy-work', CLAUDE_CODE_OAUTH_TOKEN = '' }"#;

/// With `report TEXT` on the PATH, which leaves the text for `reported`.
fn with_stubs() -> Rig {
    let rig = Rig::new();
    rig.put_on_path("bridgeview", BINARY.as_ref());
    rig.script_on_path("report", r#"printf %s "$1" >"$HOME/draft"; mv "$HOME/draft" "$HOME/report""#);
    rig.script_on_path("claude", CLAUDE);
    rig.script_on_path("wrapper", r#"export TEAM="$1"; shift; exec claude "$@""#);
    rig
}

#[track_caller]
fn reported(rig: &Rig) -> String {
    let report = until("the program has reported", || rig.read("../home/report"));
    std::fs::remove_file(rig.root.join("home/report")).unwrap();
    report
}

/// Runs a command line that launches Ada, stops her, and returns what she reported.
#[track_caller]
fn launch(rig: &Rig, line: &str) -> String {
    rig.sh(line);
    let report = reported(rig);
    rig.ok(&["stop", "Ada"]);
    report
}

#[test]
#[ignore = "needs tests/run"]
fn claude_code_resumes_its_session_in_the_home_that_it_was_launched_with() {
    let mut rig = Rig::with_claude(true);
    rig.sh("mkdir ~/work-home; cp ~/.claude.json ~/work-home");
    rig.set("CLAUDE_CONFIG_DIR", rig.root.join("home/work-home").display());
    rig.start_claude("manual");
    rig.ok(&["send", "Ada", "remember the heron", "--wait"]);
    until("it has replied", || rig.agent("Ada")["last_message"].is_string().then_some(()));
    let session = rig.wait("Ada", "idle")["session_id"].clone();
    rig.ok(&["stop", "Ada"]);

    rig.environment.remove("CLAUDE_CONFIG_DIR");
    rig.ok(&["resume", "Ada"]);
    assert_eq!(rig.wait("Ada", "idle")["session_id"], session);
    rig.ok(&["send", "Ada", "which bird was it", "--wait"]);
    rig.wait_for_model("which bird was it");
    rig.wait_for_model("remember the heron");
    assert_eq!(rig.said("Ada")[0], "user: remember the heron");
    assert!(!rig.root.join("home/.claude/projects").exists());
}

#[test]
#[ignore = "needs tests/run"]
fn a_session_in_a_presets_home_is_in_the_history_and_resumes_with_that_preset() {
    let rig = Rig::with_claude(true);
    rig.sh("mkdir ~/work-home; cp ~/.claude.json ~/work-home");
    rig.sh("CLAUDE_CONFIG_DIR=~/work-home claude -p 'remember the heron' </dev/null");
    rig.configure("[[presets]]\nlabel = 'Work'\nenv.CLAUDE_CONFIG_DIR = '~/work-home'");
    rig.fails(&["spawn", "Wrk"], r#"the presets ["Work"]"#);
    let found = rig.list(&["history", "heron"]);
    let agent = rig.json(&["resume", "--session", found[0]["id"].as_str().unwrap(), "--name", "Ada"]);
    assert_eq!(agent["preset"], "Work");
    rig.wait_for_text("Ada", "remember the heron");
}

#[test]
fn a_resume_keeps_the_cli_home_of_the_launch_whatever_its_own_shell_has() {
    for (at_launch, expected) in [("CLAUDE_CONFIG_DIR=$HOME/work-home", "work-home|||"), ("", "|||")] {
        let rig = with_stubs();
        assert_eq!(launch(&rig, &format!("{at_launch} bridgeview spawn claude --name Ada")), expected);
        rig.kill_supervisor();
        for line in [
            "bridgeview resume Ada",
            "CLAUDE_CONFIG_DIR=$HOME/other bridgeview resume Ada",
            "CLAUDE_CONFIG_DIR=$HOME/other bridgeview resume Ada --force",
        ] {
            assert_eq!(launch(&rig, line), expected, "{line}");
        }
    }
}

#[test]
fn a_resume_under_another_account_is_refused_and_names_the_variable_unless_it_is_forced() {
    for variable in ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"] {
        let mut rig = with_stubs();
        rig.set(variable, "dummy-first");
        let first = launch(&rig, "bridgeview spawn claude --name Ada");
        assert!(first.contains("dummy-first"), "{first}");

        rig.environment.remove(variable);
        rig.fails(&["resume", "Ada"], &format!("{variable}, which is not set here"));
        rig.write_in_home(".profile", &format!("export {variable}=dummy-first"));
        assert_eq!(launch(&rig, "bridgeview resume Ada"), first, "the login shell has it");

        rig.set(variable, "dummy-second");
        rig.fails(&["resume", "Ada"], &format!("{variable}, which has another value"));
        assert_eq!(rig.agent("Ada")["launch"], 2);
        for line in ["bridgeview resume Ada --force", "bridgeview resume Ada"] {
            assert_eq!(launch(&rig, line), first.replace("first", "second"), "{line}");
        }
    }
}

#[test]
fn the_path_of_a_cli_home_is_stored_and_no_secret_is() {
    let mut rig = with_stubs();
    let files_with = |rig: &Rig, text: &str| {
        rig.sh(&format!(
            r#"cd "$BRIDGEVIEW_HOME"; find . -path ./bin -prune -o -type f ! -name config.toml -exec grep -lF {text} {{}} + || true"#
        ))
    };
    rig.configure(WORK_PRESET);
    for variable in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "DATABASE_PASSWORD"] {
        rig.set(variable, "dummy-secret");
    }
    rig.set("ANTHROPIC_BASE_URL", "http://me:dummy-secret@127.0.0.1:1");
    rig.set("CLAUDE_CONFIG_DIR", rig.root.join("home/own-home").display());
    for (kind, name, home) in [("claude", "Ada", "own-home"), ("work", "Bo", "work-home")] {
        for command in [["spawn", kind, "--name", name].as_slice(), &["resume", name]] {
            rig.ok(command);
            reported(&rig);
            assert_eq!(files_with(&rig, "dummy-"), "", "while {name} runs");
            rig.ok(&["stop", name]);
        }
        assert!(files_with(&rig, home).contains("bridgeview.db"), "{home}");
    }
    rig.ok(&["shutdown"]);
    assert_eq!(files_with(&rig, "dummy-"), "");
}

#[test]
fn a_presets_variables_and_command_apply_at_launch_on_resume_and_to_a_fresh_agent_like_it() {
    let mut rig = with_stubs();
    rig.configure(WORK_PRESET);
    rig.set("ANTHROPIC_API_KEY", "dummy-own");
    rig.set("CLAUDE_CODE_OAUTH_TOKEN", "dummy-token");
    let expected = "work-home|dummy-work||the team";
    for line in ["bridgeview spawn work --name Ada", "ANTHROPIC_API_KEY=dummy-other bridgeview resume Ada"] {
        assert_eq!(launch(&rig, line), expected, "{line}");
    }
    rig.ok(&["task", "add", "Schema"]);
    let fresh = rig.json(&["assign", "shop-1", "Ada"]);
    assert_eq!([&fresh["kind"], &fresh["preset"]], ["claude", "Work"]);
    assert_eq!(reported(&rig), expected);

    rig.configure("");
    rig.kill_supervisor();
    rig.fails(&["resume", "Ada"], "there is no preset \"Work\"");
    assert_eq!(launch(&rig, "bridgeview resume Ada --force"), "work-home|dummy-own|dummy-token|");
}

#[test]
fn a_preset_that_cannot_be_launched_or_found_again_is_refused_with_its_cause() {
    let rig = with_stubs();
    for (fields, cause) in [
        ("env.TEAM = 'a'", "line 1: a preset with `env` or `command` needs a label"),
        ("label = 'Claude'\ncommand = 'wrapper a'", "that no other preset or kind has"),
        ("label = 'Work'\nenv.TEAM = 'a'\n[[presets]]\nlabel = 'work'", "that no other preset or kind has"),
        ("label = 'Work'\nenv.'A=B' = 'a'", "cannot be the name of a variable"),
        ("label = 'Work'\nkind = 'shell'\ncommand = 'wrapper a'", "which shell is not"),
        ("label = 'Work'\ncommand = 'wrapper \"a'", "a quote is not closed"),
        ("label = 'Work'\ncommand = 'no-such-program'", "check the `command` of its preset"),
    ] {
        rig.configure(&format!("[[presets]]\n{fields}"));
        rig.fails(&["spawn", "work"], cause);
    }
    assert!(rig.list(&["agents", "--all"]).is_empty());
}

/// Makes this the user's shell, with the lines for its syntax as its start-up file.
fn use_shell(rig: &mut Rig, shell: &str, posix: &str, fish: &str) {
    rig.set("SHELL", shell);
    if shell == "fish" {
        rig.write_in_home(".config/fish/config.fish", fish);
        // Or its first prompt would start a daemon that reads every manual page.
        rig.sh("mkdir -p ~/.local/share/fish/generated_completions ~/.cache/fish/generated_completions");
    } else {
        rig.write_in_home(&format!(".{shell}rc"), posix);
    }
}

#[test]
#[ignore = "needs tests/run"]
fn doctor_reports_a_function_or_an_alias_that_a_launch_would_bypass() {
    // An alias of fish is a function.
    for (shell, alias) in [("bash", "an alias"), ("zsh", "an alias"), ("fish", "a function")] {
        let mut rig = Rig::new();
        for program in ["claude", "codex", "opencode"] {
            rig.script_on_path(program, "echo 1.0.0");
        }
        use_shell(
            &mut rig,
            shell,
            "claude() { command claude --verbose \"$@\"; }\nalias codex='codex --search'\n",
            "function claude; command claude --verbose $argv; end\nalias codex='codex --search'\n",
        );
        let report = rig.json(&["doctor"]);
        let clis = report["providers"].as_array().unwrap();
        let problems = clis.iter().flat_map(|cli| cli["problems"].as_array().unwrap());
        let wrappers = problems.filter_map(|problem| Some(problem.as_str()?.split_once(" in your shell")?.0));
        let mut wrappers = Vec::from_iter(wrappers);
        wrappers.sort();
        assert_eq!(wrappers, ["`claude` is a function", format!("`codex` is {alias}").as_str()], "{shell}");
    }
}

/// The shell puts `~/shims` before the system's folders, and direnv puts the `tools` of `shop` and of
/// `blog` before that. `probe` reports whose `logname` comes first, and whose variables are loaded.
fn with_direnv(shell: &str) -> Rig {
    let mut rig = with_stubs();
    use_shell(
        &mut rig,
        shell,
        &format!("PATH=$HOME/shims:$PATH\neval \"$(direnv hook {shell})\"\n"),
        "set -x PATH $HOME/shims $PATH\ndirenv hook fish | source\n",
    );
    rig.script_on_path("probe", r#"report "$(logname) ${DATABASE-none}""#);
    rig.script_file("../home/shims/logname", "echo shims");
    for project in ["shop", "blog"] {
        rig.script_file(&format!("../{project}/tools/logname"), &format!("echo {project}"));
        let envrc = format!("PATH_add tools\nexport DATABASE={project}\n");
        std::fs::write(rig.root.join(project).join(".envrc"), envrc).unwrap();
        rig.sh(&format!("direnv allow ../{project}"));
    }
    rig.sh("mkdir ../plain");
    rig
}

/// The start of a command line, as it is run by a shell that is in this project.
fn from_project(project: &str) -> String {
    format!("cd ../{project}; PATH=$HOME/shims:$PATH; direnv exec . bridgeview")
}

#[test]
#[ignore = "needs tests/run"]
fn an_agent_gets_its_own_projects_environment_over_ssh_and_from_another_project() {
    let over_ssh = "SSH_CONNECTION='127.0.0.1 1 127.0.0.1 2' bridgeview";
    for shell in ["bash", "zsh", "fish"] {
        let rig = with_direnv(shell);
        for caller in [over_ssh.to_owned(), from_project("shop")] {
            for (project, expected) in [("shop", "shop shop"), ("blog", "blog blog"), ("plain", "shims none")]
            {
                let line = format!("{caller} -C ../{project} spawn exec -- probe");
                rig.sh(&line);
                assert_eq!(reported(&rig), expected, "{shell}: {line}");
            }
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn no_variable_is_lost_in_a_shell_that_exports_its_last_argument() {
    for shell in ["sh", "bash", "zsh", "fish"] {
        let mut rig = with_stubs();
        use_shell(&mut rig, shell, "", "");
        // Each shell lists its variables in an order of its own, so some of these come before `_`.
        ('A'..='Z').for_each(|letter| rig.set(&format!("KEPT_{letter}"), "1"));
        rig.script_on_path("probe", "report $(env | grep -c ^KEPT_)");
        rig.sh("env _=/bin/true SSH_CONNECTION='127.0.0.1 1 127.0.0.1 2' bridgeview spawn exec -- probe");
        assert_eq!(reported(&rig), "26", "{shell}");
    }
}

#[test]
fn a_key_that_the_user_has_unset_does_not_come_back_in_another_folder() {
    let mut rig = with_stubs();
    use_shell(&mut rig, "bash", "export ANTHROPIC_API_KEY=dummy-own\n", "");
    rig.sh("mkdir ../blog; env -u ANTHROPIC_API_KEY bridgeview -C ../blog spawn exec -- sh -c 'report ${ANTHROPIC_API_KEY-unset}'");
    assert_eq!(reported(&rig), "unset");
}

#[test]
#[ignore = "needs tests/run"]
fn a_resume_gets_its_projects_environment_from_wherever_it_is_asked_for() {
    for shell in ["bash", "zsh", "fish"] {
        let rig = with_direnv(shell);
        for line in [
            format!("{} spawn exec --name Ada -- sh -c 'probe; exec cat'", from_project("shop")),
            format!("{} resume Ada", from_project("blog")),
            "cd /; bridgeview resume Ada".into(),
            "bridgeview resume Ada".into(),
        ] {
            assert_eq!(launch(&rig, &line), "shop shop", "{shell}: {line}");
        }
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_window_with_no_terminal_gives_an_agent_the_shells_path_order_and_its_projects_variables() {
    let mut rig = with_direnv("bash");
    let _display = Display::start(&mut rig);
    rig.sh("rm tools/logname");
    rig.configure("[agent]\nkind = 'probe'\n[providers.probe]\ncommand = 'probe'");
    let window = Window::open(&rig);
    window.keys("n Return");
    assert_eq!(reported(&rig), "shims shop");
}
