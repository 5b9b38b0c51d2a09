#!/usr/bin/env python3
"""A `claude` that has hooks, a transcript and nothing else: no OSC 7501 and no live-session file.

It acts out faults that users of similar tools have met. A prompt's first word picks one:

    HANG        works until Esc, then redraws its prompt and says nothing
    LATE        ends its turn; Ctrl+G then sends a late SubagentStop
    BACKGROUND  ends its turn while a subagent runs; Ctrl+G ends that
    PROSE       ends its turn with words that look like a dialog
    BUSY        works until Ctrl+G
    DROP        with no other word, vanishes without a hook or a record

An Enter within 150 ms of a paste is a newline. With --menu it opens on an update menu.
With --newer it sends an event that no version has.
Every byte that it reads goes to input.log, and every prompt to prompts.jsonl.
"""

import codecs
import json
import os
import re
import subprocess
import sys
import time
import tty
from datetime import datetime, timezone
from pathlib import Path

SETTINGS = json.loads(Path(sys.argv[sys.argv.index("--settings") + 1]).read_text())
SESSION = sys.argv[sys.argv.index("--session-id") + 1]
TRANSCRIPT = Path.home() / ".claude/projects/fake" / f"{SESSION}.jsonl"
TOKEN = re.compile(r"\x1b\[200~.*?\x1b\[201~|(?!\x1b\[200~).", re.DOTALL)


def hook(event, **fields):
    payload = json.dumps({"session_id": SESSION, "transcript_path": str(TRANSCRIPT), "hook_event_name": event, **fields})
    for group in SETTINGS["hooks"][event]:
        subprocess.run(group["hooks"][0]["command"], shell=True, input=payload.encode(), check=True)


def show(text):
    os.write(1, text.replace("\n", "\r\n").encode())


def tokens():
    pending, decoder = "", codecs.getincrementaldecoder("utf-8")()
    while data := os.read(0, 65536):
        with open("input.log", "ab") as log:
            log.write(data)
        pending += decoder.decode(data)
        while match := TOKEN.match(pending):
            pending = pending[match.end() :]
            yield match.group()


def stop(message, subagents=()):
    tasks = [{"id": name, "type": "subagent", "status": "running"} for name in subagents]
    show(f"\n{message}\n> ")
    hook("Stop", last_assistant_message=message, background_tasks=tasks)


def turn(prompt, keys):
    if prompt == "DROP":
        return
    with open("prompts.jsonl", "a") as log:
        print(json.dumps(prompt), file=log)
    show("\nThinking (esc to interrupt)")
    hook("UserPromptSubmit", prompt=prompt)
    record = {"type": "user", "timestamp": datetime.now(timezone.utc).isoformat(), "message": {"content": prompt}}
    TRANSCRIPT.parent.mkdir(parents=True, exist_ok=True)
    with TRANSCRIPT.open("a") as transcript:
        print(json.dumps(record), file=transcript)
    if "HANG" in prompt:
        hook("PostToolUse", tool_name="Read", tool_input={})
        next(key for key in keys if key == "\x1b")
        show("\x1b[2J\x1b[H> ")
    elif "LATE" in prompt or "BACKGROUND" in prompt:
        stop("Done for now", ["child"] if "BACKGROUND" in prompt else [])
        next(key for key in keys if key == "\x07")
        hook("SubagentStop", agent_id="child")
    elif "PROSE" in prompt:
        stop("the installer now asks [y/N]")
    else:
        if "BUSY" in prompt:
            next(key for key in keys if key == "\x07")
        stop("Done")


def main():
    tty.setraw(0)
    keys = tokens()
    if "--menu" in sys.argv:
        show("An update is available\n> 1. Update now\n  2. Skip\n")
        next(key for key in keys if key == "2")
    show("\x1b[?2004h\x1b[2J\x1b[H> ")
    hook("SessionStart", source="startup")
    if "--newer" in sys.argv:
        hook("Stop", hook_event_name="Teleported", destination={"far": True})
    draft, pasted_at = "", 0.0
    for key in keys:
        if key.startswith("\x1b[200~"):
            key, pasted_at = key[6:-6], time.monotonic()
        elif key == "\r" and time.monotonic() - pasted_at > 0.15:
            turn(draft, keys)
            draft = ""
            continue
        draft += key.replace("\r", "\n")
        show(key)


main()
