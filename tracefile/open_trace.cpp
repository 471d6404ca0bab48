#include "tracefile/open_trace.h"

#include <filesystem>

#include "base/error.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "tracefile/archive/archive.h"
#include "tracefile/input_file.h"
#include "tracefile/perf/file.h"
#include "tracefile/perf/reader.h"
#include "tracefile/snapshot/reader.h"

namespace cstrace::tracefile {
namespace {

Trace require_trace(TraceOrSamples recording) {
    if (const auto* samples = std::get_if<Samples>(&recording)) refuse_samples(*samples);
    return std::get<Trace>(std::move(recording));
}

TraceOrSamples open_directory(const std::string& path, const std::string& name) {
    if (is_snapshot(path)) return read_snapshot(path);
    std::error_code ignored;
    const std::string data = std::filesystem::path(path) / "data";
    if (!std::filesystem::is_regular_file(data, ignored)) {
        fail("{} is a directory with neither snapshot.ini nor data in it, so it is no snapshot and no perf.data", path);
    }
    auto file = std::make_shared<const MappedFile>(data);
    if (!PerfFile::recognises(file->bytes())) fail("{} is not a perf.data", data);
    TraceOrSamples recording = read_perf_data(std::move(file), name);
    const std::string kcore = std::filesystem::path(path) / "kcore_dir";
    Trace* trace = std::get_if<Trace>(&recording);
    if (trace != nullptr && std::filesystem::is_directory(kcore, ignored)) trace->kcore_directory = kcore;
    return recording;
}

// Reports name the dumps of an archived snapshot by their place in it, which is the same on every machine.
void relocate_dumps(Trace& trace, const std::string& trace_folder) {
    for (std::vector<Dump>& memory : trace.memories) {
        for (Dump& dump : memory) {
            dump.name = std::filesystem::path(dump.path).lexically_normal().lexically_relative(trace_folder);
            if (is_confined_name(dump.name)) continue;
            dump.name = file_name(dump.path);
            dump.path = fmt::format("{}/{}", trace.code_directory, dump.name);
        }
    }
}

Trace open_archive(const MappedFile& file, const std::string& name) {
    const auto folder = std::make_shared<const TemporaryFolder>();
    extract_archive(file, name, folder->path());
    const std::string trace_folder =
        (std::filesystem::path(folder->path()) / archive_layout::trace_folder).lexically_normal();
    if (!std::filesystem::is_directory(trace_folder)) fail("{} is an archive with no trace in it", name);
    Trace trace = require_trace(open_directory(trace_folder, name));
    trace.path = name;
    trace.origin.container = "archive";
    trace.code_directory = fmt::format("{}/{}", folder->path(), archive_layout::code_folder);
    relocate_dumps(trace, trace_folder);
    trace.storage.push_back(folder);
    return trace;
}

}  // namespace

TraceOrSamples open_recording(const std::string& path) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (path != "-" && fs::is_directory(path, ignored)) return open_directory(path, path);
    std::shared_ptr<const MappedFile> file = map_input(path);
    const std::string name = input_name(path);
    const Bytes bytes = file->bytes();
    if (PerfFile::recognises(bytes)) return read_perf_data(std::move(file), name);
    if (Unpacker::recognises(bytes)) return open_archive(*file, name);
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

Trace open_trace(const std::string& path) { return require_trace(open_recording(path)); }

}  // namespace cstrace::tracefile
