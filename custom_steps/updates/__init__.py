"""The parts of an update: targets, moves and schedules. `cs.Step` joins one of each."""

from custom_steps.compiler.routines import GENERATOR
from custom_steps.structure.factors import Declined
from custom_steps.structure.symmetries import rescaling, shifting
from custom_steps.updates.blocks import Block
from custom_steps.updates.exact.conjugate import Conjugate
from custom_steps.updates.exact.family import Draw
from custom_steps.updates.exact.gaussian import Gaussian
from custom_steps.updates.exact.labels import Labels
from custom_steps.updates.exact.network import Network
from custom_steps.updates.metrics import Dense, LowRank, Sparse
from custom_steps.updates.move import Move as Move
from custom_steps.updates.moves.exchange import Exchange
from custom_steps.updates.moves.gibbs import Forward, Gibbs
from custom_steps.updates.moves.hamiltonian import Hamiltonian
from custom_steps.updates.moves.hastings import MetropolisHastings
from custom_steps.updates.moves.independence import Independence
from custom_steps.updates.moves.lattice import SiteFlip, SwendsenWang
from custom_steps.updates.moves.newton import Newton
from custom_steps.updates.moves.prior_proposals import PriorProposal
from custom_steps.updates.moves.slices import Slice
from custom_steps.updates.moves.walks import LogitWalk, Multiplicative, RandomWalk
from custom_steps.updates.schedule import Schedule as Schedule
from custom_steps.updates.target import Target as Target

__all__ = [
    "GENERATOR",
    "Block",
    "Conjugate",
    "Declined",
    "Dense",
    "Draw",
    "Exchange",
    "Forward",
    "Gaussian",
    "Gibbs",
    "Hamiltonian",
    "Independence",
    "Labels",
    "LogitWalk",
    "LowRank",
    "MetropolisHastings",
    "Multiplicative",
    "Network",
    "Newton",
    "PriorProposal",
    "RandomWalk",
    "SiteFlip",
    "Slice",
    "Sparse",
    "SwendsenWang",
    "rescaling",
    "shifting",
]
