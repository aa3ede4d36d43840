"""Splits a value into plain data and the shape of that data, from which an equal value can be made again.

The data has the form that a snapshot would have: an object is a dict of its attributes, and bytes are a text. So it
is masked by the same rules, and for most values it *is* the snapshot, and needn't be saved twice. It is not masked yet.
"""

import collections
import enum
import math
import sys
from collections.abc import Collection
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from agentic._secrets import heuristics
from agentic._secrets.names import MARK, Secrecy
from agentic._values import classes, errors, forms, left_out, media
from agentic._values.classes import ClassPlan
from agentic._values.codecs import CODECS, codec_name
from agentic._values.forms import Shape, with_members
from agentic._values.media import MIN_TEXT, Media
from agentic._values.readers import hidden_fields, is_pydantic_secret, type_name
from agentic._values.snapshotter import Snapshotter
from agentic._values.walk import MAX_KEY, Limits
from agentic_exporters.support.interruptions import raise_if_interruption

Split = tuple[Any, Shape | None]
"""A value's plain data, and its shape unless the data stands for itself."""
_MAX_INT_BITS = 1024
_MAX_CAUSES = 12
_LIST = Shape("list")
_DICT = Shape("dict")
_TUPLE = Shape("tuple")
_MEDIA = Shape("media")


class TooLarge(Exception):
    """The value is past the limits."""


class NotSplittable(Exception):
    """The value holds something that couldn't be made again as it is."""


class _Attribute(NamedTuple):
    """One attribute of an object. `place` is the letter from `forms` that says where the object keeps it."""

    name: str
    place: str
    value: Any


class _Visit(msgspec.Struct):
    """The record of a mutable object that has been visited. Holding the object keeps its id from being reused."""

    value: Any
    data: Any = None
    is_done: bool = False
    items: int = 0  # how much of each limit it has used
    chars: int = 0


