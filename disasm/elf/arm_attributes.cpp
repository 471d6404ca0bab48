#include "disasm/elf/arm_attributes.h"

#include <map>

#include "disasm/dwarf/encoding.h"
#include "disasm/elf/elf_file.h"

namespace cstrace::disasm {

std::string m_profile_architecture(const std::string& path) {
    constexpr uint64_t cpu_raw_name = 4, cpu_name = 5, cpu_arch = 6, cpu_arch_profile = 7, conformance = 67;
    constexpr uint64_t v8m_baseline = 16, v8m_mainline = 17, v8_1m_mainline = 21;
    if (!Image::is_elf(path)) return "";
    const ElfFile file(path);
    const Bytes section = file.is_aarch32() ? file.contents(file.section(".ARM.attributes")) : Bytes();
    // The format's letter and a size, the vendor "aeabi", then the tag and the size of the whole file's attributes.
    constexpr size_t header_size = 1 + 4 + 6 + 1 + 4;
    if (section.size() < header_size || !as_text(section).substr(5).starts_with("aeabi")) return "";

    ByteReader attributes(section.subspan(header_size), path);
    std::map<uint64_t, uint64_t> values;
    while (!attributes.rest().empty()) {
        const uint64_t tag = dwarf::read_leb128(attributes);
        if (tag == cpu_raw_name || tag == cpu_name || tag == conformance) {
            dwarf::read_c_string(attributes);
        } else if (tag <= cpu_arch_profile) {
            values[tag] = dwarf::read_leb128(attributes);
        } else {
            break;  // the tags ascend
        }
    }
    if (values[cpu_arch_profile] != 'M') return "";
    if (values[cpu_arch] == v8_1m_mainline) return "ARMv8.1-M";
    return values[cpu_arch] == v8m_baseline || values[cpu_arch] == v8m_mainline ? "ARMv8-M" : "ARMv7-M";
}

}  // namespace cstrace::disasm
