"""Spaces, experiments, runners and results."""

import sys

from labkit.experiment.experiment import Case, Experiment, Work, Workbench
from labkit.experiment.header import DeviceRecord, Header
from labkit.experiment.live_runner import LiveRunner
from labkit.experiment.metrics import METRICS, Metric
from labkit.experiment.parameter import Config, Parameter, Selection, Value
from labkit.experiment.results import Results
from labkit.experiment.runner import Replay, Runner
from labkit.experiment.space import Constraint, Space
from labkit.experiment.trial import Trial
from labkit.experiment.trial_store import TrialStore
from labkit.meters.meter import Settings
from labkit.released import keep_old_names

__all__ = [
    "METRICS",
    "Case",
    "Config",
    "Constraint",
    "DeviceRecord",
    "Experiment",
    "Header",
    "LiveRunner",
    "Metric",
    "Parameter",
    "Replay",
    "Results",
    "Runner",
    "Selection",
    "Settings",
    "Space",
    "Trial",
    "TrialStore",
    "Value",
    "Work",
    "Workbench",
]
keep_old_names(sys.modules[__name__])
