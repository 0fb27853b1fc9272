"""What the contracts have in common."""

import json
from collections.abc import Iterable
from typing import ClassVar

from lmwire_conformance.servers.findings import Findings, quoted
from lmwire_conformance.servers.shapes import Json, Shape


class Contract:
    """Follows one response. Its methods get frames that have been through their shape's check."""

    frame_shape: ClassVar[Shape]
    body_shape: ClassVar[Shape]  # of a response that is not streamed
    error_shape: ClassVar[Shape]  # of the body under an error status
    stream_type: ClassVar[str] = "text/event-stream"
    # The rule that an SSE event breaks if its name is not its `type`. None if names are not used.
    event_name_rule: ClassVar[str | None] = None
    # The rules that `data: [DONE]`, and an event with no data, break on this wire.
    done_rule: ClassVar[str | None] = None
    no_data_rule: ClassVar[str] = "odd-framing"
    takes_only_data_lines: ClassVar[bool] = False  # its SDK does not know the rest of SSE

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.add = findings.add

    def is_error(self, frame: Json) -> bool:
        """Whether a raw frame or body reports a failure, in a way that clients notice."""
        return bool(frame.get("error"))

    def shape_of(self, frame: Json) -> Shape:
        """The shape that a raw frame should have."""
        return self.frame_shape

    def read_frame(self, frame: Json) -> None:
        """The next frame of a stream."""

    def read_body(self, body: Json) -> None:
        """A response that is not streamed."""

    def end(self) -> None:
        """The stream is over, and reported no failure."""

    def check_call_ids(self, ids: Iterable[str | None]) -> None:
        """The ids of one answer's calls. Those that are missing have been reported already."""
        seen = set()
        for id in ids:
            if id == "":
                self.add("call-identity", "a call's id is empty")
            elif id is not None and id in seen:
                self.add("call-identity", f"two calls have the id {quoted(id)}")
            seen.add(id)

    def check_arguments(self, text: str) -> None:
        """A call's whole arguments. lmwire's readers forgive more than the SDKs do."""
        try:
            json.loads(text)
        except (ValueError, RecursionError):
            self.add("call-arguments", f"a call's arguments are {quoted(text)}, which is not JSON")

    def check_finish(self, reason: str | None, has_calls: bool, plain: str) -> None:
        """`plain` is the wire's finish reason for an answer that needs nothing more."""
        if has_calls and reason == plain:
            self.add("finish-reason", f"the answer has a tool call, but ends with {plain}")
