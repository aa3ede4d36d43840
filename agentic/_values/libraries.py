"""Tells the application's own code from that of the standard library and of installed packages."""

import functools
import sys

_INSTALLED = ("site-packages", "dist-packages")


def top_package(module: object) -> str:
    """Return the top-level package of a module's name: `"shop"` for `"shop.billing"`."""
    return str(module).partition(".")[0]


def is_library(module: object, application: str) -> bool:
    """Whether the module of this name is a library's.

    `application` is the top package of the decorated function. It is no library, even if it has been installed.
    """
    package = top_package(module)
    return package != application and _is_installed(package)


@functools.lru_cache(1024)
def _is_installed(package: str) -> bool:
    """Whether a package belongs to the standard library or to this project, or is in `site-packages`."""
    if package in sys.stdlib_module_names or package in ("agentic", "agentic_exporters"):
        return True
    members = getattr(sys.modules.get(package), "__dict__", {})
    place = str(members.get("__file__") or members.get("__path__"))
    return any(folder in place for folder in _INSTALLED)
