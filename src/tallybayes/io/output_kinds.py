"""An output replaces only a file of its own kind, so that a slip of the hand destroys nothing.

With its name forgotten, `train -o *.csv` would otherwise write a model over the first table.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tallybayes.errors import Message, TallyError
from tallybayes.io.atomic import check_writable, is_stream

OutputKind = Literal["model", "page", "table", "sql", "onnx", "picture"]

_HEAD_BYTES = 1024


@dataclass(frozen=True)
class _Kind:
    noun: Message
    # The extensions that its name may have. Empty if any will do.
    extensions: tuple[str, ...]
    # Matches the start of such a file. A table has no signature: it is none of the others.
    signature: bytes | None


_KINDS: dict[OutputKind, _Kind] = {
    "model": _Kind(Message("noun", "a model"), (), rb'\s*\{\s*"format"\s*:\s*"tallybayes"'),
    "page": _Kind(Message("noun", "a web page"), (".html", ".htm"), rb"(?i)\s*<(!doctype )?html"),
    "table": _Kind(Message("noun", "a table"), (".csv", ".tsv", ".txt", ".xlsx", ".parquet"), None),
    "sql": _Kind(Message("noun", "an SQL query"), (), rb"(WITH|SELECT)\s|-- |/\*"),
    # Protocol Buffers: field 1, the version of the format, is a small integer.
    "onnx": _Kind(Message("noun", "an ONNX model"), (), rb"\x08[\x01-\x1f]"),
    "picture": _Kind(
        Message("noun", "a picture"),
        (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
        rb"(?s)\x89PNG|\xff\xd8\xff|%PDF|(<\?xml.*)?<svg",
    ),
}


def check_destination(path: Path, kind: OutputKind) -> None:
    """Refuse a path that is unwritable, is named as another format, or holds another kind."""
    if is_stream(path):
        return
    check_writable(path)
    wanted = _KINDS[kind]
    if wanted.extensions and path.suffix.lower() not in wanted.extensions:
        raise TallyError(
            "wrong-extension",
            "{noun} cannot be written under this extension.\nEnd the name in one of {known:list}.",
            noun=wanted.noun,
            known=wanted.extensions,
        ).at(path)
    if path.is_file() and path.stat().st_size and _kind_of(path) != kind:
        raise TallyError(
            "other-kind-of-file",
            "this file is not {noun}, and writing here would destroy it.\n"
            "Choose another name for the output, or delete the file first.",
            noun=wanted.noun,
        ).at(path)


def _kind_of(path: Path) -> OutputKind:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for name, kind in _KINDS.items():
        if kind.signature and re.match(kind.signature, head):
            return name
    return "table"
