cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.model.bodies cimport Bodies, OwnBodies, key_naming, one_of
from tailtwin.model.draws cimport FIRST_STEP, FOR_KIND, derive
from tailtwin.model.memory cimport Arena
from tailtwin.model.program cimport FunctionPlan, KindPlan, Op
from tailtwin.model.sampler cimport Sampler, draw


@cython.final
cdef class Plan:
    cdef Arena arena
    cdef FunctionPlan* functions
    cdef KindPlan* kinds
    cdef Sampler mix[1]  # draws an index into `kinds`
    cdef readonly int join_count
    cdef readonly tuple function_names
    cdef readonly tuple kind_names
    cdef Op* _store(self, list instructions, double scale) except NULL

    cdef object tape  # or None
    cdef Bodies bodies[1]
    cdef dict first_bodies  # by function
    cdef list arrays  # own what `bodies` points at
    cdef int _open_tape(self, object deployment, dict function_index) except -1
    cdef Op* _store_taped(self, str name, object deployment) except NULL
    cdef const void* _held(self, object array) except NULL


cdef inline int kind_of(Plan plan, int64_t number, uint64_t request_key) noexcept nogil:
    if plan.bodies.replays:
        return plan.bodies.kind[number % plan.bodies.request_count]
    return draw(plan.mix, derive(request_key, FOR_KIND))


cdef inline uint64_t entry_key(
    Plan plan, int64_t number, uint64_t request_key, int position, int function
) noexcept nogil:
    """The key of one of a request's external calls. From a tape, it names a call that began a request."""
    cdef uint64_t key = derive(request_key, FIRST_STEP + position)
    if plan.bodies.steps == NULL or plan.functions[function].ops == NULL:
        return key
    if plan.bodies.replays:
        return key_naming(plan.bodies.entry[number % plan.bodies.request_count], key)
    cdef OwnBodies* own = plan.functions[function].ops.bodies
    return key_naming(one_of(own.first, own.entries, key), key) if own != NULL and own.entries else key
