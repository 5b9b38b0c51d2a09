// What the JavaScript bridges share. The events and orders are those of mod.rs.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { URL } from "node:url";

/** @typedef {{order: "prompt", text: string} | {order: "interrupt"}} Order */
/** @typedef {{deny?: {reason: string | null}, choose?: string[][], content?: Record<string, string | number | boolean | string[]>}} Reply */
/** @typedef {"allow" | "always" | Reply} Answer */

/** The settings of this launch. Each provider adds its own to `hook`. */
export const settings = JSON.parse(readFileSync(new URL("settings.json", import.meta.url), "utf8"));

/** @param {Answer} answer */
export const reasonOf = (answer) => (typeof answer === "object" ? (answer.deny?.reason ?? undefined) : undefined);

/**
 * The prompt that carries the reason for a declined question, which has no place for it.
 * @param {Answer} answer
 */
export const promptForDecline = (answer) => reasonOf(answer) && `I have not picked an answer to your question. ${reasonOf(answer)}`;

export class Hook {
  constructor() {
    /** @type {Promise<unknown>} */
    this.queue = Promise.resolve();
    /** @type {Map<string, {waiter: AbortController, send: (answer: Answer) => Promise<unknown>}>} */
    this.requests = new Map();
  }

  /**
   * Resolves to what the hook printed, or to null.
   * @param {object} event
   * @param {AbortSignal} [signal]
   * @returns {Promise<unknown>}
   */
  run(event, signal) {
    return new Promise((resolve) => {
      const child = spawn("/bin/sh", ["-c", `exec ${settings.hook}`], { stdio: ["pipe", "pipe", "ignore"], signal });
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

  /**
   * Puts a request in the queue, and passes its answer to `send` unless it is withdrawn first.
   * @param {string} id
   * @param {object} shown
   * @param {(answer: Answer) => Promise<unknown>} send
   */
  async ask(id, shown, send) {
    const waiter = new AbortController();
    this.requests.set(id, { waiter, send });
    const answer = await this.wait({ event: "request", ...shown }, waiter.signal);
    if (!answer) return;
    await send(/** @type {Answer} */ (answer)).catch((error) => {
      if (!waiter.signal.aborted) this.tell({ event: "dialog", id, ...shown, title: `Your answer was refused: ${error}` });
      waiter.signal.addEventListener("abort", () => this.tell({ event: "dialog_closed", id }));
    });
  }

  /** @param {string} id */
  withdraw(id) {
    this.requests.get(id)?.waiter.abort();
    this.requests.delete(id);
  }

  denyAll() {
    return Promise.allSettled([...this.requests.values()].map(({ send }) => send({})));
  }

  /**
   * Carries out orders until the signal is aborted or the pane ends.
   * @param {string} label
   * @param {{prompt(text: string): Promise<unknown>, interrupt(): Promise<unknown>}} cli
   * @param {AbortSignal} signal
   */
  async listen(label, cli, signal) {
    for (;;) {
      const order = /** @type {Order | null} */ (await this.wait({ event: "listen" }, signal));
      if (!order) return;
      const done = (order.order === "prompt" ? cli.prompt(order.text) : cli.interrupt()).catch((error) => {
        const cause = `${label} refused it: ${error.message ?? error}`;
        if (signal.aborted) return;
        this.tell(order.order === "prompt" ? { event: "refused", reason: cause } : { event: "failed", message: `The interrupt failed. ${cause}` });
      });
      // A prompt that has to wait must not keep an interrupt from being heard.
      if (order.order !== "prompt") await done;
    }
  }
}
