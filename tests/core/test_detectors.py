"""The ready-made detectors find each value whole, and nothing around it, however it is sliced."""

import base64
import json
import random
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Forbid, Mask, Message, Redact, Request, TextDelta, ToolCallDelta, detectors
from lmwire.guards.request.search import Corpus
from lmwire_adapters import Replay, stream_sync
from tests.benchmarks import detection
from tests.core.guards.helpers import steps, through
from tests.support import ROOT, chat_reads, cut_at, needs_exchanges, sliced, text_of

ALL = [Redact(getattr(detectors, kind), f"<{kind}>") for kind in detection.KINDS]


def noise(length, alphabet=string.ascii_letters + string.digits):
    """Secrets are put together here, so that no scanner takes this file for a leak."""
    return "".join(random.Random(length).choices(alphabet, k=length))


def b64(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def pem(label, between="\n"):
    lines = [f"-----BEGIN {label}-----", noise(64), noise(64), "Zw==", f"-----END {label}-----"]
    return between.join(lines)


VALUES = {
    "EMAIL": [
        "ann@example.com",
        "sean.o'brien+tag@mail.example.co.uk",
        "josé@bücher.example",
        "иван@пример.рф",
        "13123456789@example.cn",
    ],
    "PHONE": [
        "202-555-0100",
        "(202) 555-0143 ext. 12",
        "+1 202\u2011555\u20110143",
        "2025550143",
        "+44 (0)20 7946 0958",
        "030/1234567",
        "01.23.45.67.89",
        "8 (912) 345-67-89",
        "612 34 56 78",
        "13123456789",
        "０３－１２３４－５６７８",
    ],
    "CARD": [
        "4111 1111 1111 1111",
        "5555555555554444",
        "3782-822463-10005",
        "3056 9309 0259 04",
        "2223\u202f0031\u202f2200\u202f3222",
        "6205 5000 0000 0000 004",
    ],
    "IBAN": ["DE89 3704 0044 0532 0130 00", "GB29NWBK60161331926819", "BE68 5390 0754 7034"],
    "US_SSN": ["123-45-6789", "536 90 4399"],
    "SECRET": [
        "sk-" + "ant-api03-" + noise(93),
        "AKIA" + noise(16, string.ascii_uppercase),
        "ghp" + "_" + noise(36),
        "xoxb" + "-1234567890-" + noise(24),
        ".".join([b64('{"alg":"HS256"}'), b64('{"sub":"ann"}'), noise(43)]),
        pem("RSA PRIVATE KEY"),
        pem("PRIVATE KEY", "\\n"),
        pem("PGP PRIVATE KEY BLOCK", "\r\n    12\t"),
    ],
}
EVERY_VALUE = [(kind, value) for kind, values in VALUES.items() for value in values]
SETTINGS = [*detection.SETTINGS, "{}", "`{}`", "x = b'{}'", "<a>{}</a>", "7,{},8", "wait...{}?"]


def redacted(*pieces):
    machine, _ = through(*map(TextDelta, pieces), requirements=ALL)
    assert machine.error is None
    return machine.response.text


@pytest.mark.parametrize(("kind", "value"), EVERY_VALUE, ids=lambda each: each[:16])
def test_a_value_is_found_whole_in_any_setting(kind, value):
    for setting in SETTINGS:
        text = setting.format(value)
        assert redacted(text) == redacted(*text) == setting.format(f"<{kind}>")


@given(
    st.lists(st.sampled_from(EVERY_VALUE), min_size=1, max_size=4),
    st.sampled_from([", ", "\n", "和", " or "]),
    st.lists(st.integers(0, 200), max_size=20),
)
def test_several_values_are_found_under_any_slicing(values, between, cuts):
    text = between.join(value for _, value in values)
    assert redacted(*cut_at(text, cuts)) == between.join(f"<{kind}>" for kind, _ in values)


@pytest.mark.parametrize(("kind", "value"), EVERY_VALUE, ids=lambda each: each[:16])
def test_a_value_is_found_behind_the_escapes_of_a_call(kind, value):
    arguments = json.dumps({"note": f"请看\n{value}。"})
    calls = [ToolCallDelta(piece, 0, "c", "f") for piece in sliced(arguments, 5)]
    machine, _ = through(*calls, requirements=ALL)
    assert machine.response.tool_calls[0].input == {"note": f"请看\n<{kind}>。"}


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        ("EMAIL", "_{}_", "ann@example.com"),
        ("EMAIL", "\\u003c{}\\u003e", "ann@example.com"),
        ("EMAIL", "https://x.io/?to={}&a=1", "ann%2Btag%40example.com"),
        ("PHONE", "It is {}.", "32 12 34"),
        ("SECRET", "{}.", "pscale" + "_pw_" + noise(20) + "." + noise(22)),
        ("SECRET", "{}.", noise(14) + ".atlasv1." + noise(67)),
        ("PHONE", "{} 24 hours a day", "202-555-0143"),
        ("PHONE", "2024-01-15 {}", "020 7946 0958"),
        ("PHONE", "Her phone is {}.", "71234567"),
        ("CARD", "Order 1001 {} 12/29 737", "4111 1111 1111 1111"),
        ("CARD", "{} 0130", "5555555555554444"),
        ("IBAN", "{} BIC GKCCBEBB", "BE68 5390 0754 7034"),
        ("IBAN", "iban: {} to pay", "de89 3704 0044 0532 0130 00"),
        ("US_SSN", "SSN: {}", "536904399"),
        ("SECRET", "postgres://app:{}@localhost/x", "p@ss$" + noise(6)),
        ("SECRET", "redis://:{}@10.0.0.1", noise(8)),
        ("SECRET", "aws_secret_access_key = {}\n", noise(20) + "/" + noise(19)),
        ("SECRET", '{{"apiKey": "{}"}}', noise(32, "0123456789abcdef")),
        ("SECRET", "Authorization: Bearer {}.", noise(30)),
        ("SECRET", "DB_PASSWORD={}\n", "hunter2"),
        ("SECRET", "password: '{}'", "correct horse battery"),
        ("SECRET", "password='${{KEY:-{}}}'", "sk-" + noise(30)),
        ("SECRET", "{}\n(cut short)", "\n".join(pem("PRIVATE KEY").split("\n")[:3])),
    ],
)
def test_what_is_beside_a_value_stays(kind, setting, value):
    assert redacted(*setting.format(value)) == setting.format(f"<{kind}>")


