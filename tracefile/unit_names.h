// Protocols, registers and cores by the names that snapshots and the command line give them, in any letter case.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tracefile/trace.h"

namespace cstrace::tracefile {

// "ETMv4"
std::string_view name_of(Protocol protocol);
// Also takes the device types of snapshots, such as "ETM4.2" and "PFT1.1".
std::optional<Protocol> parse_protocol(std::string_view name);

// An unknown name gives the A profile of the protocol's time.
Core parse_core(std::string_view name, Protocol protocol);

// Those of a Cortex-A53 for ETMv4, an Armv9 core for ETE, a Cortex-A7 for ETMv3 and a Cortex-A15 for PTM.
Registers usual_registers(Protocol protocol);
// The registers that decoding depends on, in upper case. The first two hold the configuration and the trace ID.
std::vector<std::string> register_names(Protocol protocol);
// Returns false if `name` is not one of those.
bool set_register(Source& source, std::string_view name, uint64_t value);

}  // namespace cstrace::tracefile
