cimport cython
from libc.stdint cimport int64_t

from tailtwin.model.histogram cimport Histogram, record
from tailtwin.model.memory cimport Arena


cdef struct Window:
    int64_t start_ns
    int64_t end_ns
    int64_t offered  # these two are of the requests that were due in it
    Histogram* latency  # made on first use
    int64_t ended  # these two are of those that were answered in it
    int64_t completed
    double in_flight_ns  # what its own arrivals and answers add to the integral of the requests in flight


@cython.final
cdef class Series:
    cdef Arena arena
    cdef Window* windows  # with one more at each end, for the warm-up and for the drain
    cdef int count
    cdef Window* latest
    cdef list offsets_ns
    cdef list step_offsets_ns
    cdef list cpu_samples

    cdef Window* _find(self, int64_t time_ns) noexcept nogil
    cdef int _open_histogram(self, Window* window) except -1 nogil
    cdef list _spans(self, list offsets_ns, int64_t end_ns)

    cdef inline Window* _window_at(self, int64_t time_ns) noexcept nogil:
        if cython.likely(self.latest.start_ns <= time_ns < self.latest.end_ns):
            return self.latest
        return self._find(time_ns)

    cdef inline void note_due(self, int64_t due_ns) noexcept nogil:
        self.latest = self._window_at(due_ns)
        self.latest.offered += 1
        self.latest.in_flight_ns += self.latest.end_ns - due_ns

    cdef inline int note_answer(
        self, int64_t due_ns, int64_t now_ns, int64_t latency_ns, bint completed
    ) except -1 nogil:
        cdef Window* window = self._window_at(now_ns)
        window.ended += 1
        window.completed += completed
        window.in_flight_ns -= window.end_ns - now_ns
        if completed:
            window = self._window_at(due_ns)
            if cython.unlikely(not window.latency):
                self._open_histogram(window)
            record(window.latency, latency_ns)
        return 0
