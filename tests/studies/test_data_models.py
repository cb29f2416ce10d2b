"""The microarray, regression, rats and three-group model files, against independent answers."""

from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pytest
from agreement import MOST_ERRORS, assert_mean, assert_moments
from hypothesis import given, settings
from hypothesis import strategies as st

import custom_steps as cs

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
load = cache(cs.load_model)

LINE = pd.DataFrame(
    {"x": np.arange(1.0, 11), "y": [2.9, 3.4, 4.9, 4.7, 6.2, 6.9, 7.3, 8.9, 9.1, 10.4]}
)
LINE_MEAN, LINE_SD = [1.94, 0.82363636, 0.17191181], [0.28324108, 0.045648434, 0.12125724]

GROUPS = pd.DataFrame(
    {
        "group": pd.Categorical(list("aaabbbccc")),
        "y": [0.62, 1.35, 0.88, -1.41, -0.27, -0.95, 2.1, 0.35, 1.22],
    }
)
GROUPS_MEAN = [0.82407485, -0.74346614, 0.98318822, 3.5046573, 2.7923342, 1.9148891, 0.91342519]
GROUPS_SD = [0.37458265, 0.39901155, 0.46308866, 2.7316379, 1.9710034, 1.2415795, 0.49579779]

GENE_X, GENE_Y = [7.41, 6.88, 7.95, 7.12, 7.6, 6.74], [6.52, 7.03, 6.21, 6.95, 6.4]
GENE_MEAN, GENE_SD = [6.951249, 0.33072835, 5.7497671], [0.1431051, 0.14310232, 2.7073662]
GENE_POSITIVE = 0.9861207


def stacked(run, *names):
    draws = [run.posterior[name].to_numpy() for name in names]
    return np.concatenate([each.reshape(*each.shape[:2], -1) for each in draws], axis=2)


def assert_exact(run):
    assert run.converged
    assert run.summary()["error"].abs().lt(MOST_ERRORS).all()


def assert_same_posterior(run, reference, *names):
    """Every element has the same mean, and the same mean square about it."""
    ours, theirs = stacked(run, *names), stacked(reference, *names)
    centre = theirs.mean(axis=(0, 1))
    for power in (1, 2):
        a, b = (ours - centre) ** power, (theirs - centre) ** power
        errors = [az.mcse(draws, chain_axis=0, draw_axis=1) for draws in (a, b)]
        gaps = (a.mean(axis=(0, 1)) - b.mean(axis=(0, 1))) / np.hypot(*errors)
        assert np.abs(gaps).max() < MOST_ERRORS


