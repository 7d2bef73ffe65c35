"""Encodes records as column values."""

from functools import lru_cache
from hashlib import blake2b

import lz4.block
from msgspec import msgpack

from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.model.folding import folded
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.links import TagLink

# A message with up to this many steps keeps them in its own row. A longer one keeps its digest there.
MAX_INLINE_STEPS = 64
_SPELLINGS = 1 << 24

# Bytes that most encoded steps contain: MessagePack's nil and false, and the names of kinds and results.
# Stored bodies refer to it by position from its end, so never change it except by adding to its start.
_DICTIONARY = (
    b"\xa7success\xa7outcome\xa6delete\xa7receive\xa7default"
    b"\xa2ok\xc0\xc0\xc0\xc0\xc0\x90\xc0\xc0\xc0\xc2\xc0\xc2"
    + b"\xc0"
    * 11
    + b"\x03\xc0\xc0\xc0\xc0\xc0\xc2\xc0\xc0"
    b"\xdc\x00\x32\xa4send"
)

encode = msgpack.Encoder().encode
decode_step = msgpack.Decoder(Step).decode
_steps = msgpack.Decoder(list[Step]).decode
_digest = msgpack.Decoder(Digest).decode


def pack(value: list[Step] | Digest) -> bytes:
    """Encodes and compresses. A message's steps repeat the same names and handles, which LZ4 removes."""
    packed: bytes = lz4.block.compress(encode(value), dict=_DICTIONARY)
    return packed


def unpack_steps(body: bytes) -> list[Step]:
    return _steps(lz4.block.decompress(body, dict=_DICTIONARY))


def unpack_digest(step_count: int, body: bytes) -> Digest:
    """Returns the digest of a message, given its row's `step_count` and `body`."""
    return (
        digest_of(unpack_steps(body))
        if step_count <= MAX_INLINE_STEPS
        else _digest(lz4.block.decompress(body, dict=_DICTIONARY))
    )


def id_of(value: object) -> int:
    """Returns a 64-bit hash of a value, so that servers agree on its ID without asking each other."""
    return _tag_link_id(value.value) if type(value) is TagLink else _hash(value)


@lru_cache(maxsize=4096)
def _tag_link_id(value: str) -> int:
    """It is cached, because each later span of a message moves its tags' links."""
    return spelling_ids(value).start | _hash(value) % _SPELLINGS


def spelling_ids(value: str) -> range:
    """Returns the link IDs of every tag value whose `folded` form is the same as this one's.

    The high bits of such an ID come from the folded value, and the low bits from its exact spelling.
    So one index row serves both an exact look-up and a loose one.
    """
    first = _hash(("tag", folded(value))) // _SPELLINGS * _SPELLINGS
    return range(first, first + _SPELLINGS)


def _hash(value: object) -> int:
    return int.from_bytes(blake2b(encode(value), digest_size=8).digest(), signed=True)
