"""The link IDs in a dead letter's row, which rule out a redriven copy without decoding the message."""

from typing import NamedTuple

from msgspec import msgpack

from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.links import body_link, tag_link
from trailbeam_server.timeline.rules.redrives import last_tried, tags_tried

from ..packing import encode, id_of


class CopyClues(NamedTuple):
    """A copy would have one of these links, with a time later than `after`."""

    after: int
    body_link_ids: tuple[int, ...]
    tag_link_ids: tuple[int, ...]


decode_clues = msgpack.Decoder(CopyClues).decode


def encode_clues(digest: Digest) -> bytes:
    bodies = tuple(id_of(body_link(each)) for each in digest.fingerprints)
    tags = tuple(id_of(tag_link(value)) for _, value in tags_tried(digest))
    return encode(CopyClues(last_tried(digest), bodies, tags))
