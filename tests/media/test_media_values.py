"""Media in arguments and results: what is kept, what never is, and what a rerun gets back."""

import base64
import dataclasses
import json
import os
import shutil
import stat
import subprocess

import pytest

import agentic
from agentic import agentic_function
from agentic.testing import ReplayError, capture, replay
from support import run, saved, text_in
from support.pictures import data_url, digest, encoded, media_in, png

SHOT = png()


@dataclasses.dataclass
class Frame:
    number: int
    image: object


class Screen:
    def __init__(self, image):
        self.image = image

    def __eq__(self, other):
        return self.image == other.image


def agent_for(value, ran, **options):
    @agentic_function(kind="tool", **options)
    def look():
        ran.append("look")
        return value

    @agentic_function
    def agent(then=lambda: None):
        ran.append(look())
        then()

    return agent


def record(logs, function, *args):
    function(*args)
    agentic.flush()
    return saved(logs)[-1]


def fail():
    raise OSError("later")


FORMS = {
    "bytes": SHOT,
    "bytearray": bytearray(SHOT),
    "base64": encoded(SHOT),
    "base64url": base64.urlsafe_b64encode(SHOT).decode(),
    "data URL": data_url(SHOT),
    "in JSON": {"frames": [{"image": encoded(SHOT)}, data_url(SHOT)]},
    "in a dataclass": Frame(1, SHOT),
    "in a plain object": Screen(encoded(SHOT)),
    "twice": (SHOT, SHOT),
}


@pytest.mark.parametrize("value", FORMS.values(), ids=FORMS)
def test_a_tools_media_is_kept_once_and_replayed_exactly(logs, collector, value):
    agentic.configure(endpoint=collector.url)
    ran = []
    agent = agent_for(value, ran)
    path = record(logs, agent)
    assert media_in(logs) == {SHOT}
    assert digest(SHOT) in path.read_text()
    assert path.stat().st_size < 5000
    assert encoded(SHOT)[:40] not in path.read_text() + str(collector.spans)
    ran.clear()
    with replay(path):
        agent()
    assert ran == [value]
    assert type(ran[0]) is type(value)


def test_a_snapshot_and_a_prompt_have_a_short_description(logs):
    agent = agent_for(SHOT, [])
    description = f"<image/png as bytes: {len(SHOT)} bytes, sha256 {digest(SHOT)}>"
    assert agentic.load(record(logs, agent)).children[0].output == description
    assert description in agent.context.summarize(children=-1)
    assert agent.context.children[0].output is SHOT


@pytest.mark.parametrize(
    "value",
    [
        encoded(SHOT) + " and more",
        base64.encodebytes(SHOT).decode(),
        f"<image/png as bytes: {len(SHOT)} bytes, sha256 {digest(SHOT)}>",
    ],
    ids=["with words after it", "in lines", "a description"],
)
def test_a_text_that_only_resembles_media_comes_back_as_that_text(logs, value):
    ran = []
    agent = agent_for([value, SHOT], ran)
    with replay(record(logs, agent)):
        agent()
    assert ran[-1] == [value, SHOT]


def test_other_bytes_and_base64_go_through_the_masking(logs):
    text = b"password=Zk8vQ2mXp9Lw4Rt7\n" + b"words " * 200
    record(logs, agent_for([text, encoded(b"words " * 200)], []))
    assert not (logs / "media").exists()
    assert "Zk8vQ2mXp9Lw4Rt7" not in text_in(logs)


@pytest.mark.skipif(os.name != "posix", reason="permissions")
def test_media_are_for_their_owner_and_stay_out_of_git(tmp_path):
    (tmp_path / "media").mkdir()
    (tmp_path / "media" / "logo.png").write_bytes(SHOT)
    agentic.configure(log_dir=tmp_path)
    record(tmp_path, agent_for(SHOT, []))
    assert stat.S_IMODE((tmp_path / "media" / digest(SHOT)).stat().st_mode) == 0o600
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard", "media"], check=True, capture_output=True)
    assert listed.stdout.split() == [b"media/logo.png"]


@pytest.mark.parametrize("form", [bytes, encoded])
@pytest.mark.parametrize(
    ("settings", "options", "wrap"),
    [
        ({"capture": "none"}, {}, lambda image: image),
        ({"save": "never"}, {}, lambda image: image),
        ({"save": "errors"}, {}, lambda image: image),
        ({}, {"capture": False}, Screen),
        ({}, {"redact": ["return"]}, lambda image: image),
        ({}, {"redact": ["image"]}, lambda image: Frame(1, image)),
        ({}, {"redact": ["image"]}, Screen),
        ({}, {}, lambda image: {"password": [image]}),
        ({"max_media_bytes": 100}, {}, lambda image: image),
    ],
)
def test_nothing_is_left_of_media_that_are_withheld(logs, settings, options, wrap, form):
    agentic.configure(**settings)
    agent_for(wrap(form(SHOT)), [], **options)()
    agentic.flush()
    assert media_in(logs) == set()
    assert list(logs.glob("media/runs/*")) == []
    assert encoded(SHOT)[:40] not in text_in(logs)


def test_a_picture_that_proves_secret_later_is_removed(logs):
    @agentic_function(redact=["passport"])
    def verify(passport):
        return passport

    record(logs, agent_for([SHOT, png(1)], []), lambda: verify(SHOT))
    assert media_in(logs) == {png(1)}


def test_a_successful_run_under_save_errors_leaves_the_media_of_a_failed_one(logs):
    agentic.configure(save="errors")
    with pytest.raises(OSError, match="later"):
        agent_for(SHOT, [])(fail)
    agent_for([SHOT, png(1)], [])()
    agentic.flush()
    assert media_in(logs) == {SHOT}


