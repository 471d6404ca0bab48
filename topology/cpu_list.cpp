#include "topology/cpu_list.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::topology {

std::optional<CpuSet> parse_cpu_list(std::string_view text) {
    CpuSet cpus;
    for (const std::string& part : split(text, ',')) {
        const size_t dash = part.find('-');
        const std::optional<uint64_t> first = parse_number(part.substr(0, dash));
        const std::optional<uint64_t> last = dash == std::string::npos ? first : parse_number(part.substr(dash + 1));
        if (!first || !last || *first > *last || *last >= max_cpus) return std::nullopt;
        for (uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(static_cast<int>(cpu));
    }
    if (cpus.empty()) return std::nullopt;
    return cpus;
}

std::string cpu_list(const CpuSet& cpus) {
    std::vector<std::string> runs;
    for (const int first : cpus) {
        if (cpus.contains(first - 1)) continue;
        int last = first;
        while (cpus.contains(last + 1)) ++last;
        runs.push_back(first == last ? std::to_string(first) : fmt::format("{}-{}", first, last));
    }
    return join(runs, ",");
}

std::string cpus_text(const CpuSet& cpus) {
    if (cpus.empty()) return "no CPU";
    return (cpus.size() == 1 ? "CPU " : "CPUs ") + cpu_list(cpus);
}

CpuSet online_cpus(const std::string& sysfs) {
    const std::string path = sysfs + "/devices/system/cpu/online";
    const std::optional<CpuSet> cpus = parse_cpu_list(read_file(path).value_or(""));
    if (!cpus) fail("cannot read the list of CPUs in {}; is {} a sysfs tree?", path, sysfs);
    return *cpus;
}

}  // namespace cstrace::topology
