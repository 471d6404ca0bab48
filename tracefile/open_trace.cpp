#include "tracefile/open_trace.h"

#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_file.h"
#include "tracefile/perf_file.h"
#include "tracefile/perf_reader.h"
#include "tracefile/snapshot_reader.h"

namespace cstrace::tracefile {
namespace {

Trace open_directory(const std::string& path) {
    if (is_snapshot(path)) return read_snapshot(path);
    std::error_code ignored;
    const std::string data = std::filesystem::path(path) / "data";
    if (!std::filesystem::is_regular_file(data, ignored)) {
        fail("{} is a directory with neither snapshot.ini nor data in it, so it is no snapshot and no perf.data", path);
    }
    auto file = std::make_shared<const MappedFile>(data);
    if (!PerfFile::recognises(file->bytes())) fail("{} is not a perf.data", data);
    Trace trace = read_perf_data(std::move(file), path);
    const std::string kcore = std::filesystem::path(path) / "kcore_dir";
    if (std::filesystem::is_directory(kcore, ignored)) trace.kcore_directory = kcore;
    return trace;
}

}  // namespace

Trace open_trace(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (path != "-" && fs::is_directory(path, ignored)) return open_directory(path);
    std::shared_ptr<const MappedFile> file = map_input(path);
    const std::string name = input_name(path);
    const Bytes bytes = file->bytes();
    if (PerfFile::recognises(bytes)) return read_perf_data(std::move(file), name);
    if (lower_case(file_name(path)) == "snapshot.ini")
        return read_snapshot(fs::path(path).has_parent_path() ? fs::path(path).parent_path() : ".");
    if (bytes.empty()) fail("{} is empty", name);
    if (as_text(bytes).starts_with("\177ELF")) {
        fail("{} is a program, not a trace: record it with `cstrace record -- {}`", name, name);
    }
    fail(
        "{} is not a perf.data, a snapshot or a cstrace archive. For a bare buffer dump, add --raw and --image "
        "FILE@ADDRESS",
        name);
}

}  // namespace cstrace::tracefile
