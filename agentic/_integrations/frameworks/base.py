"""`Framework`, which describes the integration for one agent framework, and switches it on and off."""

import sys
from collections.abc import Sequence
from types import ModuleType

import wrapt

from agentic._integrations.frameworks.hooks import FieldHook, Hook, Misfit, exists, find, module_of
from agentic._integrations.frameworks.nodes import Nodes
from agentic._settings import configuration
from agentic._tracing import frameworks
from agentic._values.libraries import is_library
from agentic_exporters.support.guard import logger, warn_once
from agentic_exporters.support.interruptions import raise_if_interruption
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_lock = new_lock()
_misfits: set[str] = set()


class Framework:
    """The hooks into one framework. Each takes effect when the program imports its module, and all or none apply.

    Args:
        name: of the package on PyPI, by which `instrument(exclude=…)` knows it. Two that share a name are one
            integration, for libraries that are installed apart.
        module: the name under which the library is imported.
        tested_versions: the releases, as "major.minor", that the tests run with.
        hooks: what is replaced.
        requires: what else the hooks rely on, each as "module:name" or "module:Class.member".
    """

    def __init__(
        self,
        *,
        name: str,
        module: str,
        tested_versions: tuple[str, ...],
        hooks: Sequence[Hook | FieldHook],
        requires: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.module = module
        self.tested_versions = tested_versions
        self.nodes = Nodes(name)
        self.guard = _MisfitGuard(self)
        """`with guard:` takes an exception in the reading of the library's objects for a version that doesn't fit."""
        self._hooks = hooks
        self._requires = requires
        self._modules = list(dict.fromkeys([*(hook.module for hook in hooks), *map(module_of, requires)]))
        self._is_wanted = False
        self._awaited: set[str] = set()  # the modules that have an import hook of ours

    @property
    def is_on(self) -> bool:
        """Whether the running code's agents and tools are to become nodes."""
        return self.name in frameworks.traced()

    def install(self) -> None:
        """Switch the integration on, unless it has been found not to fit. It is safe to repeat."""
        with _lock:
            if self._is_wanted or self.name in _misfits:
                return
            self._is_wanted = True
            configuration.frameworks |= {self.name}
        for module in dict.fromkeys([self.module, *self._modules]):
            with _lock:
                if module in self._awaited and module not in sys.modules:
                    continue
                self._awaited.add(module)
            wrapt.register_post_import_hook(self._on_import, module)

    def uninstall(self) -> None:
        """Switch the integration off, and put the library's own code back. It is safe to repeat."""
        with _lock:
            self._is_wanted = False
            configuration.frameworks -= {self.name}
            for hook in self._hooks:
                hook.uninstall()

    def give_up(self, error: Exception) -> None:
        """Switch the integration off for good, with one warning."""
        # Only our own messages are quoted: any other may hold one of the application's values.
        why = str(error) if isinstance(error, Misfit) else f"reading its objects raised {type(error).__name__}"
        with _lock:
            _misfits.add(self.name)
            self.uninstall()
        warn_once(
            f"fit {self.name}",
            f"this version of {self.name} can't be traced, as {why}. The tested versions are "
            f"{', '.join(self.tested_versions)}. The application is not affected, and its model calls are recorded.",
        )

    def _on_import(self, module: ModuleType) -> None:
        """Check and hook one module that has been imported."""
        name = module.__name__
        try:
            if not self._is_wanted or not self._is_our_library():
                return
            __import__(name)  # if another thread is still importing the module, this waits for it
            missing = [other for other in self._modules if not exists(other)] if name == self.module else []
            if missing:
                raise Misfit(f"it has no module {missing[0]}")
            for required in self._requires:
                if module_of(required) == name:
                    find(required)
            with _lock:
                for hook in self._hooks:
                    if hook.module == name and self._is_wanted:
                        hook.install(lambda: self.is_on)
        except Exception as error:
            raise_if_interruption()
            self.give_up(error)
        finally:
            self._awaited.discard(name)

    def _is_our_library(self) -> bool:
        """False for a module of the application's that only has the library's name, as an `agents.py` may."""
        inner = [module for module in self._modules if module != self.module]
        return not inner or any(map(exists, inner)) or is_library(self.module, application="")


class _MisfitGuard:
    """A `with` block that swallows an exception, and gives the integration up.

    In a replay or a recovery the exception is raised, since going on could run a tool that nobody sees.
    """

    def __init__(self, framework: Framework) -> None:
        self._framework = framework

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, frames: object) -> bool:
        if not isinstance(error, Exception):
            return False
        raise_if_interruption(error)
        logger.debug("agentic: %s doesn't fit, because of %s", self._framework.name, type(error).__name__)
        self._framework.give_up(error)
        self._framework.nodes.withdraw_expected_tools()
        return not frameworks.reruns.candidates()
