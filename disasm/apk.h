// Native libraries that Android maps straight out of an APK, which is a zip file that stores them uncompressed and on
// page boundaries.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace cstrace::disasm {

// Android and simpleperf call such a library "base.apk!/lib/arm64-v8a/libfoo.so".
constexpr std::string_view apk_separator = "!/";

struct ApkLibrary {
    std::string name;
    uint64_t offset = 0;
    uint64_t size = 0;
};

// By offset. Empty if `file` is no zip file.
std::vector<ApkLibrary> libraries_in_apk(Bytes file);

}  // namespace cstrace::disasm
