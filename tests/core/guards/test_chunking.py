import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmwire import Chunker, ChunkingStrategy, SentenceChunking
from tests.support import cut_at

NAMES = ("sentence", "word", "paragraph")
PIECES = [
    "a",
    "Hi",
    " ",
    " ",
    ".",
    "!",
    "\n",
    "\n",
    "\r\n",
    "\t",
    "。",
    "」",
    '"',
    "Dr",
    *"T好のカー۔เก่．",
    "1",
    "x" * 700,
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def chunks_of(strategy, deltas):
    chunker = Chunker(strategy)
    return [chunk for delta in deltas for chunk in chunker.feed(delta)] + chunker.flush()


@given(st.sampled_from(NAMES), TEXTS, st.lists(st.integers(0, 5000)))
def test_any_slicing_gives_the_chunks_of_one_split(name, text, points):
    whole = Chunker(name).strategy.split(text)
    tail = text[len("".join(whole)) :]
    expected = [*whole, tail] if tail else whole
    assert "".join(expected) == text
    for deltas in ([text], text, cut_at(text, points)):
        assert chunks_of(name, deltas) == expected


@pytest.mark.parametrize(
    ("name", "deltas", "chunks"),
    [
        ("sentence", ["One.", " Two"], ["One. ", "Two"]),
        ("sentence", ['He said "Go." ', " Then?! No"], ['He said "Go."  ', "Then?! ", "No"]),
        ("sentence", "Pi is 3.14, says Dr. Smith, e.g. here.", None),
        ("sentence", "Steps:\n1. item\n2. Item", None),
        ("sentence", "1. First. 2. Second", ["1. First. ", "2. Second"]),
        ("sentence", "I count 10. Then stop", ["I count 10. ", "Then stop"]),
        ("sentence", "潮です。「本当？」はい", ["潮です。", "「本当？」", "はい"]),
        ("sentence", "Title\n\nBody", ["Title\n\n", "Body"]),
        ("sentence", "Ask the Dr! Or the Dr.\n\nNow", ["Ask the Dr! ", "Or the Dr.\n\n", "Now"]),
        ("sentence", "\n\nAsk Dr.\nSmith of no 5. and 6", None),
        ("sentence", "? Yes", ["? ", "Yes"]),
        ("sentence", "By T. S. Eliot, J.-P. Sartre and А.С. Пушкин, in 2 parts", None),
        ("sentence", "So do I. It is 20°C. Go", ["So do I. ", "It is 20°C. ", "Go"]),
        ("sentence", "آج اچھا ہے۔ ہم؟ ہاں", ["آج اچھا ہے۔ ", "ہم؟ ", "ہاں"]),
        ("sentence", "ሰላም።እንዴት፧ Բարեւ։ ខ្ញុំ។ x", ["ሰላም።", "እንዴት፧ ", "Բարեւ։ ", "ខ្ញុំ។ ", "x"]),
        ("sentence", "好!是３．１４．对", ["好!", "是３．１４．", "对"]),
        ("sentence", '他说"好。" 对', ['他说"好。" ', "对"]),
        ("sentence", "วันนี้อากาศดี เราไป 5 คน", ["วันนี้อากาศดี ", "เราไป 5 คน"]),
        (
            "word",
            "天气，好。ok 用コーヒーを",
            ["天", "气，", "好。", "ok ", "用", "コーヒー", "を"],
        ),
        ("word", "น้ำเก่ง", ["น้ำ", "เก่", "ง"]),
        ("word", "안녕 세상", ["안녕 ", "세상"]),
        ("word", ["  ha", "lf a", "  word"], ["  half ", "a  ", "word"]),
        ("paragraph", ["One\n\n", "\nTwo\nmore"], ["One\n\n\n", "Two\nmore"]),
        ("paragraph", "One\r\n\r\n  Two", ["One\r\n\r\n", "  Two"]),
    ],
)
def test_where_chunks_end(name, deltas, chunks):
    assert chunks_of(name, deltas) == (chunks or [deltas])


class Counting(SentenceChunking):
    work = 0

    def split(self, text):
        self.work += len(text)
        return super().split(text)


@pytest.mark.parametrize("delta", ["abcd", "Dr. ", "...."])
def test_work_is_linear_when_no_boundary_comes(delta):
    work = []
    for count in (2_000, 20_000):
        chunks_of(strategy := Counting(), [delta] * count)
        work.append(strategy.work)
    assert work[1] < 11 * work[0]


def test_a_long_chunk_still_leaves_as_soon_as_it_ends():
    chunker = Chunker("sentence")
    assert not any(chunker.feed("abcd") for _ in range(5000))
    assert chunker.feed(". N") == ["abcd" * 5000 + ". "]


def test_a_chunk_leaves_with_the_next_ones_first_character():
    chunker = Chunker("sentence")
    assert [chunker.feed(delta) for delta in ("Go", ".", " ", "N")] == [[], [], [], ["Go. "]]
    assert (chunker.flush(), chunker.flush()) == (["N"], [])


def test_a_strategy_that_looks_far_back_gets_its_chunks_a_little_later():
    class Pages(ChunkingStrategy):
        def split(self, text):
            return ["", text[:2000]] if len(text) > 2000 else []

    chunker = Chunker(Pages())
    assert [chunk for _ in range(230) for chunk in chunker.feed("x" * 10)] == ["x" * 2000]


def test_a_strategy_that_seems_to_end_everywhere_is_still_linear():
    class Bracketed(Counting):
        def split(self, text):
            self.work += len(text)
            return [] if text.startswith("[") else [text]

    chunks_of(strategy := Bracketed(), ["[", *["abcd"] * 10_000])
    assert strategy.work < 20 * 40_000


@pytest.mark.parametrize("given", [SentenceChunking, len])
def test_what_is_no_strategy_is_refused(given):
    with pytest.raises(TypeError, match="instance"):
        Chunker(given)


def test_a_strategy_that_alters_the_text_is_named():
    class Lossy(ChunkingStrategy):
        def split(self, text):
            return text.split(" ")[:-1]

    with pytest.raises(ValueError, match=r"Lossy\.split altered the text"):
        chunks_of(Lossy(), "a b c ")


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="sentence, word, paragraph"):
        Chunker("line")
