"""Everything that a model file asks to have run: the main run, the grids and the comparison."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import xarray as xr

from ..comparison.samplers import NUTS, PYMCS, RivalFailed, rivals, run_jobs, was_interrupted
from ..reporting.run import Run, Runs
from ..reporting.text import plain
from .loading import ModelFile, Setup
from .settings import EFFORT, Settings, varied

COMPARISON = "comparison"
MOST_COMPARED_DRAWS = 5000  # so that a long main run does not buy an equally long run of NUTS
MOST_COMPARED_VALUES = 10**7  # in a chain whose every sweep is stored in place of thinning


@dataclass
class Study:
    """A model file with the user's choices, and the runs made so far.

    Attributes
    ----------
    file : ModelFile
    chosen : dict
        Settings that override the file's. A grid that sets one of them itself is left out,
        except for draws, tune, chains, thin and seed, which apply to every run.
    executor : concurrent.futures.Executor, optional
        Runs the grids and the comparison.
    announce : callable
        Told the name of each group of runs as it starts.
    """

    file: ModelFile
    chosen: Settings = field(default_factory=dict)
    executor: Executor | None = None
    announce: Callable[[str], Any] = lambda name: None
    main: Run | None = None
    groups: dict[str, Runs] = field(default_factory=dict)
    _made: dict[str, Run] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        # A slip in any grid should show now, not after an hour of sampling.
        for settings in [{}, self.file.comparison, *chain(*self.file.grids.values())]:
            self.file.resolve(settings | self.chosen)

    @cached_property
    def setup(self) -> Setup:
        """The main run's data, model and settings."""
        return self.file.setup(**self.chosen)

    def run(self) -> Study:
        """Make every run that the file declares; `main` and `groups` then hold them."""
        if self.file.model is not None:
            self.finish_main(self.sample_main())
            self.run_grids()
            self.run_comparison()
        return self

    def sample_main(self, checkpoint: Path | None = None, progressbar: bool = False) -> xr.DataTree:
        """Sample the main run. After Ctrl-C the trace holds the draws so far."""
        saving: Settings = {"checkpoint": checkpoint} if checkpoint else {}
        return self.setup.job(progressbar=progressbar, **saving)()

    def finish_main(self, trace: xr.DataTree) -> Run:
        """Take a trace as the main run."""
        self.main = self._made[_identity(self.setup.settings)] = self.setup.finish(trace)
        return self.main

    def run_grids(self) -> None:
        """Run each grid that the user's choices leave standing."""
        overridden = self.chosen.keys() - EFFORT.keys()
        for name, runs in self.file.grids.items():
            if not any(overridden & settings.keys() for settings in runs):
                self.announce(name)
                self.groups[name] = self._run([settings | self.chosen for settings in runs])
                for reason in self.groups[name].failures.values():
                    raise RivalFailed(reason)

    def run_comparison(self, capped: bool = True) -> Runs:
        """Run the file's samplers, or the chosen one, and the built-in ones, each on one core.

        No run is thinned, since its ESS could then be no more than the draws that it kept. A
        sampler of ours that would be thinned makes as many sweeps, and keeps them all.

        If `capped`, the user's choice of draws, tune or thin can shorten these runs but not
        lengthen them.
        """
        ours = [self.chosen["sampler"]] if "sampler" in self.chosen else list(self.file.samplers)
        # A sampler may come with its own form of the model, so ask of the one that NUTS would get.
        built_in = rivals(self.file.setup(**self._entry(NUTS, capped)).model)
        runs = [self._entry(name, capped) for name in dict.fromkeys([*ours, *built_in])]
        self.announce(COMPARISON)
        compared = self.groups[COMPARISON] = self._run(runs, cores=1)
        compared.varied = ["sampler"]
        return compared

    @property
    def conditions(self) -> str:
        """A sentence on how the comparison's model differs from the main run's, if it does."""
        changed = self.file.comparison.keys() - EFFORT.keys() - self.chosen.keys()
        listed = ", ".join(f"{n} = {plain(self.file.comparison[n])}" for n in sorted(changed))
        return f"The comparison uses {listed}." if listed else ""

    def _entry(self, sampler: str, capped: bool) -> Settings:
        """Return one sampler's settings in the comparison."""
        draws = min(self.file.resolve({})["draws"], MOST_COMPARED_DRAWS)
        own = self.file.effort.get(sampler, {}) | {"sampler": sampler}
        usual = {"draws": draws, "thin": 1} | self.file.comparison | own
        settings: Settings = usual | self.chosen | {"sampler": sampler}
        for name in self.chosen.keys() & {"draws", "tune", "thin"} if capped else ():
            settings[name] = min(settings[name], self.file.resolve(usual)[name])
        if sampler in PYMCS:  # Their sweeps are dear, so more of them would only multiply the wait.
            if self.file.resolve(settings).get("tempering") is True:
                settings["tempering"] = False
        elif (thin := settings["thin"]) > 1:
            start = self.file.setup(**settings).model.initial_point()
            room = MOST_COMPARED_VALUES // sum(value.size for value in start.values())
            settings["draws"] = max(settings["draws"], min(thin * settings["draws"], room))
        return settings | {"thin": 1}

    def _run(self, runs: list[Settings], **options: Any) -> Runs:
        """Make each run, unless the same one has been made already."""
        wanted = [self.file.resolve(settings) for settings in runs]
        names = [_identity(settings | options) for settings in wanted]
        new = {
            name: self.file.setup(**settings)
            for name, settings in zip(names, wanted, strict=True)
            if name not in self._made
        }
        jobs = [setup.job(name, **options) for name, setup in new.items()]
        failures = {}
        for (name, setup), trace in zip(new.items(), run_jobs(jobs, self.executor), strict=True):
            if isinstance(trace, RivalFailed):
                failures[setup.settings["sampler"]] = str(trace)
            elif was_interrupted(trace, setup.settings["draws"]):
                raise KeyboardInterrupt
            else:
                self._made[name] = setup.finish(trace)
        return Runs((self._made[n] for n in names if n in self._made), varied(runs), failures)


def _identity(settings: Settings) -> str:
    return repr(sorted(settings.items()))
