"""Failures: as a value that the machine outputs, and as the exceptions that drivers raise."""

import builtins
from typing import Any, ClassVar

from msgspec import Struct

from lmwire.vocabulary.events import ErrorCode, ErrorDetail, FrameDelta
from lmwire.vocabulary.response import Response

_RETRYABLE = frozenset({"rate_limit", "timeout", "server", "transport"})
# The `provider_code` of a failure that is a tool call which the token limit cut.
TOKEN_LIMIT = "max_tokens"


class Failure(Struct, frozen=True):
    """Why a stream failed. `partial` is what had been released by then."""

    code: ErrorCode
    message: str
    retryable: bool = False
    retry_after: float | None = None
    provider_code: str | None = None
    request_id: str | None = None
    status: int | None = None
    rule: str | None = None
    frame: int | None = None
    part_index: int | None = None
    feature: str | None = None
    partial: Response | None = None
    requirement: str | None = None  # the name of the guard that ended the stream
    reported: bool = False
    """Whether the provider said that it failed, rather than lmwire finding a fault."""
    body: FrameDelta | None = None
    """Under `verbatim`, the JSON body of an HTTP error, masked as the message is."""

    @classmethod
    def of(cls, code: ErrorCode, message: str, **fields: Any) -> "Failure":
        """A failure that is retryable if its code usually is."""
        fields.setdefault("retryable", code in _RETRYABLE)
        return cls(code, message, **fields)

    @classmethod
    def from_detail(cls, detail: ErrorDetail, partial: Response | None = None) -> "Failure":
        """The failure that a canonical error event carries."""
        return cls.of(
            detail.code,
            detail.message,
            provider_code=detail.provider_code,
            request_id=detail.http_response.get("request_id"),
            retry_after=detail.http_response.get("retry_after"),
            partial=partial,
        )

    @classmethod
    def from_exception(cls, error: BaseException) -> "Failure":
        """An exception that is not one of lmwire's own counts as the transport's."""
        if isinstance(error, LMWireError):
            return error.failure
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        if isinstance(error, builtins.TimeoutError):
            return cls.of("timeout", message)
        return cls.of("transport", message)

    def detail(self) -> ErrorDetail:
        """This failure as the canonical error event carries it."""
        http = {"request_id": self.request_id, "retry_after": self.retry_after}
        known = {key: value for key, value in http.items() if value is not None}
        return ErrorDetail(self.code, self.message, self.provider_code, known)

    def exception(self) -> "LMWireError":
        """The typed exception with these fields."""
        fields = {name: getattr(self, name) for name in self.__struct_fields__}
        return _BY_CODE.get(self.code, LMWireError)(**fields)

    def __repr__(self) -> str:
        """Failures get logged, and `partial` may have values that a mask keeps out of logs."""
        fields = {name: repr(getattr(self, name)) for name in self.__struct_fields__}
        if self.partial is not None:
            fields["partial"] = "<Response>"
        return f"Failure({', '.join(f'{name}={value}' for name, value in fields.items())})"


class MisuseError(RuntimeError):
    """The caller broke the calling order. Nothing has changed."""


class StreamCleanupWarning(RuntimeWarning):
    """Reading or closing failed after the answer was complete. The Response stands."""


_BY_CODE: dict[ErrorCode, type["LMWireError"]] = {}


class LMWireError(Exception):
    """A Failure, raised. It has the same fields, and the struct itself as `failure`."""

    default_code: ClassVar[ErrorCode] = "provider"
    code: ErrorCode
    message: str
    retryable: bool
    retry_after: float | None
    provider_code: str | None
    request_id: str | None
    status: int | None
    rule: str | None
    frame: int | None
    part_index: int | None
    feature: str | None
    partial: Response | None
    requirement: str | None
    reported: bool
    body: FrameDelta | None

    def __init_subclass__(cls, code: ErrorCode | None = None) -> None:
        if code is not None:
            cls.default_code = code
            _BY_CODE[code] = cls

    def __init__(self, message: str = "", *, code: ErrorCode | None = None, **fields: Any) -> None:
        super().__init__(message)
        self.failure = Failure.of(code or self.default_code, message, **fields)
        for name in Failure.__struct_fields__:
            setattr(self, name, getattr(self.failure, name))


class ProviderError(LMWireError, code="provider"):
    """The provider reported an error, or sent something that is no answer."""


class AuthError(ProviderError, code="auth"):
    """The key is wrong or lacks permission."""


class BillingError(ProviderError, code="billing"):
    """The account is out of credit."""


class RateLimitError(ProviderError, code="rate_limit"):
    """Too many requests or tokens for now; see `retry_after`."""


class InvalidRequestError(ProviderError, code="invalid_request"):
    """The provider refused the request as it stands."""


class ContextLengthError(InvalidRequestError, code="context_length"):
    """The conversation does not fit the model."""


class UnsupportedModelError(InvalidRequestError, code="unsupported_model"):
    """The provider has no such model."""


class ServerError(ProviderError, code="server"):
    """The provider failed or is overloaded."""


class TimeoutError(ProviderError, builtins.TimeoutError, code="timeout"):
    """The provider, or the connection to it, took too long."""


class TransportError(LMWireError, code="transport"):
    """The connection failed, or damaged the bytes."""


class StreamAssemblyError(LMWireError, code="stream_assembly"):
    """What arrived cannot be made into a Response without inventing something."""


class ContradictionError(StreamAssemblyError):
    """Raised by a reader: the response contradicts itself, so not even a partial can be trusted."""


class DialectError(LMWireError, code="dialect_error"):
    """A dialect's own code raised. That is a bug in it, and the exception is the `__cause__`."""


class LimitError(LMWireError, code="limit"):
    """The stream went past one of the `Limits`."""


class UnsupportedFeatureError(LMWireError, code="unsupported_feature"):
    """The wire cannot take what `feature` names, so nothing was sent."""


class NotConfiguredError(LMWireError, code="not_configured"):
    """A key, an address or an optional package is missing."""


class Rejected(LMWireError, code="rejected"):
    """A guard rejected the request or the answer."""


class CheckError(LMWireError, code="check_error"):
    """A guard or a chunking strategy broke, so the request or the answer went unchecked."""


class Aborted(LMWireError, code="aborted"):
    """The caller gave up before the answer was complete."""
