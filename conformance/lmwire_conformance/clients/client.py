"""Serves a case to a client program, and collects what the program made of it."""

import json
import os
import re
import shlex
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from lmwire_conformance.cases.case import Case, Json
from lmwire_conformance.cases.compare import shallow
from lmwire_conformance.cases.frames import content_type, slices, split_frames
from lmwire_conformance.harness import (
    START_SECONDS,
    Ended,
    Hung,
    Process,
    Received,
    Script,
    ScriptServer,
    SubjectFault,
    Unsupported,
)

_SHIMS = Path(__file__).parent / "shims"
_RUNNER = Path(__file__).parent / "run_shim.py"
# By name: the shim's file, and the packages that it needs.
SHIMS = {
    "openai": ("with_openai.py", "openai"),
    "anthropic": ("with_anthropic.py", "anthropic"),
    "litellm": ("with_litellm.py", "litellm"),
    "pydantic-ai": ("with_pydantic_ai.py", "pydantic-ai-slim[openai,anthropic,google]"),
    "vercel": ("with_vercel.mjs", "ai zod @ai-sdk/openai @ai-sdk/anthropic @ai-sdk/google"),
    "lmwire": ("with_lmwire.py", "lmwire"),
}
ANSWER_KEYS = ("text", "tool_calls", "finish_reason", "usage")
_REPLY_KEYS = (*ANSWER_KEYS, "error", "version")
_ADVICE = "for each line of its input it must print one line of JSON, with `text` or `error`"
_PATHS = {
    "openai_chat": r"/chat/completions\b",
    "openai_responses": r"/responses\b",
    "anthropic": r"/messages\b|[rR]awPredict",
    "gemini": r"[gG]enerateContent",
    "bedrock": r"/converse\b",
    "ollama": r"/api/chat\b",
    "gemini_interactions": r"/interactions\b",
    "bedrock_anthropic": r"/invoke\b",
}
# The recorded head describes bytes that have since been decoded, and this server frames them anew.
_HOP_HEADERS = ("connection", "content-encoding", "content-length", "transfer-encoding")


class Client:
    """A shim (`NAME` or `FILE.py`, perhaps with `@FOLDER`) or any command, and its server.

    One process answers case after case, since some libraries take seconds to import.
    """

    def __init__(self, name_or_command: str, timeout: float = 10.0) -> None:
        self.name, self._command, self._folder = _program(name_or_command)
        self.version = ""
        self.keys_given: set[str] = set()
        self._timeout = timeout

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._server = stack.enter_context(ScriptServer(Script(())))
            process = Process(self._command, self._folder, _environment(self._server.url))
            self._process = stack.enter_context(process)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def read(self, case: Case) -> Json:
        """The program's reply, in which a crash stands as an `error`.

        Raises Unsupported unless the program asked for this kind of case, and SubjectFault if it
        hung or left without a word.
        """
        self._server.script, self._server.received = _script(case), []
        try:
            reply = self._ask(case)
        except SubjectFault as fault:
            self._need_a_request(case, fault)
            raise
        if unknown := reply.keys() - _REPLY_KEYS:
            known = ", ".join(_REPLY_KEYS)
            raise ValueError(f"{self.name} printed the key {min(unknown)!r}; there are: {known}")
        self._need_a_request(case, reply.get("error", "it answered without one"))
        self.version = str(reply.get("version") or self.version)
        self.keys_given.update(reply)
        return reply

    def _ask(self, case: Case) -> Json:
        is_fresh = not self._process.is_started
        try:
            self._process.send(self._message(case), _is_reply)
            if is_fresh:  # its time to answer runs from its request, since starting can be slow
                self._process.wait(START_SECONDS, lambda: bool(self._server.received))
            return _parsed(self._process.reply(self._timeout))
        except Ended as fault:
            if not is_fresh and not self._server.received:
                return self._ask(case)  # it answers one case and exits, which is allowed
            if not isinstance(self._command, str) and not self._server.received:
                raise self._cannot_start(fault) from None
            if fault.status > 0:  # as after an uncaught exception, and unlike a fatal signal
                return {"error": str(fault)}
            raise SubjectFault(f"{fault}; {_ADVICE}") from None
        except Hung as fault:
            if is_fresh and not self._server.received:  # every other case would wait as long
                raise ValueError(f"{self.name} sent no request: {fault}; {_ADVICE}") from None
            if self.keys_given:
                raise
            raise SubjectFault(f"{fault}; {_ADVICE}") from None
        except SubjectFault as fault:
            raise self._cannot_start(fault) from None

    def _cannot_start(self, fault: SubjectFault) -> ValueError:
        if isinstance(self._command, str):
            return ValueError(f"{self.name}: {fault}; the shims are: {', '.join(SHIMS)}")
        if self.name not in SHIMS:
            return ValueError(f"{self.name} did not start: {fault}")
        file, packages = SHIMS[self.name]
        tool = "pip" if file.endswith(".py") else "npm"
        install = shlex.join([tool, "install", *packages.split()])
        advice = f"run `{install}`, or say where it is installed with {self.name}@FOLDER"
        return ValueError(f"the shim for {self.name} did not start: {advice} ({fault})")

    def _need_a_request(self, case: Case, instead: object) -> None:
        if not self._server.received:
            raise Unsupported(f"the client sent no request: {instead}")
        if not any(_is_for(request, case) for request in self._server.received):
            raise Unsupported(f"the client does not ask for such a response: {response_kind(case)}")

    def _message(self, case: Case) -> Json:
        names = [call["name"] for call in case.expect.get("tool_calls", ())]
        return {
            "base_url": self._server.url,
            "dialect": case.dialect,
            "model": case.request["model"],
            "messages": [{"role": "user", "content": "Hello"}],
            "stream": case.kind != "complete",
            "tools": list(dict.fromkeys(["tide", *names])),  # some clients drop undeclared calls
        }


