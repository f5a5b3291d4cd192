"""Without llvmlite, which has no wheel for an Intel Mac with Python 3.14."""

import textwrap

from tests.processes import output

WORK = """
    import warnings
    import numpy as np, duckgrad as dg
    from scipy.integrate import solve_ivp

    x = np.linspace(0.1, 1, 400_000).reshape(800, 500)

    def large(x):
        rows = np.cumsum(np.exp(x.copy()), 1) @ x.T
        return np.nansum(np.where(rows > 9, rows, np.nan)) + abs(np.fft.fft(x)).sum()

    def stepped(rate):
        step = lambda u, t: (u - 0.01 * rate * np.sin(u) * t, u)
        return dg.scan(step, np.ones(3), np.linspace(0, 1, 300))[1].sum()

    def solved(rate):
        return solve_ivp(lambda t, y: -rate * y, (0, 1), [1.0], rtol=1e-9).y[0, -1]

    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        for f, at in (large, x), (stepped, 0.5), (solved, 0.5):
            for g in dg.grad(f), dg.jit(dg.grad(f)):
                print(f"{np.sum(g(at)):.5g}")
    print([(w.category.__name__, "llvmlite" in str(w.message)) for w in heard])
"""


def test_everything_runs_and_one_warning_says_why_it_is_slow(tmp_path):
    (script := tmp_path / "work.py").write_text(textwrap.dedent(WORK))
    work = f"import runpy; runpy.run_path({str(script)!r})"
    hidden = f"import sys; sys.modules['llvmlite'] = None; {work}; from duckgrad import doctor"
    found, compiled = output(f"{hidden}; doctor.main()").splitlines(), output(work).splitlines()
    assert found[:6] == compiled[:6]
    assert found[6] == "[('PerformanceWarning', True)]"
    assert any("no compiler" in line and "passed" in line for line in found)
