"""Factors of generalised linear models: a weight times a link of a linear predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from custom_steps.structure.derivatives import LINKS, degree, derivative
from custom_steps.structure.factors import Declined, Factor, involving, resplit
from custom_steps.structure.gaussian import is_quadratic
from custom_steps.symbolic import algebra as alg
from custom_steps.symbolic.expressions import ZERO, Expr, Read, Variable
from custom_steps.symbolic.rewriting import Substitution


@dataclass(frozen=True)
class Link:
    """`weight * op(predictor)`, concave in the predictor."""

    factor: Factor
    weight: Expr
    op: str
    predictor: Expr

    @property
    def trials(self) -> Expr:
        return self.weight if self.op == "log_ndtr" else alg.negate(self.weight)

    @property
    def can_augment(self) -> bool:
        return self.op != "exp" and self.trials.integer

    @property
    def curvature(self) -> Expr:
        """Minus the second derivative in the predictor."""
        eta = Variable("predictor", ())
        second = derivative(LINKS[self.op](Read(eta, ZERO)), eta)
        at_predictor = Substitution(variables={eta: lambda _: self.predictor})
        return alg.mul(-1, self.weight, at_predictor(second))

    def as_square(self, curvature: Variable) -> list[Factor]:
        """A quadratic factor with the given curvature on each row."""
        weight = Read(curvature, self.factor.rows.index)
        return resplit(
            replace(self.factor, value=alg.mul(-0.5, weight, alg.power(self.predictor, 2)))
        )

    def augmented(self, latent: Variable) -> list[Factor]:
        """The factor given a latent variable for each row, which makes it quadratic.

        That is a Polya-Gamma variable for the logit link, and a sum of normals for the probit.
        """
        value, eta = Read(latent, self.factor.rows.index), self.predictor
        linear, square = (
            (value, self.trials) if self.op == "log_ndtr" else (alg.mul(-0.5, self.trials), value)
        )
        density = alg.add(alg.mul(linear, eta), alg.mul(-0.5, square, alg.power(eta, 2)))
        return resplit(replace(self.factor, value=density))


def links_of(
    variables: Sequence[Variable], factors: Sequence[Factor]
) -> tuple[list[Link], list[Factor]]:
    """The variables' factors as links and quadratic ones. Raises `Declined` if any is neither."""
    links, quadratic = [], []
    for factor in involving(factors, variables):
        if is_quadratic(variables, [factor]):
            quadratic.append(factor)
        elif (link := _link(factor, variables)) is not None:
            links.append(link)
        else:
            raise Declined(f"not a generalised linear model in {factor}")
    return links, quadratic


def _link(factor: Factor, variables: Sequence[Variable]) -> Link | None:
    parts = alg.factors(factor.value)
    moving = [part for part in parts if not part.variables.isdisjoint(variables)]
    ops = {part.op for part in moving}
    if factor.is_constraint or not (ops == {"exp"} or (len(moving) == 1 and ops <= LINKS.keys())):
        return None
    weight = alg.mul(*(part for part in parts if part not in moving))
    link = Link(factor, weight, moving[0].op, alg.add(*(part.args[0] for part in moving)))
    return link if link.trials.bounds.low >= 0 and degree(link.predictor, variables) == 1 else None
