"""A density on a tape is the plain density, however its rows look their elements up."""

import tracemalloc

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize

import custom_steps as cs
from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory
from custom_steps.structure.model import structure_of
from custom_steps.updates import Block
from custom_steps.updates.gradients import taped_density


@pytest.mark.parametrize("seed", range(6))
def test_rows_in_any_order_and_with_any_gaps(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers([10, 3], [30, 14]).tolist()
    cells = rng.choice(rows * columns, int(rng.uniform(0.5, 1) * rows * columns), replace=seed % 2)
    i, j = np.divmod(cells, columns)
    x, y = rng.normal(size=i.size), rng.integers(2, size=i.size)

    def log_density(a, b, math):
        eta = math.exp(b[j]) * a[i] + x * b[0]
        # The logarithm has no value in some cells that no row fills.
        rest = math.log(1 + math.exp(a[i]) * (i - j + 0.5) * (i >= j))
        return (y * eta - math.logaddexp(0, eta) + rest).sum()

    with pm.Model() as model:
        pm.Potential("y", log_density(pm.Flat("a", shape=rows), pm.Flat("b", shape=columns), pt))
    block = Block(cs.Target(["a", "b"]).conditional(structure_of(model)))
    gradient, memory, point = Buffer(block.size), Memory(0), rng.normal(size=block.size)
    for variable, value in zip(block.variables, np.split(point, [rows]), strict=True):
        memory[variable][:] = value

    def exact(point):
        return log_density(*np.split(point, [rows]), np)

    for wanted in (None, gradient):
        code = Code()
        routine = code.routine(code.result(taped_density(code, block, wanted)))
        assert memory.link(routine)() == pytest.approx(exact(point))
    slopes = optimize.approx_fprime(point, exact, 1e-7)
    np.testing.assert_allclose(memory[gradient], slopes, rtol=1e-4, atol=1e-4)


def test_planning_a_regression_takes_few_copies_of_its_design():
    rng = np.random.default_rng(0)

    def peak(rows):
        X = rng.normal(size=(rows, 80))
        with pm.Model():
            eta = pm.Normal("a") + X @ pm.Normal("b", shape=80)
            pm.Bernoulli("y", logit_p=eta, observed=rng.integers(2, size=rows))
            tracemalloc.start()
            cs.plan()
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most / X.nbytes

    peak(2000)  # It imports what planning needs.
    assert peak(30_000) <= 4
