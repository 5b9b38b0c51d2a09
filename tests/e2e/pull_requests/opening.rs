//! Opening a pull request: its text, its remotes, and what goes wrong.

use serde_json::json;

use super::{status_of, with_open_pull_request};
use crate::rig::{Rig, until};

#[test]
#[ignore = "needs tests/run"]
fn the_description_follows_the_template_unless_the_user_writes_one() {
    let rig = Rig::with_github("");
    rig.push_as_colleague("main", r"mkdir .github; printf '\357\273\277## Summary\r\n\r\n## Tests\r\n- [ ] Run\r\n' >.github/PULL_REQUEST_TEMPLATE.md");
    rig.work("Ada", "echo Mine >.github/PULL_REQUEST_TEMPLATE.md", &[]);
    rig.complete("Ada", &[]);
    rig.work("Bo", "touch his", &[]);
    rig.fails(&["complete", "Bo", "--title", &"x".repeat(257)], "limit of 256 characters");
    let text = "--\"$(x)\" {owner} @file";
    rig.complete("Bo", &["--draft", "--title", text, "--body", text]);
    let fields =
        Vec::from_iter(rig.pulls().iter().map(|pull| json!([pull["title"], pull["body"], pull["isDraft"]])));
    let filled = "## Summary\n\nDid it.\n\n## Tests\n- [ ] Run";
    assert_eq!(fields, [json!(["shop-1: Work of Ada", filled, false]), json!([text, text, true])]);

    rig.fails(&["pr", "merge", "Bo"], "it is a draft");
    assert_eq!(rig.json(&["pr", "ready", "Bo"])["pull_request"]["is_draft"], false);
}

