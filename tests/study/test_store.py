import errno
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import bayesadapt as ba
from bayesadapt.study import manifest
from bayesadapt.study.store import Store

TWO = '[procedures.a]\nkind = "own:histogram"\n[procedures.b]\nkind = "bayes"\nsmoothness = [2, 3]'


def stored_fits(folder="out"):
    return sum(np.load(path)["cells"].shape[1] for path in Path(folder).glob("pieces/[0-9]*.npz"))


def test_extending_computes_only_what_is_new(write_study, compute, assert_same_numbers):
    first = ba.run(write_study(), "out", jobs=1)
    larger = write_study(TWO, "replicates = 8\nn = [20, 50, 90]")
    second = ba.run(larger, "out", jobs=1)
    assert stored_fits() == 2 * 8 * 3
    kept = second.sel(procedure=["a"], n=[20, 50], replicate=range(6))
    xr.testing.assert_equal(kept[["hellinger", "seconds"]], first[["hellinger", "seconds"]])
    assert_same_numbers(second, compute(ba.Study.from_file(larger)))
    assert_same_numbers(second, xr.load_dataset("out/results.nc"))

    swapped = "[procedures.b]" + "\n".join(TWO.split("[procedures.b]")[::-1])
    third = ba.run(write_study(swapped, "replicates = 8\nn = [90, 50, 20]"), "out")
    assert stored_fits() == 48 and not Path("out/earlier").exists()
    xr.testing.assert_equal(third.hellinger.sortby("procedure"), second.hellinger)


@pytest.mark.parametrize("change", ["setting", "their code", "our code"])
def test_old_and_new_results_are_neither_mixed_nor_lost(write_study, monkeypatch, change):
    study, code = write_study(), Path("own.py").read_text()
    old = ba.run(study, "out", jobs=1)
    with monkeypatch.context() as patch:
        if change == "setting":
            write_study(top="replicates = 6\nn = [20, 50]\nseed = 9")
        elif change == "their code":
            Path("own.py").write_text(code.replace("(3, 9)", "(2, 3)"))
        else:
            patch.setattr(manifest, "numerics_hash", lambda: "another")
        new = ba.run(study, "out", jobs=1)
    assert stored_fits() == 24 and (new.seconds != old.seconds).all()
    (archived,) = Path("out/earlier").glob("*/results.nc")
    xr.testing.assert_equal(ba.load(archived).seconds, old.seconds)
    Path("own.py").write_text(code)
    xr.testing.assert_equal(ba.run(write_study(), "out").seconds, old.seconds)


def test_a_full_disk_and_a_damaged_piece_lose_only_their_blocks(
    write_study, monkeypatch, compute, assert_same_numbers
):
    study, save = write_study(), np.savez

    def fill_up(path, **arrays):
        if len(list(Path("out/pieces").iterdir())) == 2:
            Path(path).write_bytes(b"PK half")
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, **arrays)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", fill_up)
        ba.run(study, "out", jobs=1)
    assert 0 < (ba.load("out").status == 0).sum() == stored_fits() < 12
    victim = min(Path("out/pieces").iterdir())
    victim.write_bytes(victim.read_bytes()[:100])
    with pytest.warns(UserWarning, match="damaged"):
        assert_same_numbers(ba.run(study, "out", jobs=1), compute(ba.Study.from_file(study)))


def test_running_until_a_precision(write_study):
    study = write_study(top="replicates = 4\nn = [20, 2000]\nprecision = 0.04")
    results = ba.run(study, "out", jobs=1)
    table = ba.summarise(results, "hellinger")
    assert (table.se <= 0.04 * table["mean"]).all() and table.replicates.min() > 4
    assert stored_fits() == table.replicates.sum()
    assert (ba.run(study, "out").wanted == results.wanted).all()


def test_a_file_of_format_1_opens_whole():
    """Never regenerate this file: it stands for what users have stored."""
    results = ba.load(Path(__file__).with_name("format-1.nc"))
    assert dict(results.hellinger.sizes) == {"truth": 2, "procedure": 2, "n": 2, "replicate": 3}
    assert results.attrs["format_version"] == 1
    assert ba.slopes(ba.select(results, procedures=["bayes"])).slope.between(-0.5, -0.25).all()
    assert len(ba.model_table(results)) == 24
    assert ba.message_table(results).text.str.contains("ZeroDivisionError").sum() == 12
    assert (
        ba.reweight(results, {"new": "decreasing"}).contraction.sel(procedure="new").notnull().all()
    )


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="newer bayesadapt"):
        Store(tmp_path).manifest()
