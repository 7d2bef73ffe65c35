"""What the store keeps of `trailbeam sync`'s readings."""

from itertools import permutations

from tests.support.aws import ACCOUNT, PLACE, REGION, facts_after, reading, synced, topic_arn
from tests.support.steps import at, send
from tests.support.stores import put, rows_of
from trailbeam_server.store.packing import encode
from trailbeam_server.timeline.model.aws_facts import Depth, MoveTask, Rule, Subscription, Unread
from trailbeam_server.timeline.model.aws_readings import Listing, SyncReport

DENIED = Unread("sns:ListTopics", "denied")


def depths(*pairs):
    return facts_after(*(reading(time, depth=depth) for time, depth in pairs)).aws


def known(store):
    with store.read(["default"]) as reader:
        return dict(reader.context("default").queues)


def list_queues(store, time, *names, patterns=("*",)):
    listing = Listing(REGION, ACCOUNT, at(time), frozenset(names), patterns)
    store.record_sync("default", SyncReport(listing=listing), at(time))


def test_a_queue_is_emptied_only_by_two_empty_readings_over_a_minute_apart():
    assert depths((10, 0), (70, 0)).empty_after(at(0)) is None
    assert depths((10, 0), (40, Depth(0, in_flight=1)), (80, 0)).empty_after(at(0)) is None
    assert depths((10, 0), (71, 0)).empty_after(at(10)) is None
    assert depths((10, 0), (71, 0)).empty_after(at(9)) == (at(10), at(71))


def test_having_been_empty_outlasts_filling_again():
    aws = depths((10, 0), (70, 0), (130, 0), (190, 4), (250, 9), (310, 9))
    assert (aws.emptied_at, aws.held_since, aws.last_grew) == (at(10), at(190), at(250))


def test_readings_in_any_order_give_the_latest_values():
    readings = [reading(0, depth=5), reading(60, depth=0), reading(130, depth=0, visibility_timeout_s=90)]
    for order in permutations(readings):
        facts = facts_after(*order, *order)
        assert (facts.aws.depth, facts.aws.as_of, facts.aws.emptied_at) == (Depth(0), at(130), at(60))
        assert facts.settings.visibility_timeout_s == 90


def test_frequent_readings_keep_the_facts_small():
    def changing(time):
        rule, task = Rule("default", "r", f"[{time}]"), MoveTask("COMPLETED", at(time))
        return reading(time, depth=int(time % 100 == 0), rules=[rule], move_tasks=[task])

    sizes = [len(encode(facts_after(*map(changing, range(1000, end))))) for end in (2090, 3090)]
    assert sizes[0] == sizes[1]


def test_a_figure_goes_stale_once_the_next_reading_is_five_minutes_late():
    aws = depths((0, 3))
    assert (aws.fresh_depth(at(360)), aws.fresh_depth(at(361))) == (Depth(3), None)


def test_a_reading_from_the_future_counts_as_read_on_arrival(store):
    store.record_sync("default", SyncReport((reading(9_000, depth=1),)), at(10))
    synced(store, 20, depth=2)
    [facts] = known(store).values()
    assert (facts.aws.depth, facts.aws.as_of) == (Depth(2), at(20))


def test_each_form_of_a_subscription_has_its_period_and_only_a_complete_listing_ends_it():
    plain, filtered = Subscription(topic_arn("t")), Subscription(topic_arn("t"), filter_policy="{}")
    unread = {"subscriptions": DENIED}
    readings = [
        reading(0, subscriptions=[plain]),
        reading(1, subscriptions=[Subscription(topic_arn("t"), raw=None)], unread=unread),
        reading(2, subscriptions=[plain]),
        reading(3, subscriptions=[filtered]),
        reading(4, subscriptions=[], unread=unread),
    ]
    aws = facts_after(*readings).aws
    periods = [(each.value, each.first_seen, each.last_seen, each.ended) for each in aws.subscriptions]
    assert periods == [(plain, at(0), at(2), at(3)), (filtered, at(3), at(3), None)]
    assert aws.unread == unread
    aws = facts_after(*readings, reading(5, subscriptions=[])).aws
    assert (aws.subscriptions[-1].ended, aws.unread) == (at(5), {})


def test_a_move_task_keeps_the_time_at_which_it_was_first_seen_finished():
    running, done = MoveTask("RUNNING", at(1), 2), MoveTask("COMPLETED", at(1), 9)
    tasks = (10, running), (30, done), (20, running), (40, done)
    [seen] = facts_after(*(reading(time, move_tasks=[task]) for time, task in tasks)).aws.move_tasks
    assert (seen.value, seen.ended) == (done, at(30))


def test_a_listing_removes_only_what_it_would_have_held(store):
    for name in ("shop-kept", "shop-deleted", "shop-recorded", "mail"):
        synced(store, 0, name)
    synced(store, 0, "shop-abroad", region="eu-west-1")
    synced(store, 0, "shop-theirs", account="999999999999")
    synced(store, 11, "shop-new")
    put(store, send(1, queue="shop-recorded", **PLACE))
    list_queues(store, 10, "shop-kept", patterns=("shop-*",))
    synced(store, 9, "shop-deleted")
    deleted = {queue.name: facts.aws.deleted_at for queue, facts in known(store).items()}
    kept = dict.fromkeys(["shop-kept", "mail", "shop-abroad", "shop-theirs", "shop-new"])
    assert deleted == kept | {"shop-recorded": at(10)}


def test_a_deleted_queue_can_be_created_again_and_otherwise_leaves_no_row(store):
    synced(store, 0, "again")
    synced(store, 0, "temporary")
    list_queues(store, 10)
    synced(store, 20, "again")
    list_queues(store, 90_000, "again")
    assert [queue.name for queue in known(store)] == ["again"]
    assert len(rows_of(store)["queues"]) == 1
