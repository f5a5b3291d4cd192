"""Where eager work on large host arrays leaves plain NumPy calls for faster ones."""

from types import SimpleNamespace

#: The fewest elements for which pooled memory, threads or a kernel may pay.
LARGE = 1 << 16

#: The compiler, a layer above, fills these in. Each gives None to decline.
#:   backward(seeds, free)              the whole of `tape.backward`
#:   evaluate(primitive, args, params)  one primitive's value
#: `engaged` turns true at the first large result; until then no tape is worth a look.
COMPILER = SimpleNamespace(backward=lambda *_: None, evaluate=lambda *_: None, engaged=False)
