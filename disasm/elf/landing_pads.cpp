#include "disasm/elf/landing_pads.h"

#include <dwarf.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "disasm/dwarf/encoding.h"

namespace cstrace::disasm {
namespace {

// Reads a section from some address on, and knows the address that it has reached.
class EncodedReader : public ByteReader {
public:
    EncodedReader(const Segment& section, uint64_t address)
        : ByteReader(section.bytes, "an exception table"), end_(section.address + section.bytes.size()) {
        take(address - section.address);
    }

    uint64_t address() const { return end_ - rest().size(); }

    // In a DW_EH_PE_* encoding. 0 stays 0, since it means that there is none.
    uint64_t encoded(uint8_t encoding) {
        const uint64_t here = address();
        const uint64_t value = number(encoding & 0x0f);
        return value != 0 && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
    }

private:
    uint64_t number(uint8_t format) {
        switch (format) {
        case DW_EH_PE_uleb128: return dwarf::read_leb128(*this);
        case DW_EH_PE_udata4: return read<uint32_t>();
        case DW_EH_PE_sdata4: return read<int32_t>();
        case DW_EH_PE_absptr:
        case DW_EH_PE_udata8:
        case DW_EH_PE_sdata8: return read<uint64_t>();
        default: fail("an exception table has an unknown encoding");
        }
    }

    uint64_t end_;
};

// What a CIE's augmentation says of the FDEs that refer to it.
struct FdeEncodings {
    uint8_t addresses = DW_EH_PE_absptr;
    uint8_t lsda = DW_EH_PE_omit;
};

FdeEncodings read_cie(EncodedReader& cie) {
    FdeEncodings encodings;
    cie.read<uint8_t>();  // the version
    const std::string_view augmentation = dwarf::read_c_string(cie);
    if (!augmentation.starts_with('z')) return encodings;
    // Two alignment factors, the return address register, and the size of what follows.
    for (int field = 0; field < 4; ++field) dwarf::read_leb128(cie);
    for (const char letter : augmentation) {
        if (letter == 'P') cie.encoded(cie.read<uint8_t>());
        if (letter == 'L') encodings.lsda = cie.read<uint8_t>();
        if (letter == 'R') encodings.addresses = cie.read<uint8_t>();
    }
    return encodings;
}

}  // namespace

LandingPads::LandingPads(const Image& image) {
    const std::optional<Segment> frames = image.section(".eh_frame");
    const std::optional<Segment> tables = image.section(".gcc_except_table");
    if (!frames || !tables) return;
    std::map<uint64_t, FdeEncodings> cies;
    for (size_t offset = 0; offset + 8 <= frames->bytes.size();) {
        const uint64_t start = frames->address + offset;
        EncodedReader entry(*frames, start);
        offset += sizeof(uint32_t) + entry.read<uint32_t>();
        const auto distance_to_cie = entry.read<uint32_t>();
        try {
            if (distance_to_cie == 0) {
                cies[start] = read_cie(entry);
            } else if (const FdeEncodings cie = cies[start + 4 - distance_to_cie]; cie.lsda != DW_EH_PE_omit) {
                const uint64_t function = entry.encoded(cie.addresses);
                entry.encoded(cie.addresses);  // its size
                dwarf::read_leb128(entry);
                if (const uint64_t lsda = entry.encoded(cie.lsda)) read_call_sites(*tables, lsda, function);
            }
        } catch (const Error&) {
            continue;  // the call stack then finds this function's frames by its name alone
        }
    }
    std::ranges::sort(sites_, {}, &CallSite::start);
}

void LandingPads::read_call_sites(const Segment& tables, uint64_t address, uint64_t function) {
    EncodedReader lsda(tables, address);
    const auto base_encoding = lsda.read<uint8_t>();
    const uint64_t base = base_encoding == DW_EH_PE_omit ? function : lsda.encoded(base_encoding);
    if (lsda.read<uint8_t>() != DW_EH_PE_omit) dwarf::read_leb128(lsda);  // where the table of types lies
    const auto encoding = lsda.read<uint8_t>();
    const uint64_t size = dwarf::read_leb128(lsda);
    for (const uint64_t end = lsda.address() + size; lsda.address() < end;) {
        const uint64_t start = function + lsda.encoded(encoding);
        const uint64_t length = lsda.encoded(encoding);
        const uint64_t pad = lsda.encoded(encoding);
        dwarf::read_leb128(lsda);  // the action
        if (pad != 0) sites_.push_back({start, start + length, base + pad});
    }
}

std::optional<uint64_t> LandingPads::of_call(uint64_t address) const {
    const auto after = std::ranges::upper_bound(sites_, address, {}, &CallSite::start);
    if (after == sites_.begin() || address >= (after - 1)->end) return std::nullopt;
    return (after - 1)->pad;
}

}  // namespace cstrace::disasm
