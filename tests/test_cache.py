"""The compile cache never gives a wrong result or stops a run."""

import os
import shutil
import subprocess
import sys

import pytest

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
