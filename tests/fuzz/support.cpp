#include "support.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <cstdlib>
#include <set>

#include "base/temporary_folder.h"

namespace cstrace::fuzz {

void require(bool condition, std::string_view what) {
    if (condition) return;
    fmt::print(stderr, "not true: {}\n", what);
    std::abort();
}

const std::string& scratch_folder() {
    static const TemporaryFolder folder;
    return folder.path();
}

std::string write_scratch_file(const std::string& name, Bytes bytes) {
    std::string path = scratch_folder() + "/" + name;
    write_all(Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600)).get(), bytes, path);
    return path;
}

std::shared_ptr<const MappedFile> as_mapped_file(Bytes bytes) {
    const Descriptor file(::memfd_create("input", 0));
    write_all(file.get(), bytes, "input");
    return std::make_shared<MappedFile>(file, "input");
}

void check_model(const tracefile::Trace& trace) {
    for (const tracefile::Source& source : trace.sources) {
        require(source.trace_id < 128, "a trace ID has 7 bits");
        require(!source.memory || *source.memory < trace.memories.size(), "a source's memory exists");
    }
    for (const tracefile::Route& route : trace.routes) {
        require(route.framing != tracefile::Framing::none || route.sources.size() == 1,
                "unframed bytes have one source");
        std::set<uint8_t> ids;
        for (const size_t source : route.sources) {
            require(ids.insert(trace.sources.at(source).trace_id).second, "trace IDs are unique within a route");
        }
    }
    uint64_t trace_bytes = 0;
    for (const tracefile::Fragment& fragment : trace.fragments) {
        require(fragment.route < trace.routes.size(), "a fragment's route exists");
        require(fragment.begin <= fragment.end && fragment.end <= trace.side_band.size(),
                "a fragment lies within the side-band");
        bool inside = fragment.data.empty();
        for (const auto& file : trace.files) {
            const Bytes all = file->bytes();
            inside |= std::less_equal()(all.data(), fragment.data.data()) &&
                      std::less_equal()(fragment.data.data() + fragment.data.size(), all.data() + all.size());
        }
        require(inside, "a fragment lies within a file");
        trace_bytes += fragment.data.size();
    }
    uint64_t file_bytes = 0;
    for (const auto& file : trace.files) file_bytes += file->bytes().size();
    require(trace_bytes <= file_bytes, "no byte is given out twice");
    require(trace_bytes > 0 || !trace.why_empty.empty(), "an empty trace says why");
}

}  // namespace cstrace::fuzz
