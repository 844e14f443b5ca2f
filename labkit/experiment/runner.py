"""Runners turn configurations into trials: on a device, or from a recording."""

import threading
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import pandas as pd

from labkit.devices import DeviceInfo, find_device, simulator
from labkit.devices.ceilings import Ceilings
from labkit.errors import LabError
from labkit.experiment.experiment import Experiment
from labkit.experiment.header import Header, measured_header
from labkit.experiment.parameter import Config, Selection
from labkit.experiment.process import Refused, Worker, WorkerLost
from labkit.experiment.results import Key, Results
from labkit.experiment.trial import Trial
from labkit.meters.meter import Settings


class Interrupted(Exception):
    """Another thread stopped this trial. It has no outcome."""


class Runner(Protocol):
    """What turns configurations into trials. Sweeps, the tuner and the panel use nothing else."""

    @property
    def header(self) -> Header: ...

    def configurations(self, selection: Selection | None = None) -> pd.DataFrame:
        """The valid ones, with a column for each parameter."""

    def measure(self, config: Config, *, timeline: bool = False) -> Trial: ...

    def close(self) -> None: ...


class LiveRunner:
    """Measures in a worker process, which starts when first needed and again after a crash."""

    def __init__(
        self,
        experiment: Experiment,
        device: str | DeviceInfo | None = None,
        settings: Settings | None = None,
        timeout_s: float | None = None,
    ) -> None:
        if timeout_s is not None and not timeout_s > 0:
            raise LabError(f"the timeout is a positive number of seconds, not {timeout_s}.")
        if not isinstance(device, DeviceInfo):
            device = find_device(device or experiment.default_device, experiment.backends)
        self.experiment, self.device = experiment, device
        self.settings = settings or Settings()
        self.space = experiment.space(device)
        self._timeout_s = timeout_s or experiment.timeout_s
        self._worker: Worker | None = None
        self._interrupted = threading.Event()

    @cached_property
    def header(self) -> Header:
        ceilings, missing = self._survey()
        return measured_header(
            self.experiment, self.space, self.device, ceilings, self.settings, missing
        )

    def _survey(self) -> tuple[Ceilings | None, dict[str, str]]:
        """The device's ceilings, and why any metric will be missing."""
        if self.device == simulator.SIMULATOR:
            return None, dict.fromkeys(("time", *self.experiment.shown), simulator.NO_TIMINGS)
        self._interrupted.clear()
        try:
            ceilings, missing = self._worker_with(1).call("survey", self.settings)
        except WorkerLost as lost:
            if self._interrupted.is_set():
                raise Interrupted from None
            raise LabError(f"{self.device.name} could not be set up: {lost}") from None
        return ceilings, missing

    def configurations(self, selection: Selection | None = None) -> pd.DataFrame:
        return self.space.configurations(selection)

    def measure(self, config: Config, *, timeline: bool = False) -> Trial:
        if breach := self.space.violation(config):
            return Trial(config, "invalid", message=breach)
        self._interrupted.clear()
        try:
            trial: Trial = self._worker_with(self.experiment.ranks(config)).call(
                "trial", config, self.settings, timeline, timeout_s=self._timeout_s
            )
        except WorkerLost as lost:
            if self._interrupted.is_set():
                raise Interrupted from None
            return Trial(config, lost.status, message=str(lost))
        except Refused as refusal:
            return Trial(config, "invalid", message=str(refusal))
        return trial

    def interrupt(self) -> None:
        """From another thread: end the trial in progress."""
        self._interrupted.set()
        self.close()

    def close(self) -> None:
        if self._worker:
            self._worker.close()

    def _worker_with(self, ranks: int) -> Worker:
        if not (self._worker and self._worker.alive and self._worker.ranks == ranks):
            self.close()
            try:
                simulated = self.device == simulator.SIMULATOR
                self._worker = Worker(ranks, simulator.ENVIRONMENT if simulated else None)
                self._worker.call("open", self.experiment, self.device)
            except (WorkerLost, Refused) as error:
                if self._interrupted.is_set():
                    raise Interrupted from None
                # This is no configuration's fault, so it must not be recorded against one.
                raise LabError(f"the worker did not start: {error}") from None
        return self._worker


class Replay:
    """Answers from results. Where a configuration was measured more than once, the first counts."""

    def __init__(self, results: Results) -> None:
        self.results = results
        origin = results.header.origin
        self.header = replace(results.header, origin="recorded" if origin == "measured" else origin)

    @cached_property
    def _positions(self) -> dict[Key, int]:
        frame = self.results.frame[list(self.header.parameters)].drop_duplicates()
        return dict(zip(frame.itertuples(index=False, name=None), frame.index, strict=True))

    def configurations(self, selection: Selection | None = None) -> pd.DataFrame:
        frame = self.results.select(selection or {}).frame
        return frame[list(self.header.parameters)].drop_duplicates(ignore_index=True)

    def measure(self, config: Config, *, timeline: bool = False) -> Trial:
        position = self._positions.get(self.results.key(config))
        if position is None:
            return Trial(
                config, "invalid", message="it was not recorded", origin=self.header.origin
            )
        return replace(self.results.trial(position), origin=self.header.origin)

    def close(self) -> None:
        pass
