"""Spaces, experiments, runners and results."""

from labkit.experiment.experiment import Case, Experiment, Work, Workbench
from labkit.experiment.header import DeviceRecord, Header
from labkit.experiment.logbook import Logbook
from labkit.experiment.metrics import METRICS, Metric
from labkit.experiment.parameter import Config, Parameter, Selection, Value
from labkit.experiment.results import Results
from labkit.experiment.runner import LiveRunner, Replay, Runner
from labkit.experiment.space import Constraint, Space
from labkit.experiment.trial import Settings, Trial

__all__ = [
    "METRICS",
    "Case",
    "Config",
    "Constraint",
    "DeviceRecord",
    "Experiment",
    "Header",
    "LiveRunner",
    "Logbook",
    "Metric",
    "Parameter",
    "Replay",
    "Results",
    "Runner",
    "Selection",
    "Settings",
    "Space",
    "Trial",
    "Value",
    "Work",
    "Workbench",
]
