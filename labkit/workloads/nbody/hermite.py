"""The Hermite integrator, as its users see it."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np

from labkit.devices.callers_arrays import like
from labkit.errors import LabError
from labkit.workloads.nbody import stepper as rows
from labkit.workloads.nbody.encounters import Encounter, doubtful_step
from labkit.workloads.nbody.first_steps import first_steps, nearest_massive
from labkit.workloads.nbody.force import NOBODY, Tuning
from labkit.workloads.nbody.problem import Problem
from labkit.workloads.nbody.shared_stepper import SharedStepper
from labkit.workloads.nbody.stepper import FEW, FewBodyStepper, LoneStepper
from labkit.workloads.particles.gravity import Energy, energy
from labkit.workloads.particles.progress import BlockProgress, steps_left
from labkit.workloads.particles.run import Run, Where, check_eta
from labkit.workloads.particles.state import Particles

MAX_STEPS = 10**9

# Block times are sums of powers of two, and must stay exact in a double.
_FINEST_SHARE_OF_RUN = 2.0**-50
# By this share of a crossing time, a pair is some 64 roundings of a float apart.
_FINEST_IN_SINGLE = 2.0**-33
_LOOK_EVERY_SECONDS = 0.2
_LONGEST_BATCH = 1024
_HANDFUL = 8
_HOGGING = 100  # times the steps of the median particle
_FEW_BODY_ETA, _SMALL_CLUSTER_ETA = 1e-5, 0.0004
_PACE_WINDOW = 8192


def _cluster_eta(count: int) -> float:
    """The more bodies, the more only their statistics matter."""
    return float(np.clip(0.01 * count / 2048, _SMALL_CLUSTER_ETA, 0.01))


class Hermite(Run[BlockProgress]):
    """A run of fourth-order Hermite integration, with power-of-two block time steps.

    `precision` is the force kernel's: by default "double" for up to 16 bodies, and "double-single"
    for more. An encounter that is too close for it draws a warning. `eta` is the accuracy parameter
    of Aarseth's criterion, and errors go as its square. `devices` is the number in each process:
    under mpiexec the work is also split over the ranks, which must all make these calls.

    `advance(until)` moves the run on. `particles` is its state, and `progress` has its `time`,
    `block_steps`, `pairs` and `shortest_step`.
    """

    def __init__(
        self,
        particles: Particles,
        *,
        softening: float = 0.0,
        precision: str | None = None,
        eta: float | None = None,
        gravity: float = 1.0,
        max_steps: float = MAX_STEPS,
        device: Where = None,
        devices: int = 1,
        tuning: Tuning | None = None,
    ) -> None:
        is_few = len(particles) <= FEW and tuning is None and precision in (None, "double")
        if precision is None:
            precision = "double" if is_few else "double-single"
        usual_eta = _FEW_BODY_ETA if is_few else _cluster_eta(len(particles))
        self.eta = usual_eta if eta is None else eta
        check_eta(self.eta, usual=0.01)
        self._problem = problem = Problem(particles, precision, softening, gravity)
        super().__init__(particles, max_steps, device, devices)
        group = self.device_group
        kind = LoneStepper if group.size == 1 else SharedStepper
        self._stepper = FewBodyStepper(group, problem) if is_few else kind(group, problem, tuning)
        self._state: np.ndarray | None = None
        self._pace_window = _PACE_WINDOW * max(math.sqrt(_SMALL_CLUSTER_ETA / self.eta), 1)
        # The kernels halt at a step below `min_step`, so no encounter passes between two looks.
        self._doubtful_step = 0.0 if is_few else doubtful_step(problem, self.eta)
        self.particles = replace(self.particles, internal_energy=None, settings=self.settings)
        self.progress = BlockProgress(particles.time)

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords that continue this run from one of its snapshots."""
        law = {name: getattr(self._problem, name) for name in ("precision", "softening", "gravity")}
        return law | {"eta": self.eta}

    @property
    def time_steps(self) -> np.ndarray:
        """The step that each particle will take next."""
        return self._in_input_order(self._started()[rows.STEP])

    @property
    def steps_taken(self) -> np.ndarray:
        """How many steps each particle has taken."""
        return self._in_input_order(self._started()[rows.STEPS].astype(np.int64))

    def energy(self) -> Energy:
        """The `kinetic`, `potential` and `total` energy, over all pairs in double precision."""
        problem, device = self._problem, self.device_group.devices[0]
        return energy(
            self.particles, softening=problem.softening, gravity=problem.gravity, device=device
        )

    def bottleneck(self) -> str | None:
        """Words on the particle that has caused most of the block steps, if there is one."""
        state = self._started()
        steps = state[rows.STEPS]
        share = steps.max() / max(self.progress.block_steps, 1)
        if share < 0.5 or steps.max() < _HOGGING * np.median(steps):
            return None
        culprit = Encounter.of(self._problem, state, int(steps.argmax()))
        return (
            f"{culprit} was in {share:.0%} of the block steps. "
            "If that is a hard binary, a softening or merging the pair would speed the run."
        )

    def _load(self) -> None:
        if self._state is not None:  # or else `_started` will
            self._stepper.write_state(self._state)

    def _store(self, time: float) -> None:
        self._state = state = self._stepper.read_state(self._library)
        position, velocity = (
            self._problem.in_input_order(state[part].T) for part in (rows.POSITION, rows.VELOCITY)
        )
        self._keep(position, velocity=velocity, time=time)

    def _started(self) -> np.ndarray:
        """The state, once it has forces and time steps."""
        if self._state is not None:
            return self._state
        problem, particles = self._problem, self._problem.particles
        with ThreadPoolExecutor(1) as meanwhile:
            nearest = meanwhile.submit(nearest_massive, particles, self.device_group.devices[0])
            state = self._with_first_forces()
            acceleration, jerk = (
                problem.in_input_order(state[part].T) for part in (rows.ACCELERATION, rows.JERK)
            )
        steps = first_steps(problem, *nearest.result(), acceleration, jerk, self.eta)
        state[rows.STEP] = steps[problem.order]
        self._stepper.write_state(state[rows.STEP : rows.STEP + 1], rows.STEP)
        self._state = state
        return state

    def _with_first_forces(self) -> np.ndarray:
        problem, particles = self._problem, self._problem.particles
        state: np.ndarray = self._library.zeros((rows.FIELDS, len(particles)))
        state[rows.POSITION] = particles.position[problem.order].T
        state[rows.VELOCITY] = particles.velocity[problem.order].T
        state[rows.MASS] = particles.mass[problem.order]
        state[rows.STEP] = 1
        self._stepper.write_state(state)
        # A step that arrives at time 0 moves nothing, and leaves every particle with its force.
        self._stepper.set(now=-1, until=0, shortest=0, eta=self.eta, count=0, failed=NOBODY)
        control = self._stepper.take(1)
        state = self._stepper.read_state(self._library)
        if control["failed"] != NOBODY:
            raise self._collapse(state, control["failed"], particles.time)
        return state

    def _begin(self, span: float) -> float:
        """Returns the step below which a particle has collided."""
        state, finest = self._started(), span * _FINEST_SHARE_OF_RUN
        if self._problem.precision == "single" and self._problem.massive:
            finest = max(finest, min(self._problem.crossing_time, span) * _FINEST_IN_SINGLE)
        if state[rows.STEP].min() < finest:
            raise self._collapse(state, int(state[rows.STEP].argmin()), self.particles.time)
        shortest = int(np.log2(state[rows.STEP].min()))
        self._stepper.set(now=0, next=0, until=span, shortest=shortest, count=0)
        self._release(finest)
        return finest

    def _release(self, finest: float) -> None:
        self._stepper.set(failed=NOBODY, min_step=max(finest, self._doubtful_step))

    def _look_into_halt(self, at: int, finest: float, when: float) -> None:
        state = self._stepper.read_state(self._library)
        if not np.isfinite(state[:, at]).all() or state[rows.STEP, at] < finest:
            raise self._collapse(state, at, when)
        self._doubtful_step = float(state[rows.STEP, at])
        if (encounter := Encounter.of(self._problem, state, at)).is_too_close:
            self._doubtful_step = 0.0  # one warning is enough
            precision = self._problem.precision
            finer = "Move the origin to it" if precision == "double" else "Use double precision"
            self._warn(
                f"at t = {when:.6g}, {encounter} came too close for {precision} precision, so the "
                f"pair's orbit is in doubt, whatever the energy error. {finer}, or soften gravity."
            )
        self._release(finest)

    def _steps(self, until: float) -> Iterator[BlockProgress]:
        start, batch = self.particles.time, 4
        finest = self._begin(span := until - start)
        while True:
            began = time.perf_counter()
            control = self._stepper.take(batch)
            now, step = float(control["now"]), math.ldexp(1.0, int(control["shortest"]))
            if control["failed"] != NOBODY:
                self._look_into_halt(control["failed"], finest, start + now)
            counts = int(control["block_steps"]), int(control["pairs"])
            self.progress = BlockProgress(until if now == span else start + now, *counts, step)
            yield self.progress
            if now == span:
                return
            if self._stopping and now + step < span:
                # The next block step becomes the last, in which all particles move.
                span, until = now + step, start + (now + step)
                self._stepper.set(until=span)
            # Steps queued past the end do nothing, but each still costs its launches.
            affordable = batch * _LOOK_EVERY_SECONDS / (time.perf_counter() - began)
            wanted = min(2 * batch, affordable, (span - now) / step / 2, _LONGEST_BATCH)
            batch = self.device_group.ranks.broadcast(max(int(wanted), 4))

    def _check_pace(self, earlier: BlockProgress, now: BlockProgress, until: float) -> None:
        """Stop a run that a few particles would hold up for days."""
        steps = now.block_steps - earlier.block_steps
        is_handful = now.pairs - earlier.pairs <= _HANDFUL * steps * self._problem.massive
        if is_handful and steps_left(earlier, now, until) > self._max_steps:
            state = self._stepper.read_state(self._library)
            culprit = Encounter.of(self._problem, state, int(state[rows.STEP].argmin()))
            raise LabError(
                f"at t = {now.time:.6g}, {culprit} holds the time step at {now.shortest_step:.2g}, "
                f"so reaching t = {until:g} would take more than {self._max_steps:.0e} block "
                "steps. Give a softening, merge the pair, or raise max_steps (--max-steps)."
            )

    def _collapse(self, state: np.ndarray, at: int, when: float) -> LabError:
        if not np.isfinite(state[:, at]).all():
            name = self.particles.name(self._problem.order[at])
            return LabError(
                f"at t = {when:.6g}, the force on {name} overflowed "
                f"{self._problem.precision} precision. Check its position and velocity."
            )
        finer = ", or use double-single" if self._problem.precision == "single" else ""
        return LabError(
            f"at t = {when:.6g}, the time step of {Encounter.of(self._problem, state, at)} "
            f"collapsed to {state[rows.STEP, at]:.2g}. They collide, or nearly: give a "
            f"softening{finer}."
        )

    def _in_input_order(self, row: np.ndarray) -> np.ndarray:
        ordered: np.ndarray = like(self.particles.position, self._problem.in_input_order(row))
        return ordered
