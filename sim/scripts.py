"""Lets a compiled worker walk a Python handler just as it walks a function's steps."""

from __future__ import annotations

from functools import partial

import cython
from cython.cimports.libc.string import memset
from cython.cimports.tailtwin.model.memory import acquire
from cython.cimports.tailtwin.model.program import BLOCKED, CALL, FINISHED, WAIT, WORK, Action
from cython.cimports.tailtwin.model.script import ASK_CALL, ASK_EVENT, ASK_WORK, Ask
from cython.cimports.tailtwin.sim.clock import call_at
from cython.cimports.tailtwin.sim.handlers import SimulatedScript
from cython.cimports.tailtwin.sim.lifetimes import new_call
from cython.cimports.tailtwin.sim.records import Call, Job, Note, Request, World, next_gateway_thread, node_of
from cython.cimports.tailtwin.sim.threads import deliver, send

from tailtwin.model.handlers import Handlers
from tailtwin.model.usercode import own_traceback
from tailtwin.policies.views import OUTCOMES
from tailtwin.sim.environment import Environment


class Scripts:
    world: World

    def __init__(self, handlers: Handlers, env: Environment) -> None:
        self.handlers, self.env = handlers, env
        self.running: dict[int, SimulatedScript] = {}
        self.payloads: dict[int, bytes] = {}
        self.next_input = b""

    def begin(self, job: Job) -> int:
        with cython.gil:
            address = cython.cast(cython.size_t, job)
            payload = self.payloads.pop(address) if job.task.has_payload else bytes(job.task.size_bytes)
            script = self.running[address] = SimulatedScript()
            script.env, script.node = self.env, node_of(job.worker) - self.world.nodes
            script.begin(self.handlers, job.function, job.request.number, job.key, payload)
        job.task.has_payload = False
        return 0

    def inject(self, function: int, payload: bytes) -> None:
        """A call from outside that is no request of the load's, and that nobody waits for."""
        world = self.world
        request = cython.cast(cython.pointer[Request], acquire(world.requests))
        memset(request, 0, cython.sizeof(Request))
        request.due_ns = world.clock.now_ns
        world.backlog += 1
        call = new_call(world, request, function, request.due_ns)
        call.detached, self.next_input = True, payload
        self.attach_input(call)
        send(world.client, call.task, world.submit, next_gateway_thread(world))

    def next_need(self, job: Job, action: Action) -> int:
        with cython.gil:
            address = cython.cast(cython.size_t, job)
            script = cython.cast(SimulatedScript, self.running[address])
            while (ask := script.next_ask()) is not None:
                action.waiter = cython.cast(cython.p_void, ask)
                action.key, action.amount_ns = ask.key, ask.amount_ns
                if ask.kind == ASK_CALL:
                    action.subject, action.detach, action.gateway = ask.function, ask.detach, ask.gateway
                    self.next_input = ask.payload
                    return CALL
                if ask.kind != ASK_EVENT:
                    return WORK if ask.kind == ASK_WORK else WAIT
                if ask.subject.processed:
                    self._settle(ask)
                else:
                    ask.subject.callbacks.append(partial(self._on_event, address, ask))
            if not script.finished:
                return BLOCKED
            del self.running[address]
            job.walk.failed = script.output is None
            if script.failure is not None and script.function not in self.handlers.errors:
                self.handlers.errors[script.function] = own_traceback(script.failure)
            if script.output:
                self.payloads[address] = script.output
                job.task.has_payload = True
            return FINISHED

    def resume(self, job: Job, waiter: object, answered: Call) -> int:
        with cython.gil:
            ask = cython.cast(Ask, waiter)
            if not answered:
                return self._settle(ask)
            output = self.payloads.get(cython.cast(cython.size_t, answered)) or bytes(
                answered.task.size_bytes
            )
            return ask.script.answer(ask, OUTCOMES[answered.outcome], output)

    def cancel(self, job: Job) -> int:
        with cython.gil:
            if script := self.running.get(cython.cast(cython.size_t, job)):
                cython.cast(SimulatedScript, script).cancelled = True
        return 0

    def attach_input(self, call: Call) -> int:
        """Give a handler's call its payload. With none, the callee's `input_size` stands."""
        with cython.gil:
            if self.next_input:
                self.payloads[cython.cast(cython.size_t, call)] = self.next_input
                call.task.has_payload, call.task.size_bytes = True, len(self.next_input)
        return 0

    def settle_output(self, job: Job) -> int:
        """A handler's output has its own size. Steps have no output, so their input goes no further."""
        with cython.gil:
            address = cython.cast(cython.size_t, job)
            if job.plan.ops:
                del self.payloads[address]
                job.task.has_payload = False
            else:
                job.task.size_bytes = len(self.payloads[address])
        return 0

    def _settle(self, ask: Ask) -> int:
        """A wait has ended, or an event has happened."""
        event = ask.subject
        if event is None or event.ok:
            ask.script.settle(ask, event and event.value, None)
        else:
            ask.script.settle(ask, None, event.value)
        return 0

    def _on_event(self, address: int, ask: Ask, event: object) -> None:
        """A SimPy event that a handler waits for wakes its worker, as a timer would."""
        job = cython.cast(cython.pointer[Job], cython.cast(cython.size_t, address))
        note = cython.cast(cython.pointer[Note], acquire(self.world.notes))
        note.job, note.waiter = job, cython.cast(cython.p_void, ask)
        note.task.route, note.task.to, note.task.size_bytes = node_of(job.worker).wiring.timer, job.worker, 0
        ask.subject.defused = True  # If it failed, the handler is the one to hear of it.
        call_at(self.world.clock, note.task.alarm, self.world.clock.now_ns, deliver, note.task)