class Splitter:
    """Splits one result or error, or the items of one generator. The limits apply to all of them together.

    Only for a tool does it read the attributes of an object whose class declares no fields.
    """

    def __init__(self, snapshotter: Snapshotter, limits: Limits, is_tool: bool, is_error: bool) -> None:
        self._snapshotter = snapshotter
        self._limits = limits
        self._is_tool = is_tool
        self._is_error = is_error
        self._remaining_items = limits.items
        self._remaining_chars = limits.size
        self._depth = 0
        self._causes = 0
        self._visits: dict[int, _Visit] = {}
        self._earlier: dict[int, _Visit] = {}  # of a generator's earlier items
        self._shared: dict[int, int] = {}  # by the id of an object that is held twice: its `Shape.id`
        # The ids of the objects in progress that are built from their content, and so can't be part of a cycle.
        self._being_built: set[int] = set()
        self._classes: dict[tuple[str, str], type] = {}
        self._scanner: Snapshotter | None = None
        self.media: list[Media] = []
        """The media that the data has descriptions of."""
        self.is_masked = False
        """Whether the data has a mark in place of something that a class declares as secret."""
        self.unhidden = 0
        """The number of fields in the data that a snapshot masks only because their class's `repr` omits them."""
        self.has_shared_items = False
        """Whether two of the values that were split hold the same object, which their shapes don't say."""

    @property
    def scanner(self) -> Snapshotter:
        """The snapshotter that masks the data. Its redactor is a copy, so that the run's prompts don't change."""
        if self._scanner is None:
            own = self._snapshotter
            # The data is within the limits already, though it may be nested deeper than its value.
            limits = Limits(4 * self._limits.size, 1000, 4 * self._limits.items, own.limits.reader)
            self._scanner = Snapshotter(limits, own.redactor.copy(), own.names)
            if own.keeper is None:
                self._scanner.keeper = None
        return self._scanner

    def split(self, value: Any) -> Split:
        """Return a value's plain data and its shape. Raise `TooLarge` or `NotSplittable` if that can't be done."""
        counters = (self._remaining_items, self._remaining_chars, self._causes, self.unhidden)
        try:
            split = self._value(value)
            if self._shared:  # only now is it known which objects need an id
                self._remaining_items, self._remaining_chars, self._causes, self.unhidden = counters
                self._visits = {}
                split = self._value(value)
        except RecursionError:
            raise TooLarge from None
        except (RuntimeError, ValueError, LookupError):  # as when another thread is changing it
            raise_if_interruption()
            raise NotSplittable from None
        self.has_shared_items |= not self._earlier.keys().isdisjoint(self._visits)
        self._earlier.update(self._visits)
        self._visits = {}
        self._shared = {}
        return split

    def spend(self, items: int, chars: int) -> None:
        """Count items and characters against the limits, and raise `TooLarge` past them."""
        self._remaining_items -= items
        self._remaining_chars -= chars
        if self._remaining_items < 0 or self._remaining_chars < 0:
            raise TooLarge

    def _value(self, value: Any) -> Split:
        kind = type(value)
        if kind is str:
            described = self._media(value) if len(value) >= MIN_TEXT else None
            if described is not None:
                return described
            self.spend(0, len(value))
            return value, None
        if value is None or kind is bool:
            return value, None
        if (kind is int and value.bit_length() <= _MAX_INT_BITS) or (kind is float and math.isfinite(value)):
            return value, None
        if id(value) in self._being_built:
            raise NotSplittable
        if id(value) in self._visits:
            return self._seen_before(self._visits[id(value)])
        if self._depth >= self._limits.depth:
            raise TooLarge
        self._depth += 1
        split = self._by_type(kind, value)
        self._depth -= 1
        return split

    def _media(self, value: str | bytes | bytearray) -> Split | None:
        """Split media into its description, which names the file that has the bytes. Return None for other values."""
        if self._snapshotter.keeper is None:
            return None
        found = media.in_text(value) if isinstance(value, str) else media.in_bytes(value)
        if found is None:
            return None
        self.media.append(found)
        description = found.description()
        self.spend(0, len(description))
        return description, _MEDIA

    def _by_type(self, kind: type, value: Any) -> Split:
        if kind is dict or kind is list or kind is set:
            return self._mutable(value, None)
        if self._limits.reader.encoder_of(kind):  # the application has said what may be recorded of it
            return self._opaque(value)
        if kind is tuple or kind is frozenset:
            self._being_built.add(id(value))
            split = self._tuple(value) if kind is tuple else self._set(value)
            self._being_built.remove(id(value))
            return split
        if kind is bytearray:
            return self._mutable(value, None)
        if issubclass(kind, enum.Enum):
            return self._enum(value)
        coded = self._with_codec(value)
        if coded is not None:
            return coded
        if is_pydantic_secret(kind):
            self.scanner.value(value)
            return self._mark()
        if classes.is_builtin_sentinel(value):
            return self._constant(value, value.__module__, Shape("sentinel", value.__module__))
        plan = classes.plan_of(kind)
        if plan is None or kind is left_out.LeftOut or (self._is_error and classes.is_connection(kind)):
            return self._opaque(value)
        if plan.base is object and not (plan.fields or plan.is_model or self._is_tool):
            return self._opaque(value)
        if classes.has_identity_only(value):
            return self._constant(value, kind.__module__, Shape("constant", plan.name))
        if self._classes.setdefault((plan.name, plan.layout), kind) is not kind:
            raise NotSplittable  # two classes that a file couldn't tell apart
        if self._is_error:
            value = left_out.without_credentials(value, self._snapshotter.names)
        return self._mutable(value, plan)

    def _mutable(self, value: Any, plan: ClassPlan | None) -> Split:
        """Split a mutable object, and note its identity in case the value holds it more than once."""
        visit = _Visit(value, items=self._remaining_items, chars=self._remaining_chars)
        self._visits[id(value)] = visit
        if plan is not None:
            data, shape = self._object(value, plan)
        elif type(value) is dict:
            data, shape = self._dict(value)
        elif type(value) is list:
            data, shape = self._members(_LIST, value)
        elif type(value) is set:
            data, shape = self._set(value)
        else:
            data, shape = self._with_codec(value) or self._opaque(value)
        visit.data = data
        visit.is_done = True
        visit.items -= self._remaining_items
        visit.chars -= self._remaining_chars
        if shape is not None and id(value) in self._shared:
            return data, replace(shape, id=self._shared[id(value)])
        if shape is _LIST or shape is _DICT:  # plain JSON needs no shape
            return data, None
        return data, shape

    def _seen_before(self, visit: _Visit) -> Split:
        """Split an object that was visited before. The data repeats as in a snapshot, but a rerun reads only the id."""
        shape = Shape("same", id=self._shared.setdefault(id(visit.value), len(self._shared) + 1))
        if not visit.is_done:
            return f"<cycle: {type_name(type(visit.value))}>", shape
        self.spend(visit.items, visit.chars)
        return visit.data, shape

    def _members(self, shape: Shape, members: Collection[Any]) -> tuple[list[Any], Shape]:
        self.spend(len(members), 0)
        splits = [self._value(member) for member in tuple(members)]
        shapes = [member_shape for _, member_shape in splits]
        return [data for data, _ in splits], with_members(shape, shapes)

    def _tuple(self, value: tuple[Any, ...]) -> Split:
        data, shape = self._members(_TUPLE, value)
        return tuple(data), shape  # a walk takes a tuple of two for a name and its value

    def _set(self, value: set[Any] | frozenset[Any]) -> Split:
        if len(value) > self._remaining_items:
            raise TooLarge
        members = list(value)
        if not all(map(classes.is_plain_key, members)):
            raise NotSplittable
        if any(all(type(member) is kind for member in members) for kind in (str, int, float)):
            members.sort()  # as in a snapshot
        return self._members(Shape(type(value).__name__), members)

    def _dict(self, value: dict[Any, Any]) -> Split:
        if len(value) > self._remaining_items:
            raise TooLarge
        value = value.copy()
        if all(type(key) is str and len(key) <= MAX_KEY for key in value):
            self.spend(0, sum(map(len, value)))
            data, shape = self._members(_DICT, value.values())
            return dict(zip(value, data, strict=True)), shape
        if all(type(key) is int and key.bit_length() <= _MAX_INT_BITS for key in value):
            data, shape = self._members(Shape("dict_by_int"), value.values())
            return dict(zip(map(str, value), data, strict=True)), shape
        if not all(map(classes.is_plain_key, value)):
            raise NotSplittable
        return self._members(Shape("pairs"), list(value.items()))

    def _enum(self, value: Any) -> Split:
        kind = type(value)
        data = f"{type_name(kind)}.{value._name_ or value._value_}"
        if kind._member_map_.get(value._name_) is value:
            return data, Shape("enum", classes.full_name(kind))
        if issubclass(kind, enum.Flag) and type(value._value_) is int:
            return data, Shape("flags", classes.full_name(kind), detail=str(value._value_))
        return self._opaque(value)

    def _with_codec(self, value: Any) -> Split | None:
        """Split a value with its type's codec. Return None if there is none, or if the codec refuses the value."""
        name = codec_name(type(value))
        if name not in CODECS:
            return None
        if name.startswith("builtins.byte"):
            described = self._media(value)
            if described is not None:
                return described
            if len(value) > self._remaining_chars:
                raise TooLarge
        parts = CODECS[name].split(value)
        if parts is None:
            return None
        return self._via_simpler_value(value, parts[0], Shape(name, detail=parts[1]))

    def _via_simpler_value(self, value: Any, parts: Any, shape: Shape) -> Split:
        """Split a value that is rebuilt from the simpler value `parts`."""
        self._being_built.add(id(value))
        data, inner = self._value(parts)
        self._being_built.remove(id(value))
        return data, with_members(shape, [inner])

    def _constant(self, value: Any, module_name: str, shape: Shape) -> Split:
        """Split a sentinel into its name in its module. It is compared with `is`, so a copy wouldn't do."""
        module = getattr(sys.modules.get(module_name), "__dict__", {})
        for name, member in list(module.items()):
            if member is value:
                return name, shape
        return self._opaque(value)

    def _opaque(self, value: Any) -> Split:
        """Split an object that can't be rebuilt. Inside an error it becomes a placeholder; elsewhere this raises."""
        if not self._is_error or self._depth == 1:
            raise NotSplittable
        names = self._snapshotter.names
        is_encoded = self._limits.reader.encoder_of(type(value)) is not None
        parts = None if is_encoded else left_out.split_response(value, names)
        if parts is not None:
            return self._via_simpler_value(value, parts, Shape("response", codec_name(type(value))))
        name, is_true, kept = left_out.placeholder_arguments(value, names)
        shape = Shape("left_out", name, detail="true" if is_true else "")
        return self._via_simpler_value(value, {} if is_encoded else kept, shape)

    def _mark(self) -> Split:
        self.is_masked = True
        return MARK, None

    def _object(self, value: Any, plan: ClassPlan) -> Split:
        """Split an object into a dict of its attributes."""
        attributes = _content(value, plan) + _attributes(value, plan)
        if issubclass(type(value), BaseException):
            attributes = self._error_attributes(value, attributes)
        names = [attribute.name for attribute in attributes]
        if not all(type(name) is str and len(name) <= MAX_KEY for name in names) or len(set(names)) < len(names):
            raise NotSplittable
        if not plan.fields and self._wraps_secret(value, attributes):
            return self._mark()
        self.spend(len(names), sum(map(len, names)))
        hidden = hidden_fields(type(value))
        splits = [self._attribute(value, attribute, attribute.name in hidden) for attribute in attributes]
        places = "".join(attribute.place for attribute in attributes)
        shape = Shape(
            "object",
            plan.name,
            plan.layout,
            detail=_detail(value, plan),
            places=places if places.strip(forms.IN_DICT) else "",
            unset=_unset(value, plan, names),
        )
        data = {name: data for name, (data, _) in zip(names, splits, strict=True)}
        return data, with_members(shape, [member_shape for _, member_shape in splits])

    def _attribute(self, owner: Any, attribute: _Attribute, is_hidden: bool) -> Split:
        name, place, value = attribute
        if is_hidden:
            if not (self._is_tool and _is_harmless_hidden_field(owner, value)):
                self.scanner.walk().named(name, value)
                return self._mark()
            self.unhidden += 1
        if place == forms.AS_CAUSE:
            return self._cause(value)
        if place not in (forms.AS_CONTENT, forms.AS_FIELD):
            return self._value(value)
        self._being_built.add(id(owner))
        split = self._value(value)
        self._being_built.remove(id(owner))
        return split

    def _wraps_secret(self, value: Any, attributes: list[_Attribute]) -> bool:
        """Whether an object holds a secret that its attributes' names don't reveal, as a `Password` or headers do."""
        kind = type(value)
        if issubclass(kind, BaseException):
            return False
        if kind.__module__ not in ("builtins", "collections", "types") and self._limits.reader.has_own_reader(kind):
            return MARK in self.scanner.value(value)
        secrecy = self._snapshotter.names[type_name(kind)]
        if secrecy is Secrecy.NONE:
            return False
        texts = [attribute.value for attribute in attributes if type(attribute.value) in (str, bytes)]
        readable = [text if type(text) is str else text.decode(errors="replace") for text in texts]
        secrets = [text for text in readable if heuristics.is_secret(text, secrecy)]
        for secret in secrets:
            self.scanner.redactor.learn(secret)
        return bool(secrets) or secrecy >= Secrecy.SURE

    def _error_attributes(self, error: BaseException, attributes: list[_Attribute]) -> list[_Attribute]:
        """Return an exception's attributes, with its `args` and its cause added."""
        found = []
        for attribute in attributes:
            if attribute.name == "obj" and attribute.place == forms.IN_SLOT and issubclass(type(error), AttributeError):
                # Python puts the whole object here that lacked the attribute.
                if not self._is_error:
                    raise NotSplittable
                attribute = attribute._replace(value=left_out.LeftOut("object", False, {}))
            found.append(attribute)
        found.append(_Attribute("<args>", forms.AS_ARGS, list(_ARGS.__get__(error))))
        cause = _CAUSE.__get__(error)
        if cause is not None and self._causes < _MAX_CAUSES:
            self._causes += 1
            found.append(_Attribute("<cause>", forms.AS_CAUSE, cause))
        return found

    def _cause(self, cause: BaseException) -> Split:
        """Split an exception's cause. If the cause can't be rebuilt, only its class and its message are kept."""
        if self._is_error and classes.plan_of(type(cause)) is None:
            return self._via_simpler_value(
                cause, errors.message(cause), Shape("message", classes.full_name(type(cause)))
            )
        return self._value(cause)


