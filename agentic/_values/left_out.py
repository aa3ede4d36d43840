"""Records the clients, requests and responses that an exception holds, in part or as placeholders.

Such an object can't be rebuilt, and often has credentials in it. The exception is still worth rebuilding, since a
program mostly looks at its class, its status and its body.
"""

from typing import Any, NoReturn

from agentic._secrets.names import SecretNames
from agentic._values.classes import class_member, instance_dict
from agentic._values.codecs import codec_name, imported
from agentic._values.readers import type_name

_SCALARS = (str, int, float, bool, type(None))
_REQUESTS_ATTRIBUTES = ("status_code", "_content", "url", "reason", "encoding", "elapsed", "request")
_HTTPX_ATTRIBUTES = ("status_code", "_content", "_request", "_elapsed", "_encoding")
_RESPONSE_ATTRIBUTES = {
    "requests.Response": _REQUESTS_ATTRIBUTES,
    "httpx.Response": _HTTPX_ATTRIBUTES,
    "httpx2.Response": _HTTPX_ATTRIBUTES,
}


class NotRecorded(BaseException):
    """Raised when a rerun uses an object that the record doesn't have. `except Exception` doesn't catch it."""


class LeftOut:
    """A placeholder for an object in a recorded error. It has the attributes that were kept; any other use raises."""

    __slots__ = ("__dict__", "_class_name", "_is_true")

    def __init__(self, class_name: str, is_true: bool, kept: dict[str, Any]) -> None:
        self._class_name = class_name
        self._is_true = is_true
        vars(self).update(kept)

    def __repr__(self) -> str:
        return f"<{self._class_name}, left out of the record>"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # as `copy` and test runners probe for
            raise AttributeError(name)
        self._refuse(f"`{name}` of ")

    def __bool__(self) -> bool:
        if not self._is_true:
            self._refuse("the truth of ")
        return True

    def _use(self, *args: object, **kwargs: object) -> NoReturn:
        self._refuse("")

    def _refuse(self, what: str) -> NoReturn:
        raise NotRecorded(
            f"the program uses {what}the {self._class_name} in a recorded error, which the record doesn't have. "
            "Read it inside the tool, and put it in the tool's result or in a plain attribute of its error"
        )

    __call__ = __iter__ = __len__ = __getitem__ = __contains__ = __eq__ = __lt__ = __gt__ = __enter__ = _use
    __hash__ = object.__hash__


def placeholder_arguments(value: Any, names: SecretNames) -> tuple[str, bool, dict[str, Any]]:
    """Return the arguments of an object's `LeftOut`: its class's name, whether it is always true, and what is kept."""
    kind = type(value)
    attributes = dict(instance_dict(value))
    if kind is LeftOut:
        return value._class_name, value._is_true, attributes  # noqa: SLF001
    name = type_name(kind)
    is_true = class_member(kind, "__bool__") is None and class_member(kind, "__len__") is None
    kept = {}
    if name.endswith("Request"):
        kept = {key: attributes[key] for key in ("method", "url") if key in attributes}
    elif name.endswith("Response"):
        for key, item in attributes.items():
            is_public = type(key) is str and not key.startswith("_") and not names[key]
            if is_public and any(type(item) is scalar for scalar in _SCALARS):
                kept[key] = item
    return name, is_true, kept


def split_response(response: Any, names: SecretNames) -> dict[str, Any] | None:
    """Return the plain data of an httpx or requests response whose body has been read, and otherwise None."""
    kept = _RESPONSE_ATTRIBUTES.get(codec_name(type(response)))
    if kept is None or type(vars(response).get("_content")) is not bytes:
        return None
    parts = {name: vars(response)[name] for name in kept if name in vars(response)}
    parts["headers"] = {name: text for name, text in response.headers.items() if not names[name]}
    return parts


def without_credentials(value: Any, names: SecretNames) -> Any:
    """Return a copy of urllib's headers without those that have secret names. Return any other value unchanged."""
    if codec_name(type(value)) != "http.HTTPMessage":
        return value
    headers = type(value)()
    for name, text in value.raw_items():
        if not names[name]:
            headers.set_raw(name, text)
    return headers


def join_response(name: str, parts: dict[str, Any]) -> Any:
    """Rebuild a response from what `split_response` returned. `name` is the `codec_name` of its class."""
    kept = _RESPONSE_ATTRIBUTES[name]
    library = imported(name.partition(".")[0])
    response = library.Response() if name == "requests.Response" else library.Response(parts["status_code"])
    response.headers = type(response.headers)(parts["headers"])
    vars(response).update({key: parts[key] for key in kept if key in parts})
    if name == "requests.Response":
        vars(response)["_content_consumed"] = True
    return response
