"""The calls that `trailbeam sync` makes. All are read-only, and it can make no other."""

from typing import Literal, get_args

# Each is botocore's name for a service and one of its operations, which is also the name of the IAM action.
Action = Literal[
    "sqs:ListQueues",
    "sqs:GetQueueAttributes",
    "sqs:ListDeadLetterSourceQueues",
    "sqs:ListMessageMoveTasks",
    "lambda:ListEventSourceMappings",
    "lambda:GetFunctionConfiguration",
    "pipes:ListPipes",
    "pipes:DescribePipe",
    "sns:ListSubscriptions",
    "sns:GetSubscriptionAttributes",
    "events:ListEventBuses",
    "events:ListRules",
    "events:ListTargetsByRule",
    "sts:GetCallerIdentity",
]

POLICY = {
    "Version": "2012-10-17",
    "Statement": [{"Sid": "TrailbeamSync", "Effect": "Allow", "Action": get_args(Action), "Resource": "*"}],
}
