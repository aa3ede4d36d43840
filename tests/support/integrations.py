"""Compares an integration's `tested_versions` with the library that is installed."""

import importlib
import importlib.metadata
import platform
import sys


def _major_and_minor(version):
    return tuple(int(number) for number in version.split(".")[:2])


def installed_release(integration):
    """Return the major and minor version of the library, or of Python for a module of the standard library."""
    if integration.module.partition(".")[0] in sys.stdlib_module_names:
        return _major_and_minor(platform.python_version())
    library = importlib.import_module(integration.module)
    return _major_and_minor(getattr(library, "__version__", None) or importlib.metadata.version(integration.module))


def oldest_tested_release(integration):
    return min(map(_major_and_minor, integration.tested_versions))
