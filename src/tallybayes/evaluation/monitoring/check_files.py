"""Checking a model on files."""

from collections.abc import Mapping
from typing import Any

from tallybayes.data.input_schema import InputSchema
from tallybayes.data.names import find_column, match_names
from tallybayes.data.source import Source
from tallybayes.decisions import Costs
from tallybayes.errors import Message
from tallybayes.evaluation.monitoring.check import check_source
from tallybayes.evaluation.monitoring.result import Check
from tallybayes.io.file_inputs import FilePart, Roles, files_like, with_file_source
from tallybayes.io.table_files import TableFiles
from tallybayes.learning.runners import Runner
from tallybayes.model.model import Model


def check_files(
    model: Model,
    files: TableFiles,
    roles: Roles,
    runner: Runner,
    costs: Costs | None = None,
    threshold: Mapping[Any, float] | None = None,
) -> Check:
    """Check a model on files, with their labels if they have the target column."""
    schema, has_labels = model.schema, bool(roles.target) or _has_target(files, model.schema)

    def checked(source: Source) -> Check:
        return check_source(model, source, runner, has_labels, costs, threshold)

    if has_labels:
        return with_file_source(files, roles, checked, schema)
    return checked(_unlabelled_source(files, schema, roles.weight))


def _has_target(files: TableFiles, schema: InputSchema) -> bool:
    first = files.sources[0]
    if first.target is not None:
        return True
    if schema.header and not first.has_header:
        return len(files.names) == len(schema.header)
    return bool(match_names([schema.target.name], files.names))


def _unlabelled_source(files: TableFiles, schema: InputSchema, weight: str | None) -> Source:
    """The columns that a model uses, and the weights if the files have them."""
    if weight:
        weight = find_column(weight, files.names)
    elif schema.weight:
        weight = match_names([schema.weight], files.names).get(schema.weight)
    columns, typed = schema.file_columns, files_like(files, schema)
    if weight:
        typed = files.typed({weight: "number"}, like=columns, only=[], layouts=schema.layouts)
    parts = [FilePart(chunk, columns, weight=weight) for chunk in typed.parts]
    no_labels = Message(
        "no-target-column",
        "There is no column {name:q}, so only drift is checked. --target names other labels.",
        name=schema.target.name,
    )
    return Source(columns, parts, typed.estimated_rows, notes=[*typed.notes, no_labels])
