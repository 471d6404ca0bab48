// What a reader refuses. Each is far above what real recordings hold; docs/file-formats.md lists them.
#pragma once

#include <cstdint>

namespace cstrace::tracefile::limit {

constexpr uint64_t events = 65536;              // attributes in a perf.data
constexpr uint64_t cpus = 65536;                // one more than the highest CPU number
constexpr uint64_t kept_records = 200'000'000;  // side-band and AUX records; samples and unknown types do not count
constexpr uint64_t ini_file_bytes = 16 << 20;
constexpr uint64_t snapshot_parts = 4096;  // devices, and buffers
constexpr uint64_t archive_members = 100'000;

// How many bytes `compressed` bytes may unpack to.
constexpr uint64_t unpacked_bytes(uint64_t compressed) { return (64 << 20) + 1000 * compressed; }

}  // namespace cstrace::tracefile::limit
