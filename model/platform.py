"""A platform: what the hardware and the operating system charge for each mechanism.

Every cost defaults to nothing, which is the `ideal` platform. `docs/model.md` explains each one.
"""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from tailtwin.model.distributions import times
from tailtwin.model.errors import InputError, inside, unknown
from tailtwin.model.files import read_toml
from tailtwin.model.logbook import Costs
from tailtwin.model.schema import Duration, Probability, Size, Table, Times, convert
from tailtwin.model.tables import merged
from tailtwin.model.units import nanoseconds

DEFAULT_PRESET = "published"
MAX_WAKE_POINTS = 16

PerSecond = Annotated[float, Meta(ge=0, le=1e6)]


class Channel(Table, frozen=True):  # type: ignore[misc]
    """CPU time at the two ends of one message."""

    send: Duration = "0s"
    receive: Duration = "0s"
    per_kb: Duration = "0s"  # at each end, for a payload that does not fit in the message
    overflow: Duration = "0s"  # at each end, to set up the buffer for such a payload
    inline: Size = "960B"  # what fits: a message is 1 KB, with a header of 64 bytes
    capacity: Size = "64KB"  # a longer payload goes through in turns, and no longer stays in the cache
    per_kb_beyond: Duration = "0s"  # more, at each end, for what lies beyond the capacity
    doorbell: Duration = "0s"  # at each end, only if the receiver sleeps


class Platform(Table, kw_only=True):
    """A `[platform]` table with its preset and its file filled in."""

    preset: str = DEFAULT_PRESET

    # Sharing a core. With no slice the runnable threads share the cores exactly, as a fluid.
    slice: Duration = "0s"
    tick: Duration = "0s"
    context_switch: Duration = "0s"
    block: Duration = "0s"  # to go to sleep, which keeps the next thread waiting
    migration: Duration = "0s"  # to run on another core than last time
    poll: Duration = "0s"
    hyperthreads: bool = False
    hyperthread_speed: Annotated[float, Meta(gt=0, le=1)] = 0.625
    linux: Annotated[str, Meta(pattern=r"^\d+\.\d+$")] = "5.4"  # the kernel whose rules place threads
    idle_search: Annotated[int, Meta(ge=0, le=10_000)] = 0  # hyperthreads that a wake-up looks at; 0 is all
    cache_hot: Duration = "0s"
    pull_chance: Probability = 1
    balance_interval: Duration = "0s"

    # Waking a thread.
    wake_local: Duration = "0s"
    wake_send: Duration = "0s"
    wake_interrupt: Duration = "0s"
    wake_fast: Duration = "0s"
    wake_slow: Annotated[list[tuple[Duration, Duration]], Meta(max_length=MAX_WAKE_POINTS)] = []
    halt_poll_min: Duration = "0s"
    halt_poll_max: Duration = "0s"

    # Noise.
    noise_seed: Annotated[int, Meta(ge=0, le=10**9)] = 0  # for other noise, with the same requests
    interrupts_per_second: PerSecond = 0
    interrupt: Times = "0s"
    stalls_per_second: PerSecond = 0
    stall: Times = "0s"

    # Messages.
    pipe: Channel = Channel()
    ring: Channel = Channel()
    tcp: Channel = Channel()
    mailbox: Channel = Channel()
    epoll: Duration = "0s"
    sleep: Duration = "0s"
    timer_overshoot: Times = "0s"
    network: Times = "0s"
    network_per_kb: Duration = "0s"
    network_receive: Duration = "0s"  # CPU time to take a message from another machine off the card

    # The runtime's own code.
    generator: Duration = "0s"
    gateway: Duration = "0s"
    dispatch: Duration = "0s"
    worker: Duration = "0s"
    handler: Duration = "0s"
    go: Duration = "0s"  # these two are more, for each message that a worker in that language takes
    node: Duration = "0s"
    worker_start: Times = "0s"
    node_start: Times = "0s"  # from a scaler's asking for a node until it serves
    log: dict[str, Any] = {}  # the shared log's costs, where `logbook.costs` does not give them

    # A mid-tier under a threading policy.
    server_lock: Duration = "0s"  # how long a message, a wake-up or a fruitless poll holds its lock
    socket_move: Duration = "0s"  # more, to read the front socket after another thread did

    # Runtimes with no engine, for each message.
    overlay: Channel = Channel()  # TCP between two containers of one machine
    handoff: Duration = "0s"  # at each end, between an RPC server's I/O thread and its worker
    proxy: Duration = "0s"  # in an HTTP proxy: a gateway, or a watchdog

    @property
    def linux_version(self) -> tuple[int, ...]:
        return tuple(map(int, self.linux.split(".")))

    def __post_init__(self) -> None:
        convert(self.log, Costs, "log")
        if nanoseconds(self.slice) == 0:
            for key in _NEED_SLICES:
                value = getattr(self, key)
                if nanoseconds(value) if isinstance(value, str) else value:
                    raise InputError(f'{key} needs time slices: also set slice, to "1.4ms" for instance')
        elif nanoseconds(self.slice) < 100:
            raise InputError("slice must be 0, or at least 100ns")
        if self.interrupts_per_second * times(self.interrupt).mean > 5e8:
            raise InputError("interrupts would take over half of every core")


