"""What depends on the system, and on where packages are installed."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

from duckgrad import errors, system
from tests.processes import output

ME = "S-1-5-21-1-2-3-1001"


@pytest.mark.parametrize(
    ("descriptor", "writers"),
    [
        (f"O:{ME}D:P(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)(A;OICI;FA;;;OW)", {ME, "SY", "BA", "OW"}),
        ("O:BAD:AI(A;ID;0x1200a9;;;BU)(A;ID;0x1301bf;;;AU)", {"BA", "AU"}),
        ("O:SYD:(A;CIID;LC;;;BU)(D;;FA;;;WD)(A;;GRGX;;;AU)", {"SY", "BU"}),
        (f"O:{ME}D:NO_ACCESS_CONTROL", {ME, "WD"}),
    ],
)
def test_who_may_write_is_read_from_a_windows_access_list(descriptor, writers):
    assert system.writers(descriptor) == writers


def test_a_new_folder_is_private_and_one_that_all_may_write_to_is_not(tmp_path):
    (folder := tmp_path / "cache").mkdir(0o700)
    assert system.is_private(folder)
    if sys.platform != "win32":
        folder.chmod(0o777)
        assert not system.is_private(folder)


def test_a_package_is_installed_if_a_record_beside_it_says_so(tmp_path, monkeypatch):
    (tmp_path / "thing-1.dist-info").mkdir()
    (tmp_path / "thing-1.dist-info" / "RECORD").write_text("thing/a.py,,\nlone.py,sha256=0,1\n")
    monkeypatch.syspath_prepend(tmp_path)
    paths = [("thing", "a.py"), ("lone.py",), ("fit.py",), ("things", "a.py")]
    found = [errors.is_installed(os.path.join(tmp_path, *parts)) for parts in paths]
    assert found == [True, True, False, False]


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_jit_compiles_with_packages_that_pip_put_in_a_target_folder(tmp_path):
    for path in Path(np.__file__).parents[1].glob("[ns][uc][mi]py*"):
        (tmp_path / path.name).symlink_to(path)
    (script := tmp_path / "fit.py").write_text(
        "import numpy as np\nfrom scipy import stats\n"
        "def loss(p): return np.nanmean(np.ones(3) * p) + stats.norm.logpdf(1.0, p)"
    )
    code = f"""
        import warnings, fit
        warnings.simplefilter("error")
        assert np.__file__.startswith({str(script.parent)!r})
        print(dg.jit(dg.grad(fit.loss))(0.5))
    """
    assert output(code, PYTHONPATH=tmp_path) == "1.5"


def test_the_memory_of_the_machine_is_known():
    assert 1 << 28 < system.memory() < 1 << 48
