"""What an adapter keeps between the runs of its agent."""

import threading
import time
from collections import OrderedDict
from typing import Any

from ..firewall import Firewall
from ._base import Adapter
from ._definitions import Suspects
from ._run import Memory


class AgentAdapter(Adapter):
    def __init__(
        self, firewall: Firewall, *, max_conversations: int = 1024, **options: Any
    ) -> None:
        super().__init__(firewall, max_conversations=max_conversations, **options)
        self._max_conversations = max_conversations
        self._memories: OrderedDict[str, Memory] = OrderedDict()
        self._memories_lock = threading.Lock()
        self._suspects = Suspects(firewall)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait for pending verdicts and their `on_decision` calls. False means time ran out."""
        start = time.monotonic()
        return self._suspects.flush(timeout) and super().flush(
            timeout and max(0, timeout - (time.monotonic() - start))
        )

    def _memory(self, conversation_id: str) -> Memory:
        with self._memories_lock:
            memory = self._memories.setdefault(conversation_id, Memory())
            self._memories.move_to_end(conversation_id)
            if len(self._memories) > self._max_conversations:
                self._memories.popitem(last=False)
            return memory
