from tailtwin.sim.hardware cimport Core, Runner

cdef enum:
    EARLIER
    LATER


cdef void link(Core* core, Runner* runner) noexcept nogil
cdef void unlink(Core* core, Runner* runner) noexcept nogil

cdef void _lift(Core* core, Runner* runner) noexcept nogil
cdef void _replace(Core* core, Runner* old, Runner* new) noexcept nogil
cdef void _refresh(Runner* runner) noexcept nogil


cdef inline Runner* outermost(Runner* runner, int side) noexcept nogil:
    """The earliest or the latest of a thread and those beneath it."""
    while runner.children[side]:
        runner = runner.children[side]
    return runner


cdef inline Runner* neighbour(Runner* runner, int side) noexcept nogil:
    """The one just before or after it, or NULL."""
    if runner.children[side]:
        return outermost(runner.children[side], 1 - side)
    while runner.parent and runner.parent.children[side] == runner:
        runner = runner.parent
    return runner.parent
