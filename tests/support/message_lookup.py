"""A `MessageLookup` over messages in memory, indexed by the same links as a store uses."""

from collections import defaultdict

from trailbeam_server.timeline.findings import digest_of
from trailbeam_server.timeline.rules.links import digest_links, step_links
from trailbeam_server.timeline.rules.work import recorded_work


class MemoryMessageLookup:
    """`messages` maps each message ID to all of its steps."""

    def __init__(self, messages=None):
        self._digests = {}
        self._links = defaultdict(set)
        for message_id, steps in (messages or {}).items():
            digest = self._digests[message_id] = digest_of(steps)
            links = [link for step in steps for link in step_links(step)]
            for link, time in [*links, *digest_links(digest)]:
                self._links[link].add((time, message_id))

    def linked(self, link, limit, until=None):
        found = (each for each in self._links[link] if until is None or each[0] <= until)
        return sorted(found, reverse=True)[:limit]

    def count_linked(self, link, since, limit):
        return min(sum(time >= since for time, _ in self._links[link]), limit)

    def unreceived(self, queue, until, limit):
        found = [
            (digest.first_seen, id_)
            for id_, digest in self._digests.items()
            if digest.only_sent and not digest.unsent and digest.queue(digest.source_queue) == queue
        ]
        return [id_ for sent, id_ in sorted(found, reverse=True) if sent <= until][:limit]

    def count_done(self, queue, since, until, limit):
        done = [
            digest
            for digest in self._digests.values()
            if digest.queue(digest.source_queue) == queue
            and since <= digest.last_seen <= until
            and recorded_work(digest).result == "done"
        ]
        return min(len(done), limit)

    def erased_until(self):
        return 0

    def digests(self, message_ids):
        return {id_: self._digests[id_] for id_ in message_ids if id_ in self._digests}
