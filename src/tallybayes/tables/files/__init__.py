"""Reading files: from bytes to a layout, to rules for each column, to typed parts."""

from tallybayes.tables.files.options import ReadOptions
from tallybayes.tables.files.parts import Part
from tallybayes.tables.files.reader import TableFiles, TypedFiles, open_files, read_table

__all__ = ["Part", "ReadOptions", "TableFiles", "TypedFiles", "open_files", "read_table"]
