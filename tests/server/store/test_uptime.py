import time

from trailbeam_server.store.uptime import Uptime, outages


def test_refusals_in_beat_after_beat_are_one_outage(store):
    uptime = Uptime(store.database)
    uptime.start()
    for refused in (True, True, True, False, True):
        if refused:
            uptime.failed("the disk is full")
        uptime.beat()
    uptime.close()
    with store.database.reading() as connection:
        assert len(outages(connection, time.time_ns())) == 2
