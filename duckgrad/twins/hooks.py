"""The hooks that twins call, by the names that the rewriter gives them."""

import builtins

from duckgrad.twins import (
    attributes,
    branches,
    callees,
    calls,
    forecasts,
    items,
    making,
    maybes,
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
    rolled=branches.rolled,
    ranging=branches.ranging,
    forked=branches.forked,
    chosen=branches.chosen,
    either=branches.either,
    truth=branches.truth,
    identical=branches.identical,
    member=branches.member,
    asserted=branches.asserted,
    caught=branches.caught,
    present=maybes.present,
    is_none=maybes.is_none,
    is_built_in=lambda callee, name: callee is getattr(builtins, name),
    loop=forecasts.loop,
    unpacked=items.unpacked,
    mapping=items.mapping,
)
