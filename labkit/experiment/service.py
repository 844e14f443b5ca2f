"""What a worker does on its device, when its parent asks."""

import math
import time
from contextlib import suppress
from dataclasses import replace

from labkit.devices import Array, DeviceInfo, Launch, find_device, host, open_device, twin
from labkit.devices.ceilings import Busy, Ceilings, ceilings
from labkit.devices.corners import smaller_grid
from labkit.errors import CompileError, KernelFault, LabError
from labkit.experiment.examining import Examination
from labkit.experiment.experiment import Case, Experiment, Workbench
from labkit.experiment.measure import Request, checked_run, measure, rounded
from labkit.experiment.parameter import Config
from labkit.experiment.trial import Trial
from labkit.experiment.vetting import Repeats
from labkit.meters.evidence import Evidence
from labkit.meters.instruments import missing_metrics
from labkit.meters.jitter import FIRST_CAPABILITY, add_jitter
from labkit.meters.meter import Settings
from labkit.parallel import world
from labkit.parallel.placement import device_of_rank
from labkit.parallel.ranks import failure_watch
from labkit.rounding import ceil_div

_LEAST_REPEATS, _MOST_REPEATS = 2, 100
_SMALL_GRID = 2**16  # PoCL compiles one way for fewer work-items along every axis, and one for more


