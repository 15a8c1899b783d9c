"""The largest inputs accepted. Each is far above real use, so that a mistake is refused quickly."""

MAX_COLUMNS = 50_000
MAX_CLASSES = 1_000
MAX_CELL_LENGTH = 1_000_000  # bytes of UTF-8
MAX_ROW_BYTES = 16_000_000
MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked
MAX_UNPACK_RATIO = 200  # a compressed file or a workbook's text, past its first 100 MB
MAX_SHEET_CELLS = 20_000_000  # from A1 to the last row and column that hold anything
MAX_MODEL_BYTES = 1_000_000_000

# Distinct categories or words that one column keeps. Past this, the rarer half is pooled.
MAX_VALUES = 200_000
