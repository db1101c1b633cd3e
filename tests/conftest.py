import importlib

import jax
import pytest


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=20270102, help="of the tests' JAX key")


@pytest.fixture
def key(pytestconfig):
    return jax.random.key(pytestconfig.getoption("seed"))


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    """Runs a test once in each of JAX's default precisions."""
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def load(monkeypatch, pytestconfig):
    """Imports a program from models/ or experiments/."""
    for folder in ("experiments", "models"):
        monkeypatch.syspath_prepend(pytestconfig.rootpath / folder)
    return importlib.import_module


@pytest.fixture
def x64():
    """Pass JAX a copy of any shared NumPy array: it may remember the array as float32."""
    with jax.enable_x64(True):
        yield
