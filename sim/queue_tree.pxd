from tailtwin.sim.hardware cimport Core, Runner

cdef enum:
    EARLIER
    LATER


cdef void link(Core* core, Runner* runner) noexcept nogil
cdef void unlink(Core* core, Runner* runner) noexcept nogil
cdef Runner* outermost(Runner* runner, int side) noexcept nogil
cdef Runner* neighbour(Runner* runner, int side) noexcept nogil

cdef void _lift(Core* core, Runner* runner) noexcept nogil
cdef void _replace(Core* core, Runner* old, Runner* new) noexcept nogil
cdef void _refresh(Runner* runner) noexcept nogil
