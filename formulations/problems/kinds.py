"""The kinds of problem."""

from collections.abc import Set
from enum import Enum


class Kind(Enum):
    """The kinds of problem, in which solvers say what they can do.

    Examples
    --------
    >>> ermopt.examples.three_points().kind
    <Kind.FREE_IA: 'free IA ERM'>
    """

    TABLE_CUT = "minimum cuts on tables"
    GRAPH_CUT = "minimum cuts on graphs"
    FREE_IA = "free IA ERM"
    SCORECARD = "scorecards"
    FINITE = "finite classes"
    OWN_CLASS = "unlisted classes of your own"
    LISTED_MIXTURE = "fair mixtures of a list"
    TWO_LIMIT_MIXTURE = "fair mixtures with between_gamma"
    IC_MIXTURE = "fair mixtures of IC rules"
    LEARNER_MIXTURE = "fair mixtures from a learner"
    LISTED_RULE = "one fair rule from a list"
    IC_RULE = "one fair IC rule"
    LEARNER_RULE = "one fair rule from a learner"
    TWO_LIMIT_RULE = "one unlisted fair rule with between_gamma"
    PRICED_MIXTURE = "other fair mixtures"
    PRICED_RULE = "other fair rules"
    TIERS = "tiers"
    QUANTILE_AMOUNTS = "amounts by absolute or quantile loss"
    SQUARED_AMOUNTS = "amounts by squared loss"


CUTS = frozenset({Kind.TABLE_CUT, Kind.GRAPH_CUT})
LISTS = frozenset({Kind.SCORECARD, Kind.FINITE})
STRATEGIC = CUTS | LISTS | {Kind.FREE_IA, Kind.OWN_CLASS}
AMOUNTS = frozenset({Kind.QUANTILE_AMOUNTS, Kind.SQUARED_AMOUNTS})
GRADED = AMOUNTS | {Kind.TIERS}  # the outcomes of all the others are yes or no
FAIR = frozenset(Kind) - STRATEGIC - GRADED
# Under gamma alone, the best mixtures of these are on one convex hull.
HULLS = frozenset(
    {Kind.LISTED_MIXTURE, Kind.IC_MIXTURE, Kind.LEARNER_MIXTURE}
    | {Kind.LISTED_RULE, Kind.IC_RULE, Kind.LEARNER_RULE}
)


def in_words(kinds: Set[Kind]) -> str:
    """Describe a set of kinds briefly."""
    parts = []
    for name, family in (("IC and IA ERM", STRATEGIC), ("fair ERM", FAIR)):
        has, lacks = (
            [k.value for k in Kind if k in family and (k in kinds) == side]
            for side in (True, False)
        )
        if len(lacks) < len(has) and len(lacks) < 3:
            parts.append(f"{name} except {' or '.join(lacks)}" if lacks else name)
        elif has:
            parts.append(", ".join(has))
    if kinds >= GRADED:
        parts.append("tiers and amounts")
    elif graded := [kind.value for kind in Kind if kind in GRADED & kinds]:
        parts.append(", ".join(graded))
    if len(missing := set(Kind) - set(kinds)) == 1:
        return f"everything except {missing.pop().value}"
    return "; ".join(parts) if missing else "everything"
