cimport cython
from libc.stdint cimport int64_t, uint64_t

from tailtwin.traces.tree cimport Node, Tree

cdef void link(Tree tree) noexcept

cdef bint _sort_by_id(Tree tree) noexcept
cdef void _drop_copies(Tree tree) noexcept
cdef void _find_parents(Tree tree) noexcept
cdef int _named_parent(Tree tree, Node* child) noexcept
cdef void _pair_halves(Tree tree, int first, int end) noexcept
cdef void _break_cycles(Tree tree) noexcept
cdef bint _is_weaker_link(Node* one, Node* other) noexcept
cdef void _mend_times(Tree tree) noexcept
cdef int64_t _assumed_start_ns(Tree tree, Node* node) noexcept
cdef void _gather_tops(Tree tree) noexcept
cdef bint _lies_within(Node* inner, Node* outer) noexcept
