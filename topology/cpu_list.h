// Sets of CPUs, written as the kernel writes them: "0-3,8".
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace cstrace::topology {

using CpuSet = std::set<int>;

constexpr int max_cpus = 8192;

std::optional<CpuSet> parse_cpu_list(std::string_view text);
std::string cpu_list(const CpuSet& cpus);
// "CPU 3", "CPUs 0-1", "no CPU"
std::string cpus_text(const CpuSet& cpus);

CpuSet online_cpus(const std::string& sysfs);

}  // namespace cstrace::topology
