"""Cloud credentials for a source's `auth=`. Each cloud's own library does the work."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from lmwire import NotConfiguredError, Provider
from lmwire_adapters.sources.blocking import ProcessLocal
from lmwire_adapters.sources.credentials import Auth
from lmwire_adapters.sources.endpoint import HttpSource, variable

if TYPE_CHECKING:
    from anyio import CapacityLimiter
    from azure.core.credentials import TokenProvider
    from azure.core.credentials_async import AsyncTokenProvider
    from google.auth.credentials import Credentials as GoogleCredentials
else:  # the libraries are optional, and `typing.get_type_hints` needs the names
    AsyncTokenProvider = GoogleCredentials = TokenProvider = Any

__all__ = ["Auth", "aws", "azure", "cloud_auth", "google"]

_Headers = Mapping[str, str]
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
_AWS_REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
_AWS_REGION_IN_HOST = re.compile(r"\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:vpce\.)?(?:amazonaws|api)\.")


def aws(credentials: Any = None, *, region: str | None = None, service: str = "bedrock") -> Auth:
    """Signs with SigV4, given botocore's `Credentials`, or a botocore or boto3 `Session`.

    A source with no other address goes to `region`, or else to the region of the session, the
    variables or the profile. The signature is for `region`, or else the one in the address.
    """
    with _extra("aws", "botocore"):
        import botocore.session

    _check_kind(credentials, "botocore", "get_credentials", "get_frozen_credentials", "secret_key")
    session = botocore.session.get_session()
    home = region or _region_of(credentials) or variable(_AWS_REGIONS) or _region_of(session)

    @cache
    def found() -> Any:
        given = credentials or session
        if hasattr(given, "get_credentials"):
            given = given.get_credentials()
        if given is None:
            raise _none_found("AWS", "set AWS_PROFILE or AWS_ACCESS_KEY_ID, or run under a role")
        return given

    def sign(method: str, url: str, body: bytes) -> _Headers:
        keys = found()
        if hasattr(keys, "get_frozen_credentials"):  # which refreshes them when they are due
            keys = keys.get_frozen_credentials()
        signed_for = region or _region_in(url) or home or "us-east-1"
        return _sigv4(keys, service, signed_for, method, url, body)

    return _CloudAuth("aws", sign, home)


def google(credentials: "GoogleCredentials | None" = None) -> Auth:
    """Sends an OAuth token, given google-auth's `Credentials`."""
    with _extra("google", "google-auth and requests"):
        from google.auth import default
        from google.auth.credentials import with_scopes_if_required
        from google.auth.exceptions import DefaultCredentialsError
        from google.auth.transport.requests import Request

    @cache
    def found() -> Any:
        if credentials is not None:  # a service account's have no scope until they are given one
            return with_scopes_if_required(credentials, _GOOGLE_SCOPES)  # type: ignore[no-untyped-call]
        try:
            return default(_GOOGLE_SCOPES)[0]
        except DefaultCredentialsError as error:
            advice = "check GOOGLE_APPLICATION_CREDENTIALS, or log in with gcloud"
            raise _none_found("Google", advice) from error

    def bearer(method: str, url: str, body: bytes) -> _Headers:
        account = found()
        if not account.valid:
            account.refresh(Request())
        headers: dict[str, str] = {}
        account.apply(headers)  # the token, and the project that pays
        return headers

    _check_kind(credentials, "google-auth", "refresh")
    return _CloudAuth("google", bearer)


def azure(
    credentials: "TokenProvider | AsyncTokenProvider | None" = None, *, scope: str = _AZURE_SCOPE
) -> Auth:
    """Sends an Entra ID token, given a credential from `azure.identity` or its `aio`."""
    with _extra("azure", "azure-identity"):
        from azure import identity

    _check_kind(credentials, "azure-identity", "get_token", "get_token_info")
    given: Any = credentials
    if iscoroutinefunction(getattr(given, "get_token_info", getattr(given, "get_token", None))):
        return _async_azure(given, scope)

    @cache
    def tokens() -> Callable[[], str]:
        return identity.get_bearer_token_provider(given or identity.DefaultAzureCredential(), scope)

    return _CloudAuth("azure", lambda *request: {"authorization": f"Bearer {tokens()()}"})


_CLOUDS: dict[str | None, Callable[[], Auth]] = {
    "aws.bedrock": aws,
    "gcp.vertex_ai": google,
    "azure.ai.openai": azure,
}


