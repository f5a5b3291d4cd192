"""What must hold of every program. Each comparison raises, or says how far it applied."""

import enum
import functools
import warnings

import numpy as np

import duckgrad as dg
from tests.fuzz.programs import DUCKGRAD, NUMPY, generator
from tests.oracles import host


class Outcome(enum.Enum):
    AGREED = "agreed"
    UNSTABLE = "agreed to within their sensitivity to rounding"
    SINGULAR = "left out at a kink or an infinite partial derivative"
    INAPPLICABLE = "did not apply"
    REFUSED = "refused by name, as unsupported"
    FAILED = "failed"


def _is_float(x):
    return x.dtype.kind == "f"


def _arrays(results):
    return [np.array(host(x)) for x in results]


def _gap(got, want):
    with np.errstate(all="ignore"):
        gap = np.abs(got.astype(float) - want.astype(float))
        same = (got == want) | ((got != got) & (want != want))
        return np.where(same, 0, np.where(gap > 0, gap, np.inf))


class Case:
    """A program on one draw of its inputs."""

    def __init__(self, program, draw=0, device="cpu"):
        self.program, self.device, self.values = program, device, program.values(draw)
        self.floats = [k for k, x in enumerate(self.values) if _is_float(x)]
        dtypes = set()
        self.reference = self.on_numpy(self.values, lambda x: dtypes.add(x.dtype) or x)
        self.single = np.dtype("f4") in {*dtypes, *(x.dtype for x in self.values)}
        self.epsilon = float(np.finfo("f4" if self.single else "f8").eps)

    def on_numpy(self, values, disturb=None):
        arguments = self.program.arguments(values)
        return _arrays([*self.program.run(arguments, NUMPY, disturb), *arguments])

    def tensors(self, values, device="cpu", recording=False):
        def convert(x):
            made = dg.tensor(x, device=device, requires_grad=recording and _is_float(x))
            return made.copy() if recording else made  # a leaf cannot be written to

        return self.program.arguments(values, convert)

    def loss(self, *arguments, names=DUCKGRAD, disturb=None):
        """A weighted sum of the finite outputs."""
        total = 0.0
        outputs = self.program.run([np.copy(x) for x in arguments], names, disturb)
        for k, out in enumerate(filter(_is_float, outputs)):
            weights = np.cos(np.arange(out.size, dtype=out.dtype) + k).reshape(out.shape)
            total = total + np.sum(np.where(np.isfinite(out), out, 0) * weights)
        return total

    def gradients(self, *arguments, disturb=None):
        loss = functools.partial(self.loss, disturb=disturb)
        return dg.grad(loss, tuple(self.floats))(*arguments) if self.floats else ()

    def everything(self, *arguments, disturb=None):
        gradients = self.gradients(*arguments, disturb=disturb)
        return [*self.program.run(arguments, DUCKGRAD, disturb), *gradients]

    def disturbed(self, run, values=None):
        """Results of ``run(values, disturb)`` with errors the size of rounding at each line."""
        for trial in range(12):
            rng = generator(trial)

            def disturb(x, rng=rng):
                if _is_float(x) and (isinstance(x, np.generic) or x.flags.owndata):
                    noise = rng.uniform(-8, 8, x.shape) * self.epsilon
                    if not isinstance(x, np.generic):
                        x *= (1 + noise).astype(x.dtype)
                    else:
                        x = x * (1 + noise).astype(x.dtype)
                return x

            try:
                moved = [np.asarray(disturb(x.copy())) for x in values or self.values]
                yield _arrays(run(moved, disturb))
            except (ValueError, IndexError):  # a shape that depends on a comparison has changed
                yield None

    def compare(self, got, want, run):
        """Equal to within rounding, or within what rounding does to the results of `run`."""
        got, want = _arrays(got), _arrays(want)
        outcome, others = Outcome.AGREED, None
        for k, (a, b) in enumerate(zip(got, want, strict=True)):
            assert a.dtype == b.dtype, f"result {k} is {a.dtype}, not {b.dtype}"
            if a.shape == b.shape:
                if a.tobytes() == b.tobytes():
                    continue
                scale = np.abs(b[np.isfinite(b)]).max(initial=1) if _is_float(b) else 0
                allowed = float(scale) * (1e-4 if self.single else 1e-10)
                if ((gap := _gap(a, b)) <= allowed).all():
                    continue
            outcome, others = Outcome.UNSTABLE, others or list(self.disturbed(run))
            if any(other is None or other[k].shape != b.shape for other in others):
                continue
            assert a.shape == b.shape, f"result {k} has shape {a.shape}, not {b.shape}"
            spread = np.max([_gap(other[k], b) for other in others], 0)
            wrong = gap > allowed + 20 * spread
            assert not wrong.any(), (
                f"result {k} is {a[wrong][:4]}, not {b[wrong][:4]}, in {wrong.sum()} of {a.size}"
            )
        return outcome

    def eagerly(self, values, disturb=None, device="cpu"):
        arguments = self.tensors(values, device)
        return [*self.everything(*arguments, disturb=disturb), *arguments]

    @functools.cached_property
    def directions(self):
        """Special values stay as they are."""
        rng = generator(self.program.seed)
        floats = [self.values[k] for k in self.floats]
        moves = [rng.uniform(-1, 1, x.shape) * (np.isfinite(x) & (x != 0)) for x in floats]
        return [np.asarray(move, x.dtype) for move, x in zip(moves, floats)]

    def with_floats(self, values, floats):
        given = dict(zip(self.floats, floats))
        return [given.get(k, x) for k, x in enumerate(values)]

    def forward_slope(self, values, disturb=None):
        arguments = self.tensors(values)

        def loss(*floats):
            return self.loss(*self.with_floats(arguments, floats), disturb=disturb)

        return float(dg.jvp(loss, [arguments[k] for k in self.floats], self.directions)[1])

    def reverse_terms(self, values, disturb=None):
        pairs = zip(
            _arrays(self.gradients(*self.tensors(values), disturb=disturb)), self.directions
        )
        return np.concatenate([g[d != 0].astype(float) * d[d != 0] for g, d in pairs])

    @functools.cached_property
    def terms(self):
        """They add up to the slope along `directions`."""
        return self.reverse_terms(self.values)

    def is_singular(self):
        """Whether a partial derivative that is not finite reaches the loss through no mask."""
        with dg.ieee_gradients():
            return not np.isfinite(self.forward_slope(self.values))


