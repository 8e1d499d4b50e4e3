#include <faas/worker_v1_interface.h>
#include <unistd.h>

#include <chrono>
#include <future>
#include <optional>
#include <string>

namespace {

struct Worker {
    void* context;
    faas_invoke_func_fn_t invoke;
    faas_append_output_fn_t append;

    std::optional<std::string> call(const std::string& function, const std::string& input) const {
        const char* output;
        size_t size;
        if (invoke(context, function.c_str(), input.data(), input.size(), &output, &size)) return {};
        return std::string(output, size);
    }

    int say(const std::optional<std::string>& text) const {
        if (text) append(context, text->data(), text->size());
        return !text;
    }
};

std::pair<std::string, std::string> split(const std::string& text) {
    size_t space = text.find(' ');
    return {text.substr(0, space), space == text.npos ? "" : text.substr(space + 1)};
}

pid_t initialized_in;

}  // namespace

int faas_init() {
    initialized_in = getpid();
    return 0;
}

int faas_create_func_worker(void* context, faas_invoke_func_fn_t invoke, faas_append_output_fn_t append,
                            void** handle) {
    *handle = new Worker{context, invoke, append};
    return 0;
}

int faas_destroy_func_worker(void* handle) {
    delete static_cast<Worker*>(handle);
    return 0;
}

int faas_func_call(void* handle, const char* input, size_t size) {
    const Worker& worker = *static_cast<Worker*>(handle);
    auto [verb, rest] = split({input, size});
    auto [callee, order] = split(rest);
    if (verb == "echo") return worker.say(rest);
    if (verb == "call") return worker.say("c ") || worker.say(worker.call(callee, order));
    if (verb == "try") return worker.say(worker.call(callee, order).value_or("caught"));
    if (verb == "both") {
        auto one = std::async(std::launch::async, &Worker::call, &worker, callee, order);
        auto other = std::async(std::launch::async, &Worker::call, &worker, callee, order);
        return worker.say(one.get()) || worker.say(other.get());
    }
    if (verb == "repeat") {
        for (int left = std::stoi(order); left; left--) {
            if (!worker.call(callee, "echo")) return 1;
        }
        return 0;
    }
    if (verb == "zeros") return worker.say(std::string(std::stoi(rest), '\0'));
    if (verb == "pid") return worker.say(std::to_string(initialized_in));
    if (verb == "work") {
        auto until = std::chrono::steady_clock::now() + std::chrono::microseconds(std::stoi(rest));
        while (std::chrono::steady_clock::now() < until) {
        }
        return 0;
    }
    if (verb == "exit") _exit(3);
    for (volatile bool spins = verb == "spin"; spins;) {
    }
    return 7;
}
