// Fetches files by build ID from the servers in DEBUGINFOD_URLS, through elfutils' client.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace cstrace::disasm {

// Thread-safe. The client library brings in libcurl and dozens more, so it is loaded only when one of these is made.
class Debuginfod {
public:
    enum class Kind : uint8_t { executable, debug_file };

    // Throws if no server is named, or there is no client. `on_warning` hears once of a failure other than "not found".
    // `on_waiting` may be empty; it is called now and then during a download, which it can end by throwing.
    Debuginfod(std::function<void(const std::string&)> on_warning, std::function<void()> on_waiting);
    ~Debuginfod();

    // The file's path in the client's cache. Empty if it cannot be had.
    std::string fetch(const std::string& build_id, Kind kind) const;

private:
    struct Client;
    std::unique_ptr<Client> client_;
};

}  // namespace cstrace::disasm
