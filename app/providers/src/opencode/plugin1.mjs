// Bridgeview's bridge inside the terminal interface of OpenCode 1.
import { resolve as resolvePath } from "node:path";
import { argv } from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { Hook, promptForDecline, reasonOf } from "../bridge/hook.mjs";

/** @typedef {import("@opencode-ai/plugin/tui").TuiPluginApi} Api */
/** @typedef {import("../bridge/hook.mjs").Answer} Answer */
/**
 * What is selected below OpenCode's input box.
 * @typedef {object} Selection
 * @property {{current(): {name: string} | undefined}} agent
 * @property {{ready: boolean, current(): Model | undefined, variant: {current(): string | undefined}}} model
 */
/** @typedef {{providerID: string, modelID: string}} Model */

const POLL_MILLIS = 100;

/**
 * @param {Api} api
 * @param {string} sessionID
 */
const isSubagent = (api, sessionID) => Boolean(api.state.session.get(sessionID)?.parentID);

/** @param {Api} api */
function shownSession(api) {
  const route = api.route.current;
  const id = "params" in route ? route.params?.sessionID : undefined;
  return typeof id === "string" ? (api.state.session.get(id)?.parentID ?? id) : undefined;
}

/**
 * The files that a finished tool call wrote, moved or deleted.
 * @param {string} tool
 * @param {{input: Record<string, unknown>, metadata: Record<string, unknown>}} call
 */
function editedFiles(tool, { input, metadata }) {
  const patched = tool === "apply_patch" && Array.isArray(metadata.files) ? metadata.files : [];
  const paths = ["edit", "write"].includes(tool) ? [input.filePath] : patched.flatMap((file) => [file.filePath, file.movePath]);
  return paths.filter((path) => typeof path === "string");
}

/**
 * Returns a function that counts a session's running turn as interrupted.
 * @param {Api} api
 * @param {Hook} hook
 */
function followTurns(api, hook) {
  /** @type {Map<string, {reply?: string, ending?: object}>} */
  const turns = new Map();
  const prompts = new Set();
  const reportedParts = new Set();
  /** @type {Map<string, number>} */
  const sessionCreatedAt = new Map();
  const copiedMessages = new Set();
  const busySubagents = new Set();
  const startedAt = Date.now();
  let background = 0;
  let session = "";
  let title = "";
  let told = "";
  /**
   * OpenCode repeats itself.
   * @param {object} event
   */
  const tellNews = (event) => {
    if (told !== (told = JSON.stringify(event))) hook.tell(event);
  };
  /**
   * OpenCode updates old parts again, and two parts with the same content are still two events.
   * @param {{id: string}} part
   * @param {object} event
   */
  const tellOnce = ({ id }, event) => {
    if (reportedParts.has(id)) return;
    reportedParts.add(id);
    told = "";
    hook.tell(event);
  };
  /** @param {string} sessionID */
  const markInterrupted = (sessionID) => {
    const turn = turns.get(sessionID);
    if (turn) turn.ending = { event: "interrupted" };
  };

  const tellBackground = () => {
    if (turns.size === 0 && background !== busySubagents.size) hook.tell({ event: "background", count: (background = busySubagents.size) });
  };

  api.event.on("session.created", ({ properties: { info } }) => sessionCreatedAt.set(info.id, info.time.created));
  api.event.on("message.updated", ({ properties: { info } }) => {
    // A fork replays its history, whose prompts are not receipts and whose edits are not new.
    if (info.time.created < (sessionCreatedAt.get(info.sessionID) ?? 0)) copiedMessages.add(info.id);
    if (info.role === "assistant" && info.time.completed && info.time.created >= startedAt && !copiedMessages.has(info.id)) {
      const { input, output, reasoning, cache } = info.tokens;
      const tokens = { input, output: output + reasoning, cache_read: cache.read, cache_write: cache.write };
      tellOnce(info, { event: "spent", model: info.modelID, cost: info.cost, ...tokens });
    }
    if (isSubagent(api, info.sessionID)) return;
    // There is no session.error for an abort that comes before the model is asked.
    if (info.role === "assistant" && info.error?.name === "MessageAbortedError") markInterrupted(info.sessionID);
    if (info.role === "user") {
      if (session !== info.sessionID) hook.tell({ event: "session", id: (session = info.sessionID) });
      prompts.add(info.id);
    } else if (info.time.completed && info.tokens.output) {
      const window = api.state.provider.find(({ id }) => id === info.providerID)?.models[info.modelID]?.limit.context;
      const { input, output, cache } = info.tokens;
      const context = input + output + cache.read + cache.write;
      const cost = api.state.session.get(info.sessionID)?.cost;
      hook.tell({ event: "usage", model: info.modelID, context_tokens: context, context_window: window || null, cost });
    }
  });
  api.event.on("session.updated", ({ properties: { info } }) => {
    const isNamed = info.id === session && !info.title.startsWith("New session - ");
    if (isNamed && title !== info.title) hook.tell({ event: "title", title: (title = info.title) });
  });
  api.event.on("message.part.updated", ({ properties: { part } }) => {
    if (copiedMessages.has(part.messageID)) return;
    const turn = turns.get(part.sessionID);
    if (part.type === "text" && prompts.has(part.messageID)) {
      // This is the receipt. OpenCode has stored the message by now, unlike when promptAsync returns.
      if (!part.synthetic) tellOnce(part, { event: "prompt", text: part.text });
    } else if (turn && part.type === "text") {
      turn.reply = part.text;
    } else if (turn && part.type === "tool" && part.state.status === "running") {
      const { command, filePath, description } = part.state.input;
      tellNews({ event: "tool", doing: `${part.tool} ${command ?? filePath ?? description ?? ""}`.trim() });
    } else if (part.type === "tool" && part.state.status === "completed" && !part.state.time.compacted) {
      const folder = api.state.session.get(part.sessionID)?.directory ?? api.state.path.directory;
      const files = editedFiles(part.tool, part.state).map((path) => resolvePath(folder, path));
      if (files.length) tellOnce(part, { event: "edited", files });
    }
  });
  api.event.on("session.error", ({ properties: { sessionID, error } }) => {
    if (sessionID && isSubagent(api, sessionID)) return;
    const failure = { event: "failed", message: String(error?.data.message ?? error?.name ?? "Its turn failed") };
    const ending = error?.name === "MessageAbortedError" ? { event: "interrupted" } : failure;
    const turn = turns.get(sessionID ?? "");
    if (turn) turn.ending = ending;
    else if (sessionID) tellNews(ending);
  });
  api.event.on("session.status", ({ properties: { sessionID, status } }) => {
    if (isSubagent(api, sessionID)) {
      if (status.type === "idle") busySubagents.delete(sessionID);
      else busySubagents.add(sessionID);
      return tellBackground();
    }
    const turn = turns.get(sessionID);
    if (status.type === "idle") {
      turns.delete(sessionID);
      tellBackground();
      if (turn && turns.size === 0) tellNews(turn.ending ?? { event: "stop", message: turn.reply });
    } else {
      turns.set(sessionID, turn ?? {});
      tellNews(status.type === "retry" ? { event: "retry", reason: status.message } : { event: "thinking" });
    }
  });
  return markInterrupted;
}

