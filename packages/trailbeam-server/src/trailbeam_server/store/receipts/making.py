"""Makes the receipts of healthy messages that are about to be erased."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, func, select

from trailbeam_server.timeline.model.hashed_tags import is_hashed
from trailbeam_server.timeline.model.receipt import Receipt
from trailbeam_server.timeline.model.step import Step
from trailbeam_server.timeline.rules.digest import Digest
from trailbeam_server.timeline.rules.links import children_link
from trailbeam_server.timeline.rules.work import recorded_work

from ..database import KEYS, rows_for
from ..packing import id_of
from ..schema import links

_COUNTS = (
    select(links.c.link_id, func.count())
    .where(links.c.team == bindparam("team"), links.c.link_id.in_(KEYS))
    .group_by(links.c.link_id)
)


def receipts_of(
    connection: Connection, team: str, healthy: Sequence[tuple[str, Digest, list[Step]]]
) -> dict[str, Receipt]:
    """Returns a receipt for each message, given its ID, digest and steps."""
    by_link = {id_of(children_link(id_)): id_ for id_, _, _ in healthy}
    counts = rows_for(connection, _COUNTS, sorted(by_link), team=team)
    children = {by_link[link_id]: number for link_id, number in counts}
    return {id_: _receipt(id_, digest, steps, children.get(id_, 0)) for id_, digest, steps in healthy}


def _receipt(message_id: str, digest: Digest, steps: list[Step], children: int) -> Receipt:
    receive = digest.by_queue[digest.current_queue].last.receive
    parent = digest.sends[0].parent_message_id if digest.sends else None
    # The digest keeps only 100 tags, and `forget` must find the receipt by any.
    tags = {(tag, step.key_id) for step in steps for tag in step.tags} if digest.tags else set()
    return Receipt(
        message_id,
        digest.queue(digest.source_queue),
        digest.first_seen,
        receive.time,
        digest.last_seen,
        bool(digest.sends),
        receive.via_lambda,
        recorded_work(digest).result == "done",
        children,
        parent,
        "sent_while_handling" if parent else None,
        tuple(sorted({tag for tag, _ in tags})),
        min((key_id for (_, value), key_id in tags if key_id and is_hashed(value)), default=None),
    )
