# Stacks that one thread switches between, so that a C function can block while its thread goes on.

cdef extern from * nogil:
    """
    #include <setjmp.h>
    #include <sys/mman.h>
    #include <ucontext.h>
    #include <unistd.h>

    #define TAILTWIN_STACK_BYTES (8 << 20)

    /* swapcontext makes a system call, so it only starts a stack. The fortified longjmp refuses to
       change stacks, so the plain one is named. */
    extern void tailtwin_jump(jmp_buf, int) __asm__("_longjmp") __attribute__((noreturn));

    typedef struct { jmp_buf place; char* memory; void (*entry)(void); } tailtwin_stack;

    /* One that grows down is not counted toward a limit on data. Its last page is a guard. */
    static int tailtwin_open_stack(tailtwin_stack* stack, void (*entry)(void)) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK | MAP_GROWSDOWN;
        stack->memory = mmap(NULL, TAILTWIN_STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
        if (stack->memory == MAP_FAILED) return 0;
        mprotect(stack->memory, getpagesize(), PROT_NONE);
        stack->entry = entry;
        return 1;
    }

    static void tailtwin_close_stack(tailtwin_stack* stack) { munmap(stack->memory, TAILTWIN_STACK_BYTES); }

    /* It never returns, so a sanitizer's marks around its frame would never be cleared. */
    static __attribute__((noinline, no_sanitize_address)) void tailtwin_start(tailtwin_stack* stack) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = stack->memory;
        context.uc_stack.ss_size = TAILTWIN_STACK_BYTES;
        context.uc_link = NULL;
        makecontext(&context, stack->entry, 0);
        stack->entry = NULL;
        setcontext(&context);
    }

    static __attribute__((noinline)) void tailtwin_switch(tailtwin_stack* from, tailtwin_stack* to) {
        if (_setjmp(from->place)) return;
        if (to->entry) tailtwin_start(to);
        tailtwin_jump(to->place, 1);
    }
    """
    # All zeros stands for the thread's own.
    ctypedef struct Stack "tailtwin_stack":
        pass

    bint open_stack "tailtwin_open_stack"(Stack* stack, void (*entry)() noexcept nogil)  # it never returns
    void close_stack "tailtwin_close_stack"(Stack* stack)
    void switch_stack "tailtwin_switch"(Stack* current, Stack* target)
