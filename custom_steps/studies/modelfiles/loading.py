"""A model file, loaded: what it declares, and how to turn settings into a run."""

import inspect
import runpy
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import networkx as nx
import numpy as np
import pymc as pm
import xarray as xr

import custom_steps as cs

from ..comparison.samplers import BUILT_IN, PYMCS, Sampler, draw
from ..reporting.run import Run
from ..views import View
from .catalogue import find, is_bugs, study_of
from .settings import DEFAULTS, Settings, call, check_effort, is_function, parameters

SUPPLIED = {"model", "posterior", "rng"}  # arguments that are offered, but are not settings


@dataclass(frozen=True)
class Setup:
    """One run, ready to sample."""

    file: ModelFile
    settings: Settings
    data: Any
    model: pm.Model

    def call(self, function: Any, **extra: Any) -> Any:
        """Call one of the file's functions with what it asks for."""
        return call(function, self._offered() | extra)

    @property
    def sampler(self) -> Sampler:
        """A built-in sampler's name, or a function that builds the steps."""
        name = self.settings["sampler"]
        return (
            name if name in BUILT_IN else partial(call, self.file.samplers[name], self._offered())
        )

    def job(self, stream: str = "", **options: Any) -> Callable[[], xr.DataTree]:
        """Return the sampling as a call that can be sent to another process.

        Runs with different `stream` names have independent draws.
        """
        chosen = {name: self.settings[name] for name in ("draws", "tune", "chains", "thin")}
        names = self.settings["var_names"]
        chosen |= {
            "var_names": names and list(names),
            "random_seed": self.settings["seed"] + zlib.crc32(stream.encode()),
            "initvals": self._initvals(),
            "discard_tuned_samples": False,
            "progressbar": False,
        }
        if self.settings.get("tempering") is True:
            if (sampler := self.settings["sampler"]) in PYMCS:
                raise ValueError(f"the sampler {sampler!r} has no tempering")
            chosen["tempering"] = True
        return partial(draw, self.model, self.sampler, **chosen | options)

    def finish(self, trace: xr.DataTree) -> Run:
        """Add the derived quantities to a trace, and wrap it as a `Run`."""
        self._derive(trace.children["posterior"])
        if (warmup := trace.children.get("warmup_posterior")) and warmup.sizes.get("draw", 0) > 1:
            with np.errstate(all="ignore"):  # The first sweeps can be anywhere.
                self._derive(warmup)
        answers = [name for name in self.file.answers if name in trace["posterior"]]
        solve = partial(self.call, self.file.exact)
        caveat = self.call(self.file.caveat) or ""
        starts = self._starts(answers)
        settings = self.settings | dict.fromkeys(self._idle())
        return Run(trace, self.model, answers, solve, settings, self.data, caveat, starts)

    def _idle(self) -> set[str]:
        """Name the settings that only other data sets take, and that so say nothing of this run."""
        data = self.settings["data"]
        own = self.file.datasets[data] if isinstance(data, str) else None
        idle = {name for other in self.file.datasets.values() for name in parameters(other)}
        used = {name for f in [own, *self.file.functions] for name in parameters(f)}
        return idle - used - DEFAULTS.keys()

    def _derive(self, group: xr.DataTree) -> None:
        for name, draws in self.call(self.file.derived, posterior=group.to_dataset()).items():
            group[name] = draws.transpose("chain", "draw", ...)

    def _offered(self) -> dict[str, Any]:
        rng = np.random.default_rng(self.settings["seed"])
        return self.settings | {"data": self.data, "model": self.model, "rng": rng}

    def _starts(self, answers: list[str]) -> list[dict[str, Any]] | None:
        """Return each chain's given values, and the answers that they fix, for the plots."""
        initvals = self._initvals()
        if initvals is None or self.settings["sampler"] in PYMCS:  # PyMC's samplers add jitter.
            return None
        model, network = self.model, cs.dependencies(self.model)
        random = {variable.name for variable in model.basic_RVs}
        starts = [{k: v for k, v in start.items() if not isinstance(v, str)} for start in initvals]
        for answer in (x for x in model.deterministics if x.name in answers):
            inputs = random & nx.ancestors(network, answer.name)
            for start in (start for start in starts if inputs <= start.keys()):
                values = {model[n]: _as_value_of(model[n], start[n]) for n in inputs}
                start[answer.name] = answer.eval(
                    values, mode="FAST_COMPILE", on_unused_input="ignore"
                )
        return starts

    def _initvals(self) -> Any:
        start, rng = self.settings["start"], np.random.default_rng(self.settings["seed"])
        if start is None:
            return None
        names = start if isinstance(start, tuple) else [start] * self.settings["chains"]
        return [self.call(self.file.starts[name], rng=rng) for name in names]


