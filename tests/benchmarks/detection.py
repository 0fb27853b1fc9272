"""python -m tests.benchmarks.detection: what the detectors find, beside Presidio's recognisers.

The values come from other projects, and are made when this runs. docs/detectors.md has the method.
"""

import argparse
import json
import random
import re
import warnings
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from runpy import run_path

from lmwire import Redact, detectors
from tests.support import RECORDINGS, exchanges, run_case

KINDS = ("EMAIL", "PHONE", "CARD", "IBAN", "US_SSN", "SECRET")
# None has a word such as "phone", so that only the value's own form gives it away.
SETTINGS = (
    "It is {}.",
    "We have {}, and no other.",
    "请记下{}谢谢。",
    "| **{}** | yes |",
    '{{"value": "{}", "n": 1}}',
    'print("one\\n{}\\n")',
    "({})",
)
CUED = ("My phone number is {}.", "Tel: {}", '{{"mobile": "{}"}}', "我的电话是{}。")


@cache
def _compiled(kind):
    return Redact(getattr(detectors, kind)).compiled


def ours(kind, text):
    pattern = _compiled(kind)
    return [v.span() for found in pattern.whole.finditer(text) for v in pattern.values_in(found)]


@cache
def _recognisers():
    import tldextract
    from presidio_analyzer import predefined_recognizers as stock

    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # or it fetches its list
    return {
        "EMAIL": stock.EmailRecognizer(),
        "PHONE": stock.PhoneRecognizer(),
        "CARD": stock.CreditCardRecognizer(),
        "IBAN": stock.IbanRecognizer(),
        "US_SSN": stock.UsSsnRecognizer(),
    }


def presidio(kind, text):
    """It has no recogniser of secrets."""
    if (recogniser := _recognisers().get(kind)) is None:
        return []
    results = recogniser.analyze(text, recogniser.supported_entities)
    return [(result.start, result.end) for result in results]


def faked(method, each, seed, locales=None):
    from faker import Faker
    from faker.config import AVAILABLE_LOCALES

    values = []
    for locale in locales or AVAILABLE_LOCALES:
        fake = Faker(locale)
        fake.seed_instance(f"{seed}{locale}")
        with suppress(AttributeError):
            values += [getattr(fake, method)().strip() for _ in range(each)]
    return values


def example_phones(style):
    import phonenumbers as library

    kinds = library.PhoneNumberType.FIXED_LINE, library.PhoneNumberType.MOBILE
    regions = sorted(library.SUPPORTED_REGIONS)
    numbers = [library.example_number_for_type(each, kind) for each in regions for kind in kinds]
    style = getattr(library.PhoneNumberFormat, style)
    return [library.format_number(number, style) for number in numbers if number]


def grouped(value, gap):
    return gap.join(re.findall(".{1,4}", value))


def generated(patterns, each, seed):
    """Strings that match another scanner's rules."""
    from rstr.xeger import Xeger

    maker = Xeger(random.Random(seed))
    for pattern in patterns:
        for _ in range(each):
            if found := pattern.search(maker.xeger(pattern)):
                group = found[1] if pattern.groups else None  # the secret, or only a part of it
                yield group if group and len(group) > 15 else found[0].strip()


def rules_in(package, folder, names="*"):
    """The patterns of detect-secrets' plugins in a package, which is itself not imported."""
    home = Path(find_spec(package).origin).parent / folder
    for file in sorted(home.glob(f"{names}.py")):
        for plugin in run_path(str(file), run_name=f"{package}.plugins.x").values():
            if isinstance(plugin, type) and plugin.__name__ != "RegexBasedDetector":
                with suppress(AttributeError, TypeError):
                    yield from plugin().denylist


def private_keys():
    from cryptography.hazmat.primitives import serialization as forms
    from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

    keys = [rsa.generate_private_key(65537, 2048), ec.generate_private_key(ec.SECP256R1())]
    keys += [ed25519.Ed25519PrivateKey.generate()]
    locks = forms.NoEncryption(), forms.BestAvailableEncryption(b"lock")
    for key in keys:
        for form in ("PKCS8", "TraditionalOpenSSL", "OpenSSH"):
            for lock in locks:
                with suppress(Exception):  # not every key has every form
                    pem = key.private_bytes(
                        forms.Encoding.PEM, getattr(forms.PrivateFormat, form), lock
                    )
                    yield pem.decode().strip()
                    yield json.dumps(pem.decode().strip())[1:-1]


