"""Bridgeview's bridge inside Hermes. Outside a Bridgeview pane it does nothing.

The events and orders are those of ../bridge/mod.rs. Hermes has no public way
to answer its dialogs, so each private field is looked for before it is used.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

# Taken out, so that a Hermes that this one starts does not speak for the pane.
HOOK = os.environ.pop("BRIDGEVIEW_HOOK", "")


def start_hook(event: Json) -> subprocess.Popen[bytes]:
    # In a group of its own, so that a Ctrl+C that the terminal turns into a signal does not end it.
    pipe = subprocess.PIPE
    hook = subprocess.Popen(f"exec {HOOK}", shell=True, stdin=pipe, stdout=pipe, process_group=0)
    if hook.stdin:
        with hook.stdin as payload:
            payload.write(json.dumps(event).encode())
    return hook


def output_of(hook: subprocess.Popen[bytes]) -> Any:
    printed = hook.stdout.read() if hook.stdout else b""
    return json.loads(printed) if hook.wait() == 0 and printed else None


def tell(event: str, **fields: Any) -> None:
    output_of(start_hook({"event": event, **fields}))


def in_background(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def expiry(section: str, default: int, before: str, after: str) -> Json:
    settings = getattr(sys.modules.get("cli"), "CLI_CONFIG", {}).get(section) or {}
    seconds = settings.get("timeout", default)
    if section == "clarify" and type(seconds) in (int, float) and seconds <= 0:
        return {}
    return {
        "title": f"{before}Hermes waits {seconds} s for an answer, then {after}",
        "seconds_to_answer": seconds if type(seconds) in (int, float) else None,
    }


def default_approval_seconds() -> Any:
    """It is 60 in 0.19.0, and longer since."""
    defaults = getattr(sys.modules.get("hermes_cli.config"), "DEFAULT_CONFIG", {})
    return (defaults.get("approvals") or {}).get("timeout", 60)


def clarify_questions(arguments: Json) -> list[Json]:
    """Versions after 0.19.0 take a list of questions in place of one."""
    return [
        {
            "text": str(entry.get("question", "")).strip(),
            "options": [str(choice) for choice in entry.get("choices") or []],
            "multiple": bool(entry.get("multi_select")),
        }
        for entry in arguments.get("questions") or [arguments]
        if isinstance(entry, dict)
    ]


def shows(state: Json, shown: Json) -> bool:
    """Whether Hermes' open dialog is the one that the card shows."""
    if state.get("questions"):
        texts = [str(entry.get("question", "")).strip() for entry in state["questions"]]
        return texts == [question["text"] for question in shown.get("questions", [])]
    return shown["text"] in (state.get("command"), state.get("question"))


def clarify_reply(questions: list[Json], answer: Any, state: Json) -> str | Json:
    """For a list of questions, Hermes takes the answers by id and counts any string as a cancel."""
    declined = "The user declined to answer."
    reason = answer.get("deny", {}).get("reason")
    if "choose" not in answer and not reason:
        return declined
    answers = answer.get("choose") or [[f"{declined} {reason}"]] * len(questions)
    texts = [json.dumps(chosen) if question["multiple"] else str(chosen[0]) for question, chosen in zip(questions, answers)]
    return {entry["qid"]: text for entry, text in zip(state["questions"], texts)} if state.get("questions") else texts[0]


def count_background_work() -> int:
    """Hermes imports each of these modules before it starts such work."""
    processes = getattr(sys.modules.get("tools.process_registry"), "process_registry", None)
    subagents = sys.modules.get("tools.async_delegation")
    return int(getattr(processes, "count_running", int)() + getattr(subagents, "active_count", int)())


