"""`Tracer`, which holds the state of tracing for the whole process, and the public `configure()` and `flush()`."""

import copy
import functools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ParamSpec, cast

import msgspec
from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_ON

from agentic._otel.provider import Pipeline, Providers, ids
from agentic._otel.semconv import SCOPE
from agentic._settings import Settings, configuration
from agentic._tracing import concurrency, frameworks
from agentic._tracing.active_scopes import ActiveScopes
from agentic._tracing.current import NodeRef, attached
from agentic._tracing.leases import FORK
from agentic._tracing.run import CallInterceptor, Run
from agentic._tracing.spec import CallSpec
from agentic.context import Context
from agentic_exporters import RunProcessor
from agentic_exporters.support.guard import forget_warnings
from agentic_exporters.support.process import PATIENCE, process
from agentic_exporters.support.weak import WeakSet

if TYPE_CHECKING:
    from agentic._tracing.other_spans import OtherSpans

P = ParamSpec("P")


class _Capture(msgspec.Struct, eq=False):
    """One open `testing.capture()` block: where its runs and spans go, and the settings to restore after it."""

    tracer: trace.Tracer
    on_root: Callable[[Context], None]
    on_span: Callable[[ReadableSpan], None]
    earlier_settings: Settings


class _Diversion(msgspec.Struct, eq=False):
    """One open `Tracer.divert()` block."""

    tracer: trace.Tracer
    folder: str | None

    def pipeline(self) -> Pipeline:
        settings = copy.copy(configuration.settings)
        settings.save = "never" if self.folder is None else "always"
        settings.log_dir = self.folder or settings.log_dir
        settings.max_log_bytes = None
        return Pipeline(settings, self.tracer, is_diverted=True)


