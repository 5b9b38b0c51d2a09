//! Kinds of repository, and what a worktree gets in each.

use std::path::Path;

use serde_json::Value;

use crate::rig::Rig;
use crate::rig::repository::WORKER;

struct Kind {
    name: &'static str,
    /// Turns the project into one of this kind. It starts with `a.txt`, `app/x` and `lib/y`.
    make: &'static str,
    /// Where the user then works, from the test's root.
    checkout: &'static str,
    /// Holds in the agent's worktree, in the check's checkout and, after the merge, in the user's.
    holds: &'static str,
    /// The file to which the agent adds the line `work`.
    file: &'static str,
}

const KINDS: [Kind; 12] = [
    Kind {
        name: "plain",
        make: "git remote add origin nowhere; git config my.key set",
        checkout: "shop",
        holds: "git remote get-url origin && git config my.key",
        file: "a.txt",
    },
    Kind {
        name: "shallow",
        make: "git clone -q --depth 1 file://$PWD ../clone",
        checkout: "clone",
        holds: "git rev-parse --is-shallow-repository | grep true",
        file: "a.txt",
    },
    Kind {
        name: "partial and sparse",
        make: "git config uploadpack.allowFilter true; git clone -q --sparse --filter=blob:none file://$PWD ../clone; git -C ../clone sparse-checkout set app",
        checkout: "clone",
        holds: "test -e app/x -a ! -e lib/y && git rev-list --objects --missing=print HEAD | grep '^?'",
        file: "app/x",
    },
    Kind {
        name: "sparse index",
        make: "git sparse-checkout set --sparse-index app",
        checkout: "shop",
        holds: "test -e app/x -a ! -e lib/y",
        file: "app/x",
    },
    Kind {
        name: "LFS",
        make: "git lfs install >/dev/null; git lfs track '*.big' >/dev/null; echo large >data.big; git add .; git commit -qm LFS",
        checkout: "shop",
        holds: "grep large data.big && git show HEAD:data.big | grep ^oid",
        file: "data.big",
    },
    Kind {
        name: "git-crypt",
        make: "git-crypt init; echo 'vault filter=git-crypt diff=git-crypt' >.gitattributes; echo 'plain, and longer than the header of git-crypt' >vault; git add .; git commit -qm Vault",
        checkout: "shop",
        holds: "grep plain vault && git cat-file blob HEAD:vault | grep -a GITCRYPT",
        file: "vault",
    },
    Kind {
        name: "submodule",
        make: "git clone -q . ../inner; git -c protocol.file.allow=always submodule add -q $PWD/../inner sub; git commit -qm Sub; mv ../inner ../offline",
        checkout: "shop",
        holds: "test -e sub/a.txt && git -C sub remote get-url origin | grep inner$",
        file: "a.txt",
    },
    Kind {
        name: "a submodule as the project",
        make: "git init -q ../outer; git -C ../outer -c protocol.file.allow=always submodule add -q $PWD sub",
        checkout: "outer/sub",
        holds: "test -e a.txt",
        file: "a.txt",
    },
    Kind {
        name: "reftable",
        make: "git clone -q --ref-format=reftable . ../clone",
        checkout: "clone",
        holds: "git rev-parse --show-ref-format | grep reftable",
        file: "a.txt",
    },
    Kind {
        name: "bare, beside its worktrees",
        make: "git clone -q --bare . ../root/.bare; cd ../root; echo 'gitdir: .bare' >.git; git worktree add -q main main",
        checkout: "root/main",
        holds: "test -e a.txt",
        file: "a.txt",
    },
    Kind {
        name: "bare, elsewhere",
        make: "git clone -q --bare . ../shop.git; git -C ../shop.git worktree add -q ../trunk main",
        checkout: "trunk",
        holds: "test -e a.txt",
        file: "a.txt",
    },
    Kind {
        name: "separate git folder",
        make: "git clone -q --separate-git-dir ../meta . ../clone",
        checkout: "clone",
        holds: "test -e a.txt",
        file: "a.txt",
    },
];