_ARGS: Any = vars(BaseException)["args"]
_CAUSE: Any = vars(BaseException)["__cause__"]


def _is_harmless_hidden_field(owner: Any, hidden: Any) -> bool:
    """Whether a field that its class hides is empty, or is one of those that LangChain's messages hide for brevity."""
    if hidden is None:
        return True
    if any(type(hidden) is kind for kind in (str, list, dict, tuple, set)) and not hidden:
        return True
    return type(owner).__module__.startswith("langchain_core.messages.")


def _content(value: Any, plan: ClassPlan) -> list[_Attribute]:
    """Return what an object holds as an instance of its built-in base, such as a list subclass's items."""
    base = plan.base
    content: Any
    if base is tuple and plan.fields:
        items = zip(plan.fields, tuple.__iter__(value), strict=True)
        return [_Attribute(name, forms.AS_FIELD, item) for name, item in items]
    if issubclass(base, dict):
        content = dict(base.items(value))
    elif base in (list, collections.deque):
        content = list(base.__iter__(value))
    elif base in (tuple, set, frozenset):
        content = base(base.__iter__(value))
    elif base is bytearray:
        content = bytes(bytearray.copy(value))
    elif base in classes.IMMUTABLES:
        content = base.__getnewargs__(value)[0]
    elif classes.is_exception_group(base):
        content = [base.message.__get__(value), list(base.exceptions.__get__(value))]
    else:
        return []
    return [_Attribute("<content>", forms.AS_CONTENT, content)]


