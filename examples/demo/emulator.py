"""Runs moto's server, with a call that `trailbeam sync` makes and moto lacks."""

from moto.core.responses import ActionResult
from moto.server import main
from moto.sqs.responses import SQSResponse

# Moto cannot start a move task, so there is none to list.
SQSResponse.list_message_move_tasks = lambda _: ActionResult({"Results": []})

main()
