"""What a recorded error keeps of the clients, requests and responses that it holds.

Such an object can't be made again, and often has credentials in it. The error is still worth having, since a program
mostly looks at its class, its status and its body.
"""

from typing import Any, NoReturn

from agentic._secrets.names import SecretNames
from agentic._values.classes import class_member, instance_dict
from agentic._values.codecs import codec_name, imported
from agentic._values.readers import type_name

_SCALARS = (str, int, float, bool, type(None))
_OF_REQUESTS_RESPONSE = ("status_code", "_content", "url", "reason", "encoding", "elapsed", "request")
_OF_HTTPX_RESPONSE = ("status_code", "_content", "_request", "_elapsed", "_encoding")
_KEPT_OF_RESPONSE = {
    "requests.Response": _OF_REQUESTS_RESPONSE,
    "httpx.Response": _OF_HTTPX_RESPONSE,
    "httpx2.Response": _OF_HTTPX_RESPONSE,
}


class NotRecorded(BaseException):
    """A rerun has used an object that the record doesn't have. It is no `Exception`, so that nothing goes on."""


class LeftOut:
    """Stands for an object of a recorded error. It has the attributes that were kept, and any other use raises."""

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


def what_is_kept(value: Any, names: SecretNames) -> tuple[str, bool, dict[str, Any]]:
    """The arguments of the `LeftOut` for this object."""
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
    """The plain data of a response of httpx or requests whose body has been read. None for any other object."""
    kept = _KEPT_OF_RESPONSE.get(codec_name(type(response)))
    if kept is None or type(vars(response).get("_content")) is not bytes:
        return None
    parts = {name: vars(response)[name] for name in kept if name in vars(response)}
    parts["headers"] = {name: text for name, text in response.headers.items() if not names[name]}
    return parts


def without_credentials(value: Any, names: SecretNames) -> Any:
    """The headers of an error of urllib, less those with secret names, as `split_response` has them. Else the value."""
    if codec_name(type(value)) != "http.HTTPMessage":
        return value
    headers = type(value)()
    for name, text in value.raw_items():
        if not names[name]:
            headers.set_raw(name, text)
    return headers


def join_response(name: str, parts: dict[str, Any]) -> Any:
    """The reverse of `split_response`. `name` is the class's `codec_name`."""
    kept = _KEPT_OF_RESPONSE[name]
    library = imported(name.partition(".")[0])
    response = library.Response() if name == "requests.Response" else library.Response(parts["status_code"])
    response.headers = type(response.headers)(parts["headers"])
    vars(response).update({key: parts[key] for key in kept if key in parts})
    if name == "requests.Response":
        vars(response)["_content_consumed"] = True
    return response
