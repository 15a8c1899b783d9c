"""The table of speed cases."""

from cases import commands, features, files, models, serving
from cases.case import Case, Setup


def all_cases(setup: Setup) -> dict[str, Case]:
    modules = (models, serving, features, files, commands)
    return {case.name: case for module in modules for case in module.cases(setup)}
