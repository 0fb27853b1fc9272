"""The rules, and the cases that test them: what a subject is given, and must make of it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from lmwire_conformance.cases.compare import exactly

# The rules, by id. They are written once, in docs/rules.md, which the wheel carries too.

_SECTION = re.compile(r"^### ([A-Z0-9-]+): (.*?)\n(.*?)(?=^#|\Z)", re.M | re.S)
_LINK = re.compile(r"\[([^]]*)\]\([^)]*\)")

# Headings under which checks are filed although they state no rule of the mapping.
CASES, COVERAGE, TOLERANCE = "CASES", "COVERAGE", "TOLERANCE"


def _sections() -> list[tuple[str, str, str]]:
    package = Path(__file__).parent.parent
    page = package / "rules.md"
    if not page.exists():  # this is a checkout, not an installed wheel
        page = package.parent.parent / "docs" / "rules.md"
    return _SECTION.findall(page.read_text("utf-8"))


_SECTIONS = _sections()
RULES = {id: title for id, title, _ in _SECTIONS}
RULE_TEXTS = {id: " ".join(_LINK.sub(r"\1", text).split()) for id, _, text in _SECTIONS}


# Cases, and the folders that users keep them in.

Json = dict[str, Any]
Kind = Literal["stream", "complete", "error", "request", "incoming"]


def request(model: str = "m", **fields: object) -> Json:
    """A canonical request in its JSON form."""
    question = {"role": "user", "parts": [{"type": "text", "text": "When is low tide?"}]}
    return {"model": model, "messages": [question], **fields}


class Case(Struct, frozen=True, eq=False):
    """A response to read or a request to write or read, and the facts that are expected of it."""

    rule: str
    dialect: str
    name: str
    kind: Kind
    expect: Json
    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = {}
    request: Json = msgspec.field(default_factory=request)
    provider: str | None = None  # a preset, where the dialect alone does not settle the answer
    extensions: Json = {}  # fields beyond the vet protocol, which the subject must know
    why: str = ""
    reshaped: dict[str, bytes] = {}  # other bodies that mean the same
    contradicted: bytes | None = None  # the body, with a final copy that disagrees
    broken_server: bool = False  # the body strays from its wire, so a client need not read it

    @property
    def is_done(self) -> bool:
        """Whether it is expected to succeed."""
        return self.expect.get("outcome") == "done"


class _Call(Struct, forbid_unknown_fields=True, omit_defaults=True):
    name: str
    input: Json
    id: str | None = None


class _Expect(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Strict, since a misspelt key would otherwise check nothing."""

    outcome: Literal["done", "failed"] | None = None
    text: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None
    finish_reason: str | None = None
    usage: dict[str, int | None] | None = None
    error_code: str | None = None
    keeps: str | None = None


class _Line(Struct):
    file: str
    dialect: str
    expect: _Expect
    kind: Literal["stream", "complete", "error"] = "stream"
    model: str = "m"
    status: int = 200
    content_type: str | None = None
    headers: dict[str, str] = {}
    why: str = ""
    broken_server: bool = False


def load_folders(folders: Iterable[str | os.PathLike[str]]) -> list[Case]:
    """The cases of several folders. A folder that is named twice counts once."""
    return [case for folder in dict.fromkeys(folders) for case in load_cases(folder)]


def load_cases(folder: str | os.PathLike[str]) -> list[Case]:
    """The cases that a folder's index.jsonl lists. Raises ValueError, naming file and line."""
    index = Path(folder, "index.jsonl")
    try:
        lines = index.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError:
        raise ValueError(f"{index} is not UTF-8: save it in that encoding") from None
    except OSError as error:
        raise ValueError(f"cannot read {index}: {error.strerror}") from None
    cases = []
    for number, text in enumerate(lines, 1):
        try:
            if text.strip():
                cases.append(_case(index.parent, msgspec.json.decode(text.strip(), type=_Line)))
        except (ValueError, msgspec.DecodeError, OSError) as error:
            raise ValueError(f"{index}, line {number}: {error}") from None
    if not cases:
        raise ValueError(f"{index} lists no case")
    return cases


def _case(folder: Path, line: _Line) -> Case:
    folder = folder.resolve()
    path = Path(os.path.normpath(folder / line.file.replace("\\", "/")))
    if not path.is_relative_to(folder):
        raise ValueError(f"{line.file} lies outside the folder")
    if (line.kind == "error") == (200 <= line.status < 300):
        raise ValueError(f"a case of kind {line.kind} cannot have status {line.status}")
    expect = msgspec.to_builtins(line.expect)
    for call in expect.get("tool_calls", ()):
        call["input"] = exactly(call["input"])
    content_type = {"content-type": line.content_type} if line.content_type else {}
    return Case(
        CASES,
        line.dialect,
        f"{folder.name}/{path.relative_to(folder).as_posix()}",
        line.kind,
        expect,
        path.read_bytes(),
        line.status,
        content_type | line.headers,
        request(line.model or "m"),
        why=line.why,
        broken_server=line.broken_server,
    )
