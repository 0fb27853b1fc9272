"""What a stream can be told: where it may be sent, how often, and what each attempt gets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from msgspec import Struct

from lmwire.dialects.prepare import PreparedRequest
from lmwire.dialects.provider import Provider
from lmwire.dialects.write_request.refit import RefitMemory
from lmwire.guards.chunking import Chunking
from lmwire.guards.requirements import RequirementLike
from lmwire.pipeline.think_tags import ThinkTags
from lmwire.vocabulary.config import Config
from lmwire.vocabulary.errors import Failure
from lmwire.vocabulary.limits import Limits
from lmwire.vocabulary.request import Request


class MachineOptions(TypedDict, total=False):
    """The options that each attempt's `StreamMachine` gets."""

    chunking: Chunking | None
    requirements: Sequence[RequirementLike]
    hold: bool
    think_tags: ThinkTags
    limits: Limits
    record_content: bool
    verbatim: bool


def refuse_unknown_options(function: str, given: Mapping[str, object], known: Any) -> None:
    """Raise as Python would, in the name of the function that the user called."""
    for name in given:
        if name not in known.__optional_keys__:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")


class Upstream(Struct, frozen=True):
    """A provider that a `StreamSupervisor` can ask.

    `model` replaces the request's. `secrets` are masked in error messages, and are read only when
    there is one. `prepare(request, stream)` stands in for `lmwire.prepare`. `address` is a host and
    a port, for spans. An upstream that is not `retryable` is never sent the same request twice.
    `verbatim` turns that option on for this upstream's attempts.

    `config` is laid over the request's settings. An upstream that is not `refittable` is never
    asked again with a setting adapted. With "state" it is asked again only without the signatures
    that it has rejected. `refits` is where the refits that worked are remembered.
    """

    provider: str | Provider
    model: str | None = None
    secrets: Iterable[str] = ()
    prepare: Callable[[Request, bool], PreparedRequest] | None = None
    address: tuple[str, int] | None = None
    retryable: bool = True
    verbatim: bool = False
    config: Config | None = None
    refittable: bool | Literal["state"] = True
    refits: RefitMemory | None = None

    def __repr__(self) -> str:
        name = self.provider if isinstance(self.provider, str) else self.provider.name
        return f"Upstream({name!r}, model={self.model!r})"  # without the secrets


class Retry(Struct, frozen=True):
    """Waits `backoff` seconds, doubled each time and jittered, or as long as the server asks."""

    retries: int = 2
    backoff: float = 0.5
    max_wait: float = 60.0

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            require_amount(name, getattr(self, name))

    def delay(self, attempt: int, failure: Failure, jitter: float = 0.0) -> float | None:
        """How long to wait after attempt number `attempt` has failed, or None to give up.

        `jitter`, from 0 to 1, takes up to a quarter off, so that clients do not return together.
        """
        if not failure.retryable or attempt > self.retries:
            return None
        if failure.retry_after:  # 0 is no advice: coming straight back would hammer the server
            # Coming back sooner than asked would only fail again, so a long wait is the caller's.
            return failure.retry_after if failure.retry_after <= self.max_wait else None
        wait = self.backoff * 2.0 ** min(attempt - 1, 32) * (1 - jitter / 4)
        return min(wait, self.max_wait)


def require_amount(name: str, value: object) -> None:
    """Raise unless the option `name` is a number that is not negative."""
    if not isinstance(value, (int, float)):
        raise TypeError(f"{name} is a number, not {value!r}")
    if not value >= 0:
        raise ValueError(f"{name} must be 0 or more, not {value}")
