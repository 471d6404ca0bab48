// What a reader refuses. Each is far above what real recordings hold; docs/file-formats.md lists them.
#pragma once

#include <algorithm>
#include <cstdint>

namespace cstrace::tracefile::limit {

constexpr uint64_t events = 65536;  // attributes in a perf.data
constexpr uint64_t cpus = 65536;
constexpr uint64_t damaged_records = 1000;
constexpr uint64_t ini_file_bytes = 16 << 20;
constexpr uint64_t snapshot_parts = 4096;  // devices, buffers, and sources counted once for each of their buffers
constexpr uint64_t archive_members = 100'000;
constexpr int archive_depth = 64;  // folders within folders

// Side-band and AUX records. Only a compressed file can hold so many for its size.
constexpr uint64_t kept_records(uint64_t file_size) { return std::min<uint64_t>(1'000'000 + file_size, 1'000'000'000); }

// How many bytes `compressed` bytes may unpack to.
constexpr uint64_t unpacked_bytes(uint64_t compressed) { return (256 << 20) + 1000 * compressed; }

}  // namespace cstrace::tracefile::limit
