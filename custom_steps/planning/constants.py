"""Every number that the planner goes by, with its reason. None of them affects the posterior."""

import enum


class Mixing(float, enum.Enum):
    """The passes that an update is expected to need for one effective draw."""

    JOINT = 1.0
    AUGMENTED = 2.5  # Latent variables hold it back.
    SINGLE = 4.0  # It waits for the variables that it is correlated with.
    SLICED = 8.0  # As well as that, a slice is worth half of an exact draw.
    ENTANGLED = 60.0  # Elements that depend on each other are updated in turn.
    LAST_RESORT = 240.0  # The same by slices, which need nothing of a density.
    UNTRAPPED = 0.005  # The other candidates can be stuck for good, so it wins at nearly any price.


OVERHEAD = 300  # The operations that any update costs.
CLOSE = 1.5  # Counts cannot tell candidates apart within this factor, so tuning compares them.
SLOWEST_OF_MANY = 2.0  # The passes that some element of another array will need in any case.
WORTH_RELIEVING = 0.2  # A step that a wider one covers is relieved if it costs this share of it,
RELIEVED_SHARE = 0.1  # and keeps this share of its turns, as it may reach what the other cannot.
MOST_OPERATIONS = 3e8  # In one update. Beyond a tenth of a second, even a trap is better.
MOST_OPERATIONS_IN_A_SWEEP = 1e6  # A slow plan repeats within a sweep until it costs this much,
MOST_PASSES = 20  # or has made so many passes.

FEWEST_EFFECTS = 4  # Fewer independent elements are as quickly moved together.
FEW = 10  # Up to this many elements are coefficients rather than an effect or a field.
MOST_DENSE = 500  # Learning a dense metric takes the cube of this many operations.
# An independence sampler needs one pass for so many elements, and this factor more for each other.
EASILY_PROPOSED, PASSES_PER_PROPOSED = 5, 1.15
MOST_PROPOSED = 64  # No independent proposal of more elements is ever accepted.
ROWS_FOR_NORMALITY = 15  # For each coefficient. With so many, a regression is nearly normal.
ROWS_PER_SITE = 5  # With so many smooth terms, one element is concave enough for Newton.
# A Hamiltonian path's steps on ample data, and how many more at `ROWS_FOR_NORMALITY`.
CONCAVE_PATH, OTHER_PATH = (1.5, 1.0), (2.5, 2.0)
PATH_STEPS = 20  # In a Hamiltonian path where the data are few.
ROUGH_PATH = 10  # In one through a hierarchy, whose metric is learnt from draws.
SHORT_PATH_LIMIT = 127  # For a path that should be short, or that other steps can do without.

DEARER_WHEN_COLLAPSED = 6  # Beyond this, an integral has made each element read the others' rows.
ENUMERATED_ROWS = 200_000  # Weighing every value of an index is affordable for so many rows,
ENUMERATED_ROWS_PER_ELEMENT = 4800  # or for so many to each element.
LONGEST_PROPOSED_CHAIN = 6  # With more descendants drawn from their priors, data refuse them all.
SLICED_SHARE = 0.3  # Of passes, for a block that a fixed metric can leave stuck for a while.
WEAK_COUPLING = 0.4  # An Ising lattice's clusters are small up to about half its critical point.
