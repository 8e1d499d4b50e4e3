from libc.stdint cimport uint8_t

from tailtwin.traces.tree cimport Node, Tree

cdef void assign_roles(Tree tree, const uint8_t* kind_by_name) noexcept

cdef void _settle_kind(Tree tree, Node* node, const uint8_t* kind_by_name) noexcept
cdef void _place(Tree tree, Node* node, Node* parent) noexcept
cdef bint _has_only_remote_children(Tree tree, Node* node) noexcept
