"""The states of generators and of PyMC's steps as JSON values, so that no file holds a pickle."""

import copy
import dataclasses
from typing import Any

import numpy as np
from pymc.step_methods.state import DataClassState
from pymc.util import RandomGeneratorState, get_state_from_generator


def of_generator(generator: np.random.Generator) -> Any:
    return encode(get_state_from_generator(generator))


def restore_generator(generator: np.random.Generator, saved: Any) -> None:
    """Set the state in place, because compiled code holds its address."""
    bits, seed = decode(saved)
    generator.bit_generator.state = bits
    spawned = get_state_from_generator(generator).seed_seq_state["n_children_spawned"]
    generator.spawn(seed["n_children_spawned"] - spawned)


def encode(value: Any) -> Any:
    """A plain value, or a pair of a tag and some content."""
    match value:
        case np.ndarray() | np.generic():
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return [tag, [value.dtype.str, value.shape, value.ravel().tolist()]]
        case None | bool() | int() | float() | str():
            return value
        case DataClassState():
            changing = (f.name for f in dataclasses.fields(value) if not f.metadata.get("frozen"))
            return ["state", {name: encode(getattr(value, name)) for name in changing}]
        case dict():
            return ["dict", [[encode(key), encode(item)] for key, item in value.items()]]
        case RandomGeneratorState():
            return ["generator", list(map(encode, value))]
        case list() | tuple():
            return ["list" if isinstance(value, list) else "tuple", list(map(encode, value))]
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def decode(saved: Any, like: Any = None) -> Any:
    """The inverse of `encode`. A step's state takes its class and its constants from `like`."""
    match saved:
        case ["array" | "scalar" as tag, [dtype, shape, values]]:
            array = np.array(values, dtype).reshape(shape)
            return array if tag == "array" else array[()]
        case ["state", fields]:
            state = copy.copy(like)
            for name, value in fields.items():
                setattr(state, name, decode(value, getattr(like, name)))
            return state
        case ["dict", items]:
            return {decode(key): decode(value) for key, value in items}
        case ["generator", items]:
            return RandomGeneratorState(*map(decode, items))
        case ["list" | "tuple" as tag, items]:
            return (list if tag == "list" else tuple)(map(decode, items))
    return saved
