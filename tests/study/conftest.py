import textwrap

import pytest

OWN = """
import ctypes, os, pathlib, time
import numpy as np

def histogram(sample, context, pause=0.0):
    time.sleep(pause)
    bins = int(context.rng.integers(3, 9))
    heights = bins * (sample.moments(np.linspace(0, 1, bins + 1), 0)[:, 0] + 1) / (sample.n + bins)
    return lambda x: heights[np.clip((x * bins).astype(int), 0, bins - 1)] * (x >= 0) * (x <= 1)

def unruly(sample, context, how):
    if sample.points[0] < 0.7 and not os.path.exists("mended"):
        if how == "raise":
            raise RuntimeError("no luck")
        if how == "nan":
            return lambda x: np.nan * x
        if how == "hang":
            ctypes.PyDLL(None).sleep(600)  # in compiled code, holding the GIL
        if how == "crash":
            os._exit(1)
    return histogram(sample, context)
"""


@pytest.fixture
def write_study(tmp_path, monkeypatch):
    """Write a study with the user's own procedures beside it, and work in that folder."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.py").write_text(OWN)

    def write(
        procedures='[procedures.a]\nkind = "own:histogram"', top="replicates = 6\nn = [20, 50]"
    ):
        truth = '[truths.t]\nkind = "holder"\nsmoothness = 2\namplitude = 0.3'
        (tmp_path / "mine.toml").write_text("\n".join([top, truth, textwrap.dedent(procedures)]))
        return "mine.toml"

    return write


@pytest.fixture(scope="session")
def assert_same_numbers():
    def check(first, second):
        import xarray as xr

        xr.testing.assert_equal(first.drop_vars("seconds"), second.drop_vars("seconds"))

    return check
