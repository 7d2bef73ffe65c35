"""Kept apart from tests/sdk, which also runs with a botocore that is older than this service."""

import trailbeam
from tests.sdk.fixtures import scripted_client
from tests.support.collector import Collector

EMPTY_CBOR_MAP = "\xa0"


def test_its_events_are_not_taken_for_events_on_the_default_bus():
    client, requests = scripted_client("eventbridgev2", (200, EMPTY_CBOR_MAP))
    bus = "arn:aws:events:eu-west-1:123456789012:event-busv2/shop/" + "a" * 25
    with Collector() as collector:
        trailbeam.instrument(endpoint=collector.url)
        try:
            client.put_events(
                EventBusArn=bus, Entries=[{"Source": "shop", "DetailType": "placed", "Detail": "{}"}]
            )
        finally:
            trailbeam.uninstrument()

    assert (len(requests), collector.spans("publish")) == (1, [])
