// The CoreSight devices of a machine, as sysfs shows them.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "etm/protocol.h"
#include "topology/cpu_list.h"

namespace cstrace::topology {

// The kernel's own classification, which holds for devices that we have never heard of.
enum class Role : uint8_t { source, link, link_sink, sink, helper };

// A refinement of the role, from the driver's or the device's name.
enum class Kind : uint8_t { other, etm, ete, stm, funnel, replicator, etf, etb, etr, trbe, smb, tpiu, cti, catu };

struct Device {
    std::string name;
    std::string firmware_name;  // as in "20010000.etf"
    Role role = Role::link;
    Kind kind = Kind::other;
    std::optional<int> cpu;           // of a trace unit or a TRBE
    std::vector<size_t> outputs;      // indices into Topology::devices, by port
    std::optional<uint64_t> size;     // of a sink, in bytes
    std::optional<uint32_t> sink_id;  // what names it in attr.config2
    bool usable_sink = false;         // perf can read trace from it
    bool in_sysfs_session = false;    // someone has written 1 to its enable_source or enable_sink
};

// The ID registers of a trace unit. An ETMv3 or PTM has only `ccer`, and ETMIDR in `idr1`.
struct UnitRegisters {
    uint32_t idr0 = 0, idr1 = 0, idr2 = 0, idr4 = 0, idr8 = 0, auth_status = 0, devarch = 0;
    std::optional<uint32_t> ccer;
    std::optional<uint64_t> timestamp_source;

    bool is_ete() const { return (devarch & 0xffff) == 0x5a13; }
    bool locked_by_firmware() const { return !ccer && (auth_status >> 2 & 3) == 2; }
    bool has_timestamps() const {
        return ccer ? etm::etmccer::timestamps.of(*ccer) != 0 : etm::idr0::tssize.of(idr0) != 0;
    }
    bool has_cycle_counts() const { return ccer || etm::idr0::trccci.of(idr0) != 0; }
    bool traces_contextidr_el1() const { return ccer || etm::idr2::cidsize.of(idr2) == 4; }
    bool traces_contextidr_el2() const { return etm::idr2::vmidopt.of(idr2) != 0 && etm::idr2::vmidsize.of(idr2) >= 4; }
    unsigned comparator_pairs() const { return ccer ? 0 : etm::idr4::numacpairs.of(idr4); }
};

struct Cpu {
    bool online = false;
    std::optional<size_t> source;
    UnitRegisters registers;    // only if it is online
    std::vector<size_t> sinks;  // the usable ones that it reaches, best first
};

// Where a term of the PMU's format/ lies: bits `low` to `low + width - 1` of attr.config, config1 and so on.
struct FormatField {
    unsigned word = 0;
    unsigned low = 0;
    unsigned width = 1;
};

struct Pmu {
    uint32_t type = 0;
    std::map<std::string, FormatField> format;
    bool names_sinks = false;  // otherwise a sink is chosen by writing to its enable_sink

    // 1 or 2; nothing on kernels that do not tell.
    std::optional<int> kernel_el() const;
};

// Described by firmware, but absent from the CoreSight bus.
struct UnboundDevice {
    std::string name;
    std::string module;  // the one that would drive it; empty for a vendor's own
};

enum class LinkEvidence : uint8_t {
    connections,
    device_tree,
    none,  // every CPU is then taken to reach every sink, until the kernel is asked
};

struct Topology {
    bool has_bus = false;
    std::optional<Pmu> pmu;
    std::vector<Device> devices;  // by name
    std::map<int, Cpu> cpus;
    std::vector<UnboundDevice> unbound;
    std::set<std::string> modules;  // the trace drivers that are loaded, as in "coresight-tmc"
    LinkEvidence links = LinkEvidence::none;

    CpuSet online() const;
    // The online CPUs whose trace can get to a device.
    CpuSet reaching(size_t device) const;
    // The fix for the unbound devices.
    std::string how_to_bind() const;
    // Why an online CPU cannot be traced, with the fix; empty if it can.
    std::string obstacle(int number) const;
};

// "source", "linksink"
std::string_view name_of(Role role);
// "ETF", "funnel"; for Kind::other, the role.
std::string_view kind_of(const Device& device);

// Reads only files that are safe to read: others can hang the machine, or allocate a trace ID.
Topology read_topology(const std::string& sysfs);

// Fills each CPU's `sinks` from the devices' outputs, ranked as the kernel ranks them.
void find_sinks(Topology& topology);

}  // namespace cstrace::topology
