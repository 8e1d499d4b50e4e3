# A lock whose holder may be asleep in its poller. Whoever wants it rings a bell, which that poller watches.
# All zeros, but for the bell, is one that nobody holds.

from tailtwin.real.linux cimport eventfd_write, pthread_mutex_lock, pthread_mutex_t, pthread_mutex_unlock

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_cond_t:
        pass

    int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex)
    int pthread_cond_broadcast(pthread_cond_t* condition)


cdef struct Baton:
    pthread_mutex_t mutex[1]
    pthread_cond_t changed[1]
    bint is_held
    int wanted_by
    int bell_fd


cdef inline void take(Baton* baton) noexcept nogil:
    pthread_mutex_lock(baton.mutex)
    baton.wanted_by += 1
    while baton.is_held:
        eventfd_write(baton.bell_fd, 1)
        pthread_cond_wait(baton.changed, baton.mutex)
    baton.wanted_by, baton.is_held = baton.wanted_by - 1, True
    pthread_mutex_unlock(baton.mutex)


cdef inline void give(Baton* baton) noexcept nogil:
    pthread_mutex_lock(baton.mutex)
    baton.is_held = False
    pthread_cond_broadcast(baton.changed)
    pthread_mutex_unlock(baton.mutex)


cdef inline bint take_if_spare(Baton* baton, bint* is_done) noexcept nogil:
    """Take it once nobody else holds or wants it; or return false once `is_done` has been announced."""
    pthread_mutex_lock(baton.mutex)
    while (baton.is_held or baton.wanted_by) and not is_done[0]:
        pthread_cond_wait(baton.changed, baton.mutex)
    cdef bint takes = not is_done[0]
    baton.is_held |= takes
    pthread_mutex_unlock(baton.mutex)
    return takes


cdef inline void announce(Baton* baton, bint* is_done) noexcept nogil:
    pthread_mutex_lock(baton.mutex)
    is_done[0] = True
    pthread_cond_broadcast(baton.changed)
    pthread_mutex_unlock(baton.mutex)


cdef inline void let_others_by(Baton* baton) noexcept nogil:
    """By its holder, who has it again afterwards."""
    give(baton)
    pthread_mutex_lock(baton.mutex)
    while baton.wanted_by:
        pthread_cond_wait(baton.changed, baton.mutex)
    pthread_mutex_unlock(baton.mutex)
    take(baton)
