#include "tracefile/perf/auxtrace_info.h"

#include <array>

#include "base/error.h"
#include "tracefile/input_limits.h"

namespace cstrace::tracefile {
namespace {

constexpr uint32_t kind_intel_pt = 1, kind_cs_etm = 3, kind_arm_spe = 4;
constexpr uint64_t magic_etmv3 = 0x3030303030303030, magic_etmv4 = 0x4040404040404040, magic_ete = 0x5050505050505050;
constexpr uint64_t unknown_timestamp_source = ~uint64_t{0};

std::vector<uint64_t> parameters_of(const TraceUnit& unit) {
    const Registers& r = unit.registers;
    if (!is_etmv4_family(unit.protocol)) {
        return {r.config, unit.trace_id, r.ccer, r.idr1};
    }
    std::vector<uint64_t> words{r.config, unit.trace_id, r.idr0, r.idr1, r.idr2, r.idr8, unit.auth_status};
    if (unit.protocol == Protocol::ete) words.push_back(r.devarch);
    if (unit.timestamp_source) words.push_back(*unit.timestamp_source);
    return words;
}

TraceUnit read_unit(ByteReader& in, uint64_t version, const std::string& what) {
    const auto magic = in.read<uint64_t>();
    const auto cpu = in.read<uint64_t>();
    if (magic != magic_etmv3 && magic != magic_etmv4 && magic != magic_ete) {
        fail("{} is damaged, or describes a kind of trace unit that this cstrace does not know ({:#x})", what, magic);
    }
    if (cpu >= limit::cpus) fail("{} is damaged: it names CPU {}, and the limit is {}", what, cpu, limit::cpus - 1);
    const uint64_t least = magic == magic_etmv3 ? 4 : 7;
    const uint64_t count = version == 0 ? least : in.read<uint64_t>();
    if (count < least) fail("{} is damaged: CPU {} has only {} registers", what, cpu, count);
    std::array<uint64_t, 9> words{};
    for (uint64_t i = 0; i < count; ++i) {
        const auto word = in.read<uint64_t>();
        if (i < words.size()) words[i] = word;
    }

    TraceUnit unit{.cpu = static_cast<int>(cpu)};
    Registers& r = unit.registers;
    r.config = words[0];
    unit.trace_id = words[1] & 0x7f;  // some versions of perf set bit 31
    if (magic == magic_etmv3) {
        r.ccer = words[2];
        r.idr1 = words[3];
        unit.protocol = etm::protocol_of_etmidr(r.idr1);
        return unit;
    }
    r.idr0 = words[2];
    r.idr1 = words[3];
    r.idr2 = words[4];
    r.idr8 = words[5];
    unit.auth_status = words[6];
    size_t next = 7;
    if (magic == magic_ete) r.devarch = words[next++];
    // simpleperf uses the ETE magic for any unit that has a TRCDEVARCH.
    unit.protocol = magic == magic_ete && (r.devarch >> 12 & 15) != 4 ? Protocol::ete : Protocol::etmv4;
    if (next < count && words[next] != unknown_timestamp_source) unit.timestamp_source = words[next];
    return unit;
}

}  // namespace

ByteWriter auxtrace_info_body(const AuxtraceInfo& info) {
    ByteWriter body;
    body.put(kind_cs_etm, uint32_t{0}, uint64_t{1}, uint64_t{info.pmu_type} << 32 | info.units.size(),
             uint64_t{info.snapshot});
    for (const TraceUnit& unit : info.units) {
        const uint64_t magic = unit.protocol == Protocol::ete     ? magic_ete
                               : unit.protocol == Protocol::etmv4 ? magic_etmv4
                                                                  : magic_etmv3;
        const std::vector<uint64_t> words = parameters_of(unit);
        body.put(magic, static_cast<uint64_t>(unit.cpu), uint64_t{words.size()});
        for (const uint64_t word : words) body.put(word);
    }
    return body;
}

AuxtraceInfo read_auxtrace_info(Bytes body, const std::string& path) {
    const std::string what = "the description of the trace units in " + path;
    ByteReader in(body, what);
    if (const auto kind = in.read<uint32_t>(); kind != kind_cs_etm) {
        fail(
            "{} holds {} trace, not CoreSight ETM trace: read it with perf, or record with `cstrace record -- COMMAND`",
            path,
            kind == kind_intel_pt  ? "Intel PT"
            : kind == kind_arm_spe ? "Arm SPE"
                                   : "another kind of");
    }
    in.skip(4);
    const auto version = in.read<uint64_t>();
    if (version > 2) fail("{} has version {}, and this cstrace reads up to version 2", what, version);
    const auto count = in.read<uint32_t>();
    AuxtraceInfo info{.pmu_type = in.read<uint32_t>(), .snapshot = in.read<uint64_t>() != 0};
    for (uint32_t i = 0; i < count; ++i) info.units.push_back(read_unit(in, version, what));
    if (info.units.empty()) fail("{} lists no CPU: run `cstrace doctor` on the machine that recorded it", what);
    return info;
}

}  // namespace cstrace::tracefile
