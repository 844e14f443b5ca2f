"""labkit sweep."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from labkit.api.sweeping import run_sweep
from labkit.commands import common
from labkit.commands.sweep_summary import Summary
from labkit.experiment import LiveRunner, Settings, TrialStore
from labkit.experiment.registry import find_experiment
from labkit.experiment.sweep import check_limit


def command(
    experiment: Annotated[str, typer.Argument(help="A workload's experiment, by name.")],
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
    settings, summary = Settings(repeats, cold, counters, energy), Summary()
    with closing(LiveRunner(find_experiment(experiment), device, settings, timeout)) as runner:
        configurations = runner.configurations(common.selection(assignments))
        if not dry_run:
            with TrialStore(runner, out, keep=False) as store:
                for earlier in store.results.trials():
                    summary.add(earlier)
                run_sweep(store, configurations, limit, seed, summary.add)
    statuses = summary.statuses
    if json:
        common.print_json(
            {
                "configurations": len(configurations),
                "trials": len(summary),
                "statuses": statuses,
                "device": runner.device.name,
            }
        )
    else:
        print(f"{len(configurations):,} valid configurations on {runner.device.name}.")
        if summary:
            summary.show(store.results.header)
    if "wrong" in statuses or (summary and "ok" not in statuses):
        raise typer.Exit(1)