_NEED_SLICES = (
    "tick",
    "context_switch",
    "block",
    "migration",
    "hyperthreads",
    "cache_hot",
    "wake_local",
    "wake_send",
    "wake_interrupt",
    "wake_fast",
    "wake_slow",
    "interrupts_per_second",
    "stalls_per_second",
)

# The source of each figure is in docs/model.md.
PRESETS: dict[str, dict[str, Any]] = {
    "ideal": {},
    "published": {
        "slice": "1.4ms",
        "tick": "4ms",
        "context_switch": "2us",
        "poll": "900ns",
        "cache_hot": "500us",
        "pull_chance": 0.65,
        "balance_interval": "14ms",
        "wake_send": "3.5us",
        "wake_interrupt": "3us",
        "wake_fast": "5us",
        "wake_slow": [["300us", "14us"], ["1ms", "17us"], ["5ms", "23us"], ["15ms", "48us"]],
        "halt_poll_min": "10us",
        "halt_poll_max": "200us",
        "interrupts_per_second": 1270,
        "interrupt": "7us",
        "pipe": {"send": "1.7us", "receive": "1.7us", "overflow": "15us", "per_kb": "100ns"},
        "ring": {
            "send": "100ns",
            "receive": "100ns",
            "per_kb": "100ns",
            "per_kb_beyond": "60ns",
            "doorbell": "750ns",
        },
        "tcp": {"send": "6.5us", "receive": "6.5us", "per_kb": "250ns"},
        "mailbox": {"send": "100ns", "receive": "100ns", "doorbell": "750ns"},
        "epoll": "750ns",
        "sleep": "2us",
        "network": "lognormal(mean=53.5us, sd=10.6us)",
        "network_per_kb": "819ns",
        "gateway": "1us",
        "dispatch": "500ns",
        "worker": "500ns",
        "worker_start": "800us",
        "node_start": "5s",
        "overlay": {"send": "22us", "receive": "8us", "per_kb": "250ns"},
        "server_lock": "200ns",
        "socket_move": "2us",
        "handoff": "4us",
        "proxy": "175us",
    },
}
PRESETS["ec2"] = merged(
    PRESETS["published"],
    {
        "slice": "3ms",
        "hyperthreads": True,
        "idle_search": 3,
        "pull_chance": 0,
        "stalls_per_second": 2.5,
        "stall": "uniform(0.5ms, 4ms)",
        "tcp": {"send": "8us", "receive": "8us"},
        "network_receive": "12us",
        "network": "lognormal(mean=33us, sigma=0.9)",
    },
)
PRESETS["haswell"] = merged(
    PRESETS["published"],
    {
        "hyperthreads": True,
        "wake_slow": [["20us", "5us"], ["1ms", "48us"], ["10ms", "203us"]],
        "halt_poll_min": "0s",
        "halt_poll_max": "0s",
        "tcp": {"send": "20us", "receive": "20us"},
        "network": "lognormal(mean=15us, sd=3us)",
        "server_lock": "6us",
    },
)


def without_file(given: dict[str, Any]) -> dict[str, Any]:
    """A `[platform]` table with the keys of its file written out."""
    own = {key: value for key, value in given.items() if key != "file"}
    if "file" not in given:
        return own
    with inside(f"platform.file: {given['file']}"):
        stored = read_toml(Path(str(given["file"])))
        stored = stored.get("platform", stored)
        if not stored:
            raise InputError("has no costs in it; `tailtwin calibrate -o FILE` writes them")
        _with_preset(stored, "")
    return merged(stored, own)


def _with_preset(given: dict[str, Any], key: str) -> Platform:
    preset = given.get("preset", DEFAULT_PRESET)
    with inside(f"{key}.preset".lstrip(".")):
        if not isinstance(preset, str) or preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
    return convert(merged(PRESETS[preset], given), Platform, key)


def resolve_platform(given: dict[str, Any]) -> Platform:
    return _with_preset(without_file(given), "platform")
