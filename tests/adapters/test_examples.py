import re
import runpy
import shutil
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from lmwire_adapters.cli import main
from lmwire_adapters.httpx import HttpxSource
from tests.adapters.fakes import http_server
from tests.servers import serving
from tests.support import ROOT, chat_reads, chunk, sse

EXAMPLES = ROOT / "docs" / "examples"


def endpoint(upstream, **options):
    make_app = runpy.run_path(str(EXAMPLES / "guarded_endpoint.py"))["make_app"]
    return serving(make_app(HttpxSource("llama_cpp", base_url=upstream.url), **options))


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """A folder outside the clone, with the examples installed where the build says they go."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    included = project["tool"]["hatch"]["build"]["targets"]["wheel"]["force-include"]
    package = included["docs/examples"]
    installed = shutil.copytree(EXAMPLES, tmp_path / "site" / package)
    (installed / "__pycache__").mkdir(exist_ok=True)  # as pip leaves it
    monkeypatch.syspath_prepend(installed.parent)
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    yield
    sys.modules.pop(package, None)


def test_the_command_copies_every_file_that_the_manual_names(empty_folder, capsys):
    manual = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    named = set(re.findall(r"docs/examples/[\w/.-]*\w", manual))
    assert main(["examples"]) == 0
    assert len(named) > 3
    assert [name for name in named if not Path(name).exists()] == []
    assert not Path("docs/examples/__pycache__").exists()
    assert main(["replay", "docs/examples/answer.sse"]) == 0
    assert "The capital of France is Paris." in capsys.readouterr().out


def test_the_command_leaves_edited_examples_alone(empty_folder, capsys):
    main(["examples"])
    edited = Path("docs/examples/tool_loop.py")
    edited.write_text("mine")
    assert main(["examples"]) == 1
    assert "is here already" in capsys.readouterr().err
    assert edited.read_text() == "mine"


def test_one_hook_for_parallel_streams(capsys):
    runpy.run_path(str(EXAMPLES / "parallel_hook.py"), run_name="__main__")
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "firm: rejected after 5 words",
        "lax: done after 6 words",
        "strict: rejected after 1 words",
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "result"),
    [
        ("weather", '{"city": "Paris"}', "It is sunny in Paris."),
        ("weather", '{"town": "Paris"}', "[error] "),
        ("tides", "{}", "[error] there is no tool named tides"),
    ],
)
def test_the_tool_loop(capsys, monkeypatch, name, arguments, result):
    call = {"id": "c", "function": {"name": name, "arguments": arguments}}
    with http_server([sse(chunk("tool_calls", tool_calls=[call]))], chat_reads("Sunny.")) as server:
        monkeypatch.setattr("sys.argv", ["tool_loop.py", "vllm", "m", server.url])
        runpy.run_path(str(EXAMPLES / "tool_loop.py"), run_name="__main__")
    assert capsys.readouterr().out == "Sunny.\n"
    assert server.requests[1][2]["messages"][-1]["content"].startswith(result)


@pytest.mark.parametrize(
    ("texts", "data"),
    [
        (["Hi. By", "e."], ["Hi. ", "Bye.", "stop"]),
        (["Hi. Use s", "k-" + "a" * 30], ["Hi. ", "rejected"]),
        (["I guarantee it."], ["I guarantee it.", "rejected"]),
    ],
)
def test_the_guarded_endpoint(texts, data):
    with http_server(chat_reads(*texts)) as upstream, endpoint(upstream) as url:
        lines = httpx.get(f"{url}/ask?prompt=hi").text.splitlines()
    assert [line[7:-1] for line in lines if line.startswith("data")] == data


def test_a_client_that_disconnects_closes_the_upstream_and_the_spans(otel, caplog):
    with http_server([chat_reads("Hi. And")[0], "stall"]) as upstream:
        with endpoint(upstream, tracer=otel.tracer) as url:
            with httpx.stream("GET", f"{url}/ask?prompt=hi") as response:
                assert "Hi. " in next(response.iter_text())
            assert upstream.client_left.wait(10)
    assert [span.attributes["lmwire.outcome"] for span in otel.ended()] == ["cancelled"] * 2
    assert not caplog.records
