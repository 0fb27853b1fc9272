"""`lmwire gateway --config`."""

import re
from itertools import product

import pytest

from lmwire_adapters.cli import main
from lmwire_adapters.cli.gateway_settings import OPTIONS
from lmwire_adapters.cli.options import GUARD_OPTIONS
from tests.adapters.fakes import http_server
from tests.adapters.gateway.parties import TEXT, answer, call, frames, question, read
from tests.support import ROOT

LOCAL = '[models.local]\nprovider = "openai_chat"\nbase_url = "http://127.0.0.1:1"\n'


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Runs the command up to where it would listen, and returns what it would listen with."""
    listened = {}

    def listen(app, host, port, **options):
        listened.update(options, app=app, host=host, port=port)

    def start(text, *args):
        (file := tmp_path / "g.toml").write_bytes(text if type(text) is bytes else text.encode())
        listened.clear()
        status = main(["gateway", "--config", str(file), *args])
        assert status == (0 if listened else 1)
        return listened

    monkeypatch.setattr("lmwire_adapters.cli.gateway.listen", listen)
    monkeypatch.setattr("lmwire_adapters.cli.gateway._log_to_standard_error", lambda: None)
    monkeypatch.delenv("LMWIRE_GATEWAY_KEY", raising=False)
    return start


def text_from(app, model):
    reply = call(app, *question("gemini", model=model))
    return read("gemini", reply).response.text if reply.status_code == 200 else reply.status_code


def test_each_model_has_its_own_upstream_fallbacks_and_guards(start, monkeypatch):
    monkeypatch.setenv("SMART_KEY", "smart-key")
    with (
        http_server(frames("anthropic", answer("a b c d")), ["drop"]) as smart,
        http_server(frames("openai_chat", answer("a b c d!"))) as local,
    ):
        app = start(
            f"""
            [guards]
            redact = ['a ']
            [models.smart]
            provider = "anthropic"
            base_url = "{smart.url}"
            key_from = "SMART_KEY"
            model = "claude"
            fallbacks = ["qwen3.5"]
            [models.smart.guards]
            redact = ['b ']
            [models."qwen3.5"]
            provider = "openai_chat"
            base_url = "{local.url}"
            guards.redact = ['c ']
            """,
            *("--redact", r"d\b"),
        )["app"]
        texts = [text_from(app, model) for model in ("smart", "smart", "qwen3.5")]
    assert [text.replace("[redacted]", "_") for text in texts] == ["____", "____!", "_b __!"]
    assert text_from(app, "other") == 404
    assert [each["id"] for each in call(app, "/v1/models").json()["data"]] == ["smart", "qwen3.5"]
    assert {(h["x-api-key"], body["model"]) for _, h, body, _ in smart.requests} == {
        ("smart-key", "claude")
    }
    assert {(h["authorization"], body["model"]) for _, h, body, _ in local.requests} == {
        (None, "qwen3.5")
    }


def test_a_models_mask_holds_when_it_is_another_models_fallback(start):
    with http_server(frames("anthropic", answer())) as cloud:
        config = f'{LOCAL}fallbacks = ["cloud"]\n[models.cloud]\nprovider = "anthropic"\n'
        app = start(f'{config}base_url = "{cloud.url}"\nguards.mask = ["high tide"]')["app"]
        assert text_from(app, "local") == TEXT
    ((_, _, body, _),) = cloud.requests
    assert "When is" in str(body)
    assert "high tide" not in str(body)


ODD_VALUES = [
    *("true", "-1", "0", "1.5", "nan", "inf", "99999999999999999999", "1979-05-27", "07:32:00"),
    *('""', '"x"', '"\\u0000"', '"http://["', "[]", "[1]", '[""]', '["x", "y", "z"]', "[[]]"),
    *("[{}]", "{}", "{ a = 1 }", "{ a = {} }", "[" * 600 + "]" * 600),
]


@pytest.mark.parametrize("table", ["", "[guards]", "[models.m]", "[models.m.guards]"])
def test_no_value_of_any_key_crashes_the_start(start, capsys, table):
    keys = GUARD_OPTIONS if "guards" in table else {*OPTIONS, "provider", "guards", "models"}
    for key, value in product([*keys, "fallbacks"], ODD_VALUES):
        provider = "" if key == "provider" or "guards" in table else 'provider = "ollama"\n'
        if not start(f"{table}\n{provider}{key} = {value}\n{LOCAL}"):
            message = capsys.readouterr().err.replace("-", "_")
            assert re.search(f"{key}|nested|valid TOML|provider: it is required", message), value


def test_a_provider_at_the_top_takes_the_other_names(start):
    with http_server(frames("anthropic", answer("Hm.</think>Yes."))) as rest:
        top = f'provider = "anthropic"\nbase-url = "{rest.url}"\nthink_tags = "open"\n'
        for text in (top, top + LOCAL):
            assert text_from(start(text)["app"], "other") == "Yes."


@pytest.mark.parametrize(
    ("line", "args"),
    [
        ('think_tags = ["[THINK]", "[/THINK]"]', ()),
        ('think_tags = "[THINK]"', ()),
        ("", ("--think-tags", "[THINK]")),
        ("", ("--think-tags", "[THINK],[/THINK]")),
        ("", ("--think-tags", "[THINK] [/THINK]")),
        ("", ("--think-tags", ",[/THINK]")),
    ],
)
def test_think_tags_may_be_any_pair(start, line, args):
    with http_server(frames("anthropic", answer("[THINK]Hm.[/THINK]Yes."))) as rest:
        text = f'provider = "anthropic"\nbase_url = "{rest.url}"\n{line}\n'
        assert text_from(start(text, *args)["app"], "m") == "Yes."


def test_the_command_line_wins_over_the_file(start):
    def chosen(*args):
        listened = start("port = 9000\ndrain = 3\nworkers = 2\n" + LOCAL, *args)
        return listened["port"], listened["drain"], listened["workers"]

    assert chosen() == (9000, 3, 2)
    assert chosen("--port", "8000", "--drain", "0", "--workers", "1") == (8000, 0, 1)
    assert chosen("--drain", ".5")[1] == 0.5
    assert start(LOCAL)["drain"] == 25


def test_the_manuals_file_works_as_an_editor_may_save_it(start):
    page = (ROOT / "docs/gateways.md").read_text("utf-8")
    text = re.search(r"```toml\n(.*?)```", page, re.S)[1]
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n").rstrip()):
        listed = call(start(saved)["app"], "/v1/models").json()["data"]
        assert [each["id"] for each in listed] == ["smart", "local"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prot = 1\n" + LOCAL, "prot: unknown key; did you mean port?"),
        ('port = "1"\n' + LOCAL, "port: Expected `int`"),
        ('think_tags = "yes"\n' + LOCAL, "think_tags: 'yes' is not on, open, a tag"),
        ("drain = -1\n" + LOCAL, "drain: Expected `float` >= 0"),
        ("drain = nan\n" + LOCAL, "drain: Expected `float`"),
        ("keep_alive = 1\nkeep-alive = 2\n" + LOCAL, "keep-alive: it is given twice"),
        ('model = "m"\n' + LOCAL, "model: it needs a provider"),
        ("[guards]\nforbidden = ['x']\n" + LOCAL, "guards.forbidden: unknown key"),
        ("[guards]\nforbid = 'x'\n" + LOCAL, "guards.forbid: Expected `array`"),
        ("[guards]\nforbid = ['x', '(']\n" + LOCAL, "guards.forbid[1]: "),
        ('[guards]\nforbid = ["\\bx"]\n' + LOCAL, "guards.forbid[0]: in double quotes"),
        ('[guards]\nforbid = ["\\w"]\n' + LOCAL, "single quotes"),
        (LOCAL + "guards.redact = ['x*']", "models.local.guards.redact[0]: "),
        (LOCAL + "port = 1", "models.local.port: unknown key; it belongs at the top"),
        (LOCAL + 'fallbacks = ["spare"]', "models.local.fallbacks: no other model"),
        (LOCAL + 'fallbacks = ["local"]', "models.local.fallbacks: no other model"),
        (LOCAL + 'api_key = "sk-0123"', "models.local.api_key: unknown key; keys stay out"),
        (LOCAL + 'key_from = "sk-0123"', "models.local.key_from: the variable"),
        ('[models.a]\nprovider = "antropic"', "models.a.provider: "),
        ('[models.a]\nprovider = "ollama"\nbase_url = "ftp://x"', "models.a.base_url: "),
        ('[models.a]\nmodel = "m"', "models.a.provider: it is required"),
        ('[models.gpt-4.1]\nprovider = "openai"', "needs quotes"),
        ("models.a = 1", "models.a: Expected `object`"),
        ("", "name a PROVIDER"),
        (LOCAL.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_stops_the_start_and_is_named(start, capsys, text, message):
    assert not start(text)
    said = capsys.readouterr().err
    assert message in said
    assert "sk-0123" not in said
