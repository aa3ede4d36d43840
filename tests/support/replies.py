"""Scripts in which a server sends a given body or given events."""

import json

from support.scripted import Script


def body(fields):
    return Script([json.dumps(fields).encode()])


def events(*items):
    """A stream of server-sent events, each named after its type if it has one."""
    names = [f"event: {item['type']}\n" if "type" in item else "" for item in items]
    chunks = [f"{name}data: {json.dumps(item)}\n\n".encode() for name, item in zip(names, items, strict=True)]
    return Script([b"".join(chunks)], headers={"Content-Type": "text/event-stream"})


def in_pieces(text, size=3):
    return [text[start : start + size] for start in range(0, len(text), size)]


def response(text, **fields):
    block = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [block]}
    return {"id": "resp_1", "object": "response", "model": "m", "status": "completed", "output": [item], **fields}


def response_events(pieces, **fields):
    whole = response("".join(pieces), **fields)
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    items = [
        {"type": "response.created", "response": {**whole, "status": "in_progress", "output": []}},
        *({"type": "response.output_text.delta", **place, "delta": piece} for piece in pieces),
        {"type": "response.output_text.done", **place, "text": "".join(pieces)},
        {"type": "response.completed", "response": whole},
    ]
    return [{**item, "sequence_number": number} for number, item in enumerate(items)]
