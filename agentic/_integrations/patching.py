"""Replaces a method of a library's class with a hook, without importing the library."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

from agentic_exporters.support.guard import Guard
from agentic_exporters.support.locks import new_lock

_TRACER_FRAME = True
_patching = Guard("instrument an HTTP client")
_lock = new_lock()


class Patch:
    """A hook in place of one method of one class. It applies while the patch is held and the module is imported.

    The hook is called as `hook(module, instance, original, *args, **kwargs)`. `original` is bound to `instance`.
    """

    def __init__(self, module: str, class_name: str, method: str, hook: Callable[..., Any]) -> None:
        self._module_name = module
        self._class_name = class_name
        self._method = method
        self._hook = hook
        self._holds = 0
        self._awaits_import = False
        self._owner: type | None = None  # the class that has the wrapper
        self._original: object = None
        self._wrapper: object = None

    def hold(self) -> None:
        """Apply the patch now, or as soon as its module is imported."""
        with _lock:
            self._holds += 1
            if self._awaits_import and self._module_name not in sys.modules:
                return
            self._awaits_import = True
        wrapt.register_post_import_hook(self._install, self._module_name)

    def release(self) -> None:
        """Undo one `hold`. The last release restores the original method."""
        with _lock:
            self._holds -= 1
            if self._holds or self._owner is None:
                return
            # If another library has wrapped our wrapper, ours stays in place, and only calls the original.
            if vars(self._owner).get(self._method) is self._wrapper:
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
                self._wrapper = self._wrap(module, method)
                setattr(owner, self._method, self._wrapper)

    def _wrap(self, module: ModuleType, original: Any) -> Callable[..., Any]:
        """Return the function that takes the method's place. It is async if the hook is."""

        def wrapper(instance: object, /, *args: Any, **kwargs: Any) -> Any:
            method = original.__get__(instance, type(instance))  # another tracer's wrapper may need to be bound
            if not self._holds:
                return method(*args, **kwargs)
            return self._hook(module, instance, method, *args, **kwargs)

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            return await wrapper(*args, **kwargs)

        return functools.wraps(original)(async_wrapper if inspect.iscoroutinefunction(self._hook) else wrapper)
