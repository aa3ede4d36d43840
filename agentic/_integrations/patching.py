"""Puts a hook in the place of a client's method, without importing the client."""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from agentic_exporters.support.guard import Guard

_TRACER_FRAME = True
_patching = Guard("instrument an HTTP client")
_lock = threading.RLock()


class Patch:
    """One method of one client. It is replaced while the patch is held and the client's module is imported.

    The hook is called as `hook(module, client, original, *args, **kwargs)`. `original` is bound to `client`.
    """

    def __init__(self, module: str, class_name: str, method: str, hook: Callable[..., Any]) -> None:
        self._module_name = module
        self._class_name = class_name
        self._method = method
        self._hook = hook
        self._holds = 0
        self._awaits_import = False
        self._owner: type | None = None  # the class that has the stand-in
        self._original: Any = None
        self._stand_in: Any = None

    def hold(self) -> None:
        with _lock:
            self._holds += 1
            if self._awaits_import and self._module_name not in sys.modules:
                return
            self._awaits_import = True
        wrapt.register_post_import_hook(self._install, self._module_name)

    def release(self) -> None:
        with _lock:
            self._holds -= 1
            if self._holds or self._owner is None:
                return
            # If another library has wrapped the stand-in, it stays, idle.
            if vars(self._owner).get(self._method) is self._stand_in:
                setattr(self._owner, self._method, self._original)
                self._owner = None

    def _install(self, module: ModuleType) -> None:
        with _patching:
            # If another thread is still importing the module, this waits for it.
            __import__(self._module_name)
            owner = getattr(module, self._class_name)
            with _lock:
                self._awaits_import = False
                method = vars(owner)[self._method]
                is_installed = owner is self._owner and method is not self._original
                if is_installed or not self._holds:
                    return
                self._owner = owner
                self._original = method
                self._stand_in = self._stand_in_for(module, method)
                setattr(owner, self._method, self._stand_in)

    def _stand_in_for(self, module: ModuleType, original: Any) -> Callable[..., Any]:
        def stand_in(client: object, /, *args: Any, **kwargs: Any) -> Any:
            method = original.__get__(client, type(client))  # another tracer's wrapper may need to be bound
            if not self._holds:
                return method(*args, **kwargs)
            return self._hook(module, client, method, *args, **kwargs)

        async def async_stand_in(*args: Any, **kwargs: Any) -> Any:
            return await stand_in(*args, **kwargs)

        return functools.wraps(original)(async_stand_in if inspect.iscoroutinefunction(self._hook) else stand_in)
