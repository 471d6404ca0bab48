#include "base/error.h"
#include "base/text.h"
#include "etm/sink_bytes.h"
#include "tracefile/archive/unpack.h"
#include "tracefile/input_file.h"
#include "tracefile/open_trace.h"
#include "tracefile/unit_names.h"

namespace cstrace::tracefile {
namespace {

Source described_source(const RawDescription& description) {
    const std::optional<Protocol> protocol =
        description.protocol.empty() ? Protocol::etmv4 : parse_protocol(description.protocol);
    if (!protocol) fail("--protocol {} is unknown: choose etmv4, ete, etmv3 or ptm", description.protocol);
    const std::string core = lower_case(description.core);
    if (!core.empty() && !core.starts_with("cortex-") && !core.starts_with("armv") && !core.starts_with("neoverse")) {
        fail("--core {} is unknown: name a core or an architecture, such as Cortex-M7 or ARMv8-M", description.core);
    }
    Source source{.protocol = *protocol,
                  .core = parse_core(core, *protocol),
                  .registers = usual_registers(*protocol),
                  .memory = 0};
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
    // ETMv4.0 has VMIDs of one byte only, so wider ones prove a later version, whatever the default TRCIDR1 says.
    Registers& registers = source.registers;
    if (*protocol == Protocol::etmv4 && etm::idr2::vmidsize.of(registers.idr2) > 1 &&
        etm::version_of(*protocol, registers) == etm::version::etmv4_0) {
        registers.idr1 |= (etm::version::etmv4_3 - etm::version::etmv4_0) << etm::idr1::trcarch.low;
    }
    if (description.trace_id) {
        if (*description.trace_id == 0 || *description.trace_id > etm::trace_id::highest) {
            fail("--trace-id {:#x} is outside the valid IDs, 0x1 to {:#x}", *description.trace_id,
                 etm::trace_id::highest);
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

    trace.sources = {source};
    trace.routes = {{description.unframed ? Framing::none : Framing::memory, {0}}};
    trace.fragments = {{.data = file.bytes()}};
    return trace;
}

}  // namespace cstrace::tracefile
