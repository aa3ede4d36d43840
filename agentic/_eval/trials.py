"""Makes one trial: forks a saved run with its own arguments, and says how that went."""

import functools
from contextlib import AbstractContextManager, nullcontext

from agentic._eval.calling import Caller
from agentic._eval.checks import Checks, describe
from agentic._eval.results import SUCCEEDED, Outcome, Trial
from agentic._eval.subject import Subject
from agentic._replay.blocks import forking
from agentic._replay.errors import NotRestorable, ReplayError
from agentic._replay.fork_options import ForkOptions
from agentic._replay.forked import Divergence, Forked
from agentic._store.log_folder import ids_of
from agentic._store.read import read
from agentic._tracing.propagation import session
from agentic._tracing.spending import BudgetError
from agentic.context import Context

_TRACER_FRAME = True
_OF_CHANGED_TOOL_CALLS = ("ran live", "stubbed", "repeated", "refused", "invalid call")


class Trials:
    """Makes the trials of one evaluation. Any thread may use it."""

    def __init__(self, subject: Subject, options: ForkOptions, caller: Caller, checks: Checks) -> None:
        self._subject = subject
        self._options = options
        self._caller = caller
        self._checks = checks

    def make(self, file: str) -> Trial:
        """Fork the run in a file, and apply the checks to the new run. Raise `BudgetError` if that was stopped."""
        saved = read(file, Context)
        try:
            forked, error = self._fork(saved)
        except NotRestorable as problem:
            return Trial("can't be restored", str(problem))
        new = self._in_place_of(saved, forked)
        trial = Trial("ok", changed_tool_calls=sum(map(_is_changed_tool_call, forked.divergences)))
        trial.untried = forked.untried
        if new is not None:
            trial.file = next((each for each in forked.files if ids_of(each).span_id == new.span_id), None)
        if isinstance(error, ReplayError):
            trial.outcome, trial.problem = _of_refusal(error, saved)
        elif error is not None or (new is not None and new.status != "success"):
            trial.outcome = "crashed"
            trial.problem = _why_crashed(new, error)
        elif new is None:
            made = ", ".join(sorted({run.name for run in forked.runs})) or "none"
            trial.outcome = "diverged"
            trial.problem = f"{self._subject.name} made no run of {saved.name}. It made: {made}"
        if new is not None and trial.is_judged:
            self._judge(trial, saved, file)
        return trial

    def _fork(self, saved: Context) -> tuple[Forked, BaseException | None]:
        """Call the function in a fork. Return what that made, and the error with which it ended."""
        arguments = self._subject.arguments(saved)
        check_input = functools.partial(self._subject.input_difference, saved)
        forked = None
        try:
            with _session_of(saved), forking(saved, self._options, check_input=check_input) as forked:
                self._caller.call(self._subject.function, *arguments.args, **arguments.kwargs)
        except (KeyboardInterrupt, BudgetError):
            raise
        except BaseException as error:
            if forked is None:  # as when the run has no call with the path `at`
                raise NotRestorable(str(error)) from None
            return forked, error
        return forked, None

    def _in_place_of(self, saved: Context, forked: Forked) -> Context | None:
        """Return the new run that is compared with the saved one."""
        name = self._subject.name if self._subject.is_decorated else saved.name
        namesakes = [run for run in forked.runs if run.name == name]
        return namesakes[-1] if namesakes else None  # the earlier ones are attempts that were made again

    def _judge(self, trial: Trial, saved: Context, file: str) -> None:
        """Add the new run's measures to a trial, or say why it has none."""
        if trial.file is None:
            trial.outcome = "check failed"
            trial.problem = "the new run couldn't be saved"
            return
        new = read(trial.file, Context)
        for call in (new, *new.children):  # an agent that asked no model and called no tool hasn't been checked
            difference = self._subject.input_difference(saved, call)
            if difference:
                trial.outcome = "can't be restored"
                trial.problem = difference
                return
        trial.after, failure = self._checks.measure(trial.file, forked_from=file)
        if trial.outcome == "crashed":
            trial.after.checks[SUCCEEDED] = False  # a plain function may crash after its agent has ended
        elif failure:
            trial.outcome = "check failed"
            trial.problem = f"on the new run, {failure}"


def _of_refusal(error: ReplayError, saved: Context) -> tuple[Outcome, str]:
    """Return the outcome and the problem of a refused call. An unchanged program too may need more than was saved."""
    if error.is_outcome_lost:
        return "can't be restored", str(error)
    if saved.status != "success" or saved.record.closed_early:
        return "can't be restored", f"the saved run ended early, without this call: {error}"
    return "diverged", str(error)


def _session_of(saved: Context) -> AbstractContextManager[object]:
    """Return the block of a saved run's session, so that the new run is erased with the same user's runs."""
    marks = saved.session
    if not marks:
        return nullcontext()
    metadata = {name: value for name, value in marks.get("metadata", {}).items() if name not in ("id", "user")}
    return session(marks.get("id", ""), user=marks.get("user"), **metadata)


def _why_crashed(new: Context | None, error: BaseException | None) -> str:
    """Return the error as the run has recorded it, since only the run knows all its secrets."""
    if new is not None and new.status != "success":
        return f"{new.error_type}: {new.error[:1000]}" if new.error_type else f"the run is {new.status}"
    return describe(error) if error is not None else ""


def _is_changed_tool_call(divergence: Divergence) -> bool:
    """Whether a tool call is new or gone. Of the calls that weren't made, only a tool's has a detail."""
    return divergence.reason in _OF_CHANGED_TOOL_CALLS or (divergence.reason == "not made" and bool(divergence.detail))
