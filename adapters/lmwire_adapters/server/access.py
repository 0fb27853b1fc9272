"""Who may use a gateway."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import parse_qs, urlsplit

from lmwire import AuthError

_KEY_HEADERS = ("x-api-key", "x-goog-api-key", "api-key")


class Access:
    """With no `keys`, only programs on this machine. With some, whoever shows one of them.

    A browser lets any page post to a loopback address, so requests from pages are refused, except
    from the `origins` that are listed, such as "http://localhost:3000". A page can also point its
    own name at loopback, so without keys the Host must be a loopback name or one of `hosts`.
    """

    def __init__(
        self, keys: Iterable[str] = (), *, hosts: Iterable[str] = (), origins: Iterable[str] = ()
    ) -> None:
        self._keys = [key.strip().encode() for key in _strings(keys)]
        if not all(self._keys):
            raise ValueError("a client key cannot be empty")
        self._hosts = {host.lower() for host in _strings(hosts)}
        self._origins = {origin.lower().rstrip("/") for origin in _strings(origins)}

    def check(self, headers: Mapping[str, str], path: str, peer: str | None) -> None:
        """Raise AuthError unless the request may go on. `peer` is the client's address."""
        host = headers.get("host", "").lower()
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in {f"http://{host}", *self._origins}:
            raise AuthError("the Origin is foreign: web pages may not use this gateway", status=403)
        # A page's plain GET, as for an image, has no Origin.
        if origin is None and headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise AuthError("web pages may not use this gateway", status=403)
        if self._keys:
            shown = _shown_keys(headers, path)
            if not any(compare_digest(each.encode(), key) for each in shown for key in self._keys):
                raise AuthError("the key is not one of this gateway's client keys", status=401)
        elif peer is not None and _is_remote_address(peer):
            raise AuthError(
                "this gateway has no client key, so it serves loopback only", status=403
            )
        elif not is_loopback(name := _host_name(host)) and name not in self._hosts:
            raise AuthError("the Host is foreign: use 127.0.0.1 or localhost", status=403)


@lru_cache(maxsize=64)  # parsing an address is slow, and each request has the same few
def is_loopback(host: str) -> bool:
    """Whether a host's name or address can only mean this machine."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(maxsize=64)
def _is_remote_address(peer: str) -> bool:
    """A Unix socket or a test client has a name in place of an address."""
    try:
        ip_address(peer)
    except ValueError:
        return False
    return not is_loopback(peer)


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _shown_keys(headers: Mapping[str, str], path: str) -> list[str]:
    """From each place where some wire's clients put their key."""
    bearer = headers.get("authorization", "").rpartition(" ")[2]
    in_query = parse_qs(path.partition("?")[2]).get("key", [])
    return [bearer, *in_query, *(headers.get(name, "") for name in _KEY_HEADERS)]


def _strings(given: Iterable[str]) -> Iterable[str]:
    """One string must not be taken for a list of one-letter keys."""
    return [given] if isinstance(given, str) else given
