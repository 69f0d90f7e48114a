"""Tollhouse: a firewall and flight recorder for LLM agents.

    firewall = Firewall.from_config("agent.yaml")
    decision = firewall.inspect(page, cls="ingest")

The rules run in an engine process, which starts on first use and not on import.
"""

from ._errors import BudgetExceeded, EngineError
from ._humanbound.detectors import AttackDetector, AttackDetectorEnsemble
from ._humanbound.hbfw import HBFW, load_hbfw, load_model_class, save_hbfw
from ._humanbound.llm import (
    Provider,
    ProviderIntegration,
    ProviderName,
    get_llm_pinger,
    get_llm_streamer,
)
from .config import load_config
from .firewall import Firewall
from .guard import Decision, Guard
from .models import CLASSES, VERDICT_MAP, AgentConfig, Category, EvalResult, Turn, Verdict
from .recorder import TransitionRecorder, read_transitions
from .session import Session

__version__ = "0.2.0"

__all__ = [
    "CLASSES",
    "HBFW",
    "VERDICT_MAP",
    "AgentConfig",
    "AttackDetector",
    "AttackDetectorEnsemble",
    "BudgetExceeded",
    "Category",
    "Decision",
    "EngineError",
    "EvalResult",
    "Firewall",
    "Guard",
    "Provider",
    "ProviderIntegration",
    "ProviderName",
    "Session",
    "TransitionRecorder",
    "Turn",
    "Verdict",
    "get_llm_pinger",
    "get_llm_streamer",
    "load_config",
    "load_hbfw",
    "load_model_class",
    "read_transitions",
    "save_hbfw",
]
