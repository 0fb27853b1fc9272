"""Keys, tokens and passwords: known by their own form, or by the name that they are given."""

import re
import string
from collections.abc import Iterator

from lmwire.detectors.edges import START
from lmwire.detectors.sieves import Stretches, as_ascii, kinds, line_around
from lmwire.guards.patterns.detector import Detector

_ALNUM = "[A-Za-z0-9]"
_URL_SAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/=]"

# A token is one of these and 20 or more characters, since issuers change lengths without notice.
_PREFIXES = {
    "models": "sk- gsk_ xai- hf_ api_org_ pplx- r8_ nvapi- csk- tvly- lsv2_ pcsk_",
    "clouds": "AIza GOCSPX- ya29.c. ya29. LTAI dop_v1_ doo_v1_ dor_v1_ fo1_ sbp_ sb_secret_ HRKU-",
    "GitHub": "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
    "GitLab": "glptt- gldt- glrt- glcbt- glft- glffct- glimt- glagent- gloas- glsoat- GR1348941",
    "packages": "npm_ pypi-AgE rubygems_ CLOJARS_ dckr_pat_ AKCp",
    "payments": "sq0atp- sq0csp- shpat_ shpca_ shppa_ shpss_ FLWSECK-",
    "operations": "hvs. hvb. dp.pt. dp.st. pul- pnu_ tskey-",
    "monitoring": "glsa_ eyJrIjoi sntrys_ sntryu_ NRAK-",
    "shipping and travel": "EZAK EZTK shippo_live_ shippo_test_ duffel_live_ duffel_test_",
    "offices": "lin_api_ ntn_ figd_ PMAK- xkeysib- ATATT3 p8e- fio-u- rdme_ tk-us-",
    "encryption": "AGE-SECRET-KEY-1",
}
_ANY_PREFIX = "|".join(" ".join(_PREFIXES.values()).replace(".", r"\.").split())
_TOKENS = {
    "PlanetScale": r"pscale_(?=[A-Za-z0-9_=-]{8})[A-Za-z0-9_=.-]{30,}[A-Za-z0-9_=-]",
    "by prefix": rf"(?:{_ANY_PREFIX})[A-Za-z0-9_=-]{{20,}}",
    "Flutterwave": rf"FLW(?:SEC|PUB)K_TEST-{_URL_SAFE}{{12,}}",
    "Terraform Cloud": rf"{_ALNUM}{{14}}\.atlasv1\.[A-Za-z0-9_=-]{{60,}}",
    "Authress": rf"(?:sc|ext|scauth|authress)_{_ALNUM}{{5,30}}\.{_ALNUM}{{4,6}}\.acc[_-]"
    r"[a-z0-9-]{10,32}\.[A-Za-z0-9+/_=-]{30,}",
    "AWS": r"A(?:KIA|SIA|BIA|CCA|3T[A-Z0-9])[A-Z0-9]{16,}",
    "Bedrock, Grafana": rf"(?:ABSK|bedrock-api-key-|glc_){_BASE64}{{32,}}",
    "Dynatrace": rf"dt0c01\.{_ALNUM}{{24}}\.{_ALNUM}{{64}}",
    "Stripe": rf"[sr]k_(?:live|test|prod)_{_ALNUM}{{10,}}|(?:whsec|sk)_{_BASE64}{{24,}}",
    "GitLab": rf"glpat-{_URL_SAFE}{{20,}}(?:\.[0-9a-z]{{2}}\.?[0-9a-z]{{7,}})?",
    "Slack": rf"(?:xoxe\.)?(?:xox[abeoprs]|xapp)-{_URL_SAFE}{{10,}}",
    "SendGrid": r"SG\.(?=[A-Za-z0-9_=-]{15})[A-Za-z0-9_=.-]{32,}[A-Za-z0-9_=-]",
    "Twilio, Databricks, Mailgun": r"(?:SK|dapi|key-)[0-9a-hA-F]{32,}(?:-[0-9])?",
    "Mailchimp": r"[0-9a-z]{32}-us[0-9]{1,2}",
    "Telegram": rf"[0-9]{{5,16}}:{_URL_SAFE}{{35}}(?!{_URL_SAFE})",
    "Discord": rf"[MNO]{_URL_SAFE}{{23,27}}\.{_URL_SAFE}{{6}}\.{_URL_SAFE}{{27,}}",
    "a JSON Web Token in base64": rf"ZXlK{_BASE64}{{60,}}",
    "JSON Web Token": rf"eyJ{_URL_SAFE}{{12,}}=*(?:\.\.?{_URL_SAFE}+=*){{1,4}}",
}
_LONG_WORD = r"(?=[+-z]{15})"  # it turns most places away before dozens of alternatives are tried
_TOKEN = "|".join(_TOKENS.values())
_ANY_TOKEN = re.compile(f"(?<!{_ALNUM}){_LONG_WORD}(?:{_TOKEN})")

