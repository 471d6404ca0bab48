#include "disasm/debuginfod.h"

#include "base/error.h"

#ifdef CSTRACE_STATIC

namespace cstrace::disasm {

struct Debuginfod::Client {};

Debuginfod::Debuginfod(std::function<void(const std::string&)> /*on_warning*/, std::function<void()> /*on_waiting*/) {
    fail("a static cstrace has no debuginfod client; read the trace on another machine, or use --symfs");
}

Debuginfod::~Debuginfod() = default;

std::string Debuginfod::fetch(const std::string& /*build_id*/, Kind /*kind*/) const { return {}; }

}  // namespace cstrace::disasm

#else

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include <cstdlib>
#include <mutex>

#include "base/descriptor.h"
#include "base/text.h"

namespace cstrace::disasm {

struct Debuginfod::Client {
    template <typename Function>
    Function* function(const char* name) const {
        void* address = ::dlsym(library, name);
        if (address == nullptr) fail("libdebuginfod has no {}; install elfutils 0.178 or later", name);
        return reinterpret_cast<Function*>(address);
    }

    // With this set, the client prints no progress of its own.
    static int on_progress(debuginfod_client* /*handle*/, long /*done*/, long /*total*/) {
        try {
            if (fetching->on_waiting) fetching->on_waiting();
            return 0;
        } catch (...) {
            fetching->interruption = std::current_exception();
            return 1;
        }
    }

    static inline thread_local Client* fetching = nullptr;

    std::function<void(const std::string&)> on_warning;
    std::function<void()> on_waiting;
    void* library = nullptr;  // never closed, since libcurl cannot be unloaded safely
    std::shared_ptr<debuginfod_client> handle;
    std::mutex mutex;
    std::exception_ptr interruption;
    bool warned = false;
};

Debuginfod::Debuginfod(std::function<void(const std::string&)> on_warning, std::function<void()> on_waiting)
    : client_(new Client{std::move(on_warning), std::move(on_waiting)}) {
    const char* urls = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (urls == nullptr || trim(urls).empty()) fail("debuginfod needs a server: put its URL in DEBUGINFOD_URLS");
    Client& client = *client_;
    client.library = ::dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    if (client.library == nullptr) fail("there is no debuginfod client: {}; install libdebuginfod1", ::dlerror());
    debuginfod_client* handle = client.function<decltype(debuginfod_begin)>("debuginfod_begin")();
    if (handle == nullptr) fail("the debuginfod client did not start");
    client.handle.reset(handle, client.function<decltype(debuginfod_end)>("debuginfod_end"));
    client.function<decltype(debuginfod_set_progressfn)>("debuginfod_set_progressfn")(handle, Client::on_progress);
}

Debuginfod::~Debuginfod() = default;

std::string Debuginfod::fetch(const std::string& build_id, Kind kind) const {
    // The ID comes from a trace, and becomes part of a URL and of a path in the cache.
    if (build_id.empty() || build_id.find_first_not_of("0123456789abcdef") != std::string::npos) return {};
    Client& client = *client_;
    const std::lock_guard lock(client.mutex);
    const auto find = client.function<decltype(debuginfod_find_executable)>(
        kind == Kind::executable ? "debuginfod_find_executable" : "debuginfod_find_debuginfo");
    Client::fetching = &client;
    char* path = nullptr;
    const int result = find(client.handle.get(), reinterpret_cast<const unsigned char*>(build_id.c_str()), 0, &path);
    const Descriptor file(result);
    const std::unique_ptr<char, void (*)(void*)> owned_path(path, std::free);
    if (client.interruption) std::rethrow_exception(std::exchange(client.interruption, nullptr));
    if (file) return path;
    if (result != -ENOENT && !std::exchange(client.warned, true)) {
        client.on_warning(fmt::format("debuginfod could not fetch build ID {}: {}; check DEBUGINFOD_URLS", build_id,
                                      std::strerror(-result)));
    }
    return {};
}

}  // namespace cstrace::disasm

#endif