@pytest.mark.parametrize(
    "text",
    [
        "git@github.com:a/b.git, icon@2x.png, react@18.2.0, @property",
        "4111 1111 1111 1112, 0.4111111111111111, 1700000000004",
        "DE88370400440532013000, DE8937040044053201300",
        "000-12-3456, 666-12-3456, 123-00-4567, 536904399",
        "2024-01-15 09:30:00, 15.01.2024, 2019-2024, 1700000000, claude-sonnet-4-20250514",
        "192.168.100.200, 3.14159265, 1 200 000, $2500000000, 250-1000, 1 2 3 4 5 6 7 8",
        "978-0-306-40615-7, 0-7653-1178-X, 94103-1234, 123e4567-e89b-12d3-a456-426614174000",
        "sk-learn-model-selection-guide, npm_config_user_agent_string, task-" + "a1" * 12,
        'api_key=os.environ["API_KEY"], token = tokenizer.next_token, KEY="YOUR_API_KEY_GOES_HERE"',
        'password = sha256(x), password: string, password="${DB_PASSWORD}", a://b:<password>@c',
        "The file opens with -----BEGIN PRIVATE KEY----- and goes on.",
        pem("PUBLIC KEY"),
    ],
    ids=lambda text: text[:20],
)
def test_look_alikes_are_left_alone(text):
    assert redacted(*sliced(text, 3)) == text


@given(
    before=st.lists(st.builds("{}{}".format, st.integers(0, 99_999), st.sampled_from(" -"))),
    card=st.sampled_from(VALUES["CARD"][:3]),
    after=st.lists(st.builds(" {}".format, st.integers(0, 99_999) | st.just("123-45-6789"))),
)
def test_a_card_is_found_among_other_numbers(before, card, after):
    before, after = "".join(before), "".join(after)
    text = redacted(*sliced(before + card + after, 3))
    assert sum(map(str.isdigit, text)) <= sum(map(str.isdigit, before + after))
    assert card[-9:] not in text and "123-45-6789" not in text


def test_no_part_of_a_forbidden_value_is_released():
    for kind, value in EVERY_VALUE:
        guard = Forbid(getattr(detectors, kind))
        machine, _ = through(*map(TextDelta, f"It is {value}."), requirements=[guard])
        assert (machine.error.code, machine.snapshot().text) == ("rejected", "It is ")


def test_prose_is_held_for_no_more_than_a_word():
    words = re.findall(r" ?\S+", "The key to a password is 42, so keep no token secret.")
    _, outputs = steps(*map(TextDelta, words), requirements=ALL)
    released = ""
    for count, step in enumerate(outputs[:-1]):
        released += text_of(step)
        assert released.startswith("".join(words[:count]))


