#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "base/files.h"
#include "tracefile/trace.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace cstrace::fuzz {

// Aborts unless `condition` holds.
void require(bool condition, std::string_view what);

// A private folder that lasts as long as the fuzzer.
const std::string& scratch_folder();
// Writes a file there and returns its path.
std::string write_scratch_file(const std::string& name, Bytes bytes);
std::shared_ptr<const MappedFile> as_mapped_file(Bytes bytes);

// What the decoder relies on in any trace.
void check_model(const tracefile::Trace& trace);

}  // namespace cstrace::fuzz
