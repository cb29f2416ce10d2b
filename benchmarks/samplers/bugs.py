"""The samplers that take BUGS text. Each runs in an R process, which bugs.R drives."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np

from ..datasets import Data
from .base import MissingPeer, Run, Sampler


class BugsSampler(Sampler):
    package: str

    def __init__(self, model: ModuleType, data: Data) -> None:
        super().__init__(model, data)
        advice = f"needs R with {self.package}; put its Rscript on PATH, or name it in RSCRIPT"
        rscript = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
        if rscript is None:
            raise MissingPeer(advice)
        self.folder = Path(tempfile.mkdtemp())
        self.write_inputs()
        # A conda R finds its C++ compiler, which NIMBLE needs, beside Rscript.
        path = os.pathsep.join([str(Path(rscript).parent), os.environ["PATH"]])
        self.process = subprocess.Popen(
            [rscript, Path(__file__).with_suffix(".R"), self.package, *model.WATCHED],
            cwd=self.folder,
            env=os.environ | {"PATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.version = self._reply()
        if self.version == "missing":
            self.close()
            raise MissingPeer(advice)

    def write_inputs(self) -> None:
        text, start = self.model.BUGS, self.model.start(self.data)
        (self.folder / "model.bug").write_text(f"model {{{text}}}\n")
        (self.folder / "inputs.R").write_text(
            f"data <- {as_r_list(self.data, text)}\nstart <- {as_r_list(start, text)}\n"
        )

    @staticmethod
    def can_run(model: ModuleType) -> bool:
        return hasattr(model, "BUGS")

    def _reply(self) -> str:
        for line in self.process.stdout or ():
            if line.startswith("reply:"):
                return line.removeprefix("reply:").strip()
        raise RuntimeError(f"{self.package} stopped; R's message is above")

    def run(self, draws: int, tune: int, seed: int) -> Run:
        print(draws, tune, seed, file=self.process.stdin, flush=True)
        cpu_time = float(self._reply())
        values = np.fromfile(self.folder / "draws.bin").reshape(draws, -1)
        return Run(values, cpu_time, values.nbytes)

    @property
    def process_id(self) -> int:
        return self.process.pid

    def close(self) -> None:
        self.process.communicate()
        shutil.rmtree(self.folder)


class Jags(BugsSampler):
    """JAGS with its glm module."""

    title = "JAGS"
    package = "rjags"


class Nimble(BugsSampler):
    """NIMBLE's default samplers, compiled."""

    title = "NIMBLE"
    package = "nimble"


def as_r_list(values: Data, bugs: str) -> str:
    """R source for those of the values that the BUGS text mentions."""
    items = []
    for name, value in vars(values).items():
        if re.search(rf"\b{name}\b", bugs):
            array = np.asarray(value, dtype=float)
            text = f"c({','.join(map(repr, array.ravel('F').tolist()))})".replace("nan", "NA")
            shaped = f"array({text}, c{array.shape})" if array.ndim > 1 else text
            items.append(f"{name} = {shaped}")
    return f"list({', '.join(items)})"
