//! Random edits by an agent and random moves of its base, from launch to merge, with real git.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bridgeview_store::{Completion, Step};
use fastrand::Rng;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::repo::path_from;
use crate::{AgentCheckout, Changes, Env, MergeJob, Repo, Settings, files, worktree};

const NAMES: &[&[u8]] = &[
    b"a",
    b"a/b",
    b"dir/plain.txt",
    b"dir/with space",
    b"-dash",
    b":(top)*",
    b"quote\"and\nnewline",
    "日本".as_bytes(),
    // APFS refuses such a name.
    #[cfg(target_os = "linux")]
    b"latin-\xe9",
    b"notes.local",
    b"dir/cache.local/data",
];
const LINES: [&str; 7] =
    ["diff --git a/x b/x\n", "@@ -1 @@\n", "++ b/x\n", "-- a/x\n", "Binary files differ\n", "é\r\n", "\n"];

#[derive(Clone, Debug, PartialEq)]
enum Node {
    File { text: String, is_executable: bool },
    Link(PathBuf),
}

type Files = BTreeMap<PathBuf, Node>;

/// Reads the files from disk, without using git.
fn read_files(top: &Path) -> Files {
    let entries = WalkDir::new(top).into_iter().filter_entry(|entry| entry.file_name() != ".git");
    let read = |entry: walkdir::DirEntry| {
        let node = entry.path().read_link().map(Node::Link).unwrap_or_else(|_| Node::File {
            text: fs::read_to_string(entry.path()).unwrap(),
            is_executable: entry.metadata().unwrap().permissions().mode() & 0o100 != 0,
        });
        (entry.path().strip_prefix(top).unwrap().to_owned(), node)
    };
    entries.map(Result::unwrap).filter(|entry| !entry.file_type().is_dir()).map(read).collect()
}

fn is_ignored(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().ends_with(b".local"))
}

/// The user changes only what is under `base/`, and the agent only the rest, so nothing conflicts.
struct Case {
    rng: Rng,
    user: Repo,
    agent: Repo,
    job: MergeJob,
    base: String,
    _scratch: TempDir,
}

impl Case {
    fn new(seed: u64) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let mut rng = Rng::with_seed(seed);
        let variables = [
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", root.clone().into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        let env = Env::new(variables.map(|(name, value)| (OsString::from(name), value)));
        let core_setting =
            rng.choice(["", "fileMode = false", "ignoreStat = true", "trustCtime = false"]).unwrap();
        fs::write(root.join(".gitconfig"), "[user]\nname = Tester\nemail = tester@example.com\n").unwrap();
        let user = Repo::new(root.join("shop"), &env);
        fs::create_dir_all(user.path.join("base")).unwrap();
        user.shell("git init -qb main; echo '*.local' >.gitignore; echo mine >base/mine").unwrap();
        let settings = Settings { keeps_commits: rng.bool(), ..Settings::default() };
        let checkout = AgentCheckout {
            project: user.path.clone(),
            branch: "bridgeview/work".into(),
            settings,
            state: root.clone(),
            trash: root.join("trash"),
            ..AgentCheckout::default()
        };
        let job = MergeJob {
            pull_request: Default::default(),
            merged_folder: root.join("merged"),
            on_top_of: None,
            has_users_message: false,
            checkout,
            env,
            check_folder: root.join("checks/shop"),
            task: None,
            subject: "Work".into(),
            summary: String::new(),
        };
        let mut case = Self { rng, agent: user.clone(), user, job, base: "main".into(), _scratch: scratch };
        for _ in 0..6 {
            case.edit();
        }
        case.user.shell("git add --all; git commit -qm Start").unwrap();
        case.commit_on_base();
        case.commit_on_base();
        fs::write(case.user.path.join(".git/config"), format!("[core]\n{core_setting}\n")).unwrap();

        let MergeJob { checkout, env, .. } = &mut case.job;
        let project = &case.user.path;
        let (mut made, _) = worktree::plan(
            &root.join("worktrees"),
            project,
            project,
            worktree::Branches { generated: checkout.branch.clone(), ..Default::default() },
            env,
        )
        .unwrap();
        worktree::ensure(project, &mut made, &[], false, env).unwrap();
        case.agent = Repo::new(&made.path, env);
        checkout.top = Some(made.path.clone().into());
        checkout.worktree = Some(made);
        case
    }

