"""Measuring on the workers of a Dask cluster.

On the client, `runner` is the runner, `dispatcher` keeps each device fed from the `backlog`, and
`roster` knows the workers. On each Dask worker, `offers` lists the devices, and a `parcel` holds
one run's experiment, with a `station` for each device. Stations wait in a `line` for their turn.
"""