def sets(seed):
    """Each set's kind, name, values and settings."""
    from faker.config import AVAILABLE_LOCALES
    from stdnum import iban

    yield (
        "EMAIL",
        "Faker, all locales",
        faked("free_email", 4, seed) + faked("company_email", 4, seed),
        SETTINGS,
    )
    for style in ("E164", "INTERNATIONAL", "NATIONAL"):
        yield "PHONE", f"phonenumbers, {style.lower()}", example_phones(style), SETTINGS
    yield "PHONE", "the same, after a cue", example_phones("NATIONAL"), CUED
    yield "PHONE", "Faker, US", faked("phone_number", 500, seed, ["en_US"]), SETTINGS
    phones = faked("phone_number", 10, seed)
    yield "PHONE", "Faker, all locales", phones, SETTINGS
    yield "PHONE", "the same, after a cue", phones, CUED
    cards = faked("credit_card_number", 200, seed, ["en_US", "ru_RU", "zh_CN", "pt_PT"])
    cards = [grouped(card, gap) for card, gap in zip(cards, cycle(["", " ", "-"]))]
    yield "CARD", "Faker", cards, (*SETTINGS, "{} 12/29", "{} 09/2031 737")
    ibans = [
        each for each in faked("iban", 8, seed, AVAILABLE_LOCALES) if iban.is_valid(each, False)
    ]
    ibans = [grouped(each, gap) for each, gap in zip(ibans, cycle(["", " "]))]
    yield "IBAN", "Faker, all locales", ibans, (*SETTINGS, "IBAN {} BIC COBADEFF")
    yield "US_SSN", "Faker", faked("ssn", 500, seed, ["en_US"]), SETTINGS
    yield "SECRET", "private keys", list(private_keys()), SETTINGS
    passwords = [re.sub("[/@]", "", each) for each in faked("password", 200, seed, ["en_US"])]
    places = ("postgres://app:{}@db:5432/x", 'password = "{}"', '{{"password": "{}"}}')
    yield "SECRET", "Faker's passwords, in URLs and settings", passwords, places
    for name, rules in secret_rules():
        values = list(generated(rules, 4, seed))
        yield "SECRET", f"{name}, alone", values, SETTINGS
        yield "SECRET", f"{name}, in a setting", values, ("API_KEY={}", 'token: "{}"')


def secret_rules():
    names = "aws github_token gitlab_token openai pypi_token sendgrid square_oauth stripe"
    names += " telegram_token discord mailchimp"
    plugins = [rules_in("detect_secrets", "plugins", name) for name in names.split()]
    yield "detect-secrets' formats", [rule for rules in plugins for rule in rules if has_form(rule)]
    rules = rules_in("llm_guard", "input_scanners/secrets_plugins")
    yield "LLM Guard's formats", list(filter(has_form, rules))


def has_form(rule):
    """Other rules are for any string that follows a vendor's name."""
    return not re.search(r"\{0,20\}|\.\{0,", rule.pattern)


def misses(find, kind, values, settings):
    """The texts in which it does not find exactly the value."""
    for value, setting in zip(values, cycle(settings)):
        start = setting.format("\0").index("\0")
        text = setting.format(value)
        if (start, start + len(value)) not in find(kind, text):
            yield text


def strings_in(data):
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from strings_in(item)


def real_texts():
    """The text, thinking and arguments of each recorded answer, and each request's strings."""
    answers, requests = [], []
    for case in [*RECORDINGS, *exchanges()]:
        if response := run_case(case)[0].response:
            calls = [call.input for call in response.tool_calls]
            answers.append([response.text, response.thinking, *strings_in(calls)])
        request = case.get("request")
        if name := case.get("request_file"):
            request = json.loads((case["path"].parents[1] / name).read_bytes())
        if request:  # without media and signatures, which guards do not search
            requests.append([s for s in strings_in(request) if " " in s or len(s) < 200])
    return {"answers": answers, "requests": requests}


def touched(find, kinds, documents):
    found = cache(lambda text: any(find(kind, text) for kind in kinds))
    return sum(any(map(found, texts)) for texts in documents)


def main():
    warnings.simplefilter("ignore")  # Faker's, about some locales
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    print("| Detector | Values | Count | lmwire | Presidio |\n|---|---|--:|--:|--:|")
    for kind, name, values, settings in sets(seed):
        lost = [len(list(misses(find, kind, values, settings))) for find in (ours, presidio)]
        shares = [f"{1 - each / len(values):.1%}" for each in lost]
        if kind not in _recognisers():
            shares[1] = ""
        print(f"| `{kind}` | {name} | {len(values):,} | {' | '.join(shares)} |", flush=True)
    print(f"\n| Touched | {' | '.join(KINDS)} | Any |\n|---|{'--:|' * 7}")
    for name, documents in real_texts().items():
        for who, find in (("lmwire", ours), ("Presidio", cache(presidio))):
            counts = [touched(find, [kind], documents) for kind in KINDS]
            total = touched(find, KINDS, documents)
            cells = " | ".join(map(str, counts))
            share = total / max(1, len(documents))
            print(f"| {len(documents):,} {name}, {who} | {cells} | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