def _as_value_of(variable: Any, value: Any) -> np.ndarray:
    return np.full(variable.shape.eval(mode="FAST_COMPILE"), value, variable.dtype)


@dataclass(frozen=True)
class ModelFile:
    """What a model file and its study declare. ``docs/model-files.md`` describes each name."""

    path: Path
    namespace: dict[str, Any] = field(repr=False)
    model: Any = None
    datasets: Mapping[str, Any] = field(default_factory=dict)
    read: Callable[..., Any] | None = None
    samplers: Mapping[str, Any] = field(default_factory=dict)
    starts: Mapping[str, Any] = field(default_factory=dict)
    derived: Any = field(default_factory=dict)
    exact: Any = field(default_factory=dict)
    caveat: Any = ""
    answers: Sequence[str] = ()
    defaults: Settings = field(default_factory=dict)
    effort: Mapping[str, Settings] = field(default_factory=dict)
    comparison: Settings = field(default_factory=dict)
    grids: Mapping[str, list[Settings]] = field(default_factory=dict)
    show: Mapping[str, View] = field(default_factory=dict)
    exercise: str = ""

    def __post_init__(self) -> None:
        for name, kinds in _KINDS.items():
            value = getattr(self, name)
            if not (
                isinstance(value, Mapping) and all(isinstance(v, kinds) for v in value.values())
            ):
                raise TypeError(f"{self.path.name}: `{name}` must be {_FORMS[name]}")
        if taken := set(self.samplers) & set(BUILT_IN):
            raise ValueError(f"{self.path.name}: {taken.pop()!r} names a built-in sampler")
        for name, settings in self.effort.items():
            if name not in {*self.samplers, *BUILT_IN} or settings.keys() - {"tune", "thin"}:
                raise ValueError(f"{self.path.name}: `effort` must be {_FORMS['effort']}")

    @property
    def sources(self) -> list[Path]:
        """The model file, then its study and the modules beside it that either imports from."""
        modules = map(inspect.getmodule, self.namespace.values())
        files = sorted({Path(getattr(module, "__file__", None) or "") for module in modules})
        beside = [study_of(self.path), *(f for f in files if f.parent == self.path.parent)]
        return [self.path, *filter(Path.is_file, beside)]

    @property
    def functions(self) -> list[Any]:
        """Whatever may ask for settings, apart from the data sets."""
        named = [*self.samplers.values(), *self.starts.values()]
        return [self.model, self.derived, self.exact, self.caveat, *named]

    def resolve(self, chosen: Settings) -> Settings:
        """Complete some settings with the defaults, and refuse any that the file does not know."""
        firsts = {"data": self.datasets, "sampler": self.samplers}
        builders = [*self.datasets.values(), self.model]
        signature = [item for function in builders for item in parameters(function).items()]
        settings = {
            **DEFAULTS,
            **{name: next(iter(options)) for name, options in firsts.items() if options},
            **{name: p.default for name, p in signature if p.default is not p.empty},
            **self.defaults,
            **chosen,
        }
        settings |= self.effort.get(settings["sampler"], {}) | chosen
        functions = [*self.functions, *self.datasets.values()]
        known = [*DEFAULTS, *(n for f in functions for n in parameters(f) if n not in SUPPLIED)]
        check_effort(settings)
        tempering = settings.get("tempering", False)
        if not isinstance(tempering, bool) and "tempering" not in known:
            raise ValueError(f"tempering must be True or False, not {tempering!r}")
        start = settings["start"]
        if isinstance(start, tuple):
            settings["chains"] = chosen.get("chains", len(start))
            settings["start"] = tuple(islice(cycle(start), settings["chains"]))
        for kind, names, options in (
            ("setting", settings, [*known, "tempering"]),
            ("sampler", [settings["sampler"]], [*self.samplers, *BUILT_IN]),
            ("start", start if isinstance(start, tuple) else [start] * bool(start), self.starts),
            ("data set", [settings["data"]] * isinstance(settings["data"], str), self.datasets),
        ):
            if unknown := [name for name in names if name not in options]:
                listed = ", ".join(dict.fromkeys(options)) or "none"
                raise ValueError(f"{self.path.name} has no {kind} {unknown[0]!r}; it has {listed}")
        return settings

    def setup(self, **chosen: Any) -> Setup:
        """Build the data and the model. ``data=`` takes a data set's name, or a data set."""
        if self.model is None:
            raise ValueError(f"{self.path.name} has no model to sample")
        settings = self.resolve(chosen)
        data = self.data(settings)
        model = call(self.model, settings | {"data": data})
        if not isinstance(model, pm.Model):
            raise TypeError(f"{self.path.name}: `model` must be a pm.Model, or return one")
        return Setup(self, settings, data, model)

    def data(self, settings: Settings) -> Any:
        """Return the data set that the settings name."""
        data = settings["data"]
        return call(self.datasets[data], settings) if isinstance(data, str) else data

    def run(self, **chosen: Any) -> Run:
        """Sample once, with these settings in place of the defaults."""
        setup = self.setup(**chosen)
        return setup.finish(setup.job()())

    def with_files(self, paths: Sequence[Path]) -> tuple[ModelFile, str]:
        """Read a user's files as one more data set; return the file that has it, and its name."""
        if self.read is None:
            raise ValueError(f"{self.path.name} takes no data files: it has no function `read`")
        wanted = parameters(self.read)
        open_ended = any(p.kind is p.VAR_POSITIONAL for p in wanted.values())
        if not open_ended and len(paths) != len(wanted):
            raise ValueError(
                f"{self.path.name} reads {len(wanted)} data file(s) ({', '.join(wanted)}), "
                f"not {len(paths)}; give --data once for each"
            )
        name = " and ".join(path.name for path in paths)
        return replace(self, datasets={**self.datasets, name: self.read(*paths)}), name


