"""Files: reading each format as typed batches, and writing results safely.

Reading starts in `reader`, and takes these steps:

    bytes       paths, storage, encoding
    cells       formats/ and plain_text/ open a file as `chunks`, under the user's `options`;
                layout, header and margins find the table among its rows
    one table   table_files matches the columns of several files by name
    types       type_scan, column_rules, column_findings; typed_files and typed_chunk apply them
    a source    file_inputs and target_choice set the labels, weights and groups apart

Writing starts in `output`, which uses `writers/`. `output_kinds`, `atomic` and `temporary` keep
any output from destroying a file.
"""
