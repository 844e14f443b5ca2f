"""The built-in workloads, a folder each. `labkit.experiment.registry` finds their parts."""
