import base64
import re
from html import unescape
from html.parser import HTMLParser
from shutil import which

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import custom_steps as cs
from custom_steps import views
from custom_steps.figures import style
from custom_steps.studies.reporting import sections
from custom_steps.studies.reporting.document import Document, WrittenPage, whole_file
from custom_steps.studies.reporting.graph import model_graph
from custom_steps.studies.reporting.run import Run, Runs
from custom_steps.studies.reporting.text import inline
from custom_steps.studies.reporting.verdict import judge

AWKWARD = r"<script>alert(1)</script> $x_{$ |*a*| [b](c) \N &lt;"


class Page(HTMLParser):
    """The tags and the text that a browser would see."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def noise(*shape, draws=500, seed=0):
    return np.random.default_rng(seed).standard_normal((4, draws, *shape))


def run_of(settings=None, exact=None, **variables):
    return Run(
        az.from_dict({"posterior": variables}), None, (), lambda: exact or {}, settings or {}
    )


def test_a_report_is_whole_offline_and_keeps_labels_as_text(tmp_path):
    with pm.Model(coords={"group": [AWKWARD]}) as model:
        pm.Normal("y", pm.Normal("mu", dims="group"), observed=[1.0])
    trace = az.from_dict(
        {"posterior": {"mu": noise(1), "z": noise() > 0}, "warmup_posterior": {"mu": noise(1)}},
        coords={"group": [AWKWARD]},
        dims={"mu": ["group"]},
        save_warmup=True,
    )
    path = cs.report(trace, tmp_path / "new" / "r.html", model=model, title=AWKWARD, exact={"z": 1})
    html = path.read_text(encoding="utf-8")
    page = Page(html)
    assert "script" not in page.tags and f"mu[{AWKWARD}]" in page.text
    assert "disagree with the exact answer" in page.text and "The warm-up is shaded." in page.text
    assert "The chains converged." not in page.text
    assert not re.findall(r'(?:src|href)="(?!data:|#)', html)
    pictures = re.findall(r"data:image/png;base64,([^\"]+)", html)
    assert [base64.b64decode(picture)[1:4] for picture in pictures] == [b"PNG"] * 8
    with pytest.raises(FileExistsError):
        cs.report(trace, path)


def test_a_large_report_keeps_the_worst_and_says_what_it_left_out(tmp_path):
    draws = noise(3000, draws=100)
    draws[0, :, 2718] += 5
    trace = az.from_dict({"posterior": {"x": draws}})
    text = Page(cs.report(trace, tmp_path / "r.html").read_text(encoding="utf-8")).text
    assert "did not converge" in text and text.count("x[2718]") >= 2
    assert re.search(r"leaves out 2,9\d\d of 3,000", text)


@pytest.mark.parametrize("value, reason", [(1.0, "never moved"), (np.nan, "NaN")])
def test_hopeless_draws_still_get_a_report(tmp_path, value, reason):
    trace = az.from_dict({"posterior": {"x": np.full((1, 50), value)}})
    assert reason in cs.report(trace, tmp_path / "r.html").read_text(encoding="utf-8")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text("ab _*`$\\[]()<>|&#;!~-:", min_size=1, max_size=12))
def test_any_label_stays_text(label):
    document = Document("t", [f"start {inline(label)} end"])
    document.show("t", pd.DataFrame({"column": [f"in {label} cell"]}), "")
    page = Page(document.html().partition("<main>")[2])
    assert " ".join(f"start {label} end".split()) in " ".join(page.text.split())
    assert " ".join(f"in {label} cell".split()) in page.text
    assert set(page.tags) == {"h1", "p", "table", "thead", "tbody", "tr", "th", "td"}


def test_a_notebook_shows_a_page_in_a_frame_and_the_path_is_still_a_path(tmp_path):
    document = Document(AWKWARD, ["## One"])
    document.write_html(tmp_path / "r.html")
    path = WrittenPage(tmp_path / "r.html")
    assert path == tmp_path / "r.html" and not hasattr(path.parent, "_repr_html_")
    assert Page(path._repr_html_()).tags == ["iframe"]
    assert document.html().partition("<body>")[2] in unescape(path._repr_html_())


def test_the_page_gives_its_settings_and_effort_and_repeats_no_row(monkeypatch):
    monkeypatch.setattr(sections, "_plotted", lambda run: [])
    settings = {"sampler": "walk", "beta": 0.87, "draws": 500, "start": None}
    run = run_of(settings, first=noise(), second=noise(seed=1))
    run.answers = ["first"]
    sections.add_overview(document := Document("t"), run, judge(run))
    sections.add_diagnostics(document, run)
    page = document.markdown()
    assert "This is the run with sampler = walk; beta = 0.87." in page
    assert page.count("| first |") == page.count("| second |") == 1
    assert page.count(f"{run.effort}*") == 2


def test_maths_becomes_mathml():
    assert "mfrac" in Page(Document("t", [r"$$\frac{a}{b}$$"]).html()).tags


def test_the_graph_keeps_names_as_text_and_survives_without_graphviz(monkeypatch):
    name = r"<b>\N &lt;"
    with pm.Model() as model:
        pm.Normal("y", pm.Flat(name, shape=2).sum(), observed=1.0)
    if which("dot"):
        drawing = model_graph(model).decode()
        assert name in Page(drawing).text and drawing.count("lightgrey") == 1
    monkeypatch.setenv("PATH", "")
    assert [name] in model_graph(model)["depends on"].tolist()


def test_a_failed_write_leaves_the_earlier_file_alone(tmp_path):
    path = tmp_path / "result"
    path.write_text("earlier")
    with pytest.raises(OSError, match="full"), whole_file(path) as draft:
        draft.write_text("half")
        raise OSError("disk full")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_estimates_are_arviz_estimates():
    run = run_of(x=noise().cumsum(axis=1), exact={"x": 1.0})
    row = az.summary(run.trace, ci_prob=0.95, round_to="none").loc["x"]
    ours = run["x"]
    expected = row[["mean", "eti95_lb", "eti95_ub", "mcse_mean", "ess_bulk", "r_hat"]]
    actual = [ours.mean, ours.lower, ours.upper, ours.mcse, ours.ess, ours.rhat]
    np.testing.assert_allclose(actual, expected.to_numpy(float))
    assert ours.error == pytest.approx((row["mean"] - 1) / row["mcse_mean"])


def test_a_correlation_has_the_textbook_standard_error():
    x, rho = noise(draws=5000), 0.8
    posterior = run_of(x=x, y=rho * x + 0.6 * noise(draws=5000, seed=1)).posterior
    estimate = run_of(r=cs.correlation(posterior["x"], posterior["y"]).to_numpy())["r"]
    assert estimate.mean == pytest.approx(np.corrcoef(x.ravel(), posterior["y"].data.ravel())[0, 1])
    assert estimate.mcse == pytest.approx((1 - rho**2) / np.sqrt(x.size), rel=0.1)


def test_burn_in_waits_for_the_last_chain():
    warmup = np.zeros((4, 50))
    warmup[2, :30] = 9
    trace = az.from_dict(
        {"posterior": {"x": noise()}, "warmup_posterior": {"x": warmup}}, save_warmup=True
    )
    assert Run(trace).burn_in == 31
    trace["posterior"].attrs |= {"thin": 10, "tuning_steps": 505}
    run = Run(trace, starts=[{"x": 7}] * 4)
    assert run.burn_in == 5 + 310
    assert run.effort == "4 chains of 5,000 sweeps after 505 discarded, thinned to 1 in 10."
    history = run.history(run.element("x"))
    assert history["draw"][[0, 1, -1]].values.tolist() == [0, 15, 5505]
    assert (history[:, 0] == 7).all()


@pytest.fixture
def runs():
    variables = {"x": noise(), "y": noise(seed=1), "grid": noise(2, 2) > 0}
    exact = {"x": 0.0, "mode": (0.5, 0.25)}
    good = run_of({"step": 1}, exact, **variables)
    bad = run_of({"step": 2}, exact, **variables | {"x": noise().cumsum(axis=1)})
    return Runs([good, bad], ["step"])


def test_a_grid_describes_itself(runs):
    assert runs.unconverged.labels == ["step = 2"] and runs.best is runs.one(step=1)
    assert runs.agreement.startswith("1 of the 2 runs passed")
    assert re.search(r"came within \d.\d MCSE of the exact", runs.agreement)
    assert views.mixing("x").draw(runs)["verdict"].tolist() == ["converged", "not converged"]
    table = views.estimates("x", "y").draw(runs)
    assert table[["step", "quantity"]].values.tolist() == [[1, "x"], [1, "y"], [2, "x"], [2, "y"]]


def test_figures_show_the_runs_numbers(runs):
    def first_panel(view):
        with style():
            return view.draw(runs).axes[0]

    x = runs[0].posterior["x"].to_numpy()
    np.testing.assert_array_equal(
        first_panel(views.traces("x", first=9)).lines[0].get_ydata(), x[0, :9]
    )
    assert first_panel(views.running_mean("x")).lines[1].get_ydata()[-1] == pytest.approx(
        x[1].mean()
    )
    hexbin = first_panel(views.pair("x", "y", kind="hexbin", mark="mode"))
    assert hexbin.collections[0].get_array().sum() == x.size
    assert hexbin.lines[0].get_xydata().tolist() == [[0.5, 0.25]]
    heights, edges, _ = first_panel(views.histograms("x")).patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1, abs=0.005)
    assert first_panel(views.forest("x")).lines[0].get_xdata() == pytest.approx([x.mean()])
    last = runs[0].posterior["grid"][0, -1]
    np.testing.assert_array_equal(first_panel(views.lattice("grid")).images[0].get_array(), last)


def test_a_chart_has_a_panel_for_each_group():
    frame = pd.DataFrame({"g": list("aabb"), "x": [2, 1, 1, 2], "y": [4.0, 3, 2, 1], "z": 0.0})
    view = views.chart(lambda: frame, x="x", lines="y", band=("z", "y"), panels="g")
    axes = view.draw(frame).axes
    assert [panel.get_title() for panel in axes] == ["a", "b"]
    assert axes[0].lines[0].get_xydata().tolist() == [[1, 3], [2, 4]]
    bars = views.chart(lambda: frame, x="x", bars="y", by="g").draw(frame).axes[0].patches
    assert [bar.get_height() for bar in bars] == [4, 3, 2, 1]
