import subprocess
import sys
from pathlib import Path

import pytest
import xarray as xr
from click.testing import CliRunner

from bayesadapt.cli import main


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def invoke(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_help_loads_no_numerical_library():
    script = "import sys, bayesadapt.cli; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_from_a_copied_study_to_a_report():
    assert "log-factor" in invoke("list").output
    assert invoke("new", "mine").exit_code == 0
    text = Path("mine.toml").read_text(encoding="utf-8").partition("[figures.ratio]")[0]
    Path("mine.toml").write_text(text.replace("1e9, count = 7", "1e5, count = 2"), encoding="utf-8")
    assert "exists already" in invoke("new", "mine").output

    assert "CPU minutes" in invoke("run", "mine.toml", "--dry-run").output
    assert not Path("results").exists()
    run = invoke("run", "mine.toml", "--replicates", "2", "--jobs", "1")
    assert run.exit_code == 0 and "24 ok" in run.output
    stored = xr.load_dataset("results/mine/results.nc").contraction
    expected = stored.sel(truth="β = 2", procedure="uniform", n=1000, replicate=1).item()
    assert (
        f"{expected:.10g}" in invoke("replay", "mine.toml", "β = 2", "uniform", "1e3", "1").output
    )

    Path("shared").mkdir()
    Path("results/mine/results.nc").rename("shared/results.nc")
    assert invoke("plot", "shared").exit_code == 0
    assert (
        Path("shared/figures/rates.png").read_bytes()
        == Path("results/mine/figures/rates.png").read_bytes()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quikstart"], "Did you mean 'quickstart'"),
        (["run", "quickstart", "--replicates", "1000000000000"], "would not fit in memory"),
        (["plot", "."], "Give the folder that a run wrote"),
        (["replay", "quickstart", "β = 1", "unifrom", "1000"], "Did you mean 'uniform'"),
    ],
)
def test_mistakes_give_a_message_and_a_failing_exit(arguments, message):
    result = invoke(*arguments)
    assert result.exit_code == 1 and message in result.output
