"""A sample's people: merged where they are alike, and dealt into folds."""

from collections.abc import Iterable

import numpy as np

from ermopt.instances.arrays import Array
from ermopt.instances.sample import Sample

_MOST_DEALT_EXACTLY = 10**9  # NumPy's limit for a hypergeometric draw
_HANDFUL = 50
_LIGHTEST = 1e-100  # of the heaviest person, so that no squared weight underflows


def handful(people: float) -> int:
    """Return how many people a range, or an approval, must rest on."""
    return int(np.clip(0.75 * np.sqrt(people), 1, _HANDFUL))


def rounded(values: Array) -> Array:
    """Scale numbers to at most 1 and drop their last digits, which a division may have changed."""
    fractions, powers = np.frexp(values / (np.abs(values).max() or 1))
    return np.asarray(np.ldexp(fractions.round(10), powers))


def merged(sample: Sample, traits: Iterable[Array]) -> tuple[Array, Sample]:
    """Merge the rows that agree in label, weight per person and all `traits`, and sort them.

    So a fit depends neither on the order of the rows, nor on whether they came grouped. Returns a
    row of each kind, and the sample of those.
    """
    rows = np.flatnonzero(sample.weights)
    people = sample.people[rows]
    each = np.maximum(rounded(sample.weights[rows] / people), _LIGHTEST)
    kinds = np.zeros(len(rows), np.int64)
    for values in (*(trait[rows] for trait in traits), sample.y[rows], each):
        ranks = np.unique(values, return_inverse=True)[1]
        if not kinds.any():
            kinds = ranks
        elif ranks.any():
            kinds = np.unique(kinds * len(rows) + ranks, return_inverse=True)[1]
        if kinds.max() + 1 == len(rows):
            break
    first = np.full(kinds.max() + 1, len(rows))
    np.minimum.at(first, kinds, np.arange(len(rows)))
    counts = np.bincount(kinds, people)
    return rows[first], Sample(first, sample.y[rows[first]], each[first], counts=counts)


def dealt(sample: Sample, parts: int, random: np.random.Generator) -> list[Array]:
    """Share each label's people equally among some parts. Return each part's people, by row.

    A row's people are drawn and not divided, or every part would repeat the sample's luck.
    """
    left = sample.people.copy()
    hands = []
    for remaining in range(parts, 0, -1):
        hand = np.zeros_like(left)
        size = -(-int(left.sum()) // remaining)
        favourable = round(size * int(left[sample.y].sum()) / max(int(left.sum()), 1))
        for rows, count in ((sample.y, favourable), (~sample.y, size - favourable)):
            if left[rows].sum() >= _MOST_DEALT_EXACTLY:
                hand[rows] = random.binomial(left[rows], 1 / remaining)
            elif count:
                hand[rows] = random.multivariate_hypergeometric(left[rows], count)
        left -= hand
        hands.append(hand)
    return [hand for hand in hands if hand.any()]
