"""Keeping each device of a cluster fed with one Dask task at a time, while workers come and go."""

import logging
import pickle
import random
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from operator import methodcaller
from typing import Any

from labkit.devices.lock import long_wait_note
from labkit.errors import LabError
from labkit.experiment.cluster.backlog import Backlog
from labkit.experiment.cluster.offers import Model, Offer
from labkit.experiment.cluster.parcel import Parcel, end_run
from labkit.experiment.cluster.roster import Roster
from labkit.experiment.parameter import Config, spelled
from labkit.experiment.runner import Interrupted
from labkit.experiment.trial import Trial

_POLL_S, _ROSTER_S, _FETCH_S = 0.1, 0.5, 60
_NOBODY_S = 15  # for a worker to come back, as one that its nanny restarts does
_ENDING_S = 3
_MOST_LOSSES = 3  # of one job; then it is likely to be what ends the workers
_HAND = 4  # configurations for each builder


@dataclass(eq=False)
class _Job:
    """A call of a station's method."""

    method: str
    arguments: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    announced: int | None = None  # for a trial of the backlog, the list that it came from
    answers: list[Any] = field(default_factory=list)

    @property
    def key(self) -> Hashable:
        return _key(self.arguments[0]) if self.method == "trial" else self.method


@dataclass(eq=False)
class _Lane:
    """A device, and the thread that feeds it."""

    offer: Offer
    own: deque[_Job] = field(default_factory=deque)  # these go before the backlog
    job: _Job | None = None
    waiting: str = ""


def _key(config: Config) -> Hashable:
    return frozenset(config.items())


