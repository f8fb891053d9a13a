"""The Python half of run.sh. It needs only the standard library and the framework that it is asked to try."""

from __future__ import annotations

import argparse
import ctypes
import importlib.util
import json
import math
import os
import random
import sys
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

Matrix = list[list[float]]
Volume = list[Matrix]  # channels, rows, columns

CHANNELS, IMAGE_SIZE, FILTERS, FILTER_SIZE, MATRIX_SIZE = 7, 16, 8, 3, 64


class CheckError(Exception):
    """A check failed. The text says what was wrong."""


class Inputs(NamedTuple):
    image: Volume
    filters: list[Volume]
    left: Matrix
    right: Matrix


class Results(NamedTuple):
    device: str  # where the results lay, in the framework's words
    convolution: Volume
    product: Matrix


def make_inputs() -> Inputs:
    """Small whole numbers are exact even in TF32, which GPUs use unasked."""
    numbers = random.Random(0)

    def square(size: int) -> Matrix:
        return [[float(numbers.randint(-3, 3)) for _ in range(size)] for _ in range(size)]

    return Inputs(
        image=[square(IMAGE_SIZE) for _ in range(CHANNELS)],
        filters=[[square(FILTER_SIZE) for _ in range(CHANNELS)] for _ in range(FILTERS)],
        left=square(MATRIX_SIZE),
        right=square(MATRIX_SIZE),
    )


def in_plain_python(inputs: Inputs) -> Results:
    def window(weights: Volume, top: int, left: int) -> float:
        return sum(
            weights[channel][y][x] * inputs.image[channel][top + y][left + x]
            for channel in range(CHANNELS)
            for y in range(FILTER_SIZE)
            for x in range(FILTER_SIZE)
        )

    places, indexes = range(IMAGE_SIZE - FILTER_SIZE + 1), range(MATRIX_SIZE)
    return Results(
        "cpu",
        [[[window(weights, top, left) for left in places] for top in places] for weights in inputs.filters],
        [[sum(row[i] * inputs.right[i][column] for i in indexes) for column in indexes] for row in inputs.left],
    )


def in_torch(inputs: Inputs, on_gpu: bool) -> Results:
    torch = import_module("torch")
    image, filters, left, right = (torch.tensor(values, device="cuda" if on_gpu else "cpu") for values in inputs)
    convolution = torch.nn.functional.conv2d(image[None], filters)[0]
    return Results(str(convolution.device), convolution.tolist(), (left @ right).tolist())


def in_jax(inputs: Inputs, on_gpu: bool) -> Results:
    jax, jnp = import_module("jax"), import_module("jax.numpy")
    with jax.default_device(jax.devices("gpu" if on_gpu else "cpu")[0]):
        image, filters, left, right = (jnp.array(values, dtype="float32") for values in inputs)
        convolution = jax.lax.conv(image[None], filters, (1, 1), "VALID")[0]
        return Results(str(next(iter(convolution.devices()))), convolution.tolist(), (left @ right).tolist())


def in_tensorflow(inputs: Inputs, on_gpu: bool) -> Results:
    tf = import_module("tensorflow")
    tf.config.set_soft_device_placement(False)  # or it would fall back to the CPU without a word
    with tf.device("/GPU:0" if on_gpu else "/CPU:0"):
        image, filters, left, right = (tf.constant(values) for values in inputs)
        # TensorFlow has the channels last.
        batch = tf.nn.conv2d(tf.transpose([image], (0, 2, 3, 1)), tf.transpose(filters, (2, 3, 1, 0)), 1, "VALID")
        convolution = tf.transpose(batch, (0, 3, 1, 2)).numpy()[0]
        return Results(batch.device, convolution.tolist(), (left @ right).numpy().tolist())