    /// Makes room for a file, in place of whatever is at its path or at a folder above it.
    fn free_path(&mut self) -> PathBuf {
        let path = path_from(self.rng.choice(NAMES).unwrap());
        let top = &self.agent.path;
        for folder in path
            .ancestors()
            .skip(1)
            .filter(|folder| files::metadata(top, folder).is_some_and(|it| !it.is_dir()))
        {
            fs::remove_file(top.join(folder)).unwrap();
        }
        let file = top.join(path);
        files::remove(&file).and_then(|()| fs::create_dir_all(file.parent().unwrap())).unwrap();
        file
    }

    fn edit(&mut self) {
        let own = read_files(&self.agent.path)
            .into_iter()
            .filter(|(path, _)| !path.starts_with("base") && *path != *".gitignore");
        let existing =
            self.rng.choice(Vec::from_iter(own)).map(|(path, node)| (self.agent.path.join(path), node));
        let text = String::from_iter((0..self.rng.usize(..5)).map(|_| self.rng.choice(LINES).unwrap()));
        match (self.rng.u8(..8), existing) {
            (0, Some((file, _))) => fs::remove_file(file).unwrap(),
            (1, Some((file, _))) => {
                let aside = self.job.checkout.state.join("aside");
                fs::rename(file, &aside).unwrap();
                fs::rename(aside, self.free_path()).unwrap();
            }
            (2, Some((file, Node::File { is_executable, .. }))) => fs::set_permissions(
                file,
                fs::Permissions::from_mode(if is_executable { 0o644 } else { 0o755 }),
            )
            .unwrap(),
            (3, Some((file, Node::File { text: old, .. }))) => fs::write(file, old + &text).unwrap(),
            (4, _) => {
                symlink(self.rng.choice(["base", "../nowhere", "dir"]).unwrap(), self.free_path()).unwrap()
            }
            _ => fs::write(self.free_path(), text).unwrap(),
        }
    }

    fn commit_on_base(&mut self) {
        let name = self.rng.u32(..);
        self.user
            .shell(&format!("echo {name} >base/{name}; git add base/{name}; git commit -qm {name}"))
            .unwrap();
    }

    fn move_base(&mut self) {
        let can_drop = self.user.resolve("HEAD^").unwrap().is_some();
        let script = match self.rng.u8(..6) {
            0 if can_drop => "git reset -q --hard HEAD^".into(),
            1 if can_drop => format!("git commit -q --amend -m {}", self.rng.u32(..)),
            2 => {
                self.base = format!("trunk{}", self.rng.u32(..));
                format!("git branch -m {}", self.base)
            }
            _ => return self.commit_on_base(),
        };
        self.user.shell(&script).unwrap();
    }

    fn use_git(&mut self) {
        let commit =
            "git read-tree HEAD; git -c core.ignoreStat=false add --all; git commit -qm Step --allow-empty";
        let script = match self.rng.u8(..6) {
            0 => "git ls-files -z -- . ':!base' | git update-index -z --assume-unchanged --stdin".into(),
            1 => "git ls-files -z -- . ':!base' | git update-index -z --skip-worktree --stdin".into(),
            // With `core.fileMode` off, a mode in the index also counts as a change, so the disk alone does
            // not give the expected result.
            _ if self.agent.ignores_modes().unwrap() => return,
            2 => format!("{commit}; git merge -q --no-edit {}", self.base),
            // A rebase overwrites ignored files that an earlier commit had, so it is left out then.
            3 if !read_files(&self.agent.path).keys().any(|path| is_ignored(path)) => {
                format!("{commit}; git rebase -q {}", self.base)
            }
            _ => commit.into(),
        };
        self.agent.shell(&format!("set -e; {script}")).unwrap();
    }

