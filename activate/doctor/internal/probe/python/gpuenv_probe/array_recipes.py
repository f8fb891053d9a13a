"""JAX, TensorFlow, CuPy and Paddle."""

from __future__ import annotations

import ctypes
import pkgutil
import platform
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .arithmetic import FILTERS, IMAGES, LEFT, RIGHT, check_both, check_product
from .libraries import loaded
from .recipe import ProbeError, Recipe, Skip


def load_jax(jax: Any, on_gpu: bool) -> str:
    """JAX asks for these versions when it has found a GPU, and each question opens a library."""
    versions = getattr(import_module("jax._src.lib"), "cuda_versions", None)
    if versions is None:
        raise Skip("it has no CUDA plugin that reports versions")
    load_jax_wheels()
    for library in ("cudnn", "cublas", "cufft", "cusolver", "cusparse"):
        getattr(versions, library + "_get_version", lambda: None)()
    return ""


def load_jax_wheels() -> None:
    """Newer plugins load NVIDIA's wheels by path when they start. The rest of that start needs a GPU."""
    if find_spec("jax_plugins") is None:
        return
    for plugin in pkgutil.iter_modules(import_module("jax_plugins").__path__):
        if plugin.name.startswith("xla_cuda"):
            getattr(import_module("jax_plugins." + plugin.name), "_load_nvidia_libraries", lambda: None)()


def jax_device(jax: Any) -> str:
    return str(jax.devices("gpu")[0].device_kind)


def compute_jax(jax: Any, on_gpu: bool) -> str:
    numpy, device = import_module("numpy"), jax.devices("gpu" if on_gpu else "cpu")[0]
    images, filters, left, right = (
        jax.device_put(numpy.array(values, "float32"), device) for values in (IMAGES, FILTERS, LEFT, RIGHT)
    )
    return check_both(jax.lax.conv(images, filters, (1, 1), "VALID"), left @ right)


def load_tensorflow(tf: Any, on_gpu: bool) -> str:
    tf.compat.v1.enable_eager_execution()  # TensorFlow 1 would only build a graph
    if not tf.test.is_built_with_cuda():
        return "built without CUDA"
    if on_gpu:
        tf.config.experimental.list_physical_devices("GPU")  # it opens every library; the next step judges that
    elif not open_tensorflow_libraries():
        raise Skip("not all of its GPU libraries load, and it needs none without a GPU")
    return "built for CUDA"


def open_tensorflow_libraries() -> bool:
    """Calls what TensorFlow calls once it has found a GPU, and returns whether every library opened."""
    # The function returns a C++ status through memory. Only on x86-64 is that address an ordinary argument.
    if platform.machine() == "x86_64":
        for path in loaded("libtensorflow_framework"):
            for namespace in ("3tsl", "15stream_executor"):
                symbol = f"_ZN{namespace}8internal9DsoLoader26MaybeTryDlopenGPULibrariesEv"
                if hasattr(ctypes.CDLL(path), symbol):
                    ctypes.CDLL(path)[symbol](ctypes.create_string_buffer(64))
                    return all(loaded("lib" + name) for name in ("cublas", "cudnn", "cufft", "cusolver", "cusparse"))
    raise Skip("it opens its libraries only when it sees a GPU")


def tensorflow_device(tf: Any) -> str:
    devices = tf.config.experimental.list_physical_devices("GPU")
    if not devices:
        raise ProbeError("TensorFlow sees no GPU")
    if not hasattr(tf.config.experimental, "get_device_details"):  # before 2.3
        return str(devices[0].name)
    return str(tf.config.experimental.get_device_details(devices[0]).get("device_name", devices[0].name))


def compute_tensorflow(tf: Any, on_gpu: bool) -> str:
    tf.config.set_soft_device_placement(False)  # or it would fall back to the CPU without a word
    with tf.device("/GPU:0" if on_gpu else "/CPU:0"):
        # TensorFlow has the channels last.
        images, filters = tf.transpose(IMAGES, (0, 2, 3, 1)), tf.transpose(FILTERS, (2, 3, 1, 0))
        convolution = tf.nn.conv2d(-images, -filters, 1, "VALID")
        return check_both(convolution.numpy(), tf.matmul(LEFT, RIGHT).numpy())


def load_cupy(cupy: Any, on_gpu: bool) -> str:
    import_module("cupy_backends.cuda.libs.nvrtc").getVersion()
    for name in ("cublas", "cufft", "curand", "cusolver", "cusparse"):
        # Since CuPy 13, each is imported at its first use. Asking for the attribute finds NVIDIA's wheel first.
        if not hasattr(cupy.cuda, name):
            import_module("cupy.cuda." + name)
    return ""


def cupy_device(cupy: Any) -> str:
    return str(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode())


def compute_cupy(cupy: Any, on_gpu: bool) -> str:
    left, right = cupy.array(LEFT, dtype="float32"), cupy.array(RIGHT, dtype="float32")
    return check_product((-left) @ (-right))  # NVRTC compiles the negation


def load_paddle(paddle: Any, on_gpu: bool) -> str:
    if not paddle.is_compiled_with_cuda():
        return "built without CUDA"
    if paddle.device.get_cudnn_version() is None:
        raise ProbeError("Paddle cannot load cuDNN")
    return f"built for CUDA {paddle.version.cuda()}"


def paddle_device(paddle: Any) -> str:
    paddle.set_device("gpu")
    return str(paddle.device.cuda.get_device_name())


def compute_paddle(paddle: Any, on_gpu: bool) -> str:
    paddle.set_device("gpu" if on_gpu else "cpu")
    images, filters, left, right = (paddle.to_tensor(values, "float32") for values in (IMAGES, FILTERS, LEFT, RIGHT))
    return check_both(paddle.nn.functional.conv2d(-images, -filters).numpy(), paddle.matmul(left, right).numpy())


RECIPES = {
    "jax": Recipe(load=load_jax, device=jax_device, compute=compute_jax),
    "tensorflow": Recipe(load=load_tensorflow, device=tensorflow_device, compute=compute_tensorflow),
    "cupy": Recipe(load=load_cupy, device=cupy_device, compute=compute_cupy),
    "paddle": Recipe(load=load_paddle, device=paddle_device, compute=compute_paddle),
}
