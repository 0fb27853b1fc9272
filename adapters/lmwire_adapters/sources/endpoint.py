"""Where a request goes, and with which key: what the HTTP sources share."""

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, parse_qsl, quote, urlsplit

from msgspec.structs import replace

from lmwire import NotConfiguredError, PreparedRequest, Provider, RefitMemory, get_provider
from lmwire_adapters.sources.compression import ACCEPT_ENCODING
from lmwire_adapters.sources.credentials import (
    ApiKey,
    Auth,
    Credentials,
    awaited_headers,
    awaited_key,
    headers_now,
    key_now,
)

CONNECT_TIMEOUT = 10.0
IDLE_TIMEOUT = 600.0  # reasoning models can be silent for minutes
# The HTTP libraries' own messages for this quote a piece of the answer that no guard has seen.
BROKEN_CHUNKS = "the body's chunked framing is broken"
# Matches the name of a header or a query parameter whose value must be kept private.
PRIVATE_NAME = re.compile("auth|cookie|key|secret|session|signature|token$", re.IGNORECASE)
_URL_PUNCTUATION = "%/?:@!$&'()*+,;="
_SHORTEST_SECRET = 8  # shorter keys are stand-ins, such as "EMPTY", that may occur in any text


class HttpSource:
    """The part of a source that does not depend on the HTTP library."""

    def __init__(
        self,
        provider: str | Provider,
        base_url: str | None,
        api_key: ApiKey | None,
        auth: Auth | None,
    ) -> None:
        if not (api_key is None or isinstance(api_key, str) or callable(api_key)):
            raise TypeError(f"api_key is a string or a function, not {type(api_key).__name__}")
        if not (auth is None or callable(auth)):
            raise TypeError(f"auth is a function, not {type(auth).__name__}")
        self.provider = _in_region(get_provider(provider), getattr(auth, "aws_region", None))
        if base_url:
            self._base = split_url(base_url, "base_url")
        else:
            self._base = chosen_address(self.provider) or own_address(self.provider)
        # Only the provider's own host is sure to need a key. It and the host that the environment
        # names are the only ones that get a key or a header from the environment.
        self._at_provider = self._is_at(own_address)
        self._trusted = self._at_provider or self._is_at(chosen_address)
        self._api_key, self._auth = api_key, auth
        # Escaped here, since each library would do it in its own way after `auth` had signed it.
        path = quote(self._base.path.rstrip("/"), _URL_PUNCTUATION)
        self._root = self._base._replace(path=path, query="", fragment="").geturl()
        self._query = quote(self._base.query, _URL_PUNCTUATION)
        # A function may give a new key each time, and a server may echo any that it was sent.
        self._keys_in_use: dict[object, list[str]] = {}
        self._last_keys: deque[list[str]] = deque(maxlen=8)
        self.address = _origin(self._base)[1:]
        self.refits = RefitMemory()
        # For `prepare`, which on Vertex needs the project that the address names.
        plain_url = f"{self._base.scheme}://{self._base.hostname}{self._base.path}"
        self.resolved_provider = replace(self.provider, base_url=plain_url)

    def __repr__(self) -> str:
        host, port = self.address
        return f"<{type(self).__name__} {self.provider.name} at {host}:{port}>"

    @property
    def secrets(self) -> list[str]:
        """The strings to mask in error messages and recordings, longest first."""
        found = {self._base.password}
        found.update(*self._keys_in_use.copy().values(), *self._last_keys.copy())
        if isinstance(self._api_key, str):
            found.add(self._api_key.strip())
        elif self._api_key is None:
            found.add(self._key_from_environment()[1])
        for name, value in [*parse_qsl(self._base.query), *self._extra_headers().items()]:
            if PRIVATE_NAME.search(name):
                found.add(value.rpartition(" ")[2])  # without a scheme such as "Bearer"
        return maskable(found)

    def wants_credentials_from_environment(self) -> bool:
        """Whether the environment's credentials may go to this address, and it has set no key."""
        return self._trusted and not self._key_from_environment()[1]

    def _is_at(self, find_address: Callable[[Provider], SplitResult | None]) -> bool:
        with suppress(NotConfiguredError):
            if address := find_address(self.provider):
                return _origin(address) == _origin(self._base)
        return False

    def _url(self, prepared: PreparedRequest) -> str:
        path, _, query = prepared.path.partition("?")
        if query := "&".join(filter(None, (self._query, query))):
            return f"{self._root}{path}?{query}"
        return self._root + path

    def _credentials(self, prepared: PreparedRequest) -> Credentials:
        key = key_now(self._api_key)
        if self._auth is None:
            return Credentials(key, {})
        return Credentials(key, headers_now(self._auth, *self._to_sign(prepared)))

    async def _awaited_credentials(self, prepared: PreparedRequest) -> Credentials:
        key = await awaited_key(self._api_key)
        if self._auth is None:
            return Credentials(key, {})
        return Credentials(key, await awaited_headers(self._auth, *self._to_sign(prepared)))

    def _to_sign(self, prepared: PreparedRequest) -> tuple[str, str, bytes]:
        return prepared.method, without_user(self._url(prepared)), prepared.body

    @contextmanager
    def _attempt(
        self, prepared: PreparedRequest, given: Credentials, client_signs: bool
    ) -> Iterator[dict[str, str]]:
        """Yields the headers of one attempt, whose credentials stay in `secrets` while it lasts."""
        headers = self._extra_headers()
        for name, value in prepared.headers.items():
            if name.endswith("-beta") and name in headers:  # a list, which both may add to
                value = f"{headers[name]},{value}"
            headers[name] = value
        headers["accept-encoding"] = ACCEPT_ENCODING
        name, key = self._key(given)
        if key:
            headers[name] = f"Bearer {key}" if name == "authorization" else key
        elif not (client_signs or self._auth or self._has_key(headers)):
            self._refuse_if_a_key_is_needed()
        headers.update(given.headers)
        _check_values(headers)
        attempt = object()
        secrets = self._keys_in_use[attempt] = [key, *given.secrets()]
        try:
            yield headers
        finally:
            self._last_keys.append(secrets)  # a failure may be reported after the attempt has ended
            del self._keys_in_use[attempt]

    def _key(self, given: Credentials) -> tuple[str, str]:
        """The header's name and the key, which is empty if there is none to send."""
        name, key = self.provider.key_header, given.key or ""
        if given.key is None and not self._has_key(given.headers):
            name, key = self._key_from_environment()
        return name.lower(), key.strip()

    def _has_key(self, headers: dict[str, str]) -> bool:
        return self.provider.key_header.lower() in headers or "authorization" in headers

    def _extra_headers(self) -> dict[str, str]:
        return extra_headers(self.provider) if self._trusted else {}

    def _key_from_environment(self) -> tuple[str, str]:
        """The header's name and the key, which is empty if there is none for this address."""
        provider = self.provider
        if self._trusted:
            if key := variable(provider.key_variables):
                return provider.key_header, key
            if token := variable(provider.variables.tokens):
                return "authorization", token
        return provider.key_header, ""

    def _refuse_if_a_key_is_needed(self) -> None:
        provider = self.provider
        if self._at_provider and provider.key_variables:
            names = " or ".join(provider.key_variables + provider.variables.tokens)
            raise NotConfiguredError(f"{provider.name} needs a key: set {names}, or pass api_key")


