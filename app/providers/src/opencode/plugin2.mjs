// Bridgeview's bridge inside the terminal interface of OpenCode 2.
import { resolve as resolvePath } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

import { Hook, promptForDecline, reasonOf, settings } from "../bridge/hook.mjs";

/** @typedef {import("@opencode/plugin/tui/context").Context} Api */
/** @typedef {{agent: {current(): {id: string} | undefined}}} Selection */
/** @typedef {{name: string, input?: Record<string, unknown>}} Call */

const POLL_MILLIS = 100;
const EDITORS = ["edit", "write"];

/** Follows the sessions that this pane has shown. With `--server`, events of other panes arrive too. */
class Sessions {
  /**
   * @param {Api} api
   * @param {Hook} hook
   */
  constructor(api, hook) {
    this.api = api;
    this.hook = hook;
    /** @type {Set<string>} */
    this.own = new Set();
    /** @type {Map<string, string>} */
    this.parents = new Map();
    this.reported = "";
    api.data.on("session.created", ({ data }) => void (data.parentID && this.parents.set(data.sessionID, data.parentID)));
  }

  /**
   * @param {string} id
   * @returns {string}
   */
  root(id) {
    const parent = this.parents.get(id) ?? this.api.data.session.get(id)?.parentID;
    return parent ? this.root(parent) : id;
  }

  shown() {
    const route = this.api.ui.router.current();
    const id = route.type === "session" ? this.root(route.sessionID) : undefined;
    if (id) this.own.add(id);
    return id;
  }

  /** @param {string} id */
  isOwn(id) {
    this.shown();
    return this.own.has(this.root(id));
  }

  /** @param {string} id */
  isMain(id) {
    return this.isOwn(id) && this.root(id) === id;
  }

  /** @param {string} id */
  report(id) {
    if (this.reported !== id) this.hook.tell({ event: "session", id: (this.reported = id) });
  }
}

/**
 * @param {Api} api
 * @param {Hook} hook
 * @param {Sessions} sessions
 */
function followTurns({ data: store }, hook, sessions) {
  /** @type {Map<string, string | undefined>} The last reply of each running turn. */
  const turns = new Map();
  const busySubagents = new Set();
  /** @type {Map<string, string>} */
  const prompts = new Map();
  let background = 0;
  const tellBackground = () => {
    const shells = store.shell.list().filter((shell) => shell.status === "running" && sessions.isOwn(String(shell.metadata.sessionID)));
    const count = busySubagents.size + shells.length;
    if (turns.size === 0 && count !== background) hook.tell({ event: "background", count: (background = count) });
  };
  /**
   * @param {string} id
   * @param {object} ending
   */
  const end = (id, ending) => {
    const hadTurn = turns.delete(id);
    busySubagents.delete(id);
    tellBackground();
    if (hadTurn && turns.size === 0) hook.tell(ending);
  };

  store.on("session.inbox.enqueued", ({ data: { sessionID, inboxID, item } }) => {
    if (item.type === "user" && sessions.isMain(sessionID)) prompts.set(inboxID, item.payload.text);
  });
  store.on("session.inbox.delivered", ({ data: { sessionID, inboxID } }) => {
    const text = prompts.get(inboxID);
    if (!prompts.delete(inboxID)) return;
    sessions.report(sessionID);
    turns.set(sessionID, turns.get(sessionID));
    hook.tell({ event: "prompt", text });
  });
  // An execution that only moves the session has no step, and is no turn.
  store.on("session.step.started", ({ data: { sessionID } }) => {
    if (sessions.isMain(sessionID)) {
      turns.set(sessionID, turns.get(sessionID));
      hook.tell({ event: "thinking" });
    } else if (sessions.isOwn(sessionID)) {
      busySubagents.add(sessionID);
      tellBackground();
    }
  });
  store.on("session.text.ended", ({ data: { sessionID, text } }) => void (turns.has(sessionID) && turns.set(sessionID, text)));
  store.on("session.retry.scheduled", ({ data: { sessionID, error } }) => {
    if (turns.has(sessionID)) hook.tell({ event: "retry", reason: error.message });
  });
  store.on("session.renamed", ({ data: { sessionID, title } }) => {
    if (sessionID === sessions.reported) hook.tell({ event: "title", title });
  });
  store.on("session.execution.succeeded", ({ data }) => end(data.sessionID, { event: "stop", message: turns.get(data.sessionID) }));
  store.on("session.execution.interrupted", ({ data }) => end(data.sessionID, { event: "interrupted" }));
  store.on("session.execution.failed", ({ data: { sessionID, error } }) => {
    // It may fail before it takes the prompt.
    if (sessions.isMain(sessionID)) turns.set(sessionID, undefined);
    end(sessionID, { event: "failed", message: error.message });
  });
  store.on("shell.exited", () => void sleep(0).then(tellBackground));
}

