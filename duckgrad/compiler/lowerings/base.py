"""The questions that the passes and the backends ask about a primitive."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

from duckgrad.compiler.builder import Builder, uniform
from duckgrad.compiler.elements import Bounds, Elements, Index
from duckgrad.compiler.history import Frame
from duckgrad.compiler.statements import Opaque, Statements
from duckgrad.core.graph import Call, GuardError, Var
from duckgrad.dtypes import Shape
from duckgrad.kernels.expressions import Expr
from duckgrad.kernels.ir import Loop


class Form(enum.Enum):
    """What a call becomes. The first four are expressions, which need not be stored."""

    MAP = enum.auto()  # an expression of its arguments at the same index
    VIEW = enum.auto()  # its argument at another index, which its parameter `region` gives
    GATHER = enum.auto()  # its first argument at a computed address
    PIECES = enum.auto()  # an expression that chooses among its arguments by position
    REDUCE = enum.auto()  # a loop that combines many values into each element
    WRITE = enum.auto()  # stores into part of a buffer
    CHECK = enum.auto()  # no value; it may raise a flag
    OPAQUE = enum.auto()  # a call outside kernels


class Outcome(enum.Enum):
    """What a program does when a check has failed."""

    WARN = enum.auto()  # the results stand, and the check's own rule gives its warning
    REPLAY = enum.auto()  # the graph runs call by call, for the right result or the right error
    RETRACE = enum.auto()  # the graph does not suit these inputs


class Repetition(NamedTuple):
    """How often a call runs its subgraph, and what passes from one round to the next."""

    rounds: int = 1
    carries: int = 0  # how many of the first outputs become the first inputs of the next round
    rows: int = 0  # how many inputs after those take the next row of their argument
    reverse: bool = False
    tested: bool = False  # it ends early once its first carry is false
    saves: Frame | None = None  # where its last outputs go in the history
    restores: Frame | None = None  # where its last inputs come from


class Lowering:
    """How one primitive compiles. This base class leaves it as an opaque call of its NumPy rule."""

    is_view = False  # it moves no element, and so suits any dtype
    is_sum = False  # a factor that all its terms share may be applied to the total
    is_product = False  # a matrix product, which a backend may have a routine for
    runs_by: str | None = None  # the operation of a running sum or product, for which it may too
    reads_region = False  # the result is the elements of its parameter `region`
    changes_device = False
    checks = False  # it has a `failure`
    only_checks = False  # and no result of any use, so the host may as well do it
    #: Whether its kernel is better if the last operand is a known scalar.
    wants_known_operand = False

    def simplified(self, builder: Builder, call: Call, args: Sequence[Var]) -> Var:
        """Add to `builder` the simplest form of `call` on the simplified `args`, and return it."""
        return builder.like(call, args)

    def is_linear(self, call: Call, chosen: Sequence[int]) -> bool:
        """Whether scaling the arguments at these positions scales the result by as much."""
        return False

    def form(self, call: Call) -> Form:
        """Return what `call` becomes on a device whose kernels know all its dtypes."""
        return Form.OPAQUE

    def cost(self, call: Call) -> int:
        """Return roughly how many instructions one element takes, beyond its arguments'."""
        return 2

    def domain(self, call: Call) -> Shape:
        """Return the shape of the loop in which `call` reads its arguments."""
        return call.shape

    def element(self, at: Elements, call: Call, index: Index, bounds: Bounds) -> Expr:
        """Return one element of a call whose form is an expression."""
        raise NotImplementedError

    def lower(self, out: Statements, call: Call) -> None:
        """Add the statements of a call whose form is `REDUCE` or `WRITE`."""
        raise NotImplementedError

    def lower_opaque(self, out: Statements, call: Call) -> None:
        """Add a call whose form is `OPAQUE`."""
        out.opaque(call)

    def failure(self, out: Statements, at: Elements, call: Call) -> Expr:
        """Return whether the check fails at one element of the first argument."""
        raise NotImplementedError

    def outcome(self, call: Call) -> Outcome:
        """Return what a failure of the check means for the program."""
        return Outcome.REPLAY

    def error(self, call: Call) -> Exception:
        """Return what to raise if the check fails in a loop, which is never run call by call."""
        return GuardError("a value that Python read has changed")

    def loops(self, step: Opaque) -> list[Loop] | None:
        """Return loops with which a GPU can do an opaque call itself, if there are any."""
        return None

    def serial_loops(self, step: Opaque) -> list[Loop] | None:
        """Return loops with which a CPU can do an opaque call in NumPy's order, if any."""
        return None

    def repetition(self, call: Call) -> Repetition:
        """Return how a call that has a subgraph runs it."""
        return Repetition()


def others_are_zero(args: Sequence[Var], chosen: Sequence[int]) -> bool:
    """Whether every argument but those at the chosen positions is the constant 0."""
    return all(uniform(arg) == 0 for k, arg in enumerate(args) if k not in chosen)
