"""Making and freezing distributions, for which SciPy writes and runs code that has no source."""

from __future__ import annotations

from typing import Any

import numpy as np

from duckgrad.scipy_rules.stats.private import private
from duckgrad.scipy_rules.stats.standard import Distribution, own
from duckgrad.state.journal import ANYWHERE
from duckgrad.twins import exposure, unseen
from duckgrad.twins.calls import rule_for, step_for
from duckgrad.twins.sessions import note_conversion, note_holder, watching
from duckgrad.twins.steps import Args, Keywords, Step, calling, run


@rule_for(*private("rv_continuous.__init__", "rv_discrete.__init__"))
@rule_for(*private("multivariate_normal.__init__", "dirichlet.__init__", "multivariate_t.__init__"))
def _initialise(method: Any, args: Args, kwargs: Keywords) -> Step | None:
    """Run the plain call, which only sets up methods and documentation."""
    if exposure.any_followed((*args, *kwargs.values())):
        return None
    if (journal := watching()) is not None:  # so that `rvs` draws anew in each compiled call
        journal.pass_on(ANYWHERE, np.random.mtrand._rand)
    return unseen.prepared(method, args, kwargs, None)


def _freeze(frozen: Any, dist: Distribution, /, *args: Any, **kwargs: Any) -> None:
    note_conversion()
    note_holder(frozen)
    frozen.args, frozen.kwds = args, kwargs
    frozen.dist = run(*step_for(type(dist), (), own(dist, "_updated_ctor_param")))
    shapes = frozen.dist._parse_args(*args, **kwargs)[0]
    frozen.a, frozen.b = own(frozen.dist, "_get_support", *shapes)


@rule_for(*private("_distn_infrastructure.rv_frozen.__init__"))
def _frozen(_: object, args: Args, kwargs: Keywords) -> Step:
    return calling(_freeze, args, kwargs)
