import re
import subprocess
import sys

import numpy as np
import pytest

import duckgrad as dg
from duckgrad import cli, demo


def test_the_record_has_its_gaps():
    years, co2 = demo.record()
    assert (years.size, np.isnan(co2).sum()) == (2284, 59)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_demo_finds_the_linear_least_squares_fit(capsys, tmp_path):
    assert cli.main(["demo", "--plot", str(tmp_path / "fit.png")]) == 0
    text = capsys.readouterr().out
    years, co2 = demo.record()
    t, seen = years - 1980, ~np.isnan(co2)
    waves = [wave(2 * np.pi * k * t) for k in (1, 2) for wave in (np.sin, np.cos)]
    design = np.stack([t**0, t, t**2, *waves], 1)
    p, (squares,), *_ = np.linalg.lstsq(design[seen], co2[seen])

    def printed(label):
        return float(re.search(rf"^{label} +(\S+)", text, re.M)[1])

    assert printed("rise") == pytest.approx(p[1] + p[2] * (t[0] + t[-1]), abs=1e-3)
    assert printed("seasonal amplitude") == pytest.approx(np.ptp(design[:, 3:] @ p[3:]) / 2, 1e-3)
    assert printed("residual") == pytest.approx(np.sqrt(squares / seen.sum()), abs=1e-3)
    assert printed("finite differences +agree to") < 1e-7
    assert np.isnan(printed("plain IEEE gradient"))
    assert (tmp_path / "fit.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--device", "abacus"], "abacus"),
        (["--plot", "a.b"], ".png"),
        (["--plot", "no/a.png"], "folder"),
    ],
)
def test_a_bad_option_gets_a_message_before_any_work(capsys, options, message):
    assert cli.main(["demo", *options]) == 1
    out, err = capsys.readouterr()
    assert message in err
    assert not out


def test_a_missing_extra_gets_a_one_line_remedy(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    assert cli.main(["demo"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "pip install '.[demo]'" in line


def test_the_package_runs_as_a_module():
    out = subprocess.check_output([sys.executable, "-m", "duckgrad", "--version"], text=True)
    assert dg.__version__ in out
