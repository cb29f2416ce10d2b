"""Random programs, against an evaluation that takes one element at a time."""

import math
from functools import partial

import numpy as np
import pytest
from programs import evaluated, read
from scipy import stats

from custom_steps.graphs.model_graphs import ModelGraphs
from custom_steps.structure.states import candidate

N, T = 3, 6


class Writer:
    """An expression is its text, and a function of the nodes and the counters i and t."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.data = {"first": rng.integers(1, T, N), "other": rng.integers(1, N + 1, N)}
        self.data["x"] = rng.normal(size=(N, T))
        self.lines = ["for (i in 1:3) { k[i] ~ dcat(c(1, 2, 1)) }"]
        self.arrays, self.steps = ["x"], []
        for name in "abcde":
            self.define(name)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def leaf(self):
        a, j = self.pick(*self.arrays), int(self.rng.integers(1, T + 1))
        return self.pick(
            (f"{j / 4}", lambda v, i, t: j / 4),
            ("t", lambda v, i, t: t),
            (f"{a}[i, t]", lambda v, i, t: v[a][i - 1, t - 1]),
            (f"{a}[2, {j}]", lambda v, i, t: v[a][1, j - 1]),
            (f"{a}[other[i], 7 - t]", lambda v, i, t: v[a][v["other"][i - 1] - 1, T - t]),
            (
                f"{a}[k[other[i]], t]",
                lambda v, i, t: v[a][v["k"][v["other"][i - 1] - 1] - 1, t - 1],
            ),
            (f"sum({a}[i, 1:t])", lambda v, i, t: sum(v[a][i - 1, :t])),
            (f"mean({a}[i:3, t:6])", lambda v, i, t: v[a][i - 1 :, t - 1 :].mean()),
            (f"max({a}[k[i], t:6])", lambda v, i, t: max(v[a][v["k"][i - 1] - 1, t - 1 :])),
            (f"inprod({a}[, t], x[, 1])", lambda v, i, t: v[a][:, t - 1] @ v["x"][:, 0]),
        )

    def expression(self, depth=2):
        if not depth or self.rng.random() < 0.2:
            return self.leaf()
        (a, f), (b, g) = self.expression(depth - 1), self.expression(depth - 1)
        return self.pick(
            (f"({a} - {b})", lambda *at: f(*at) - g(*at)),
            (f"sin({a} * {b})", lambda *at: math.sin(f(*at) * g(*at))),
            (f"{a} / (1 + ({b})^2)", lambda *at: f(*at) / (1 + g(*at) ** 2)),
            (f"ifelse({a} > 0.1, {b}, -1)", lambda *at: g(*at) if f(*at) > 0.1 else -1),
        )

    def define(self, name):
        """Two relations share an array's rows, and the second may read what came before it."""
        for span, is_late in (("1:first[i]", False), ("(first[i] + 1):6", True)):
            text, value = self.expression()
            if is_late and self.rng.random() < 0.6:
                text = f"0.5 * {name}[i, t - 1] + cos({name}[i, first[i]]) + {text}"
                value = partial(self.recursion, name, value)
            is_random = self.rng.random() < 0.5
            relation = f"~ dnorm({text}, 4)" if is_random else f"<- {text}"
            self.lines.append(
                f"for (i in 1:3) {{ for (t in {span}) {{ {name}[i, t] {relation} }} }}"
            )
            own = (np.arange(1, T + 1) > self.data["first"][:, None]) == is_late
            self.steps.append((name, own, value, is_random))
            if is_random:
                seen = own & (self.rng.random((N, T)) < self.pick(0, 0.5, 1))
                data = self.data.setdefault(name, np.full((N, T), np.nan))
                data[seen] = self.rng.normal(size=seen.sum())
        self.arrays.append(name)

    @staticmethod
    def recursion(name, rest, v, i, t):
        row = v[name][i - 1]
        return 0.5 * row[t - 2] + math.cos(row[v["first"][i - 1] - 1]) + rest(v, i, t)

    def evaluate(self, drawn):
        """The nodes and the log density, taking only the latent elements from `drawn`."""
        v = {name: np.full((N, T), np.nan) for name in self.arrays} | {"k": drawn["k"]}
        v |= {name: values.copy() for name, values in self.data.items()}
        density = np.log(np.array([0.25, 0.5, 0.25])[v["k"] - 1]).sum()
        for name, own, value, is_random in self.steps:
            for i, t in np.argwhere(own):
                found = value(v, i + 1, t + 1)
                if np.isnan(v[name][i, t]):
                    v[name][i, t] = drawn[name][i, t] if is_random else found
                density += stats.norm.logpdf(v[name][i, t], found, 0.5) if is_random else 0
        return v, density


@pytest.mark.parametrize(
    "seed", [*range(25), *(pytest.param(k, marks=pytest.mark.slow) for k in range(25, 100))]
)
def test_a_random_program(seed):
    writer = Writer(seed)
    model = read("\n".join(writer.rng.permutation(writer.lines)), **writer.data)
    state = candidate(ModelGraphs(model), writer.rng)
    density, found = evaluated(model, state, ["k", *writer.arrays[1:]])
    expected, expected_density = writer.evaluate(found)
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], atol=1e-10)
    assert density == pytest.approx(expected_density)