def in_cupy(inputs: Inputs, on_gpu: bool) -> Results | None:
    cupy = import_module("cupy")
    if not on_gpu:
        return None
    ndimage = import_module("cupyx.scipy.ndimage")
    image, filters, left, right = (cupy.array(values, dtype="float32") for values in inputs)
    # correlate pads the image. Only in the middle channel, less its border, does a filter lie wholly inside.
    inside = slice(FILTER_SIZE // 2, -(FILTER_SIZE // 2))
    convolution = cupy.stack([ndimage.correlate(image, weights)[CHANNELS // 2, inside, inside] for weights in filters])
    return Results(str(convolution.device), convolution.tolist(), (left @ right).tolist())


def in_paddle(inputs: Inputs, on_gpu: bool) -> Results:
    paddle = import_module("paddle")
    paddle.set_device("gpu" if on_gpu else "cpu")
    image, filters, left, right = (paddle.to_tensor(values, dtype="float32") for values in inputs)
    convolution = paddle.nn.functional.conv2d(image.unsqueeze(0), filters)[0]
    return Results(str(convolution.place), convolution.tolist(), (left @ right).tolist())


FRAMEWORKS: dict[str, Callable[[Inputs, bool], Results | None]] = {
    "torch": in_torch,
    "jax": in_jax,
    "tensorflow": in_tensorflow,
    "cupy": in_cupy,
    "paddle": in_paddle,
}


def flatten(values: Volume | Matrix | list[float]) -> Iterator[float]:
    for value in values:
        if isinstance(value, list):
            yield from flatten(value)
        else:
            yield value


def compare(what: str, got: Volume | Matrix, want: Volume | Matrix) -> None:
    """The right results are whole numbers, and an FFT or Winograd convolution comes close to them."""
    got_numbers, want_numbers = list(flatten(got)), list(flatten(want))
    if len(got_numbers) != len(want_numbers):
        raise CheckError(f"the {what} has {len(got_numbers)} numbers, not {len(want_numbers)}")
    for i, number in enumerate(got_numbers):
        if not math.isclose(number, want_numbers[i], abs_tol=0.25):
            raise CheckError(f"number {i} of the {what} is {number}, and the CPU gives {want_numbers[i]}")


def stem(library: Path) -> str:
    return library.name.partition(".so")[0].lower()


def mapped_libraries() -> list[Path]:
    rows = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines())
    return sorted({Path(row[5]) for row in rows if len(row) == 6 and ".so" in row[5]})


def own_version(library: Path) -> str | None:
    """Asks a library for its major, minor and patch, where it has a function such as cublasGetProperty."""
    get_property = getattr(ctypes.CDLL(str(library)), stem(library).removeprefix("lib") + "GetProperty", None)
    parts = [ctypes.c_int() for _ in range(3)]
    if get_property is None or any(get_property(i, ctypes.byref(part)) != 0 for i, part in enumerate(parts)):
        return None
    return ".".join(str(part.value) for part in parts)


def check_libraries(listing: Path) -> list[str]:
    """Wants each loaded copy of a locked library to be the view's file, at the lock's version. Returns their names."""
    components: list[dict[str, Any]] = json.loads(listing.read_text())["components"]
    locked = [("lib" + component["name"], component["version"]) for component in components]
    view = [file for file in Path(os.environ["GPUENV_VIEW"], "lib").glob("*.so*") if file.is_file()]
    stems = {stem(file) for file in view} | {name for name, _ in locked}
    # Where the lock has adopted two releases of one soname, either may load.
    stems -= {"lib" + component["name"] for component in components if component.get("left")}
    loaded = []
    for library in mapped_libraries():
        if stem(library) not in stems:
            continue
        if not any(library.samefile(file) for file in view):
            raise CheckError(f"{library} loaded, and it is not the locked file")
        versions = [version for name, version in locked if name == stem(library)]
        actual = own_version(library) if versions else None
        if actual and not any(f"{version}.".startswith(f"{actual}.") for version in versions):
            raise CheckError(f"{library} says that it is {actual}, and the lock has {' and '.join(versions)}")
        loaded.append(f"{library.name} ({actual})" if actual else library.name)
    return loaded


def try_framework(name: str, on_gpu: bool, listing: Path) -> None:
    inputs = make_inputs()
    got = FRAMEWORKS[name](inputs, on_gpu)
    loaded = check_libraries(listing)
    print("locked libraries that loaded:", ", ".join(loaded) or "none")
    if got is None:
        print(f"{name} computes only on a GPU, so it was only imported")
        return
    want = in_plain_python(inputs)
    compare("convolution", got.convolution, want.convolution)
    compare("matrix product", got.product, want.product)
    if on_gpu and not loaded:
        raise CheckError("no locked library loaded, so the lock played no part")
    print(f"the convolution and the matrix product on {got.device} are right")


def find_gpus() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise CheckError(f"NVIDIA's driver does not load: {error}") from error
    count = ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status != 0 or count.value == 0:
        raise CheckError(f"NVIDIA's driver offers no GPU (CUDA status {status})")
    print(f"GPUs that the driver offers: {count.value}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("gpus", help="fail unless the driver offers a GPU")
    commands.add_parser("installed", help="list the frameworks that this Python has")
    trial = commands.add_parser("try", help="compute in one framework, and check what loaded")
    trial.add_argument("framework", choices=FRAMEWORKS)
    trial.add_argument("device", choices=["gpu", "cpu"])
    trial.add_argument("listing", type=Path, help="a file with the output of `gpuenv list --json`")
    arguments = parser.parse_args()
    try:
        if arguments.command == "gpus":
            find_gpus()
        elif arguments.command == "installed":
            print(*(name for name in FRAMEWORKS if importlib.util.find_spec(name)))
        else:
            try_framework(arguments.framework, arguments.device == "gpu", arguments.listing)
    except CheckError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
