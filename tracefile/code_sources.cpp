#include "tracefile/code_sources.h"

#include "base/error.h"
#include "base/text.h"

namespace cstrace::tracefile {

Dump parse_image_option(const std::string& text) {
    const size_t at = text.rfind('@');
    const std::optional<uint64_t> address =
        at == std::string::npos ? std::nullopt : parse_number(lower_case(text.substr(at + 1)));
    if (!address) {
        fail("--image {} needs an address, as in FILE@0x400000; for an ELF file that ran where it was linked, FILE@0",
             text);
    }
    Dump dump{.path = text.substr(0, at), .address = *address, .address_is_bias = true};
    open_regular_file(dump.path);
    return dump;
}

}  // namespace cstrace::tracefile
