"""The guards of the one route by which the server writes, and of the token across a restart."""

import json
import os
from pathlib import Path

from agentic import Context
from support import lines, saved, text_in
from support.listed_runs import record

CANARY = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def post(ui, body, path="/api/score", method="POST", **headers):
    body = json.dumps(body) if isinstance(body, dict) else body
    return ui.request(path, method, body, **{"Content-Type": "application/json", **headers})


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_score_is_masked_and_is_all_that_is_written(start_ui, logs, tmp_path):
    id, ui = record("job").trace_id, start_ui()
    before = files_in(tmp_path)
    own = {"Origin": ui.origin, "Sec-Fetch-Site": "same-origin"}
    response = post(ui, {"id": id, "value": "bad", "comment": f"It printed {CANARY}"}, **own)
    assert response.status == 200
    (score,) = lines(logs / "scores" / f"{id}.jsonl")
    assert (score["name"], score["value"], score["comment"][:11]) == ("review", "bad", "It printed ")
    assert CANARY not in text_in(tmp_path) + response.text
    after = files_in(tmp_path)
    assert {path.parent.name for path in after if after[path] != before.get(path)} == {"scores"}
    assert ui.names(where="review=bad") == ["job"]


def test_a_request_that_is_not_the_pages_own_writes_nothing(start_ui, logs, tmp_path):
    id = record("job").trace_id
    Context(name="by hand", status="success").save(logs / "made.jsonl")
    ui = start_ui()
    by_hand = ui.data("runs")["groups"][1]["runs"][0]["id"]
    good = {"id": id, "value": "good"}
    before = files_in(tmp_path)
    refused_headers = [
        ({"Authorization": ""}, 403),
        ({"Authorization": f"Bearer {ui.token[:-1]}"}, 403),
        ({"Authorization": "", "Cookie": f"token={ui.token}"}, 403),
        ({"Origin": "http://evil.example"}, 403),
        ({"Origin": f"http://127.0.0.1:{ui.port + 1}"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": f"evil.example:{ui.port}", "Origin": f"http://evil.example:{ui.port}"}, 400),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Type": "application/x-www-form-urlencoded"}, 415),
        ({"Content-Type": "multipart/form-data; boundary=application/json"}, 415),
    ]
    assert [(headers, post(ui, good, **headers).status) for headers, _ in refused_headers] == refused_headers
    refused_bodies = [
        *((body, 400) for body in ("", "{", "[]", "null", b'{"id": "\xff"}', "[" * 50_000)),
        *(({**good, "id": each}, 400) for each in ("", id[:8], f"../{id}", f"{id}\n", str(saved(logs)[0]), 7)),
        *(({**good, "value": each}, 400) for each in ("fine", 1, None)),
        ({**good, "comment": ["a"]}, 400),
        ({**good, "comment": "\ud800"}, 400),
        ({**good, "name": "../other"}, 400),
        ({**good, "id": "f" * 32}, 404),
        ({**good, "id": by_hand}, 422),
        ({**good, "comment": "x" * 70_000}, 413),
    ]
    assert [post(ui, body).status for body, _ in refused_bodies] == [status for _, status in refused_bodies]
    assert post(ui, iter([b" " * 70_000])).status == 413  # in chunks, with no length
    for method in ("GET", "PUT", "DELETE"):
        assert post(ui, good, f"/api/score?id={id}&value=good", method).status == 405
    asking = {"Origin": "http://evil.example", "Access-Control-Request-Method": "POST", "Authorization": ""}
    preflight = ui.request("/api/score", "OPTIONS", **asking)
    assert (preflight.status, preflight.getheader("Access-Control-Allow-Origin")) == (403, None)
    assert files_in(tmp_path) == before

    (tmp_path / "outside").mkdir()
    (logs / "scores").symlink_to(tmp_path / "outside")
    assert post(ui, good).status == 422
    assert list((tmp_path / "outside").iterdir()) == []


def test_a_restart_keeps_the_port_and_the_key_but_not_the_token(start_ui):
    first = start_ui()
    key = first.data("token")["key"]
    beside = start_ui()
    assert (beside.port != first.port, beside.data("token")["key"] != key) == (True, True)
    first.stop()
    again = start_ui()
    assert (again.port, again.data("token")["key"]) == (first.port, key)
    for spent in (first.token, key):
        assert again.request("/api/runs", Authorization=f"Bearer {spent}").status == 403
    again.stop()

    secret = Path(os.environ["XDG_CONFIG_HOME"], "agentic", "ui-secret")
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.chmod(0o644)
    assert start_ui().data("token")["key"] != key