class Service:
    def __init__(self) -> None:
        self._baselines: dict[object, Trial] = {}
        self._baseline_bench: Workbench | None = None

    def open(self, experiment: Experiment, device: DeviceInfo | str, bare: bool = False) -> None:
        opened = open_device(device if isinstance(device, str) else device_of_rank(device, world()))
        self._experiment, self._info = experiment, opened.info
        self._workbench, self._all_failed = Workbench(opened, bare), failure_watch(world())

    def survey(self, settings: Settings) -> tuple[Ceilings | None, dict[str, str]]:
        """The device's ceilings, and why any metric will be missing."""
        device = open_device(self._info)
        missing = missing_metrics(device, settings)
        try:
            return None if self._info.backend == host.BACKEND else ceilings(device), missing
        except Busy as error:
            return None, missing | {"ceilings": str(error)}

    def trial(self, config: Config, settings: Settings, request: Request) -> tuple[Trial, bool]:
        """The trial, and whether this process's memory can still be trusted."""
        bench = self._bench_for(config)
        try:
            trial = measure(self._experiment, bench, config, settings, request)
            if "time" in trial.metrics:
                trial = self._with_own_metrics(self._with_baseline(trial, settings))
        except LabError as error:
            if not self._all_failed():
                raise  # the others are waiting for this one, and only ending the job frees them
            if isinstance(error, CompileError):
                trial = Trial(config, "compile_error", message=str(error))
            elif isinstance(error, KernelFault):
                trial = Trial(config, "wrong", message=str(error))
            else:
                # A driver can report an earlier illegal access as a refused launch. This raises.
                bench.device.synchronize()
                trial = Trial(config, "invalid", message=str(error))
        return trial, not bench.tainted

    def evidence(
        self, config: Config, settings: Settings, counters: bool | None, kernel: str | None
    ) -> Evidence:
        examination = Examination(self._experiment, self._bench_for(config), config, kernel)
        return examination.evidence(counters, settings.cold)

    def repeat(self, config: Config, seconds: float) -> Repeats:
        """A fault that depends on timing may pass a trial, and show only in one run of many."""
        bench, deadline = self._bench_for(config), time.monotonic() + seconds
        case = self._experiment.prepare(bench, config)
        for runs in range(1, _MOST_REPEATS + 1):
            if runs > 1 and not case.recheck:  # its check may hold for the first run alone
                case = self._experiment.prepare(bench, config)
            main, _, wrong = checked_run(bench.device, self._shaken(case) if runs % 2 else case)
            if wrong or (
                runs >= _LEAST_REPEATS and any(world().allgather(time.monotonic() > deadline))
            ):
                break
        nbytes = sum(a.nbytes for a in main.arguments if isinstance(a, Array)) if main else 0
        return Repeats(runs, wrong, bool(case.check and case.checked), case.wall_clock, nbytes)

    def rehearse(self, config: Config) -> None:
        """Launch just enough for the driver to compile all that the real launch will need."""

        def briefly(launch: Launch) -> None:
            widest = max(range(3), key=lambda axis: launch.grid[axis] * launch.block[axis])
            grid = [1, 1, 1]
            grid[widest] = min(launch.grid[widest], ceil_div(_SMALL_GRID, launch.block[widest]))
            launch.like(grid=grid).enqueue()

        device = self._workbench.device
        with suppress(LabError), device.observed(briefly):
            self._experiment.prepare(self._workbench, config).run()
        device.synchronize()

    def make_ready(self, config: Config) -> None:
        """Under a sanitizer, before `run_some`."""
        self._case = self._experiment.prepare(self._workbench, config)

    def run_some(self, blocks: int) -> tuple[int, int, float]:
        """Under a sanitizer: how many blocks ran, of how many, and in how many seconds."""
        device, case = self._workbench.device, self._case
        ran = total = 1
        run = case.run
        # Of several launches, a later one would read what the missing blocks did not write.
        if isinstance(only := case.run, Launch):
            grid = smaller_grid(only.grid, blocks)
            ran, total = math.prod(grid), math.prod(only.grid)
            run = run if ran == total else only.like(only.kernel.at_corners(only.grid), grid)
        start = time.perf_counter()
        if case.reset:
            case.reset()
        run()
        device.synchronize()
        return ran, total, time.perf_counter() - start

    def _shaken(self, case: Case) -> Case:
        """With its warps out of step, where that can be done."""
        capability = self._info.limits.compute_capability or (0, 0)
        if (
            isinstance(run := case.run, Launch)
            and self._experiment.may_race
            and capability >= FIRST_CAPABILITY
        ):
            with suppress(LabError):  # the changed copy may need more registers than there are
                return replace(case, run=run.like(run.kernel.rewritten(add_jitter)))
        return case

    def _bench_for(self, config: Config) -> Workbench:
        if config.get("backend") in self._experiment.backends and (
            info := twin(self._info, config["backend"])
        ):
            self._workbench.device = open_device(info)
        return self._workbench

    def _with_own_metrics(self, trial: Trial) -> Trial:
        own = self._experiment.own_metrics(trial.config, trial.metrics)
        return replace(trial, metrics={**trial.metrics, **rounded(dict(own))})

    def _with_baseline(self, trial: Trial, settings: Settings) -> Trial:
        """The baseline is measured once for each set of the parameters that the two share."""
        if not (baseline := self._experiment.baseline):
            return trial
        if not self._baseline_bench:
            same = self._info.backend in baseline.backends
            info = self._info if same else find_device(None, baseline.backends)
            self._baseline_bench = Workbench(open_device(info))
        bench = self._baseline_bench
        parameters = baseline.space(bench.device.info).parameters
        config = {p.name: trial.config.get(p.name, p.allowed[0]) for p in parameters}
        if (key := tuple(config.values())) not in self._baselines:
            timing = Settings(settings.repeats, settings.cold, trace=False)
            try:
                self._baselines[key] = measure(baseline, bench, config, timing)
            except Exception as error:  # the user's other code must not cost this trial
                self._baselines[key] = Trial(config, "crashed", message=str(error))
        theirs = self._baselines[key]
        if "time" not in theirs.metrics:
            note = f"The baseline {baseline.name} gave no time: {theirs.message}"
            return replace(trial, message=f"{trial.message} {note}".strip())
        share = {"of_baseline": theirs.metrics["time"] / trial.metrics["time"]}
        return replace(trial, metrics={**trial.metrics, **rounded(dict(share))})
