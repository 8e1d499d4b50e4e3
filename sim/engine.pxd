from tailtwin.policies.records cimport Order
from tailtwin.sim.messages cimport Route, Task, Thread
from tailtwin.sim.records cimport Call, Node

cdef int on_external_call(Thread* thread, Task* task) except -1 nogil
cdef int on_internal_call(Thread* thread, Task* task) except -1 nogil
cdef int on_direct_call(Thread* thread, Task* task) except -1 nogil
cdef int on_finish(Thread* thread, Task* task) except -1 nogil
cdef int on_given_up(Thread* thread, Task* task) except -1 nogil
cdef int on_relayed_answer(Thread* thread, Task* task) except -1 nogil
cdef int on_thread_ready(Thread* thread, Task* task) except -1 nogil
cdef int on_mail(Thread* thread, Task* task) except -1 nogil
cdef int on_tick(Thread* thread, Task* task) except -1 nogil
cdef int watch_timers(Node* node) except -1 nogil

cdef int _receive(Thread* thread, Call* call) except -1 nogil
cdef int _obey(Thread* thread) except -1 nogil
cdef int _start(Thread* thread, Order* order) except -1 nogil
cdef int _answer(Thread* thread, Order* order) except -1 nogil
cdef int _manage(Thread* thread, Order* order) except -1 nogil
cdef int _send_on_channel(Thread* thread, Task* task, Route* route, Thread* to) except -1 nogil
