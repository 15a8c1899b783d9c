"""Files: reading each format as typed batches, and writing results safely.

Reading starts in `reader`, and takes these steps:

    bytes       `storage` unpacks and decodes them
    cells       `formats/` open a file as `chunks`, under the user's `options`; `layout` finds the
                table among its rows
    one table   `reader` matches several files' columns by name; `labels_file` adds labels
    types       `typed_files` has `data.inference` judge a sample; `typed_chunks` reads each part
    a source    `file_inputs` sets the labels, weights and groups apart

Writing starts in `output`. `destinations` keeps any output from destroying a file, and `temporary`
leaves no litter.
"""
