"""Reduces a tag's value to what a loose search compares.

The store's index depends on the result, so changing it needs a rebuild. Unicode 3.2 is used because Python
keeps that version for good, while its current one changes with each release.
"""

import re
import string
from unicodedata import ucd_3_2_0 as unicode

# Control codes, soft hyphens, zero-width characters, direction marks, fillers and variation selectors.
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u115f\u1160\u180b-\u180e\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u2800\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e01ef]"
)
_DASHES = re.compile("[\u2010-\u2015\u2212]")
QUOTES = "\"'`\u2018\u2019\u201a\u201b\u201c\u201d\u201e\u201f\u2039\u203a\xab\xbb\u300c\u300d\u300e\u300f"
PUNCTUATION = f"{string.punctuation}{QUOTES} \xa1\xb7\xbf\u060c\u2022\u2032\u3001\u3002\u3010\u3011"


def plain(text: str) -> str:
    """Returns the text without invisible characters, and with plain letters, spaces and hyphens."""
    # Normalizing would turn the acute accent, which some keyboards give for a quote, into a combining mark.
    text = unicode.normalize("NFKC", _INVISIBLE.sub("", text).replace("\xb4", "'"))
    return " ".join(_DASHES.sub("-", text).split())


def folded(value: str) -> str:
    """Returns the value as `plain` does, in lower case and without punctuation at its ends."""
    if value.isascii() and value.isprintable() and "  " not in value:
        value = value.lower()
    else:
        value = "".join(char if unicode.category(char) == "Cn" else char.casefold() for char in plain(value))
    return value.strip(PUNCTUATION) or value
