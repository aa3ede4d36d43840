"""One queue's use of an outbox: the files that it writes there, and the files that it is sending."""

import time
from collections.abc import Callable
from pathlib import Path

from agentic_exporters.otlp.history import encode_histories, restore_histories
from agentic_exporters.otlp.item import Item
from agentic_exporters.otlp.outbox import Claim, Outbox
from agentic_exporters.otlp.request import items_in, request_bytes
from agentic_exporters.otlp.sender import Batch
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.process import process

_MAX_CLAIMS = 4
_POLL_SECONDS = 5.0
_POLL_SECONDS_FOR_OWN = 0.5  # while spans of this process wait in the outbox
_HELP_SECONDS = 1.5  # for so long, a flush also waits for the spans that other processes have left
_using = Guard("use the outbox")


class Backlog:
    """The files that this process has put in an outbox or taken from it. None of its methods raises.

    Args:
        lose: is called with a number of lost spans and the cause.
        attach_histories: is called with batches that are about to be left in the outbox.
    """

    def __init__(self, lose: Callable[[int, str], None], attach_histories: Callable[[list[Batch]], None]) -> None:
        self.outbox: Outbox | None = None
        self.has_taken_all = False
        """Whether the last look in the outbox found no file to take."""
        self._lose = lose
        self._attach_histories = attach_histories
        self._claims: list[Claim] = []
        self._passed_over: set[Path] = set()
        self._early_files: list[Path] = []
        self._next_poll = 0.0
        self._help_until = 0.0

    def put(self, items: list[Item], is_early: bool = False) -> bool:
        """Write the spans to a new file, and return whether that worked.

        `is_early` marks spans that would still fit in memory, which `take_back` may return.
        """
        outbox = self.outbox
        if outbox is not None:
            with _using:
                path = outbox.put(request_bytes(items), len(items), encode_histories(items))
                if is_early:
                    self._early_files = [*filter(outbox.is_own, self._early_files), path]
                self._next_poll = 0.0
                return True
        return False

    def take_back(self, max_bytes: int) -> list[Item]:
        """Remove the files that were written early, until `max_bytes` is reached, and return their spans."""
        items: list[Item] = []
        outbox = self.outbox
        if outbox is None:
            return items
        for path in self._early_files:
            if max_bytes <= 0:
                break
            with _using:
                claim = outbox.claim_own(path)
                if claim is not None:
                    request = claim.file.read()
                    items += items_in(request)
                    max_bytes -= len(request)
                    claim.remove()
        return items

    def poll_now(self) -> bool:
        """Return whether any file waits. If so, the next `take` looks for it, and a flush waits for it a little."""
        outbox = self.outbox
        with _using:
            if outbox is not None and outbox.waiting():
                self.has_taken_all = False
                self._next_poll = 0.0
                self._help_until = time.monotonic() + _HELP_SECONDS
                return True
        return False

    def has_own(self) -> bool:
        """Whether spans of this process wait in the outbox."""
        outbox = self.outbox
        with _using:
            return outbox is not None and outbox.has_own()
        return False

    def is_worth_a_wait(self) -> bool:
        """Whether a flush should still wait for the spans of other processes."""
        return time.monotonic() < self._help_until

    def is_full(self) -> bool:
        """Whether this process holds as many files as it may send at once."""
        return len(self._claims) >= _MAX_CLAIMS

    def pass_over_one(self, batches: list[Batch]) -> list[Batch]:
        """Make room for the next file, by putting back one whose spans all fail alone. Return the other batches."""
        for claim in reversed(self._claims):
            of_file = [batch for batch in batches if batch.claim is claim]
            if self.outbox is not None and of_file and all(batch.has_failed_alone() for batch in of_file):
                with _using:
                    self._passed_over.add(self._write_progress(self.outbox, claim, of_file))
                    self.give_back(claim)
                    return [batch for batch in batches if batch.claim is not claim]
        return batches

    def take(self) -> Batch | None:
        """Claim the next file that nobody else is sending, and return its spans."""
        outbox = self.outbox
        if outbox is None or self.is_full() or time.monotonic() < self._next_poll:
            return None
        claim = None
        with _using:
            outbox.trim()
            claim = outbox.claim({held.path for held in self._claims} | self._passed_over)
        self.has_taken_all = claim is None
        if claim is None:
            self._passed_over.clear()
            if not self._claims:
                self._help_until = 0.0
            self._next_poll = time.monotonic() + (_POLL_SECONDS_FOR_OWN if self.has_own() else _POLL_SECONDS)
            return None
        self._claims.append(claim)
        try:
            items = list(items_in(claim.file.read()))
        except Exception:  # for example, the machine lost power as the file was written
            raise_if_interruption()
            if claim.file.closed:  # by `leave`, on another thread
                return None
            items = []
        restore_histories(items, claim.read_histories())
        missing = max(claim.unsettled - len(items), 0)
        self._lose(missing, "a file of the outbox is damaged")
        claim.unsettled = len(items)
        self.settle(claim, 0, missing)
        return Batch(items, claim) if items else self.take()

    def give_back(self, claim: Claim) -> None:
        """Undo `take`, so that any process may send the file."""
        self._claims = [held for held in self._claims if held is not claim]
        claim.file.close()

    def settle(self, claim: Claim, spans: int, lost: int) -> None:
        """Count so many spans of a file as done with, and so many as lost. Remove the file when all are done with."""
        if lost and self.outbox is not None:
            with _using:
                self.outbox.tell_writer(claim, lost)
        claim.unsettled -= spans
        if claim.unsettled <= 0 and claim in self._claims:
            self._claims.remove(claim)
            self._next_poll = time.monotonic() + _POLL_SECONDS  # or a file that can't be removed is sent without end
            with _using:
                claim.remove()
                self._next_poll = 0.0

    def save_progress(self, batches: list[Batch]) -> list[Batch]:
        """Write down how far each claimed file has got, given all the batches that are not settled.

        A file that has been sent in part is shortened and given back. Return the batches of the files still held.
        """
        for claim in list(self._claims):
            of_file = [batch for batch in batches if batch.claim is claim]
            span_count = sum(len(batch.items) for batch in of_file)
            if self.outbox is not None and of_file and span_count == claim.unsettled:
                with _using:
                    if self._write_progress(self.outbox, claim, of_file) != claim.path:
                        self._claims.remove(claim)
                        self._next_poll = 0.0
        return [batch for batch in batches if batch.claim in self._claims]

    def _write_progress(self, outbox: Outbox, claim: Claim, batches: list[Batch]) -> Path:
        """Leave only these batches in the file, with their histories. Return the file's path, which may be new."""
        self._attach_histories(batches)
        items = [item for batch in batches for item in batch.items]
        with _using:  # without the histories, the spans are only tried afresh
            claim.write_histories(encode_histories(items))
        if claim.is_sent_in_part():
            return outbox.shorten(claim, request_bytes(items))
        return claim.path

    def leave(self) -> None:
        """Stop using the outbox. Spans of this process that stay there count as lost, since it won't send them."""
        outbox = self.outbox
        if outbox is not None:
            with _using:
                for folder, count in outbox.own_spans().items():
                    process.count_losses(count)
                    advice = "the settings have changed. `agentic send --outbox` sends them"
                    warn_once(f"left {folder}", f"{count} spans stay in {folder}, since {advice}")
        self.let_go()
        self.outbox = None

    def release_claims(self) -> None:
        """Give back every file that this process is sending."""
        claims = self._claims
        self._claims = []
        for claim in claims:
            claim.file.close()

    def let_go(self) -> None:
        """Leave all files to other processes, as a forked child must."""
        self._help_until = 0.0
        self._early_files = []
        self.release_claims()
        if self.outbox is not None:
            self.outbox.forget_own()
