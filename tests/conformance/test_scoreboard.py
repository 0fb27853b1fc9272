"""The command that rewrites the scoreboard's tables."""

from tests.conformance import scoreboard

PAGE = """Before.

<!-- rules -->

| Rule | Fail | Why |
|---|--:|---|
| A | 1 | The first. |
| B | 2 | The second. |
| C | 3 | The third. |

After.
"""


def test_a_note_stays_with_its_row_and_a_changed_row_is_named(capsys):
    page = scoreboard.rewritten(PAGE, "rules", [["B", 2], ["A", 5], ["D", 1]])
    rows = "| B | 2 | The second. |\n| A | 5 | The first. |\n| D | 1 | |\n"
    assert page == PAGE[: PAGE.index("| A")] + rows + "\nAfter.\n"
    assert [line.split()[4] for line in capsys.readouterr().out.splitlines()] == ["A,", "D,"]


def test_the_page_has_a_place_for_each_table():
    page = scoreboard.PAGE.read_text("utf-8")
    for name in scoreboard.TABLES:
        assert len(scoreboard.rewritten(page, name, [])) < len(page)


def test_a_table_with_a_report_missing_stays_as_it_was(tmp_path, monkeypatch):
    before = scoreboard.PAGE.read_text("utf-8")
    monkeypatch.setattr(scoreboard, "PAGE", tmp_path / "page.md")
    scoreboard.PAGE.write_text(before, "utf-8")
    scoreboard.write_tables(tmp_path)
    assert scoreboard.PAGE.read_text("utf-8") == before
