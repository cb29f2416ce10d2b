"""`cs.evidence`."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from custom_steps.audit.arithmetic import audit_density
from custom_steps.audit.densities import OurDensity
from custom_steps.diagnostics import ROUND_TRIPS
from custom_steps.kernels.tempering import HISTORY
from custom_steps.planning.plans import plan
from custom_steps.runner.chains import STRETCH_SECONDS, Chain, Position
from custom_steps.runner.progress import progress_bar
from custom_steps.runner.request import seeds
from custom_steps.runner.sampler import Lengths, Sampler
from custom_steps.runner.sampling import require_reach
from custom_steps.selection import constants
from custom_steps.selection.bridges import BATCHES, Bridges, Estimate
from custom_steps.structure.model import structure_of
from custom_steps.structure.starts import find_start
from custom_steps.structure.states import State
from custom_steps.tempering.routines import require_readable

_CHAINS, _TUNE = 4, 4 * HISTORY
_BLOCKS = [BATCHES * 2**k for k in range(8)]  # Of HISTORY scans, after which a run may stop.
_ROUND_TRIPS = 8 * BATCHES * _CHAINS  # Batches with fewer would not be independent.
_MOST_REFUSED = 1e-3  # The share of scans. The evidence could be out by about as much.


@dataclass(frozen=True)
class Evidence:
    """The log marginal likelihood, and its Monte Carlo standard error."""

    log_evidence: float
    mcse: float
    round_trips: int
    rungs: int


def evidence(
    model: pm.Model | None = None,
    step: Any = None,
    random_seed: Any = None,
    progressbar: bool = True,
    *,
    mcse: float = 0.05,
    normalised: Sequence[str] = (),
) -> Evidence:
    """Estimate the log marginal likelihood of a model's data, by parallel tempering.

    Parameters
    ----------
    model, step, random_seed, progressbar
        As in `cs.sample`.
    mcse : float
        The run doubles in length until its error is this small, up to seven times.
    normalised : list of str
        Potentials and custom densities that are whole log probabilities, with every constant.

    Returns
    -------
    Evidence
        Its `log_evidence` and `mcse`, and the `round_trips` and most `rungs` of the ladders.

    Raises
    ------
    ValueError
        If a prior is improper, if a density's constant is unknown, or if the ladders mix too
        slowly for the error to be known.
    """
    if not mcse > 0:
        raise ValueError(f"mcse must be above 0, not {mcse!r}")
    model = pm.modelcontext(model).root
    constants.require_known_constants(model, np.atleast_1d(normalised).tolist())
    require_readable(steps := plan(model, step))
    structure = structure_of(steps[0].model)
    require_reach(steps, structure)
    constants.require_known_reference(structure)
    sampler = Sampler(structure, steps, [], is_tempered=True)
    runs = [_Run(sampler, *seed) for seed in enumerate(seeds(random_seed, _CHAINS))]
    try:
        estimate = _estimate(runs, mcse, progressbar)
    finally:
        for run in runs:
            run.chain.close()
    ours, states = OurDensity(structure), [run.state for run in runs]
    audit_density(ours, states)
    for own in steps:
        own.update.audit(ours, states)
    return Evidence(
        estimate.log_ratio + constants.log_constant(ours, states),
        estimate.mcse,
        sum(run.round_trips for run in runs),
        max(run.ladder.betas.size for run in runs),
    )


class _Run:
    """A tempered chain, which hands each block of scans to its bridges."""

    def __init__(self, sampler: Sampler, number: int, entropy: int) -> None:
        for_start, for_steps = np.random.SeedSequence(entropy, spawn_key=[number]).spawn(2)
        start = find_start(sampler.structure, np.random.default_rng(for_start))
        lengths = Lengths(_BLOCKS[-1], _TUNE, HISTORY, keep_warmup=False)
        self.chain = Chain(sampler, lengths, Position(for_steps, start), sampler.empty_rows(1))
        assert self.chain.ladder is not None
        self.ladder, self.blocks, self.round_trips = self.chain.ladder, 0, 0

    def stretches(self, blocks: int) -> Iterator[None]:
        chain, ladder = self.chain, self.ladder
        while self.blocks < blocks:
            chain.run_stretch()
            if chain.sweeps == _TUNE:
                self.bridges = Bridges(ladder.betas, ladder.levels())
                chain.memory.record(chain.sampler.pace).passes = 1  # Every scan is to be counted.
            elif not chain.room:
                self.bridges.add(ladder.levels())
                rows = chain.hand_over(resumable=False).rows
                trips = rows[chain.sampler.keys.index(("sample_stats", ROUND_TRIPS))]
                self.blocks, self.round_trips = self.blocks + 1, self.round_trips + int(trips[0])
            yield

    @property
    def state(self) -> State:
        variables = self.chain.sampler.structure.variables
        return {name: x.natural(self.chain.memory[x]) for name, x in variables.items()}


def _estimate(runs: Sequence[_Run], mcse: float, progressbar: bool) -> Estimate:
    for blocks in _BLOCKS:
        with progress_bar(progressbar, len(runs) * (_TUNE + blocks * HISTORY)) as show:
            _extend(runs, blocks, show)
        _require_representable(runs, blocks * HISTORY)
        estimate, trips = Estimate.of([x.bridges for x in runs]), sum(x.round_trips for x in runs)
        is_mixed = trips >= _ROUND_TRIPS and estimate.chains_agree
        if is_mixed and (estimate.mcse <= mcse or blocks == _BLOCKS[-1]):
            return estimate
        if (trips + 1) * _BLOCKS[-1] / blocks < _ROUND_TRIPS:
            break
    raise ValueError(
        f"the evidence has no error that can be trusted: states made {trips} round trips between "
        f"the prior and the posterior in {blocks * HISTORY:,} sweeps, where {_ROUND_TRIPS} are "
        "needed and the chains must agree. The priors may be far wider than the posterior, or the "
        "data may rule out nearly all of them"
    )


def _extend(runs: Sequence[_Run], blocks: int, show: Callable[[Sequence[int]], None]) -> None:
    stop = threading.Event()

    def work(run: _Run) -> None:
        for _ in run.stretches(blocks):
            if stop.is_set():
                return

    with ThreadPoolExecutor(min(len(runs), os.cpu_count() or 1)) as pool:
        try:
            running = {pool.submit(work, run) for run in runs}
            while running:
                done, running = wait(running, STRETCH_SECONDS, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                show([run.chain.sweeps for run in runs])
        finally:
            stop.set()


def _require_representable(runs: Sequence[_Run], scans: int) -> None:
    if (share := np.mean([run.ladder.refusals[0] for run in runs]) / scans) > _MOST_REFUSED:
        raise ValueError(
            f"the priors reach beyond floating point (in {min(share, 1):.1%} of sweeps), as a "
            "count's does if its log rate has a vague prior. The evidence depends on that part of "
            "them: give priors that you believe"
        )
