import re

import numpy as np
import pytest
from scipy.signal import lfilter

from benchmarks import measure, models, overview
from benchmarks.isolation import isolated
from benchmarks.posterior import gap_in_mcse, smallest_ess, summarise
from benchmarks.report import render
from benchmarks.results import model_results
from benchmarks.samplers import US, Run
from benchmarks.scoring import figures, standings


def record(sampler, speed, shift=0.0, spread=1.0, seed=1, model="toy", draws=4000):
    values = np.random.default_rng([seed, len(sampler)]).normal(shift, spread, (draws, 2))
    return {
        "measure": "speed",
        "model": model,
        "size": 1,
        "sampler": sampler,
        "seed": seed,
        "ess_per_second": speed,
        "ess": draws,
        "summary": summarise(values),
        "hardware": "simulated",
    }


def verdicts(*records):
    return figures(list(records)).loc["toy", 1]["verdict"].to_dict()


def test_the_ess_is_that_of_the_worst_column():
    noise = np.random.default_rng(1).normal(size=(40_000, 2))
    noise[:, 1] = lfilter([1], [1, -0.8], noise[:, 1])
    assert smallest_ess(noise) == pytest.approx(40_000 * 0.2 / 1.8, rel=0.15)
    noise[:, 0] = 3
    assert smallest_ess(noise) == 0


@pytest.mark.parametrize("fault", [{"shift": 0.3}, {"spread": 1.3}])
def test_a_wrong_posterior_does_not_count(fault):
    peers = record("jags", 1), record("nutpie", 2)
    assert verdicts(*peers, record(US, 9), record(US, 9, seed=2, **fault))[US] == "disagrees"
    assert verdicts(record(US, 9), peers[0], record("nutpie", 99, **fault)) == {
        US: "agrees",
        "jags": "agrees",
        "nutpie": "disagrees",
    }


def test_a_short_chain_is_no_witness():
    assert verdicts(record(US, 9), record("jags", 1, draws=20)) == {
        US: "unchecked",
        "jags": "too short",
    }


def test_the_ratio_is_of_medians_against_the_best_peer():
    ours = [record(US, speed, seed=seed) for seed, speed in enumerate([10, 30, 900])]
    ratios = standings(figures([*ours, record("jags", 2), record("nutpie", 6)]))
    assert ratios.loc["toy", 1].to_dict() == {"peer": "nutpie", "ratio": 5}


def test_the_manuals_table_is_that_of_the_saved_standings():
    assert set(overview.KIND_OF) == {*models.NAMES, *models.POSTERIORDB_NAMES}
    page = overview.PLOT.with_suffix(".md").read_text().replace("**", "")
    for row in overview.summary(overview.saved_standings()).splitlines()[2:]:
        _, kind, figures = row.split("|", 2)
        assert re.search(rf"\|{kind}\|[^|]*\|{re.escape(figures)}", page)


def test_the_report_shows_losses_and_missing_peers(tmp_path):
    results = model_results(tmp_path)
    absent = {"measure": "speed", "model": "toy", "size": 1, "sampler": "nutpie", "seed": 1}
    for run in (
        record(US, 1),
        record(US, 16),  # run again, so it replaces the first
        record("jags", 1),
        record(US, 1, model="rats"),
        record("jags", 4, model="rats"),
        absent | {"missing": "pip install nutpie"},
    ):
        results.add(run)
    saved = model_results(tmp_path)
    assert saved.has(record("jags", 1)) and not saved.has(absent)
    text = render(saved.records, tmp_path / "plot.png")
    assert "best peer: 2x, over 2 of 2" in text
    assert "| toy | 16 | 1 | missing | 16x |" in text
    assert "**0.25x, slower**" in text
    assert "**nutpie is missing**: pip install nutpie" in text


@pytest.mark.parametrize("seconds_per_sweep", [1e-8, 1e-5, 1e-3, 0.1])
def test_a_chain_grows_until_it_is_enough_or_meets_a_limit(seconds_per_sweep, monkeypatch):
    class Simulated:
        warm_up, fewest_draws, version, process_id = 1000, 40, "", 0

        def run(self, draws, tune, seed):
            values = np.random.default_rng(seed).normal(size=(draws, 1))
            return Run(values, (draws + tune) * seconds_per_sweep, draws * 2000)

    result = measure.timed_chain(Simulated(), seed=1, limit=10)
    stored = result["draws"] * 2000
    assert result["cpu_time"] <= 10 and stored <= measure.MOST_BYTES
    assert result["cpu_time"] >= 1 or stored > measure.MOST_BYTES / 1.5
    assert result["draws"] >= 2000 or result["cpu_time"] > 10 / 1.5


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [US, "jags", "nutpie", "pymc"])
def test_each_sampler_finds_the_toy_posterior(sampler, tmp_path):
    result = isolated(measure.speed, sampler, "toy", 1, 1, 1, cache=tmp_path)
    if "missing" in result:
        pytest.skip(result["missing"])
    x = models.load("toy").data(1).x
    mu, phi = np.meshgrid(np.linspace(-2, 4, 300), np.linspace(0.001, 3, 300))
    squares = ((x - mu[..., None]) ** 2).sum(axis=-1)
    weights = phi ** (len(x) / 2 - 0.75) * np.exp(-(mu**2) / 2 - phi * (0.25 + squares / 2))
    values = np.arcsinh([mu.ravel(), phi.ravel()])
    mean = np.average(values, axis=1, weights=weights.ravel())
    sd = np.average((values - mean[:, None]) ** 2, axis=1, weights=weights.ravel()) ** 0.5
    assert gap_in_mcse(result["summary"], {"estimates": [*mean, *sd], "mcse": [0] * 4}) < 5