    fn review(&mut self) -> Changes {
        let changes = self.job.checkout.changes(&self.job.env).unwrap();
        self.job.checkout.worktree.as_mut().unwrap().fork.clone_from(&changes.fork);
        changes
    }

    fn check(mut self) {
        let at_start = read_files(&self.agent.path);
        for _ in 0..self.rng.usize(6..20) {
            match self.rng.u8(..10) {
                0 | 1 => self.move_base(),
                2 | 3 => self.use_git(),
                4 => drop(self.review()),
                _ => self.edit(),
            }
        }
        fs::write(self.user.path.join("base/mine"), "not committed").unwrap();
        let (user_files, agent_files) = (read_files(&self.user.path), read_files(&self.agent.path));
        let before = self.user.head().unwrap();

        let reviewed = self.review();
        let lines = |files: &Files, path: Option<&String>| match files
            .iter()
            .find(|(name, _)| Some(&files::display(name)) == path)
        {
            Some((_, Node::File { text, .. })) => text.lines().count(),
            link => link.into_iter().count(),
        };
        for file in &reviewed.files {
            let old = lines(&at_start, file.old_path.as_ref().or(Some(&file.path)));
            assert_eq!(old + file.added, lines(&agent_files, Some(&file.path)) + file.removed, "{file:?}");
        }
        let mut completion = Completion {
            fingerprint: reviewed.fingerprint.clone(),
            step: Step::Commit,
            ..Completion::default()
        };
        while completion.step != Step::Done {
            match completion.step {
                Step::End => completion.step = Step::Release,
                _ => self.job.advance(&mut completion).unwrap(),
            }
        }

        let merged = self
            .user
            .git(&["diff", "--raw", "-z", "--no-abbrev", "--find-renames", &before, "HEAD"])
            .bytes()
            .unwrap();
        if reviewed.commits.is_empty() {
            let fingerprint =
                self.user.git(&["hash-object", "--stdin"]).input(merged.clone()).text().unwrap();
            assert_eq!(fingerprint, reviewed.fingerprint, "{:?}", reviewed.files);
        }
        let merged =
            Vec::from_iter(crate::tree::parse_raw(&merged).iter().map(|change| files::display(&change.path)));
        assert_eq!(merged, Vec::from_iter(reviewed.files.iter().map(|file| file.path.clone())));
        let is_users = |path: &Path| path.starts_with("base") || is_ignored(path);
        let users_part = user_files.iter().filter(|(path, _)| is_users(path));
        let expected = users_part.chain(agent_files.iter().filter(|(path, _)| !is_users(path)));
        assert_eq!(
            read_files(&self.user.path),
            expected.map(|(path, node)| (path.clone(), node.clone())).collect()
        );

        assert!(!self.agent.path.exists(), "{:?}", completion.outcome);
        let saved = self
            .job
            .checkout
            .worktree
            .unwrap()
            .saved
            .map(|folder| read_files(folder.as_ref()))
            .unwrap_or_default();
        let mut only_in_worktree = agent_files;
        only_in_worktree.retain(|path, node| is_ignored(path) && user_files.get(path) != Some(node));
        assert_eq!(saved, only_in_worktree);
    }
}

/// Set `BRIDGEVIEW_TEST_CASES` to run more cases.
#[test]
fn the_merge_is_what_was_reviewed_and_nothing_else_is_lost() {
    let cases = std::env::var("BRIDGEVIEW_TEST_CASES").map_or(30, |count| count.parse().unwrap());
    for seed in 0..cases {
        eprintln!("seed {seed}");
        Case::new(seed).check();
    }
}
