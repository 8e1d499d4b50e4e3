"""A SimPy process doubles the load for a while, and another watches the backlog."""

import tailtwin
from tailtwin import nanoseconds

simulation = tailtwin.Simulation("w1", {"load.rate": 45_000, "warmup": "0s", "duration": "1s"})
env = simulation.env  # a simpy.Environment that counts nanoseconds


def flash_crowd():
    yield env.timeout(nanoseconds("300ms"))
    simulation.set_rate(90_000)
    yield env.timeout(nanoseconds("200ms"))
    simulation.set_rate(45_000)


def probe():
    for _ in range(8):
        yield env.timeout(nanoseconds("100ms"))
        print(f"{env.now / 1e6:4.0f} ms: {simulation.in_flight:5} in flight")


env.process(flash_crowd())
env.process(probe())
print(f"p99 {simulation.run().latency_us.p99 / 1000:.1f} ms")
