"""A second checker of ermopt's solutions: python second_checker.py PROBLEM.json SOLUTION.json

For free IC ERM, and fair ERM over a list, it recomputes the objective by running the rule, and the
bound from the certificate. It ends with status 1 unless those and the status are as stated. It
reads no other figure, no note and no seal. format.md describes both files.
"""

import json
import sys
from collections import Counter
from decimal import Decimal, getcontext
from fractions import Fraction
from itertools import batched, groupby
from math import ceil, inf

BLANK = -1e300  # a blank's coordinate, below every value
ROUNDING = Fraction(1, 10**9)  # how far a stated figure may be out, for each unit of cost
GAP = Fraction(1, 10**7)  # the gap that counts as closed, for each unit of cost
getcontext().prec = 60  # for logarithms and powers; all else is in exact fractions


def insist(holds, what):
    if not holds:
        raise ValueError(what)


def exact(number):
    """Return a number as the decimal that was written."""
    return Fraction(repr(number))  # which fails for text, a flag or an infinity


def whole(array, least, most):
    """Return a stored array's values, which must be whole numbers in a range."""
    insist(all(type(v) is int and least <= v <= most for v in array["values"]), "a bad number")
    return array["values"]


def cost_of(rows, approvals):
    pairs = zip(rows, approvals, strict=True)
    return sum(row["approving"] if approved else row["refusing"] for row, approved in pairs)


def coordinates(features, values):
    """Place a row, so that it can report another just if it is as high in every coordinate."""
    fixed, movable = [], []
    for feature, value in zip(features, values, strict=True):
        move = feature["move"]
        if not move["blank"]:  # two opposite coordinates make it equal only itself
            fixed += [BLANK, -BLANK] if value is None else [value, -value]
            continue
        signs = [sign for sign, limit in ((1, move["up"]), (-1, move["down"])) if limit == 0]
        # If it can move both ways, all that is left to tell is whether it is blank.
        movable += [BLANK if value is None else sign * value for sign in signs or [0]]
    return tuple(fixed + movable)


def at_least(point, other):
    return all(ours >= theirs for ours, theirs in zip(point, other, strict=True))


def read_points(array):
    points = list(batched(map(float, map(exact, array["values"])), array["shape"][1], strict=True))
    insist(len(set(points)) == len(points), "the rule lists a point twice")
    return points


def read_trees(trees, fixed_axes):
    """Return a sum of trees as a function. It must rise in every axis but the fixed ones."""
    values = [float(exact(value)) for value in trees["values"]["values"]]
    axes = whole(trees["axes"], -1, inf)
    roots, left, right = (whole(trees[key], 0, inf) for key in ("roots", "left", "right"))
    lowest, highest = list(values), list(values)  # of the leaves under each node
    for node in reversed(range(len(values))):
        if axes[node] >= 0:
            low, high = left[node], right[node]
            insist(node < min(low, high), "a child comes before its parent")
            insist(axes[node] < fixed_axes or highest[low] <= lowest[high], "a tree falls")
            lowest[node] = min(lowest[low], lowest[high])
            highest[node] = max(highest[low], highest[high])

    def score(point):
        total = 0.0
        for node in roots:
            while axes[node] >= 0:
                node = left[node] if point[axes[node]] <= values[node] else right[node]
            total += values[node]
        return total

    return score


def rule_on_table(problem, rule):
    """Return a rule as a function of points. Its form makes it incentive compatible."""
    insist(rule["type"] == "dominance_rule", "the rule is of a kind that this does not check")
    for theirs, ours in zip(rule["columns"]["features"], problem["features"], strict=True):
        keys = (theirs.keys() | ours.keys()) - {"blank_words", "categories"}
        insist(all(theirs.get(key) == ours.get(key) for key in keys), "the rule has other columns")
    accepted, refused = read_points(rule["accepted"]), read_points(rule["refused"])
    fixed_axes = 2 * sum(not feature["move"]["blank"] for feature in problem["features"])
    score = None if rule["fill"] is None else read_trees(rule["fill"], fixed_axes)

    def approves(point):
        if any(at_least(point, other) for other in accepted):
            return True
        undecided = score is not None and not any(at_least(other, point) for other in refused)
        return undecided and score(point) > rule["cutoff"]

    return approves


def rule_on_graph(problem, rule):
    insist(rule["type"] == "node_rule", "the rule is of a kind that this does not check")
    insist(rule["nodes"]["column"] == problem["column"], "the rule reads another column")
    nodes = rule["nodes"]["graph"]["nodes"]
    insist(nodes["numbers"]["values"] + nodes["words"] == problem["nodes"], "it has other nodes")
    accepted = [flag is True for flag in rule["accepted"]["values"]]
    insist(all(accepted[a] >= accepted[b] for a, b in problem["edges"]), "a lie pays")
    return accepted.__getitem__


