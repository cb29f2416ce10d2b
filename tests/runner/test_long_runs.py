"""Ctrl-C, checkpoints, memory and executors."""

import errno
import io
import json
import multiprocessing
import os
import pathlib
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import arviz as az
import long_run
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from agreement import by_nuts
from long_run import DATA, model_and_steps
from pytensor.compile.ops import wrap_py

import custom_steps as cs
from custom_steps.runner import archives, chains, executors, sampling

SAMPLE = pathlib.Path(__file__).with_name("checkpoint-version-1")
QUIET = {"progressbar": False, "compute_convergence_checks": False}
ENDLESS = {"draws": 10**6, "thin": 10**4}  # Hours.


@pytest.fixture(scope="module")
def built():
    return model_and_steps()


@pytest.fixture(scope="module")
def sample(built):
    return partial(long_run.sample, built=built)


@pytest.fixture
def short_legs(monkeypatch):
    monkeypatch.setattr(chains, "LEG_BYTES", 4000)


def assert_same(one, other):
    assert set(one.children) == set(other.children)
    for group in one.children:
        xr.testing.assert_equal(one[group].dataset, other[group].dataset)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def draws_in(folder):
    try:
        return cs.open_checkpoint(folder).posterior.sizes["draw"]
    except ValueError, FileNotFoundError:
        return 0


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


@contextmanager
def ctrl_c_when(monkeypatch, condition):
    """Send this process a real SIGINT once the sweeps of the chains meet a condition."""
    sent = []

    def show(sweeps):
        if not sent and condition(sweeps):
            sent.append(threading.Thread(target=os.kill, args=(os.getpid(), signal.SIGINT)))
            sent[0].start()

    @contextmanager
    def progress_bar(*_):
        yield show

    with monkeypatch.context() as patch:
        patch.setattr(sampling, "progress_bar", progress_bar)
        yield