/**
 * @param {Api} api
 * @param {Hook} hook
 * @param {Sessions} sessions
 */
function followUsage({ data: store }, hook, sessions) {
  /** @type {Map<string, {id: string, providerID: string}>} */
  const models = new Map();
  store.on("session.step.started", ({ data }) => void models.set(data.sessionID, data.model));
  store.on("session.step.ended", ({ data: { sessionID, tokens, cost } }) => {
    if (!sessions.isOwn(sessionID)) return;
    const { input, output, reasoning, cache } = tokens;
    const model = models.get(sessionID);
    hook.tell({ event: "spent", model: model?.id, cost, input, output: output + reasoning, cache_read: cache.read, cache_write: cache.write });
    if (sessionID !== sessions.reported) return;
    const known = store.location.model.list()?.find(({ id, providerID }) => id === model?.id && providerID === model.providerID);
    const context = input + output + cache.read + cache.write;
    hook.tell({ event: "usage", model: model?.id, context_tokens: context, context_window: known?.limit.context || null });
  });
  store.on("session.usage.updated", ({ data: { sessionID, cost } }) => {
    if (sessionID === sessions.reported && cost) hook.tell({ event: "usage", cost });
  });
}

/**
 * Returns the calls that are under way, by id.
 * @param {Api} api
 * @param {Hook} hook
 * @param {Sessions} sessions
 */
function followTools({ data: store }, hook, sessions) {
  /** @type {Map<string, Call>} */
  const calls = new Map();
  store.on("session.tool.input.started", ({ data: { sessionID, id, name } }) => void (sessions.isOwn(sessionID) && calls.set(id, { name })));
  store.on("session.tool.called", ({ data: { sessionID, id, input } }) => {
    const call = calls.get(id);
    if (!call) return;
    call.input = input;
    const doing = `${call.name} ${input.command ?? input.path ?? input.description ?? ""}`.trim();
    if (sessions.isMain(sessionID)) hook.tell({ event: "tool", doing });
  });
  store.on("session.tool.success", ({ data: { sessionID, id } }) => {
    const { name = "", input = {} } = calls.get(id) ?? {};
    calls.delete(id);
    const patched = [...String(input.patchText ?? "").matchAll(/^\*\*\* (?:Add File|Update File|Delete File|Move to): (.+)$/gm)];
    const paths = EDITORS.includes(name) ? [String(input.path)] : patched.map((match) => match[1]);
    const folder = (store.session.get(sessionID)?.location ?? store.location.default()).directory;
    if (paths.length) hook.tell({ event: "edited", files: paths.map((path) => resolvePath(folder, path)) });
  });
  store.on("session.tool.failed", ({ data: { id } }) => void calls.delete(id));
  return calls;
}

/**
 * @param {Api} api
 * @param {Hook} hook
 * @param {Sessions} sessions
 * @param {Map<string, Call>} calls
 */
