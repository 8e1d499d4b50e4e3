from tailtwin.model.script cimport Ask, Script, Strand


cdef class SimulatedScript(Script):
    cdef readonly object env
    cdef readonly int node
    cdef bint cancelled  # It timed out, so each strand is stopped as it is next resumed.

    cdef Ask step(self, Strand strand)
