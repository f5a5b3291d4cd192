"""The hooks that twins call, by the names that the rewriter gives them."""

from duckgrad.twins import (
    attributes,
    branches,
    callees,
    calls,
    forecasts,
    items,
    making,
    operators,
    steps,
)

__all__ = ["callees"]

vars(making.hooks).update(
    operators.HOOKS,
    run=steps.run,
    call=calls.call,
    callee=calls.callee_of,
    update=operators.update,
    tested=operators.tested,
    shown=operators.shown,
    context=operators.context,
    get_attribute=attributes.get_attribute,
    set_attribute=attributes.set_attribute,
    hold_attribute=attributes.hold_attribute,
    read_variable=attributes.read_variable,
    will_store=attributes.will_store,
    imported=attributes.imported,
    unreported=attributes.unreported,
    get_item=items.get_item,
    set_item=items.set_item,
    hold_item=items.hold_item,
    Target=items.Target,
    each=items.each,
    rolled=forecasts.rolled,
    forked=branches.forked,
    chosen=branches.chosen,
    truth=branches.truth,
    loop=forecasts.loop,
    unpacked=items.unpacked,
    mapping=items.mapping,
)