def check_ic(problem, rule, certificate):
    """Return the rule's cost, and a bound on that of every incentive-compatible rule."""
    rows, on_graph = problem["rows"], "edges" in problem
    if on_graph:
        points = [row["node"] for row in rows]
        named = range(len(problem["nodes"]))  # the points, as a flow names them
        edges = set(map(tuple, problem["edges"]))
    else:
        points = named = [coordinates(problem["features"], row["values"]) for row in rows]
    if rule["type"] == "constant":
        approvals = [rule["accept"] is True] * len(rows)
    else:
        approves = (rule_on_graph if on_graph else rule_on_table)(problem, rule)
        approvals = list(map(approves, points))

    # If a head can report a tail, then f(tail) <= f(head). So adding amount * (f(tail) - f(head))
    # never raises a rule's cost, and leaves a term for each point that is least at f = 0 or f = 1.
    insist(certificate["type"] == "flow_certificate", "the certificate is no flow")
    refusing, approving = Counter(), Counter()
    for row, point in zip(rows, points, strict=True):
        refusing[point] += row["refusing"]
        approving[point] += row["approving"]
    flow, unit = certificate["flow"], 1 / exact(problem["scale"])
    part = unit / max(exact(certificate["parts"]), 1)
    ends = (whole(flow[key], 0, len(named) - 1) for key in ("tails", "heads"))
    for tail, head, amount in zip(*ends, whole(flow["amounts"], 0, inf), strict=True):
        possible = (head, tail) in edges if on_graph else at_least(named[head], named[tail])
        insist(possible, "the flow runs along a report that nobody can make")
        approving[named[tail]] += amount * part
        approving[named[head]] -= amount * part
    bound = sum(min(refusing[point], approving[point]) for point in approving)
    if all((row["refusing"] + row["approving"]) % unit == 0 for row in rows):
        bound = ceil(bound / unit) * unit  # every rule's cost is a whole number of units
    return cost_of(rows, approvals), bound


def entropy(benefits, alpha):
    """Return the generalized entropy index of some (weight, benefit) pairs."""
    total = sum(weight for weight, _ in benefits)
    mean = sum(weight * benefit for weight, benefit in benefits) / total
    index, alpha = Decimal(0), Decimal(str(alpha))
    for weight, benefit in benefits:
        if weight and mean:
            share, ratio = weight / total, benefit / mean
            share, x = (Decimal(each.numerator) / each.denominator for each in (share, ratio))
            if alpha == 0:
                index -= share * x.ln()
            elif alpha == 1:
                index += share * x * x.ln() if x else 0
            else:
                index += share * (x**alpha - 1) / (alpha * (alpha - 1))
    return Fraction(index)


def measure(problem, counts):
    """From the weight by group and decision less label, return the index and its between term."""
    a, c = exact(problem["a"]), exact(problem["c"])
    benefits, sizes, sums = Counter(), Counter(), Counter()
    for (group, error), weight in counts.items():
        benefits[a * error + c] += weight
        sizes[group] += weight
        sums[group] += weight * (a * error + c)
    people = [(weight, benefit) for benefit, weight in benefits.items()]
    groups = [(size, sums[group] / size) for group, size in sizes.items() if size]
    return entropy(people, problem["alpha"]), entropy(groups, problem["alpha"])


def run(problem, approvals):
    """Return a rule's cost, index and between term."""
    counts = Counter()
    for row, approved in zip(problem["rows"], approvals, strict=True):
        counts[row["group"], approved - row["label"]] += row["weight"]
    return cost_of(problem["rows"], approvals), *measure(problem, counts)


def every_rule(problem):
    """Yield the cost, index and between term of each rule in the class."""
    if "candidates" in problem:
        yield from (run(problem, approvals) for approvals in problem["candidates"].values())
        return
    rows, counts = problem["rows"], Counter()
    for row in rows:
        counts[row["group"], -row["label"]] += row["weight"]
    cost = cost_of(rows, [False] * len(rows))
    yield cost, *measure(problem, counts)
    for _, tied in groupby(sorted(rows, key=lambda row: -row["score"]), lambda row: row["score"]):
        for row in tied:  # the cut-off falls to their score
            counts[row["group"], -row["label"]] -= row["weight"]
            counts[row["group"], 1 - row["label"]] += row["weight"]
            cost += row["approving"] - row["refusing"]
        yield cost, *measure(problem, counts)


