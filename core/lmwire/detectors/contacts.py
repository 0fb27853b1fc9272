"""E-mail addresses and telephone numbers."""

import re
from collections.abc import Iterator

from lmwire.detectors.edges import (
    AFTER_ESCAPE,
    END,
    HYPHENS,
    SPACES,
    START,
    after_cue,
)
from lmwire.detectors.sieves import around_at_signs, around_numbers
from lmwire.guards.patterns.detector import Detector

# Latin, Greek and Cyrillic. In a script without spaces, nothing shows where an address begins.
_LETTERS = r"a-zA-Z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f\u1e00-\u1eff"
_ALNUM = rf"{_LETTERS}0-9"
_MAILBOX = rf"[{_ALNUM}][{_ALNUM}._%+'-]{{0,127}}+"
_MAILBOX_IN_URL = r"[a-zA-Z0-9](?:[a-zA-Z0-9._-]|%2B){0,63}+"
_DOMAIN = rf"(?:[{_ALNUM}][{_ALNUM}-]*+\.)+(?:xn--[a-z0-9-]+|[{_LETTERS}]{{2,}})"
# What the pattern takes in before an address: an escape's letters, words up to an ellipsis, or
# code up to a quote. The apostrophes of O'Brien and D'Angelo stay.
_BEFORE_MAILBOX = re.compile(r".*(?:\.\.|(?<![OoDd])')[._%+'-]*(?=\w)")
_NO_ADDRESS = re.compile(r"git@.*|.*\.(?:png|jpe?g|gif|svg|webp|tgz|js|json|css)")


def _address(text: str) -> Iterator[tuple[int, int]]:
    """`git@github.com` is a remote, and `icon@2x.png` is a file."""
    before = _BEFORE_MAILBOX.match(text)
    start = before.end() if before else 0
    if not _NO_ADDRESS.fullmatch(text, start):
        yield start, len(text)


EMAIL = Detector(
    "EMAIL",
    rf"(?:(?<![{_ALNUM}])|{AFTER_ESCAPE})(?!(?<=\\)(?:[nrt]|u[0-9a-fA-F]{{4}}))"
    rf"(?:{_MAILBOX}@|{_MAILBOX_IN_URL}%40){_DOMAIN}",
    _address,
    around_at_signs,
)
"""An e-mail address, in Latin, Greek or Cyrillic letters."""

_GAP = rf"[{SPACES}{HYPHENS}.]"
_DIGIT = rf"(?:{_GAP}?\d)"
_AREA_CODE = r"\(\d(?:[ -]?\d){0,4}\)"
_COUNTRY_CODE = r"(?:\+\d{1,3}|\(\+\d{1,3}\)|\+\(\d{1,3}\)|00\d{1,3})"
_FIRST_GAP = rf"(?: ?[/-] ?|{_GAP})?"  # as in 030 / 123456
_DATE = r"(?:(?:19|20)\d\d[-./][01]?\d[-./][0-3]?\d|[0-3]?\d[-./][0-3]?\d[-./](?:19|20)\d\d)(?!\d)"
_AMID_ACCOUNT = r"(?<=\d\d )\d{4} \d{4} "  # in the groups of a card or an IBAN
_PHONE_CUE = after_cue(
    r"phone|t[eé]l[eé]fon|mobil|whatsapp"
    r"|(?<![a-z_])(?:t[eé]l|mob|cell|call|fax|dial|sms|text me|reach|contact)(?![a-z_])"
    r"|电话|電話|手机|手機|致电|携帯|전화|연락처|телефон|тел\."
)
# The less a form looks like a telephone number, the more it asks of what is around it.
_PHONE_FORMS = (
    # North America's is first, as its length is known: no number that follows is taken in.
    rf"(?:(?:\+|00)?1{_GAP}?)?(?:\(\d{{3}}\){_GAP}?|\d{{3}}{_GAP})\d{{3}}{_GAP}\d{{4}}(?![-.]\d)",
    # With a country code.
    rf"{_COUNTRY_CODE}(?:{_GAP}?{_AREA_CODE})?{_DIGIT}{{5,12}}(?:/\d{_DIGIT}{{3,7}})?",
    # With an area code in brackets. Russia dials 8 before it.
    rf"(?:[08] ?)?{_AREA_CODE}[ /]?{_DIGIT}{{5,10}}",
    # With the trunk prefix 0.
    rf"[0０]\d{{1,4}}{_FIRST_GAP}\d{_DIGIT}{{4,9}}",
    # After a word such as "phone".
    rf"(?=\d{_DIGIT}{{4}}){_PHONE_CUE}\d{_DIGIT}{{4,13}}",
    # In groups, with no other number on either side.
    rf"(?<!\d )(?=\d{{1,5}}{_GAP})\d{_DIGIT}{{6,11}}(?!{_GAP}?\d)",
    # Six digits, as in Greenland and New Caledonia, unless they may be a date or round numbers.
    rf"(?<!\d )(?!\d[05] \d[05] )[1-9]\d(?: \d\d \d\d| (?!1[5-9]|20)\d{{4}})(?!{_GAP}?\d)",
    # Bare, as in North America and India, or a Chinese mobile. A Unix time is neither.
    r"[2-9]\d{9}|1[3-9]\d{9}",
)
_EXTENSION = r"(?: ?(?:x|ext\.? ?)\d{1,6})?"
_LOOK_ALIKE = re.compile(
    r"""
      \+?\d+\.\d+ | (?:0|[1-9]\d*)\.\d+[ -].*         # decimals
    | (?:[12]?\d?\d\.){3}[12]?\d?\d                 # an IP address
    | (?:(?:1[5-9]|20)\d\d\W?\b){2,}                # years
    | \((?:19|20)\d\d\).*                           # a citation's year and pages
    | [1-9]\d*0[-–][1-9]\d*[05]0 | \d+00[-–]\d+99   # a range of round numbers
    | \d+\W(?:1024|2048|4096|8192|16384|32768|65535) # or of sizes
    | \+?[1-9]\d{0,2}(?:\W\d{3})*\W000              # a round amount
    | [1-9](?:\W\d{3}){2} | [1-9]\d?(?:\W\d{3}){3}  # millions and billions
    | \d{3}\W\d\d\W\d{4}                            # a social security number
    | [1-9]\d{4}-\d{4}                              # a ZIP code
    | (?:\d+\W)*(?:\d\W){2}.*                       # a list of digits, or a version
    | \d-\d+-\d+-\d                                 # an ISBN
    | [01\W]+                                       # bits
    | 214748364[78] | 429496729[56]                 # the limits of 32 bits
    """,
    re.VERBOSE,
)


def _phone(text: str) -> Iterator[tuple[int, int]]:
    if not _LOOK_ALIKE.fullmatch(text):
        yield 0, len(text)


PHONE = Detector(
    "PHONE",
    rf"(?=[(+]{{0,2}}\d){START}(?<!\d[.:]|[A-Za-z\d][-_]|[$€£¥])(?!{_DATE}|{_AMID_ACCOUNT})"
    rf"(?:{'|'.join(_PHONE_FORMS)}){_EXTENSION}{END}(?![-.:]\d|-X)",
    _phone,
    around_numbers,
    reads_keys=True,
)
"""A telephone number of any country, in its national or international form, with any extension."""
