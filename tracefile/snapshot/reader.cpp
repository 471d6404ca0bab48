#include "tracefile/snapshot/reader.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_limits.h"
#include "tracefile/snapshot/devices.h"
#include "tracefile/unit_names.h"

namespace cstrace::tracefile {
namespace {

constexpr const char* snapshot_index_name = "snapshot.ini";

struct SnapshotBuffer {
    std::string name;
    std::string file;
    Framing framing = Framing::memory;
    std::vector<const SnapshotSource*> sources;
};

Framing parse_framing(const IniFile& metadata, const IniFile::Section& section) {
    const std::string format = lower_case(section.text("format"));
    if (format.empty() || format == "coresight") return Framing::memory;
    if (format == "source_data") return Framing::none;
    if (format == "dstream_coresight") return Framing::dstream;
    fail("{}: [{}] has the format '{}'; the known ones are coresight, source_data and dstream_coresight", metadata.path,
         section.name, format);
}

std::vector<SnapshotBuffer> read_buffers(const IniFile& metadata) {
    const std::vector<std::string> names = split(metadata.required(metadata.section("trace_buffers"), "buffers"), ',');
    if (names.size() > limit::snapshot_parts)
        fail("{} is refused: it lists more than {} buffers", metadata.path, limit::snapshot_parts);
    std::vector<SnapshotBuffer> buffers;
    std::set<std::string> seen;
    for (const std::string& name : names) {
        if (!seen.insert(lower_case(name)).second) continue;
        const IniFile::Section section = metadata.section(lower_case(name));
        buffers.push_back(
            {metadata.required(section, "name"), metadata.required(section, "file"), parse_framing(metadata, section)});
    }
    return buffers;
}

// Finds the device or buffer that a line of the metadata names.
template <typename Part>
class ByName {
public:
    ByName(std::span<Part> parts, std::string_view kind) : kind_(kind) {
        for (Part& part : parts) parts_.emplace(lower_case(part.name), &part);
    }

    Part* find(const std::string& name) const {
        const auto found = parts_.find(lower_case(name));
        return found == parts_.end() ? nullptr : found->second;
    }
    Part& get(const std::string& name, const IniFile& file, int line) const {
        if (Part* part = find(name)) return *part;
        std::vector<std::string> names;
        for (const auto& [key, part] : parts_) names.push_back(part->name);
        fail("{}:{}: the snapshot has no {} named '{}'{}", file.path, line, kind_, name, suggestion(name, names));
    }

private:
    std::string_view kind_;
    std::map<std::string, Part*> parts_;
};

class SnapshotReader {
public:
    SnapshotReader(const std::string& directory, const IniFile& index)
        : directory_(directory),
          devices_(read_snapshot_devices(directory, index)),
          metadata_(snapshot_path(directory, index.required(index.section("trace"), "metadata"))),
          buffers_(read_buffers(metadata_)),
          sources_(devices_.sources, "trace source") {}

    Trace read() {
        trace_.path = directory_;
        trace_.origin.container = "snapshot";
        trace_.origin.traces_kernel = true;
        assign_sources_to_buffers();
        assign_cores_to_sources();
        for (const SnapshotCore& core : devices_.cores) {
            std::vector<Dump>& memory = trace_.memories.emplace_back(core.dumps);
            memory.insert(memory.end(), devices_.shared_dumps.begin(), devices_.shared_dumps.end());
        }
        for (const SnapshotBuffer& buffer : buffers_) add_buffer(buffer);
        if (trace_.sources.empty()) {
            trace_.why_empty = "none of its buffers has an ETM, PTM or ETE among its sources";
        } else if (std::ranges::all_of(trace_.fragments, [](const Fragment& f) { return f.data.empty(); })) {
            trace_.why_empty = "its trace buffers are empty files";
        }
        return std::move(trace_);
    }

private:
    void assign_sources_to_buffers() {
        const IniFile::Section section = metadata_.section("source_buffers");
        if (section.entries.empty() && buffers_.size() == 1) {
            for (const SnapshotSource& source : devices_.sources) buffers_.front().sources.push_back(&source);
        }
        const ByName<SnapshotBuffer> buffers(buffers_, "buffer");
        size_t count = 0;
        for (const IniFile::Entry& entry : section.entries) {
            // A source that is named but not described is no error until its trace ID turns up.
            const SnapshotSource* source = sources_.find(entry.key);
            if (source == nullptr) {
                trace_.notes.push_back(fmt::format("{}:{}: no device file describes a source named '{}'",
                                                   metadata_.path, entry.line, entry.key));
                continue;
            }
            for (const std::string& name : split(entry.value, ',')) {
                std::vector<const SnapshotSource*>& sources = buffers.get(name, metadata_, entry.line).sources;
                if (std::ranges::count(sources, source) == 0) sources.push_back(source);
                if (++count > limit::snapshot_parts)
                    fail("{} is refused: it has more than {} sources", metadata_.path, limit::snapshot_parts);
            }
        }
    }

