#!/usr/bin/env python3
"""A mock of the Gemini API. It greets, and takes a minute to do so if the last message has SLOW."""

from __future__ import annotations

import json
import time

from serving import Model

SLOW_SECONDS = 60


class Handler(Model):
    def do_POST(self) -> None:
        request = self.read_request()
        is_stream = "streamGenerateContent" in self.path
        if is_stream and "SLOW" in json.dumps(request["contents"][-1]["parts"][-1]):
            time.sleep(SLOW_SECONDS)
        content = {"role": "model", "parts": [{"text": "Hello from the mock."}]}
        reply = json.dumps({"candidates": [{"content": content, "finishReason": "STOP"}], "totalTokens": 1})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {reply}\n\n" if is_stream else reply).encode())


Handler.serve()
