"""QPBO (roof duality) for a binary pairwise energy that need not be submodular.

Every step looks only within a connected component, so frames that are concatenated into one
energy get the answers that they would get alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ctx_verifier.arrays import Bools, Floats, Ints

UNLABELLED = -1
_CAPACITY = 2.0**29  # SciPy's flow is in 32-bit integers, and a residual can be two capacities.


class Energy(NamedTuple):
    """E(y) = sum_i linear[i] y_i + sum_e weights[e] y_first[e] y_second[e]; y = 1 is pruned.

    Any pairwise energy on binary labels has this form. A positive weight is not submodular.
    """

    linear: Floats
    first: Ints
    second: Ints
    weights: Floats


def minimise(energy: Energy) -> Bools:
    """(n,) labels of low energy; True is pruned. An edge must join two different nodes.

    The nodes that QPBO labels agree with a global minimum. The rest start as kept and flip only
    while that lowers the energy, so the result is never worse than keeping every box.
    """
    if not len(energy.weights):
        return energy.linear < 0
    pruned, nodes, rest = _fix_dominated(energy)
    if len(nodes):
        labels = roof_duality(rest)
        pruned[nodes] = _descend(rest, labels == 1, labels == UNLABELLED)
    return pruned


def _sum_at_ends(energy: Energy, at_first: Floats, at_second: Floats) -> Floats:
    count = len(energy.linear)
    sums = np.bincount(energy.first, at_first, count) + np.bincount(energy.second, at_second, count)
    return np.asarray(sums, dtype=np.float64)


def _fix_dominated(energy: Energy) -> tuple[Bools, Ints, Energy]:
    """Label each node whose unary term outweighs its edges: the labels, and what is left."""
    pruned = np.zeros(len(energy.linear), dtype=np.bool_)
    nodes: Ints = np.arange(len(pruned))
    while True:
        linear, first, second, weights = energy
        below, above = np.minimum(weights, 0), np.maximum(weights, 0)
        prune = linear + _sum_at_ends(energy, above, above) < 0
        free = (linear + _sum_at_ends(energy, below, below) < 0) & ~prune
        pruned[nodes[prune]] = True
        if not free.any():
            return pruned, nodes[:0], energy
        if free.all():
            return pruned, nodes, energy
        linear = linear + _sum_at_ends(energy, weights * prune[second], weights * prune[first])
        edges = free[first] & free[second]
        renumber = np.cumsum(free) - 1
        nodes = nodes[free]
        energy = Energy(
            linear[free], renumber[first[edges]], renumber[second[edges]], weights[edges]
        )


def _in_integers(energy: Energy) -> tuple[Floats, Floats]:
    """The linear terms and weights, with each component scaled to fill the integer range."""
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import connected_components

    linear, first, second, weights = energy
    count, sizes = len(linear), np.abs(weights)
    links = csr_matrix((np.ones(len(first)), (first, second)), shape=(count, count))
    components, component = connected_components(links, directed=False)
    largest = np.full(components, 1e-100)
    np.maximum.at(largest, component, np.abs(linear) + _sum_at_ends(energy, sizes, sizes))
    scale = _CAPACITY / largest[component]
    return np.rint(linear * scale), np.rint(weights * scale[first])


def roof_duality(energy: Energy) -> Ints:
    """(n,) 1, 0 or UNLABELLED, by one maximum flow on a node for each y and each 1 - y.

    An arc u -> v costs its capacity when u = 1 and v = 0; the source is 1 and the sink 0.
    """
    # Most frames never get here, and importing these takes longer than many frames.
    from scipy.sparse import csr_matrix
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    first, second, count = energy.first, energy.second, len(energy.linear)
    linear, weights = _in_integers(energy)
    linear = linear + np.bincount(first, np.minimum(weights, 0), count)
    half = count + 1
    source, sink, nodes = count, count + half, np.arange(count)

    tails = np.concatenate([first, np.where(linear < 0, source, nodes)])
    heads = np.concatenate([second + half * (weights > 0), np.where(linear < 0, nodes, sink)])
    capacities = np.abs(np.concatenate([weights, linear])).astype(np.int32)
    arcs = np.concatenate([[tails, heads], (np.array([heads, tails]) + half) % (2 * half)], axis=1)
    graph = csr_matrix((np.tile(capacities, 2), arcs.astype(np.int32)), shape=(2 * half, 2 * half))

    solved = maximum_flow(graph, source, sink)
    flow = solved.flow if hasattr(solved, "flow") else solved.residual  # its name in SciPy 1.8
    residual = (graph - flow) > 0
    reached = np.zeros(2 * half, dtype=np.bool_)
    reached[breadth_first_order(residual, source, return_predecessors=False)] = True
    return np.where(reached[:count], 1, np.where(reached[half:-1], 0, UNLABELLED))


def _descend(energy: Energy, labels: Bools, free: Bools) -> Bools:
    """Flip free nodes while that lowers the energy; of two neighbours, the larger gain first."""
    linear, first, second, weights = energy
    earlier, later = np.minimum(first, second), np.maximum(first, second)
    while True:
        slope = linear + _sum_at_ends(energy, weights * labels[second], weights * labels[first])
        gain = np.where(labels, slope, -slope) * free
        flip = gain > 1e-9
        if not flip.any():
            return labels
        flip[np.where(gain[earlier] > gain[later], later, earlier)] = False
        labels = labels ^ flip
