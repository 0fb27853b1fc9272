"""Calls the caller's `api_key` and `auth` functions, and checks what they give."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import copy_context
from typing import NamedTuple

from lmwire import AuthError, NotConfiguredError

ApiKey = str | Callable[[], str] | Callable[[], Awaitable[str]]
"""A key, or a function that is called for one before each attempt."""

Auth = Callable[[str, str, bytes], Mapping[str, str] | Awaitable[Mapping[str, str]]]
"""A function from an attempt's method, URL and body to the headers that authenticate it."""

# What signers send beside a credential. Errors quote these to explain themselves.
_PUBLIC_HEADER = re.compile("date$|^content-|^host$|^user-agent$|^x-goog-user-project$")
_SIGV4_SECRET = re.compile(r"(?:Credential|Signature)=(\w+)")


class Credentials(NamedTuple):
    """What the caller's options gave for one attempt."""

    key: str | None
    headers: dict[str, str]  # with their names in lower case

    def secrets(self) -> Iterator[str]:
        """What to mask of the headers. Any whose name is not known to be harmless counts."""
        for name, value in self.headers.items():
            if not _PUBLIC_HEADER.search(name):
                yield value.rpartition(" ")[2]  # without a scheme such as "Bearer"
                yield from _SIGV4_SECRET.findall(value)


def key_now(api_key: ApiKey | None) -> str | None:
    """The caller's key for one attempt in sync code."""
    if not callable(api_key):
        return api_key
    with _blaming("api_key"):
        key = _waited_for(api_key())
    return _checked_key(key)


async def awaited_key(api_key: ApiKey | None) -> str | None:
    """The caller's key for one attempt in async code."""
    if not callable(api_key):
        return api_key
    with _blaming("api_key"):
        key = await _awaited(api_key())
    return _checked_key(key)


def headers_now(auth: Auth, method: str, url: str, body: bytes) -> dict[str, str]:
    """The headers that `auth` gives in sync code."""
    with _blaming("auth"):
        headers = _waited_for(auth(method, url, body))
    return _checked_headers(headers)


async def awaited_headers(auth: Auth, method: str, url: str, body: bytes) -> dict[str, str]:
    """The same in async code. Those of `lmwire_adapters.auth` have a form that does not block."""
    auth = getattr(auth, "off_the_loop", auth)
    with _blaming("auth"):
        headers = await _awaited(auth(method, url, body))
    return _checked_headers(headers)


async def _awaited(result: object) -> object:
    if isinstance(result, Awaitable):
        return await result
    return result


def _waited_for(result: object) -> object:
    """An awaitable runs on a thread, since the caller's may have a loop, as a notebook's does."""
    if not isinstance(result, Awaitable):
        return result
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    context = copy_context()
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: context.run(asyncio.run, _awaited(result))).result()


@contextmanager
def _blaming(option: str) -> Iterator[None]:
    """Otherwise the function's exception would be reported as the network's."""
    try:
        yield
    except NotConfiguredError:
        raise
    except Exception as error:
        # Its text is left to the cause: it may quote a credential that `secrets` does not know.
        raise AuthError(f"the {option} function raised {type(error).__name__}") from error


def _checked_key(key: object) -> str:
    if not isinstance(key, str):
        raise NotConfiguredError(f"the api_key function returned {type(key).__name__}, not str")
    return key


def _checked_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        kind = type(headers).__name__
        raise NotConfiguredError(f"the auth function returned {kind}, not a mapping of headers")
    for name, value in headers.items():
        if not (isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII)):
            raise NotConfiguredError("the auth function returned a name that no header can have")
        if not isinstance(value, str):
            kind = type(value).__name__
            raise NotConfiguredError(f"the auth function returned {kind} for {name}, not str")
    return {name.lower(): value.strip() for name, value in headers.items()}
