"""An ACP agent for what no real one does on demand. Each prompt is a JSON list of steps.

  {"update": …}     sends a session update
  {"ask": METHOD, "params": …}     sends a request, and then replies with the response
  {"exit": CODE}

It needs a login while the file `logged-out` exists, and a login lasts while `browser-open` does.
With `sessions-lost` it loads no session, and `agent-name` has the name that it gives itself.
It logs what it receives to `received.jsonl`.
"""

import json
import sys
import time
import uuid
from pathlib import Path

LOGGED_OUT = Path("logged-out")
is_logged_out = LOGGED_OUT.exists()
MODES = {"currentModeId": "ask", "availableModes": [{"id": "ask", "name": "Ask"}, {"id": "plan", "name": "Plan"}]}
METHODS = [
    {"id": "device", "name": "Device code", "type": "terminal", "args": ["--login"]},
    {"id": "browser", "name": "Browser"},
]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline() or sys.exit()
    with open("received.jsonl", "a") as log:
        log.write(line)
    return json.loads(line)


def update(session, fields):
    send(method="session/update", params={"sessionId": session, "update": fields})


def say(session, text):
    update(session, {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}})


def run_turn(session, text):
    if not text.startswith("["):
        return say(session, "Got it.")
    for step in json.loads(text):
        if "update" in step:
            update(session, step["update"])
        elif "exit" in step:
            print("Out of memory", file=sys.stderr, flush=True)
            sys.exit(step["exit"])
        else:
            send(id="r", method=step["ask"], params={"sessionId": session, **step["params"]})
            while (response := receive()).get("id") != "r":
                pass
            say(session, json.dumps(response.get("result") or response["error"]))


print("A banner that is no JSON", flush=True)
while True:
    message = receive()
    method, params, result = message.get("method"), message.get("params", {}), {}
    if method == "initialize":
        result = {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}, "authMethods": METHODS}
        if Path("agent-name").exists():
            result["agentInfo"] = {"name": Path("agent-name").read_text().strip(), "version": "1"}
    elif method == "authenticate":
        while Path("browser-open").exists():
            time.sleep(0.02)
        is_logged_out = False
    elif is_logged_out:
        send(id=message["id"], error={"code": -32000, "message": "Authentication required"})
        continue
    elif method == "session/new":
        result = {"sessionId": f"../{uuid.uuid4()}", "modes": MODES}
    elif method == "session/load" and Path("sessions-lost").exists():
        send(id=message["id"], error={"code": -32602, "message": "No such session"})
        continue
    elif method == "session/load":
        result = {"modes": MODES}
    elif method == "session/prompt":
        run_turn(params["sessionId"], params["prompt"][0]["text"])
        result = {"stopReason": "end_turn"}
    if "id" in message:
        send(id=message["id"], result=result)
    # As Gemini CLI does, it goes on with the replay after its response.
    if method == "session/load":
        say(params["sessionId"], "Replayed.")
