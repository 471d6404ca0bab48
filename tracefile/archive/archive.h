// A trace and the code that it needs, as one tar file compressed with zstd:
//
//   cstrace-archive   the format's version; always first
//   trace/            a perf.data in its directory form, or a snapshot
//   code/             binaries and debug files, laid out as --symfs expects them
#pragma once

#include <map>
#include <string>
#include <variant>

#include "base/output.h"
#include "tracefile/trace.h"

namespace cstrace::tracefile {

namespace archive_layout {
constexpr std::string_view marker = "cstrace-archive";
constexpr std::string_view version = "1";
constexpr std::string_view trace_folder = "trace";
constexpr std::string_view code_folder = "code";
// Within code/, and beside a perf.data: binaries under their CodeId::name().
constexpr std::string_view saved_binary_folder = "binaries";
}  // namespace archive_layout

// Whether a member of that name lies within the folder that it is extracted to.
bool is_confined_name(std::string_view name);

// By name under code/: the path of a file, or the bytes themselves.
using ArchivedCode = std::map<std::string, std::variant<std::string, Bytes>>;

// Packs a perf.data or a snapshot. The dumps of a snapshot are part of it, and need not be in `code`.
void write_archive(const Trace& trace, const ArchivedCode& code, Output& out);

// Writes the members into `folder`, which must be empty. Only plain files are ever made, and only within it.
// Returns false, having written nothing, if `file` is compressed with zstd but is no cstrace archive.
bool extract_archive(const MappedFile& file, const std::string& path, const std::string& folder);

}  // namespace cstrace::tracefile
