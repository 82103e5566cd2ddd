"""The TOML files that hold the linker's rules."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any


@cache
def load_rule_file(name: str) -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(name).read_text("utf-8"))
