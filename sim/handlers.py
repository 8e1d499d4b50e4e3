"""Runs users' handlers on the simulated clock. Their own Python takes no simulated time."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import cython
import simpy
from cython.cimports.tailtwin.model.script import ASK_WORK, Ask, Script, Strand

from tailtwin.model.errors import InputError


class SimulatedScript(Script):
    env: Any

    @property
    def now_ns(self) -> int:
        return self.env.now

    def until(self, event: simpy.Event) -> Ask:
        """Wait off the core for a SimPy event, and return its value. Only the simulator has this."""
        if event.env is not self.env:
            raise InputError(
                "the event belongs to another environment; give yours as Simulation(..., env=env), "
                "and the rate as a number"
            )
        return self.event(event)

    def spend(self, time_ns: int) -> Ask:
        """Use the core for the world's own purposes. Unlike `work`, it takes no draw."""
        ask = self.event(None)
        ask.kind, ask.amount_ns = ASK_WORK, time_ns
        return ask

    def step(self, strand: Strand) -> Ask | None:
        if self.cancelled:
            with suppress(Exception):  # Its clean-up may await, or raise.
                strand.coroutine.close()
            strand.value = strand.error = None
            return None
        ask = cython.cast(Ask, Script.step(self, strand))
        if ask is None and isinstance(strand.error, InputError):
            raise InputError(f"functions.{self.function}.handler: {strand.error}") from None
        return ask