_KINDS: dict[str, Any] = {
    "datasets": object,
    "samplers": object,
    "starts": object,
    "defaults": object,
    "effort": dict,
    "comparison": object,
    "grids": list,
    "show": View,
}
_FORMS = dict.fromkeys(_KINDS, "a dict") | {
    "effort": "a dict that gives samplers their own tune and thin",
    "grids": "a dict of cs.grid(...)",
    "show": "a dict of views",
}


def load_model(name_or_file: str | Path) -> ModelFile:
    """Load a bundled model by name, or a file by path. A Python file's code is run.

    So is that of ``NAME.study.py`` beside it, whose declarations are added to the file's.
    """
    if is_bugs(path := find(name_or_file)):
        return ModelFile(
            path,
            {},
            model=lambda data, inits=None: cs.read_bugs(path, data, inits),
            read=lambda *files: list(files),
        )
    with _neighbours_importable(path.parent):
        namespace = runpy.run_path(str(path), run_name=f"model_file_{path.stem}")
        if (study := study_of(path)).exists():
            with _importable_as(path.stem, namespace):
                namespace |= runpy.run_path(str(study), run_name=f"study_of_{path.stem}")
    names = [entry.name for entry in fields(ModelFile)][2:]
    declared = {name: namespace[name] for name in names if name in namespace}
    if "sweeps" in namespace:
        declared["grids"] = namespace["sweeps"]
    if "model" not in declared:
        models = {id(v): v for v in namespace.values() if isinstance(v, pm.Model)}
        if len(models) == 1:
            (declared["model"],) = models.values()
        elif models or "show" not in declared:
            raise ValueError(
                f"{path.name} must name one PyMC model, as in `with pm.Model() as model:`, "
                "or define a function `model` that returns one"
            )
    if not is_function(declared.get("model")):
        declared.pop("read", None)  # a model that is already built cannot take other data
    return ModelFile(path, namespace, **declared)


@contextmanager
def _importable_as(name: str, namespace: dict[str, Any]) -> Iterator[None]:
    """Let a study import from its model file as just run, whatever else has the same name."""
    displaced = {name: sys.modules[name]} if name in sys.modules else {}
    sys.modules[name] = module = ModuleType(name)
    vars(module).update({k: v for k, v in namespace.items() if not k.startswith("__")})
    try:
        yield
    finally:
        del sys.modules[name]
        sys.modules.update(displaced)


@contextmanager
def _neighbours_importable(folder: Path) -> Iterator[None]:
    """Let a model file import the modules beside it, which workers then get by value."""
    before = set(sys.modules)
    sys.path.append(str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
    for name in set(sys.modules) - before:
        if Path(getattr(sys.modules[name], "__file__", None) or "").parent == folder:
            cloudpickle.register_pickle_by_value(sys.modules[name])