def _attributes(value: Any, plan: ClassPlan) -> list[_Attribute]:
    """Return the attributes in an object's `__dict__` and slots, and a pydantic model's extra and private ones."""
    stored = classes.instance_dict(value).copy()
    stored.pop("__orig_class__", None)  # `typing` notes the `[int]` of `Box[int]()` here
    found = [_Attribute(name, forms.IN_DICT, item) for name, item in stored.items()]
    slots = classes.slot_values(value, plan)
    if plan.is_model:
        slots.pop("__pydantic_fields_set__", None)
        for slot, place in (("__pydantic_extra__", forms.IN_EXTRA), ("__pydantic_private__", forms.IN_PRIVATE)):
            members = slots.pop(slot, None) or {}
            found += [_Attribute(name, place, item) for name, item in members.items()]
    found += [_Attribute(name, forms.IN_SLOT, item) for name, item in slots.items()]
    if plan.fields and not plan.is_model and slots:  # a snapshot has them in the order of the fields
        positions = {name: index for index, name in enumerate(plan.fields)}

        def position(attribute: _Attribute) -> int:
            if attribute.place != forms.IN_SLOT:
                return -1
            return positions.get(attribute.name, len(positions))

        found.sort(key=position)
    return found


def _detail(value: Any, plan: ClassPlan) -> str:
    """Return an object's `Shape.detail`: a deque's `maxlen`, a defaultdict's factory, or a model's slot types."""
    if plan.base is collections.deque:
        maxlen = plan.base.maxlen.__get__(value)
        return "" if maxlen is None else str(maxlen)
    if plan.base is collections.defaultdict:
        factory = vars(plan.base)["default_factory"].__get__(value)
        for name, known in classes.FACTORIES.items():
            if factory is known:
                return name
        if factory is not None:
            raise NotSplittable
    if plan.is_model:  # each of these slots may be unset, None or a container
        slots = classes.slot_values(value, plan)
        return " ".join(type(slots[name]).__name__ if name in slots else "unset" for name in classes.PYDANTIC_SLOTS)
    return ""


def _unset(value: Any, plan: ClassPlan, names: list[str]) -> tuple[int, ...]:
    """Return the positions of a pydantic model's attributes that aren't in its `fields_set`."""
    if not plan.is_model:
        return ()
    given = classes.slot_values(value, plan).get("__pydantic_fields_set__", set())
    if type(given) is not set or not given.issubset(names):
        raise NotSplittable
    return tuple(position for position, name in enumerate(names) if name not in given)
