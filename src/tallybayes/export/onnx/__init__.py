"""A model as an ONNX graph, which onnxruntime scores without this library."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from tallybayes.errors import TallyError
from tallybayes.model.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: Model) -> "ModelProto":
    """A graph with an input for each used column, and the outputs `label` and `probabilities`."""
    if find_spec("onnx") is None:
        raise TallyError(
            "onnx-not-installed",
            "writing ONNX needs the package onnx.\nInstall it: pip install onnx",
        )
    from tallybayes.export.onnx.classifier import classifier

    return classifier(model)
