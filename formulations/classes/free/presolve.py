"""Reductions of free IA ERM that keep its optimum."""

from typing import Any, NamedTuple

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.compiled.kernels import Kernel, helper


class Core(NamedTuple):
    """What presolve leaves open, and the positives it lets in for nothing, as indices."""

    positives: Array
    negatives: Array
    reports: Array
    admitted: Array


def presolve(to_positives: Any, to_negatives: Any) -> Core:
    """Reduce two sparse matrices of reports, by the positives and negatives who can make them.

    A report that no negative can make is accepted. One that no remaining positive can make is
    dropped, and so is one that another beats, with all of its positives and no other negative.
    """
    costless = np.diff(to_negatives.indptr) == 0
    admitted = to_positives[costless].sum(axis=0) > 0
    positives = np.flatnonzero(~admitted)
    reports = np.flatnonzero(~costless)
    # Dropping reports makes none costless and changes no other's people, so one pass is enough.
    to_positives = to_positives[reports][:, positives].sorted_indices()
    to_negatives = to_negatives[reports].sorted_indices()
    rivals = to_positives.T.tocsr()
    arrays = *as_lists(to_positives), *as_lists(to_negatives), *as_lists(rivals)
    keep = _unbeaten.sized(10 * (to_positives.nnz + to_negatives.nnz))(*arrays)
    negatives = np.flatnonzero(to_negatives[keep].sum(axis=0))
    return Core(positives, negatives, reports[keep], np.flatnonzero(admitted))


def as_lists(matrix: Any) -> tuple[Array, Array]:
    """Return a sparse matrix's row starts and columns, in the one type that kernels compile for."""
    return matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64)


@helper
def _within(starts: Array, members: Array, inner: int, outer: int) -> bool:
    at, stop = starts[outer], starts[outer + 1]
    if starts[inner + 1] - starts[inner] > stop - at:
        return False
    for slot in range(starts[inner], starts[inner + 1]):
        while at < stop and members[at] < members[slot]:
            at += 1
        if at == stop or members[at] != members[slot]:
            return False
    return True


@Kernel
def _unbeaten(
    win_starts: Array,
    winners: Array,
    loss_starts: Array,
    losers: Array,
    rival_starts: Array,
    rivals: Array,
) -> Array:
    reports = len(win_starts) - 1
    keep = np.empty(reports, np.bool_)
    # One bit for each person, folded into a word, rules out most pairs at a glance.
    win_bits = np.zeros(reports, np.int64)
    loss_bits = np.zeros(reports, np.int64)
    for report in range(reports):
        keep[report] = win_starts[report + 1] > win_starts[report]
        for slot in range(win_starts[report], win_starts[report + 1]):
            win_bits[report] |= 1 << winners[slot] % 61
        for slot in range(loss_starts[report], loss_starts[report + 1]):
            loss_bits[report] |= 1 << losers[slot] % 61
    for report in range(reports):
        start = 0
        stop = len(rivals) if keep[report] else 0
        for slot in range(win_starts[report], win_starts[report + 1]):
            person = winners[slot]
            if rival_starts[person + 1] - rival_starts[person] < stop - start:
                start, stop = rival_starts[person], rival_starts[person + 1]
        for slot in range(start, stop):
            rival = rivals[slot]
            if (
                keep[rival]
                and rival != report
                and not (
                    win_bits[report] & ~win_bits[rival] | loss_bits[rival] & ~loss_bits[report]
                )
                and _within(win_starts, winners, report, rival)
                and _within(loss_starts, losers, rival, report)
            ):
                keep[report] = False
                break
    return keep
