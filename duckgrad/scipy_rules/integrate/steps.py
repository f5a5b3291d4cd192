"""What stands for the times or states of a solver's own steps, where their number is not known."""

from __future__ import annotations

from typing import Any, NoReturn

from duckgrad.core.values import Array
from duckgrad.scipy_rules.callbacks import needs_eager


class Steps:
    """An array with an `axis` over the steps, of which only the first and last may be read."""

    def __init__(self, ends: Array, axis: int) -> None:
        self._ends, self._axis = ends, axis

    @property
    def T(self) -> Steps:
        return Steps(self._ends.T, self._ends.ndim - 1 - self._axis)

    def __getitem__(self, key: Any) -> Any:
        keys = list(key) if type(key) is tuple else [key]
        missing = [slice(None)] * (self._ends.ndim - len(keys))
        keys = [*missing, slice(None), *keys[1:]] if keys and keys[0] is ... else keys + missing
        if len(keys) != self._ends.ndim or any(type(each) not in (int, slice) for each in keys):
            self._refuse()
        if keys[self._axis] in (0, -1):
            return self._ends[tuple(keys)]
        if keys[self._axis] != slice(None):
            self._refuse()
        dropped = sum(type(each) is int for each in keys[: self._axis])
        return Steps(self._ends[tuple(keys)], self._axis - dropped)

    def __iter__(self) -> Any:
        return iter([self[k] for k in range(len(self))])

    def __len__(self) -> int:
        return len(self._ends) if self._axis else self._refuse()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        needs_eager("it reads the steps of solve_ivp, whose number varies. Pass t_eval")

    __array__ = __array_ufunc__ = __array_function__ = __repr__ = __eq__ = __bool__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = __neg__ = _refuse
    __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __abs__ = __lt__ = __gt__ = _refuse