def values(case):
    """Recording tensors give NumPy's outputs, and leave the inputs as NumPy does."""
    arguments = case.tensors(case.values, recording=True)
    return case.compare([*case.program.run(arguments), *arguments], case.reference, case.on_numpy)


def modes(case):
    """Forward and reverse mode give the same slope."""
    if not case.floats:
        return Outcome.INAPPLICABLE
    forward, reverse = case.forward_slope(case.values), case.terms.sum()
    scale = 1 + np.abs(case.terms).sum()
    if np.isfinite(scale) and abs(forward - reverse) <= scale * (1e-4 if case.single else 1e-10):
        return Outcome.AGREED
    overflows = not np.isfinite(scale) and abs(forward) > 1e30  # a gradient of float32 may
    if overflows or case.is_singular():
        return Outcome.SINGULAR

    def run(values, disturb):
        return [case.forward_slope(values, disturb) - case.reverse_terms(values, disturb).sum()]

    noise = [np.nan if found is None else found[0] for found in case.disturbed(run)]
    assert abs(forward - reverse) <= 20 * np.ptp(noise), f"forward {forward}, reverse {reverse}"
    return Outcome.UNSTABLE


def differences(case):
    """The gradient gives the slope of NumPy's own loss."""
    if not case.floats or case.single:
        return Outcome.INAPPLICABLE

    def loss(step):
        floats = [case.values[k] + step * d for k, d in zip(case.floats, case.directions)]
        arguments = case.program.arguments(case.with_floats(case.values, floats))
        return case.loss(*arguments, names=NUMPY)

    step, reverse = 1e-6, case.terms.sum()
    ahead, behind = loss(step), loss(-step)
    central = (ahead - behind) / (2 * step)
    allowed = 1e-5 * (1 + abs(central))
    if abs(central - reverse) <= allowed:
        return Outcome.AGREED
    slopes = [(loss(h) - loss(0)) / h for h in (step, -step, step / 7, -step / 7, step * 5)]
    blur = 1e-8 * abs(ahead)  # the rounding of the loss, over the step
    if not np.ptp(slopes) + blur <= allowed or case.is_singular():
        return Outcome.SINGULAR
    assert abs(central - reverse) <= 3 * allowed, f"reverse {reverse}, differences {central}"
    return Outcome.AGREED


