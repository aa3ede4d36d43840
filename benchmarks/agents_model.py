"""The support agent's model: Chat Completions and Responses on loopback. Run, it prints its port.

A reply depends on how many results of tools the request has. Its fields are those that OpenAI's server sends.
"""

import json
import re
import subprocess
import sys
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL = "gpt-5.4-mini"
ANSWER = (
    "I am sorry that the kettle of order {case} came with a cracked lid. Our policy covers damage in transit, so I "
    "have refunded it in full. The money should be back on your card within five working days, and you needn't "
    "send the kettle back. Is there anything else that I can do for you today? [[answer {case}]]"
)


def tool_calls(case, results):
    """The name and the arguments of each tool to call after this many results. The second turn has two."""
    turns = {
        0: [("find_orders", {"email": f"customer{case}@example.com"})],
        1: [("track_parcel", {"order": case}), ("search_policies", {"order": case, "query": "damaged in transit"})],
        3: [("refund", {"order": case, "amount": 49.9, "reason": "The kettle came with a cracked lid."})],
    }
    return turns.get(results, [])


def new_id(prefix):
    return f"{prefix}{uuid.uuid4().hex}"


def chat_completion(request, case):
    calls = tool_calls(case, sum(message["role"] == "tool" for message in request["messages"]))
    message = {"role": "assistant", "content": None if calls else ANSWER.format(case=case), "refusal": None}
    if calls:
        message["tool_calls"] = [
            {"id": new_id("call_"), "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in calls
        ]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": "tool_calls" if calls else "stop"}
    return {
        "id": new_id("chatcmpl-"),
        "object": "chat.completion",
        "created": 1_790_000_000,
        "model": MODEL,
        "choices": [choice],
        "usage": {
            "prompt_tokens": 1200,
            "completion_tokens": 60,
            "total_tokens": 1260,
            "prompt_tokens_details": {"cached_tokens": 0, "audio_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0, "audio_tokens": 0},
        },
        "service_tier": "default",
        "system_fingerprint": None,
    }


def response(request, case):
    calls = tool_calls(case, sum(item.get("type") == "function_call_output" for item in request["input"]))
    output = [
        {"type": "function_call", "call_id": new_id("call_"), "name": name, "arguments": json.dumps(arguments)}
        for name, arguments in calls
    ]
    if not calls:
        text = {"type": "output_text", "text": ANSWER.format(case=case), "annotations": [], "logprobs": []}
        output = [{"type": "message", "role": "assistant", "content": [text]}]
    return {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": 1_790_000_000,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "instructions": request.get("instructions"),
        "max_output_tokens": None,
        "model": MODEL,
        "output": [{"id": new_id("fc_" if calls else "msg_"), "status": "completed", **item} for item in output],
        "parallel_tool_calls": True,
        "previous_response_id": None,
        "reasoning": {"effort": "none", "summary": None},
        "service_tier": "default",
        "store": True,
        "temperature": 1.0,
        "text": {"format": {"type": "text"}, "verbosity": "medium"},
        "tool_choice": "auto",
        "tools": request["tools"],
        "top_p": 1.0,
        "truncation": "disabled",
        "usage": {
            "input_tokens": 1200,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 60,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 1260,
        },
        "metadata": {},
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        case = int(re.search(rb"\[\[question (\d+)", sent)[1])
        reply = response if self.path.endswith("/responses") else chat_completion
        body = json.dumps(reply(json.loads(sent), case), indent=2).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("x-request-id", new_id("req_"))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def running():
    """The server's URL, while it runs in a process of its own."""
    process = subprocess.Popen([sys.executable, __file__], stdout=subprocess.PIPE, text=True)
    try:
        yield f"http://127.0.0.1:{int(process.stdout.readline())}"
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.handle_error = lambda *args: None
    print(server.server_port, flush=True)
    server.serve_forever()
