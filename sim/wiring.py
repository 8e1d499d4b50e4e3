"""Lays out the routes between clients, gateway, engines and workers, and prices each from the platform."""

from __future__ import annotations

from typing import NamedTuple

import cython
from cython.cimports.libc.stdint import int64_t
from cython.cimports.tailtwin.model.memory import Arena
from cython.cimports.tailtwin.model.sampler import fill_sampler, is_zero
from cython.cimports.tailtwin.sim import engine, executors, launcher, workers
from cython.cimports.tailtwin.sim.clients import on_generator_timer, on_response
from cython.cimports.tailtwin.sim.gateway import on_answer, on_call
from cython.cimports.tailtwin.sim.messages import BLOCK, POLL, SPIN_THEN_BLOCK, Handler, Route, Waiting
from cython.cimports.tailtwin.sim.records import Wiring, World
from msgspec.structs import replace

from tailtwin.model.deployment import Deployment, NodeGroup
from tailtwin.model.distributions import times
from tailtwin.model.languages import PLATFORM_KEYS, language_of
from tailtwin.model.platform import Channel, Platform
from tailtwin.model.runtime import Runtime
from tailtwin.model.units import nanoseconds, size_bytes

TASK_PAYLOAD = "4KB"


class Leg(NamedTuple):
    """How a route is carried."""

    channel: Channel
    epoll: str | float = 0
    latency: str | float = 0
    wire_per_kb: str | float = 0


def _socket(platform: Platform, remote: bool) -> Leg:
    if not remote:
        return Leg(platform.tcp, platform.epoll)
    receive_ns = nanoseconds(platform.tcp.receive) + nanoseconds(platform.network_receive)
    tcp = replace(platform.tcp, receive=f"{receive_ns}ns")
    return Leg(tcp, platform.epoll, platform.network, platform.network_per_kb)


def _gateway_ns(platform: Platform, runtime: Runtime) -> int:
    return nanoseconds(platform.proxy if runtime.server == "proxy" else platform.gateway)


def waiting_of(runtime: Runtime) -> Waiting:
    return {"block": BLOCK, "poll": POLL, "spin": SPIN_THEN_BLOCK}[runtime.waiting]


def wire_clients(world: World, platform: Platform, runtime: Runtime, is_local: bool) -> int:
    """A generator on the first node has rings to the gateway, as that of `measure` does."""
    leg = Leg(platform.ring) if is_local else _socket(platform, remote=True)
    generator_ns = nanoseconds(platform.generator) if is_local else 0
    timer = Leg(Channel(send=platform.sleep), platform.epoll, platform.timer_overshoot)
    _fill(world, world.submit, on_call, leg, _gateway_ns(platform, runtime))
    _fill(world, world.respond, on_response, leg, generator_ns)
    return _fill(world, world.due, on_generator_timer, timer, generator_ns)


def wire_group(world: World, platform: Platform, runtime: Runtime, gateway: str) -> Wiring:
    """`gateway` says where the gateway is, as seen from these nodes."""
    wiring = cython.cast(cython.pointer[Wiring], cython.cast(Arena, world.arena).take(cython.sizeof(Wiring)))
    wiring.waiting = waiting_of(runtime)
    wiring.spin_ns = nanoseconds(runtime.spin)
    wiring.local_calls = runtime.internal_calls == "local"
    wiring.lock_ns = dispatch_ns = nanoseconds(platform.dispatch)
    gateway_ns, worker_ns = _gateway_ns(platform, runtime), nanoseconds(platform.worker)

    mailbox = Leg(platform.mailbox)
    uplink = mailbox if gateway == "embedded" else _socket(platform, remote=gateway == "remote")
    _fill(world, wiring.forward, engine.on_external_call, uplink, dispatch_ns)
    _fill(world, wiring.report, on_answer, uplink, gateway_ns)
    _fill(world, wiring.relay, on_call, uplink, gateway_ns)
    _fill(world, wiring.relay_back, engine.on_relayed_answer, uplink, 0)

    # A ring is read with no system call, and a thread with one channel blocks in its read.
    channel = getattr(platform, runtime.channel)
    inward = Leg(channel, 0 if runtime.channel == "ring" else platform.epoll)
    outward = inward if runtime.threads == "event-loop" else Leg(channel)
    _fill(world, wiring.start, workers.on_start, outward, worker_ns)
    _fill(world, wiring.finish, engine.on_finish, inward, dispatch_ns)
    _fill(world, wiring.invoke, engine.on_internal_call, inward, dispatch_ns)
    _fill(world, wiring.reply, workers.on_reply, outward, worker_ns)
    _fill(world, wiring.launch, launcher.on_launch, outward, 0)
    _fill(world, wiring.ready, engine.on_thread_ready, inward, dispatch_ns)
    _fill(world, wiring.retire, launcher.on_retire, outward, 0)
    _fill(world, wiring.mailbox, engine.on_mail, mailbox, 0)

    timer = Leg(Channel(send=platform.sleep), platform.epoll, platform.timer_overshoot)
    _fill(world, wiring.timer, workers.on_timer, timer, worker_ns)
    wiring.start.early = wiring.reply.early = wiring.timer.early = True
    _fill(world, wiring.cancel, workers.on_cancel, outward, worker_ns)
    _fill(world, wiring.given_up, engine.on_given_up, inward, dispatch_ns)
    _fill(world, wiring.tick, engine.on_tick, Leg(Channel()), dispatch_ns)
    if runtime.server != "engine":
        _wire_servers(world, wiring, platform, runtime, uplink)
    if runtime.has_executors:
        _wire_executors(world, wiring, platform)
    return wiring