def test_past_the_limit_only_the_hash_is_kept(logs):
    agentic.configure(max_media_bytes=2 * len(SHOT))
    path = record(logs, agent_for([png(0), png(0), png(1), png(2)], []))
    assert media_in(logs) == {png(0), png(1)}
    assert digest(png(2)) in path.read_text()


def test_a_captured_run_writes_nothing_until_it_is_saved_with_its_media(logs, tmp_path):
    ran = []
    agent = agent_for(SHOT, ran)
    with capture() as got:
        agent()
    assert not logs.exists()
    got.runs[0].save(tmp_path / "cases" / "look.jsonl")
    with replay(tmp_path / "cases" / "look.jsonl"):
        agent()
    assert ran == ["look", SHOT, SHOT]


def test_a_loaded_run_takes_its_own_media_along(logs, tmp_path):
    record(logs, agent_for(png(1), []))
    ran = []
    agent = agent_for(SHOT, ran)
    agentic.load(record(logs, agent)).save(tmp_path / "cases" / "look.jsonl")
    shutil.rmtree(logs)
    assert [path.name for path in (tmp_path / "cases" / "media").iterdir()] == [digest(SHOT)]
    with replay(tmp_path / "cases" / "look.jsonl"):
        agent()
    assert ran == ["look", SHOT, SHOT]


@pytest.mark.parametrize("form", [bytes, encoded])
def test_arguments_are_compared_by_hash(logs, form):
    @agentic_function(kind="tool")
    def read(image):
        return "words"

    @agentic_function
    def agent(seed):
        return read(form(png(seed)))

    path = record(logs, agent, 1)
    with replay(path):
        assert agent(1) == "words"
    with pytest.raises(ReplayError, match="image"), replay(path, ignore=["seed"]):
        agent(2)


@pytest.mark.parametrize("damage", [os.unlink, lambda path: path.write_bytes(png(1))], ids=["missing", "changed"])
def test_a_rerun_stops_without_the_file_and_never_repeats_the_tool(logs, damage):
    ran = []
    agent = agent_for(SHOT, ran)
    with pytest.raises(OSError, match="later"):
        agent(fail)
    agentic.flush()
    [path] = saved(logs)
    damage(logs / "media" / digest(SHOT))
    assert agentic.load(path).children[0].status == "success"
    with pytest.raises(ReplayError, match=f"media/{digest(SHOT)}"), replay(path):
        agent(fail)
    with pytest.raises(agentic.RecoveryError, match=f"media/{digest(SHOT)}"), agentic.recover(path):
        agent(fail)
    assert ran == ["look", SHOT]


def test_a_hash_in_an_edited_file_is_never_a_path(logs):
    ran = []
    agent = agent_for(SHOT, ran)
    path = record(logs, agent)
    (logs / "outside").write_bytes(SHOT)
    path.write_text(path.read_text().replace(digest(SHOT), "../outside"))
    with pytest.raises(ReplayError, match="damaged"), replay(path):
        agent()
    assert ran == ["look", SHOT]


def test_a_run_that_is_killed_right_after_a_tool_recovers_with_its_picture(logs, tmp_path):
    (tmp_path / "screen.png").write_bytes(SHOT)
    source = """
        import contextlib, hashlib, json, pathlib

        @agentic_function(kind="tool")
        def look():
            print("looked", flush=True)
            return pathlib.Path("screen.png").read_bytes()

        @agentic_function
        def agent():
            image = look()
            if len(sys.argv) == 1:
                os._exit(0)
            print(json.dumps(hashlib.sha256(image).hexdigest()))

        with agentic.recover(sys.argv[1]) if sys.argv[1:] else contextlib.nullcontext():
            agent()
    """
    assert run(source).stdout == "looked\n"
    (tmp_path / "screen.png").unlink()
    assert json.loads(run(source, saved(logs)[0]).stdout) == digest(SHOT)


@pytest.mark.guard_warns
def test_a_run_is_saved_though_its_media_cannot_be(logs, warnings):
    logs.mkdir(parents=True)
    (logs / "media").write_text("in the way")
    assert agentic.load(record(logs, agent_for(SHOT, []))).status == "success"
    assert any("could not save a run's media" in warning for warning in warnings())


@pytest.mark.parametrize("form", [bytes, encoded])
def test_media_past_the_limits_on_values_go_in_and_come_back(logs, form):
    agentic.configure(max_value_bytes=1000)
    ran = []

    @agentic_function(kind="tool")
    def crop(image):
        ran.append("crop")
        return form(png(1, side=700))

    @agentic_function
    def agent():
        return crop(form(png(0, side=700)))

    with replay(record(logs, agent)):
        assert agent() == form(png(1, side=700))
    assert ran == ["crop"]


@pytest.mark.parametrize("form", [bytes, encoded, data_url])
def test_a_generators_frames_are_each_kept_and_come_back(logs, form):
    frames = [png(seed) for seed in range(3)]
    ran = []

    @agentic_function(kind="tool")
    def film():
        ran.append("film")
        yield from map(form, frames)

    @agentic_function
    def agent():
        return list(film())

    path = record(logs, agent)
    assert media_in(logs) == set(frames)
    assert encoded(frames[0])[:40] not in path.read_text()
    with replay(path):
        assert agent() == list(map(form, frames))
    assert ran == ["film"]


def test_a_file_that_is_yielded_in_pieces_is_kept_whole(logs):
    pieces = [SHOT[:100], SHOT[100:900], SHOT[900:]]

    @agentic_function(kind="tool")
    def download():
        yield from pieces

    @agentic_function
    def agent():
        return list(download())

    with replay(record(logs, agent)):
        assert agent() == pieces
    assert SHOT in media_in(logs)