# Between the lines of a key there may be headers, escapes, quotes or line numbers.
_KEY_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_GAP = r"(?:[^-]|-(?!----)){0,120}?"
_KEY_LINE = rf"(?>{_KEY_GAP}{_BASE64}{{32,}})"
_KEY_END = rf"{_KEY_GAP}-----END {_KEY_LABEL}"
_PRIVATE_KEY = rf"-----BEGIN {_KEY_LABEL}(?:{_KEY_LINE}++(?:{_KEY_END})?|{_KEY_END})"

# In each of these, the last group that matches is the value. What comes before only shows where.
_IS = r"""\\?["'`*\]]{0,2} ?(?:[:=]>?|:=|：)\*{0,2} {0,4}"""
_QUOTE = r"""\\?["'`]"""
_RANDOM = r"((?:[0-9]+:)?[A-Za-z0-9_+/~-][A-Za-z0-9_+/~.=-]{14,}[A-Za-z0-9_+/~-]=*)"
_URL_PASSWORD = r"""://[^\s:/@"]{0,128}:([^\s/"]{1,256})@"""
_WEBHOOK = r"hook(?:s\.slack\.com/[a-z]{8,9}|\.office\.com/webhookb2)/([A-Za-z0-9/@-]{24,})"
_HEADER = rf"(?:Bearer|bearer|Basic) {_RANDOM}"
_NAMED_KEY = rf"(?:[Kk]ey|KEY|[Tt]oken|TOKEN|[Ss]ecret|SECRET){_IS}(?:{_QUOTE})?{_RANDOM}"
# Without quotes it needs a digit, and must not be a call, or `password = read(path)` would match.
_BARE_PASSWORD = (
    r"(?=[!-~]{0,32}[0-9])([A-Za-z0-9!#$%*+./=?@^_~-]{5,128}[A-Za-z0-9!#$%=@])(?![A-Za-z0-9_(\[])"
)
_PASSPHRASE = r"[a-z0-9]{2,20}(?: [a-z0-9]{2,20}){1,7}"  # a capital shows a label or a message
_NAMED_PASSWORD = (
    rf"(?:[Pp]ass(?:word|wd|phrase)|PASS(?:WORD|WD|PHRASE)?|[Pp]wd|密码){_IS}"
    rf"""(?:{_QUOTE}([^\s"'`\\]{{6,128}}|{_PASSPHRASE}){_QUOTE}|{_BARE_PASSWORD})"""
)

_WORDS = re.compile(r"(?:[A-Za-z]{1,14}\d{0,4}[-_./]+)+[A-Za-z]{0,14}\d{0,4}")
_PLAIN_WORDS = re.compile(r"(?:[a-z]{1,14}[-_.]){3,}[a-z]{1,14}")  # npm_config_user_agent
_STAND_IN = re.compile(
    r"""
      \$[A-Z_][A-Z0-9_]* | \$[a-z_]+ | \$?\{.*\} | \$\(.*\) | %\w+% | %(?:\(\w+\))?s  # a variable
    | <.*> | \[.*\] | (.)\1* | (?i:(?:your|my)?[-_]?pass(?:word)?(?:[-_]here)?)     # a blank
    """,
    re.VERBOSE,
)


