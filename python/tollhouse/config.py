"""Reads agent.yaml."""

import os

from ._policy import parse, read
from .models import AgentConfig

__all__ = ["load_config"]


def load_config(path: str | os.PathLike[str]) -> AgentConfig:
    """Read a policy file, and log its warnings. A bad policy raises ValueError."""
    return parse(read(path), os.fspath(path))
