//! Turns GitHub's open issues and pull requests into tasks, and tells who wrote them.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use bridgeview_store::prompt::{OUTSIDE_INPUT, printable, quote_outside_input, without_mentions};
use bridgeview_store::text::truncate_middle;
use bridgeview_store::{NewTask, TaskSource};
use serde_json::{Value, json};

use super::schema::{login, nodes, text};
use super::{GitHub, Item, ItemFilter};

const FIELDS: &str =
    "__typename id number url title body closed authorAssociation viewerDidAuthor author { login }
    editor { login } labels(first: 100) { nodes { name } }";
const MAX_ISSUES: usize = 5000;
/// With a mark on each line, this still fits in a task's description.
const MAX_BODY_BYTES: usize = 30_000;

/// Whether each login that was asked about has write access.
type Access = HashMap<String, bool>;

impl GitHub {
    /// The open issues that fit the filter, oldest first.
    pub fn issues(&self, filter: &ItemFilter) -> Result<Vec<Item>> {
        if let Some(number) = filter.number {
            let fields = format!(
                "issueOrPullRequest(number: {number}) {{ ... on Issue {{ {FIELDS} }} ... on PullRequest {{ {FIELDS} }} }}"
            );
            let node = self.read_repository("", &fields, json!({}))?["issueOrPullRequest"].take();
            ensure!(node["closed"] == false, "{}#{number} is closed", self.repository);
            return Ok(self.items([&node]));
        }
        let mut wanted = json!({ "states": ["OPEN"] });
        // GitHub's filter takes the issues that have any of the labels.
        if let Some(label) = filter.labels.first() {
            wanted["labels"] = json!([label]);
        }
        match filter.assignee.as_deref() {
            Some("@me") => {
                wanted["assignee"] =
                    self.api.query("{ viewer { login } }", json!({}))?["viewer"]["login"].take()
            }
            Some(name) => wanted["assignee"] = name.trim_start_matches('@').into(),
            None => {}
        }
        let fields = format!(
            "issues(first: 100, after: $after, filterBy: $wanted, orderBy: {{ field: CREATED_AT, direction: ASC }})
            {{ totalCount pageInfo {{ hasNextPage endCursor }} nodes {{ {FIELDS} }} }}"
        );
        let mut all = Vec::new();
        let mut after = Value::Null;
        loop {
            let variables = json!({ "after": after, "wanted": wanted });
            let page =
                self.read_repository("$after: String $wanted: IssueFilters", &fields, variables)?["issues"]
                    .take();
            all.extend(nodes(&page).cloned());
            let total = page["totalCount"].as_u64().unwrap_or(0).max(all.len() as u64);
            ensure!(
                total <= MAX_ISSUES as u64,
                "{total} issues fit, and the limit is {MAX_ISSUES}; give a label or an assignee"
            );
            if page["pageInfo"]["hasNextPage"] != true {
                break;
            }
            after = page["pageInfo"]["endCursor"].clone();
        }
        let has = |node: &Value, label: &String| {
            nodes(&node["labels"]).any(|it| text(&it["name"]).to_lowercase() == label.to_lowercase())
        };
        Ok(self.items(all.iter().filter(|node| filter.labels.iter().all(|label| has(node, label)))))
    }

    /// The open pull requests and issues that were changed last.
    pub fn recent_items(&self) -> Result<Vec<Item>> {
        let lists = ["pullRequests", "issues"];
        let field = |list| {
            format!(
                "{list}(first: 100, states: OPEN, orderBy: {{ field: UPDATED_AT, direction: DESC }}) {{ nodes {{ {FIELDS} }} }}"
            )
        };
        let repository = self.read_repository("", &lists.map(field).join(" "), json!({}))?;
        Ok(self.items(lists.iter().flat_map(|list| nodes(&repository[list]))))
    }

    fn items<'a>(&self, nodes: impl IntoIterator<Item = &'a Value>) -> Vec<Item> {
        let mut access = Access::new();
        nodes.into_iter().map(|node| self.item(node, self.outsider(node, &mut access))).collect()
    }

    /// A member of the organisation may have no more than read access, so the association is not enough.
    fn outsider(&self, node: &Value, access: &mut Access) -> Option<String> {
        let mut can_write =
            |name: &String| *access.entry(name.clone()).or_insert_with(|| self.can_write(name));
        let author = login(&node["author"]);
        let is_team = match node["authorAssociation"].as_str() {
            _ if node["viewerDidAuthor"] == true => true,
            Some("OWNER") => true,
            Some("MEMBER" | "COLLABORATOR") => can_write(&author),
            _ => false,
        };
        let editor = node["editor"].is_object().then(|| login(&node["editor"]));
        if is_team { editor.filter(|editor| *editor != author && !can_write(editor)) } else { Some(author) }
    }

    /// Access that cannot be confirmed does not count.
    fn can_write(&self, name: &str) -> bool {
        let path = format!("repos/{}/collaborators/{name}/permission", self.repository);
        let reply = self
            .api
            .call(&[&path], String::new())
            .ok()
            .and_then(|body| serde_json::from_str::<Value>(&body).ok());
        reply.is_some_and(|reply| reply["permission"] == "write" || reply["permission"] == "admin")
    }

    fn item(&self, node: &Value, outsider: Option<String>) -> Item {
        let source = TaskSource {
            id: text(&node["id"]),
            repository: self.repository.clone(),
            number: node["number"].as_u64().unwrap_or(0),
            url: text(&node["url"]),
            is_pull_request: node["__typename"] == "PullRequest",
        };
        let body = printable(&text(&node["body"]));
        let body = truncate_middle(&body, MAX_BODY_BYTES);
        let body = match &outsider {
            Some(name) => format!(
                "Its title and text are by {name}, who is outside the team. {OUTSIDE_INPUT}\n\n{}",
                quote_outside_input(&body)
            ),
            None => body.into(),
        };
        let origin = match source.closing_line() {
            Some(line) => format!("From the issue {}. Its pull request says \"{line}\".", source.url),
            None => format!("Continue the pull request {}.", source.url),
        };
        let task = NewTask {
            title: without_mentions(&printable(&text(&node["title"]))),
            description: Some(format!("{origin}\n\n{body}").trim().into()),
            labels: nodes(&node["labels"]).map(|label| text(&label["name"])).collect(),
            source: Some(source),
            ..NewTask::default()
        };
        Item { task, outsider }
    }
}