    void assign_cores_to_sources() {
        const ByName<const SnapshotCore> cores(devices_.cores, "core");
        const IniFile::Section section = metadata_.section("core_trace_sources");
        for (const IniFile::Entry& entry : section.entries) {
            for (const std::string& name : split(entry.value, ',')) {
                const SnapshotSource* source = sources_.find(name);
                const SnapshotCore* core = cores.find(entry.key);
                if (source != nullptr && core != nullptr) core_of_[source] = core - devices_.cores.data();
            }
        }
    }

    void add_buffer(const SnapshotBuffer& buffer) {
        Route route{buffer.framing};
        for (const SnapshotSource* source : buffer.sources) {
            if (source->unit) {
                add_source(*source, *source->unit, buffer, route);
                continue;
            }
            trace_.notes.push_back(
                fmt::format("skipped {} in {}: {} is not instruction trace", source->name, buffer.name, source->type));
            if (source->other_id) route.other_ids.push_back(*source->other_id);
        }
        if (buffer.sources.empty()) {
            trace_.losses.push_back(
                {GapCause::unknown_source, buffer.name,
                 fmt::format("No source is assigned to it under [source_buffers] in {}.", metadata_.path)});
        }
        if (route.sources.empty()) {
            trace_.why_empty = fmt::format("{} has no source of instruction trace, so it is not read.", buffer.name);
            return;
        }
        if (buffer.framing == Framing::none && buffer.sources.size() > 1) {
            fail("{}: {} has the format source_data, which holds one source, but {} are assigned to it", metadata_.path,
                 buffer.name, buffer.sources.size());
        }
        trace_.fragments.push_back({.data = contents_of(buffer), .route = trace_.routes.size()});
        trace_.routes.push_back(std::move(route));
    }

    void add_source(const SnapshotSource& described, Source source, const SnapshotBuffer& buffer, Route& route) {
        for (const size_t other : route.sources) {
            if (trace_.sources[other].trace_id == source.trace_id && buffer.framing != Framing::none) {
                fail(
                    "{}: {} has the trace ID {:#04x}, as has another source of {}; correct the register in its device "
                    "file",
                    directory_, described.name, source.trace_id, buffer.name);
            }
        }
        source.sink = buffer.name;
        source.core = parse_core("", source.protocol);
        const auto assigned = core_of_.find(&described);
        if (assigned != core_of_.end() || devices_.cores.size() == 1) {
            const size_t index = assigned != core_of_.end() ? assigned->second : 0;
            source.core = parse_core(devices_.cores[index].type, source.protocol);
            source.cpu = static_cast<int>(index);
            source.memory = index;
        } else {
            trace_.notes.push_back(
                fmt::format("{} has no core under [core_trace_sources] in {}, and so none of a core's code",
                            described.name, metadata_.path));
            source.memory = trace_.memories.size();
            trace_.memories.push_back(devices_.shared_dumps);
        }
        route.sources.push_back(trace_.sources.size());
        trace_.sources.push_back(std::move(source));
    }

    Bytes contents_of(const SnapshotBuffer& buffer) {
        return trace_.files.emplace_back(std::make_shared<MappedFile>(snapshot_path(directory_, buffer.file)))->bytes();
    }

    std::string directory_;
    SnapshotDevices devices_;
    IniFile metadata_;
    std::vector<SnapshotBuffer> buffers_;
    ByName<const SnapshotSource> sources_;
    std::map<const SnapshotSource*, size_t> core_of_;
    Trace trace_;
};

}  // namespace

bool is_snapshot(const std::string& directory) {
    std::error_code ignored;
    return std::filesystem::exists(snapshot_path(directory, snapshot_index_name), ignored);
}

Trace read_snapshot(const std::string& directory) {
    return SnapshotReader(directory, IniFile(snapshot_path(directory, snapshot_index_name))).read();
}

std::vector<std::string> snapshot_files(const std::string& directory) {
    const IniFile index(snapshot_path(directory, snapshot_index_name));
    const IniFile metadata(snapshot_path(directory, index.required(index.section("trace"), "metadata")));
    std::vector<std::string> paths{index.path, metadata.path};
    const IniFile::Section devices = index.section("device_list");
    for (const IniFile::Entry& device : devices.entries) paths.push_back(snapshot_path(directory, device.value));
    for (const SnapshotBuffer& buffer : read_buffers(metadata)) paths.push_back(snapshot_path(directory, buffer.file));
    std::erase_if(paths,
                  [](const std::string& path) { return !std::filesystem::exists(path); });  // buffers that we skip
    return paths;
}

}  // namespace cstrace::tracefile
