"""Writes a small ONNX model without the onnx package. The field numbers are those of onnx.proto."""

from __future__ import annotations

from .arithmetic import FILTER_SIZE, SIZE

FLOAT, IR_VERSION, OPERATOR_SET = 1, 7, 13


def convolution_and_product() -> bytes:
    """The inputs are images, filters, left and right. The outputs are convolution and product."""
    nodes = [node("Conv", ["images", "filters"], "convolution"), node("MatMul", ["left", "right"], "product")]
    inputs = [
        value_info("images", [1, 2, SIZE, SIZE]),
        value_info("filters", [1, 2, FILTER_SIZE, FILTER_SIZE]),
        value_info("left", [SIZE, SIZE]),
        value_info("right", [SIZE, SIZE]),
    ]
    side = SIZE - FILTER_SIZE + 1
    outputs = [value_info("convolution", [1, 1, side, side]), value_info("product", [SIZE, SIZE])]
    graph = field(1, *nodes) + field(2, "probe") + field(11, *inputs) + field(12, *outputs)
    return field(1, IR_VERSION) + field(7, graph) + field(8, field(2, OPERATOR_SET))


def node(operator: str, inputs: list[str], output: str) -> bytes:
    return field(1, *inputs) + field(2, output) + field(4, operator)


def value_info(name: str, shape: list[int]) -> bytes:
    dimensions = field(1, *(field(1, size) for size in shape))
    tensor_type = field(1, FLOAT) + field(2, dimensions)
    return field(1, name) + field(2, field(1, tensor_type))


def field(number: int, *values: int | str | bytes) -> bytes:
    """Encodes a Protocol Buffers field, once for each value."""
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
