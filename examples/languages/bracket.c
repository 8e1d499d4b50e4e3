#include <faas/worker_v1_interface.h>
#include <stdlib.h>

struct worker {
    void* context;
    faas_invoke_func_fn_t invoke;
    faas_append_output_fn_t append;
};

int faas_init(void) { return 0; }

int faas_create_func_worker(void* context, faas_invoke_func_fn_t invoke, faas_append_output_fn_t append,
                            void** handle) {
    struct worker* worker = *handle = malloc(sizeof *worker);
    if (worker) *worker = (struct worker){context, invoke, append};
    return !worker;
}

int faas_destroy_func_worker(void* handle) {
    free(handle);
    return 0;
}

int faas_func_call(void* handle, const char* input, size_t input_bytes) {
    struct worker* worker = handle;
    const char* output;
    size_t output_bytes;
    if (worker->invoke(worker->context, "shout", input, input_bytes, &output, &output_bytes)) return 1;
    worker->append(worker->context, "[", 1);
    worker->append(worker->context, output, output_bytes);
    worker->append(worker->context, "]", 1);
    return 0;
}
