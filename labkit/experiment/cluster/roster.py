"""The Dask workers that there are now, and what each has to offer."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from labkit.errors import LabError
from labkit.experiment.cluster.offers import Offer, offers_here, software

_SILENCE_S = 30  # after this, a scheduler or a worker that has not answered is taken for lost
_FIRST_WORKER_S = 5
_JOINING_S = 2 * _SILENCE_S  # workers that keep joining put a start off no longer than this
_POLL_S = 0.05


class Roster:
    def __init__(self, client: Any, wanted: str | None, backends: Sequence[str]) -> None:
        self._client, self._asking = client, (software(), wanted, tuple(backends))
        self.scheduler: str = client.scheduler.address
        self._answers: dict[str, list[Offer] | str | None] = {}  # a refusal, or None until then

    def lost(self) -> LabError:
        return LabError(
            f"the Dask scheduler at {self.scheduler} is gone. Start it again, and run this again: "
            "a results file resumes where it stopped."
        )

    def offers(self) -> list[Offer]:
        """Of the workers that have answered so far. Any that are new are asked."""
        try:
            present = self._client.nthreads(callback_timeout=_SILENCE_S)
        except Exception:  # Dask raises many kinds for a connection that has broken
            raise self.lost() from None
        for address in self._answers.keys() - present:
            del self._answers[address]
        for address in present.keys() - self._answers:
            self._answers[address] = None
            threading.Thread(target=self._ask, args=(address,), daemon=True).start()
        answers = [self._answers[address] for address in sorted(present)]
        return [offer for answer in answers if isinstance(answer, list) for offer in answer]

    def first_offers(self, heed: Callable[[], None]) -> list[Offer]:
        """Of all the workers that there are, so that the quickest does not decide the model.

        `heed` may raise, to end the wait.
        """
        start = time.monotonic()
        while True:
            settled = self._answers and None not in self._answers.values()
            offers, waited_s = self.offers(), time.monotonic() - start
            if offers and (settled or waited_s > _JOINING_S):
                return offers
            if not self._answers and waited_s > _FIRST_WORKER_S:
                raise LabError(
                    f"the Dask scheduler at {self.scheduler} has no workers. Start one with "
                    "`dask worker`, or wait until your queued jobs are running."
                )
            if settled and (refusals := self.refusals()) and len(refusals) == len(self._answers):
                reasons = {why: address for address, why in refusals.items()}
                listed = " ".join(f"{address}: {why}" for why, address in reasons.items())
                raise LabError(f"no Dask worker can run this. {listed}")
            heed()
            time.sleep(_POLL_S)

    def refusals(self) -> dict[str, str]:
        return {a: answer for a, answer in list(self._answers.items()) if isinstance(answer, str)}

    def _ask(self, address: str) -> None:
        try:
            answer = self._client.run(
                offers_here, *self._asking, workers=[address], callback_timeout=_SILENCE_S
            )[address]
        except (OSError, KeyError) as error:
            answer = f"it did not answer ({type(error).__name__}: {error})."
        except Exception as error:
            needed = " and ".join(map(" ".join, software().items()))
            answer = f"it cannot load labkit ({type(error).__name__}: {error}). It needs {needed}."
        self._answers[address] = answer