/**
 * @param {Api} api
 * @param {Hook} hook
 * @param {Prompter} prompter
 */
function followRequests(api, hook, prompter) {
  /**
   * @param {{id: string, sessionID: string}} request
   * @param {object} shown
   * @param {(answer: Answer) => Promise<unknown>} send
   */
  const ask = ({ id, sessionID }, shown, send) => hook.ask(id, { by_subagent: isSubagent(api, sessionID), ...shown }, send);

  api.event.on("permission.asked", ({ properties: request }) => {
    const { command, diff } = request.metadata;
    const rule = { rule: `${request.permission}: ${request.always.join(", ")}`, saved_in: "this run of OpenCode" };
    // A diff's header names its file three times, which would fill the card.
    const edits = typeof diff === "string" ? diff.replace(/^Index: (.*)\n=+\n--- .*\n\+\+\+ .*\n/gm, "$1\n") : null;
    const shown = { title: request.permission, text: command ?? edits ?? request.patterns.join("\n"), always: request.always.length ? rule : null };
    ask(request, shown, (answer) =>
      api.client.permission.reply({
        requestID: request.id,
        reply: answer === "allow" ? "once" : answer === "always" ? "always" : "reject",
        message: reasonOf(answer),
      }),
    );
  });
  api.event.on("question.asked", ({ properties: request }) => {
    const questions = request.questions.map(({ question, options, multiple }) => ({
      text: question,
      options: options.map(({ label }) => label),
      descriptions: options.map(({ description }) => description),
      multiple: Boolean(multiple),
    }));
    ask(request, { questions }, async (answer) => {
      if (typeof answer === "object" && answer.choose) return api.client.question.reply({ requestID: request.id, answers: answer.choose });
      await api.client.question.reject({ requestID: request.id });
      const text = promptForDecline(answer);
      // The rejection ends the turn, which would not read a prompt that came before its end.
      while (text && api.state.session.status(request.sessionID)?.type === "busy") await sleep(POLL_MILLIS);
      return text && prompter.send(text);
    });
  });
  for (const type of /** @type {const} */ (["permission.replied", "question.replied", "question.rejected"])) {
    api.event.on(type, ({ properties: { requestID } }) => hook.withdraw(requestID));
  }
}

/**
 * The plugin API does not expose the selection, and submitting through the input box would run
 * `/name` or `exit` as a command. So an empty slot reads it from the Solid contexts around it.
 * Returns a function that gives the selection: undefined until the slot renders, null if there is none.
 * @param {Api} api
 */