@pytest.mark.parametrize(
    "unit",
    ["a", "a.", "a@", "a@a.", "1", "1 ", "1111 ", "AB12", "sk-", "key=", "://a:", "eyJa", "M"],
)
def test_a_long_repetition_is_not_too_slow(unit):
    assert redacted(*sliced(unit * (20_000 // len(unit)), 500))


def test_the_lengths_of_ibans_are_the_registrys():
    iban = pytest.importorskip("stdnum.iban")
    values = []
    for _, _, country, properties, _ in iban._ibandb.prefixes:
        fields = re.findall(r"(\d+)!(.)", properties["bban"])
        account = "".join(("A" if kind == "a" else "7") * int(size) for size, kind in fields)
        values.append(country + iban.calc_check_digits(f"{country}00{account}") + account)
    assert len(values) > 80
    assert list(detection.misses(detection.ours, "IBAN", values, SETTINGS)) == []


@needs_exchanges
def test_few_real_answers_are_touched():
    cases = [case.get("expect", {}) for case in detection.exchanges()]
    answers = [[each.get("text", ""), each.get("thinking", "")] for each in cases]
    assert detection.touched(detection.ours, detection.KINDS, answers) < len(answers) / 200


class Echo:
    """A provider that says back what it was sent."""

    provider = "openai_chat"

    def open(self, prepared):
        self.seen = json.loads(prepared.body)["messages"][0]["content"]
        return Replay(b"".join(chat_reads(*sliced(self.seen, 3))), self.provider).open(prepared)


def masked_trip(text, masks):
    """What the provider sees. The caller must get the text back."""
    echo = Echo()
    with stream_sync(Request("m", [Message.user(text)]), echo, requirements=masks) as s:
        assert "".join(s) == text
    return echo.seen


@pytest.mark.parametrize(("kind", "value"), EVERY_VALUE, ids=lambda each: each[:16])
def test_a_masked_value_is_not_sent_and_comes_back(kind, value):
    masks = [Mask(getattr(detectors, each), key="k") for each in detection.KINDS]
    for setting in SETTINGS:
        before, after = map(re.escape, setting.format("\0").split("\0"))
        seen = masked_trip(setting.format(value), masks)
        assert re.fullmatch(rf"{before}{kind}_\w+{after}", seen, re.ASCII)


def test_the_manual_masks_names_with_presidio(monkeypatch):
    for package in ("presidio_analyzer", "en_core_web_sm"):
        pytest.importorskip(package)
    monkeypatch.setenv("LMWIRE_MASK_KEY", "k")
    page = (ROOT / "docs/detectors.md").read_text("utf-8")
    names = {}
    exec(re.search(r"(?s)```py\n(.*?)```", page)[1], names)
    seen = masked_trip("Please write to Angela Merkel today.", [names["NAMES"]])
    assert re.fullmatch(r"Please write to PERSON_\w+ today\.", seen)


def assert_sieve_loses_nothing(kind, texts):
    """A request's texts are searched only where the sieve says, and must give the same values."""
    guard = Redact(getattr(detectors, kind))
    corpus = Corpus(texts)
    found = corpus.search(guard, guard.compiled, 0)
    for reading in corpus.readings:
        spans = [(match.start, match.end) for match in found.get(reading, ())]
        assert spans == detection.ours(kind, reading.text), reading.text


@pytest.mark.parametrize("kind", detection.KINDS)
def test_a_sieve_keeps_every_value_in_every_setting(kind):
    texts = [setting.format(value) for _, value in EVERY_VALUE for setting in SETTINGS]
    assert_sieve_loses_nothing(kind, texts)


FRAGMENTS = st.sampled_from(
    [
        *"0149 -./()+@x:=\"'\n\u00a0５é",
        "555",
        "0100",
        "tel ",
        "ssn ",
        " ext. ",
        "de89",
        "3704 ",
        "x.org",
        "%40",
        "hooks.slack.com/services/T0/B0/" + noise(24),
    ]
    + [
        "key",
        "Token",
        "PASS",
        "pwd",
        "密码",
        "：",
        "://",
        "Bearer ",
        "SG.",
        "sk-",
        "a1.b2.",
        noise(16),
    ]
    + [value for _, value in EVERY_VALUE]
)


@given(st.lists(st.lists(FRAGMENTS, max_size=12).map("".join), max_size=4))
def test_a_sieve_changes_no_result(texts):
    for kind in detection.KINDS:
        assert_sieve_loses_nothing(kind, texts)
