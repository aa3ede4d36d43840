"""Saves a reviewer's score beside a saved run, for `agentic score` and the server."""

import os
from collections.abc import Sequence

from msgspec.structs import replace

from agentic._settings import configuration
from agentic._store import scores
from agentic._store.read import first_record
from agentic._tracing.scoring import RefusedScoreError, checked_score
from agentic._tree.marks import Score

__all__ = ["REVIEW", "RefusedScoreError", "add_score"]

REVIEW = "review"
"""The name of the score that marks a run good or bad."""


def add_score(files: Sequence[str], name: str, value: float | bool | str, comment: str) -> Score:
    """Save a score for the trace in these files, and return it as it was saved.

    The score is masked as one of `agentic.score()` is. Its comment is left out if the run's values were.
    """
    records = [first_record(file) for file in files]
    trace_id = records[0].trace_id
    if not trace_id:
        raise RefusedScoreError("this tree was built by hand, so it has no trace id that a score could name")
    folder = os.path.dirname(files[0])
    path = scores.file_of(folder, trace_id)
    if os.path.islink(path) or os.path.islink(os.path.dirname(path)):
        raise RefusedScoreError(f"{path} is reached through a link, which may lead out of the runs' folder")
    settings = configuration.settings
    score = checked_score(name, value, comment, settings.new_snapshotter())
    if settings.capture == "none" or not all(record.captured for record in records):
        score = replace(score, comment="")
    scores.append(folder, trace_id, score)
    return score
