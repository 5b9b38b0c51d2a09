// Bridgeview's bridge inside OpenCode's terminal interface. The events and orders are those of
// app/fleet/src/providers/bridge.rs.
import { spawn } from "node:child_process";

/** @typedef {import("@opencode-ai/plugin/tui").TuiPluginApi} Api */
/** @typedef {{hook: string, agent: string | null, model: string | null}} Options */
/** @typedef {{order: "prompt", text: string} | {order: "interrupt"}} Order */
/** @typedef {"allow" | "always" | {deny?: {reason: string | null}, choose?: string[][]}} Answer */

class Hook {
  /** @param {string} command */
  constructor(command) {
    this.command = command;
    /** @type {Promise<unknown>} */
    this.queue = Promise.resolve();
  }

  /**
   * Resolves to what the hook printed, or to null.
   * @param {object} event
   * @param {AbortSignal} [signal]
   * @returns {Promise<unknown>}
   */
  run(event, signal) {
    return new Promise((resolve) => {
      const child = spawn("/bin/sh", ["-c", `exec ${this.command}`], { stdio: ["pipe", "pipe", "ignore"], signal });
      let output = "";
      child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
      child.on("error", () => resolve(null));
      child.on("close", (code) => resolve(code === 0 && output ? JSON.parse(output) : null));
      child.stdin.on("error", () => resolve(null)).end(JSON.stringify(event));
    });
  }

  /** @param {object} event */
  tell(event) {
    this.queue = this.queue.then(() => this.run(event));
  }

  /**
   * Starts after the events before it, and holds none back.
   * @param {object} event
   * @param {AbortSignal} signal
   */
  wait(event, signal) {
    return this.queue.then(() => (signal.aborted ? null : this.run(event, signal)));
  }
}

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
 * Returns a function that counts a session's running turn as interrupted.
 * @param {Api} api
 * @param {Hook} hook
 */
function followTurns(api, hook) {
  /** @type {Map<string, {reply?: string, ending?: object}>} */
  const turns = new Map();
  const prompts = new Set();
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
  /** @param {string} sessionID */
  const markInterrupted = (sessionID) => {
    const turn = turns.get(sessionID);
    if (turn) turn.ending = { event: "interrupted" };
  };

  api.event.on("message.updated", ({ properties: { info } }) => {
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
    const turn = turns.get(part.sessionID);
    if (part.type === "text" && prompts.has(part.messageID)) {
      if (!part.synthetic) tellNews({ event: "prompt", text: part.text });
    } else if (turn && part.type === "text") {
      turn.reply = part.text;
    } else if (turn && part.type === "tool" && part.state.status === "running") {
      const { command, filePath, description } = part.state.input;
      tellNews({ event: "tool", doing: `${part.tool} ${command ?? filePath ?? description ?? ""}`.trim() });
    } else if (part.type === "tool" && part.state.status === "completed" && ["edit", "write"].includes(part.tool)) {
      tellNews({ event: "edited", files: [part.state.input.filePath] });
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
    if (isSubagent(api, sessionID)) return;
    const turn = turns.get(sessionID);
    if (status.type === "idle") {
      turns.delete(sessionID);
      if (turn && turns.size === 0) tellNews(turn.ending ?? { event: "stop", message: turn.reply });
    } else {
      turns.set(sessionID, turn ?? {});
      tellNews(status.type === "retry" ? { event: "retry", reason: status.message } : { event: "thinking" });
    }
  });
  return markInterrupted;
}

/**
 * Returns a function that turns down every open request.
 * @param {Api} api
 * @param {Hook} hook
 */
function followRequests(api, hook) {
  /** @type {Map<string, {waiter: AbortController, send: (answer: Answer) => Promise<unknown>}>} */
  const open = new Map();
  /**
   * @param {{id: string, sessionID: string}} request
   * @param {object} shown
   * @param {(answer: Answer) => Promise<unknown>} send
   */
  const ask = async ({ id, sessionID }, shown, send) => {
    const waiter = new AbortController();
    open.set(id, { waiter, send });
    const answer = await hook.wait({ event: "request", by_subagent: isSubagent(api, sessionID), ...shown }, waiter.signal);
    if (answer) await send(/** @type {Answer} */ (answer));
  };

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
        message: typeof answer === "object" ? (answer.deny?.reason ?? undefined) : undefined,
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
    ask(request, { questions }, (answer) =>
      typeof answer === "object" && answer.choose
        ? api.client.question.reply({ requestID: request.id, answers: answer.choose })
        : api.client.question.reject({ requestID: request.id }),
    );
  });
  for (const type of /** @type {const} */ (["permission.replied", "question.replied", "question.rejected"])) {
    api.event.on(type, ({ properties: { requestID } }) => {
      open.get(requestID)?.waiter.abort();
      open.delete(requestID);
    });
  }
  return () => Promise.all([...open.values()].map(({ send }) => send({})));
}

/**
 * @param {Api} api
 * @param {Options} options
 * @param {string} text
 */
async function prompt(api, options, text) {
  const sessionID = shownSession(api) ?? (await api.client.session.create({}, { throwOnError: true })).data.id;
  api.route.navigate("session", { sessionID });
  // Without these, the turn would run as the default agent, even in a session that only plans.
  const last = api.state.session.messages(sessionID).findLast((message) => message.role === "user");
  const [providerID, ...modelID] = options.model?.split("/") ?? [];
  const model = last?.model ?? (providerID ? { providerID, modelID: modelID.join("/") } : undefined);
  const agent = last?.agent ?? options.agent ?? undefined;
  await api.client.session.promptAsync({ sessionID, agent, model, parts: [{ type: "text", text }] }, { throwOnError: true });
}

/**
 * @param {Api} api
 * @param {Options} options
 */
async function listen(api, options) {
  const hook = new Hook(options.hook);
  const markInterrupted = followTurns(api, hook);
  const rejectRequests = followRequests(api, hook);
  while (!api.state.ready) await new Promise((resolve) => setTimeout(resolve, 100));
  for (;;) {
    const order = /** @type {Order | null} */ (await hook.wait({ event: "listen" }, api.lifecycle.signal));
    if (!order) return;
    try {
      const sessionID = shownSession(api);
      if (order.order === "prompt") {
        await prompt(api, options, order.text);
      } else if (order.order === "interrupt" && sessionID) {
        // Between two steps of a turn, an abort leaves no trace.
        markInterrupted(sessionID);
        await api.client.session.abort({ sessionID });
        // An abort leaves dialogs on screen.
        await rejectRequests();
      }
    } catch (error) {
      hook.tell({ event: "failed", message: `OpenCode refused the ${order.order}: ${error}` });
    }
  }
}

export default {
  id: "bridgeview",
  /**
   * @param {Api} api
   * @param {Options} options
   */
  async tui(api, options) {
    listen(api, options);
  },
};