function followRequests({ data: store, client }, hook, sessions, calls) {
  store.on("permission.asked", ({ data: { id, sessionID, action, resources, save, metadata, source } }) => {
    if (!sessions.isOwn(sessionID)) return;
    const call = calls.get(source?.id ?? "");
    /** @type {{file: string, patch: string}[]} */
    const files = metadata?.files ?? [];
    const edits = files.map(({ file, patch }) => `${file}\n${patch.replace(/^Index: .*\n=+\n--- .*\n\+\+\+ .*\n/, "")}`).join("\n");
    // The resources of a command are only its parts, and those of an MCP tool leave out its arguments.
    const { command, workdir, ...others } = call?.input ?? {};
    const inFolder = workdir ? `cd ${JSON.stringify(workdir)} && ${command}` : command;
    const text = edits || (action === "shell" && command ? inFolder : [...resources, call?.input && JSON.stringify(call.input, null, 2)].filter(Boolean).join("\n"));
    const remarks = action === "shell" ? Object.entries(others).map(([name, value]) => `${name}: ${JSON.stringify(value)}`) : [];
    const always = save?.length ? { rule: `${action}: ${save.join(", ")}`, saved_in: "OpenCode's rules for this project" } : null;
    hook.ask(id, { title: [action, ...remarks].join(" · "), text, always, by_subagent: !sessions.isMain(sessionID) }, (answer) => {
      const decision = answer === "allow" ? "once" : answer === "always" ? "always" : "reject";
      return client.permission.reply({ sessionID, requestID: id, decision, message: reasonOf(answer) });
    });
  });
  store.on("form.created", ({ data: { form } }) => {
    const { id: formID, sessionID, fields } = form;
    if (!sessions.isOwn(sessionID)) return;
    // Other forms may ask for a secret, which the queue would store. The terminal's report opens their card.
    if (form.metadata?.kind !== "question") return;
    const choices = fields.map((field) => ("options" in field && field.options) || []);
    const questions = fields.map((field, index) => ({
      text: field.description ?? field.title ?? field.key,
      options: choices[index].map(({ label }) => label),
      descriptions: choices[index].map(({ description }) => description ?? ""),
      multiple: field.type === "multiselect",
    }));
    hook.ask(formID, { questions, by_subagent: !sessions.isMain(sessionID) }, async (answer) => {
      const chosen = typeof answer === "object" && answer.choose;
      if (!chosen) {
        await store.session.form.cancel({ sessionID, formID });
        const text = promptForDecline(answer);
        // The cancel ends the turn, and would take a prompt that came before its end with it.
        while (text && store.session.status(sessionID) === "running") await sleep(POLL_MILLIS);
        return text && client.session.prompt({ sessionID: sessions.root(sessionID), text });
      }
      const entries = fields.map(({ key, type }, index) => {
        const values = chosen[index].map((text) => choices[index].find(({ label }) => label === text)?.value ?? text);
        return [key, type === "multiselect" ? values : values[0]];
      });
      return store.session.form.reply({ sessionID, formID, answer: Object.fromEntries(entries) });
    });
  });
  store.on("permission.replied", ({ data }) => hook.withdraw(data.requestID));
  store.on("form.replied", ({ data }) => hook.withdraw(data.id));
  store.on("form.cancelled", ({ data }) => hook.withdraw(data.id));
}

/**
 * The plugin API does not expose the selected agent, so an empty slot reads it from the Solid contexts around it.
 * Returns a function that gives the selection: undefined until the slot renders, null if there is none.
 * @param {Api} api
 */
async function findSelection(api) {
  /** @type {Selection | null | undefined} */
  let selection;
  // @ts-expect-error OpenCode provides this module at run time.
  const solid = await import("solid-js").catch(() => null);
  const render = () => {
    const contexts = solid?.getOwner()?.context ?? {};
    const values = Object.getOwnPropertySymbols(contexts).map((key) => contexts[key]);
    selection = values.find((value) => value?.agent?.current && value.model?.current) ?? null;
    return null;
  };
  api.ui.slot({ append: "app", render });
  return () => selection;
}

/**
 * Shows the session that this launch resumes or forks, in this launch's folder.
 * @param {Api} api
 * @param {Sessions} sessions
 */