#[test]
#[ignore = "needs tests/run"]
fn a_fork_an_enterprise_host_and_other_names_for_the_remotes_work() {
    for (host, remotes, settings) in [
        (
            "github.com",
            [("upstream", "https://github.com/acme/shop.git"), ("origin", "git@github.com:me/shop.git")],
            "true",
        ),
        (
            "git.acme.test",
            [("company", "git@git.acme.test:acme/shop.git"), ("mine", "https://git.acme.test/me/shop.git")],
            "git config remote.company.gh-resolved base; git config remote.pushDefault mine",
        ),
    ] {
        let mut rig = Rig::with_repository();
        rig.configure("[workflow]\nfinish = 'pull_request'");
        rig.add_github(host);
        remotes.iter().for_each(|(name, url)| rig.add_github_remote(name, url));
        rig.sh(settings);
        rig.push_as_colleague("main", "touch theirs");
        assert!(rig.work("Ada", "touch hers", &[]).join("theirs").exists());
        assert_eq!(rig.complete("Ada", &[]), format!("Opened https://{host}/acme/shop/pull/1"));
        assert_eq!(
            (&rig.pulls()[0]["fork"], rig.sh("git -C ../hub/acme/shop.git branch")),
            (&json!("me/shop"), "* main".into())
        );
        rig.ok(&["pr", "merge", "Ada"]);
        rig.assert_nothing_is_left_over();
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_project_that_merges_can_open_one_and_gets_its_code_at_the_merge() {
    for (own_work, is_in_main) in [("true", true), ("git commit -qm Mine --allow-empty", false)] {
        let rig = Rig::with_github("");
        rig.configure("");
        rig.work("Ada", "touch hers", &[]);
        rig.complete("Ada", &["--pull-request"]);
        rig.work_on("Ada", "touch more");
        rig.fails(&["complete", "Ada", "--merge"], "is in pull request #1");
        assert!(rig.complete("Ada", &[]).starts_with("Updated"));
        rig.sh(own_work);
        rig.ok(&["pr", "merge", "Ada"]);
        assert_eq!(rig.project.join("more").exists(), is_in_main);
        assert_eq!(rig.ok(&["status"]).contains("Your main lacks this work"), !is_in_main);
        let next = rig.add_job("Next", "true", &["--after", "shop-1"]);
        let agent =
            rig.list(&["spawn", "exec", "--task", &next, "--context", "clean", "--", "cat"]).remove(0);
        assert!(std::path::Path::new(agent["cwd"].as_str().unwrap()).join("more").exists());
    }
    let rig = Rig::with_github("");
    rig.work("Ada", "touch hers", &[]);
    assert!(rig.complete("Ada", &["--merge"]).starts_with("Merged into main"));
    assert_eq!((status_of(&rig, "shop-1"), rig.pulls().len()), (json!("closed"), 0));
}

#[test]
#[ignore = "needs tests/run"]
fn each_obstacle_names_its_remedy_and_loses_nothing() {
    let mut rig = Rig::with_github("");
    // The system may have a `gh` too.
    rig.sh("mkdir ../system; ln -s /usr/bin/* ../system; rm -f ../system/gh; mv ../bin/gh ../gh");
    rig.set("PATH", format!("{0}/bin:{0}/system", rig.root.display()));
    rig.work("Ada", "touch hers", &[]);
    rig.fails(&["complete", "Ada", "--title", "Mine"], "Install it from https://cli.github.com");
    rig.fails(&["task", "import", "--github"], "Install it from");
    rig.sh("mv ../gh ../bin/gh; mv ~/.config/gh/hosts.yml ~");
    rig.fails(&["complete", "Ada"], "run `gh auth login --hostname github.com`");
    rig.sh("mv ~/hosts.yml ~/.config/gh");
    rig.github(json!({ "failure": { "status": 401, "message": "Bad credentials" } }));
    rig.fails(&["complete", "Ada"], "run `gh auth login --hostname github.com`");
    let forbidden = ["FORBIDDEN", "Resource not accessible by personal access token"];
    rig.github(json!({ "failure": null, "refusals": { "createPullRequest": forbidden } }));
    rig.script_file(
        "../hub/acme/shop.git/hooks/pre-receive",
        "echo Permission to acme/shop.git denied to me.; false",
    );
    rig.fails(&["complete", "Ada"], "gh repo fork --remote");
    rig.sh("rm ../hub/acme/shop.git/hooks/pre-receive");
    rig.fails(&["complete", "Ada"], "no pull request was opened: GitHub refused: Resource not accessible by personal access token. Check with `gh auth status`");
    assert_eq!(
        (rig.diff_paths("Ada"), status_of(&rig, "shop-1")),
        (vec!["hers".into()], json!("in_progress"))
    );

    rig.github(json!({ "refusals": {} }));
    assert!(rig.complete("Ada", &[]).starts_with("Opened"));
    assert_eq!(rig.pulls()[0]["title"], "Mine");
    rig.ok(&["pr", "merge", "Ada"]);
}

#[test]
#[ignore = "needs tests/run"]
fn a_host_that_gh_does_not_know_is_never_asked() {
    let mut rig = Rig::with_github("");
    rig.set("GH_ENTERPRISE_TOKEN", "dummy");
    rig.sh("git config --global --add url.$PWD/../hub/.insteadOf https://gitlab.test/; git remote set-url origin https://gitlab.test/acme/shop.git");
    rig.work("Ada", "touch hers", &[]);
    assert!(rig.complete("Ada", &[]).contains("gh auth login --hostname"));
    rig.fails(&["task", "import", "--github"], "origin is not on GitHub");
    assert_eq!(rig.github(json!({}))["requests"], json!([]));
}

#[test]
#[ignore = "needs tests/run"]
fn one_that_the_agent_opens_itself_is_followed() {
    let open = r#"git switch -qc own; touch hers; git add .; git commit -qm Hers; git push -qu origin HEAD; gh api graphql -f query='mutation { createPullRequest(input: {repositoryId: "acme/shop", baseRefName: "main", headRefName: "own", title: "Own"}) { clientMutationId } }' #"#;
    let rig = Rig::with_github("poll_interval = 0.1");
    rig.work("Ada", open, &[]);
    assert_eq!(rig.wait_for_pull_request("Ada", |_| true)["number"], 1);
    rig.fails(&["pr", "merge", "Ada"], "have not reviewed");
    assert_eq!(rig.diff_paths("Ada"), ["hers"]);
    assert!(rig.complete("Ada", &[]).starts_with("Nothing new was pushed to"));
    rig.ok(&["pr", "merge", "Ada"]);
    assert_eq!((status_of(&rig, "shop-1"), rig.pulls().len()), (json!("closed"), 1));

    for place in ["--worktree", "--no-worktree"] {
        let rig = Rig::with_github("poll_interval = 0.1");
        rig.work("Ada", open, &[place]);
        rig.wait_for_pull_request("Ada", |_| true);
        rig.github(json!({ "pull": 1, "merge": "SQUASH" }));
        rig.wait("Ada", "complete");
        assert_eq!((status_of(&rig, "shop-1"), rig.list(&["decisions"]).len()), (json!("closed"), 0));
    }
}

#[test]
#[ignore = "needs tests/run"]
fn a_kept_session_goes_on_from_the_merged_base_with_a_new_pull_request() {
    let rig = with_open_pull_request("touch hers");
    rig.complete("Ada", &["--keep-session"]);
    rig.push_as_colleague("main", "touch theirs");
    rig.ok(&["pr", "merge", "Ada"]);
    rig.work_on("Ada", "cp theirs more");
    assert_eq!(rig.diff_paths("Ada"), ["more"]);
    assert_eq!(rig.complete("Ada", &[]), "Opened https://github.com/acme/shop/pull/2");
    rig.ok(&["pr", "merge", "Ada"]);
    assert_eq!(rig.sh("git log --format= --name-only main..origin/main"), "more\nhers\ntheirs");
    rig.assert_nothing_is_left_over();
}

#[test]
#[ignore = "needs tests/run"]
fn a_colleagues_pull_request_that_the_agent_has_only_checked_out_is_not_its_own() {
    let rig = Rig::with_github("");
    rig.push_as_colleague("main", "git switch -qc theirs; git push -qu origin HEAD; touch theirs");
    let pull = json!({
        "number": 1, "state": "OPEN", "title": "Theirs", "author": "grace",
        "repository": "acme/shop", "fork": "acme/shop", "baseRefName": "main", "headRefName": "theirs",
    });
    rig.github(json!({ "pulls": [pull] }));
    rig.work("Ada", "git fetch -q; git switch -qc mine origin/theirs; touch hers", &[]);
    until("GitHub has been asked", || {
        rig.github(json!({}))["requests"].to_string().contains("headRefName").then_some(())
    });
    assert_eq!(rig.complete("Ada", &[]), "Opened https://github.com/acme/shop/pull/2");
}

#[test]
#[ignore = "needs tests/run"]
fn a_task_starts_from_the_local_base_if_only_that_has_the_work_before_it() {
    let rig = Rig::with_github("");
    rig.work("Ada", "touch hers", &[]);
    rig.complete("Ada", &["--merge"]);
    let next = rig.add_job("Next", "true", &["--after", "shop-1"]);
    let agent = rig.list(&["spawn", "exec", "--task", &next, "--", "cat"]).remove(0);
    assert!(std::path::Path::new(agent["cwd"].as_str().unwrap()).join("hers").exists());
}