def cloud_auth(provider: str | Provider, base_url: str | None = None) -> Auth | None:
    """The default chain of the provider's cloud, if no key is set and its extra is installed.

    Like a key from the environment, it is only for the provider's address or the environment's.
    """
    source = HttpSource(provider, base_url, None, None)
    cloud = _CLOUDS.get(source.provider.trace_name)
    if cloud is not None and source.wants_credentials_from_environment():
        with suppress(ImportError):
            return cloud()
    return None


class _CloudAuth:
    """Lets one caller at a time into a library that caches its token, and blocks to refresh it."""

    def __init__(
        self,
        name: str,
        headers_for: Callable[[str, str, bytes], _Headers],
        aws_region: str | None = None,
    ) -> None:
        from anyio.lowlevel import RunVar  # slow to import, and most commands never get here

        self._name, self._headers_for = name, headers_for
        self.aws_region = aws_region  # from which a source makes Bedrock's address
        self._lock = ProcessLocal(threading.Lock)
        self._limiter: RunVar[CapacityLimiter] = RunVar("limiter")  # one for each loop
        self._failure: Exception | None = None

    def __repr__(self) -> str:
        return f"<lmwire_adapters.auth.{self._name}()>"

    def __call__(self, method: str, url: str, body: bytes) -> _Headers:
        return self._in_turn(self._failure, method, url, body)

    async def off_the_loop(self, method: str, url: str, body: bytes) -> _Headers:
        """What the async sources call. However many streams wait, they take one thread."""
        import anyio.to_thread

        if (limiter := self._limiter.get(None)) is None:
            self._limiter.set(limiter := anyio.CapacityLimiter(1))
        return await anyio.to_thread.run_sync(
            self._in_turn, self._failure, method, url, body, abandon_on_cancel=True, limiter=limiter
        )

    def _in_turn(
        self, old_failure: Exception | None, method: str, url: str, body: bytes
    ) -> _Headers:
        with self._lock.get():
            # All who waited for a refresh share its failure, or the last would wait for them all.
            if self._failure is not None and self._failure is not old_failure:
                raise self._failure
            try:
                return self._headers_for(method, url, body)
            except Exception as error:
                self._failure = error
                raise


def _sigv4(keys: Any, service: str, region: str, method: str, url: str, body: bytes) -> _Headers:
    """The steps of botocore's `add_auth`, which would write the session's token to its log."""
    from botocore.auth import SIGV4_TIMESTAMP, SigV4Auth
    from botocore.awsrequest import AWSRequest

    headers = {"x-amz-date": time.strftime(SIGV4_TIMESTAMP, time.gmtime())}
    if keys.token:
        headers["x-amz-security-token"] = keys.token
    request = AWSRequest(method, url, headers, body)
    request.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(keys, service, region)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
        f"SignedHeaders={signer.signed_headers(signer.headers_to_sign(request))}, "
        f"Signature={signer.signature(text, request)}"
    )
    return headers


def _region_in(url: str) -> str | None:
    found = _AWS_REGION_IN_HOST.search(urlsplit(url).hostname or "")
    return found[1] if found else None


def _region_of(session: Any) -> str | None:
    """That of a botocore or boto3 session. It comes from a file, and never from the network."""
    from botocore.exceptions import BotoCoreError

    region: str | None = None
    with suppress(BotoCoreError):  # such as a missing profile, which the first request reports
        if hasattr(session, "get_config_variable"):
            region = session.get_config_variable("region")
        else:
            region = getattr(session, "region_name", None)
    return region


def _async_azure(credentials: "AsyncTokenProvider", scope: str) -> Auth:
    from azure.identity.aio import get_bearer_token_provider

    token = get_bearer_token_provider(credentials, scope)  # which caches, and has its own lock

    async def bearer(method: str, url: str, body: bytes) -> _Headers:
        return {"authorization": f"Bearer {await token()}"}

    return bearer


@contextmanager
def _extra(name: str, packages: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ImportError(f"{name}() needs {packages}: install lmwire's extra `{name}`") from error


def _check_kind(credentials: object, library: str, *attributes: str) -> None:
    if credentials is not None and not any(hasattr(credentials, name) for name in attributes):
        kind = type(credentials).__name__
        raise TypeError(f"credentials is an object of {library}'s, not {kind}; a key is `api_key`")


def _none_found(cloud: str, advice: str) -> NotConfiguredError:
    return NotConfiguredError(f"no key is set, and no {cloud} credentials were found: {advice}")
