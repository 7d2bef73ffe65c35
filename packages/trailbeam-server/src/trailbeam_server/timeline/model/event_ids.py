"""The IDs of a timeline's events: `e1`, `e2` and so on, in the order in which they are shown."""


def event_id_of(number: int) -> str:
    return f"e{number}"


def event_number(event_id: str) -> int:
    return int(event_id[1:])
