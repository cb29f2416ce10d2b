"""Our compiled arithmetic against PyTensor's, one operation at a time and in random graphs."""

import itertools
import math

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import CheckParameterValue, ParameterValueError
from pytensor import ifelse
from pytensor.compile.mode import Mode
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph.traversal import applys_between
from pytensor.raise_op import Assert
from pytensor.tensor import special
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.shape import Shape_i

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import Buffer, Memory
from custom_steps.graphs import op_rules, scalar_ops
from custom_steps.graphs.interpreter import Compiled
from custom_steps.graphs.lowering import Lowering
from custom_steps.graphs.tensors import Tensor
from custom_steps.symbolic.expressions import Computed, Read, Variable

INF, NAN = math.inf, math.nan
# The algebra's rules depend on what the bounds prove, so each kind of range gets its own values.
RANGES = {
    "anything": (-INF, INF, [0, 1, -1, 0.5, 2.5, -2.5, 3, INF, -INF, NAN]),
    "real": (-1e300, 1e300, [0, 1, -1, 0.5, 2.5, -2.5, 3, 0.3, -7.25, 12]),
    "positive": (1e-300, 1e300, [1, 0.5, 2.5, 3, 0.3, 1e-3, 2, 7.25, 0.1, 12]),
    "unit": (0, 1, [0, 1, 0.5, 0.25, 0.1, 0.3, 0.9, 0.999, 1e-3, 0.75]),
}
AS_WRITTEN = Mode(linker="py", optimizer=None)


class Inputs:
    """PyTensor variables, each with its values and the variable that stands for it in our code."""

    def __init__(self):
        self.values, self.ours = {}, {}

    def add(self, values, lower, upper, dtype="float64"):
        values = np.asarray(values, dtype)
        x = pt.tensor(f"x{len(self.values)}", dtype=dtype, shape=values.shape)
        self.values[x] = values
        self.ours[x] = Variable(x.name, values.shape, lower, upper, discrete=dtype != "float64")
        return x

    def compiled(self, graphs, *, strictly=True):
        tensors = {x: Tensor.reading(v, v.shape) for x, v in self.ours.items()}
        lower = Lowering(tensors, lambda: {x.name: value for x, value in self.values.items()})
        flats = [(lower.strictly if strictly else lower)(graph).flat for graph in graphs]
        memory, buffers = Memory(0), [Buffer(flat.axis.size) for flat in flats]
        for x, variable in self.ours.items():
            memory[variable][:] = self.values[x].ravel()
        # Numba's time grows faster than a routine's length.
        for batch in itertools.batched(zip(flats, buffers, strict=True), 15, strict=False):
            code = Code()
            for flat, buffer in batch:
                sources = (n.source for n in flat.value.walk() if isinstance(n, Read))
                in_python = (
                    isinstance(s, Computed) and not s.function.is_compiled for s in sources
                )
                assert not (strictly and any(in_python)), "an operation has no rule"
                code.fill(buffer, flat)
            memory.link(code.routine())()
        memory.raise_fault("computing")
        return [memory[b].reshape(flat.shape) for b, flat in zip(buffers, flats, strict=True)]

    def as_written(self, graphs):
        function = pytensor.function(
            list(self.values), graphs, AS_WRITTEN, on_unused_input="ignore"
        )
        with np.errstate(all="ignore"):
            return [np.asarray(x, float) for x in function(*self.values.values())]

    def rewritten(self, graph):
        (result,) = Compiled(list(self.values), [graph], in_python=True)(*self.values.values())
        return np.asarray(result, float)

    def assert_agreement(self, graphs, *, excused=lambda graph: False, **options):
        """PyTensor's rewrites change some values, such as x / x at 0, so either of its may hold."""
        pairs = self.compiled(graphs, **options), self.as_written(graphs)
        faults = []
        for graph, ours, theirs in zip(graphs, *pairs, strict=True):
            assert ours.shape == theirs.shape
            wrong = ~close(ours, theirs, graph)
            if wrong.any():
                wrong &= ~close(ours, self.rewritten(graph), graph) & ~np.asarray(excused(graph))
            if wrong.any():
                at = {x: v[wrong][:3] for x, v in self.values.items() if v.shape == wrong.shape}
                found = f"{ours[wrong][:3]}, not {theirs[wrong][:3]}"
                faults.append(f"{pytensor.printing.pp(graph)} is {found}, at {at}")
        assert not faults, "\n".join(faults)


