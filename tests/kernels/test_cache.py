"""The compile cache never gives a wrong result or stops a run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from custom_steps.compiler import namespace
from custom_steps.kernels import jit

# One routine that calls one kernel, without the seconds that importing PyMC takes.
PROGRAM = """
import numpy as np
from numba import float64
from custom_steps.kernels import frames, jit, loop

source = '''def routine(frame, element, value):
    out = array(frame, 1, float64)
    loop.copy(out, array(frame, 3, float64))
    return out[element] * value
'''
compiled, compile_routine = [], jit._compile_routine
jit._compile_routine = lambda *args: compiled.append(1) or compile_routine(*args)
address = jit.address_of(source, {"array": frames.array, "float64": float64, "loop": loop})
print(frames.Frame(address, [np.zeros(2), np.array([3.0, 7.0])])(1, 6.0), len(compiled))
"""
COMPILED, LOADED = "42.0 1", "42.0 0"


def start(folder):
    environment = os.environ | {"CUSTOM_STEPS_CACHE": str(folder)}
    command = [sys.executable, "-W", "error", "-c", PROGRAM]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def outcome(process):
    return process.communicate()[0].strip()


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that three processes filled at once."""
    folder = tmp_path_factory.mktemp("cache")
    outcomes = list(map(outcome, [start(folder) for _ in range(3)]))
    assert COMPILED in outcomes
    assert set(outcomes) <= {COMPILED, LOADED}
    return folder


def test_a_shared_cache_serves_a_new_process(filled):
    assert len(list(filled.iterdir())) == 2
    assert outcome(start(filled)) == LOADED


def test_swapped_entries_are_compiled_again_and_mended(filled, tmp_path):
    one, other = shutil.copytree(filled, tmp_path / "cache").iterdir()
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1])
    other.write_bytes(contents[0])
    assert [outcome(start(one.parent)) for _ in range(2)] == [COMPILED, LOADED]


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    # Unlike a folder without permissions, this stops the superuser too.
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file" / "cache")) == COMPILED


def test_no_damaged_entry_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("CUSTOM_STEPS_CACHE", str(tmp_path))
    jit._save("key", ["value"])
    assert jit._load("key") == ["value"]
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            path.write_bytes(damaged)
            assert jit._load("key") is None


def test_an_entry_that_cannot_be_replaced_leaves_no_litter(tmp_path, monkeypatch):
    monkeypatch.setenv("CUSTOM_STEPS_CACHE", str(tmp_path))
    jit._entry("key").mkdir()
    jit._save("key", ["value"])
    assert jit._load("key") is None
    assert len(list(tmp_path.iterdir())) == 1


def test_the_cache_keeps_the_entries_used_last_and_no_one_elses_files(tmp_path, monkeypatch):
    monkeypatch.setenv("CUSTOM_STEPS_CACHE", str(tmp_path))
    (tmp_path / "notes.txt").write_bytes(bytes(9000))
    for age, key in enumerate("abc"):
        jit._save(key, bytes(1000))
        os.utime(jit._entry(key), (age, age))
    jit._load("a")
    monkeypatch.setattr(jit, "MOST_CACHED_BYTES", 3500)
    monkeypatch.setattr(jit, "_SAVES_BETWEEN_PRUNINGS", 1)
    jit._save("d", bytes(1000))
    assert [key for key in "abcd" if jit._load(key)] == ["a", "c", "d"]
    assert (tmp_path / "notes.txt").exists()


# Each entry is loaded in a process of its own, in which nothing else has set Numba up.
LOAD_EACH = """
import os, pickle
from custom_steps.kernels import jit
from numba.core import compiler, registry

context, loaded = registry.cpu_target.target_context, 0
for path in jit.cache_folder().iterdir():
    if not os.fork():
        jit._entry = lambda key: path
        saved = jit._load("")
        if len(saved) == 2:
            assert context.codegen().unserialize_library(saved[1]).get_pointer_to_function(saved[0])
        else:
            compiler.CompileResult._rebuild(context, *saved).library._ensure_finalized()
        os._exit(0)
    assert os.wait()[1] == 0, path
    loaded += 1
print(loaded)
"""
PREDICT = """
import pymc as pm, custom_steps as cs
with pm.Model():
    rate = pm.Gamma("rate", 2, 1)
    pm.Poisson("y", rate, observed=[3, 4])
    pm.Poisson("new", rate), pm.NegativeBinomial("other", mu=rate, alpha=2)
    print(cs.sample(20, 20, random_seed=1, quiet=True).posterior["new"].values.sum())
"""


def output(program, folder):
    environment = os.environ | {"CUSTOM_STEPS_CACHE": str(folder)}
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


@pytest.mark.slow
def test_a_second_process_draws_counts_from_the_cache(tmp_path):
    assert output(PREDICT, tmp_path) == output(PREDICT, tmp_path)
    assert int(output(LOAD_EACH, tmp_path)) > 10


@pytest.mark.slow
def test_every_kernel_loads_from_a_warm_cache(tmp_path):
    tests = Path(__file__).parents[1]
    names = "kernels steps conjugacy plans_discrete plans_linear gradient_moves whole_support"
    names += " arithmetic precision invariance trials ladders likelihoods"
    files = [str(next(tests.rglob(f"test_{name}.py"))) for name in names.split()]
    output(f"import pytest; raise SystemExit(pytest.main(['-q', *{files}]))", tmp_path)
    saved = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    kernels = [
        kernel.py_func.__name__
        for module in vars(namespace).values()
        for kernel in getattr(module, "__dict__", {}).values()
        if isinstance(getattr(kernel, "_cache", None), jit._KernelCache)
    ]
    assert not [name for name in kernels if name.encode() not in saved]
    assert int(output(LOAD_EACH, tmp_path)) > len(set(kernels))


INTERRUPTED = """
import signal
from numba.core import base
refresh = base.BaseContext.install_registry

def interrupting(*args):
    base.BaseContext.install_registry = refresh
    signal.raise_signal(signal.SIGINT)
    return refresh(*args)

from custom_steps.kernels import jit
base.BaseContext.install_registry = interrupting
try:
    jit.address_of("def routine(frame, element, value): return value", {})
except KeyboardInterrupt:
    print("stopped", len(jit._libraries))
"""


def test_ctrl_c_waits_for_a_compilation_to_end(tmp_path):
    assert output(INTERRUPTED + PROGRAM, tmp_path).splitlines() == ["stopped 1", COMPILED]
