"""labkit sweep."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from labkit.api.sweeping import run_sweep
from labkit.cli import common
from labkit.experiment import LiveRunner, Results, Settings
from labkit.experiment.parameter import spelled
from labkit.experiment.sweep import check_limit
from labkit.workloads import find_experiment

_FASTEST = 5


def command(
    experiment: Annotated[str, typer.Argument(help="Such as sincos.")],
    assignments: common.Assignments = None,
    out: Annotated[Path | None, typer.Option(help="A results file, to write or resume.")] = None,
    limit: Annotated[int | None, typer.Option(help="Measure a random sample of this size.")] = None,
    seed: Annotated[int, typer.Option(help="Picks the sample and its order.")] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count, and run nothing.")] = False,
    device: common.DeviceName = None,
    repeats: common.Repeats = None,
    cold: common.Cold = False,
    counters: common.Counters = False,
    energy: common.Energy = False,
    timeout: common.Timeout = None,
    json: common.Json = False,
) -> None:
    """Check and measure every configuration of an experiment."""
    check_limit(limit, seed)
    settings = Settings(repeats, cold, counters, energy)
    with closing(LiveRunner(find_experiment(experiment), device, settings, timeout)) as runner:
        configurations = runner.configurations(common.selection(assignments))
        results = None if dry_run else run_sweep(runner, configurations, out, limit, seed)
    statuses = results.frame["status"].value_counts().to_dict() if results else {}
    if json:
        common.print_json(
            {
                "configurations": len(configurations),
                "trials": len(results or ()),
                "statuses": statuses,
                "device": runner.device.name,
            }
        )
    else:
        print(f"{len(configurations):,} valid configurations on {runner.device.name}.")
        if results:
            _summarise(results, statuses)
    if "wrong" in statuses or (results and "ok" not in statuses):
        raise typer.Exit(1)


def _summarise(results: Results, statuses: dict[str, int]) -> None:
    frame, header = results.frame, results.header
    print(f"{len(frame):,} trials: {', '.join(f'{n:,} {s}' for s, n in statuses.items())}.")
    for position in frame[frame["status"] != "ok"].drop_duplicates("status").index:
        trial = results.trial(position)
        print(f"{trial.status}, for example {spelled(trial.config)}: {trial.message}")
    if "time" in results.metrics:
        varied = [name for name in header.parameters if frame[name].nunique() > 1]
        metrics = [
            m for m in dict.fromkeys(["time", *header.shown, "rate"]) if m in results.metrics
        ]
        fastest = frame[frame["status"] == "ok"].nsmallest(_FASTEST, "time")
        print(f"The fastest, with a {'cold' if header.settings.cold else 'warm'} cache:")
        common.print_table(
            [*varied, *(f"{name} ({header.metrics[name].unit})" for name in metrics)],
            fastest[[*varied, *metrics]].itertuples(index=False),
        )
    for metric, reason in header.missing.items():
        print(f"{metric} is missing: {reason}")
