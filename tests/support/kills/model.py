"""A model on loopback that has invoices paid, and then sums them up. Its reply depends only on the request."""

import json
import multiprocessing
import re
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.kills import ledger
from support.tool_models import Said, _answer

_RECEIPT = re.compile(r"account\W+(\w+)\W+invoice\W+(\d+)\W+cents\W+(\d+)\W+id\W+(\w+)")


def _calling(name, *each_arguments):
    return Said(calls=tuple((f"call_{uuid.uuid4().hex}", name, arguments) for arguments in each_arguments))


def _reply_to(request):
    conversation = json.dumps(request.get("messages") or request["input"])
    receipts = [
        ledger.Receipt(account, int(invoice), int(cents), id)
        for account, invoice, cents, id in _RECEIPT.findall(conversation)
    ]
    turn = len(receipts) // ledger.PAYMENTS_A_TURN
    ledger.note("model asked", turn)
    for receipt in receipts:
        ledger.note("has receipt", vars(receipt))

    offered = [tool.get("function", tool)["name"] for tool in request.get("tools", [])]
    if "transfer_to_payer" in offered:
        return _calling("transfer_to_payer", {})
    if "pay" in offered and turn < ledger.TURNS:
        return _calling("pay", *({"invoice": turn * 10 + number} for number in range(ledger.PAYMENTS_A_TURN)))
    summary = {"text": f"Paid {sorted(receipt.cents for receipt in receipts)}"}
    for output_tool in ("final_result", "Summary"):
        if output_tool in offered:
            return _calling(output_tool, summary)
    wants_json = request.get("response_format") or request.get("text", {}).get("format")
    return Said(json.dumps(summary) if wants_json else summary["text"])


class _Handler(BaseHTTPRequestHandler):
    """It speaks HTTP/1.0, so each request has a connection of its own, and no fork inherits one."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = _answer(self.path, _reply_to(request), request)
        is_json = isinstance(body, dict)
        self.send_response(200)
        self.send_header("Content-Type", "application/json" if is_json else "text/event-stream")
        self.end_headers()
        text = json.dumps(body) if is_json else "".join([*body[0], *body[1]])
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    """Gives its URL. It has a process of its own, so that the caller has no thread when it forks."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.handle_error = lambda *args: None  # a client has been killed
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()