def written(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.txt").write_text(text)
    return [folder / f"{name}.txt" for name in texts]


@pytest.fixture
def genes(tmp_path):
    """Three genes as R writes them. The first is the reference, and the second has a gap."""

    def table(*rows):
        header = " ".join(f'"V{j + 1}"' for j in range(len(rows[0])))
        lines = [f'"{i + 1}" ' + " ".join(map(str, row)) for i, row in enumerate(rows)]
        return "\n".join([header, *lines])

    x = table(GENE_X, [5.1, "NA", 5.9, 4.6, 5.5, 5.0], [8.2, 8.9, 7.7, 8.1, 8.6, 9.3])
    y = table(GENE_Y, [5.4, 6.3, 5.8, 6.6, 5.7], [8.0, 8.8, 8.5, 7.6, 9.1])
    with pytest.warns(cs.DataWarning):
        return load("microarray_gene").read(*written(tmp_path, x1=x, y1=y))


def test_gene_exact_answers(genes):
    exact = load("microarray_gene").exact(genes, 1)
    marginals = [exact[name] for name in ("nu", "delta", "tau")]
    assert [each.mean for each in marginals] == pytest.approx(GENE_MEAN)
    assert [each.sd for each in marginals] == pytest.approx(GENE_SD)
    assert exact["P_delta_positive"] == pytest.approx(GENE_POSITIVE)


@pytest.mark.parametrize("sampler", ["gibbs", "automatic"])
def test_gene_samplers(genes, sampler):
    run = load("microarray_gene").run(data=genes, sampler=sampler)
    assert_moments(stacked(run, "nu", "delta", "tau"), GENE_MEAN, GENE_SD)
    assert_mean(run.posterior["P_delta_positive"], GENE_POSITIVE)


def test_a_gene_with_a_gap(genes):
    assert_exact(load("microarray_gene").run(data=genes, gene=2))


def hierarchy_by_importance(genes, draws=400_000):
    """Posterior means under the firm prior, by weighting draws from it. No chain is involved."""
    rng = np.random.default_rng(1)
    rho, r = rng.gamma(2, 1 / 0.5, (2, draws, 1))
    alpha, beta = rng.exponential([[[3]], [[10]]], (2, draws, 1))
    tau = np.maximum(rng.gamma(alpha**2 / beta, beta / alpha, (draws, 3)), 1e-30)
    (n1, xbar, sx), (n2, ybar, sy) = (
        (g.count(axis=1).to_numpy(), g.mean(axis=1).to_numpy(), g.var(axis=1, ddof=0).to_numpy())
        for g in genes
    )
    # A gene's two sample means are bivariate normal about (mu + m, mu - m), which is flat.
    covariance = np.zeros((draws, 3, 2, 2)) + (1 / rho - 1 / r)[..., None, None]
    covariance[..., 0, 0] += 2 / r + 1 / (n1 * tau)
    covariance[..., 1, 1] += 2 / r + 1 / (n2 * tau)
    precision, means = np.linalg.inv(covariance), np.column_stack([xbar, ybar])
    Q, h = precision.sum(axis=1), np.einsum("dgij,gj->di", precision, means)
    centre = np.linalg.solve(Q, h[..., None])[..., 0]
    log = ((n1 + n2 - 2) * np.log(tau) - tau * (n1 * sx + n2 * sy)).sum(axis=1)
    log += (h * centre).sum(axis=1) - np.einsum("gi,dgij,gj->d", means, precision, means)
    log -= np.linalg.slogdet(covariance)[1].sum(axis=1) + np.linalg.slogdet(Q)[1]
    weight = np.exp((log - log.max()) / 2)
    weight /= weight.sum()
    values = np.column_stack([centre @ [[0.5, 0.5], [0.5, -0.5]], rho, r, alpha, beta, tau])
    mean = weight @ values
    return mean, np.sqrt(weight**2 @ (values - mean) ** 2)


@pytest.mark.parametrize("sampler", ["gibbs", "automatic"])
@pytest.mark.slow
def test_hierarchy_samplers(genes, sampler):
    mean, error = hierarchy_by_importance(genes)
    run = load("microarray_hierarchy").run(data=genes, prior="firm", sampler=sampler, draws=10_000)
    found = run.summary("mu", "m", "rho", "r", "alpha", "beta", "tau")
    assert run.converged
    assert (abs(found["mean"] - mean) < MOST_ERRORS * np.hypot(found["mcse"], error)).all()


def test_the_stated_hierarchy_is_labelled_and_never_run_unasked():
    file = load("microarray_hierarchy")
    assert "no posterior" in file.run(prior="stated", genes=200, draws=20, tune=20).caveat
    unasked = [{}, file.comparison, *(run for runs in file.grids.values() for run in runs)]
    assert all(file.resolve(chosen)["prior"] != "stated" for chosen in unasked)


def test_regression_exact_answers():
    exact = load("regression").exact(LINE, centred=False)
    assert [*exact["beta"], exact["sigma2"].mean] == pytest.approx(LINE_MEAN)
    assert exact["sigma2"].sd == pytest.approx(LINE_SD[2])


@pytest.mark.parametrize("sampler", ["block", "single_site", "automatic"])
def test_regression_samplers(sampler):
    run = load("regression").run(data=LINE, sampler=sampler)
    beta = run.posterior["beta"].to_numpy() - LINE_MEAN[:2]
    assert_moments(run.posterior["beta"], LINE_MEAN[:2], LINE_SD[:2])
    assert_mean(beta[..., 0] * beta[..., 1], -LINE["x"].mean() * LINE_SD[1] ** 2)
    # With ten points sigma2 has barely a fourth moment, so its spread is held through 1 / sigma2.
    shape = 2 + (LINE_MEAN[2] / LINE_SD[2]) ** 2
    rate = LINE_MEAN[2] * (shape - 1)
    assert_mean(run.posterior["sigma2"], LINE_MEAN[2])
    assert_moments(1 / run.posterior["sigma2"], shape / rate, shape**0.5 / rate)


def test_three_groups_exact_answers():
    exact = load("three_groups").exact(GROUPS)
    assert [*exact["mu"], *exact["tau"], exact["beta"].mean] == pytest.approx(GROUPS_MEAN)
    assert exact["beta"].sd == pytest.approx(GROUPS_SD[-1])


@pytest.mark.parametrize(
    "chosen",
    [
        {"sampler": "gibbs"},
        {"sampler": "automatic"},
        # The exam's rate of 2 all but never proposes precisions as large as these data's.
        {"sampler": "joint", "rate": 0.35, "thin": 100},
    ],
)
def test_three_groups_samplers(chosen):
    run = load("three_groups").run(data=GROUPS, **chosen)
    assert_moments(stacked(run, "mu", "tau", "beta"), GROUPS_MEAN, GROUPS_SD)


@pytest.mark.slow
def test_the_exams_joint_proposal_on_data_that_suit_it():
    file = load("three_groups")
    run = file.run(sampler="joint")
    assert_exact(run)
    by_formula = file.namespace["acceptance"](run, np.random.default_rng(1))
    error = np.sqrt(by_formula / run.posterior["beta"].size)
    assert run.acceptance == pytest.approx([by_formula], abs=MOST_ERRORS * error)


@pytest.mark.parametrize(
    "name, table, data",
    [("regression", "quadratic_form", LINE), ("three_groups", "density_check", GROUPS)],
)
def test_the_derived_log_densities_are_the_models(name, table, data):
    difference = load(name).namespace[table](data, np.random.default_rng(1))["difference"]
    assert np.ptp(difference) < 1e-9


@pytest.mark.parametrize(
    "sampler, curve", [("gibbs", "quadratic"), ("automatic", "linear"), ("automatic", "quadratic")]
)
def test_rats_samplers(sampler, curve):
    run = load("rats").run(sampler=sampler, curve=curve, draws=1500)
    assert_exact(run)
    for name in ("sigma", "sigma_u"):
        assert_moments(run.posterior[name], run.exact[name].mean, run.exact[name].sd)
    # In a balanced design with a vague prior, the mean curve is the least-squares one.
    least_squares = np.polyfit(run.data["day"], run.data["weight"], run.size("beta") - 1)
    assert run.exact["beta"] == pytest.approx(least_squares[::-1], rel=1e-4)


def test_rats_with_names_and_gaps(tmp_path):
    file = load("rats")
    table = file.datasets["gelfand"]().iloc[:38]
    table = table.assign(rat="Rat <" + table["rat"].astype(str), day=table["day"] + 22)
    table.loc[[2, 11, 14], "weight"] = np.nan
    with pytest.warns(cs.DataWarning):
        data = file.read(*written(tmp_path, rats=table.sample(frac=1, random_state=1).to_csv()))
    run = file.run(data=data, draws=5000)
    assert_exact(run)
    setup = file.setup(data=data, sampler="gibbs")
    with setup.model:
        setup.sampler()  # building the steps checks their conditionals
    assert run.size("weight_unobserved") == 3 and run["u[Rat <7]"].sd > 0


def test_rats_back_transform():
    x, y = ((LINE[name] - LINE[name].mean()) / LINE[name].std() for name in "xy")
    beta = load("rats").namespace["in_grams"](np.polyfit(x, y, 2)[::-1], LINE["x"], LINE["y"])
    assert beta == pytest.approx([2.1566667, 0.71530303, 0.0098484848])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.floats(-3, 3), min_size=2, max_size=3), st.floats(-50, 50))
