"""The rules, by id. They are written once, in docs/rules.md, which the wheel carries too."""

import re
from pathlib import Path

_SECTION = re.compile(r"^### ([A-Z0-9-]+): (.*?)\n(.*?)(?=^#|\Z)", re.M | re.S)
_LINK = re.compile(r"\[([^]]*)\]\([^)]*\)")

# Headings under which checks are filed although they state no rule of the mapping.
CASES, COVERAGE, TOLERANCE = "CASES", "COVERAGE", "TOLERANCE"


def _sections() -> list[tuple[str, str, str]]:
    package = Path(__file__).parent
    page = package / "rules.md"
    if not page.exists():  # this is a checkout, not an installed wheel
        page = package.parent.parent / "docs" / "rules.md"
    return _SECTION.findall(page.read_text("utf-8"))


_SECTIONS = _sections()
RULES = {id: title for id, title, _ in _SECTIONS}
RULE_TEXTS = {id: " ".join(_LINK.sub(r"\1", text).split()) for id, _, text in _SECTIONS}
