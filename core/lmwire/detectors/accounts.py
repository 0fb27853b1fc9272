"""Payment cards, bank accounts and social security numbers."""

import re
from collections.abc import Iterator, Sequence

from lmwire.detectors.edges import END, HYPHENS, SPACES, START, after_cue, digits_of
from lmwire.detectors.sieves import around_ibans, around_numbers
from lmwire.guards.patterns.detector import Detector

_GROUP = re.compile(r"\d+")
_MOST_GROUPS = 5
# The issuers' first digits, by the length of the number. Luhn's formula alone passes one number in
# ten, such as a time in milliseconds. The commonest length is first, so that a card's three-digit
# security code is not taken for the end of a longer number.
_MAESTRO = "5[06-8]|6|0604"
_ISSUERS = {
    16: re.compile("2[2-7]|[3-6]|8[126]|9[78]|0604"),
    15: re.compile(f"3[47]|1800|2131|1[0-3]|{_MAESTRO}"),
    14: re.compile(f"3[0689]|{_MAESTRO}"),
    19: re.compile(f"220|3[05689]|4|81|{_MAESTRO}"),
    18: re.compile(f"220|35|4|{_MAESTRO}"),
    17: re.compile(f"220|35|{_MAESTRO}"),
    13: re.compile(f"4|{_MAESTRO}"),
    12: re.compile(_MAESTRO),
}


def _passes_luhn(digits: str) -> bool:
    kept = map(int, digits[-1::-2])
    doubled = [sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2]]
    return (sum(kept) + sum(doubled)) % 10 == 0


def _groups_in_card(groups: Sequence[str]) -> int:
    """How many of these groups of digits, from the first, make a card's number. 0 if none do."""
    counts = {}
    number = ""
    for count, group in enumerate(groups, 1):
        number += group
        counts[len(number)] = count
        if not 4 <= len(group) <= 8:  # only a card's last group is of another size
            break
    for length, issuers in _ISSUERS.items():
        if length in counts and issuers.match(number) and _passes_luhn(number[:length]):
            return counts[length]
    return 0


def _cards(run: str) -> list[tuple[int, int]]:
    """A run of digits may have a year before a card, and an expiry date after it."""
    places = list(_GROUP.finditer(run))
    groups = [digits_of(place[0]) for place in places]
    cards: list[tuple[int, int]] = []
    for first, place in enumerate(places):
        count = _groups_in_card(groups[first : first + _MOST_GROUPS])
        if not count:
            continue
        start, end = place.start(), places[first + count - 1].end()
        if cards and start < cards[-1][1]:  # either may be the true one, so hide both
            start, earlier_end = cards.pop()
            end = max(end, earlier_end)
        cards.append((start, end))
    return cards


CARD = Detector(
    "CARD",
    rf"{START}(?<!\d\.)\d{{4}}(?:[{SPACES}{HYPHENS}.]?\d){{8,}}{END}",
    _cards,
    around_numbers,
)
"""A payment card's number, whole or in groups, with an issuer's prefix and a right check digit."""

# The countries of SWIFT's IBAN registry, by the length of their IBANs.
_IBAN_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_LENGTHS = {
    country: length for length, names in _IBAN_COUNTRIES.items() for country in names.split()
}
_IBAN_OPENING = re.compile(r"(?<![A-Z0-9])[A-Z]{2}[0-9]{2}")
_IBAN_GROUP = re.compile(r"[A-Z0-9]+")
_LONGEST_IBAN = 48  # with its spaces


def _passes_mod_97(iban: str) -> bool:
    number = "".join([str(int(character, 36)) for character in iban[4:] + iban[:4]])
    return int(number) % 97 == 1


def _iban_end(run: str, start: int) -> int | None:
    """Where the IBAN that begins there ends, if one does."""
    length = _IBAN_LENGTHS.get(run[start : start + 2])
    iban = ""
    for group in _IBAN_GROUP.finditer(run, start, start + _LONGEST_IBAN):
        iban += group[0]
        if len(iban) == length and _passes_mod_97(iban):
            return group.end()
    return None


def _ibans(run: str) -> Iterator[tuple[int, int]]:
    """A run may go on past an IBAN, into a word such as BIC or into another IBAN."""
    run = run.upper()
    at = 0
    while opening := _IBAN_OPENING.search(run, at):
        end = _iban_end(run, opening.start())
        if end:
            yield opening.start(), end
        at = end or opening.end()


_IN_CAPITALS = rf"(?<=[A-Z]...)(?:[{SPACES}-]?[A-Z0-9]){{11,}}+"
# Only in groups of four, or the rest of a sentence would be held.
_IN_SMALL_LETTERS = r"(?<=[a-z]...)(?: ?[a-z0-9]{4}){2,}+(?: ?[a-z0-9]{1,3})?"

IBAN = Detector(
    "IBAN",
    # `regex` skips to one range twice as fast as to two, so the lookbehinds narrow `[A-z]`.
    rf"[A-z][A-z][0-9][0-9](?<={START}....)(?:{_IN_CAPITALS}|{_IN_SMALL_LETTERS})",
    _ibans,
    around_ibans,
)
"""An international bank account number, with its country's length and the right check digits."""

# No number has been issued with these parts.
_AREA = r"(?!000|666)[0-8][0-9][0-9]"
_SERIES = r"(?!00)[0-9][0-9]"
_SERIAL = r"(?!0000)[0-9]{4}"
_SSN_CUE = after_cue(r"ssn|ss ?#|social.?sec|tax.?id|社会安全|社保")
_SSN_FORMS = (
    rf"(?<!\d-){_AREA}[{HYPHENS}]{_SERIES}[{HYPHENS}]{_SERIAL}(?!-\d)",
    rf"(?<!\d[ .]){_AREA}[{SPACES}.]{_SERIES}[{SPACES}.]{_SERIAL}(?![ .]\d)",
    rf"{_SSN_CUE}{_AREA}[ -]?{_SERIES}[ -]?{_SERIAL}",
)

US_SSN = Detector(
    "US_SSN",
    rf"(?=\d\d\d){START}(?:{'|'.join(_SSN_FORMS)}){END}",
    sieve=around_numbers,
    reads_keys=True,
)
"""A US social security number in its three groups, or as nine digits after a word such as SSN."""
