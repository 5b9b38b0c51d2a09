// Bridgeview's bridge beside Copilot CLI. Copilot starts one such process for each session, and keeps it when the
// pane moves on to another. Only the one whose session is on screen takes orders.
import { joinSession } from "@github/copilot-sdk/extension";
import { resolve as resolvePath, join } from "node:path";

import { Hook, promptForDecline, reasonOf } from "../bridge/hook.mjs";

/** @typedef {import("@github/copilot-sdk").PermissionRequest} Permission */

const hook = new Hook();
// Without a handler, Copilot would neither show its requests to the extension nor take an answer from it.
const session = await joinSession({ onPermissionRequest: () => ({ kind: "no-result" }) });
/** @type {AbortController | undefined} */
let listener;
/** @type {{reply?: string, error?: string} | undefined} */
let turn;
let background = 0;

/**
 * Only the session on screen sets the agent's state.
 * @param {object} event
 */
const tellIfShown = (event) => void (listener && hook.tell(event));

/** A turn that goes on out of sight counts as background work. */
function stopListening() {
  if (turn) tellIfShown({ event: "interrupted" });
  listener?.abort();
  listener = undefined;
  tellBackground();
}

function listen() {
  if (listener) return;
  listener = new AbortController();
  const transcript = session.workspacePath && join(session.workspacePath, "events.jsonl");
  hook.tell({ event: "session", id: session.sessionId, transcript });
  if (turn) hook.tell({ event: "thinking" });
  hook.listen("Copilot", { prompt: (prompt) => session.send({ prompt }), interrupt: () => session.abort() }, listener.signal);
}

/** The types of the tasks that run, and "schedule" for each scheduled prompt. A session that is closing has none. */
async function backgroundWork() {
  const [{ tasks }, { entries }] = await Promise.all([session.rpc.tasks.list(), session.rpc.schedule.list()]).catch(() => [{ tasks: [] }, { entries: [] }]);
  return [...(tasks ?? []).filter(({ status }) => status === "running").map(({ type }) => type), ...(entries ?? []).map(() => "schedule")];
}

async function tellBackground() {
  const { length } = await backgroundWork();
  const count = turn && !listener ? 1 : length;
  if (count !== background) hook.tell({ event: "background", count: (background = count) });
}

/** @param {boolean | undefined} isAborted */
function endTurn(isAborted) {
  if (!turn) return;
  tellIfShown(isAborted ? { event: "interrupted" } : turn.error ? { event: "failed", message: turn.error } : { event: "stop", message: turn.reply });
  turn = undefined;
  tellBackground();
}

function followTurns() {
  session.on("user.message", ({ agentId, data }) => {
    if (agentId) return;
    turn = {};
    tellIfShown({ event: "prompt", text: data.content });
  });
  session.on("assistant.turn_start", ({ agentId }) => {
    if (agentId) return;
    // A new object, so that a check of the last idle moment sees that the turn has gone on.
    turn = { ...turn };
    tellIfShown({ event: "thinking" });
  });
  session.on("assistant.message", ({ agentId, data }) => {
    if (turn && !agentId) turn = { reply: data.content || turn.reply };
  });
  session.on("session.info", ({ data }) => void (turn && data.infoType === "model_retry" && tellIfShown({ event: "retry", reason: data.message })));
  session.on("session.error", ({ agentId, data }) => {
    if (agentId) return;
    if (turn) turn.error = data.message;
    else tellIfShown({ event: "failed", message: data.message });
  });
  session.on("session.idle", ({ agentId, data }) => void (agentId || endTurn(data.aborted)));
  // That event waits for commands in the background, and a server never ends. Only a subagent keeps the turn open.
  session.on("assistant.idle", async ({ agentId, data }) => {
    const idleTurn = turn;
    const work = await backgroundWork();
    if (!agentId && turn === idleTurn && work.includes("shell") && !work.includes("agent")) endTurn(data.aborted);
  });
  session.on("session.background_tasks_changed", () => void (turn || tellBackground()));
  session.on("tool.execution_start", ({ agentId, data }) => {
    const { command, path, description } = Object(data.arguments);
    if (turn && !agentId) tellIfShown({ event: "tool", doing: `${data.toolName} ${command ?? path ?? description ?? ""}`.trim() });
  });
  session.on("tool.execution_complete", ({ data: { fileEdits, success } }) => {
    if (success && fileEdits) hook.tell({ event: "edited", files: fileEdits.map(({ path }) => resolvePath(path)) });
  });
  session.on("session.title_changed", ({ data }) => tellIfShown({ event: "title", title: data.title }));
}

function followUsage() {
  session.on("session.usage_info", ({ agentId, data }) => {
    if (!agentId) tellIfShown({ event: "usage", context_tokens: data.currentTokens, context_window: data.tokenLimit });
  });
  session.on("assistant.usage", ({ agentId, data }) => {
    const { model, inputTokens = 0, outputTokens: output = 0, cacheReadTokens: cache_read = 0, cacheWriteTokens: cache_write = 0 } = data;
    hook.tell({ event: "spent", model, input: Math.max(0, inputTokens - cache_read - cache_write), output, cache_read, cache_write });
    if (!agentId) tellIfShown({ event: "usage", model });
  });
}

