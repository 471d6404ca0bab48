#include "tracefile/open_trace.h"

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/temporary_folder.h"
#include "base/text.h"
#include "tracefile/archive/archive.h"
#include "tracefile/archive/unpack.h"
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

Trace& common_part(TraceOrSamples& recording) {
    auto* samples = std::get_if<Samples>(&recording);
    return samples != nullptr ? samples->recording : std::get<Trace>(recording);
}

TraceOrSamples open_directory(const std::string& path, const std::string& name, const CodeSources& sources) {
    if (is_snapshot(path)) return read_snapshot(path);
    std::error_code ignored;
    const std::string data = std::filesystem::path(path) / "data";
    if (!std::filesystem::is_regular_file(data, ignored)) {
        fail(
            "{} is a directory with neither snapshot.ini nor data in it, so it is no snapshot and no perf.data. Only "
            "`profile` and `coverage` take a folder of recordings",
            path);
    }
    auto file = std::make_shared<const MappedFile>(data);
    if (!PerfFile::recognises(file->bytes())) fail("{} is not a perf.data", data);
    TraceOrSamples recording = read_perf_data(std::move(file), name, sources);
    const std::string kcore = std::filesystem::path(path) / "kcore_dir";
    if (std::filesystem::is_directory(kcore, ignored)) common_part(recording).kcore_directory = kcore;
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

// `folder` holds the members of an archive.
Trace open_archive(const std::string& folder, const std::string& name, CodeSources sources) {
    const std::string trace_folder = (std::filesystem::path(folder) / archive_layout::trace_folder).lexically_normal();
    if (!std::filesystem::is_directory(trace_folder)) fail("{} is an archive with no trace in it", name);
    const std::string code_folder = fmt::format("{}/{}", folder, archive_layout::code_folder);
    sources.folders.insert(sources.folders.begin(), code_folder);
    Trace trace = require_trace(open_directory(trace_folder, name, sources));
    trace.origin.container = "archive";
    trace.code_directory = code_folder;
    trace.saved_binary_directory = fmt::format("{}/{}", code_folder, archive_layout::saved_binary_folder);
    relocate_dumps(trace, trace_folder);
    return trace;
}

// The one trace among the files that somebody zipped. Any other files are searched for its binaries.
TraceOrSamples open_among(const std::vector<std::string>& files, const std::string& folder, const std::string& name,
                          CodeSources sources) {
    std::vector<std::string> traces;
    for (const std::string& file : files) {
        const MappedFile mapped(fmt::format("{}/{}", folder, file));
        if (lower_case(file_name(file)) == "snapshot.ini" || PerfFile::recognises(mapped.bytes()))
            traces.push_back(file);
    }
    if (traces.empty()) {
        fail(
            "{} is compressed, and holds no perf.data and no snapshot. For a bare buffer dump, add --raw and --image "
            "FILE@ADDRESS",
            name);
    }
    if (traces.size() > 1) fail("{} holds several traces, so unpack it and name one: {}", name, join(traces, ", "));

    const std::filesystem::path path = (std::filesystem::path(folder) / traces.front()).lexically_normal();
    const std::string home = path.parent_path();
    sources.folders.push_back(home);
    const bool is_directory_form = path.filename() == "data" || lower_case(path.filename().string()) == "snapshot.ini";
    TraceOrSamples recording = is_directory_form
                                   ? open_directory(home, name, sources)
                                   : read_perf_data(std::make_shared<const MappedFile>(path), name, sources);
    Trace& trace = common_part(recording);
    if (files.size() > 1) trace.code_directory = home;
    trace.saved_binary_directory = fmt::format("{}/{}", home, archive_layout::saved_binary_folder);
    relocate_dumps(trace, home);
    return recording;
}

// Returns the names of the files, of which an archive's marker is the first.
std::vector<std::string> unpack_into(const std::string& folder, const MappedFile& file, const std::string& name) {
    std::vector<std::string> marker{std::string(archive_layout::marker)};
    if (Unpacker::recognises(file.bytes()) && extract_archive(file, name, folder)) return marker;
    std::vector<std::string> files = unpack_files(file, name, folder);
    if (files.size() != 1) return files;
    // CI services zip whatever they store, archives too.
    const MappedFile only(fmt::format("{}/{}", folder, files.front()));
    return Unpacker::recognises(only.bytes()) && extract_archive(only, name, folder) ? marker : files;
}

TraceOrSamples open_packed(const MappedFile& file, const std::string& name, const CodeSources& sources) {
    const auto folder = std::make_shared<const TemporaryFolder>();
    const std::vector<std::string> files = unpack_into(folder->path(), file, name);
    const bool is_archive = !files.empty() && files.front() == archive_layout::marker;
    TraceOrSamples recording = is_archive ? TraceOrSamples(open_archive(folder->path(), name, sources))
                                          : open_among(files, folder->path(), name, sources);
    common_part(recording).path = name;
    common_part(recording).storage.push_back(folder);
    return recording;
}

}  // namespace

TraceOrSamples open_recording(const std::string& path, const CodeSources& sources) {
    namespace fs = std::filesystem;
    std::error_code ignored;
    if (path != "-" && fs::is_directory(path, ignored)) return open_directory(path, path, sources);
    std::shared_ptr<const MappedFile> file = map_input(path);
    const std::string name = input_name(path);
    const Bytes bytes = file->bytes();
    if (PerfFile::recognises(bytes)) {
        TraceOrSamples recording = read_perf_data(std::move(file), name, sources);
        common_part(recording).saved_binary_directory =
            fs::path(path).replace_filename(archive_layout::saved_binary_folder);
        return recording;
    }
    if (is_packed(bytes)) return open_packed(*file, name, sources);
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
