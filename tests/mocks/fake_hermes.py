"""Stands in for a Hermes after 0.19.0, as far as its `clarify` tool is known from its source.

It loads the installed plugin, asks two questions for each prompt, and replies with what it got.
"""

import importlib.util
import json
import queue
import sys
from pathlib import Path
from types import SimpleNamespace

if "plugins" in sys.argv:
    sys.exit()

QUESTIONS = [
    {"question": "Which database?", "choices": ["Postgres", "SQLite"]},
    {"question": "Which checks?", "choices": ["Lint", "Tests"], "multi_select": True},
]
sys.modules["cli"] = SimpleNamespace(CLI_CONFIG={"clarify": {"timeout": 0}})
interface = SimpleNamespace(_clarify_state=None)
hooks = {}
prompts = queue.Queue()
spec = importlib.util.spec_from_file_location("plugin", Path.home() / ".hermes/plugins/bridgeview/__init__.py")
plugin = importlib.util.module_from_spec(spec)
spec.loader.exec_module(plugin)
plugin.register(
    SimpleNamespace(
        _manager=SimpleNamespace(_cli_ref=interface),
        register_hook=hooks.__setitem__,
        inject_message=lambda text: prompts.put(text) or True,
    )
)

while True:
    turn = {"turn_id": "t", "tool_call_id": "c"}
    hooks["pre_llm_call"](session_id="s", task_id="s", user_message=prompts.get(), **turn)
    hooks["pre_tool_call"](tool_name="clarify", args={"questions": QUESTIONS}, **turn)
    responses = queue.Queue()
    listed = [{**question, "qid": f"q{index}"} for index, question in enumerate(QUESTIONS)]
    interface._clarify_state = {"questions": listed, "response_queue": responses}
    response = responses.get()
    hooks["post_tool_call"](**turn)
    hooks["post_llm_call"](assistant_response=json.dumps(response) if isinstance(response, dict) else "cancelled", **turn)
    hooks["on_session_end"](**turn)
