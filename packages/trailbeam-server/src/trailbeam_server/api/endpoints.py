"""The list of GET endpoints. Each one listed here gets a route, access checks and an OpenAPI entry."""

from . import health, journeys, lists, messages, metrics, problems, queues, screen
from .traces import detail, search, statistics

ENDPOINTS = [
    *problems.ENDPOINTS,
    *messages.ENDPOINTS,
    *journeys.ENDPOINTS,
    *lists.ENDPOINTS,
    *queues.ENDPOINTS,
    *search.ENDPOINTS,
    *statistics.ENDPOINTS,
    *detail.ENDPOINTS,
    *health.ENDPOINTS,
    *metrics.ENDPOINTS,
    *screen.ENDPOINTS,
]
