"""The filters of the problem list. The API's parameters and the terminal's options follow from them."""

from typing import get_args

from trailbeam_server import param_types as types
from trailbeam_server.lists.filters import Filter

from .answers import Kind, Severity, Status

_SEVERAL = "Any of these, separated by commas."

FILTERS = [
    Filter(
        "queue",
        "Queue",
        types.QUEUE,
        "A queue's name, URL or ARN: the source, or its dead-letter queue.",
        options=("--queue", "-q"),
    ),
    Filter("region", "Region", types.TEXT, "The queue's region."),
    Filter("account", "Account", types.TEXT, "The queue's AWS account."),
    Filter("service_name", "Service", types.TEXT, "This service had failures.", options=("--service",)),
    Filter("service_version", "Version", types.TEXT, "This release had failures."),
    Filter("kind", "Kind", types.choice(*get_args(Kind)), "Only incidents, or only risks."),
    Filter("code", "Code", types.TEXT, "Has this code, such as handler_failed or messages_expiring."),
    Filter("severity", "Severity", types.several(*get_args(Severity)), _SEVERAL),
    Filter("status", "Status", types.several(*get_args(Status)), f"{_SEVERAL} By default, open."),
    Filter(
        "from",
        "From",
        types.TIMESTAMP,
        "Is open, or last happened at or after this time, such as 2h (ago).",
        options=("--since",),
    ),
    Filter("to", "Until", types.TIMESTAMP, "Began before this time.", options=("--until",)),
]
