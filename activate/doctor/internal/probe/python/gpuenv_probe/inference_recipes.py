"""ONNX Runtime, TensorRT, CTranslate2 and llama.cpp, which run a model."""

from __future__ import annotations

import ctypes
import tempfile
from importlib import import_module
from pathlib import Path
from typing import Any

from .arithmetic import FILTERS, IMAGES, LEFT, RIGHT, SIZE, check, check_both
from .libraries import first_gpu, load_one_of_each, loaded, sonames_in
from .onnx_model import convolution_and_product
from .recipe import NoGPUCode, ProbeError, Recipe, Skip

CUDA_PROVIDER, CPU_PROVIDER = "CUDAExecutionProvider", "CPUExecutionProvider"


def onnx_session(onnxruntime: Any, provider: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(convolution_and_product(), options, providers=[provider])


def load_onnxruntime(onnxruntime: Any, on_gpu: bool) -> str:
    onnxruntime.disable_telemetry_events()
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        return "built without CUDA"
    provider = Path(onnxruntime.__file__).parent / "capi" / "libonnxruntime_providers_cuda.so"
    if not provider.exists():
        raise Skip("its CUDA provider is not a library beside it")
    if not on_gpu:
        # With no driver, the provider of release 1.22 crashes as it loads. So only its libraries are loaded.
        load_one_of_each(sonames_in(str(provider), "cudart|cublas|cublasLt|cudnn|cufft|curand"))
        return ""
    onnx_session(onnxruntime, CUDA_PROVIDER)  # it only logs a provider that does not load
    if not loaded("libonnxruntime_providers_cuda"):
        ctypes.CDLL(str(provider))  # this raises the loader's error
    return CUDA_PROVIDER


def onnxruntime_device(onnxruntime: Any) -> str:
    if CUDA_PROVIDER not in onnxruntime.get_available_providers():
        raise ProbeError(f"ONNX Runtime has no {CUDA_PROVIDER}; onnxruntime-gpu has it")
    if CUDA_PROVIDER not in onnx_session(onnxruntime, CUDA_PROVIDER).get_providers():
        raise ProbeError(f"ONNX Runtime could not start {CUDA_PROVIDER}, and fell back to the CPU")
    return first_gpu()


def compute_onnxruntime(onnxruntime: Any, on_gpu: bool) -> str:
    provider = CUDA_PROVIDER if on_gpu else CPU_PROVIDER
    session = onnx_session(onnxruntime, provider)
    session.disable_fallback()  # or a run that fails is tried again on the CPU
    if provider not in session.get_providers():
        raise ProbeError(f"ONNX Runtime could not start {provider}, and fell back to the CPU")
    inputs = {"images": IMAGES, "filters": FILTERS, "left": LEFT, "right": RIGHT}
    arrays = {name: import_module("numpy").array(values, "float32") for name, values in inputs.items()}
    return check_both(*session.run(["convolution", "product"], arrays))


def compile_tensorrt(tensorrt: Any, on_gpu: bool) -> str:
    if not on_gpu:
        raise Skip("it builds an engine only on a GPU")
    logger = tensorrt.Logger(tensorrt.Logger.WARNING)
    builder = tensorrt.Builder(logger)
    explicit_batch = getattr(tensorrt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)  # needed before 10
    network = builder.create_network(0 if explicit_batch is None else 1 << int(explicit_batch))
    values = network.add_input("values", tensorrt.float32, (1, 1, SIZE, SIZE))
    network.mark_output(network.add_activation(values, tensorrt.ActivationType.RELU).get_output(0))
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    runtime = tensorrt.Runtime(logger)
    if plan is None or runtime.deserialize_cuda_engine(plan) is None:
        raise ProbeError("TensorRT could not build an engine of one layer")
    return "an engine of one layer"


def load_ctranslate2(ctranslate2: Any, on_gpu: bool) -> str:
    """CTranslate2 opens cuBLAS at its first product, by a name that its library holds."""
    for path in loaded("libctranslate2"):
        for name in sonames_in(path, "cublas"):
            try:
                ctypes.CDLL(name)
            except OSError as error:
                if on_gpu:
                    raise
                raise Skip(f"it finds no {name}, and needs none without a GPU") from error
    return ""


def ctranslate2_device(ctranslate2: Any) -> str:
    if ctranslate2.get_cuda_device_count() == 0:
        raise ProbeError("CTranslate2 sees no GPU")
    return first_gpu()


def compute_ctranslate2(ctranslate2: Any, on_gpu: bool) -> str:
    folder = tempfile.mkdtemp()
    save_tiny_whisper(folder)
    features = import_module("numpy").array([LEFT], "float32")

    def encode(device: str) -> Any:
        model = ctranslate2.models.Whisper(folder, device=device, compute_type="float32")
        encoded = model.encode(ctranslate2.StorageView.from_array(features), to_cpu=True)
        return import_module("numpy").array(encoded)

    return check("a speech encoder", encode("cuda" if on_gpu else "cpu"), encode("cpu"))


def save_tiny_whisper(folder: str) -> None:
    """Whisper's encoder has both convolutions and products. Its decoder is never run, but must be there."""
    numpy = import_module("numpy")
    random = numpy.random.RandomState(0)

    def weights(*shape: int) -> Any:
        return random.uniform(-0.5, 0.5, shape).astype("float32")

    spec = import_module("ctranslate2.specs").WhisperSpec(1, 1, 1, 1)
    encoder, decoder = spec.encoder, spec.decoder
    layers = [encoder.layer[0], decoder.layer[0]]
    for convolution in (encoder.conv1, encoder.conv2):
        convolution.weight, convolution.bias = weights(SIZE, SIZE, 3), weights(SIZE)
    attentions = [layers[0].self_attention, layers[1].self_attention, layers[1].attention]
    networks = [layer.ffn for layer in layers]
    for part in (encoder, decoder, *attentions, *networks):
        part.layer_norm.gamma, part.layer_norm.beta = weights(SIZE), weights(SIZE)
    linears = [decoder.embeddings, decoder.projection]
    linears += [linear for attention in attentions for linear in attention.linear]
    linears += [linear for network in networks for linear in (network.linear_0, network.linear_1)]
    for linear in linears:
        linear.weight = weights(SIZE, SIZE)
    attentions[0].linear[0].weight = weights(3 * SIZE, SIZE)  # the queries, the keys and the values
    encoder.position_encodings.encodings = weights(SIZE // 2, SIZE)  # the second convolution halves the length
    spec.register_vocabulary([str(token) for token in range(SIZE)])
    spec.validate()
    spec.save(folder)


def load_llama_cpp(llama_cpp: Any, on_gpu: bool) -> str:
    if not any(loaded(stem) for stem in ("libggml-cuda", "libcudart", "libcuda")):
        raise NoGPUCode("it is built without CUDA")
    return ""


def llama_cpp_device(llama_cpp: Any) -> str:
    if hasattr(llama_cpp, "llama_supports_gpu_offload") and not llama_cpp.llama_supports_gpu_offload():
        raise ProbeError("llama.cpp sees no GPU")
    return first_gpu()


RECIPES = {
    "onnxruntime": Recipe(load=load_onnxruntime, device=onnxruntime_device, compute=compute_onnxruntime),
    "tensorrt": Recipe(device=lambda _: first_gpu(), compile=compile_tensorrt),
    "ctranslate2": Recipe(load=load_ctranslate2, device=ctranslate2_device, compute=compute_ctranslate2),
    "llama_cpp": Recipe(load=load_llama_cpp, device=llama_cpp_device),
}
