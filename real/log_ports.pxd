cimport cython


@cython.final
cdef class LivePort:
    cdef readonly object settings
    cdef readonly object view
    cdef readonly dict queue_shards
    cdef object _desk
    cdef object _wait
    cdef unsigned int _reads
