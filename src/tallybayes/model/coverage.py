# FORWARD
# ruff: noqa
def inspect_cells(model, batch):  # type: ignore
    return model.coverage.inspect(batch)
