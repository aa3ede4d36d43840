"""The server's access control: only a browser that has been given the token may ask for runs."""

import hmac
import secrets
from collections.abc import Container

from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# A site whose name has been made to resolve to this machine still sends that name. Any port will do, for a tunnel.
_HOSTS = ["127.0.0.1", "localhost"]
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Access:
    """The token and the one-time tickets that admit a request to one server.

    The page's address has a token or a ticket after its `#`, which a browser never sends. The page puts it in a
    header. A cookie would go to every other port of this machine too.

    The token is new at each start: it is the digest of a `key`, which stays the same, and a public `challenge`.
    A page that has the token is given the key. It holds the key only in memory and never sends it, and so it can
    work out the next start's token. Whoever takes the port between two starts learns only a token that is spent.
    """

    def __init__(self, key: bytes) -> None:
        self.key = key
        self.challenge = secrets.token_hex(16)
        self.token = hmac.digest(key, self.challenge.encode(), "sha256").hex()
        self._tickets: list[str] = []

    def ticket(self) -> str:
        """Return a token that works once, for a browser's command line, which the machine's other users can read."""
        self._tickets.append(secrets.token_urlsafe(24))
        return self._tickets[-1]

    def admits(self, authorization: str) -> bool:
        """Whether an `Authorization` header has the token or an unused ticket. A ticket is used up by this."""
        for secret in (self.token, *self._tickets):
            if secrets.compare_digest(authorization.encode(), f"Bearer {secret}".encode()):
                self._tickets = [ticket for ticket in self._tickets if ticket != secret]
                return True
        return False


def _is_from_elsewhere(request: Request) -> bool:
    """Whether a browser says that another origin caused a request. Another port of this machine is another origin."""
    own_origin = f"http://{request.headers.get('Host', '')}"
    is_own_origin = request.headers.get("Origin", own_origin) == own_origin
    return not is_own_origin or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"


def guards(access: Access, open_paths: Container[str]) -> list[Middleware]:
    """Return the checks of the host, the origin and the token. `open_paths` hold no run's data, and need no token."""

    async def check(request: Request, answer: RequestResponseEndpoint) -> Response:
        if request.method not in ("GET", "HEAD") and _is_from_elsewhere(request):
            response: Response = PlainTextResponse("Only the pages of `agentic ui` itself may send this.", 403)
        elif request.scope["path"] in open_paths or access.admits(request.headers.get("Authorization", "")):
            response = await answer(request)
        else:
            response = PlainTextResponse("Open the address that `agentic ui` printed, with its token.", 403)
            response.headers["Agentic-Challenge"] = access.challenge
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return [Middleware(TrustedHostMiddleware, allowed_hosts=_HOSTS), Middleware(BaseHTTPMiddleware, dispatch=check)]
