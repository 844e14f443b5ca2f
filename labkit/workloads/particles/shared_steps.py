"""Runs in which all particles take the same steps, the last of which lands on the time asked."""

from abc import abstractmethod
from collections.abc import Callable, Iterator

from labkit.errors import LabError
from labkit.workloads.particles.progress import StepProgress, steps_left
from labkit.workloads.particles.run import Run

MAX_STEPS = 10**7


class SharedStepRun(Run[StepProgress]):
    _pace_window = 2000

    @abstractmethod
    def _longest_step(self) -> float:
        """The limit on the next step."""

    @abstractmethod
    def _step(self, dt: float) -> None: ...

    @abstractmethod
    def _advice(self) -> str:
        """What makes the step short, and what to do about it."""

    def _steps(self, until: float) -> Iterator[StepProgress]:
        return self._steps_from(self.progress, until, self._step)

    def _steps_from(
        self, now: StepProgress, until: float, step: Callable[[float], None]
    ) -> Iterator[StepProgress]:
        while now.time < until and not self._stopping:
            left, longest = until - now.time, self._longest_step()
            if now.time + longest == now.time:
                raise LabError(
                    f"at t = {now.time:.6g} the step has shrunk to nothing. {self._advice()}"
                )
            self._check_steps(now, 1, until)
            if left <= longest * (1 + 1e-9):
                now = StepProgress(until, now.steps + 1, left)
            else:
                now = StepProgress(now.time + longest, now.steps + 1, longest)
            step(now.step)
            yield now

    def _check_pace(self, earlier: StepProgress, now: StepProgress, until: float) -> None:
        self._check_steps(now, steps_left(earlier, now, until), until)

    def _check_steps(self, now: StepProgress, more: float, until: float) -> None:
        if now.steps + more > self._max_steps:
            raise LabError(
                f"at t = {now.time:.6g} the step is {self._longest_step():.2g}, so reaching "
                f"t = {until:g} would take more than the {self._max_steps:,.0f} steps that "
                f"max_steps allows. {self._advice()}"
            )
