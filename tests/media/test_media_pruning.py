"""Removing runs removes their media, and nobody else's."""

import os
import time

import agentic
from agentic import agentic_function
from agentic._store import prune_media
from support import saved
from support.cli import data_in_process
from support.pictures import digest, media_in, png


@agentic_function(kind="tool")
def look(seeds):
    return [png(seed, side=100) for seed in seeds]


def run_as(user, *seeds):
    with agentic.session(user, user=user):
        look(seeds)
    agentic.flush()


def pictures(*seeds):
    return {png(seed, side=100) for seed in seeds}


def test_erasing_a_user_removes_the_media_that_only_their_runs_refer_to(logs):
    run_as("ann", 1, 2)
    run_as("bob", 2, 3)
    (logs / "media" / "logo.png").write_bytes(b"mine")
    planned = data_in_process("prune", "--user", "ann", "--dry-run")
    assert str(logs / "media" / digest(png(1, side=100))) in planned["files"]
    assert media_in(logs) == pictures(1, 2, 3)
    assert data_in_process("prune", "--user", "ann")["files"] == planned["files"]
    assert media_in(logs) == pictures(2, 3)
    assert len(list(logs.glob("media/runs/*"))) == 1
    assert (logs / "media" / "logo.png").exists()


def test_pruning_by_size_counts_media(logs):
    for seed in range(4):
        run_as("ann", seed)
    assert data_in_process("prune", "--max-size", "80kb")["runs"] == 2
    assert media_in(logs) == pictures(2, 3)


def test_max_log_bytes_counts_media(logs):
    agentic.configure(max_log_bytes=80_000)
    for seed in range(5):
        run_as("ann", seed)
    assert len(saved(logs)) == 2
    assert media_in(logs) == pictures(3, 4)


def test_a_copy_in_the_log_folder_keeps_its_media(logs):
    run_as("ann", 1)
    saved(logs)[0].rename(logs / "keep.jsonl")
    [stale_list] = logs.glob("media/runs/*")
    os.utime(stale_list, (time.time() - 7200,) * 2)
    data_in_process("prune", "--older-than", "30d")
    assert not stale_list.exists()
    assert media_in(logs) == pictures(1)
    (logs / "keep.jsonl").unlink()
    data_in_process("prune", "--older-than", "30d")
    assert media_in(logs) == set()


def test_a_live_run_keeps_its_media(logs):
    run_as("ann", 1, 2)

    @agentic_function
    def agent():
        look([1])
        assert data_in_process("prune", "--max-size", "1b")["runs"] == 1
        return media_in(logs)

    assert agent() == pictures(1)


def test_a_file_stays_if_a_run_comes_to_need_it_after_it_was_chosen(logs):
    run_as("ann", 1, 2)
    [path] = saved(logs)
    chosen = prune_media.unused(str(logs), {str(path)})
    run_as("bob", 1)
    path.unlink()
    prune_media.remove(str(logs), chosen)
    assert media_in(logs) == pictures(1)