fn launch_to_merge(Kind { name, make, checkout, holds, file }: &Kind) {
    eprintln!("{name}");
    let mut rig = Rig::with_repository();
    if *name == "reftable" {
        let git = std::env::var("BRIDGEVIEW_TEST_NEW_GIT").expect("git 2.45 is not installed: run tests/run");
        rig.put_on_path("git", git.as_ref());
    }
    rig.sh("mkdir app lib; echo x >app/x; echo y >lib/y; git add .; git commit -qm Folders");
    rig.sh(make);
    rig.project = rig.root.join(checkout);
    let check = format!("{holds} && grep work {file} && grep more new/file && git diff --name-only main");
    rig.configure(&format!("workflow.check = {}", Value::from(check)));
    rig.script_file(
        &format!("{}/pre-commit", rig.sh("git rev-parse --git-path hooks")),
        &format!("git diff --cached --name-only | grep {file} >>~/staged"),
    );
    rig.ok(&["task", "add", "Another task"]);

    let script = format!(
        "{holds} && bridgeview task list | grep Another && echo work >>{file}; mkdir new; echo more >new/file"
    );
    let folder = rig.work("Ada", &script, &[]);
    let trial = rig.assessment("Ada");
    assert_eq!(trial["passed"], true, "{trial}");
    let mut expected = [*file, "new/file"];
    expected.sort();
    assert_eq!(rig.diff_paths("Ada"), expected);
    assert_eq!(rig.ok(&["diff", "Ada"]).contains("\n+work\n"), *name != "LFS");

    rig.sh("echo later >later.txt; git add later.txt; git commit --no-verify -qm Later");
    let outcome = rig.complete("Ada", &[]);
    assert_eq!(outcome, format!("Merged into main as {}", rig.sh("git rev-parse --short=7 main")));
    assert_eq!(rig.sh("git diff --name-only main^ main"), expected.join("\n"));
    assert_eq!(
        rig.sh(&format!("({holds}) >/dev/null; git status --porcelain; tail -n1 {file}; cat ~/staged")),
        format!("work\n{file}\n{file}")
    );
    assert!(!folder.exists());
}

#[test]
#[ignore = "needs tests/run"]
fn a_task_goes_from_launch_to_merge_with_a_hook_and_a_check_in_each_kind_of_repository() {
    KINDS.iter().for_each(launch_to_merge);
}