def maskable(candidates: Iterable[str | None]) -> list[str]:
    """Those that are long enough to be real secrets, longest first."""
    secrets = [secret for secret in candidates if secret and len(secret) >= _SHORTEST_SECRET]
    return sorted(secrets, key=len, reverse=True)


def without_user(url: str) -> str:
    """The URL with no user or password."""
    if "@" not in url:
        return url
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def proxy_for(url: SplitResult) -> str | None:
    """What HTTPS_PROXY and its like say for this address."""
    from urllib.request import getproxies, proxy_bypass  # slow to import, and httpx has its own

    scheme, host, port = _origin(url)
    proxies = getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or proxy_bypass(f"{host}:{port}"):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _check_values(headers: dict[str, str]) -> None:
    """The HTTP libraries would refuse these too, but with the value in their message."""
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise NotConfiguredError(
                f"the value for {name} has characters that no header can carry"
            )


def _origin(url: SplitResult) -> tuple[str, str, int]:
    return url.scheme, url.hostname or "", url.port or (443 if url.scheme == "https" else 80)


# A provider's address and headers, from the variables that its vendor's SDK reads.

# `{NAME}`, `{NAME|OTHER_NAME}` or `{NAME:default}`, in a provider row's address.
_PLACEHOLDER = re.compile(r"\{([\w|]+)(?::([^}]*))?\}")
_AWS_REGION = re.compile(r"\{AWS_REGION\b[^}]*\}")