async function findSelection(api) {
  /** @type {Selection | null | undefined} */
  let selection;
  // @ts-expect-error OpenCode provides this module at run time.
  const solid = await import("solid-js").catch(() => null);
  const app = () => {
    const contexts = solid?.getOwner()?.context ?? {};
    const values = Object.getOwnPropertySymbols(contexts).map((key) => contexts[key]);
    selection = values.find((value) => value?.agent?.current && value.model?.current && value.model.variant?.current) ?? null;
    return null;
  };
  api.slots.register({ slots: { app } });
  return () => selection;
}

/** Sends prompts to the session on screen, with the agent, model and variant on screen. */
class Prompter {
  /**
   * @param {Api} api
   * @param {Hook} hook
   * @param {() => Selection | null | undefined} selection
   */
  constructor(api, hook, selection) {
    this.api = api;
    this.hook = hook;
    this.selection = selection;
    /** @type {string | null | undefined} */
    this.reported = undefined;
    // With --fork, the home screen shows until the copy of the session is ready.
    this.awaitsFork = argv.includes("--fork");
  }

  whyHeld() {
    const { renderer, route, state, ui } = this.api;
    const selection = this.selection();
    const id = "params" in route.current ? route.current.params?.sessionID : undefined;
    if (id) this.awaitsFork = false;
    if (ui.dialog.open) return "a dialog is open in its pane";
    if (route.current.name === "session") {
      const session = state.session.get(String(id));
      if (!session) return "its session is still loading";
      if (session.parentID) return "its pane shows a subagent's session";
    } else if (route.current.name !== "home") {
      return "its pane does not show a session";
    } else if (this.awaitsFork) {
      return "its session is still loading";
    } else if (renderer.currentFocusedEditor?.traits.status === "SHELL") {
      // Leaving the home screen keeps a draft, but would turn this one into a prompt.
      return "a shell command is being typed in its pane";
    }
    if (selection === null) return "its mode cannot be read; type in its pane";
    if (!selection?.model.ready || !selection.agent.current()) return "it is still starting";
    return selection.model.current() ? null : "it has no model; connect a provider in its pane";
  }

  /** OpenCode has no event for a change of screen, so this polls until the plugin is unloaded. */
  async reportHolds() {
    while (!this.api.lifecycle.signal.aborted) {
      const reason = this.whyHeld();
      if (reason !== this.reported) this.hook.tell({ event: "held", reason: (this.reported = reason) });
      await sleep(POLL_MILLIS);
    }
  }

  /** A session that was just opened shows the previous mode until its messages have loaded. */
  async isLoaded() {
    const sessionID = shownSession(this.api);
    if (!sessionID || this.api.state.session.messages(sessionID).length) return true;
    const { data } = await this.api.client.session.messages({ sessionID, limit: 1 }, { throwOnError: true });
    return data.length === 0 && sessionID === shownSession(this.api);
  }

  /** @param {string} text */
  async send(text) {
    const { client, lifecycle, route } = this.api;
    // An order can cross the report of a hold. The screen can also change while isLoaded waits.
    while (this.whyHeld() || !(await this.isLoaded()) || this.whyHeld()) {
      await sleep(POLL_MILLIS, undefined, { signal: lifecycle.signal });
    }
    const selection = /** @type {Selection} */ (this.selection());
    const agent = selection.agent.current()?.name;
    const { providerID, modelID } = /** @type {Model} */ (selection.model.current());
    const variant = selection.model.variant.current();
    let sessionID = shownSession(this.api);
    if (!sessionID) {
      const model = { providerID, id: modelID, variant };
      sessionID = (await client.session.create({ agent, model }, { throwOnError: true })).data.id;
      route.navigate("session", { sessionID });
    }
    const model = { providerID, modelID };
    await client.session.promptAsync({ sessionID, agent, model, variant, parts: [{ type: "text", text }] }, { throwOnError: true });
  }
}

/**
 * @param {Api} api
 * @param {() => Selection | null | undefined} selection
 */
async function listen(api, selection) {
  const hook = new Hook();
  const markInterrupted = followTurns(api, hook);
  const prompter = new Prompter(api, hook, selection);
  followRequests(api, hook, prompter);
  const interrupt = async () => {
    const sessionID = shownSession(api);
    if (!sessionID) return;
    // Between two steps of a turn, an abort leaves no trace.
    markInterrupted(sessionID);
    await api.client.session.abort({ sessionID });
    // An abort leaves dialogs on screen.
    await hook.denyAll();
  };

  while (!api.state.ready) await sleep(POLL_MILLIS);
  prompter.reportHolds();
  await hook.listen("OpenCode", { prompt: (text) => prompter.send(text), interrupt }, api.lifecycle.signal);
}

export default {
  id: "bridgeview",
  /** @param {Api} api */
  async tui(api) {
    listen(api, await findSelection(api));
  },
};