class Bridge:
    def __init__(self, context: Any) -> None:
        self.context = context
        self.turn = ""
        self.background = 0
        self.reply: str | None = None
        self.reason: str | None = None
        self.error: str | None = None
        self.dialogs: dict[str, subprocess.Popen[bytes] | None] = {}

    def interface(self) -> Any:
        return getattr(getattr(self.context, "_manager", None), "_cli_ref", None)

    def listen(self) -> None:
        while hasattr(getattr(self.context, "_manager", None), "_cli_ref") and not self.interface():
            time.sleep(0.1)
        # Only a hook that a signal has ended is started again; any other end is the pane's.
        while (order := output_of(hook := start_hook({"event": "listen"}))) or hook.returncode < 0:
            if order and order.get("order") == "interrupt":
                self.interrupt()
            if not order or order.get("order") != "prompt":
                continue
            # Until Hermes has wound the last turn up, a message would count as an interrupt.
            while getattr(self.interface(), "_agent_running", False):
                time.sleep(0.05)
            if not self.context.inject_message(order["text"]):
                tell("failed", message="Hermes takes no prompts from plugins in this interface")

    def interrupt(self) -> None:
        """Hermes loses a Ctrl+C that comes while it prints."""
        agent = getattr(self.interface(), "agent", None)
        if agent and hasattr(agent, "interrupt") and getattr(self.interface(), "_agent_running", False):
            agent.interrupt()

    def open_dialog(self, call: str, field: str, shown: Json, reply: Callable[[Any, Json], Any]) -> None:
        if not hasattr(self.interface(), field):
            self.dialogs[call] = None
            tell("dialog", id=call, **shown)
            return
        hook = self.dialogs[call] = start_hook({"event": "request", **shown})

        def relay() -> None:
            answer, interface = output_of(hook), self.interface()
            # The dialog opens a moment after the event that announces it.
            while answer and call in self.dialogs:
                state = getattr(interface, field)
                if state and shows(state, shown):
                    setattr(interface, field, None)
                    if field == "_clarify_state":
                        interface._clarify_freetext = False
                    state["response_queue"].put(reply(answer, state))
                    return
                time.sleep(0.02)

        in_background(relay)

    def close_dialog(self, call: str) -> None:
        if call in self.dialogs:
            hook = self.dialogs.pop(call)
            if hook:
                hook.kill()
            else:
                tell("dialog_closed", id=call)

    def pre_llm_call(self, session_id: str = "", task_id: str = "", **event: Any) -> None:
        # Subagents and background reviews have task ids of their own.
        if task_id == session_id and event.get("platform") != "subagent":
            self.turn, self.reply, self.error = event.get("turn_id", ""), None, None
            tell("session", id=session_id)
            tell("prompt", text=str(event.get("user_message", "")))

    def post_api_request(self, turn_id: str = "", **event: Any) -> None:
        usage = event.get("usage") or {}
        counts = {kind: usage.get(f"{kind}_tokens", 0) for kind in ("input", "output", "cache_read", "cache_write")}
        tell("spent", model=event.get("model"), **counts)
        if turn_id == self.turn:
            if self.error:
                self.error = None
                tell("thinking")
            tell("usage", model=event.get("model"), context_tokens=usage.get("total_tokens"))

    def post_llm_call(self, turn_id: str = "", **event: Any) -> None:
        if turn_id == self.turn:
            self.reply = event.get("assistant_response")

    def on_session_end(self, turn_id: str = "", interrupted: bool = False, **_: Any) -> None:
        """The end of a turn, despite its name."""
        if turn_id == self.turn:
            self.turn = "ended"
            if self.background != (count := count_background_work()):
                self.background = count
                tell("background", count=count)
            tell("interrupted" if interrupted else "failed" if self.error else "stop", message=self.error or self.reply)

    def api_request_error(self, turn_id: str = "", **event: Any) -> None:
        if turn_id != self.turn:
            return
        is_first = self.error is None
        self.error = str((event.get("error") or {}).get("message") or event.get("reason") or "The request failed")
        tell("retry", reason=self.error)

        # Hermes may yet refresh a token or turn to another model, and no hook tells when it gives up.
        def await_outcome() -> None:
            while self.error and self.turn == turn_id and getattr(self.interface(), "_agent_running", False):
                time.sleep(0.05)
            if self.error and self.turn == turn_id:
                tell("failed", message=self.error)

        if is_first:
            in_background(await_outcome)

    def pre_tool_call(self, turn_id: str = "", tool_name: str = "", **event: Any) -> None:
        if turn_id != self.turn:
            return
        arguments = event.get("args") or {}
        tell("tool", doing=f"{tool_name} {arguments.get('command') or arguments.get('path') or ''}".strip())
        if tool_name == "clarify" and (questions := clarify_questions(arguments)):
            self.open_dialog(
                event.get("tool_call_id", ""),
                "_clarify_state",
                {**expiry("clarify", 120, "", "decides alone"), "text": questions[0]["text"], "questions": questions},
                lambda answer, state: clarify_reply(questions, answer, state),
            )

    def post_tool_call(self, turn_id: str = "", tool_call_id: str = "", **event: Any) -> None:
        self.close_dialog(tool_call_id)
        if event.get("tool_name") in ("write_file", "patch") and event.get("status") == "ok":
            tell("edited", files=json.loads(event["result"]).get("files_modified", []))
        if turn_id == self.turn:
            tell("thinking")

    def pre_approval_request(self, turn_id: str = "", surface: str = "", **event: Any) -> None:
        # A model answers on the surface "smart", and nobody is asked for a subagent.
        if surface == "cli" and turn_id == self.turn:
            heading = expiry("approvals", default_approval_seconds(), f"{event.get('description')}. ", "denies it")
            kinds = event.get("pattern_keys") or []
            rule = f"every command that Hermes classes as: {'; '.join(kinds)}"
            # Hermes never saves a finding of its security scanner.
            is_savable = kinds and not any(kind.startswith("tirith:") for kind in kinds)
            shown = {
                **heading,
                "text": event.get("command", ""),
                "always": {"rule": rule, "saved_in": "this session"} if kinds else None,
                "suggestions": [{"rule": rule, "saved_in": "Hermes' config.yaml"}] if is_savable else [],
            }
            self.open_dialog(event.get("tool_call_id", ""), "_approval_state", shown, self.verdict)

    def verdict(self, answer: Any, _state: Json) -> str:
        if answer in ("allow", "always") or "suggestion" in answer:
            self.reason = None
            return "once" if answer == "allow" else "session" if answer == "always" else "always"
        self.reason = answer["deny"]["reason"]
        return "deny"

    def post_approval_response(self, tool_call_id: str = "", **_: Any) -> None:
        self.close_dialog(tool_call_id)

    def transform_tool_result(self, result: Any = None, **_: Any) -> str | None:
        """A denial has no place for its reason, so that joins the denied call's result."""
        reason, self.reason = self.reason, None
        return f"{result}\nThe user's reason: {reason}" if reason else None


def register(context: Any) -> None:
    if not HOOK:
        return
    bridge = Bridge(context)
    for hook in (
        bridge.pre_llm_call,
        bridge.post_api_request,
        bridge.post_llm_call,
        bridge.on_session_end,
        bridge.api_request_error,
        bridge.pre_tool_call,
        bridge.post_tool_call,
        bridge.pre_approval_request,
        bridge.post_approval_response,
        bridge.transform_tool_result,
    ):
        context.register_hook(hook.__name__, hook)
    in_background(bridge.listen)