/**
 * The card's text, and what "always" allows.
 * @param {Permission} request
 */
function describe(request) {
  if (request.kind === "shell") {
    const commandIdentifiers = request.commands.map(({ identifier }) => identifier);
    const rule = `every ${commandIdentifiers.map((name) => `\`${name}\``).join(" and ")} command`;
    const approval = /** @type {const} */ ({ kind: "commands", commandIdentifiers });
    return { text: request.fullCommandText, always: request.canOfferSessionApproval ? { rule, approval } : undefined };
  }
  if (request.kind === "write") {
    const always = { rule: "every edit", approval: /** @type {const} */ ({ kind: "write" }) };
    return { text: request.diff.trim() || request.fileName, always: request.canOfferSessionApproval ? always : undefined };
  }
  return { text: JSON.stringify({ ...request, kind: undefined, toolCallId: undefined }, null, 2) };
}

/** Copilot says when each request ends. One of a session out of sight outlasts the turns on screen. */
function followRequests() {
  const { permissions, ui } = session.rpc;
  session.on("permission.requested", ({ data: { requestId, permissionRequest: request, promptRequest, resolvedByHook } }) => {
    if (resolvedByHook) return;
    const { text, always } = describe(request);
    // Copilot asks separately for a path outside the allowed folders.
    const paths = promptRequest?.kind === "path" ? `access to ${promptRequest.paths.join(", ")}` : undefined;
    const title = [request.kind, paths, "requestSandboxBypass" in request && request.requestSandboxBypass && "outside the sandbox"].filter(Boolean).join(", ");
    const rule = always && !paths ? { rule: always.rule, saved_in: "this session" } : null;
    hook.ask(requestId, { title, text, always: rule, outlasts_turn: true }, (answer) => {
      /** @type {Parameters<typeof permissions.handlePendingPermissionRequest>[0]["result"]} */
      const result =
        answer === "allow" ? { kind: "approve-once" }
        : answer === "always" ? { kind: "approve-for-session", approval: always?.approval }
        : { kind: "reject", feedback: reasonOf(answer) };
      return permissions.handlePendingPermissionRequest({ requestId, result });
    });
  });
  session.on("elicitation.requested", ({ data: { requestId, message, requestedSchema, elicitationSource, url } }) => {
    // An MCP server's form may ask for a secret, which the queue would store.
    if (url || elicitationSource) {
      return hook.tell({ event: "dialog", id: requestId, kind: "question", text: message });
    }
    const form = { message, fields: Object.entries(requestedSchema?.properties ?? {}), required: requestedSchema?.required ?? [], takes_free_text: true };
    hook.ask(requestId, { form, outlasts_turn: true }, async (answer) => {
      const prompt = promptForDecline(answer);
      if (prompt) await session.send({ prompt, mode: "immediate" });
      const content = typeof answer === "object" ? answer.content : undefined;
      return ui.handlePendingElicitation({ requestId, result: content ? { action: "accept", content } : { action: "decline" } });
    });
  });
  session.on("user_input.requested", ({ data: { requestId, question, choices = [], allowFreeform } }) => {
    hook.ask(requestId, { questions: [{ text: question, options: choices, options_only: allowFreeform === false }], outlasts_turn: true }, (answer) => {
      const text = (typeof answer === "object" && answer.choose?.[0][0]) || (reasonOf(answer) ?? "The user declined to answer.");
      return ui.handlePendingUserInput({ requestId, response: { answer: text, wasFreeform: !choices.includes(text) } });
    });
  });
  session.on("exit_plan_mode.requested", ({ data: { requestId, planContent, summary } }) => {
    hook.ask(requestId, { kind: "plan", outlasts_turn: true, text: planContent.trim() || summary }, (answer) => {
      const approval = /** @type {const} */ ({ approved: true, selectedAction: "interactive", autoApproveEdits: false });
      return ui.handlePendingExitPlanMode({ requestId, response: answer === "allow" ? approval : { approved: false, feedback: reasonOf(answer) } });
    });
  });
  for (const type of /** @type {const} */ (["permission.completed", "user_input.completed", "exit_plan_mode.completed", "elicitation.completed"])) {
    session.on(type, ({ data: { requestId } }) => {
      if (hook.requests.has(requestId)) hook.withdraw(requestId);
      else if (type === "elicitation.completed") hook.tell({ event: "dialog_closed", id: requestId });
    });
  }
}

/** The SDK passes these notifications only to its client, which an extension cannot reach. */
function followScreen() {
  /** @param {import("@github/copilot-sdk").SessionLifecycleEvent} event */
  const follow = ({ type, sessionId }) => {
    if (sessionId !== session.sessionId) return;
    if (type === "session.foreground") listen();
    if (type === "session.background") stopListening();
  };
  session["connection"].onNotification("session.lifecycle", follow);
}

followTurns();
followUsage();
followRequests();
followScreen();
listen();