def price_languages(world: World, wiring: Wiring, deployment: Deployment, group: NodeGroup) -> int:
    cost_ns_of = {}
    for name, function in deployment.scenario.functions.items():
        if function.handler and (key := PLATFORM_KEYS.get(language_of(function.handler))):
            cost_ns_of[deployment.service_of[name]] = nanoseconds(getattr(deployment.platform, key))
    block = cython.cast(Arena, world.arena).take(len(group.pools) * cython.sizeof(int64_t))
    wiring.language_ns = cython.cast(cython.pointer[int64_t], block)
    for pool, service in enumerate(group.pools):
        wiring.language_ns[pool] = -1 if wiring.server_threads else cost_ns_of.get(service, -1)
    return 0


def _wire_executors(world: World, wiring: Wiring, platform: Platform) -> int:
    """Calls and replies go through the table, in shared memory. Only the word to look at it is a message."""
    dispatch_ns, worker_ns = nanoseconds(platform.dispatch), nanoseconds(platform.worker)
    # A payload that does not fit its task goes through a file in memory, as one that overflows a pipe does.
    within = Leg(Channel(inline=TASK_PAYLOAD, overflow=platform.pipe.overflow, per_kb=platform.pipe.per_kb))
    _fill(world, wiring.start, executors.on_start, within, 0)
    _fill(world, wiring.finish, executors.on_finish, within, 0)
    _fill(world, wiring.invoke, executors.on_call, within, dispatch_ns)
    _fill(world, wiring.reply, executors.on_reply, within, worker_ns)
    _fill(world, wiring.cancel, executors.on_cancel, within, worker_ns)
    wiring.timer.handler, wiring.timer.early = executors.on_timer, False
    wiring.tick.handler = executors.on_tick
    return _fill(world, wiring.turn, executors.on_turn, Leg(platform.ring), 0)


def _wire_servers(world: World, wiring: Wiring, platform: Platform, runtime: Runtime, uplink: Leg) -> int:
    """An RPC server shares a process with its workers. A proxy does not, and has a thread for each core."""
    is_proxy = runtime.server == "proxy"
    wiring.server_threads, wiring.lock_ns = runtime.cores if is_proxy else runtime.io_threads, 0
    server_ns = nanoseconds(platform.proxy if is_proxy else platform.dispatch)
    worker_ns = nanoseconds(platform.worker)
    near, afar = Leg(platform.overlay, platform.epoll), _socket(platform, remote=True)
    inner = near if is_proxy else Leg(Channel(send=platform.handoff, receive=platform.handoff))
    _fill(world, wiring.forward, engine.on_external_call, uplink, server_ns)
    _fill(world, wiring.relay_back, workers.on_reply, uplink, worker_ns)
    _fill(world, wiring.start, workers.on_start, inner, worker_ns)
    _fill(world, wiring.finish, engine.on_finish, inner, server_ns)
    _fill(world, wiring.invoke, engine.on_direct_call, near, server_ns)
    _fill(world, wiring.reply, workers.on_reply, near, worker_ns)
    _fill(world, wiring.invoke_afar, engine.on_direct_call, afar, server_ns)
    return _fill(world, wiring.reply_afar, workers.on_reply, afar, worker_ns)


def _fill(world: World, route: Route, handler: Handler, leg: Leg, handle_ns: int) -> int:
    route.handler, route.handle_ns = handler, handle_ns
    route.send_ns, route.receive_ns = nanoseconds(leg.channel.send), nanoseconds(leg.channel.receive)
    route.epoll_ns, route.doorbell_ns = nanoseconds(leg.epoll), nanoseconds(leg.channel.doorbell)
    route.inline_bytes, route.overflow_ns = size_bytes(leg.channel.inline), nanoseconds(leg.channel.overflow)
    route.copy_ns_per_byte = nanoseconds(leg.channel.per_kb) / 1024
    route.capacity_bytes = size_bytes(leg.channel.capacity)
    route.beyond_ns_per_byte = nanoseconds(leg.channel.per_kb_beyond) / 1024
    route.wire_ns_per_byte = nanoseconds(leg.wire_per_kb) / 1024
    fill_sampler(route.latency, cython.cast(Arena, world.arena), times(leg.latency), 1)
    fixed_ns = (
        route.send_ns + route.receive_ns + handle_ns + route.epoll_ns + route.doorbell_ns + route.overflow_ns
    )
    ns_per_byte = route.copy_ns_per_byte + route.beyond_ns_per_byte + route.wire_ns_per_byte
    route.free = is_zero(route.latency) and not (fixed_ns or ns_per_byte)
    return 0
