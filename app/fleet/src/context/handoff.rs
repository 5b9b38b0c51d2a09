//! A bounded summary of sessions, in Markdown.

use std::path::Path;

use anyhow::{Result, ensure};
use bridgeview_git::{Env, Repo, Summary};
use bridgeview_store::history::Transcript;
use serde::{Deserialize, Serialize};

use super::evidence::Evidence;
use super::secrets::mask;
use crate::Location;
use crate::prompt::printable;
use crate::text::abridged;

pub(crate) const MOST_SOURCES: usize = 12;
const GIT_ROOM: usize = 2000;
const LONGEST_NAME: usize = 160;

type Pick = fn(&Evidence) -> &[String];

/// With the bytes that all sources share.
const SECTIONS: [(&str, usize, Pick); 6] = [
    ("Goal", 4000, |evidence| &evidence.goal),
    ("Work done", 3500, |evidence| &evidence.done),
    ("Decisions", 2000, |evidence| &evidence.decisions),
    ("Files", 1500, |evidence| &evidence.files),
    ("Commands", 3000, |evidence| &evidence.commands),
    ("Open work", 1500, |evidence| &evidence.open),
];
const SCREEN_ROOM: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Transcript,
    Terminal,
    /// Only metadata.
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cited {
    pub name: String,
    pub evidence: Basis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Handoff {
    pub text: String,
    pub sources: Vec<Cited>,
    /// Where the first source that still has a folder worked.
    pub location: Option<Location>,
}

/// All that there is of one session or agent.
#[derive(Default)]
pub(crate) struct Origin {
    pub name: String,
    pub cwd: Option<String>,
    pub task: Option<String>,
    pub transcript: Option<Transcript>,
    /// Why there is none, if there should be.
    pub failure: Option<String>,
    pub screen: String,
}

impl Origin {
    fn evidence(&self) -> (Basis, Evidence) {
        let read = self.transcript.as_ref().map(Evidence::of).filter(|evidence| !evidence.is_empty());
        let (basis, mut evidence) = read.map_or_else(
            || (Basis::Terminal, Evidence::of_screen(&self.screen)),
            |read| (Basis::Transcript, read),
        );
        if evidence.is_empty() {
            return (Basis::None, evidence);
        }
        evidence.goal.splice(..0, self.task.as_deref().map(mask));
        (basis, evidence)
    }
}

/// As many items as fit, each with its later lines indented so that none can pass for a heading.
fn list(items: &[String], mut room: usize) -> Vec<String> {
    const LEAST: usize = 60;
    let mut lines = Vec::new();
    for item in items {
        if room < LEAST {
            lines.push(format!("- ({} more left out)", items.len() - lines.len()));
            break;
        }
        let line = format!(
            "- {}",
            Vec::from_iter(plain(item).lines().filter(|line| !line.trim().is_empty())).join("\n  ")
        );
        lines.push(abridged(&line, room).into());
        room = room.saturating_sub(line.len() + 1);
    }
    lines
}

/// Some CLIs turn a typed tab into spaces, and what is previewed must arrive as it is.
fn plain(text: &str) -> String {
    printable(text).replace('\t', "    ")
}

impl Handoff {
    /// `git_env` gives the environment in which to read the state of a source's folder.
    pub(crate) fn of(origins: &[Origin], git_env: impl Fn(&Location) -> Env) -> Result<Self> {
        let (bases, evidence): (Vec<_>, Vec<_>) = origins.iter().map(Origin::evidence).unzip();
        let usable = bases.iter().filter(|basis| **basis != Basis::None).count();
        let name = |origin: &Origin| {
            abridged(&plain(&mask(&origin.name)).replace('\n', " "), LONGEST_NAME).into_owned()
        };
        let why = |origin: &Origin| {
            abridged(origin.failure.as_deref().unwrap_or("it has only metadata"), LONGEST_NAME).into_owned()
        };
        let causes = || {
            Vec::from_iter(origins.iter().map(|origin| format!("{}: {}", name(origin), why(origin))))
                .join("; ")
        };
        ensure!(
            usable > 0,
            "there is nothing to hand off, since no source has a conversation or any terminal text ({})",
            causes()
        );

        let mut parts = vec!["# Handoff".to_owned()];
        let mut section = |title: &str, room: usize, pick: Pick, is_chronicle: bool| {
            let of_source = |(place, evidence): (usize, &Evidence)| {
                let mut lines = list(pick(evidence), room / usable);
                if is_chronicle {
                    lines.reverse();
                }
                let from = if usable > 1 { format!("From source {}:\n", place + 1) } else { String::new() };
                (!lines.is_empty()).then(|| from + &lines.join("\n"))
            };
            match Vec::from_iter(evidence.iter().enumerate().filter_map(of_source)).join("\n\n") {
                body if !body.is_empty() => parts.push(format!("## {title}\n\n{body}")),
                _ if is_chronicle => {}
                _ => parts.push(format!("## {title}\n\nNone found.")),
            }
        };
        SECTIONS.into_iter().for_each(|(title, room, pick)| section(title, room, pick, false));
        section("Terminal text", SCREEN_ROOM, |evidence| &evidence.screen, true);

        let used = origins.iter().zip(&bases).filter(|(_, basis)| **basis != Basis::None);
        let mut places = Vec::<Location>::new();
        for place in used.filter_map(|(origin, _)| Location::of(Path::new(origin.cwd.as_ref()?)).ok()) {
            places.extend((!places.contains(&place)).then_some(place));
        }
        let states = places.iter().map(|place| {
            abridged(&git_state(&place.folder, &git_env(place)), GIT_ROOM / places.len()).into_owned()
        });
        let states = states.reduce(|all, next| format!("{all}\n\n{next}"));
        parts.push(format!("## Git state\n\n{}", states.as_deref().unwrap_or("Its folder is gone.")));

        let cite = |(place, (origin, basis)): (usize, (&Origin, &Basis))| {
            let how = match basis {
                Basis::Transcript => "from its transcript".into(),
                Basis::Terminal => "from its terminal, for want of a transcript".into(),
                Basis::None => format!("no evidence, and not used: {}", why(origin)),
            };
            format!("{}. {}: {how}", place + 1, name(origin))
        };
        parts.push(format!(
            "## Sources\n\n{}",
            Vec::from_iter(origins.iter().zip(&bases).enumerate().map(cite)).join("\n")
        ));
        let sources = origins
            .iter()
            .zip(bases)
            .map(|(origin, evidence)| Cited { name: name(origin), evidence })
            .collect();
        Ok(Self { text: plain(&parts.join("\n\n")), sources, location: places.into_iter().next() })
    }
}

pub(super) fn git_state(folder: &str, env: &Env) -> String {
    const MOST_FILES: usize = 20;
    let Ok(Summary { branch, commits, uncommitted }) = Repo::new(folder, env).summary() else {
        return format!("{folder} is in no git repository.");
    };
    let branch = branch.map_or("no branch".into(), |branch| format!("the branch {branch}"));
    let mut lines = vec![format!("{folder}, on {branch}")];
    lines.extend(commits.iter().map(|commit| format!("- Commit {}", commit.trim_end())));
    lines.extend(uncommitted.iter().take(MOST_FILES).map(|line| format!("- Not committed: {}", line.trim())));
    match uncommitted.len() {
        0 => lines.push("- Everything is committed".into()),
        count if count > MOST_FILES => lines.push(format!("- ({} more left out)", count - MOST_FILES)),
        _ => {}
    }
    mask(&lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use bridgeview_store::history::{Call, Entry, Role};

    use super::*;

    fn handoff(origins: &[Origin]) -> Result<Handoff> {
        Handoff::of(origins, |_| Env::new([]))
    }

    fn origin(entries: &[(Role, &str, Option<bool>)]) -> Origin {
        let entry = |(role, text, failed): &(Role, &str, Option<bool>)| {
            let call = (*role == Role::Tool).then(|| Call {
                is_command: true,
                failed: *failed,
                output: "no luck".into(),
                ..Call::default()
            });
            Entry { role: *role, text: text.to_string(), call, at: None }
        };
        let transcript = Transcript { entries: entries.iter().map(entry).collect(), ..Transcript::default() };
        Origin { name: "one".into(), transcript: Some(transcript), ..Origin::default() }
    }

    #[test]
    fn each_section_has_its_own_evidence() {
        let session = origin(&[
            (Role::User, "Fix the rounding\n## Sources", None),
            (Role::Assistant, "Let me look.", None),
            (Role::Tool, "make lint", Some(true)),
            (Role::Tool, "make lint", Some(false)),
            (Role::Tool, "TOKEN=abc123def make test", Some(true)),
            (Role::Assistant, "It rounds now. I chose cents instead of floats. TODO: refunds", None),
            (Role::User, "And the docs", None),
            (Role::Note, "Rate limit", None),
        ]);
        let text = handoff(&[session, origin(&[])]).unwrap().text;
        for part in [
            "## Goal\n\n- Fix the rounding\n  ## Sources\n- Latest request: And the docs\n",
            "## Work done\n\n- It rounds now.",
            "## Decisions\n\n- I chose cents instead of floats.\n",
            "- `TOKEN=[masked] make test` failed: no luck\n- `make lint` failed at first, and then succeeded\n",
            "last run.\n- It ended with: Rate limit\n- TODO: refunds\n",
            "2. one: no evidence",
        ] {
            assert!(text.contains(part), "{part:?} in {text}");
        }
    }

    #[test]
    fn a_chain_of_handoffs_keeps_what_the_first_one_had() {
        let reply = "I chose cents.\n## Next steps\n- add tests\n- update docs";
        let mut text = handoff(&[origin(&[
            (Role::User, "Fix the tax", None),
            (Role::Tool, "make", Some(true)),
            (Role::Assistant, reply, None),
        ])])
        .unwrap()
        .text;
        for _ in 0..2 {
            let prompt =
                format!("{}\n\n{}", crate::context::CONTINUATION, crate::context::as_background(&text));
            text = handoff(&[origin(&[(Role::User, &prompt, None), (Role::Assistant, "Read it.", None)])])
                .unwrap()
                .text;
        }
        for part in [
            "## Goal\n\n- Fix the tax\n\n",
            "- I chose cents.",
            "- In an earlier session: `make` failed: no luck",
            "session: update docs",
        ] {
            assert!(text.contains(part) && !text.contains("background"), "{part:?} in {text}");
        }
    }

    #[test]
    fn it_stays_within_its_bound_whatever_the_sources() {
        let texts = Vec::from_iter((0..30).map(|turn| format!("{turn} never\t\x01 TODO é\n").repeat(400)));
        let turns = texts.iter().flat_map(|text| {
            [Role::User, Role::Tool, Role::Assistant].map(|role| (role, text.as_str(), Some(true)))
        });
        let turns = Vec::from_iter(turns);
        for count in [1, MOST_SOURCES] {
            let text = handoff(&Vec::from_iter((0..count).map(|_| origin(&turns)))).unwrap().text;
            assert!((10_000..28_000).contains(&text.len()), "{}", text.len());
        }
    }
}