def close(ours, theirs, graph):
    tolerance = 1e-9 if graph.dtype == "float64" else 1e-3 if "float" in graph.dtype else 0
    return np.isclose(ours, theirs, rtol=tolerance, atol=tolerance / 100, equal_nan=True)


def elementwise(name):
    scalar_op = getattr(ps, name, None) or getattr(ps.math, name)
    op = next(x for x in vars(ps).values() if type(x) is scalar_op)
    return Elemwise(op), 2 if op.nin < 0 else op.nin


BITWISE = ["AND", "OR", "XOR", "Invert"]
REAL_OPS = {name: elementwise(name) for name in scalar_ops.RULES["f"] if name != "Cast"}
INTEGER_OPS = [
    *("Add", "Sub", "Mul", "Neg", "Abs", "Sign", "Sqr", "IntDiv", "Mod", "TrueDiv", "Maximum"),
    *("Minimum", "Clip", "Switch", "LT", "EQ", "Floor"),
]


def every_combination(inputs, values, *bounds, **options):
    return [
        inputs.add(x, *bounds, **options)
        for x in zip(*itertools.product(values, repeat=3), strict=True)
    ]


def test_every_elementwise_rule_is_tested():
    tested = {*REAL_OPS, *BITWISE, "Cast"}
    assert all(set(rules) <= tested for rules in scalar_ops.RULES.values())


@pytest.mark.parametrize("kind", RANGES)
def test_each_operation_on_reals(kind):
    *bounds, values = RANGES[kind]
    inputs = Inputs()
    x = every_combination(inputs, values, *bounds)
    names = [name for name in REAL_OPS if name != "Gamma" or kind == "positive"]
    graphs = [op(*x[:count]) for op, count in map(REAL_OPS.get, names)]
    for constant in (0.0, 2.0, -1.0, 0.5, INF, -INF, NAN):
        binary = [op for op, count in REAL_OPS.values() if count == 2]
        graphs += [op(*pair) for op in binary for pair in ([x[0], constant], [constant, x[0]])]
    graphs += [pt.clip(x[0], 0, x[0]), pt.clip(x[0], x[0], 1), pt.clip(x[0], 2, 1)]
    inputs.assert_agreement(graphs)


@pytest.mark.parametrize("dtype", ["int64", "int8", "uint8", "int16"])
def test_each_operation_on_integers(dtype):
    inputs, limits = Inputs(), np.iinfo("int16" if dtype == "int64" else dtype)
    values = np.clip([0, 1, -1, 2, 3, -7, 100, limits.min, limits.max], limits.min, limits.max)
    x = every_combination(inputs, values, limits.min, limits.max, dtype=dtype)
    graphs = [op(*x[:count]) for op, count in map(REAL_OPS.get, INTEGER_OPS)]
    graphs += [x[0].astype(other) for other in ("bool", "int8", "uint8", "int32", "float64")]
    graphs += [x[0] ** 3, x[0] ** (abs(x[1]) % 4), (x[0] * 0.7).astype("int64"), x[0].sum()]
    graphs += [x[0][:40].cumsum(), x[0] @ x[1], pt.zeros(2, dtype)[np.arange(729) % 2].inc(x[0])]
    inputs.assert_agreement(graphs)


def test_each_operation_on_booleans():
    inputs = Inputs()
    bits = every_combination(inputs, [0, 1], 0, 1, dtype="int64")
    x = [pt.eq(bit, 1) for bit in bits]
    names = [*BITWISE, "Add", "Mul", "Maximum", "Minimum", "Switch", "EQ", "LT"]
    graphs = [op(*x[:count]) for op, count in map(elementwise, names)]
    graphs += [op(*bits[:2]) for op, _ in map(elementwise, BITWISE[:3])]
    graphs += [
        x[0] @ x[1],
        x[0].cumsum(),
        x[0].sum(),
        x[0].any(),
        x[0].all(),
        x[0][:2].inc(np.True_),
    ]
    graphs += [pt.dot(x[0].reshape((2, 4)), x[1].reshape((4, 2))), x[0].prod(), x[0].max()]
    inputs.assert_agreement(graphs)


