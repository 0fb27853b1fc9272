import runpy

import httpx
import pytest

from lmwire_adapters.httpx import HttpxSource
from tests.adapters.fakes import http_server
from tests.servers import serving
from tests.support import ROOT, chat_reads, chunk, sse

EXAMPLES = ROOT / "docs" / "examples"


def endpoint(upstream, **options):
    make_app = runpy.run_path(str(EXAMPLES / "guarded_endpoint.py"))["make_app"]
    return serving(make_app(HttpxSource("llama_cpp", base_url=upstream.url), **options))


def test_one_hook_for_parallel_streams(capsys):
    runpy.run_path(str(EXAMPLES / "parallel_hook.py"), run_name="__main__")
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "firm: rejected after 5 words",
        "lax: done after 6 words",
        "strict: rejected after 1 words",
    ]


def test_the_tool_loop(capsys, monkeypatch):
    call = {"id": "c", "function": {"name": "weather", "arguments": '{"city": "Paris"}'}}
    with http_server([sse(chunk("tool_calls", tool_calls=[call]))], chat_reads("Sunny.")) as server:
        monkeypatch.setattr("sys.argv", ["tool_loop.py", "vllm", "m", server.url])
        runpy.run_path(str(EXAMPLES / "tool_loop.py"), run_name="__main__")
    assert capsys.readouterr().out == "Sunny.\n"
    assert server.requests[1][2]["messages"][-1]["content"] == "It is sunny in Paris."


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
