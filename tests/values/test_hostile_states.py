"""A file chooses no code to run, whatever its `state` says."""

import gc
import json
import sys

import pytest

from support import lines

ran = []


class Eager:
    """Each method notes that it has run."""

    def __new__(cls, *args):
        ran.append("__new__")
        return super().__new__(cls)


class Finalized:
    def __del__(self):
        ran.append("__del__")


class FinalizedError(Exception):
    __del__ = Finalized.__del__


for _name in "init setstate setattr hash eq iter getitem index complex fspath call len".split():
    setattr(Eager, f"__{_name}__", lambda self, *args, name=_name: ran.append(name) or 0)


def of(kind, **more):
    return {"type": "object", "name": f"{kind.__module__}:{kind.__qualname__}", **more}


def in_list(shape):
    return {"type": "list", "members": [shape]}


def rewrite(rerun, **changes):
    ran.clear()
    found = lines(rerun.path)
    found[1].update(changes)
    rerun.path.write_text("".join(json.dumps(line) + "\n" for line in found))


STATES = {
    "finalizer": (of(Finalized), {}),
    "error with a finalizer": (of(FinalizedError), {}),
    "process": ({"type": "object", "name": "subprocess:Popen"}, {"pid": 0}),
    "import": ({"type": "object", "name": "this:Zen"}, {}),
    "function": ({"type": "object", "name": "builtins:print"}, {}),
    "module's value": ({"type": "constant", "name": "os:_Environ"}, "environ"),
    "set member": ({"type": "set", "members": [of(Eager)]}, [{}]),
    "pair": ({"type": "pairs", "members": [of(Eager)]}, [{}]),
    "argument": ({"type": "builtins.complex", "members": [in_list(of(Eager))]}, [{}]),
    "path": ({"type": "pathlib.PurePosixPath", "members": [of(Eager)]}, {}),
    "pieces": ({"type": "pieces", "members": [of(Eager)]}, {}),
    "content": ({"type": "object", "name": "collections:deque", "places": "c", "members": [of(Eager)]}, {"c": {}}),
    "factory": ({"type": "object", "name": "collections:defaultdict", "places": "c", "detail": "exit"}, {"c": {}}),
    "unknown type": ({"type": "os.system"}, "true"),
    "no shape": (5, {}),
}


@pytest.mark.parametrize(("shape", "data"), STATES.values(), ids=STATES)
def test_a_state_that_asks_for_code_to_run_is_refused(rerun, shape, data):
    rerun.record(lambda: None)
    rewrite(rerun, state={"shape": shape, "data": data})
    with pytest.raises(rerun.error, match="tool_0"):
        rerun.again()
    gc.collect()
    assert (ran, "this" in sys.modules) == ([], False)


def test_an_object_is_made_without_any_of_its_methods(rerun):
    rerun.record(lambda: None)
    rewrite(rerun, state={"shape": of(Eager), "data": {"cents": 5}})
    again = rerun.again()
    assert (type(again), vars(again), ran) == (Eager, {"cents": 5}, [])
