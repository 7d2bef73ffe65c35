"""Risks: what will cause an incident, or another one. `definitions.py` has one function for each."""

from .building import risks_of
from .definitions import RISKS
from .evidence import Expiring, QueueRecords, Whereabouts, warning_period

__all__ = ["RISKS", "Expiring", "QueueRecords", "Whereabouts", "risks_of", "warning_period"]
