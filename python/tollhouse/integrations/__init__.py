"""Adapters for agent frameworks. Each imports its framework, so none is loaded here."""

__all__: list[str] = []
