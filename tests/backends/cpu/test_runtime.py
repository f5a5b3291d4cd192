"""Python tasks on the threads that run kernels."""

import contextvars

import pytest

from duckgrad.backends.cpu import runtime
from tests.processes import output


def test_each_task_runs_once_in_the_callers_context():
    setting, seen = contextvars.ContextVar("setting"), []
    setting.set("ours")
    runtime.share(lambda k: seen.append((k, setting.get())), 50)
    assert sorted(seen) == [(k, "ours") for k in range(50)]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_error_is_raised_once_every_task_has_ended(error):
    ended = []

    def task(k):
        if k == 3:
            raise error
        ended.append(k)

    with pytest.raises(error):
        runtime.share(task, 9)
    assert len(ended) == 8


def test_eager_ufuncs_and_kernels_share_one_pool():
    code = """
        import threading
        from duckgrad.backends.cpu import threads
        x = dg.tensor(np.ones(1 << 21))
        assert np.allclose(dg.jit(np.exp)(x), np.exp(x))
        print(threading.active_count() == threads.count())
    """
    assert output(code) == "True"