async function openSession({ client, data: store, ui }, sessions) {
  const wanted = { sessionID: settings.session };
  const session = await (settings.forks ? client.session.fork(wanted) : client.session.get(wanted));
  const sessionID = session.id;
  const { directory } = store.location.default();
  if (session.location.directory !== directory) {
    await client.session.move({ sessionID, directory });
    while ((await client.session.get({ sessionID })).location.directory !== directory) await sleep(POLL_MILLIS);
  }
  if (settings.agent) await client.session.switchAgent({ sessionID, agent: settings.agent });
  const [, providerID, id, variant] = /^([^/]+)\/([^#]+)(?:#(.+))?$/.exec(settings.model ?? "") ?? [];
  if (id) await client.session.switchModel({ sessionID, model: { providerID, id, variant } });
  await store.session.sync(sessionID);
  ui.router.navigate({ type: "session", sessionID });
  sessions.report(sessionID);
}

/** Sends prompts to the session on screen, with the agent and model on screen. */
class Prompter {
  /**
   * @param {Api} api
   * @param {Sessions} sessions
   * @param {() => Selection | null | undefined} selection
   * @param {AbortSignal} signal
   */
  constructor(api, sessions, selection, signal) {
    this.api = api;
    this.sessions = sessions;
    this.selection = selection;
    this.signal = signal;
  }

  whyHeld() {
    const { data: store, renderer, ui } = this.api;
    const route = ui.router.current();
    if (route.type === "plugin") return "its pane does not show a session";
    if (route.type === "session") {
      const session = store.session.get(route.sessionID);
      if (!session) return "its session is still loading";
      if (session.parentID) return "its pane shows a subagent's session";
    } else if (renderer.currentFocusedEditor?.plainText && this.api.keymap.mode.current() !== "modal") {
      // A new session does not get the home screen's draft.
      return "you have an unsent draft in the pane";
    }
    if (this.selection() === null) return "its mode cannot be read; type in its pane";
    if (!this.selection()?.agent.current()) return "it is still starting";
    return ui.model.current() ? null : "it has no model; connect a provider in its pane";
  }

  /**
   * OpenCode has no event for a change of screen, so this polls until the plugin is unloaded.
   * @param {Hook} hook
   */
  async reportHolds(hook) {
    for (let reported; !this.signal.aborted; await sleep(POLL_MILLIS)) {
      const reason = this.whyHeld();
      if (reason !== reported) hook.tell({ event: "held", reason: (reported = reason) });
    }
  }

  /** @param {string} text */
  async send(text) {
    const { client, data: store, ui } = this.api;
    // An order can cross the report of a hold.
    while (this.whyHeld()) await sleep(POLL_MILLIS, undefined, { signal: this.signal });
    const agent = this.selection()?.agent.current()?.id ?? "";
    const { providerID = "", modelID = "", variant } = ui.model.current() ?? {};
    const model = { providerID, id: modelID, variant };
    let sessionID = this.sessions.shown();
    if (sessionID) {
      if (store.session.get(sessionID)?.agent !== agent) await client.session.switchAgent({ sessionID, agent });
      await client.session.switchModel({ sessionID, model });
    } else {
      sessionID = (await client.session.create({ agent, model, location: store.location.default() })).id;
      this.sessions.own.add(sessionID);
      ui.router.navigate({ type: "session", sessionID });
    }
    await client.session.prompt({ sessionID, text });
  }
}

/**
 * @param {Api} api
 * @param {() => Selection | null | undefined} selection
 * @param {AbortSignal} signal
 */
async function listen(api, selection, signal) {
  const hook = new Hook();
  const sessions = new Sessions(api, hook);
  followUsage(api, hook, sessions);
  followTurns(api, hook, sessions);
  followRequests(api, hook, sessions, followTools(api, hook, sessions));
  // OpenCode loads its plugins again when their configuration changes.
  const [launch, update] = api.storage.memory("launch", { initial: { isNew: true } });
  if (launch.isNew && settings.session) {
    update((draft) => void (draft.isNew = false));
    await openSession(api, sessions).catch((error) => {
      hook.tell({ event: "failed", message: `OpenCode cannot open the session ${settings.session}, so a prompt would start a new one: ${error.message}` });
    });
  }
  const prompter = new Prompter(api, sessions, selection, signal);
  const interrupt = async () => {
    // An interrupt would leave a dialog on screen that can no longer be answered.
    await hook.denyAll();
    const running = [...sessions.own].filter((id) => api.data.session.status(id) === "running");
    await Promise.all(running.map((sessionID) => api.client.session.interrupt({ sessionID })));
  };
  prompter.reportHolds(hook);
  await hook.listen("OpenCode", { prompt: (text) => prompter.send(text), interrupt }, signal);
}

export default {
  id: "bridgeview",
  /** @param {Api} api */
  async setup(api) {
    const unloaded = new AbortController();
    listen(api, await findSelection(api), unloaded.signal);
    return () => unloaded.abort();
  },
};