def test_ties_fall_as_they_are_written():
    inputs = Inputs()
    k = inputs.add(np.arange(1, 1001), 1, 1000, dtype="int64")
    reals = [
        k / 10,
        k / 49,
        k * 0.1 * 3,
        0.1 * (k + 2),
        k * 0.1 + 0.2,
        k * 0.3 - 0.1 * (k - 2),
        1 / (1 / k),
        pt.sqrt(k) ** 2,
    ]
    reals += [pt.log2(k), pt.log10(k), (k / 10)[::-1], (k * 0.1).astype("float32"), 3.0 ** (k % 9)]
    jumps = [pt.floor, pt.ceil, pt.round, lambda x: x <= 0.3, lambda x: pt.eq(x, 0.9)]
    jumps += [lambda x: x // 0.1, lambda x: x % 0.5, lambda x: x.astype("int64")]
    graphs = [jump(x) for x in reals for jump in jumps]
    for graph, ours, theirs in zip(
        graphs, inputs.compiled(graphs), inputs.as_written(graphs), strict=True
    ):
        np.testing.assert_allclose(
            ours, theirs, atol=1e-12, err_msg=pytensor.dprint(graph, file="str")
        )


def array_graphs(m, v, i):
    """Graphs of a 3 x 4 matrix, a vector of 12 and three indices."""
    square = m[:, :3]
    reductions = [pt.sum, pt.prod, pt.max, pt.min, pt.any, pt.all, pt.logsumexp]
    return [
        *(reduce(m, axis=axis) for reduce in reductions for axis in (0, 1)),
        *(reduce(v) for reduce in reductions),
        *(run(m, axis=axis) for run in (pt.cumsum, pt.cumprod) for axis in (0, 1)),
        *(special.softmax(m, axis=1), special.log_softmax(m, axis=0), pt.logaddexp(m, v[:4])),
        *(pt.sort(m, axis=0), pt.sort(v), pt.argsort(m, kind="stable"), pt.median(v)),
        *(m.T, m.reshape((2, 6)), m.diagonal(), Repeat(axis=0)(m, np.array([2, 0, 1]))),
        *(m[1], m[:, ::-2], m[[0, 2], [1, 1]], m[i], m[i, i], v[np.arange(12) % 3 == 0], v[i[0]]),
        *(m[1].set(v[:4]), m[:, 1].inc(v[0]), v[[1, 1, 2]].inc(v[:3]), v[[4, 2]].set(1.0)),
        *(v[i].inc(v[:3]), pt.alloc(v[:4], 2, 4), pt.fill(m, v[0]), pt.stack([v[0], 1.0, v[3]])),
        *(pt.concatenate([m, m[:1]]), pt.split(v, [5, 7], n_splits=2)[1], m.shape[0] * v),
        *(Shape_i(1)(m) + v, pt.specify_shape(v, 12), DeepCopyOp()(v), ViewOp()(v)),
        *(pt.dot(m, m.T), pt.stack([m, m]) @ v.reshape((4, 3)), square @ v[:3]),
        *(
            ifelse(v[0] > 0.4, m, 2 * m),
            ifelse(pt.as_tensor(np.True_), v, 2 * v),
            Assert()(v, np.True_),
        ),
        pt.tensor_from_scalar(ps.exp(pt.scalar_from_tensor(v[0]))),
    ]


def array_inputs(kind, seed):
    *bounds, values = RANGES[kind]
    inputs, rng = Inputs(), np.random.default_rng(seed)
    m, v = (inputs.add(rng.choice(values, shape), *bounds) for shape in ((3, 4), 12))
    return inputs, (m, v, inputs.add(rng.integers(-3, 3, 3), -3, 2, dtype="int64"))


def matrix_graphs(m):
    spread = m @ m.T + np.eye(3)
    factor = pt.linalg.cholesky(spread)
    solved = [pt.linalg.solve(spread, m), pt.linalg.solve(spread, m[:, 0])]
    triangular = [pt.linalg.solve_triangular(spread, m, lower=lower) for lower in (True, False)]
    return [factor, pt.linalg.inv(spread), *solved, *triangular]


def test_every_array_rule_is_tested():
    _, (m, v, i) = array_inputs("real", 0)
    graphs = [*array_graphs(m, v, i), *matrix_graphs(m)]
    used = {op_rules.lower_op.dispatch(type(node.op)) for node in applys_between([], graphs)}
    rules = op_rules.lower_op.registry
    assert not [kind for kind, rule in rules.items() if rule not in used and kind is not object]


@pytest.mark.parametrize("kind", RANGES)
def test_each_operation_on_arrays(kind):
    for seed in range(8):
        inputs, variables = array_inputs(kind, seed)
        matrices = matrix_graphs(variables[0]) if kind != "anything" else []
        infinite = np.isposinf(inputs.values[variables[0]])

        def has_inf_over_inf(graph, infinite=infinite):
            op = graph.owner.op
            is_softmax = isinstance(op, special.Softmax | special.LogSoftmax)
            return is_softmax and infinite.any(axis=op.axis, keepdims=True)

        inputs.assert_agreement([*array_graphs(*variables), *matrices], excused=has_inf_over_inf)


def test_a_failed_check_of_parameters_is_minus_infinity():
    inputs = Inputs()
    x = inputs.add([1.0, -1.0], -9, 9)
    checked = [CheckParameterValue()(x, x[i] > 0) for i in range(2)]
    np.testing.assert_array_equal(inputs.compiled(checked), [[1, -1], [-INF, -INF]])
    with pytest.raises(ParameterValueError):
        inputs.as_written(checked)


def test_operations_without_a_rule_are_left_to_pytensor():
    inputs = Inputs()
    x = inputs.add([0.5, -2.0, 3.0, 1.0], -9, 9)
    graphs = [abs(x + 2j), pt.real(pt.exp(1j * x)), pt.gamma(x + 0.25), pt.sort(pt.tile(x, 20))]
    inputs.assert_agreement(graphs, strictly=False)


def random_graph(rng, leaves, depth):
    if depth == 0 or rng.random() < 0.1:
        if rng.random() < 0.25:
            return pt.constant(rng.choice([0, 1, -1, 2, 0.5, 3]), dtype="float64")
        return leaves[rng.integers(len(leaves))]
    common = ["Add", "Sub", "Mul", "TrueDiv", "Exp", "Log", "Pow", "Sqrt", "Sqr", "Switch"]
    names = common if rng.random() < 0.6 else [name for name in REAL_OPS if name != "Gamma"]
    op, count = REAL_OPS[rng.choice(names)]
    return op(*(random_graph(rng, leaves, depth - 1) for _ in range(count))).astype("float64")


# Where a function magnifies the last digit of its argument without limit.
SENSITIVE = {"Log1p": [-1], "ArcSin": [-1, 1], "ArcCos": [-1, 1], "GammaLn": [1, 2]}


def is_indeterminate(inputs, graph):
    """Where 0 / 0, 0 * inf or inf - inf decides the value, or the last digit of a real does."""
    nodes = list(applys_between([], [graph]))
    variables = list({x: None for node in nodes for x in (*node.inputs, *node.outputs)})
    values = dict(zip(variables, inputs.as_written(variables), strict=True))
    found = np.False_
    for node in nodes:
        name = type(getattr(node.op, "scalar_op", None)).__name__
        given, result = [values[x] for x in node.inputs], values[node.out]
        if name in ("Add", "Sub", "Mul", "TrueDiv"):  # The algebra may cancel these, as limits.
            found = found | (np.isnan(result) & ~np.isnan(given[0]) & ~np.isnan(given[1]))
        # What is always zero may be folded, and PyTensor takes 0 * NaN for 0.
        factors = {"Mul": given, "TrueDiv": given[:1]}.get(name, [])
        found = found | any((x == 0).all() for x in factors)
        if name in ("TrueDiv", "Reciprocal", "Pow", "ArcTan2"):  # The sign of a zero is not kept.
            found = found | (given[name == "TrueDiv"] == 0)
        if name in ("Sin", "Cos", "Tan", "Mod"):
            found = found | (abs(given[0]) > 1e5)
        computed = [x for x in node.inputs if x.owner and isinstance(x.owner.op, Elemwise)]
        if name in SENSITIVE and computed:
            found = found | (abs(given[0][..., None] - SENSITIVE[name]) < 1e-5).any(axis=-1)
        if name == "Clip" and computed:  # It jumps at its lower bound, if the two are crossed.
            found = found | (np.isclose(*given[:2], rtol=1e-12, atol=0) & (given[1] > given[2]))
        if name == "Exp":  # The algebra may never form a value that overflows.
            found = found | (np.isinf(result) & np.isfinite(given[0]))
        if scalar_ops.jumps(node) and computed:
            with np.errstate(all="ignore"):
                ratio = given[0] / given[1] if len(given) > 1 else 2 * given[0]
                found = found | (abs(ratio - np.rint(ratio)) < 1e-9)
    return found


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(s, marks=pytest.mark.slow) for s in range(4, 40))]
)
def test_random_graphs(seed):
    inputs, rng = Inputs(), np.random.default_rng(seed)
    leaves = [inputs.add(rng.choice(values, 300), *bounds) for *bounds, values in RANGES.values()]
    leaves.append(inputs.add(rng.integers(2, size=300), 0, 1, dtype="int64").astype("float64"))
    graphs = [random_graph(rng, leaves, 3) for _ in range(60)]
    inputs.assert_agreement(graphs, excused=lambda graph: is_indeterminate(inputs, graph))
