"""Rules read a survey of the model and offer candidates. No rule sees what another offers."""

from custom_steps.planning.rules import discrete, linear, reaching, ridges, smooth

MAIN_RULES = (
    linear.gaussian_blocks,
    linear.augmented_blocks,
    linear.conjugates,
    smooth.single_variables,
    smooth.blocks,
    smooth.whole_groups,
    discrete.single_variables,
    discrete.networks,
    reaching.atoms,
    reaching.predictions,
)
# These also know which variables the main steps move together.
SUPPLEMENTARY_RULES = (
    ridges.interweaving,
    ridges.wider_moves,
    discrete.clusters,
    discrete.exchanges,
    discrete.switches,
    reaching.angles,
    reaching.switched_blocks,
    reaching.prior_proposals,
)
