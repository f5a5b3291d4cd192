"""Making a failing program smaller while it still fails."""

import re
from dataclasses import replace


def _simpler(program):
    lines, inputs = program.lines, program.inputs
    made = [line.partition(" = ")[0] for line in lines]
    if len(program.outputs) > 1:
        yield from (replace(program, outputs=(name,)) for name in program.outputs)
    for k in range(1, len(lines)):
        if made[k - 1].isidentifier():
            yield replace(program, lines=lines[:k], outputs=(made[k - 1],))
    for k in reversed(range(len(lines))):
        yield replace(program, lines=lines[:k] + lines[k + 1 :])
    for k, line in enumerate(lines):
        if made[k].isidentifier():  # use one of its operands in its place
            for operand in sorted({*re.findall(r"\b[xv]\d+\b", line)} - {made[k]}):
                rest = [re.sub(rf"\b{made[k]}\b", operand, later) for later in lines[k + 1 :]]
                outputs = tuple(operand if name == made[k] else name for name in program.outputs)
                yield replace(program, lines=(*lines[:k], *rest), outputs=outputs)
    for name, spec in inputs.items():
        yield replace(program, inputs={key: inputs[key] for key in inputs if key != name})
        for plainer in (spec._replace(layout="C"), spec._replace(specials="")):
            if plainer != spec:
                yield replace(program, inputs=inputs | {name: plainer})


def shrink(program, fails):
    """A program for which `fails` holds, and holds for nothing one step simpler."""
    while (smaller := next(filter(fails, _simpler(program)), None)) is not None:
        program = smaller
    return program
