"""Several variables as one vector, for moves that change them all at once."""

from collections.abc import Sequence

import numpy as np

from custom_steps.compiler.code import Code
from custom_steps.compiler.routines import RNG, STATUS, Buffer, Routine
from custom_steps.compiler.source import ELEMENT
from custom_steps.graphs.tensors import Tensor
from custom_steps.kernels import loop, metropolis, packing
from custom_steps.structure.factors import Declined, Density
from custom_steps.symbolic.expressions import Variable
from custom_steps.updates.conditional import Conditional
from custom_steps.updates.densities import finish, staged


class Block:
    """The natural values of a conditional's variables, laid end to end in `position`."""

    def __init__(self, conditional: Conditional, *, on_surface: bool = False) -> None:
        """`on_surface` vouches that proposals keep any ties among elements, such as their sum."""
        structure = conditional.structure
        for x in () if on_surface else conditional.variables:
            if x.simplex or (x == structure.variables.get(x.name) and structure.is_curved(x.name)):
                raise Declined(
                    f"the elements of {x.name} are tied together, and this proposal may not keep "
                    "them so. Give cs.MetropolisHastings its distribution, or in a move of your "
                    "own, work inside `with conditional.freed(code) as free`"
                )
        self.conditional, self.size = conditional, conditional.size
        self.variables = variables = conditional.variables
        self.position = Variable("position", [self.size])
        self.proposal = Variable("proposal", [self.size])
        self.discrete = np.concatenate([np.full(v.size, int(v.discrete)) for v in variables])
        # A packed value that no move changes must come back with all of its precision.
        self._loaded = {v: Buffer(v.size) for v in variables if v.packing}
        self.offsets = np.cumsum([0, *(variable.size for variable in variables)]).tolist()

    def enter(self, code: Code) -> Routine:
        """Load `position`, and return its density, valid while no other variable changes."""
        self.load(code)
        density = staged(code, Density.of(self.conditional.factors), self.variables)
        routine = self.start_density()
        self.require_bounds(routine)
        return self.conditional.with_integral(finish(routine, density), metropolis.STORE_ONLY)

    def require_bounds(self, code: Code) -> None:
        """Return minus infinity unless `position` is within the variables' bounds."""
        ends = (
            np.concatenate([getattr(x, end) for x in self.variables]) for end in ("lower", "upper")
        )
        with code.block(f"if not {code.invocation(metropolis.within, self.position, *ends)}"):
            code.line("return -math.inf")

    def accept(self, code: Code, density: Routine, log_ratio: str | Routine = "0.0") -> str:
        """Accept or reject `proposal`, and return a name for which it was.

        `log_ratio` is log q(position | proposal) - log q(proposal | position), or a routine for
        log q(proposal | the variables).
        """
        log_q, given = ("0", log_ratio) if isinstance(log_ratio, str) else (log_ratio, "0.0")
        arguments = RNG, STATUS, density, log_q, self.position, self.proposal, given
        return code.call(metropolis.accept_block, *arguments)

    def start_density(self) -> Code:
        """Begin a routine that sets the variables from `position`."""
        code = Code()
        for variable, part in zip(self.variables, self.parts(self.position), strict=True):
            if variable not in self._loaded:
                code.fill(variable, part.flat)
                continue
            with code.loop(part.flat.axis) as index:
                old, new = code.pointer(self._loaded[variable]), code.value(part.flat.value)
                arguments = f"{old}[{index}]", new, variable.packing
                code.store(variable, index, code.invocation(packing.unless_moved, *arguments))
        with code.block(f"if {ELEMENT} == {metropolis.STORE_ONLY}"):
            code.line("return 0.0")
        return code

    def parts(self, vector: Variable) -> list[Tensor]:
        """Each variable's share of a vector like `position`."""
        whole = Tensor.reading(vector, vector.shape)
        return [
            whole.rearranged(offset + np.arange(variable.size).reshape(variable.shape))
            for variable, offset in zip(self.variables, self.offsets, strict=False)
        ]

    def pack(self, code: Code, vector: Variable, parts: Sequence[Tensor]) -> None:
        for part, offset in zip(parts, self.offsets, strict=False):
            code.fill(vector, part.flat, offset)

    def load(self, code: Code) -> None:
        self.pack(code, self.position, [Tensor.reading(v, v.shape) for v in self.variables])
        for variable, loaded in self._loaded.items():
            code.call(loop.copy, loaded, variable)