class Dispatcher:
    """What is announced is measured on any device. Every other call goes to one, the home.

    After an error it is of no more use, and must be closed.
    """

    def __init__(self, client: Any, roster: Roster, model: Model, data: bytes) -> None:
        self._client, self._roster, self._model, self._data = client, roster, model, data
        self._run = f"labkit-{uuid.uuid4().hex}"
        self._changed = threading.Condition()
        self._lanes: dict[str, _Lane] = {}  # by hardware
        self._home: _Lane | None = None
        self._parcels: dict[str, tuple[threading.Lock, list[Any]]] = {}  # by address
        self._unfit: set[Offer] = set()
        self._calls: deque[_Job] = deque()
        self._backlog, self._announced = Backlog(), 0
        self._measured: dict[Hashable, Trial] = {}  # of the latest list, and not yet asked for
        self._spare: dict[Hashable, Trial] = {}  # the same, of earlier lists
        self._losses: Counter[Hashable] = Counter()
        self._ending: Exception | None = None
        self._last_seen = time.monotonic()
        self.give_up_ms: float | None = None  # for what is announced
        self.waiting = ""
        client.subscribe_topic(self._run, self._hear)
        self._update(roster.offers())
        threading.Thread(target=self._watch, name="labkit roster", daemon=True).start()

    @property
    def offers(self) -> list[Offer]:
        with self._changed:
            return [lane.offer for lane in self._lanes.values()]

    def announce(self, configs: Iterable[Config]) -> int:
        """These come next, in place of any that were to. Gives the list's number."""
        with self._changed:
            self._announced += 1
            self._spare |= self._measured
            self._measured = {}
            self._backlog.replace(c for c in configs if not self._taken_over(_key(c)))
            self._changed.notify_all()
            return self._announced

    def cancel(self, announced: int) -> None:
        """What is left of that list, unless another has replaced it."""
        with self._changed:
            if announced == self._announced:
                self.announce(())

    def next_trial(self) -> Trial | None:
        """Of those announced, the next to finish. None once there are no more."""
        with self._changed:
            # Looking into the backlog may bring a trial from the spares, so that comes first.
            self._wait(lambda: not (self._backlog or self._under_way()) or bool(self._measured))
            self._changed.notify_all()
            return self._measured.pop(next(iter(self._measured))) if self._measured else None

    def trial(self, config: Config) -> Trial:
        """Its first trial, which may be made or under way."""
        key = _key(config)
        with self._changed:
            while True:
                self._changed.notify_all()
                if trial := self._measured.pop(key, None) or self._spare.pop(key, None):
                    return trial
                if key in self._under_way():
                    self._wait(lambda: key not in self._under_way())
                elif self._taken_over(key):
                    continue
                elif isinstance(lane := self._backlog.withdraw(config), _Lane):
                    lane.own.append(self._announced_job(config))
                else:
                    trial = self.call("trial", config, give_up_ms=self.give_up_ms, reuse=True)
                    assert isinstance(trial, Trial)
                    return trial

    def call(self, method: str, *arguments: Any, **options: Any) -> Any:
        job = _Job(method, arguments, options)
        with self._changed:
            if method == "trial":
                self._backlog.withdraw(arguments[0])
            self._calls.append(job)
            self._changed.notify_all()
            self._wait(lambda: bool(job.answers))
        return job.answers[0]

    def close(self) -> None:
        """Ends the trials that are queued or under way, and their processes."""
        self._end(Interrupted())
        with ExitStack() as steps, suppress(Exception):  # the scheduler may be gone
            steps.callback(self._parcels.clear)
            if self._client.status == "running":
                self._client.unsubscribe_topic(self._run)
                self._client.run(
                    *(end_run, self._run),
                    workers=list(self._parcels),
                    on_error="ignore",
                    callback_timeout=_ENDING_S,
                )

    def _taken_over(self, key: Hashable) -> bool:
        """Whether it was begun for an earlier list. If so, it now counts for this one."""
        if key in self._spare:
            self._measured[key] = self._spare.pop(key)
            return True
        for job in self._jobs():
            if job.announced is not None and job.key == key:
                job.announced = self._announced
                return True
        return False

    def _jobs(self) -> list[_Job]:
        return [job for lane in self._lanes.values() for job in (lane.job, *lane.own) if job]

    def _under_way(self) -> list[Hashable]:
        return [job.key for job in self._jobs() if job.announced == self._announced]

    def _announced_job(self, config: Config) -> _Job:
        options = {"give_up_ms": self.give_up_ms, "reuse": True}
        return _Job("trial", (config,), options, self._announced)

    def _wait(self, ready: Callable[[], bool]) -> None:
        start, note = time.monotonic(), long_wait_note()
        try:
            while True:
                if self._ending:
                    raise self._ending
                if ready():
                    return
                if self._client.status != "running":
                    raise self._roster.lost()
                self.waiting = self._why_waiting(start)
                note(self.waiting)
                self._changed.wait(_POLL_S)
        finally:
            self.waiting = ""

    def _why_waiting(self, since: float) -> str:
        if self._lanes:
            return next(filter(None, (lane.waiting for lane in self._lanes.values())), "")
        if time.monotonic() > max(since, self._last_seen) + _NOBODY_S:
            raise LabError(
                f"no Dask worker with {self._model[0]} is left at {self._roster.scheduler}. Start "
                "one, and run this again: a results file resumes where it stopped."
            )
        return f"Waiting for a Dask worker with {self._model[0]}."

    def _hear(self, event: tuple[float, list[str]]) -> None:
        hardware, why = event[1]
        if (lane := self._lanes.get(hardware)) and lane.job:
            lane.waiting = why

    def _end(self, error: Exception) -> None:
        with self._changed:
            self._ending = self._ending or error
            self._changed.notify_all()

    def _watch(self) -> None:
        while not self._ending:
            time.sleep(_ROSTER_S)
            try:
                self._update(self._roster.offers())
            except LabError as error:
                self._end(error)

    def _update(self, offers: list[Offer]) -> None:
        with self._changed:
            for lane in list(self._lanes.values()):
                if lane.offer not in offers:
                    self._drop(lane)
            for offer in offers:
                fit = offer.model == self._model and offer not in self._unfit
                if fit and offer.hardware not in self._lanes and not self._ending:
                    lane = self._lanes[offer.hardware] = _Lane(offer)
                    builds = offer.builders > 1 or offer.info.kind == "gpu"
                    self._backlog.join(lane, _HAND * offer.builders if builds else 1)
                    threading.Thread(
                        target=self._feed, args=(lane,), name="labkit lane", daemon=True
                    ).start()
            self._changed.notify_all()

    def _drop(self, lane: _Lane, refusal: LabError | None = None) -> None:
        """What it had goes to the others, and is not held against any configuration."""
        if self._lanes.get(lane.offer.hardware) is not lane:
            return
        del self._lanes[lane.offer.hardware]
        self._backlog.leave(lane)
        self._home, self._last_seen = None if self._home is lane else self._home, time.monotonic()
        for left in filter(None, (*lane.own, lane.job)):
            if left.announced is None:
                self._calls.appendleft(left)
            elif left.announced == self._announced:
                self._backlog.put_back(left.arguments[0])
        hopeless = False
        if job := lane.job:
            self._losses[job.key] += 1
            hopeless = self._losses[job.key] >= _MOST_LOSSES
        if refusal:
            self._unfit.add(lane.offer)
            if hopeless or not self._lanes:
                self._end(LabError(f"on the Dask worker {lane.offer.worker}: {refusal}"))
            else:
                logging.getLogger("labkit").warning(f"{lane.offer.worker} is left out: {refusal}")
        elif job and hopeless:
            what = f" with {spelled(job.arguments[0])}" if job.arguments else ""
            self._end(
                LabError(
                    f"{_MOST_LOSSES} Dask workers were lost while they were busy{what}. It may "
                    "need more memory than they are allowed. See their logs."
                )
            )
        self._changed.notify_all()

    def _next_job(self, lane: _Lane) -> _Job | None:
        if self._calls:
            # At random, so that a class spreads over a server's GPUs.
            self._home = self._home or random.SystemRandom().choice(list(self._lanes.values()))
            if self._home is lane:
                return self._calls.popleft()
        if lane.own:
            return lane.own.popleft()
        # Measuring stays only so far ahead of the one who stores the trials.
        if len(self._measured) < 2 * self._backlog.room:
            config = self._backlog.take(lane)
            return None if config is None else self._announced_job(config)
        return None

    def _feed(self, lane: _Lane) -> None:
        def gone() -> bool:
            return bool(self._ending) or self._lanes.get(lane.offer.hardware) is not lane

        try:
            while True:
                with self._changed:
                    while not gone() and not (job := self._next_job(lane)):
                        self._changed.wait()
                    if gone():
                        return
                    assert job
                    lane.job, arguments = job, job.arguments
                    if job.method == "trial":
                        arguments += (self._backlog.news(lane),)
                answer = self._served(lane.offer, job, arguments, gone)
                with self._changed:
                    if gone():
                        return
                    if answer is None or isinstance(answer, LabError):
                        self._drop(lane, answer)
                    else:
                        self._finish(lane, job, answer)
        except Exception as error:  # nobody reads a thread's traceback, so the caller raises it
            self._end(error)

    def _finish(self, lane: _Lane, job: _Job, answer: Any) -> None:
        lane.job, lane.waiting = None, ""
        self._losses.pop(job.key, None)
        if isinstance(answer, Trial):
            answer = replace(answer, worker=lane.offer.worker)
        if job.announced is None:
            job.answers.append(answer)
        else:
            kept = self._measured if job.announced == self._announced else self._spare
            kept[job.key] = answer
        self._changed.notify_all()

    def _served(
        self, offer: Offer, job: _Job, arguments: tuple[Any, ...], gone: Callable[[], bool]
    ) -> Any:
        """The station's answer, or None if its worker was lost."""
        request, done = pickle.dumps((offer, job.method, arguments, job.options)), threading.Event()
        try:
            future = self._client.submit(
                methodcaller("serve", request),
                self._parcel_at(offer.address),
                key=f"labkit-{job.method}-{uuid.uuid4().hex}",
                workers=[offer.address],
                priority=job.announced is None,
            )
            # Dask can fail with an error of its own if it runs out of time while it fetches.
            future.add_done_callback(lambda _: done.set())
            while not gone():
                if done.wait(_ROSTER_S) or future.done():
                    with suppress(TimeoutError):
                        return pickle.loads(future.result(_FETCH_S))
        except Exception as error:
            if self._client.status == "running" and self._is_present(offer):
                return LabError(f"{type(error).__name__}: {error}")
            self._parcels.pop(offer.address, None)
        return None

    def _is_present(self, offer: Offer) -> bool:
        """Dask tells of a lost worker by many kinds of error, so the scheduler is asked."""
        time.sleep(_ROSTER_S)
        try:
            return offer.address in self._client.nthreads(callback_timeout=_ENDING_S)
        except Exception:
            return False

    def _parcel_at(self, address: str) -> Any:
        sending, sent = self._parcels.setdefault(address, (threading.Lock(), []))
        with sending:
            if not sent:
                parcel = Parcel(self._run, self._data)
                sent.append(self._client.scatter(parcel, [address], direct=False, hash=False))
            return sent[0]
