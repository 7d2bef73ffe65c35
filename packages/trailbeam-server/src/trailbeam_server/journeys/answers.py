"""What `/api/journey` answers."""

from typing import Literal

from msgspec import Struct

from trailbeam_server.search.answers import Match
from trailbeam_server.timeline.findings.definition import Certainty
from trailbeam_server.timeline.model.receipt import OriginLink
from trailbeam_server.timeline.response.caveats import Caveat
from trailbeam_server.timeline.response.labels import Display
from trailbeam_server.timeline.response.summary import Tag
from trailbeam_server.timeline.rules.work import WorkStatus

MAX_NODES = 500

NodeType = Literal["publish", "message", "refused_send", "missing"]
DestinationType = Literal["topic", "bus", "queue"]
# Why a queue shows no copy of a publish. The first that fits is given.
MissingReason = Literal["not_observable", "probably_filtered", "probably_waiting", "never_arrived", "no_copy"]


class NodeDisplay(Display, frozen=True):
    """Wording for people. It may change in any release, so scripts should read the other fields."""

    title: str  # what the node is, such as "Published to topic orders"
    detail: str = ""  # a few words to show after the label
    link: str = ""  # how it is tied to its parent, such as "same body (possible)"


class Node(Struct, kw_only=True):
    """A publish, a message, a send that failed, or a queue that shows no copy of a publish."""

    type: NodeType
    id: str  # unique in the journey. For a message or refused send, /api/messages/{id} takes it
    parent: str | None = None
    link: OriginLink | None = None  # null for a root, and for a missing copy
    certainty: Certainty | None = None  # null for a root
    depth: int = 0  # how many ancestors it has
    team: str
    destination: str
    destination_type: DestinationType
    region: str | None = None
    account: str | None = None
    time: str | None = None  # when it was published or first seen; null for a missing copy
    service_name: str | None = None  # of the process that published or sent it
    work_status: WorkStatus  # a publish that AWS accepted has the worst of its copies
    error_type: str | None = None
    reason: str | None = None  # what became of it, in a sentence or two
    reason_code: MissingReason | None = None  # for a missing copy
    filter_policy: str | None = None  # of a missing copy's subscription, or its rule's pattern, as JSON text
    tags: list[Tag] = []  # a missing copy has those of its publish
    problem_id: str | None = None  # for /api/problems/{id}
    matched: bool = False  # it has the ID or tag that was asked for
    details_erased: bool = False  # a healthy message whose steps retention has erased
    has_timeline: bool = False  # /api/messages/{id} has it
    display: NodeDisplay


class Journey(Struct, kw_only=True):
    """Everything that became of one piece of work."""

    answer: str
    work_status: WorkStatus  # the worst of its branches, not counting those probably filtered out
    display: Display
    caveats: list[Caveat]
    nodes: list[Node]  # depth first, so each follows its parent
    truncated: bool  # more nodes exist than are given
    match: Match | None = None  # how the ID or tag that was asked for was understood
