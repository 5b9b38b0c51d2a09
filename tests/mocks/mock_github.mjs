// A stand-in for GitHub's API on a Unix socket, for `gh config set http_unix_socket`.
//
// Usage: mock_github.mjs PACKAGES SOCKET REPOSITORIES
//
// Queries run against GitHub's published schema, so one that GitHub would not validate fails here too. Branches
// are read from the bare repositories REPOSITORIES/OWNER/NAME.git. A test changes the rest with POST /mock,
// and reads it with GET /mock.

import { spawnSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [packages, socket, root] = process.argv.slice(2);
const { buildSchema, graphql } = createRequire(`${packages}/`)("graphql");
const definitions = readFileSync(`${packages}/node_modules/@octokit/graphql-schema/schema.graphql`, "utf8");
const schema = buildSchema(definitions, { assumeValid: true, assumeValidSDL: true });

const VIEWER = "me";
const state = {
  pulls: [],
  issues: [],
  // Fields of the repository.
  repository: { squashMergeAllowed: true, mergeCommitAllowed: true, rebaseMergeAllowed: false, viewerDefaultMergeMethod: "SQUASH" },
  // By commit, by job id and by login.
  checks: {},
  logs: {},
  permissions: {},
  // With a status, every request fails with it. The headers are added to every reply.
  failure: null,
  headers: {},
  // The name of a mutation, and the error that it fails with.
  refusals: {},
  requests: [],
};

function git(repository, ...words) {
  const result = spawnSync("git", ["-C", `${root}/${repository}.git`, ...words], { encoding: "utf8" });
  return result.status === 0 ? result.stdout.trim() : null;
}

function fail(type, message) {
  throw Object.assign(new Error(message), { type });
}

function connection(list) {
  return ({ first, last, after }) => {
    if (!((first ?? last) <= 100)) fail("EXCESSIVE_PAGINATION", "A connection needs a page size of at most 100.");
    const start = last ? Math.max(list.length - last, 0) : Number(after ?? 0);
    const end = start + (first ?? last);
    return { totalCount: list.length, nodes: list.slice(start, end), pageInfo: { hasNextPage: end < list.length, endCursor: `${end}` } };
  };
}

function user(login) {
  return login && { __typename: login.endsWith("[bot]") ? "Bot" : "User", login };
}

function comment({ author, body, ...rest }, id) {
  const review = { authorCanPushToRepository: state.permissions[author] === "write" };
  const fields = { id, body, url: `https://github.com/${id}`, isMinimized: false, state: "SUBMITTED" };
  return { ...fields, author: user(author), ...review, pullRequestReview: review, ...rest };
}

function thread({ comments, ...rest }, id) {
  const all = connection(comments.map((each, place) => comment(each, `${id}-${place}`)));
  return { __typename: "PullRequestReviewThread", id, isResolved: false, path: "a.txt", line: 1, ...rest, comments: all };
}

function rollup(commit) {
  const read = (check) => (check.refusal ? Object.assign(new Error(check.refusal), { type: "FORBIDDEN" }) : { __typename: "CheckRun", checkSuite: {}, ...check });
  const contexts = state.checks[commit]?.map(read);
  return contexts && { __typename: "StatusCheckRollup", id: `rollup-${commit}`, contexts: connection(contexts) };
}

function item(own, repository, path) {
  return {
    url: `https://${own.host ?? "github.com"}/${repository}/${path}/${own.number}`,
    body: "",
    state: "OPEN",
    closed: (own.state ?? "OPEN") !== "OPEN",
    authorAssociation: "NONE",
    viewerDidAuthor: own.author === VIEWER,
    ...own,
    author: user(own.author),
    editor: user(own.editor),
    labels: connection((own.labels ?? []).map((name) => ({ name }))),
  };
}

function issue(own, repository) {
  return { __typename: "Issue", id: `issue-${own.number}`, ...item(own, repository, "issues") };
}

// Returns the merged tree, or null if there is a conflict.
function mergedTree(own) {
  const ref = `refs/pull/${own.number}/head`;
  if (own.state === "OPEN") git(own.repository, "fetch", "-q", `${root}/${own.fork}.git`, `+refs/heads/${own.headRefName}:${ref}`);
  own.headRefOid = git(own.repository, "rev-parse", ref);
  return git(own.repository, "merge-tree", "--write-tree", own.baseRefName, ref);
}

function pull(own) {
  const id = `pull-${own.number}`;
  const isClean = mergedTree(own) !== null;
  const list = (name, read) => connection((own[name] ?? []).map((each, place) => read(each, `${id}-${name}-${place}`)));
  return {
    __typename: "PullRequest",
    id,
    isDraft: false,
    createdAt: new Date(0).toISOString(),
    viewerCanUpdate: true,
    isInMergeQueue: false,
    isMergeQueueEnabled: false,
    mergeable: isClean ? "MERGEABLE" : "CONFLICTING",
    mergeStateStatus: isClean ? "CLEAN" : "DIRTY",
    ...item(own, own.repository, "pull"),
    headRepository: { nameWithOwner: own.fork },
    commits: connection([{ commit: { oid: own.headRefOid, statusCheckRollup: rollup(own.headRefOid) } }]),
    timelineItems: connection((own.removals ?? []).map((reason) => ({ __typename: "RemovedFromMergeQueueEvent", reason }))),
    reviewThreads: list("threads", thread),
    reviews: list("reviews", comment),
    comments: list("comments", comment),
  };
}

function repository({ owner, name }) {
  const path = `${owner}/${name}`;
  if (!existsSync(`${root}/${path}.git`)) fail("NOT_FOUND", `Could not resolve to a Repository with the name '${path}'.`);
  const pulls = state.pulls.filter((own) => own.repository === path);
  const numbered = (list, number) => list.find((own) => own.number === number);
  const missing = (number) => fail("NOT_FOUND", `Could not resolve to a PullRequest with the number of ${number}.`);
  return {
    ...state.repository,
    id: path,
    nameWithOwner: path,
    owner: user(owner),
    pullRequest: ({ number }) => pull(numbered(pulls, number) ?? missing(number)),
    issueOrPullRequest: ({ number }) =>
      numbered(pulls, number) ? pull(numbered(pulls, number)) : issue(numbered(state.issues, number) ?? missing(number), path),
    pullRequests: (page) => {
      const fits = (own) => (page.headRefName ?? own.headRefName) === own.headRefName && (page.states?.includes(own.state) ?? true);
      return connection(pulls.filter(fits).reverse().map(pull))(page);
    },
    issues: (page) => {
      const { labels, assignee, states = page.states } = page.filterBy ?? {};
      const fits = (own) =>
        states.includes(own.state ?? "OPEN") &&
        (labels?.some((label) => own.labels?.includes(label)) ?? true) &&
        (assignee === undefined || assignee === own.assignee);
      return connection(state.issues.filter(fits).map((own) => issue(own, path)))(page);
    },
  };
}

// Like GitHub for an administrator, this merges whatever `mergeStateStatus` says.
function merge(own, method) {
  const tree = mergedTree(own) ?? fail("UNPROCESSABLE", "Pull Request is not mergeable");
  const parents = [own.baseRefName, ...(method === "MERGE" ? [own.headRefOid] : [])].flatMap((parent) => ["-p", parent]);
  const oid = git(own.repository, "commit-tree", tree, ...parents, "-m", `${own.title} (#${own.number})`);
  git(own.repository, "update-ref", `refs/heads/${own.baseRefName}`, oid);
  git(own.fork, "update-ref", "-d", `refs/heads/${own.headRefName}`);
  Object.assign(own, { state: "MERGED", isInMergeQueue: false, mergeCommit: { oid }, method });
}

function mutation(name, change) {
  return ({ input }, { host }) => {
    if (state.refusals[name]) fail(...state.refusals[name]);
    const own = state.pulls.find((each) => `pull-${each.number}` === input.pullRequestId);
    if (input.expectedHeadOid && input.expectedHeadOid !== pull(own).headRefOid) {
      fail("UNPROCESSABLE", "Head branch was modified. Review and try the merge again.");
    }
    return { pullRequest: pull(change(own, input, host) ?? own) };
  };
}

function create(_, input, host) {
  const own = {
    host,
    number: state.pulls.length + state.issues.length + 1,
    state: "OPEN",
    author: VIEWER,
    createdAt: new Date().toISOString(),
    repository: input.repositoryId,
    fork: input.headRepositoryId ?? input.repositoryId,
    baseRefName: input.baseRefName,
    headRefName: input.headRefName.split(":").at(-1),
    title: input.title,
    body: input.body ?? "",
    isDraft: input.draft,
  };
  if (!git(own.fork, "rev-parse", "--verify", `refs/heads/${own.headRefName}`)) fail("UNPROCESSABLE", "Head sha can't be blank");
  if (state.pulls.some((other) => other.state === "OPEN" && other.fork === own.fork && other.headRefName === own.headRefName)) {
    fail("UNPROCESSABLE", "A pull request already exists.");
  }
  state.pulls.push(own);
  return own;
}

const rootValue = {
  viewer: user(VIEWER),
  repository,
  node: ({ id }) => {
    if (id.startsWith("rollup-")) return rollup(id.slice("rollup-".length));
    const [, number, , place] = id.split("-");
    const own = state.pulls.find((each) => each.number === Number(number));
    return place ? thread(own.threads[place], id) : pull(own);
  },
  createPullRequest: mutation("createPullRequest", create),
  updatePullRequest: mutation("updatePullRequest", (own, { body }) => Object.assign(own, { body })),
  mergePullRequest: mutation("mergePullRequest", (own, { mergeMethod }) => merge(own, mergeMethod)),
  enqueuePullRequest: mutation("enqueuePullRequest", (own) => Object.assign(own, { isInMergeQueue: true })),
  markPullRequestReadyForReview: mutation("markPullRequestReadyForReview", (own) => Object.assign(own, { isDraft: false })),
};

function control({ pull: number, merge: method, ...fields }) {
  const own = state.pulls.find((each) => each.number === number);
  Object.assign(own ?? state, fields);
  if (method) merge(own, method);
}

// Returns the status and the body.
async function answer({ url, headers: { host, authorization } }, body) {
  if (url === "/mock") {
    control(JSON.parse(body || "{}"));
    return [200, state];
  }
  state.requests.push(`${host}${url} ${body}`);
  if (!authorization) return [401, { message: "Requires authentication" }];
  if (state.failure) return [state.failure.status, { message: state.failure.message }];
  if (url === (host === "api.github.com" ? "/graphql" : "/api/graphql")) {
    const { query: source, variables: variableValues } = JSON.parse(body);
    const contextValue = { host: host.replace(/^api\./, "") };
    const { data, errors } = await graphql({ schema, source, rootValue, variableValues, contextValue });
    return [200, { data, errors: errors?.map(({ message, path, originalError }) => ({ type: originalError?.type, path, message })) }];
  }
  const log = state.logs[url.match(/\/actions\/jobs\/(\d+)\/logs$/)?.[1]];
  const permission = state.permissions[url.match(/\/collaborators\/(.+)\/permission$/)?.[1]];
  return (log ?? permission) ? [200, log ?? { permission }] : [404, { message: "Not Found" }];
}

createServer(async (request, response) => {
  const [status, reply] = await answer(request, Buffer.concat(await request.toArray()).toString());
  const isText = typeof reply === "string";
  response.writeHead(status, { "Content-Type": isText ? "text/plain" : "application/json; charset=utf-8", ...state.headers });
  response.end(isText ? reply : JSON.stringify(reply));
}).listen(socket, () => process.stdout.write("\n"));
