"""What a recipe is made of."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple


class ProbeError(Exception):
    """A step failed, though the framework raised nothing."""


class Skip(Exception):
    """A step does not apply. The text says why."""


class NoGPUCode(Skip):
    """The module is built for the CPU alone, as is usual for it. No later step applies either."""


# An action gets the imported module and whether to use the GPU. It returns the step's detail.
Action = Callable[[Any, bool], str]


class Recipe(NamedTuple):
    """The steps after the import, in the order in which they run."""

    import_first: tuple[str, ...] = ()
    load: Action | None = None  # it runs with or without a GPU
    device: Callable[[Any], str] | None = None  # it runs only with a GPU, and returns its name
    compile: Action | None = None  # it runs with or without a GPU
    compute: Action | None = None  # it runs with a GPU, and on the CPU when the recipe itself is tested
