// Bridgeview's bridge inside Pi. Pi runs this function again for each session.
import { resolve as resolvePath } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Hook, settings } from "../bridge/hook.mjs";

/** @typedef {import("@earendil-works/pi-coding-agent").ExtensionAPI} Api */
/** @typedef {import("@earendil-works/pi-coding-agent").ExtensionContext} Context */

const POLL_MILLIS = 50;
const EDITORS = ["edit", "write"];

/** @param {string | {type: string, text?: string}[]} content */
const textOf = (content) => (typeof content === "string" ? content : content.flatMap(({ text }) => text ?? []).join("\n"));

/**
 * @param {Api} pi
 * @param {Hook} hook
 * @param {{text?: string}} sent The prompt of the last order, until Pi takes it.
 */
function followTurns(pi, hook, sent) {
  /** @type {{reply?: string, error?: string}} */
  let turn = {};
  /** @type {Map<string, string>} */
  const edits = new Map();

  pi.on("agent_start", () => hook.tell(turn.error ? { event: "retry", reason: turn.error } : { event: "thinking" }));
  pi.on("message_end", ({ message }, context) => {
    if (message.role === "user") {
      hook.tell({ event: "prompt", text: sent.text ?? textOf(message.content) });
      sent.text = undefined;
    } else if (message.role === "assistant") {
      const { input, output, cacheRead, cacheWrite, cost } = message.usage;
      turn = { reply: textOf(message.content) || turn.reply, error: message.stopReason === "error" ? (message.errorMessage ?? "Its turn failed") : undefined };
      if (input + output) hook.tell({ event: "spent", model: message.model, cost: cost.total, input, output, cache_read: cacheRead, cache_write: cacheWrite });
    } else if (message.role === "toolResult") {
      tellUsage(hook, context);
    }
  });
  // Another extension may rewrite a prompt, so the receipt quotes the order unless the user has typed since.
  pi.on("input", ({ source }) => void (source !== "extension" && (sent.text = undefined)));
  pi.on("tool_execution_start", ({ toolCallId, toolName, args }, { cwd }) => {
    hook.tell({ event: "tool", doing: `${toolName} ${args?.command ?? args?.path ?? ""}`.trim() });
    if (EDITORS.includes(toolName)) edits.set(toolCallId, resolvePath(cwd, String(args?.path)));
  });
  pi.on("tool_execution_end", ({ toolCallId, isError }) => {
    if (edits.has(toolCallId) && !isError) hook.tell({ event: "edited", files: [edits.get(toolCallId)] });
    edits.delete(toolCallId);
    hook.tell({ event: "thinking" });
  });
  // `agent_end` also comes before each retry.
  pi.on("agent_settled", ({ aborted }, context) => {
    tellUsage(hook, context);
    hook.tell(aborted ? { event: "interrupted" } : turn.error ? { event: "failed", message: turn.error } : { event: "stop", message: turn.reply });
    turn = {};
  });
}

/**
 * @param {Hook} hook
 * @param {Context} context
 */
function tellUsage(hook, context) {
  const usage = context.getContextUsage();
  const costs = context.sessionManager.getEntries().map((entry) => (entry.type === "message" && entry.message.role === "assistant" ? entry.message.usage.cost.total : 0));
  const cost = costs.reduce((sum, next) => sum + next, 0) || null;
  hook.tell({ event: "usage", model: context.model?.id, context_tokens: usage?.tokens, context_window: usage?.contextWindow, cost });
}

/** @param {Api} pi */
export default function (pi) {
  const hook = new Hook();
  const ended = new AbortController();
  /** @type {{text?: string}} */
  const sent = {};
  if (settings.server) pi.registerMcpServer("bridgeview", settings.server);
  followTurns(pi, hook, sent);

  pi.on("session_start", (_, context) => {
    const { sessionManager, modelRegistry } = context;
    hook.tell({ event: "session", id: sessionManager.getSessionId(), transcript: sessionManager.getSessionFile() });
    /** @param {string} text */
    const prompt = async (text) => {
      // Pi would refuse a prompt during a compaction, and only its screen would say so.
      while (!context.isIdle()) await sleep(POLL_MILLIS, undefined, { signal: ended.signal });
      if (!context.model || !modelRegistry.hasConfiguredAuth(context.model)) throw new Error("it has no model with a key; use /login or /model in its pane");
      sent.text = text;
      pi.sendUserMessage(text, { deliverAs: "followUp" });
    };
    hook.listen("Pi", { prompt, interrupt: async () => context.abort() }, ended.signal);
  });
  pi.on("model_select", (_, context) => tellUsage(hook, context));
  pi.on("session_info_changed", ({ name }) => void (name && hook.tell({ event: "title", title: name })));
  pi.on("session_shutdown", async () => {
    ended.abort();
    // The next session's events must come after these.
    await hook.queue;
  });
}
