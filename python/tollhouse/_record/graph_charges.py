"""Charges the LangChain model calls of a recorded run, and holds them to the budget."""

from functools import partial

from .bills import Bill, estimate, granted
from .chat_calls import Call, Listener, meter
from .graph_visits import Run


class Charges(Listener):
    raise_error = True  # a refusal must stop the call

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run, self._records, self._thread_id = run, run.records, run.thread_id
        # Reserving waits for the engine, so LangChain must take it off the event loop.
        self.run_inline = not (self._records.budgeted or self._records.handle.shared)

    def begin(self, call: Call) -> bool:
        key, theirs = self._run.key_of(call.parent), meter.get()
        if key is None or (theirs and theirs.thread_id == self._thread_id):
            return False
        call.key = key
        if self._records.has_budget():
            most = estimate(call.bill.provider, call.bill.model, *call.size(), call.settings)
            ask = partial(self._records.reserve, self._thread_id, most)
            call.reservation = granted(self._thread_id, ask)
        return True

    def end(self, call: Call, bill: Bill | None) -> None:
        if bill:
            charge = bill.charge(call.reservation)
            receipt = self._records.charge(self._thread_id, charge["id"], key=call.key, **charge)
        elif call.reservation:
            receipt = self._records.release(self._thread_id, call.reservation)
        if call.reservation:  # or another task's next call would be weighed against the estimate
            self._run.outbox.wait(receipt)