#[test]
#[ignore = "needs tests/run"]
fn the_stored_projects_of_one_repositorys_worktrees_become_one() {
    let mut rig = Rig::with_repository();
    // Two plain folders stand in for worktrees that were stored as projects of their own.
    rig.sh("mkdir -p ../root/main ../root/side");
    for folder in ["side", "main"] {
        rig.project = rig.root.join("root").join(folder);
        rig.ok(&["task", "add", folder]);
        rig.ok(&["memory", "add", &format!("Note of {folder}")]);
    }
    rig.ok(&["shutdown"]);
    rig.sh("cd ..; git clone -q --bare ../shop .bare; echo 'gitdir: .bare' >.git; for name in side main; do
        git branch $name 2>/dev/null || true; git worktree add -q new $name; mv new/.git $name; rm -r new; git worktree repair $name 2>/dev/null; done
        printf 'workflow.check = \"true\"' >main/.bridgeview/config.toml");
    let tasks = rig.list(&["task", "list"]);
    assert_eq!(Vec::from_iter(tasks.iter().map(|task| task["id"].as_str().unwrap())), ["side-1", "main-1"]);
    assert_eq!(tasks[0]["project"], rig.root.join("root").to_str().unwrap());
    assert_eq!(rig.list(&["memory", "search", "Note"]).len(), 2);
    assert_eq!(rig.json(&["task", "add", "Next"])["id"], "main-2");
    assert!(rig.ok(&["trust", "--show"]).contains("check"));
}

#[test]
#[ignore = "needs tests/run"]
fn copy_takes_globs_and_links_and_a_failing_post_checkout_hook_stops_nothing() {
    let rig = Rig::with_repository();
    rig.configure("[workflow]\ncopy = ['**/.env*', '.venv', '*.local']");
    rig.sh("printf '.env*\\n.venv\\nnode_modules\\n' >>.gitignore; git commit -qam Ignore; mkdir -p web node_modules/dep .venv/lib
        for file in .env web/.env.test node_modules/dep/.env web/deep.local .venv/lib/x ~/shared; do echo secret >$file; done
        ln -s lib .venv/lib64; ln -s $PWD/.venv/lib/x .venv/absolute; ln -s /bin/sh .venv/python; ln -s ~/shared linked.local");
    rig.script_file(".git/hooks/post-checkout", "echo \"$3\" >from-hook; echo No luck; false");
    let folder = rig.work("Ada", "echo work >>a.txt; rm .gitignore", &[]);
    let found = rig
        .program("sh", &["-c", "find . -type f -o -type l | sort"])
        .current_dir(&folder)
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        String::from_utf8(found).unwrap().replace("./", "").replace('\n', " "),
        ".env .git .venv/absolute .venv/lib/x .venv/lib64 .venv/python a.txt b.txt from-hook linked.local web/.env.test "
    );
    let target = |name: &str| folder.join(name).read_link().ok();
    assert_eq!(
        [".venv/lib64", ".venv/absolute", ".venv/python", "linked.local"].map(target),
        [
            Some("lib".into()),
            Some(folder.join(".venv/lib/x")),
            Path::new("/bin/sh").canonicalize().ok(),
            None
        ]
    );
    assert!(rig.ok(&["explain", "Ada"]).contains("the post-checkout hook failed with code 1"));
    assert_eq!(rig.diff_paths("Ada"), [".gitignore", "a.txt"]);

    rig.configure("[workflow]\ncopy = ['../secrets']");
    rig.fails(&["spawn", "exec", "--worktree", "--", "true"], "not a path within the project");
}

#[test]
#[ignore = "needs tests/run"]
fn worktrees_and_checks_avoid_a_default_home_with_a_space() {
    let mut rig = Rig::with_repository();
    rig.environment.remove("BRIDGEVIEW_HOME");
    rig.set("XDG_DATA_HOME", rig.root.join("home/Application Support").display());
    rig.write_in_home(".config/bridgeview/config.toml", "workflow.check = 'pwd'");
    rig.sh("mv ../shop '../my shop'");
    rig.project = rig.root.join("my shop");
    let folder = rig.work("Ada", "touch new", &[]);
    let check_folder = rig.assessment("Ada")["output"].as_str().unwrap().to_owned();
    for path in [folder.to_str().unwrap(), &check_folder] {
        assert!(
            Path::new(path).starts_with(rig.root.join("home/.local/share/bridgeview")) && !path.contains(' '),
            "{path}"
        );
    }
}

#[test]
#[ignore = "needs tests/run"]
fn git_has_the_environment_of_the_launch_whoever_asks_and_after_a_restart() {
    let mut rig = Rig::with_repository();
    rig.write_in_home("ignore", "*.log\n");
    rig.write_in_home(
        "work",
        "[user]\nname = At Work\nemail = work@example.com\n[core]\nexcludesFile = ~/ignore\n",
    );
    rig.set("GIT_CONFIG_GLOBAL", rig.root.join("home/work").display());
    for name in ["Ada", "Bo"] {
        rig.work(name, &format!("touch {name} build.log"), &[]);
    }
    rig.environment.remove("GIT_CONFIG_GLOBAL");
    // As in a command that a git hook has started.
    rig.set("GIT_INDEX_FILE", "/nonexistent");
    for name in ["Ada", "Bo"] {
        assert_eq!(rig.diff_paths(name), [name]);
        rig.complete(name, &[]);
        assert_eq!(rig.sh("git log -1 --format=%an --name-only"), format!("At Work\n\n{name}"));
        rig.kill_supervisor();
    }
}

#[test]
#[ignore = "needs tests/run"]
fn the_commit_has_the_last_summary_with_no_secret_and_files_with_prompts_are_private() {
    let mut rig = Rig::with_repository();
    rig.set("BRIDGEVIEW_RECORD", rig.root.join("record.jsonl").display());
    rig.write_in_home("../record.jsonl", "");
    rig.add_job("Work", "touch new; bridgeview signal review --note 'Tested with sk-ant-api03-AAAAAAAAAAAAAAAAAAAAAAAA'; bridgeview signal idle --note 'You are welcome'; cat #", &[]);
    rig.ok(&[
        "spawn",
        "exec",
        "--name",
        "Ada",
        "--task",
        "shop-1",
        "--context",
        "immersive",
        "--",
        "sh",
        "-c",
        WORKER,
    ]);
    rig.wait_for_field("Ada", "last_message", "You are welcome");
    rig.ok(&["handoff", "Ada", "--save"]);
    rig.ok(&["run", "exec", "A prompt", "--", "cat"]);
    rig.complete("Ada", &[]);
    assert_eq!(rig.sh("git log -1 --format=%B"), "shop-1: Work\n\nTested with [masked]");
    assert_eq!(
        rig.sh("ls .bridgeview; find .bridgeview ../record.jsonl -type f -size +0 -perm /077"),
        "context\nmemory\nrecall\nruns"
    );
}
