"""How a hook reads and replaces the arguments of a framework's function, and what is remembered of a tool's."""

import sys
import types
import weakref

import pytest

from agentic._integrations.frameworks.functions import cached_by_function
from agentic._integrations.frameworks.hooks import Hook


@pytest.fixture
def hooked(monkeypatch):
    """A library's function, with a handler in its place."""

    def work(first, second="default", *rest, flag=False, **options):
        return first, second, rest, flag, options

    def hook(handler):
        library = types.ModuleType("toy_library")
        library.work = work
        monkeypatch.setitem(sys.modules, "toy_library", library)
        Hook("toy_library:work", handler).install(lambda: True)
        return library.work

    return hook


def test_a_hook_reads_each_argument_however_it_was_passed(hooked):
    work = hooked(lambda call: tuple(call[name] for name in ("first", "second", "rest", "flag", "options")))
    assert work("a") == ("a", "default", (), False, {})
    assert work("b") == ("b", "default", (), False, {})
    assert work(second="b", first="a") == ("a", "b", (), False, {})
    assert work("a", "b", "c", "d", flag=True, size=3) == ("a", "b", ("c", "d"), True, {"size": 3})


def test_a_hook_replaces_an_argument_for_one_call(hooked):
    def replace(call):
        call["second"] = f"not {call['second']}"
        return call["second"], call.proceed()[:3]

    work = hooked(replace)
    assert work("a", "b", "c") == ("not b", ("a", "not b", ("c",)))
    assert work("a", second="b") == ("not b", ("a", "not b", ()))
    assert work("a") == work("a") == ("not default", ("a", "not default", ()))


def test_arguments_that_do_not_fit_get_the_librarys_own_error(hooked):
    work = hooked(lambda call: "handled")
    assert work("a") == "handled"
    with pytest.raises(TypeError, match="multiple values"):
        work("a", first="b")
    with pytest.raises(TypeError, match="missing"):
        work()


def test_a_function_is_read_once_and_not_kept_alive():
    names = []
    read = cached_by_function(lambda function: names.append(function.__name__))

    def tool():
        pass

    read(tool)
    read(tool)
    assert names == ["tool"]
    reference = weakref.ref(tool)
    del tool
    assert reference() is None
