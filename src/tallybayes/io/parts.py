from tallybayes.io.typed_chunk import TypedChunk as Part

__all__ = ["Part"]