class _Tap(SpanProcessor):
    """A span processor that passes each ended span to a function."""

    def __init__(self, take: Callable[[ReadableSpan], None]) -> None:
        self._take = take

    def on_end(self, span: ReadableSpan) -> None:
        self._take(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


class Tracer:
    """The state of tracing in this process: providers, and open captures, replays and recoveries."""

    def __init__(self) -> None:
        self.saver = RunProcessor()
        self.interceptors: ActiveScopes[CallInterceptor] = ActiveScopes()
        self.other_spans: OtherSpans | None = None
        """None until we share a provider with other libraries."""
        self._providers = Providers(self._observer, self.saver)
        self._captures: ActiveScopes[_Capture] = ActiveScopes()
        self._has_had_fork = False
        self._diversions: ActiveScopes[_Diversion] = ActiveScopes()
        self._tapped: WeakSet[TracerProvider] = WeakSet()
        self.enclose: Callable[[context.Context, CallSpec | None], context.Context] | None = None
        """Set by `agentic run` and by the pytest mark: it puts a context that has no running call below an outer root.

        It is also given the spec of the call that starts, or None for a model call.
        """
        self.on_run_ended: Callable[[Run], None] | None = None
        """Set by `agentic run`, which counts the runs."""

    def _observer(self) -> "OtherSpans":
        """Return the processor for other libraries' spans. `Providers` calls this under its lock."""
        if self.other_spans is None:
            from agentic._tracing.other_spans import OtherSpans

            self.other_spans = OtherSpans(self.saver)
        return self.other_spans

    def enclosed(self, ambient: context.Context) -> context.Context:
        """Return the context for a model call that starts now. Only with `enclose` can that differ from `ambient`."""
        return ambient if self.enclose is None else self.enclose(ambient, None)

    @property
    def is_capturing(self) -> bool:
        """Whether a `testing.capture()` block is open."""
        return bool(self._captures.open)

    def pipeline(self) -> Pipeline:
        """Return the settings, the provider and the exporter for a run that starts now."""
        process.notice_fork()
        concurrency.install()
        captures = self._captures.candidates() if self._captures.open else []
        if captures:
            return Pipeline(configuration.settings, captures[-1].tracer, on_root=captures[-1].on_root)
        diversions = self._diversions.candidates() if self._diversions.open else []
        if diversions:
            return diversions[-1].pipeline()
        return self._providers.pipeline(configuration.settings)

    def start_run(self, name: str, caller: NodeRef | None) -> Run:
        """Make the run for a new root call. It knows the secrets of the run in which the root was called, if any."""
        run = Run(self.pipeline())
        for interceptor in self.interceptors_of(None):
            run.journal.frameworks = frameworks.traced()
            interceptor.run_begins(run, name)
        if caller is not None and caller.redactor is not None:
            run.snapshotter.redactor.inherit(caller.redactor)
        return run

    def interceptors_of(self, run: Run | None) -> list[CallInterceptor]:
        """Return the active replays or recoveries that may answer a call of this run.

        A thread outside all their blocks may get several, and then none of them can tell whether the call is its own.
        """
        if run is not None and run.interceptor is not None:
            return [run.interceptor]
        found = self.interceptors.candidates() if self.interceptors.open else []
        if found or not self._has_had_fork:
            return found
        fork = cast("CallInterceptor | None", context.get_value(FORK))
        return [] if fork is None else [fork]

    @contextmanager
    def outlasting(self, fork: CallInterceptor) -> Iterator[None]:
        """Leave the threads and tasks that start in a block with this fork, even after the block has ended."""
        self._has_had_fork = True
        with attached(context.set_value(FORK, fork)):
            yield

    def use(self, settings: Settings) -> None:
        """Put these settings in force, from the next run on."""
        configuration.use(settings)

    @contextmanager
    def capture(self, on_root: Callable[[Context], None], on_span: Callable[[ReadableSpan], None]) -> Iterator[None]:
        """Hand runs and spans to these functions in place of files and collectors; then restore the settings."""
        provider = TracerProvider(ALWAYS_ON, Resource({}), shutdown_on_exit=False, id_generator=ids)
        provider.add_span_processor(_Tap(on_span))
        application_provider = configuration.settings.tracer_provider or trace.get_tracer_provider()
        if isinstance(application_provider, TracerProvider) and application_provider not in self._tapped:
            self._providers.observe(application_provider)
            application_provider.add_span_processor(_Tap(self._capture_span))
            self._tapped.add(application_provider)
        block = _Capture(provider.get_tracer(SCOPE), on_root, on_span, configuration.settings)
        with self._captures.enter(block):
            try:
                yield
            finally:
                blocks = list(self._captures.open)
                if block is blocks[-1]:
                    self.use(block.earlier_settings)
                else:  # another thread's block began inside this one and outlasts it, so that one restores
                    blocks[blocks.index(block) + 1].earlier_settings = block.earlier_settings

    @contextmanager
    def divert(self, folder: str | None, is_private: bool = True) -> Iterator[None]:
        """Save the runs that start in the block in this folder, or nowhere if it is None. Their spans aren't exported.

        Unless the block is private, that goes for the runs of threads outside any such block too.
        """
        with self._diversions.enter(_Diversion(self._unexported_tracer, folder), is_private):
            yield

    @functools.cached_property
    def _unexported_tracer(self) -> trace.Tracer:
        provider = TracerProvider(ALWAYS_ON, Resource({}), shutdown_on_exit=False, id_generator=ids)
        provider.add_span_processor(self.saver)
        return provider.get_tracer(SCOPE)

    def _capture_span(self, span: ReadableSpan) -> None:
        for block in self._captures.candidates()[-1:]:
            block.on_span(span)

    def flush(self, timeout: float) -> bool:
        """Wait for files and spans, as `agentic.flush()` describes."""
        deadline = time.monotonic() + timeout
        done = process.flush(timeout)
        lost = process.take_losses() or self._providers.failed_to_connect()
        return self._providers.flush_joined(deadline, wait_for_earlier=True) and done and not lost

    def flush_if_due(self, pipeline: Pipeline) -> None:
        """Flush after a run or a later score, if `flush_on_root` is set or the process runs no exit hooks."""
        is_last_chance = process.has_no_exit_hook()
        if is_last_chance or pipeline.settings.flush_on_root:
            self.flush_healthy()
            if is_last_chance:
                process.put_aside()

    def flush_healthy(self) -> None:
        """Wait briefly for files and spans, but not for a collector that is known to be failing."""
        process.flush_healthy()
        self._providers.flush_joined(time.monotonic() + PATIENCE, wait_for_earlier=False)


tracer = Tracer()


def flush(timeout: float = 5.0) -> bool:
    """Wait until finished runs are written and their spans delivered.

    True only if that happened in time, and nothing has been lost since the previous `flush()`.
    """
    return tracer.flush(timeout)


if TYPE_CHECKING:

    @dataclass(kw_only=True)
    class _Arguments(Settings):
        """The arguments of `configure()`, for type checkers."""

        reset: bool = False

else:
    _Arguments = Settings


def _typed_as(model: Callable[P, object]) -> Callable[[Callable[..., None]], Callable[P, None]]:
    """Return a decorator that gives a function the parameters of `model`, for type checkers only."""
    return lambda function: function


@_typed_as(_Arguments)
def configure(*, reset: bool = False, **options: Any) -> None:
    """Change settings, from the next run on. Calling it is optional.

    A setting that isn't named keeps its value. `None` hands one back to the environment or its default;
    `reset=True` does that for all. A bad argument raises, and changes nothing.
    """
    valid = [field.name for field in fields(Settings)]
    for name in options.keys() - valid:
        raise TypeError(f"configure() has no option {name!r}. The options are {', '.join(valid)}")
    if reset:
        forget_warnings()
    tracer.use(Settings(**{**({} if reset else configuration.given()), **options}))
    tracer.pipeline()