def response_kind(case: Case) -> str:
    """What a client must ask for to be served the case. HTTP errors count as streams."""
    return f"{case.dialect} {'whole bodies' if case.kind == 'complete' else 'streams'}"


def _program(name_or_command: str) -> tuple[str, str | list[str], str | None]:
    """The client's name, its command, and the folder to run it in.

    FOLDER is where the library is installed: a virtual environment, or a Node project.
    """
    name, _, folder = name_or_command.partition("@")
    folder, python = os.path.expanduser(folder), sys.executable
    if folder:
        python = os.path.join(folder, "Scripts" if os.name == "nt" else "bin", "python")
    if name in SHIMS:
        file, packages = SHIMS[name]
        if file.endswith(".py"):
            return name, [python, str(_RUNNER), str(_SHIMS / file), packages.split("[")[0]], None
        # Given as text, so that Node looks for packages from the folder and not from lmwire's.
        source = (_SHIMS / file).read_text("utf-8")
        return name, ["node", "--input-type=module", "--eval", source], folder or None
    if _is_python_shim(Path(name)):
        return name, [python, str(_RUNNER), name], None
    return name_or_command, name_or_command, None


def _is_python_shim(file: Path) -> bool:
    """A script with a `#!` line is a command like any other, and reads its own input."""
    if file.suffix != ".py" or not os.path.isfile(file):
        return False
    return not file.read_bytes().startswith(b"#!")


def _environment(url: str) -> dict[str, str]:
    """Points the openai and anthropic SDKs at the server, and away from the user's real keys."""
    return {
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "no-key",
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_API_KEY": "no-key",
        # Without these, litellm fetches tables from the internet.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
        # The server must be reached directly, whatever proxy the user has.
        "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
    }


def _parsed(data: bytes) -> Json:
    """The JSON object in some bytes, or an empty one."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := shallow(json.loads(data)), dict):
            return value
    return {}


def _is_reply(line: bytes) -> bool:
    """Libraries print notices of their own, which are passed over."""
    return not _parsed(line).keys().isdisjoint(("text", "error"))


def _script(case: Case) -> Script:
    headers = {"content-type": content_type(case.body)}
    for name, value in case.headers.items():
        if name.lower() not in _HOP_HEADERS:
            headers[name.lower()] = value
    reads = split_frames(case.body)
    if sizes := case.extensions.get("read_sizes"):
        reads = list(slices(case.body, sizes))
    then_drops = case.extensions.get("read_error")
    return Script(tuple(reads), "drop" if then_drops else "end", case.status, headers)


def _is_for(request: Received, case: Case) -> bool:
    """A program need not say what it speaks, because its request shows that."""
    if case.dialect not in _PATHS:
        return True
    if not re.search(_PATHS[case.dialect], request.path):
        return False
    # Ollama streams unless told not to. Gemini and Bedrock say it in the path's last word.
    by_default = case.dialect == "ollama" or "stream" in request.path.rpartition("/")[2]
    streams = bool(_parsed(request.body).get("stream", by_default))
    return streams == (case.kind != "complete")
