"""Infer which tasks wait for which, from the data that each one touches."""

import numpy as np
from numba import njit

# How a call touches a piece of data. Readers may run together, and so may contributors, which
# each fill a part of their own. A writer runs alone.
READ, CONTRIBUTE, WRITE = 0, 1, 2
MODE_BITS = 2
_MODE_MASK = (1 << MODE_BITS) - 1

# When more tasks than this are awaited together, they meet in a join, so that m tasks followed by
# m others cost 2m edges and not m².
_MOST_DIRECT = 4


@njit(cache=True, nogil=True)
def infer(first_access: np.ndarray, accesses: np.ndarray, handles: int) -> tuple[np.ndarray, ...]:
    """Each node's predecessors, as offsets and values. The nodes are the tasks, then the joins.

    Task t makes `accesses[first_access[t]:first_access[t + 1]]`, each a handle shifted left by
    MODE_BITS plus a mode, or negative for none.
    """
    tasks = len(first_access) - 1
    # Worst cases. Pages that are never written cost nothing.
    most_joins = len(accesses) // _MOST_DIRECT + 1
    offsets = np.empty(tasks + most_joins + 1, np.int64)
    edges = np.empty((_MOST_DIRECT + 2) * len(accesses), np.int32)
    join_ends = np.empty(most_joins, np.int64)
    join_edges = np.empty(len(accesses), np.int32)
    link_node = np.empty(len(accesses) + most_joins, np.int32)
    link_next = np.empty(len(accesses) + most_joins, np.int32)
    edge_count = join_count = join_edge_count = links = 0

    # A handle has a group of tasks that now share it, and the group before, which they wait for.
    # Both are linked lists.
    group = np.full(handles, -1, np.int32)
    earlier = np.full(handles, -1, np.int32)
    group_size = np.full(handles, 0, np.int32)
    group_mode = np.full(handles, WRITE, np.int32)
    wanted = np.full(handles, -1, np.int32)
    last_waiter = np.full(tasks + most_joins, -1, np.int32)

    offsets[0] = 0
    for task in range(tasks):
        for index in range(first_access[task], first_access[task + 1]):
            if accesses[index] >= 0:
                handle, mode = accesses[index] >> MODE_BITS, accesses[index] & _MODE_MASK
                wanted[handle] = mode if wanted[handle] < 0 or wanted[handle] == mode else WRITE

        for index in range(first_access[task], first_access[task + 1]):
            handle = accesses[index] >> MODE_BITS
            if handle < 0 or wanted[handle] < 0:
                continue
            mode, wanted[handle] = wanted[handle], -1

            if mode == WRITE or mode != group_mode[handle]:
                earlier[handle] = group[handle]
                if mode != WRITE and group_size[handle] > _MOST_DIRECT:
                    link = group[handle]
                    while link >= 0:
                        join_edges[join_edge_count] = link_node[link]
                        join_edge_count += 1
                        link = link_next[link]
                    join_ends[join_count] = join_edge_count
                    link_node[links], link_next[links] = tasks + join_count, -1
                    earlier[handle] = links
                    join_count += 1
                    links += 1
                group[handle], group_size[handle], group_mode[handle] = -1, 0, mode

            link = earlier[handle]
            while link >= 0:
                if last_waiter[link_node[link]] != task:
                    last_waiter[link_node[link]] = task
                    edges[edge_count] = link_node[link]
                    edge_count += 1
                link = link_next[link]

            link_node[links], link_next[links] = task, group[handle]
            group[handle] = links
            group_size[handle] += 1
            links += 1
        offsets[task + 1] = edge_count

    for join in range(join_count):
        offsets[tasks + join + 1] = edge_count + join_ends[join]
    for index in range(join_edge_count):
        edges[edge_count + index] = join_edges[index]
    return offsets[: tasks + join_count + 1], edges[: edge_count + join_edge_count]


@njit(cache=True, nogil=True)
def reverse(offsets: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, ...]:
    """Successors from predecessors, in the same form."""
    nodes = len(offsets) - 1
    starts = np.full(nodes + 2, 0, np.int64)
    for source in edges:
        starts[source + 2] += 1
    for node in range(nodes):
        starts[node + 2] += starts[node + 1]
    targets = np.empty(len(edges), np.int32)
    for node in range(nodes):
        for index in range(offsets[node], offsets[node + 1]):
            targets[starts[edges[index] + 1]] = node
            starts[edges[index] + 1] += 1
    return starts[: nodes + 1], targets
