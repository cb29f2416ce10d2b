"""Us and the peers, behind one interface."""

from .base import MissingPeer, Run, Sampler
from .bugs import Jags, Nimble
from .python import CustomSteps, LowRankNutpie, Nutpie, StockPyMC

US = "custom_steps"
SAMPLERS: dict[str, type[Sampler]] = {
    US: CustomSteps,
    "jags": Jags,
    "nutpie": Nutpie,
    "nutpie_low_rank": LowRankNutpie,
    "nimble": Nimble,
    "pymc": StockPyMC,
}

__all__ = ["SAMPLERS", "US", "MissingPeer", "Run", "Sampler"]
