"""The attempts of a supervised stream: what the next one will send, and what each came to."""

from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from lmwire.dialects.prepare import PreparedRequest, prepare
from lmwire.dialects.provider import Provider
from lmwire.dialects.providers import get_provider
from lmwire.dialects.write_request.draft import Refit
from lmwire.dialects.write_request.fallback import fallback_request
from lmwire.dialects.write_request.refit import find_refit, refitted
from lmwire.dialects.write_request.wordings import WITHOUT_SEALED
from lmwire.machine.machine import StreamMachine
from lmwire.machine.options import MachineOptions, Upstream
from lmwire.vocabulary.errors import Failure, LMWireError, NotConfiguredError
from lmwire.vocabulary.request import Request
from lmwire.vocabulary.response import Usage

_UNGUARDED = NotConfiguredError("the request has not passed its guards")


class Attempt(Struct, frozen=True):
    """One request that a stream made. `failure` is None if it succeeded or is still under way."""

    provider: str
    model: str
    failure: Failure | None
    usage: Usage


class NextAttempt:
    """Which upstream is asked, and for what. A retry leaves it as it is, and other rows change it.

    The first request is prepared at once, so that a refusal raises before anything has started.
    After that a refusal is kept in `prepared`, and counts as the failure of an attempt. A request
    that `is_unguarded` is not prepared at all: `begin_with` gives what guards have made of it.
    """

    def __init__(
        self,
        upstreams: Iterable[str | Provider | Upstream],
        request: Request,
        stream: bool,
        is_unguarded: bool = False,
    ) -> None:
        self._upstreams = [as_upstream(given) for given in upstreams]
        self._original = request
        self._stream = stream
        self.index = 0  # of the upstream: 0 is the first choice
        self.upstream = self._upstreams[0]
        self.request = self._request_for_upstream()
        self.prepared: PreparedRequest | LMWireError = (
            _UNGUARDED if is_unguarded else self._prepare()
        )
        self.sends = 0  # how often this very request has been sent

    @property
    def has_fallback(self) -> bool:
        return self.index + 1 < len(self._upstreams)

    def new_machine(self, options: MachineOptions, traced: bool) -> StreamMachine:
        """An ordinary machine, to read the answer to this attempt."""
        upstream, prepared = self.upstream, self.prepared
        if upstream.verbatim:
            options = {**options, "verbatim": True}
        return StreamMachine(
            upstream.provider,
            self.request,
            adaptations=() if isinstance(prepared, LMWireError) else prepared.adaptations,
            stream=self._stream,
            secrets=upstream.secrets,
            address=upstream.address,
            traced=traced,
            **options,
        )

    def fall_back(self) -> None:
        """Ask the next upstream, for the original request and not for a repair of it."""
        self.index += 1
        self._ask_upstream()

    def begin_with(self, request: Request) -> None:
        """Ask every upstream for this, in place of the request that was unguarded."""
        if self.prepared is _UNGUARDED:
            self._original = request
            self._ask_upstream()

    def _ask_upstream(self) -> None:
        self.upstream = self._upstreams[self.index]
        try:
            self.ask(self._request_for_upstream())
        except LMWireError as refusal:  # part of the conversation is stored with the first provider
            self.request = replace(self.request, model=self.upstream.model or self.request.model)
            self.prepared = refusal

    def refit_for(self, failure: Failure) -> Refit | None:
        """The setting to adapt, if `failure` is the provider's complaint about one."""
        if not self.upstream.refittable or isinstance(self.prepared, LMWireError):
            return None
        row = get_provider(self.upstream.provider)
        refit = find_refit(row, self.request, self.prepared, failure)
        if self.upstream.refittable == "state" and refit != WITHOUT_SEALED:
            return None
        return refit

    def refit(self, refit: Refit) -> None:
        """Ask again with one setting adapted. The request that was turned down spends no retry."""
        spent = self.sends - 1
        self.ask(refitted(self.request, [refit]))
        self.sends = spent

    def remember_refits(self) -> None:
        if self.upstream.refits is not None:
            self.upstream.refits.remember(self.request)

    def ask(self, request: Request) -> None:
        """Ask the same upstream for something else."""
        self.request, self.sends = request, 0
        try:
            self.prepared = self._prepare()
        except LMWireError as refusal:
            self.prepared = refusal
        except Exception as error:  # such as a file that cannot be read
            why = f"{type(error).__name__}: {error}"
            self.prepared = NotConfiguredError(f"the request could not be prepared: {why}")
            self.prepared.__cause__ = error

    def _request_for_upstream(self) -> Request:
        request, upstream = self._original, self.upstream
        if self.index or upstream.model is not None or upstream.config is not None:
            first = get_provider(self._upstreams[0].provider)
            row = get_provider(upstream.provider)
            request = fallback_request(request, first, row, upstream.model, upstream.config)
        if upstream.refittable is True and upstream.refits is not None:
            request = upstream.refits.recall(request)
        return request

    def _prepare(self) -> PreparedRequest:
        if self.upstream.prepare is None:
            return prepare(self.upstream.provider, self.request, stream=self._stream)
        return self.upstream.prepare(self.request, self._stream)


def as_upstream(given: str | Provider | Upstream) -> Upstream:
    """An upstream whose provider is known, and whose secrets can be read more than once."""
    upstream = given if isinstance(given, Upstream) else Upstream(given)
    get_provider(upstream.provider)  # an unknown name raises now, not when the fallback is needed
    if isinstance(upstream.secrets, Iterator):  # it would mask only the first message
        return replace(upstream, secrets=tuple(upstream.secrets))
    return upstream
