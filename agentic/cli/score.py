"""`agentic score`, which rates a saved run."""

from collections.abc import Sequence

import click

from agentic._analysis import join
from agentic._analysis.review import REVIEW, RefusedScoreError, add_score
from agentic._analysis.where import number_in
from agentic._render.outline import rating
from agentic._store import log_folder
from agentic.cli.selection import dir_option
from agentic.cli.terminal import Trouble, emit_json, json_option, warn

_BOOLEANS = {"true": True, "false": False}


@click.command(
    epilog='Example: agentic score 3a39 bad --comment "Refunded the wrong order"',
    context_settings={"ignore_unknown_options": True},  # so that VALUE may be a negative number
)
@click.argument("run")
@click.argument("words", nargs=-1, required=True, metavar="[NAME] VALUE")
@click.option("--comment", "-m", default="", help="Why.")
@dir_option
@json_option
def score(run: str, words: Sequence[str], comment: str, folders: Sequence[str], as_json: bool) -> None:
    """Mark a RUN good or bad, as a reviewer does in `agentic ui`; or give it the score NAME.

    VALUE is a number, true, false or a label. Of several scores with one name, the latest counts.
    """
    name, value = _name_and_value(words)
    files = join.find(run, folders)
    try:
        saved = add_score(files, name, value, comment)
    except RefusedScoreError as error:
        raise Trouble(f"the score was not saved: {error}") from None
    if comment and not saved.comment:
        warn('the comment was left out, as capture="none" keeps text out of this run\'s files')
    trace_id = log_folder.trace_id_of(files[0])
    if as_json:
        emit_json({"trace_id": trace_id, "name": saved.name, "value": saved.value, "comment": saved.comment})
    else:
        click.echo(f"{trace_id[:8]}  {rating(saved.name, saved.value)}")


def _name_and_value(words: Sequence[str]) -> tuple[str, float | bool | str]:
    """Return the score that the words after RUN describe."""
    for word in words:
        if word.startswith("-") and number_in(word) is None:
            raise click.NoSuchOption(word)
    if len(words) == 1 and words[0] in ("good", "bad"):
        return REVIEW, words[0]
    if len(words) != 2:
        raise click.UsageError("After RUN, write good or bad; or a name and a value, such as: helpful 0.5")
    name, text = words
    number = number_in(text)
    if number is not None:
        return name, number
    return name, _BOOLEANS.get(text.lower(), text)
