"""An outbox as one queue works through it."""

import time
from collections.abc import Callable

from agentic_exporters.otlp.encode import items_in, request_of
from agentic_exporters.otlp.item import Item
from agentic_exporters.otlp.outbox import Claim, Outbox
from agentic_exporters.otlp.sender import Batch
from agentic_exporters.support.guard import Guard, warn_once
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.process import process

_MAX_CLAIMS = 4
_LOOK_AGAIN, _LOOK_AGAIN_FOR_OWN = 5.0, 0.5
_HELP = 1.5  # for so long, a flush also waits for what other processes have left
_using = Guard("use the outbox")


class Backlog:
    """The files that this process has put in an outbox or taken from it. With no outbox, there are none.

    `lose` is told how many spans are lost, and why. None of its methods raises.
    """

    def __init__(self, lose: Callable[[int, str], None]) -> None:
        self.outbox: Outbox | None = None
        self._lose = lose
        self._claims: list[Claim] = []
        self._look_at = self._help_until = 0.0

    def put(self, items: list[Item]) -> bool:
        if (outbox := self.outbox) is not None:
            with _using:
                outbox.put(request_of(items).SerializeToString(), len(items))
                self._look_at = 0.0
                return True
        return False

    def look_now(self) -> bool:
        """Whether anything waits. If so, it is taken next, and waited for a little."""
        with _using:
            if (outbox := self.outbox) is not None and outbox.waiting():
                self._look_at, self._help_until = 0.0, time.monotonic() + _HELP
                return True
        return False

    def has_own(self) -> bool:
        with _using:
            return (outbox := self.outbox) is not None and outbox.has_own()
        return False

    def is_worth_a_wait(self) -> bool:
        return time.monotonic() < self._help_until

    def take(self) -> Batch | None:
        """The spans of the oldest file that nobody else is sending."""
        outbox, claim = self.outbox, None
        if outbox is None or len(self._claims) >= _MAX_CLAIMS or time.monotonic() < self._look_at:
            return None
        with _using:
            outbox.trim()
            claim = outbox.claim({each.path for each in self._claims})
        if claim is None:
            self._help_until = self._help_until if self._claims else 0.0
            self._look_at = time.monotonic() + (_LOOK_AGAIN_FOR_OWN if self.has_own() else _LOOK_AGAIN)
            return None
        self._claims.append(claim)
        try:
            items = list(items_in(claim.file.read()))
        except Exception:  # the machine lost power as it was written, for one
            raise_if_interruption()
            if claim.file.closed:  # by `leave`, on another thread
                return None
            items = []
        self._lose(max(claim.unsettled - len(items), 0), "a file of the outbox is damaged")
        claim.unsettled = len(items)
        self.settle(claim, 0)
        return Batch(items, claim) if items else self.take()

    def give_back(self, batch: Batch) -> None:
        """Undo `take`."""
        self._claims = [claim for claim in self._claims if claim is not batch.claim]
        if batch.claim is not None:
            batch.claim.file.close()

    def settle(self, claim: Claim, spans: int) -> None:
        """So many of a file's spans are done with. It goes when all are."""
        claim.unsettled -= spans
        if claim.unsettled <= 0 and claim in self._claims:
            self._claims.remove(claim)
            self._look_at = time.monotonic() + _LOOK_AGAIN  # or a file that can't be removed is sent without end
            with _using:
                claim.remove()
                self._look_at = 0.0

    def shorten(self, batches: list[Batch]) -> list[Batch]:
        """Of each file that has been sent in part, keep only what is in these batches. Returns those of other files."""
        for claim in filter(Claim.is_sent_in_part, list(self._claims)):
            rest = [item for batch in batches if batch.claim is claim for item in batch.items]
            if self.outbox is not None and len(rest) == claim.unsettled > 0:
                with _using:
                    self.outbox.shorten(claim, request_of(rest).SerializeToString())
                    self._claims.remove(claim)
                    self._look_at = 0.0
        return [batch for batch in batches if batch.claim in self._claims]

    def leave(self) -> None:
        """Stop using the outbox. Spans of this process that stay there count as lost, since it won't send them."""
        with _using:
            for folder, count in self.outbox.own_spans().items() if self.outbox is not None else ():
                process.count_losses(count)
                advice = "the settings have changed. `agentic send --outbox` sends them"
                warn_once(f"left {folder}", f"{count} spans stay in {folder}, since {advice}")
        self.let_go()
        self.outbox = None

    def let_go(self) -> None:
        """Leave its files to others, as a forked child must."""
        claims, self._claims, self._help_until = self._claims, [], 0.0
        for claim in claims:
            claim.file.close()
        if self.outbox is not None:
            self.outbox.forget_own()
