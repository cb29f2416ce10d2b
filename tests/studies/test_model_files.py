import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import arviz as az
import numpy as np
import pymc as pm
import pytest

import custom_steps as cs
from custom_steps.studies.cli import main
from custom_steps.studies.comparison import samplers
from custom_steps.studies.modelfiles import gallery
from custom_steps.studies.modelfiles.prose import Prose
from custom_steps.studies.reporting.document import Document

MODEL = '''"""A normal mean."""
import pymc as pm
import custom_steps as cs
from custom_steps import views

def read(file):
    return cs.read_table(file, {"y": "outcome"})["y"].to_numpy()

def model(data, prior_mean=0.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", pm.Data("centre", prior_mean)), observed=data)
    return model

def exact(data, prior_mean):
    return {"mu": (prior_mean + sum(data)) / (1 + len(data))}

def derived(posterior):
    return {"double": 2 * posterior["mu"]}

datasets = {"small": [1.0, 2.0], "other": [-3.0, -4.0]}
samplers = {"walk": lambda model, scale=1.5: [cs.RandomWalk(model.mu, scale=scale)]}
defaults = {"draws": 3000, "tune": 200}
comparison = {"draws": 500}
sweeps = {
    "tuning": cs.sweep(sampler="walk", scale=[0.01, 1.5]),
    "both": cs.sweep(data=["small", "other"]),
}
show = {"tuning_table": views.mixing("mu", of="tuning"), "unplaced": views.estimates(of="both")}
'''
PROSE = """# Ignored title
## Tuning (questions 1, 2)
Best: {{ tuning.best.settings.scale }}. {{ tuning_table }}
## Other data
Exact: {{ both.one(data="other")["mu"].exact }}.
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mean.md").write_text(PROSE)
    (tmp_path / "mean.py").write_text(MODEL)
    return tmp_path / "mean.py"


@pytest.fixture
def brief_reports(monkeypatch):
    """Skip the slow plots, for tests that are not about them."""
    monkeypatch.setattr("custom_steps.studies.modelfiles.pages.add_diagnostics", lambda *_: None)


def test_a_closed_pipe_is_no_error():
    command = [sys.executable, "-m", "custom_steps", "list"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_listing_and_help_do_not_import_pymc():
    code = "import sys, custom_steps.studies.cli as c; c.main(['list'])\n"
    code += "assert 'numpy' not in sys.modules"
    listing = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert b"toy_normal" in listing and b"_ising_exact" not in listing and b".study" not in listing


def test_run_writes_a_report_and_a_trace_and_keeps_them(file, capsys):
    assert main(["run", "mean.py", "--out", "o"]) == 0
    assert sorted(os.listdir("o")) == ["report.html", "trace.nc"]
    html = (file.parent / "o/report.html").read_text(encoding="utf-8")
    for expected in ["Best: 1.5.", "Exact: -2.333.", "Figures and tables", "automatic", "nuts"]:
        assert expected in html
    posterior = az.from_netcdf("o/trace.nc")["posterior"]
    assert posterior["mu"].shape == (4, 3000) and (posterior["double"] == 2 * posterior["mu"]).all()
    assert "The chains converged." in capsys.readouterr().out

    assert main(["run", "mean.py", "--out", "o"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert (file.parent / "o/report.html").read_text(encoding="utf-8") == html


def test_a_choice_carries_into_grids_or_leaves_them_out(file):
    study = cs.Study(cs.load_model(file), {"data": "other", "prior_mean": 1.0, "draws": 50})
    study.run_grids()
    assert list(study.groups) == ["tuning"]
    assert [(run["mu"].exact, run.posterior.sizes["draw"]) for run in study.groups["tuning"]] == [
        (-2, 50)
    ] * 2


def test_missing_outcomes_are_imputed_and_reported(file, capsys, brief_reports):
    (file.parent / "d.csv").write_text("id,y\n1,1.5\n2,NA\n3,2.5\n")
    assert main(["run", "mean.py", "--data", "d.csv", "--main-only", "--out", "o"]) == 0
    html = (file.parent / "o/report.html").read_text(encoding="utf-8")
    for text in (html, capsys.readouterr().out):
        assert "1 missing value(s) of y were imputed" in text
    assert "runs that were not made: Tuning (questions 1, 2); Other data." in html


@pytest.mark.parametrize(
    "old, new, arguments, expected",
    [
        ("", "", ["--sampler", "wlak"], "no sampler 'wlak'; it has walk, automatic"),
        ("", "", ["--set", "scael=1"], "no setting 'scael'"),
        ("", "", ["--set", "data=third"], "no data set 'third'; it has small, other"),
        ("", "", ["--draws", "0"], "draws must be a whole number of at least 1"),
        ("", "", ["--set", "tempering=yes"], "tempering must be True or False"),
        ("", "", ["--set", "tempering=True", "--sampler", "nuts"], "'nuts' has no tempering"),
        ("", "", ["--data", "absent.csv"], "absent.csv"),
        ("", "", ["--data", "a", "--data", "b"], "reads 1 data file(s) (file), not 2"),
        ("", "", ["--out", "mean.py/o"], "mean.py/o"),
        ("def exact", "deff exact", [], "mean.py, line 14: invalid syntax"),
        ("observed=data", "observed=dat", [], "mean.py, line 11: NameError"),
        ("scale=[0.01", "scael=[0.01", [], "no setting 'scael'"),
        ('of="both"', 'of="bth"', [], "the view 'unplaced'"),
        ("    return model\n", "", [], "`model` must be a pm.Model"),
        ("{{ tuning_table }}", "{{ tuning_table }", [], "mean.md, line 3"),
    ],
)
def test_bad_input_gets_one_line_and_no_files(file, capsys, old, new, arguments, expected):
    file.write_text(MODEL.replace(old, new))
    file.with_suffix(".md").write_text(PROSE.replace(old, new))
    assert main(["run", "mean.py", "--out", "o", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert expected in line
    assert not list(file.parent.glob("o/*"))


def test_a_slip_in_the_prose_does_not_cost_the_draws(file, capsys, brief_reports):
    file.with_suffix(".md").write_text(PROSE + "## Slip\n{{ mian }}\n")
    assert main(["run", "mean.py", "--out", "o", "--main-only"]) == 1
    assert "mean.md, line 7" in capsys.readouterr().err
    assert az.from_netcdf("o/trace.nc")["posterior"].sizes["draw"] == 3000


def test_an_interrupted_run_saves_its_draws(file, monkeypatch, brief_reports):
    def cut_short(*arguments, **options):
        return samplers.draw(*arguments, **options | {"draws": 40})

    monkeypatch.setattr("custom_steps.studies.modelfiles.loading.draw", cut_short)
    assert main(["run", "mean.py", "--out", "o"]) == 130
    assert az.from_netcdf("o/trace.nc")["posterior"].sizes["draw"] == 40
    assert "was interrupted" in (file.parent / "o/report.html").read_text(encoding="utf-8")


def test_a_bare_model_is_enough_to_plan(file, capsys):
    file.write_text("import pymc as pm\nwith pm.Model() as m:\n    pm.Normal('height')\n")
    assert main(["plan", "mean.py"]) == 0
    assert "height" in capsys.readouterr().out


def test_a_file_without_a_model_makes_a_page_and_an_index(file, monkeypatch):
    file.write_text(
        "from custom_steps import views\nexercise = 'Sheet'\n"
        "show = {'squares': views.table(lambda: {'n': [1, 2], 'square': [1, 4]})}"
    )
    file.with_suffix(".md").write_text("## Sum (questions 2, 1)\n{{ squares.frame.square.sum() }}!")
    monkeypatch.setattr("custom_steps.studies.modelfiles.catalogue.FOLDER", file.parent)
    gallery.main("pages")
    assert "5!" in (file.parent / "pages/mean/README.md").read_text()
    index = (file.parent / "pages/README.md").read_text()
    assert "| 1 | [mean: Sum](mean/README.md#sum-questions-2-1) |\n| 2 |" in index


@pytest.mark.parametrize(
    "pool",
    [
        ThreadPoolExecutor,
        pytest.param(
            lambda n: ProcessPoolExecutor(n, get_context("spawn")), marks=pytest.mark.slow
        ),
    ],
)
def test_an_executor_changes_no_draw(file, pool):
    def draws(executor):
        study = cs.Study(cs.load_model(file), {"draws": 50}, executor)
        study.run_grids()
        return [run.posterior["mu"] for runs in study.groups.values() for run in runs]

    with pool(2) as executor:
        np.testing.assert_array_equal(draws(executor), draws(None))


def test_compare_explains_the_absence_of_nuts_and_catches_a_wrong_step():
    with pm.Model():
        z = pm.Bernoulli("z", 0.3)
        fair_coin = cs.FunctionStep(z, lambda state, rng: rng.integers(2))
        table = cs.compare({"wrong": [fair_coin]}, tune=50, random_seed=1)
    assert table["verdict"].to_dict() == {
        "wrong": "disagrees",
        "automatic": "converged",
        "pymc": "converged",
    }
    assert "NUTS cannot sample this model" in table.loc["pymc", "note"]
    np.testing.assert_allclose(table["ess_per_second"], table["ess"] / table["sampling_seconds"])
    bars = cs.plot_comparison(table).axes[0].patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], table["ess_per_second"])


def test_a_rival_that_crashes_gets_a_row_and_costs_nothing_else(file, monkeypatch, capsys):
    def crash(*_, **__):
        raise RuntimeError("no such luck")

    monkeypatch.setattr(pm, "sample", crash)
    assert main(["compare", "mean.py", "--out", "o"]) == 0
    for text in (capsys.readouterr().out, (file.parent / "o/comparison.html").read_text("utf-8")):
        assert "nuts failed with RuntimeError: no such luck" in text and "converged" in text


def test_a_sampler_brings_its_own_effort_unless_overruled(file):
    file.write_text(MODEL + 'effort = {"walk": {"thin": 7}}')
    loaded = cs.load_model(file)
    choices = [{}, {"sampler": "automatic"}, {"thin": 2}]
    assert [loaded.resolve(chosen)["thin"] for chosen in choices] == [7, 1, 2]
    compared = cs.Study(loaded, {"draws": 10, "tune": 10, "chains": 1}).run_comparison()
    assert [(run.sweeps, run.thin) for run in compared[:3]] == [(70, 1), (10, 1), (10, 1)]

    file.write_text(MODEL + 'effort = {"wlak": {"thin": 7}}')
    with pytest.raises(ValueError, match="`effort` must be"):
        cs.load_model(file)


def written_up(file, prose, **chosen):
    """The page that some prose gives, after the main run and the grids."""
    file.with_suffix(".md").write_text(prose)
    study, document = cs.Study(cs.load_model(file), chosen), Document("")
    study.finish_main(study.sample_main())
    study.run_grids()
    Prose(study.file).add_to(document, study)
    return document


def test_a_study_adds_to_its_model_file_and_sees_it_afresh(tmp_path):
    # The file shares its name with a module that is already imported.
    (tmp_path / "os.study.py").write_text("from os import model, N\ndefaults = {'draws': 2 * N}")
    for n in (10, 20):
        (tmp_path / "os.py").write_text(f"{MODEL}\nN = {n}")
        assert cs.load_model(tmp_path / "os.py").resolve({})["draws"] == 2 * n
    assert sys.modules["os"] is os


def test_code_is_quoted_once_and_stays_text(file):
    file.write_text(MODEL + 'NOTE = """\n```\n<b>{{ 1 }}\n\n\n"""\n')
    prose = '## First\n{{ code("model") }}\n## Second\n{{ code("model", "NOTE") }}'
    document = written_up(file, prose, draws=10)
    first, second = document.markdown().split("\n## ")[1:3]
    assert (
        f"```python\n{MODEL[MODEL.index('def model') : MODEL.index('def exact')].strip()}" in first
    )
    assert "def model" not in second and "[First](#first)" in second
    assert "[mean.py](#the-model-file)" in first and 'id="the-model-file"' in document.html()
    assert file.read_text() in document.markdown()
    assert "<b>" not in document.html() and "&lt;b&gt;{{ 1 }}" in document.html()
    with pytest.raises(ValueError, match="defines no 'modle'"):
        written_up(file, '{{ code("modle") }}', draws=10)


