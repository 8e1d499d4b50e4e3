from libc.stdint cimport int64_t


# As `forest.Verb`.
cdef enum:
    CALLS
    DETACHES
    WAITS
    WORKS


# As `forest.ACTIVITY`: one thing that a recorded call did. Times count from the start of that call.
cdef struct Activity:
    int64_t start_ns
    int64_t end_ns
    int verb
    int subject  # the row of the callee, or the name of what was waited for


# As `forest.CALL`.
cdef struct RecordedCall:
    int64_t duration_ns
    int function
    int activity_count
