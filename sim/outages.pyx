"""Kills, freezes and revives simulated engines. No other node pays for it.

A node that will have a fault gets wiring of its own, whose handlers first look at its state. A frozen engine
parks what it is sent, while its workers run on. When the gateway gives up on a node, copies of the node's
calls carry their failures back; the originals are orphans, which wind up unheard.
"""

cimport cython

from tailtwin.model.memory cimport acquire
from tailtwin.policies.records cimport FAILED, NONE, RUNNING, SHED
from tailtwin.sim.clock cimport call_at
from tailtwin.sim.cluster cimport Cluster
from tailtwin.sim.engine cimport on_relayed_answer
from tailtwin.sim.gateway cimport on_answer
from tailtwin.sim.lifetimes cimport end_call
from tailtwin.sim.messages cimport Route, Task, Tasks, Thread, append, take
from tailtwin.sim.records cimport Call, Node, Wiring, as_call, as_job, node_of, tag_of, tagged, world_of
from tailtwin.sim.threads cimport deliver, send


cdef enum State:
    UP
    FROZEN
    DEAD


cdef struct Outage:
    Wiring wiring[1]  # first, so that a node's `wiring` points to the whole
    Wiring* usual
    State state
    Tasks parked[1]


@cython.final
cdef class Outages:
    cdef Cluster cluster

    def __init__(self, Cluster cluster, nodes):
        cdef Node* node
        cdef Outage* outage
        self.cluster = cluster
        for index in nodes:
            node, outage = cluster.world.nodes + <int>index, <Outage*>cluster.arena.take(sizeof(Outage))
            outage.usual, outage.wiring[0] = node.wiring, node.wiring[0]
            node.wiring, node.tick.route = outage.wiring, outage.wiring.tick
            node.wiring.forward.handler, node.wiring.report.handler = _on_forward, _on_report
            node.wiring.start.handler, node.wiring.finish.handler = _on_start, _on_finish
            node.wiring.invoke.handler, node.wiring.relay_back.handler = _on_invoke, _on_relay_back
            node.wiring.tick.handler = _on_tick

    def kill(self, int node):
        self._outage(node).state = DEAD
        self.give_up_on(node)

    def freeze(self, int node):
        self._outage(node).state = FROZEN

    def give_up_on(self, int node):
        """The gateway fails the calls that are on it, and sends it no more."""
        cdef int index
        router = self.cluster.router
        router.set_serving([node], False)
        for index in range(router.calls.capacity):
            if router.calls.records[index].state == RUNNING and router.calls.records[index].host == node:
                router.calls.records[index].origin.tag = tag_of(self._orphan(index, node))
        self._become(node, DEAD)

    def revive(self, int node):
        self._become(node, UP)
        self.cluster.router.set_serving([node], True)

    cdef Outage* _outage(self, int node) noexcept:
        return <Outage*>self.cluster.world.nodes[node].wiring

    cdef int _become(self, int node, State state) except -1:
        cdef Outage* outage = self._outage(node)
        outage.state = state
        while outage.parked.first:
            _hand_over(self.cluster, take(outage.parked))
        return 0

    cdef Call* _orphan(self, int index, int node) except NULL:
        """Returns the copy."""
        cdef Call* call = tagged(self.cluster.router.calls.records[index].origin.tag)
        cdef Call* copy = <Call*>acquire(self.cluster.world.calls)
        copy[0] = call[0]
        call.request.references += 1
        call.caller, call.gateway_record = NULL, NONE
        copy.origin.tag, copy.outcome, copy.attempt = tag_of(copy), FAILED, NULL
        copy.task.trail, copy.task.has_payload, copy.task.size_bytes = NULL, False, 0
        copy.task.route, copy.task.to = self._outage(node).wiring.report, call.gateway_thread
        _hand_over(self.cluster, copy.task)
        return copy


cdef int _hand_over(Cluster cluster, Task* task) except -1:
    """By way of the clock, so that nothing changes until its caller has done."""
    return call_at(cluster.world.clock, task.alarm, cluster.world.clock.now_ns, deliver, task)


cdef inline Outage* _of(Thread* thread) noexcept nogil:
    return <Outage*>node_of(thread).wiring


cdef int _unless_frozen(Thread* thread, Task* task, Route* usual) except -1 nogil:
    cdef Outage* outage = _of(thread)
    if outage.state != FROZEN:
        return usual.handler(thread, task)
    task.route, task.to = <Route*>(<char*>outage.wiring + (<char*>usual - <char*>outage.usual)), thread
    append(outage.parked, task)
    return 0


cdef int _on_forward(Thread* thread, Task* task) except -1 nogil:
    """A dead node is sent a call only when no other has the function."""
    if _of(thread).state != DEAD and as_call(task).gateway_record != NONE:
        return _unless_frozen(thread, task, _of(thread).usual.forward)
    as_call(task).outcome = SHED
    as_call(task).request.was_shed |= as_call(task).gateway_record != NONE
    return send(thread, task, _of(thread).wiring.report, as_call(task).gateway_thread)


cdef int _on_report(Thread* thread, Task* task) except -1 nogil:
    if as_call(task).gateway_record == NONE:
        return end_call(world_of(thread), as_call(task))
    return on_answer(thread, task)


cdef int _on_start(Thread* thread, Task* task) except -1 nogil:
    if _of(thread).state != DEAD:
        return _of(thread).usual.start.handler(thread, task)
    as_job(task).reported, as_job(task).outcome = True, FAILED
    return send(thread, task, _of(thread).wiring.finish, thread.engine)


cdef int _on_invoke(Thread* thread, Task* task) except -1 nogil:
    if _of(thread).state != DEAD:
        return _unless_frozen(thread, task, _of(thread).usual.invoke)
    as_call(task).outcome = FAILED
    if as_call(task).caller:
        return on_relayed_answer(thread, task)
    return end_call(world_of(thread), as_call(task))


cdef int _on_finish(Thread* thread, Task* task) except -1 nogil:
    if _of(thread).state == DEAD:
        as_job(task).outcome = FAILED
    return _unless_frozen(thread, task, _of(thread).usual.finish)


cdef int _on_relay_back(Thread* thread, Task* task) except -1 nogil:
    return _unless_frozen(thread, task, _of(thread).usual.relay_back)


cdef int _on_tick(Thread* thread, Task* task) except -1 nogil:
    return _unless_frozen(thread, task, _of(thread).usual.tick)