def test_each_table_says_the_effort_of_its_own_runs(file):
    file.write_text(
        MODEL
        + """
sweeps = {"mixed": cs.grid(thin=[1, 3], draws=20, tune=7)}
show = {
    "all": views.mixing(of="mixed"),
    "picked": views.estimates(of=lambda mixed: mixed.where(thin=3)),
    "computed": views.table(lambda main: main.summary()),
}"""
    )
    page = written_up(file, "").markdown()
    short, thinned = (f"4 chains of {sweeps} sweeps after 7 discarded" for sweeps in (20, 60))
    assert f"*With thin = 1: {short}, not thinned. With thin = 3: {thinned}," in page
    assert f"*{thinned}, thinned to 1 in 3.*" in page
    assert "*4 chains of 3,000 sweeps after 200 discarded, not thinned.*" in page


def test_derived_quantities_have_a_warm_up(file):
    run = cs.load_model(file).run(draws=10)
    assert run.warmup["double"].shape == (4, 200)
    assert (run.warmup["double"] == 2 * run.warmup["mu"]).all()


def test_a_comparison_keeps_no_more_sweeps_than_fit(file, monkeypatch):
    monkeypatch.setattr("custom_steps.studies.modelfiles.study.MOST_COMPARED_VALUES", 600)
    monkeypatch.setattr("custom_steps.studies.modelfiles.study.rivals", lambda model: [])
    file.write_text(MODEL + 'effort = {"walk": {"thin": 1000}}')
    (run,) = cs.Study(cs.load_model(file)).run_comparison()
    assert (run.sweeps, run.thin) == (600, 1)
