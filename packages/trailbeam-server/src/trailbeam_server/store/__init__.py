"""The store: the only package with SQL. Others use the names below, `tokens` and `reports`."""

from .backends.postgres.url import postgres_url
from .database import READ_DEADLINE_S
from .errors import NoStoreError, StoreError, UnavailableError
from .maintenance.backup import back_up
from .maintenance.copying import copy_store
from .maintenance.forgetting import Forgotten
from .maintenance.periods import Periods, Policy
from .maintenance.retention import retaining
from .maintenance.rolling_up import rolling_up
from .messages.long_messages import MAX_READ_STEPS
from .read_control import LargeReadError, ReadControl
from .reader import Reader
from .store import Store, open_store
from .traces.reader import TeamTraces
from .traces.rows import MAX_SHORT_DURATION
from .traces.scan import Extra, Scan

__all__ = [
    "MAX_READ_STEPS",
    "MAX_SHORT_DURATION",
    "READ_DEADLINE_S",
    "Extra",
    "Forgotten",
    "LargeReadError",
    "NoStoreError",
    "Periods",
    "Policy",
    "ReadControl",
    "Reader",
    "Scan",
    "Store",
    "StoreError",
    "TeamTraces",
    "UnavailableError",
    "back_up",
    "copy_store",
    "open_store",
    "postgres_url",
    "retaining",
    "rolling_up",
]
