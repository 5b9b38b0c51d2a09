#!/usr/bin/env python3
"""A mock of the Gemini API. The last keyword of the last prompt picks the reply.

  SHELL, LONGSHELL, EDIT, CALL    as in mock_chat.py
  SLOW                            a greeting after a minute
  ERR401                          that HTTP status

A tool's result is quoted, and any other prompt gets a greeting.
"""

from __future__ import annotations

import json
import re
import time
from typing import Any

from serving import Model

Json = dict[str, Any]

SLOW_SECONDS = 60
USAGE = {"promptTokenCount": 1200, "candidatesTokenCount": 30, "totalTokenCount": 1230}
CALLS: dict[str, Json] = {
    "SHELL": {"name": "run_shell_command", "args": {"command": "rm -rf ./scratch-dir"}},
    "LONGSHELL": {"name": "run_shell_command", "args": {"command": f"rm -rf ./scratch-dir ./{'long-' * 40}name"}},
    "EDIT": {"name": "write_file", "args": {"file_path": "notes.txt", "content": "hello\n"}},
}


def reply_to(last: Json) -> Json | None:
    """Return one part of a reply, or None for an error."""
    if result := last.get("functionResponse"):
        return {"text": f"Tool finished: {json.dumps(result.get('response'))[:160]}"}
    if call := re.search(r"^CALL (\S+) (.*)", last.get("text", ""), re.MULTILINE):
        return {"functionCall": {"name": call[1], "args": json.loads(call[2])}}
    keyword = ["", *re.findall(r"\b(SHELL|LONGSHELL|EDIT|SLOW|ERR401)\b", last.get("text", ""))][-1]
    if keyword == "SLOW":
        time.sleep(SLOW_SECONDS)
    if keyword in CALLS:
        return {"functionCall": CALLS[keyword]}
    return None if keyword == "ERR401" else {"text": "Hello from the mock."}


class Handler(Model):
    def do_POST(self) -> None:
        request = self.read_request()
        is_stream = "streamGenerateContent" in self.path
        part = reply_to(request["contents"][-1]["parts"][-1] if is_stream else {})
        self.send_response(200 if part else 401)
        self.send_header("Content-Type", "text/event-stream" if is_stream and part else "application/json")
        self.end_headers()
        if not part:
            self.wfile.write(json.dumps({"error": {"code": 401, "message": "Mock error 401"}}).encode())
            return
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        reply = json.dumps({"candidates": [candidate], "usageMetadata": USAGE, "totalTokens": 1})
        self.wfile.write((f"data: {reply}\n\n" if is_stream else reply).encode())


Handler.serve()
