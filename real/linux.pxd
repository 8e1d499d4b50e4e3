# The system calls and atomics that the live world's compiled code uses.

from libc.stdint cimport int64_t, uint32_t, uint64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, itimerspec, timespec

cdef extern from "<sys/epoll.h>" nogil:
    enum:
        EPOLL_CLOEXEC
        EPOLL_CTL_ADD
        EPOLL_CTL_DEL
        EPOLL_CTL_MOD
    const uint32_t EPOLLIN, EPOLLOUT, EPOLLET, EPOLLHUP, EPOLLERR

    ctypedef union epoll_data_t:
        void* ptr

    struct epoll_event:
        uint32_t events
        epoll_data_t data

    int epoll_create1(int flags)
    int epoll_ctl(int epoll_fd, int operation, int fd, epoll_event* event)
    int epoll_wait(int epoll_fd, epoll_event* events, int most, int timeout_ms)


cdef extern from "<sys/timerfd.h>" nogil:
    enum:
        TFD_CLOEXEC
        TFD_TIMER_ABSTIME

    int timerfd_create(int clock, int flags)
    int timerfd_settime(int fd, int flags, itimerspec* new, itimerspec* old)


cdef extern from "<sys/eventfd.h>" nogil:
    int eventfd_write(int fd, uint64_t value)


cdef extern from "<fcntl.h>" nogil:
    enum:
        FALLOC_FL_KEEP_SIZE
        FALLOC_FL_PUNCH_HOLE

    int fallocate(int fd, int mode, int64_t offset, int64_t length)


cdef extern from "<sys/socket.h>" nogil:
    const int SHUT_WR
    int shutdown(int fd, int how)


cdef extern from "<sched.h>" nogil:
    int sched_yield()


cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_mutex_t:
        pass

    int pthread_mutex_init(pthread_mutex_t* mutex, void* attributes)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_trylock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)


cdef extern from "<semaphore.h>" nogil:
    ctypedef struct sem_t:
        pass

    int sem_init(sem_t* semaphore, int is_shared, unsigned value)
    int sem_post(sem_t* semaphore)
    int sem_wait(sem_t* semaphore)
    int sem_trywait(sem_t* semaphore)
    int sem_clockwait(sem_t* semaphore, int clock, timespec* until)


# Every access is sequentially consistent. Doorbells rest on that: each side stores its own word and then
# loads the other's, so one of them must see both.
cdef extern from * nogil:
    """
    #define tailtwin_load(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
    #define tailtwin_exchange(word, value) __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST)
    #define tailtwin_replace __sync_bool_compare_and_swap
    """
    uint64_t load "tailtwin_load"(uint64_t* word)
    uint64_t exchange "tailtwin_exchange"(uint64_t* word, uint64_t value)
    bint replace "tailtwin_replace"(uint64_t* word, uint64_t old, uint64_t new)


cdef inline int64_t monotonic_ns() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec * 1000000000LL + now.tv_nsec