def listed_approvals(problem, rule):
    if "candidates" in problem:
        insist(rule["type"] == "column_rule", "the rule is not in the class")
        return problem["candidates"][rule["name"]]
    if rule["type"] == "constant":
        return [rule["accept"] is True] * len(problem["rows"])
    insist(rule["type"] == "threshold", "the rule is not in the class")
    insist([rule["score"], rule["blank_codes"]] == problem["column"], "it reads another column")
    return [row["score"] >= rule["cutoff"] for row in problem["rows"]]


def check_fair(problem, rule, certificate):
    """Return the rule's cost, if there is a rule, and a bound on that of every one allowed."""
    limits = [exact(limit) for limit in (problem["gamma"], *problem["between_gamma"])]

    def excesses(measured):
        return [value - limit for value, limit in zip(measured[1:], limits, strict=False)]

    def is_fair(measured):
        pairs = zip(excesses(measured), limits, strict=True)
        return all(excess <= ROUNDING * limit + ROUNDING**2 for excess, limit in pairs)

    cost = None
    if rule is not None and rule["type"] == "mixture":
        insist(problem["randomized"], "the problem asks for one rule")
        insist(rule["by_draw"] is False, "a drawn member decides")
        weights = [exact(weight) for weight in rule["weights"]["values"]]
        insist(min(weights) >= 0 and abs(sum(weights) - 1) < ROUNDING, "it is no distribution")
        members = [run(problem, listed_approvals(problem, each)) for each in rule["members"]]
        pairs = list(zip(weights, members, strict=True))
        mean = [sum(weight * member[k] for weight, member in pairs) for k in range(3)]
        insist(is_fair(mean), "the mixture breaks a limit")
        cost, rule = mean[0], rule["single"]
    if rule is not None:
        measured = run(problem, listed_approvals(problem, rule))
        insist(is_fair(measured), "the rule that decides breaks a limit")
        cost = measured[0] if cost is None else cost

    # At prices that are not negative, no mixture that meets the limits costs less than the least
    # Lagrangian of any one rule. If that leaves out the cost and is above 0, none meets them.
    insist(certificate["type"] == "lagrangian", "the certificate has no multipliers")
    rules = list(every_rule(problem))
    if not problem["randomized"]:
        return cost, min((each[0] for each in rules if is_fair(each)), default=inf)
    error, *prices = (exact(certificate["multipliers"][k]) for k in ("error", "index", "between"))
    insist(error in (0, 1) and min(prices) >= 0, "a multiplier is negative")
    charges = [sum(p * e for p, e in zip(prices, excesses(each), strict=False)) for each in rules]
    if error == 0:
        return cost, inf if min(charges) > max(prices) * ROUNDING**3 else 0
    pairs = zip(rules, charges, strict=True)
    return cost, min(each[0] + problem["total"] * charge for each, charge in pairs)


def check(problem, solution):
    """Raise an error unless a solution's objective, bound and status are true of a problem."""
    insist(solution["format"] in (2, 3), "this reads formats 2 and 3")
    insist(solution["fingerprint"] == problem["fingerprint"], "it solves another problem")
    insist(solution["proof"] == "checked", "the bound is a solver's word")
    for row in problem["rows"]:
        row["weight"] = exact(row["weight"])
        stake = row["weight"] * exact(row["cost"])
        row["refusing"], row["approving"] = (stake, 0) if row["label"] else (0, stake)
    total = problem["total"] = sum(row["weight"] for row in problem["rows"])
    size = max(exact(row["cost"]) for row in problem["rows"])
    checker = check_ic if problem["problem"] == "ic" else check_fair
    cost, bound = checker(problem, solution["classifier"], solution["certificate"])
    if cost is None:
        stated = solution["status"], solution["objective"]
        insist(stated == ("infeasible", None) and bound == inf, "it has no rule and no proof")
        return
    objective, bound = cost / total, max(bound, 0) / total
    insist(abs(exact(solution["objective"]) - objective) <= ROUNDING * size, "wrong objective")
    for key in ("bound", "checked_bound"):
        insist(exact(solution[key]) <= min(bound, objective) + ROUNDING * size, "wrong bound")
    statuses = ("optimal", "feasible") if objective - bound <= GAP * size else ("feasible",)
    insist(solution["status"] in statuses, "wrong status")


if __name__ == "__main__":
    try:
        with open(sys.argv[1], "rb") as first, open(sys.argv[2], "rb") as second:
            check(json.load(first), json.load(second))
    except (ArithmeticError, AttributeError, LookupError, OSError, TypeError, ValueError) as error:
        sys.exit(f"NOT verified: {error!r}")
    print("verified: the objective, the bound and the status are as stated")
