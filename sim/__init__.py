"""The simulated world: the event kernel, cores and wake-ups, channels, gateway, engines and workers."""

from tailtwin.sim.environment import Environment

__all__ = ["Environment"]
