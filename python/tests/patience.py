"""Source that lengthens the package's time limits, in this process or in a test's script."""

PATIENT = """
from tollhouse import _engine, _outbox, _process, _records
_outbox.PATIENCE = _records._ANSWER_SECONDS = _engine._EXIT_FLUSH_SECONDS = 90
_process._START_SECONDS = _process._DRAIN_SECONDS = 90
"""