@contextmanager
def script(hash_seed, **options):
    command = [sys.executable, long_run.__file__, json.dumps(options, default=str)]
    environment = os.environ | {"PYTHONHASHSEED": str(hash_seed)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("way", ["threads", "checkpoint", "executor"])
def test_ctrl_c_returns_the_draws_so_far(sample, way, tmp_path, monkeypatch):
    monkeypatch.setattr(executors, "LEG_SECONDS", 0.05)
    with (
        ThreadPoolExecutor(1) as pool,
        ctrl_c_when(monkeypatch, lambda sweeps: min(sweeps) > 30_000),
        pytest.warns(UserWarning, match="interrupted after"),
    ):
        options = {"checkpoint": {"checkpoint": tmp_path}, "executor": {"executor": pool}}
        trace = sample(**ENDLESS, chains=3, cores=1, **options.get(way, {}))
    made = trace.posterior.sizes["draw"]
    assert_same(trace, sample(made, thin=ENDLESS["thin"], chains=3))


@pytest.mark.slow
def test_ctrl_c_stops_every_chain_that_pymc_runs_in_turn(monkeypatch):
    calls, real_step = iter(range(100)), pm.NUTS.step

    def step(*args):
        if next(calls, None) == 99:
            signal.raise_signal(signal.SIGINT)
        return real_step(*args)

    monkeypatch.setattr(pm.NUTS, "step", step)
    with pm.Model() as model, pytest.warns(UserWarning, match="interrupted"):
        built = model, by_nuts(pm.Normal("x"))
        trace = long_run.sample(5000, built, tune=20, cores=1, initvals=[{"x": 0.0}, {"x": 1.0}])
    assert dict(trace.posterior.sizes) == {"chain": 1, "draw": 79}


def test_ctrl_c_during_tuning_has_nothing_to_return(sample, monkeypatch):
    with ctrl_c_when(monkeypatch, all), pytest.raises(KeyboardInterrupt):
        sample(tune=10**11)


@pytest.mark.parametrize("seed", range(6))
def test_a_run_in_pieces_gives_the_draws_of_an_unbroken_one(sample, seed, tmp_path, short_legs):
    rng = np.random.default_rng(seed)
    options = {"tune": rng.integers(300), "thin": rng.integers(1, 5), "chains": rng.integers(1, 4)}
    options = {name: int(x) for name, x in options.items()} | {"discard_tuned_samples": seed % 2}
    for draws in rng.integers(1, 300, size=3):
        saved = sample(draws, checkpoint=tmp_path, cores=rng.integers(1, 3), **options)
        assert_same(saved, sample(draws, **options))


def test_an_unseeded_run_resumes(sample, tmp_path):
    first = sample(50, checkpoint=tmp_path, random_seed=None)
    longer = sample(90, checkpoint=tmp_path, random_seed=None)
    np.testing.assert_array_equal(longer.posterior["mu"][:, :50], first.posterior["mu"])
    assert_same(cs.open_checkpoint(tmp_path), longer)
    assert longer.posterior.attrs["cpu_time"] > first.posterior.attrs["cpu_time"]


@pytest.mark.parametrize("kind", ["nuts", pytest.param("others", marks=pytest.mark.slow)])
def test_python_steps_resume_exactly(built, sample, kind, tmp_path, short_legs, monkeypatch):
    model, _ = built
    with model:
        mu, n = model.free_RVs
        odd = cs.FunctionStep(
            n, lambda _, rng: rng.integers(3, dtype="i4") + rng.spawn(1)[0].integers(2)
        )
        others = [by_nuts(mu)] if kind == "nuts" else [pm.Metropolis([mu]), pm.Slice([mu])]
    options = {"step": [*others, odd], "tune": 130}
    monkeypatch.setattr(executors, "LEG_SECONDS", 0.01)
    with ThreadPoolExecutor(1) as pool:
        sample(21, checkpoint=tmp_path, executor=pool, **options)
    assert_same(sample(60, checkpoint=tmp_path, **options), sample(60, **options))


@pytest.mark.parametrize("kills", [2, pytest.param(25, marks=pytest.mark.slow)])
def test_a_killed_run_resumes_to_the_same_draws(sample, kills, tmp_path):
    options = {"thin": 50, "tune": 20_000, "discard_tuned_samples": False}
    rng = np.random.default_rng(kills)
    for kill in range(kills):
        before = draws_in(tmp_path)
        with script(kill, draws=10**8, checkpoint=tmp_path, **options) as process:
            # The first kill comes while the folder is being laid out, and the others in mid-run.
            ready = (
                (lambda n=before: draws_in(tmp_path) > n)
                if kill
                else (tmp_path / "run.json").exists
            )
            wait_until(lambda ready=ready, process=process: ready() or process.poll())
            if kill:
                with pytest.raises(RuntimeError, match="another run"):
                    sample(checkpoint=tmp_path, **options)
            time.sleep(rng.uniform(0, 0.03))
            assert process.poll() is None
    draws = draws_in(tmp_path) + 1000
    assert_same(sample(draws, checkpoint=tmp_path, **options), sample(draws, **options))
    assert not list(tmp_path.rglob("*.partial"))


@pytest.mark.slow
def test_a_whole_script_survives_ctrl_c(sample, tmp_path):
    with script(0, checkpoint=tmp_path, **ENDLESS) as process:
        wait_until(lambda: draws_in(tmp_path) or process.poll())
        process.send_signal(signal.SIGINT)
        mu = np.load(io.BytesIO(process.communicate()[0]))
    np.testing.assert_array_equal(mu, sample(mu.shape[1], thin=ENDLESS["thin"]).posterior["mu"])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda: {"built": model_and_steps(data=[*DATA[:3], 0.81])}, "model or other data"),
        (lambda: {"built": model_and_steps(prior_sd=1.5)}, "model or other data"),
        (lambda: {"built": model_and_steps(scale=0.5)}, "other steps"),
        (lambda: {"random_seed": 12}, "another random_seed"),
        (lambda: {"tune": 201}, "tune=200, not 201"),
        (lambda: {"thin": 2}, "thin=1, not 2"),
        (lambda: {"chains": 3}, "chains=2, not 3"),
        (lambda: {"var_names": ["n"]}, "var_names"),
        (lambda: {"initvals": {"n": 2}}, "other initvals"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(sample, change, words, tmp_path):
    sample(20, checkpoint=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=words):
        sample(40, checkpoint=tmp_path, **change())
    assert contents(tmp_path) == before


def test_a_function_with_other_code_or_data_is_refused(built, sample, tmp_path):
    model, (walk, _) = built

    def steps(rate):
        return [walk, cs.FunctionStep(model["n"], lambda _, rng: rng.poisson(rate), model=model)]

    sample(10, step=steps(2.0), checkpoint=tmp_path)
    sample(20, step=steps(2.0), checkpoint=tmp_path)
    edited = [walk, cs.FunctionStep(model["n"], lambda _, rng: rng.poisson(2.5), model=model)]
    for others in (steps(3.0), edited):
        with pytest.raises(ValueError, match="other steps"):
            sample(30, step=others, checkpoint=tmp_path)


def test_a_folder_of_other_files_is_left_alone(sample, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        sample(checkpoint=tmp_path)
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_call_that_saved_nothing_does_not_claim_the_folder(sample, tmp_path):
    with pytest.raises(ValueError, match="impossible start"):
        sample(checkpoint=tmp_path, initvals={"n": -1})
    assert_same(sample(checkpoint=tmp_path), sample())


@pytest.mark.parametrize("room", [0, 1, 3, 4, 6, 9])
def test_a_disk_that_fills_at_any_write_loses_nothing(sample, room, tmp_path, monkeypatch):
    saved, writes, real_open = (
        sample(100, checkpoint=tmp_path),
        iter(range(room)),
        pathlib.Path.open,
    )

    def open_on_full_disk(path, mode="r", *args, **kwargs):
        file = real_open(path, mode, *args, **kwargs)
        if "w" in mode and tmp_path in path.parents and next(writes, None) is None:
            with file:
                file.write(b"cut sh")
            raise OSError(errno.ENOSPC, "No space left on device")
        return file

    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "open", open_on_full_disk)
        with pytest.raises(OSError, match="No space"):
            sample(300, checkpoint=tmp_path)
    assert_same(cs.open_checkpoint(tmp_path).isel(draw=slice(100)), saved)
    assert_same(sample(300, checkpoint=tmp_path), sample(300))


def test_writes_that_the_system_cuts_short_lose_nothing(sample, tmp_path):
    saved, limits = sample(100, checkpoint=tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="is safe"):
            sample(20_000, checkpoint=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_same(cs.open_checkpoint(tmp_path), saved)
    assert_same(sample(20_000, checkpoint=tmp_path), sample(20_000))


@pytest.mark.parametrize("name", ["run.json", "chain-1.npz", "trace.zarr/0/c/1/0/0"])
@pytest.mark.parametrize(
    "damage",
    [lambda x: x[: len(x) // 2], lambda x: x[:90] + bytes(b ^ 0xFF for b in x[90:189]) + x[189:]],
)
def test_damage_is_reported_and_never_read(sample, name, damage, tmp_path):
    sample(20, checkpoint=tmp_path)
    (tmp_path / name).write_bytes(damage((tmp_path / name).read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        sample(30, checkpoint=tmp_path)


def test_a_lost_state_is_made_again_and_a_lost_chunk_is_noticed(sample, tmp_path):
    saved = sample(20, checkpoint=tmp_path)
    (tmp_path / "chain-1.npz").unlink()
    assert_same(sample(20, checkpoint=tmp_path), saved)
    (tmp_path / "trace.zarr/0/c/1/0/0").unlink()
    for read in (cs.open_checkpoint, lambda folder: sample(30, checkpoint=folder)):
        with pytest.raises(ValueError, match="damaged"):
            read(tmp_path)


def test_the_first_format_still_opens():
    trace = cs.open_checkpoint(SAMPLE)
    assert trace.posterior["mu"].sel(group="south").shape == (2, 5)
    np.testing.assert_allclose(trace.posterior["mu"][1, -1], [-0.8933599755, -0.2106227972])
    np.testing.assert_array_equal(trace.posterior["n"], [[3, 3, 3, 3, 3], [4, 4, 4, 4, 5]])
    np.testing.assert_array_equal(trace.observed_data["y"], DATA)


def test_a_state_from_other_code_is_refused_but_its_draws_open(sample, tmp_path):
    saved = sample(5, checkpoint=tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    manifest["fingerprints"]["code"] = "0"
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    with pytest.raises(ValueError, match="another release"):
        sample(10, checkpoint=tmp_path)
    assert_same(cs.open_checkpoint(tmp_path), saved)


def test_a_later_format_is_refused(tmp_path):
    manifest = shutil.copytree(SAMPLE, tmp_path / "run") / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 99}))
    with pytest.raises(ValueError, match="version 99"):
        cs.open_checkpoint(manifest.parent)


def test_a_trace_too_large_for_memory_is_refused(sample):
    with pytest.raises(MemoryError, match=r"82,000\.0 GB.*thin=.*var_names=.*checkpoint="):
        sample(10**12)


def test_a_checkpoint_holds_a_trace_larger_than_memory(sample, tmp_path, monkeypatch):
    draws, size = 400_000, 32e6
    expected = sample(draws)
    monkeypatch.setattr("custom_steps.memory_limits.available_memory", lambda: size / 2)
    with pytest.raises(MemoryError):
        sample(draws)
    monkeypatch.setattr(chains, "LEG_BYTES", 2**20)
    monkeypatch.setattr(archives, "LOADED_BYTES", 2**20)
    monkeypatch.setattr(sampling, "_DIAGNOSED_BYTES", 2**17)
    monkeypatch.setattr(archives, "_CHUNK_BYTES", 2**18)
    sample(1, checkpoint=tmp_path)
    tracemalloc.start()
    trace = sample(draws, checkpoint=tmp_path, cores=1, compute_convergence_checks=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < size / 2
    assert az.summary(trace.isel(draw=slice(2000))).shape[0] == 3
    assert_same(trace, expected)


@contextmanager
def dask_executor():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, **settings) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client.get_executor()


@pytest.mark.parametrize(
    "make",
    [
        partial(ThreadPoolExecutor, 2),
        partial(ProcessPoolExecutor, 1, multiprocessing.get_context("spawn")),
        dask_executor,
    ],
    ids=["threads", "processes", "dask"],
)
def test_an_executor_gives_the_local_draws(built, sample, make, tmp_path):
    model, (walk, _) = built
    broken = cs.FunctionStep(model["n"], lambda state, rng: -1, model=model)
    with make() as executor:
        assert_same(sample(chains=3, executor=executor), sample(chains=3))
        sample(100, checkpoint=tmp_path)
        assert_same(sample(executor=executor, checkpoint=tmp_path), sample())
        with pytest.raises(ValueError, match="updating n"):
            sample(step=[walk, broken], executor=executor)


def test_anything_else_is_no_executor(sample):
    with pytest.raises(TypeError, match="get_executor"):
        sample(executor=object())


def with_a_constant(kind, constant):
    with pm.Model() as model:
        if kind == "logp":
            pm.CustomDist("x", logp=lambda x: -((x - constant) ** 2))
        elif kind == "transform":
            interval = pm.distributions.transforms.Interval(constant, 9)
            pm.Normal("x", default_transform=interval, initval=5)
        else:
            shift = wrap_py([pt.dscalar], [pt.dscalar])(lambda x: np.asarray(x + constant))
            pm.Deterministic("shifted", shift(pm.Normal("x")))
    return model


@pytest.mark.parametrize("kind", ["logp", "transform", "operation"])
def test_a_constant_hidden_in_code_makes_another_model(kind, tmp_path):
    def sample(constant):
        model = with_a_constant(kind, constant)
        return cs.sample(20, 20, model=model, checkpoint=tmp_path, **QUIET)

    assert_same(sample(1.0), sample(1.0))
    with pytest.raises(ValueError, match="another model"):
        sample(2.0)


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024-01-30", periods=3),
        pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo"),
        pd.date_range("2024-01-30", periods=3).date,
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 30], "h"),
        ["2024-01-30", "2024-01-31", "2024-02-01"],
    ],
    ids=["times", "zoned", "dates", "months", "durations", "text"],
)
def test_a_checkpoint_keeps_the_type_of_coordinates(labels, tmp_path):
    with pm.Model(coords={"day": labels}):
        pm.Normal("x", dims="day")
        trace = cs.sample(20, 20, checkpoint=tmp_path, **QUIET)
    assert_same(trace, opened := cs.open_checkpoint(tmp_path))
    assert str(opened.posterior["day"].values[0]) == str(trace.posterior["day"].values[0])
