"""Generated Python functions, for the checks and the packing that every compiled call repeats."""

from collections.abc import Callable, Collection
from typing import Any

from duckgrad.state.weak import reference


class Source:
    """Builds the body of one function. Objects enter it under numbered names, never as text.

    It does not keep alive the objects whose ids are in `weak`.
    """

    def __init__(self, weak: Collection[int] = ()) -> None:
        self._weak = weak
        self.lines: list[str] = []
        self._objects: dict[str, Any] = {}

    def name(self, thing: object) -> str:
        """Make `thing` visible to the function, and return the code for it there."""
        name, found = f"k{len(self._objects)}", reference(thing, self._weak)
        self._objects[name] = thing if found is None else found
        return name if found is None else f"{name}()"

    def local(self, expression: str) -> str:
        """Add a line that assigns `expression` to a new variable, and return its name."""
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def require(self, condition: str) -> None:
        """Add a line that makes the function return None unless `condition` holds."""
        self.lines.append(f"if not ({condition}): return None")

    def function(self, parameters: str, result: str) -> Callable[..., Any]:
        """Compile the lines into a function of `parameters` that ends by returning `result`."""
        body = "".join(f"    {line}\n" for line in (*self.lines, f"return {result}"))
        scope = dict(self._objects)
        exec(compile(f"def generated({parameters}):\n{body}", __file__, "exec"), scope)
        return scope.pop("generated")  # type: ignore[no-any-return]
