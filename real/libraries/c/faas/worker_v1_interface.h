/* What a C or C++ function exports. The names, and this file's path, are those that Nightcore uses.
   Whatever returns an int returns 0 on success. */

#ifndef TAILTWIN_WORKER_V1_INTERFACE_H
#define TAILTWIN_WORKER_V1_INTERFACE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Calls a function and waits for it. Its output stays good until faas_func_call returns. */
typedef int (*faas_invoke_func_fn_t)(void* context, const char* function, const char* input,
                                     size_t input_bytes, const char** output, size_t* output_bytes);

/* Adds to the output of the call in hand. */
typedef void (*faas_append_output_fn_t)(void* context, const char* part, size_t size_bytes);

#pragma GCC visibility push(default)

/* Once in each worker process. Threads and connections are made here, or later. */
int faas_init(void);

/* Makes the state for one call at a time. `context` is to be given to `invoke` and `append`. */
int faas_create_func_worker(void* context, faas_invoke_func_fn_t invoke, faas_append_output_fn_t append,
                            void** handle);

int faas_destroy_func_worker(void* handle);

int faas_func_call(void* handle, const char* input, size_t input_bytes);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
