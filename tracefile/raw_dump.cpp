#include <array>

#include "base/error.h"
#include "base/page_releaser.h"
#include "base/text.h"
#include "tracefile/archive/unpack.h"
#include "tracefile/input_file.h"
#include "tracefile/open_trace.h"
#include "tracefile/unit_names.h"

namespace cstrace::tracefile {
namespace {

constexpr uint64_t highest_trace_id = 0x6f;

// In a frame, an even byte with bit 0 set gives a new ID. Frame syncs give the reserved ID 0x7f.
std::vector<uint8_t> trace_ids_in(const MappedFile& file) {
    std::array<bool, 256> seen{};
    PageReleaser pages(file);
    for (Bytes rest = file.bytes(); rest.size() >= 16; rest = rest.subspan(16)) {
        for (size_t i = 0; i < 15; i += 2) seen[rest[i]] = true;
        pages.touched(rest.first(16));
    }
    std::vector<uint8_t> ids;
    for (uint8_t id = 1; id <= highest_trace_id; ++id) {
        if (seen[id << 1 | 1]) ids.push_back(id);
    }
    return ids;
}

Source described_source(const RawDescription& description) {
    const std::optional<Protocol> protocol =
        description.protocol.empty() ? Protocol::etmv4 : parse_protocol(description.protocol);
    if (!protocol) fail("--protocol {} is unknown: choose etmv4, ete, etmv3 or ptm", description.protocol);
    Source source{
        .protocol = *protocol, .core = parse_core("", *protocol), .registers = usual_registers(*protocol), .memory = 0};
    for (const std::string& setting : description.registers) {
        const size_t equals = setting.find('=');
        const std::optional<uint64_t> value =
            equals == std::string::npos ? std::nullopt : parse_number(lower_case(setting.substr(equals + 1)));
        if (!value || *value > UINT32_MAX) fail("--reg {} needs a 32-bit value, as in TRCIDR2=0x20001088", setting);
        if (!set_register(source, setting.substr(0, equals), *value)) {
            fail("--reg {}: the registers that {} decoding uses are {}", setting, name_of(*protocol),
                 join(register_names(*protocol), ", "));
        }
    }
    if (description.trace_id) {
        if (*description.trace_id == 0 || *description.trace_id > highest_trace_id) {
            fail("--trace-id {:#x} is outside the valid IDs, 0x1 to {:#x}", *description.trace_id, highest_trace_id);
        }
        source.trace_id = *description.trace_id;
    }
    return source;
}

}  // namespace

Trace open_raw_dump(const std::string& path, const RawDescription& description) {
    Source source = described_source(description);
    Trace trace{.path = input_name(path), .origin = {.container = "raw dump", .traces_kernel = true}, .memories = {{}}};
    for (const std::string& image : description.images) trace.memories.front().push_back(parse_image_option(image));
    const MappedFile& file = *trace.files.emplace_back(unpack_only_file(map_input(path), trace.path));
    source.sink = file_name(trace.path);

    Route route{description.unframed ? Framing::none : Framing::memory};
    const uint8_t wanted = source.trace_id;
    const std::vector<uint8_t> ids = description.unframed ? std::vector{wanted} : trace_ids_in(file);
    std::vector<std::string> others;
    for (const uint8_t id : ids) {
        if (wanted != 0 && id != wanted) {
            route.other_ids.push_back(id);
            others.push_back(fmt::format("{:#04x}", id));
            continue;
        }
        source.trace_id = id;
        route.sources.push_back(trace.sources.size());
        trace.sources.push_back(source);
    }
    if (file.bytes().empty()) {
        trace.why_empty = "the file is empty";
    } else if (ids.empty()) {
        trace.why_empty =
            "no frame in it names a trace ID; for the bytes of one source, as from a TRBE, add --unframed";
    } else if (trace.sources.empty()) {
        trace.why_empty =
            fmt::format("no frame in it has the trace ID {:#04x}; it holds {}", wanted, join(others, ", "));
    } else {
        trace.fragments.push_back({.data = file.bytes()});
        trace.routes.push_back(std::move(route));
    }
    return trace;
}

}  // namespace cstrace::tracefile
