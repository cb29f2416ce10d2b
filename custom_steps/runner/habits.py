"""The keywords that users bring from `pm.sample`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pymc as pm
import xarray as xr

from custom_steps.graphs.declarations import is_unscored

_SAMPLERS = (None, "pymc", "nutpie", "numpyro", "blackjax")
_IDATA_KEYS = ("log_likelihood", "log_prior", "include_transformed", "coords", "dims")
_IN_PYMC = "run the same steps with pm.sample(step=cs.plan())"
_ADVICE = {
    "start": "use initvals=",
    "seed": "use random_seed=",
    "trace": "use checkpoint= to write the draws to disk, or var_names= to store fewer",
    "return_inferencedata": "leave it out: the result is always a DataTree",
    "nuts_sampler_kwargs": "use nuts=",
    "max_treedepth": 'use nuts={"max_treedepth": ...}',
    "mp_ctx": "chains run on threads; pass a process pool as executor= for processes",
    "blas_cores": "leave it out: cores= sets the number of threads",
    "jitter_max_retries": "leave it out: starts are searched for, or given by initvals=",
    "progressbar_theme": "leave it out, or use progressbar=False",
    **dict.fromkeys(
        ("callback", "backend", "compile_kwargs", "n_init", "keep_warning_stat"), _IN_PYMC
    ),
}


def refuse_unknown(keywords: Mapping[str, Any]) -> None:
    for name, value in keywords.items():
        if name != "return_inferencedata" or not value:
            advice = _ADVICE.get(name, "help(cs.sample) lists its keywords")
            raise TypeError(f"cs.sample takes no {name}=: {advice}")


def warn_about_unscored_data(model: pm.Model) -> None:
    for potential in filter(is_unscored, model.potentials):
        warnings.warn(
            f"the log likelihood lacks the data in {potential.name}, and so will LOO", stacklevel=3
        )


@dataclass(frozen=True)
class Habits:
    """`nuts`, `nuts_sampler` and `init` matter only where the plan uses NUTS."""

    nuts: dict[str, Any]
    nuts_sampler: str | None
    init: str
    idata_kwargs: dict[str, Any]

    @staticmethod
    def of(
        target_accept: float | None,
        nuts: Mapping[str, Any] | None,
        nuts_sampler: str | None,
        init: str,
        idata_kwargs: Mapping[str, Any] | None,
    ) -> Habits:
        options = dict(nuts or {})
        if target_accept is not None:
            if "target_accept" in options:
                raise ValueError("target_accept is given twice: by itself, and in nuts=")
            options["target_accept"] = target_accept
        if not 0 < options.get("target_accept", 0.8) < 1:
            raise ValueError("target_accept must lie between 0 and 1")
        if nuts_sampler not in _SAMPLERS:
            raise ValueError(f"nuts_sampler must be one of {_SAMPLERS}, not {nuts_sampler!r}")
        if unknown := set(idata_kwargs or ()) - set(_IDATA_KEYS):
            raise ValueError(f"idata_kwargs takes {', '.join(_IDATA_KEYS)}, not {min(unknown)}")
        return Habits(options, nuts_sampler, init, dict(idata_kwargs or {}))

    def add_groups(self, trace: xr.DataTree, model: pm.Model) -> None:
        """Compute the pointwise densities that `idata_kwargs` asks for."""
        if self.idata_kwargs.get("log_likelihood"):
            warn_about_unscored_data(model)
        groups = {
            "log_likelihood": pm.stats.compute_log_likelihood,
            "log_prior": pm.stats.compute_log_prior,
        }
        for group, compute in groups.items():
            if wanted := self.idata_kwargs.get(group):
                names = None if wanted is True else list(wanted)
                compute(trace, var_names=names, model=model, progressbar=False)

    @property
    def needs_every_variable(self) -> bool:
        return any(self.idata_kwargs.get(group) for group in ("log_likelihood", "log_prior"))
