r"""Where a value can begin and end, and what can part its digits.

`\b` would miss a value that touches a Chinese word, a Markdown `_`, or the `\n` of a string in
code. So only ASCII letters and digits count as a word here, and an escape does not.
"""

AFTER_ESCAPE = r"(?<=\\[nrt]|\\u\w\w\w\w|%[0-7][0-9A-F])"
START = rf"(?:(?<![A-Za-z\d])|{AFTER_ESCAPE})"
END = r"(?![A-Za-z\d])"

# For use inside a class. Models often write the kinds that do not break a line.
SPACES = r" \u00a0\u2009\u202f"
HYPHENS = r"\-\u2010-\u2013\uff0d"


def after_cue(words: str) -> str:
    """A lookbehind for one of these words, a short way back with no other number between.

    A comma before a quote or a line break shows that the word is in another member of some JSON.
    """
    return rf'(?<=(?i:{words})(?:(?!,\n|, ?")[^\d]){{0,24}})'


def digits_of(text: str) -> str:
    """Its digits alone, as ASCII whatever their script."""
    return "".join([str(int(character)) for character in text if character.isdecimal()])