def test_the_back_transform_keeps_the_curve(b, shift):
    day, weight = LINE["x"] + shift, LINE["y"]
    curve = np.polyval(b[::-1], (day - day.mean()) / day.std()) * weight.std() + weight.mean()
    beta = load("rats").namespace["in_grams"](np.array(b), day, weight)
    np.testing.assert_allclose(np.polyval(beta[::-1], day), curve, atol=1e-8)


@pytest.mark.parametrize(
    "name, texts, cause",
    [
        ("regression", {"line": "x,y\n1,2\n1,3\n1,5\n"}, "two or more values of x"),
        ("rats", {"rats": "rat,day,weight\na,1,5\na,2,6\nb,1,4\nb,2,7\n"}, "three days"),
        ("microarray_gene", {"x": "1.5 2.5\n", "y": "1.1 2.1\n"}, "needs three"),
    ],
)
def test_too_little_data_is_refused(tmp_path, name, texts, cause):
    with pytest.raises(cs.DataError, match=cause):
        load(name).read(*written(tmp_path, **texts))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name, chosen, names",
    [
        ("rats", {"curve": "linear"}, ["beta", "sigma", "sigma_u", "u"]),
        ("rats", {"curve": "quadratic"}, ["beta", "sigma", "sigma_u", "u"]),
        (
            "microarray_hierarchy",
            {"genes": 100},
            ["mu", "rho", "m", "r", "alpha", "beta", "nu", "delta", "tau"],
        ),
    ],
)
def test_against_a_long_run_of_nuts(name, chosen, names):
    reference = load(name).run(sampler="nuts", draws=3000, **chosen)
    assert reference.converged and not reference.divergences
    for sampler in ("gibbs", "automatic"):
        run = load(name).run(sampler=sampler, draws=5000, seed=2, **chosen)
        assert_same_posterior(run, reference, *names)
