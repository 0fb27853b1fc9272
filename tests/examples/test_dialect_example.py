"""The example dialect, found through its entry point as an installed package would be."""

import ast
import json
import os
import subprocess
import sys
import tomllib

import pytest

import lmwire
from lmwire import (
    BuiltinTool,
    Config,
    FunctionTool,
    ImagePart,
    Message,
    Request,
    ToolChoice,
    UnsupportedFeatureError,
    get_dialect,
    kit,
    prepare,
)
from tests.support import (
    REQUEST,
    ROOT,
    assert_expected,
    each_case,
    load_cases,
    run,
    run_case,
    sliced,
    sse,
)

PACKAGE = ROOT / "docs" / "examples" / "lmwire-cohere"
CASES = load_cases(PACKAGE / "cases")


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """What an installer would write, on the path of this process and of its children."""
    project = tomllib.loads((PACKAGE / "pyproject.toml").read_text())["project"]
    name, version = project["name"], project["version"]
    info = tmp_path / f"{name.replace('-', '_')}-{version}.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
    with (info / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, points.items()), sep="\n", file=file)
    for folder in (tmp_path, PACKAGE):
        monkeypatch.syspath_prepend(folder)
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    yield
    get_dialect.cache_clear()


def command(*args):
    argv = [sys.executable, "-m", "lmwire_adapters", *args]
    return subprocess.run(argv, capture_output=True, encoding="utf-8")


def body(name):
    return (PACKAGE / "cases" / name).read_bytes()


@each_case(CASES)
@pytest.mark.parametrize("size", [1, 1 << 16])
def test_the_cases(case, size):
    machine, _ = run_case(case, sliced(case["path"].read_bytes(), size))
    assert_expected(machine, case["expect"])


def test_replay_recognises_it_only_once_it_is_installed(monkeypatch):
    result = command("replay", PACKAGE / "cases" / "text.sse")
    assert (result.returncode, result.stdout) == (0, "High tide is at noon.\n")
    monkeypatch.delenv("PYTHONPATH")
    assert "cannot tell the body's dialect" in command("replay", PACKAGE / "cases/text.sse").stderr


def test_it_passes_the_suite_under_pytest():
    argv = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_cohere.py"]
    result = subprocess.run(argv, cwd=PACKAGE, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout
    assert " passed, 1 skipped" in result.stdout  # the skip names the rules that have no case


def test_a_stream_and_a_body_give_the_same_message():
    streamed, whole = (run("cohere", body(name))[0] for name in ("calls.sse", "calls.json"))
    assert streamed.response.message == whole.response.message


def test_a_failure_keeps_the_providers_words():
    machine, _ = run("cohere", body("error.sse"))
    assert machine.error.message == "the generation broke off"


@pytest.mark.parametrize(
    ("data", "rule"),
    [
        (b"{}", "LW-3"),
        ((ROOT / "docs" / "examples" / "answer.sse").read_bytes(), "LW-3"),
        (body("cut.sse") + body("text.sse"), "MAP-4"),
    ],
)
def test_what_is_not_one_answer_fails(data, rule):
    assert run("cohere", data)[0].error.rule == rule


def test_content_that_it_does_not_map_is_listed():
    message = {"citations": {"text": "noon"}, "content": {"type": "hologram"}}
    end = {"type": "message-end", "delta": {"finish_reason": "COMPLETE"}}
    machine, _ = run("cohere", body("cut.sse") + sse({"delta": {"message": message}}, end))
    assert {entry.type for entry in machine.response.unmapped} == {"citation", "hologram"}


def test_an_answer_goes_back_with_its_results():
    answer = run("cohere", body("calls.sse"))[0].response.message
    messages = [Message.user("Tides?"), answer, Message.tool({"tide_a": "noon", "tide_b": "one"})]
    config = Config(top_p=0.5, stop=["END"], tool_choice=ToolChoice("required"), user_id="u")
    prepared = prepare(
        "cohere", Request("m", messages, "Be brief.", [FunctionTool("tide")], config)
    )
    sent = json.loads(prepared.body)
    system, user, assistant, *results = sent.pop("messages")
    assert prepared.path == "/v2/chat"
    assert [tool["function"]["name"] for tool in sent.pop("tools")] == ["tide"]
    settings = {"p": 0.5, "stop_sequences": ["END"], "tool_choice": "REQUIRED"}
    assert sent == {"model": "m", "stream": True, **settings}
    assert system == {"role": "system", "content": "Be brief."}
    assert user == {"role": "user", "content": [{"type": "text", "text": "Tides?"}]}
    assert assistant["tool_calls"] == json.loads(body("calls.json"))["message"]["tool_calls"]
    assert results[1] == {"role": "tool", "tool_call_id": "tide_b", "content": "one"}
    assert ("config.user_id", "dropped") in [(a.field, a.action) for a in prepared.adaptations]


@pytest.mark.parametrize(
    "request_",
    [
        Request("m", [Message.user(ImagePart(data="AA=="))]),
        Request("m", REQUEST.messages, tools=[BuiltinTool("web_search")]),
        Request("m", REQUEST.messages, config=Config(response_format={"type": "json_object"})),
    ],
)
def test_what_it_cannot_send_is_refused(request_):
    with pytest.raises(UnsupportedFeatureError):
        prepare("cohere", request_)


def test_it_uses_public_names_only():
    nodes = list(ast.walk(ast.parse((PACKAGE / "lmwire_cohere.py").read_text())))
    imports = {n.module: {a.name for a in n.names} for n in nodes if type(n) is ast.ImportFrom}
    from_kit = {n.attr for n in nodes if type(n) is ast.Attribute and ast.unparse(n.value) == "kit"}
    assert not any(type(node) is ast.Import for node in nodes)
    assert set(imports) == {"typing", "msgspec", "lmwire"}
    assert imports["lmwire"] <= {*lmwire.__all__, "kit"}
    assert from_kit <= set(kit.__all__)
