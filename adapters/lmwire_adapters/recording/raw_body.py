"""A response as `curl` saves it: the body, after any heads that `curl -i` adds."""

import re

from lmwire.kit.framing.choose import BOM
from lmwire_adapters.sources.protocol import Head

_HEAD = re.compile(rb"HTTP/[\d.]+ (\d{3})[^\n]*\n((?:[^\r\n][^\n]*\n)*)\r?\n")


def split_head(data: bytes) -> tuple[Head, bytes]:
    """The last head counts: `100 Continue`, a proxy's and a redirect's come before it."""
    head, data = Head(200, {}), data.removeprefix(BOM)
    while found := _HEAD.match(data):
        pairs = (line.decode("latin-1").partition(":") for line in found[2].splitlines())
        head = Head(int(found[1]), {name.lower(): value.strip() for name, _, value in pairs})
        data = data[found.end() :]
    return head, data
