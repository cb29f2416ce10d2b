"""What all the bundled models have in common, and the figures that their reports rely on."""

import inspect
import re
from xml.etree import ElementTree

import numpy as np
import pymc as pm
import pytest

import custom_steps as cs
from custom_steps import views
from custom_steps.studies.modelfiles.catalogue import bundled
from custom_steps.studies.modelfiles.listings import Listings
from custom_steps.studies.reporting.graph import Svg, model_graph
from custom_steps.studies.reporting.run import Runs


@pytest.mark.parametrize("name", bundled())
def test_a_model_file_fits_a_slide_and_its_write_up_asks_and_quotes(name):
    file = cs.load_model(name)
    assert len(file.path.read_text(encoding="utf-8").splitlines()) <= 52
    assert "sampler" not in inspect.signature(file.model).parameters

    prose, listings = file.path.with_suffix(".md").read_text("utf-8"), Listings(file.sources)
    for section in prose.split("\n## ")[1:]:
        heading, _, body = section.partition("\n\n")
        assert body.startswith("> **Question") == ("(question" in heading)
        for names in re.findall(r"code\((.*)\)", body):
            listings.quote(heading, *re.findall(r'"(.*?)"', names))
    assert {"model", *file.samplers} <= listings.quoted.keys()


def drawn(view, run):
    return view.draw(Runs([run])).axes[0]


def test_stairs_begin_at_the_start_and_move_along_one_axis_at_a_time():
    settings = {"start": "(3, 3)", "scale": 1.0, "chains": 1, "draws": 30, "thin": 1, "tune": 0}
    run = cs.load_model("ridges").run(sampler="within_gibbs", **settings)
    path = drawn(views.pair("x1", "x2", kind="stairs"), run).lines[0].get_path().vertices
    moves = np.diff(path, axis=0)
    assert path[0].tolist() == [3, 3] and len(moves) == 60
    assert not moves[0::2, 1].any() and not moves[1::2, 0].any() and moves.any(axis=0).all()

    edge = float(run.posterior["x1"].mean())
    hidden = float((run.posterior["x1"] > edge).mean())
    title = drawn(views.pair("x1", "x2", limits=(0, edge, 0, 20)), run).get_title()
    assert title == f"{100 * hidden:.3g}% of the draws lie outside"


def test_a_trace_of_a_deterministic_begins_at_its_value_in_each_start():
    run = cs.load_model("ising").run(size=8, sampler="metropolis", draws=5, tune=5)
    lines = drawn(views.traces("mu_b", first=4), run).lines
    starts = {line.get_label(): line.get_ydata()[0] for line in lines}
    assert [starts[name] for name in ("zeros", "ones", "checkerboard")] == [1, 1, 0]
    assert list(lines[0].get_xdata()) == [0, 1, 2, 3, 4]


def test_a_plate_lies_inside_that_of_its_groups_unless_they_are_crossed():
    with pm.Model(coords={"group": list("abc"), "batch": list("de")}) as model:
        mu, shift = pm.Normal("mu", dims="group"), pm.Normal("shift", dims="batch")
        pm.Normal("long", mu[[0, 0, 1, 2, 2]])
        pm.Normal("wide", mu[:, None], shape=(3, 4), dims=("group", "j"))
        pm.Normal("crossed", mu[[0, 0, 1, 1, 2, 2]] + shift[[0, 1, 0, 1, 0, 1]])
    if not isinstance(drawing := model_graph(model), Svg):
        pytest.skip("Graphviz is not installed")
    boxes = {}
    for plate in ElementTree.fromstring(drawing).findall(".//{*}g[@class='cluster']"):
        corners = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", plate.find("{*}path").get("d")))
        corners = corners.astype(float)
        boxes[plate.findtext("{*}text")] = np.r_[-corners.min(axis=0), corners.max(axis=0)]
    inside = {label for label, box in boxes.items() if (box < boxes["group (3)"]).all()}
    assert inside == {"5 in all", "j"} and "6" in boxes


def test_a_run_does_not_claim_the_settings_of_another_data_set():
    file, brief = cs.load_model("toy_normal"), {"draws": 5, "tune": 0}
    assert file.run(**brief).settings["true_mu"] == 1.5
    assert file.run(data=np.array([1.0, 2.0]), **brief).settings["true_mu"] is None
