"""The certificate of a minimum cut."""

from dataclasses import dataclass

from ermopt.formulations.certificates.arithmetic import bound_of, least_terms, on_points, too_fine
from ermopt.formulations.evidence import Certificate, Check, Finding
from ermopt.formulations.models.closure import Closure
from ermopt.formulations.problems.kinds import CUTS
from ermopt.formulations.problems.problem import Problem
from ermopt.formulations.stored.schema import WHOLE, record, stored
from ermopt.instances.arrays import Array
from ermopt.instances.reporting.order import Flow


@stored("flow_certificate", flow=record(Flow), parts=WHOLE)
@dataclass(frozen=True, eq=False)
class FlowCertificate(Certificate):
    r"""Amounts on pairs (tail, head) in which the head can reach the tail.

    An IC rule has :math:`f_{tail} \le f_{head}`. So with P and N the costs of refusing and of
    accepting a point, and any amounts that are not negative,

    .. math:: \text{error} \ge \sum_i \min(P_i, N_i + \text{out}_i - \text{in}_i)

    Attributes
    ----------
    flow : Flow
        Tails and heads are rows of a table, or positions among a graph's nodes, joined by an edge.
    parts : int
        The amounts are in units cut into this many parts.

    References
    ----------
    Zhang and Conitzer, *Incentive-Aware PAC Learning*, Appendix C.

    Examples
    --------
    >>> flow = ermopt.solve(ermopt.examples.detour()).certificate.flow
    >>> flow.amounts
    array([1, 1])
    """

    flow: Flow
    parts: int = 1

    def suits(self, problem: Problem) -> bool:
        return problem.kind in CUTS

    @classmethod
    def from_duals(
        cls, closure: Closure, tails: Array, heads: Array, duals: Array
    ) -> FlowCertificate:
        """Round the duals of the rows ``f[tails] - f[heads] <= 0``, on a closure's points."""
        flow = Flow(tails, heads, closure.weights.whole_duals(duals))
        return cls(flow.select(flow.amounts > 0).named(closure.order), closure.weights.fine)

    def check(self, problem: Problem) -> Finding:
        closure = problem.once(Closure.of)
        weights = closure.weights
        flow, invalid = on_points(closure.order, self.flow)
        invalid += too_fine(self.parts, weights)
        valid = Check("flow.valid", "the flow runs along possible reports", invalid)
        if not valid.holds:
            return Finding(0.0, (valid,))
        refuse = weights.positive * self.parts
        accept = weights.negative * self.parts + flow.outflow(len(refuse))
        least = least_terms(closure, refuse, accept)
        return Finding(bound_of(least, self.parts, weights) / problem.sample.total, (valid,))
