"""The former name of `chunks`, until no test uses it."""

import sys
from types import ModuleType

from tallybayes.io import chunks


class _Forward(ModuleType):
    def __getattr__(self, name: str) -> object:
        return getattr(chunks, name.replace("PIECE", "CHUNK"))

    def __setattr__(self, name: str, value: object) -> None:
        setattr(chunks, name.replace("PIECE", "CHUNK"), value)


sys.modules[__name__].__class__ = _Forward