def masking(case):
    """No value of a masked input, NaN or infinity included, changes any gradient."""
    names = list(case.program.inputs)
    if not {"hidden", "shown"} <= {*names}:
        return Outcome.INAPPLICABLE
    changed, at = list(case.values), names.index("hidden")
    masked, hidden = ~case.values[names.index("shown")], case.values[at].copy()
    choices = [np.nan, np.inf, -np.inf, 0, 1, -1e30, 1e30]
    hidden[masked] = generator(case.program.seed).choice(choices, hidden[masked].shape)
    changed[at] = hidden

    def run(values, disturb=None):
        return case.gradients(*case.tensors(values), disturb=disturb)

    return case.compare(run(changed), run(case.values), run)


def jit(case):
    """A compiled function gives the eager outputs, gradients and writes, on a second draw too."""
    compiled, outcome = dg.jit(case.everything), Outcome.AGREED
    for each in (case, attempted(case.program, 1)):
        if each is not None:
            want, arguments = each.eagerly(each.values), each.tensors(each.values)
            with warnings.catch_warnings():
                warnings.filterwarnings("error", ".* raised ", dg.JitWarning)
                got = [*compiled(*arguments), *arguments]
            if (found := _compare_runs(each, got, want)) is not Outcome.AGREED:
                outcome = found
    return outcome


def device(case):
    """Another device gives the CPU's outputs, gradients and writes, eagerly and compiled."""
    want = case.eagerly(case.values)
    if case.device == "metal" and any(x.dtype == "f8" for x in want):
        return Outcome.INAPPLICABLE
    try:
        eager = case.eagerly(case.values, device=case.device)
    except dg.DeviceError as refusal:
        if "float64" not in str(refusal):
            raise
        return Outcome.INAPPLICABLE
    arguments = case.tensors(case.values, case.device)
    compiled = [*dg.jit(case.everything)(*arguments), *arguments]
    outcomes = [_compare_runs(case, got, want) for got in (eager, compiled)]
    return next((found for found in outcomes if found is not Outcome.AGREED), Outcome.AGREED)


def _compare_runs(case, got, want):
    """Infinite terms of a gradient may cancel or not, by the order in which they meet a zero."""
    count = len(case.program.outputs)
    try:
        return case.compare(got, want, case.eagerly)
    except AssertionError:
        if all(np.isfinite(g).all() for g in _arrays(want[count : count + len(case.floats)])):
            raise
    case.compare(got[:count], want[:count], case.eagerly)
    return Outcome.SINGULAR


COMPARISONS = {f.__name__: f for f in (values, modes, differences, masking, jit, device)}


def attempted(program, draw=0, device="cpu"):
    """The case, or None if NumPy refuses the program on these inputs."""
    try:
        return Case(program, draw, device)
    except Exception:
        return None


def check(program, names, device="cpu"):
    """For each named comparison, its outcome or the exception that it raised."""
    found = dict.fromkeys(names, Outcome.INAPPLICABLE)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        if (case := attempted(program, 0, device)) is not None:
            for name in names:
                try:
                    found[name] = COMPARISONS[name](case)
                except dg.UnsupportedError:
                    found[name] = Outcome.REFUSED
                except Exception as error:
                    found[name] = error
    return found
