"""Stores what `trailbeam sync` has read, in each queue's facts."""

from sqlalchemy import select

from trailbeam_server.timeline.model.aws_readings import Listing, SyncReport, note_reading
from trailbeam_server.timeline.model.queue_facts import QueueFacts
from trailbeam_server.timeline.model.step import Queue
from trailbeam_server.timeline.model.times import DAY
from trailbeam_server.timeline.rules.emptied import dead_letters_emptied_before

from .database import Transaction, locking, rows_for
from .messages.counters import Counters, decode_queue
from .packing import encode, id_of
from .schema import queues

# A deleted queue's row is kept this long, so that a late reading cannot bring the queue back.
DELETED_KEPT = DAY

_QUEUES = locking(queues.c.queue_id, queues.c.body)


def store_report(tx: Transaction, team: str, report: SyncReport, now: int) -> None:
    # This creates the team, and takes the lock that every writer of its queues takes first.
    revision = Counters(team).write(tx)
    lacking = _lacking(tx, team, report.listing) if report.listing else set()
    ids = {queue: id_of(queue) for queue in lacking | {reading.queue for reading in report.readings}}
    found = rows_for(tx.connection, _QUEUES, sorted(ids.values()), team=team)
    stored = dict(decode_queue(row.body) for row in found)
    facts = {queue: stored.get(queue) or QueueFacts() for queue in ids}
    _keep_emptied_dead_letters(tx, team, facts)
    for reading in report.readings:
        note_reading(facts[reading.queue], reading, report.interval_s, now)
    erased = set()
    just_deleted = {queue for queue in lacking if not facts[queue].deleted_at}
    recorded_dlqs = _dead_letter_queues_of_recorded_queues(tx, team) if just_deleted else set()
    for queue in lacking:
        if report.listing and (aws := facts[queue].aws):
            aws.had_recorded_source |= queue in recorded_dlqs
            aws.note_deleted(min(report.listing.time, now))
            if facts[queue].is_removed and (aws.deleted_at or now) < now - DELETED_KEPT:
                erased.add(queue)
    rows = {queue: (team, ids[queue], encode((queue, facts[queue])), revision) for queue in ids}
    if erased:
        Counters(team).write(tx, new_epoch=True)
        tx.delete(queues, sorted((team, ids[queue]) for queue in erased))
    tx.upsert(queues, [rows[queue] for queue in stored if queue not in erased])
    tx.insert(queues, sorted(rows[queue] for queue in ids.keys() - stored.keys()))


def _keep_emptied_dead_letters(tx: Transaction, team: str, sources: dict[Queue, QueueFacts]) -> None:
    """Keeps what each source's checkpoints show about its dead letters, before new ones replace them."""
    dlqs = {
        queue: queue._replace(name=name)
        for queue, facts in sources.items()
        if (name := facts.settings.dead_letter_queue)
    }
    others = sorted(id_of(dlq) for dlq in set(dlqs.values()) - sources.keys())
    known = sources | dict(
        decode_queue(row.body) for row in rows_for(tx.connection, _QUEUES, others, team=team)
    )
    for queue, dlq in dlqs.items():
        if (aws := sources[queue].aws) and dlq in known:
            found = dead_letters_emptied_before(sources[queue], known[dlq], queue.name.endswith(".fifo"))
            aws.departures.dead_letters_emptied_before = found


def _dead_letter_queues_of_recorded_queues(tx: Transaction, team: str) -> set[Queue]:
    """Returns the queues that may hold recorded messages, even if nothing is recorded on them."""
    stored = map(decode_queue, tx.connection.scalars(select(queues.c.body).where(queues.c.team == team)))
    return {
        queue._replace(name=name)
        for queue, facts in stored
        if (name := facts.settings.dead_letter_queue) and facts.has_records
    }


def _lacking(tx: Transaction, team: str, listing: Listing) -> set[Queue]:
    """Returns the queues that `sync` saw earlier, and that this listing would hold if they still existed."""
    listed = {id_of(Queue(name, listing.region, listing.account)) for name in listing.names}
    others = set(tx.connection.scalars(select(queues.c.queue_id).where(queues.c.team == team))) - listed
    found = (decode_queue(row.body) for row in rows_for(tx.connection, _QUEUES, sorted(others), team=team))
    return {queue for queue, facts in found if facts.aws and listing.lacks(queue)}
