"""What `labkit sweep` prints at the end, gathered in memory that does not grow with the trials."""

import heapq
from collections import Counter

from labkit.commands import common
from labkit.experiment import Config, Header, Trial
from labkit.experiment.parameter import spelled

_FASTEST = 5


class Summary:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, Trial] = {}  # the first of each status
        self._fastest: list[Trial] = []
        self._first: Config = {}
        self._varied: set[str] = set()

    def __len__(self) -> int:
        return self._counts.total()

    @property
    def statuses(self) -> dict[str, int]:
        return dict(self._counts.most_common())

    def add(self, trial: Trial) -> None:
        self._counts[trial.status] += 1
        self._examples.setdefault(trial.status, trial)
        self._first = self._first or trial.config
        self._varied.update(name for name, v in trial.config.items() if v != self._first[name])
        if "time" in trial.metrics:
            self._fastest = heapq.nsmallest(
                _FASTEST, [*self._fastest, trial], key=lambda each: each.metrics["time"]
            )

    def show(self, header: Header) -> None:
        tally = ", ".join(f"{count:,} {status}" for status, count in self.statuses.items())
        print(f"{len(self):,} trials: {tally}.")
        for status, trial in self._examples.items():
            if status != "ok":
                print(f"{status}, for example {spelled(trial.config)}: {trial.message}")
        if self._fastest:
            self._show_fastest(header)
        for metric, reason in header.missing.items():
            print(f"{metric} is missing: {reason}")

    def _show_fastest(self, header: Header) -> None:
        varied = [name for name in header.parameters if name in self._varied]
        metrics = [
            name
            for name in dict.fromkeys(["time", *header.shown, "rate"])
            if any(name in trial.metrics for trial in self._fastest)
        ]
        print(f"The fastest, with a {'cold' if header.settings.cold else 'warm'} cache:")
        common.print_table(
            [*varied, *(f"{name} ({header.metrics[name].unit})" for name in metrics)],
            (
                [*(trial.config[name] for name in varied), *map(trial.metrics.get, metrics)]
                for trial in self._fastest
            ),
        )
