"""Tollhouse: a firewall and flight recorder for LLM agents.

    firewall = Firewall.from_config("agent.yaml")
    decision = firewall.inspect(page, cls="ingest")

The rules run in an engine process, which starts on first use and not on import.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import EngineError
from .config import load_config
from .firewall import Firewall
from .guard import Decision, Guard
from .models import CLASSES, VERDICT_MAP, AgentConfig, Category, EvalResult, Turn, Verdict
from .session import Session

if TYPE_CHECKING:
    from .recorder import TransitionRecorder, read_transitions

__version__ = "0.1.0"

__all__ = [
    "CLASSES",
    "VERDICT_MAP",
    "AgentConfig",
    "Category",
    "Decision",
    "EngineError",
    "EvalResult",
    "Firewall",
    "Guard",
    "Session",
    "TransitionRecorder",
    "Turn",
    "Verdict",
    "load_config",
    "read_transitions",
]

_LAZY = {"TransitionRecorder": ".recorder", "read_transitions": ".recorder"}

# Hidden from type checkers, which would otherwise accept any name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name], __name__), name)
