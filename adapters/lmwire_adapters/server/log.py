"""The one line that each request leaves in the log. It never has content or a key."""

import json
import logging
import re
import time
from collections.abc import Mapping

from lmwire import Failure, MatchEvent, Relay
from lmwire.machine.spans import match_counts

log = logging.getLogger("lmwire.gateway")

_BARE = re.compile(r"[\w./:@,()-]+", re.ASCII)
# Other messages may quote the conversation. These are lmwire's own, and say what to mend.
_OPERATORS_OWN = ("not_configured", "transport")


class RequestLog:
    """Gathers what is known of one request, and writes it as `name=value` pairs."""

    def __init__(self, method: str, path: str) -> None:
        self.relay: Relay | None = None
        self.failure: Failure | None = None
        self.interruption: Failure | None = None  # the failure, if the gateway cut the request
        self.rewriters: set[str] = set()  # checks that changed a chunk, which no event reports
        self.matches: Mapping[MatchEvent, int] = {}  # of a request that has no relay
        self._request = method, path.partition("?")[0]  # a query may hold a key
        self._began = time.monotonic()

    def write(self, status: int) -> None:
        """Log the line. A `status` of 0 says that the client left before the reply."""
        if not log.isEnabledFor(logging.INFO):
            return
        fields: dict[str, object] = {"status": status or 499}
        failure = self.failure
        if (relay := self.relay) is not None:
            failure = failure or relay.reply_error or relay.error
            fields |= _relay_fields(relay)
        if failure is not None:
            fields["error"] = failure.code
            fields["field"] = failure.feature
            if failure.code in _OPERATORS_OWN or failure is self.interruption:
                fields["reason"] = failure.message
        matches = self.matches if relay is None else relay.matches
        redacted = {event.requirement for event in matches if event.action == "redacted"}
        fields["rewritten"] = ",".join(sorted(self.rewriters | redacted))
        fields["matches"] = ",".join(match_counts(matches))
        fields["seconds"] = f"{time.monotonic() - self._began:.3f}"
        if relay is not None:
            fields["lost"] = ", ".join(dict.fromkeys(loss.what for loss in relay.losses))
        pairs = [f"{name}={_quoted(value)}" for name, value in fields.items() if value]
        log.info("%s", " ".join([*map(_quoted, self._request), *pairs]))


def _relay_fields(relay: Relay) -> dict[str, object]:
    if not (attempts := relay.attempts):
        return {}
    usage = relay.usage
    return {
        "upstream": attempts[-1].provider,
        "model": attempts[-1].model[:100],
        "after": ",".join(each.failure.code for each in attempts[:-1] if each.failure),
        "finish": relay.response and relay.response.finish_reason,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
    }


def _quoted(value: object) -> str:
    """A client chooses some of these values, so none may break the line or reach a terminal raw."""
    text = str(value)[:2000]
    return text if _BARE.fullmatch(text) else json.dumps(text)