def _is_random(value: str) -> bool:
    """Whether it is unlike a name in code or a stand-in such as YOUR_API_KEY."""
    if _WORDS.fullmatch(value) and len(re.findall("[a-z][A-Z]", value)) < 4:
        return False
    capitals = sum(map(str.isupper, value))
    return any(map(str.isdigit, value)) or len(value) / 4 < capitals < len(value)


def _is_filled_in(value: str) -> bool:
    return not _STAND_IN.fullmatch(value)


_POINTERS = {
    _URL_PASSWORD: _is_filled_in,
    _NAMED_PASSWORD: _is_filled_in,
    _WEBHOOK: _is_random,
    _HEADER: _is_random,
    _NAMED_KEY: _is_random,
}


def _secrets(text: str) -> list[tuple[int, int]]:
    if text.startswith("-----"):
        return [(0, len(text))]
    for pattern, is_secret in _POINTERS.items():
        found = re.fullmatch(pattern, text)
        if found and found.lastindex and is_secret(found[found.lastindex]):
            return [found.span(found.lastindex)]
    # The match is a token, or else its value was declined and may still have a token in it.
    tokens = _ANY_TOKEN.finditer(text)
    return [token.span() for token in tokens if not _PLAIN_WORDS.fullmatch(token[0])]


# For the sieve. Each token and each webhook has 15 characters in a row that are of the kind `w`.
_WORD_KINDS = kinds(w=string.ascii_letters + string.digits + "_+/=-@", p=".:")
_LONG_RUN = b"w" * 15
_LONGEST_TRIED = 200  # a longer word is left to the detector, whose search has a limit
_WHOLE_KEY = re.compile(r"-----BEGIN .*?(?:-----END |\Z)", re.DOTALL)
# A word that each pointer has, in small ASCII letters, and roughly what follows it.
_ROUGH_IS = rb"""[\\"'`*\] ]{0,4}[:=?]"""
_ROUGH_VALUE = rb".{0,10}?[\w+/~.:=-]{16}"
_CLUES = {
    **dict.fromkeys([b"key", b"token", b"secret"], _ROUGH_IS + _ROUGH_VALUE),
    **dict.fromkeys([b"bearer ", b"basic "], _ROUGH_VALUE),
    b"pass": rb"(?:word|wd|phrase)?" + _ROUGH_IS,
    b"pwd": _ROUGH_IS,
    b"://": rb"[^\s/:]{0,128}:",
}


def _possible_tokens(text: str, word_kinds: bytes) -> Iterator[int]:
    """Where each long word that may have a token begins. Code repeats its long words."""
    places: dict[str, list[int]] = {}
    end = 0
    while (at := word_kinds.find(_LONG_RUN, end)) >= 0:
        start, end = word_kinds.rfind(b" ", 0, at) + 1, word_kinds.find(b" ", at)
        if text[start - 1 : start] in ("\\", "%"):  # a token may follow the escape's letters
            yield start
        places.setdefault(text[start:end], []).append(start)
    for word, starts in places.items():
        if len(word) > _LONGEST_TRIED or ".com/" in word or _ANY_TOKEN.search(word):
            yield from starts


def _around_secrets(text: str) -> Stretches:
    """The lines that may have one. See `sieves.py`."""
    data = as_ascii(text)
    small = data.lower()
    clues = [found.start() for found in re.finditer("密码", text)]
    for word, following in _CLUES.items():
        clues += [found.start() for found in re.finditer(re.escape(word) + following, small)]
    clues += _possible_tokens(text, data.translate(_WORD_KINDS) + b" ")
    searched_to = -1
    for at in sorted(clues):
        if at > searched_to:
            start, searched_to = line_around(text, at, at)
            yield start, searched_to
    for key in _WHOLE_KEY.finditer(text):
        yield line_around(text, *key.span())


_POINTER_OPENING = r"(?=[-:BKPSTbhkpst密])"  # for speed, as `_LONG_WORD` is
_OTHERS = "|".join([_PRIVATE_KEY, *_POINTERS])

SECRET = Detector(
    "SECRET",
    f"{_LONG_WORD}{START}(?:{_TOKEN})|{_POINTER_OPENING}(?:{_OTHERS})",
    _secrets,
    _around_secrets,
    reads_keys=True,
)
"""An API key, a token, a private key, or a password in a URL or a setting."""
