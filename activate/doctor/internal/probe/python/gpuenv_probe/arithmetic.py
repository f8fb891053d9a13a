"""The convolution and the matrix product that frameworks compute, and their right results."""

from __future__ import annotations

from typing import Any, Iterator

from .recipe import ProbeError


def whole_numbers(size: int, seed: int) -> list[list[float]]:
    """Gives a square of numbers from -3 to 3. They are exact even in TF32, which GPUs use unasked."""
    return [
        [float((seed + 3 * row + row * column + column**2) % 7 - 3) for column in range(size)] for row in range(size)
    ]


SIZE, FILTER_SIZE = 16, 3
LEFT, RIGHT = whole_numbers(SIZE, 0), whole_numbers(SIZE, 1)
# The image and the filters each have two channels. Frameworks keep cuDNN from a depthwise convolution.
IMAGES = [[LEFT, RIGHT]]
FILTERS = [[whole_numbers(FILTER_SIZE, 2), whole_numbers(FILTER_SIZE, 3)]]


def check_product(got: Any) -> str:
    """Wants LEFT times RIGHT."""
    want = [[sum(a * b for a, b in zip(row, column)) for column in zip(*RIGHT)] for row in LEFT]
    return check("a matrix product", got, want)


def check_convolution(got: Any) -> str:
    """Wants IMAGES convolved with FILTERS, with no padding."""

    def window(top: int, left: int) -> float:
        return sum(
            weight * channel[top + y][left + x]
            for channel, weights in zip(IMAGES[0], FILTERS[0])
            for y, row in enumerate(weights)
            for x, weight in enumerate(row)
        )

    places = range(SIZE - FILTER_SIZE + 1)
    return check("a convolution", got, [window(top, left) for top in places for left in places])


def check_both(convolution: Any, product: Any) -> str:
    return f"{check_convolution(convolution)} and {check_product(product)}"


def check(what: str, got: Any, want: Any, tolerance: float = 0.05) -> str:
    """Compares nested lists or arrays number by number, and returns `what` for the step's detail."""
    got_numbers, want_numbers = list(flatten(got)), list(flatten(want))
    if len(got_numbers) != len(want_numbers):
        raise ProbeError(f"{what} gave {len(got_numbers)} numbers, not {len(want_numbers)}")
    for number, right in zip(got_numbers, want_numbers):
        if not abs(number - right) <= tolerance:  # NaN fails too
            raise ProbeError(f"{what} gave {number} where the CPU gives {right}")
    return what


def flatten(values: Any) -> Iterator[float]:
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, list):
        for value in values:
            yield from flatten(value)
    else:
        yield float(values)
