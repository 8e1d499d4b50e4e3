# The methods that a policy may override, in the order of `policy.HOOKS`.
cdef enum Hook:
    ON_ARRIVAL
    ON_START
    ON_COMPLETE
    ON_TIMER
    RANK
    SHED_HOOK
    LIMIT
    POOL_SIZE
    PICK
    PLACE
    STEAL
    FUSE
    LISTENERS
    REPLICAS
    CHOOSE


cdef inline unsigned bit(Hook hook) noexcept nogil:
    return 1U << hook