def variable(names: Iterable[str]) -> str | None:
    """The value of the first of these variables that is set and not blank."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _in_region(provider: Provider, region: str | None) -> Provider:
    """The row, with the region of the caller's AWS credentials in its address."""
    if not (region and provider.base_url):
        return provider
    return replace(provider, base_url=region.join(_AWS_REGION.split(provider.base_url)))


def own_address(provider: Provider) -> SplitResult:
    """The row's `base_url`, filled in. Raises NotConfiguredError if it has none."""
    if provider.base_url is None:
        raise NotConfiguredError(f"{provider.name} needs an address: pass base_url")
    url = split_url(_fill(provider.base_url, provider), provider.base_url)
    return url._replace(netloc=provider.hosts.get(url.netloc, url.netloc))


def chosen_address(provider: Provider) -> SplitResult | None:
    """The address that a variable such as OPENAI_BASE_URL gives, or None if it is not set."""
    template = provider.variables.base_url or ""
    first = _PLACEHOLDER.search(template)
    if first is None or variable(first[1].split("|")) is None:
        return None
    url = _fill(template, provider)
    if first[1] == "OLLAMA_HOST":
        url = _ollama_url(url)
    return split_url(url, first[1].replace("|", " or "))


def extra_headers(provider: Provider) -> dict[str, str]:
    """The headers that variables such as OPENAI_ORG_ID give, with their names in lower case."""
    headers = {}
    for name, source in provider.variables.headers.items():
        if value := variable([source]):
            headers[name.lower()] = value
    for line in os.environ.get(provider.variables.header_lines or "", "").splitlines():
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip().lower()] = value.strip()
    return headers


def split_url(url: str, origin: str) -> SplitResult:
    """An error names `origin`, where the URL came from, since the URL may hold a password."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        raise NotConfiguredError(f"{origin} has a host or a port that is not valid") from None
    if not valid:
        raise NotConfiguredError(f"{origin} must begin with http:// or https:// and name a host")
    return parts


def _fill(template: str, provider: Provider) -> str:
    def value_of(found: re.Match[str]) -> str:
        if value := variable(found[1].split("|")) or found[2]:
            return value.rstrip("/")
        raise NotConfiguredError(
            f"{provider.name} needs an address: pass base_url or set {found[1]}"
        )

    return _PLACEHOLDER.sub(value_of, template)


def _ollama_url(value: str) -> str:
    """Ollama lets its variable leave out the scheme, the host or the port."""
    scheme, _, rest = value.strip("\"' ").rpartition("://")
    if not scheme and rest == "ollama.com":
        scheme = "https"
    authority, _, path = rest.partition("/")
    user, at, netloc = authority.rpartition("@")
    if _is_ip_address(netloc) and ":" in netloc:  # IPv6, without its brackets
        netloc = f"[{netloc}]"
    host, port = netloc, ""
    if ":" in netloc and not netloc.endswith("]"):
        host, _, port = netloc.rpartition(":")
    elif not scheme:  # with one, Ollama takes the scheme's own port
        port = "11434"
    # The variable also tells the server where to listen, but "everywhere" cannot be connected to.
    netloc = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    if port:
        netloc += f":{port}"
    return f"{scheme or 'http'}://{user}{at}{netloc}/{path}"


def _is_ip_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
