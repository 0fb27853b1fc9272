"""Keys, tokens and passwords: known by their own form, or by the name that they are given."""

import re

from lmwire.detectors.edges import START
from lmwire.guards.patterns.detector import Detector

_ALNUM = "[A-Za-z0-9]"
_URL_SAFE = "[A-Za-z0-9_-]"
_BASE64 = "[A-Za-z0-9+/=]"

# Lengths are least lengths, since issuers lengthen their tokens without notice.
_TOKENS = {
    "OpenAI, Anthropic, OpenRouter, DeepSeek": rf"sk-{_URL_SAFE}{{20,}}",
    "Stripe": rf"[sr]k_(?:live|test|prod)_{_ALNUM}{{10,}}|whsec_{_BASE64}{{24,}}",
    "AWS": r"A(?:KIA|SIA|BIA|CCA)[A-Z0-9]{16,}",
    "Bedrock": rf"(?:ABSK|bedrock-api-key-){_BASE64}{{40,}}",
    "Google": rf"(?:AIza|GOCSPX-){_URL_SAFE}{{28,}}|ya29\.(?:c\.)?{_URL_SAFE}{{20,}}",
    "GitHub": rf"gh[pousr]_{_ALNUM}{{30,}}|github_pat_[A-Za-z0-9_]{{30,}}",
    "GitLab": rf"gl(?:pat|ptt|dt|rt|cbt|ft|ffct|imt|agent|oas|soat)-{_URL_SAFE}{{20,}}"
    r"(?:\.[0-9a-z]{2}\.?[0-9a-z]{7,})?",
    "Slack": rf"(?:xoxe\.)?(?:xox[abeoprs]|xapp)-{_URL_SAFE}{{10,}}",
    "Groq, xAI, Hugging Face, Perplexity, Replicate, npm": (
        rf"(?:gsk_|xai-|hf_|pplx-|r8_|npm_){_ALNUM}{{30,}}"
    ),
    "NVIDIA, PyPI, Vault": rf"(?:nvapi-|pypi-AgE|hv[sb]\.){_URL_SAFE}{{40,}}",
    "SendGrid": rf"SG\.{_URL_SAFE}{{16,}}\.{_URL_SAFE}{{16,}}",
    "Twilio, Shopify, DigitalOcean, Databricks": (
        r"(?:SK|shp(?:at|ca|pa|ss)_|do[opr]_v1_|dapi)[0-9a-fA-F]{32,}(?:-[0-9])?"
    ),
    "Square": rf"sq0(?:atp|csp)-{_URL_SAFE}{{22,}}",
    "age": r"AGE-SECRET-KEY-1[A-Z0-9]{58}",
    "Telegram": rf"\d{{8,10}}:AA{_URL_SAFE}{{33}}",
    "JSON Web Token": rf"eyJ{_URL_SAFE}{{10,}}=*(?:\.{_URL_SAFE}*=*\.?{_URL_SAFE}+=*)+",
}
_TOKEN = "|".join(_TOKENS.values())

# Between the lines of a key there may be headers, escapes, quotes or line numbers.
_KEY_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_KEY_GAP = r"(?:[^-]|-(?!----)){0,120}?"
_KEY_LINE = rf"(?>{_KEY_GAP}{_BASE64}{{32,}})"
_KEY_END = rf"{_KEY_GAP}-----END {_KEY_LABEL}"
_PRIVATE_KEY = rf"-----BEGIN {_KEY_LABEL}(?:{_KEY_LINE}++(?:{_KEY_END})?|{_KEY_END})"

# In each of these, the last group that matches is the value. What comes before only shows where.
_IS = r"""\\?["'`*\]]{0,2} ?(?:[:=]>?|:=|：)\*{0,2} {0,4}"""
_QUOTE = r"""\\?["'`]"""
_RANDOM = r"([A-Za-z0-9_+/~-][A-Za-z0-9_+/~.-]{14,}[A-Za-z0-9_+/~-]=*)"
_URL_PASSWORD = r"""://[^\s:/@"]{0,128}:([^\s/"]{1,256})@"""
_WEBHOOK = r"hooks\.slack\.com/(?:services|workflows|triggers)/([A-Za-z0-9/]{24,})"
_HEADER = rf"(?:Bearer|bearer|Basic) {_RANDOM}"
_NAMED_KEY = rf"(?:[Kk]ey|KEY|[Tt]oken|TOKEN|[Ss]ecret|SECRET){_IS}(?:{_QUOTE})?{_RANDOM}"
# Without quotes it needs a digit, and must not be a call, or `password = read(path)` would match.
_BARE_PASSWORD = (
    r"(?=[!-~]{0,32}[0-9])([A-Za-z0-9!#$%*+./=?@^_~-]{5,128}[A-Za-z0-9!#$%=@])(?![A-Za-z0-9_(\[])"
)
_NAMED_PASSWORD = (
    rf"(?:[Pp]ass(?:word|wd|phrase)|PASS(?:WORD|WD|PHRASE)?|[Pp]wd|密码){_IS}"
    rf"""(?:{_QUOTE}([^\s"'`\\]{{6,128}}){_QUOTE}|{_BARE_PASSWORD})"""
)

_WORDS = re.compile(r"(?:[A-Za-z]{1,14}\d{0,4}[-_./]+)+[A-Za-z]{0,14}\d{0,4}")
_PLAIN_WORDS = re.compile(r"sk(?:-[a-z]{1,12}){3,}")  # as in sk-learn-model-selection
_STAND_IN = re.compile(r"(?i)[$%<{\[/].*|(.)\1*|(?:your|my)?[-_]?pass(?:word)?(?:[-_]here)?")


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
    tokens = re.finditer(f"(?<!{_ALNUM})(?:{_TOKEN})", text)
    return [token.span() for token in tokens if not _PLAIN_WORDS.fullmatch(token[0])]


SECRET = Detector("SECRET", "|".join([f"{START}(?:{_TOKEN})", _PRIVATE_KEY, *_POINTERS]), _secrets)
"""An API key, a token, a private key, or a password in a URL or a setting."""
