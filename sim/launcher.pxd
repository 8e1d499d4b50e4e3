from tailtwin.sim.messages cimport Task, Thread, Waiting
from tailtwin.sim.records cimport Node, World

cdef int add_worker(World* world, Node* node, int number) except -1 nogil
cdef int kill_worker(Node* node, int number) except -1 nogil
cdef Thread* launcher_of(World* world, Node* node, int pool) except NULL nogil
cdef int on_launch(Thread* thread, Task* task) except -1 nogil
cdef int on_retire(Thread* thread, Task* task) except -1 nogil

cdef int _on_launched(Thread* thread, Task* task) except -1 nogil
cdef Thread* _open_channel(World* world, Node* node, int pool, Waiting waiting) except NULL nogil
