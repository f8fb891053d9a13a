"""DALI and OpenCV."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from .arithmetic import LEFT, check
from .libraries import first_gpu
from .recipe import NoGPUCode, ProbeError, Recipe

MIRRORED = [row[::-1] for row in LEFT]


def compute_dali(dali: Any, on_gpu: bool) -> str:
    image = import_module("numpy").array(LEFT, "float32")[:, :, None]
    pipeline = dali.pipeline.Pipeline(batch_size=1, num_threads=1, device_id=0 if on_gpu else None)
    with pipeline:
        images = dali.fn.external_source(source=lambda: [image], layout="HWC")
        pipeline.set_outputs(dali.fn.flip(images.gpu() if on_gpu else images, horizontal=1))
    pipeline.build()
    (batch,) = pipeline.run()
    return check("a flip", (batch.as_cpu() if on_gpu else batch).as_array(), MIRRORED)


def load_cv2(cv2: Any, on_gpu: bool) -> str:
    rows = (line.partition(":") for line in cv2.getBuildInformation().splitlines())
    if not any(name.strip() == "NVIDIA CUDA" and value.strip().startswith("YES") for name, _, value in rows):
        raise NoGPUCode("it is built without CUDA")
    return ""


def cv2_device(cv2: Any) -> str:
    if cv2.cuda.getCudaEnabledDeviceCount() < 1:  # -1 means that the driver does not suit
        raise ProbeError("OpenCV sees no GPU")
    return first_gpu()


def compute_cv2(cv2: Any, on_gpu: bool) -> str:
    image = cv2.cuda_GpuMat()
    image.upload(import_module("numpy").array(LEFT, "float32"))
    return check("a sum", cv2.cuda.add(image, image).download(), [[2 * number for number in row] for row in LEFT])


RECIPES = {
    "nvidia.dali": Recipe(device=lambda _: first_gpu(), compute=compute_dali),
    "cv2": Recipe(load=load_cv2, device=cv2_device, compute=compute_cv2),
}
