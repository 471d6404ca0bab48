#include "capture/perf/kernel_text.h"

#include <elf.h>
#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/files.h"
#include "base/mapping_names.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/process/privilege.h"

namespace cstrace::capture {
namespace {

constexpr uint64_t small_page = 4096;

uint64_t leading_hex(std::string_view text) {
    uint64_t value = 0;
    std::from_chars(text.begin(), text.end(), value, 16);
    return value;
}

std::string build_id_in_notes(const std::string& path) {
    const std::string notes = read_file(path).value_or("");
    for (ByteReader in(as_bytes(notes), path); in.remaining() >= sizeof(Elf64_Nhdr);) {
        const auto note = in.read<Elf64_Nhdr>();
        const std::string owner = in.text((note.n_namesz + 3) & ~3U);
        const Bytes contents = in.take((note.n_descsz + 3) & ~3U);
        if (owner == "GNU" && note.n_type == NT_GNU_BUILD_ID) return to_hex(contents.first(note.n_descsz));
    }
    return "";
}

template <typename T>
std::string_view raw_bytes(const T& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

// /proc/kcore: an ELF core file of the kernel's address space.
class KernelMemory {
public:
    KernelMemory() : file_(::open("/proc/kcore", O_RDONLY | O_CLOEXEC)) {
        if (!file_ && errno == ENOENT) fail("--kernel needs /proc/kcore; build the kernel with CONFIG_PROC_KCORE");
        if (!file_)
            fail("--kernel copies the kernel's code from /proc/kcore, which needs {} and no kernel lockdown",
                 is_root() ? "CAP_SYS_RAWIO" : "root");
        header_ = load<Elf64_Ehdr>(as_bytes(read_at(0, sizeof header_)).data());
        if (header_.e_ident[EI_CLASS] != ELFCLASS64) fail("--kernel needs a 64-bit kernel");
        table_ = read_at(header_.e_phoff, header_.e_phnum * sizeof(Elf64_Phdr));
    }

    uint16_t machine() const { return header_.e_machine; }

    // Empty if the address is not in the file.
    std::string read(uint64_t address, uint64_t size) const {
        for (ByteReader in(as_bytes(table_), "/proc/kcore"); in.remaining() > 0;) {
            const auto segment = in.read<Elf64_Phdr>();
            const uint64_t offset = address - segment.p_vaddr;
            if (segment.p_type != PT_LOAD || offset >= segment.p_filesz) continue;
            return read_at(segment.p_offset + offset, std::min(size, segment.p_filesz - offset));
        }
        return "";
    }

private:
    std::string read_at(uint64_t offset, uint64_t size) const {
        std::string bytes(size, '\0');
        for (uint64_t done = 0; done < size;) {
            const ssize_t got = ::pread(file_.get(), &bytes[done], size - done, static_cast<off_t>(offset + done));
            if (got <= 0) fail_errno("cannot read /proc/kcore");
            done += got;
        }
        return bytes;
    }

    Descriptor file_;
    Elf64_Ehdr header_{};
    std::string table_;
};

// With KPTI, exceptions from user space enter through a second mapping of the entry code, at an address that no
// file gives. The way back to user space loads that address, or tramp_exit's within it, with a MOVN and two MOVKs.
std::optional<uint64_t> trampoline_address(Bytes return_to_user, uint64_t exit_offset) {
    for (size_t at = 0; at + 12 <= return_to_user.size(); at += 4) {
        uint64_t value = 0;
        bool matches = true;
        for (size_t i = 0; i < 3; ++i) {
            const auto word = load<uint32_t>(&return_to_user[at + 4 * i]);
            const unsigned shift = (word >> 21 & 3) * 16;
            const uint64_t part = uint64_t{word >> 5 & 0xffff} << shift;
            matches = matches && (word & 0xff800000) == (i == 0 ? 0x92800000 : 0xf2800000);
            value = i == 0 ? ~part : (value & ~(uint64_t{0xffff} << shift)) | part;
        }
        if (matches && (value - exit_offset) % small_page == 0) return value - exit_offset;
        if (matches && value % small_page == 0) return value;
    }
    return std::nullopt;
}

void write_core_file(const std::string& path, uint16_t machine, const std::map<uint64_t, std::string>& pieces) {
    const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            .e_type = ET_CORE,
                            .e_machine = machine,
                            .e_version = EV_CURRENT,
                            .e_phoff = sizeof header,
                            .e_ehsize = sizeof header,
                            .e_phentsize = sizeof(Elf64_Phdr),
                            .e_phnum = static_cast<uint16_t>(pieces.size())};
    Output file(path, 0600);
    file.write(raw_bytes(header));
    uint64_t offset = sizeof header + pieces.size() * sizeof(Elf64_Phdr);
    for (const auto& [address, bytes] : pieces) {
        file.write(raw_bytes(Elf64_Phdr{PT_LOAD, PF_R | PF_X, offset, address, 0, bytes.size(), bytes.size(), 1}));
        offset += bytes.size();
    }
    for (const auto& [address, bytes] : pieces) file.write(bytes);
    file.commit();
}

void write_private_file(const std::string& path, std::string_view text) {
    Output file(path, 0600);
    file.write(text);
    file.commit();
}

}  // namespace

KernelText::KernelText()
    : kallsyms_(read_file("/proc/kallsyms").value_or("")), modules_(read_file("/proc/modules").value_or("")) {
    const uint64_t start = address_of("_stext").value_or(0);
    const uint64_t end = address_of("_etext").value_or(0);
    if (start == 0 || end <= start) {
        fail("--kernel needs the addresses in /proc/kallsyms; {}, with kernel.kptr_restrict below 2",
             is_root() ? "that takes CAP_SYSLOG" : "run as root");
    }
    mappings_.push_back({.kernel = true,
                         .start = start,
                         .size = end - start,
                         .file_offset = start,
                         .path = "[kernel.kallsyms]_stext",
                         .build_id = build_id_in_notes("/sys/kernel/notes")});
    for (const std::string& line : split(modules_, '\n')) {
        const std::vector<std::string> fields = split(line, ' ');  // name, size, users, their names, state, address
        const uint64_t address = fields.size() < 6 ? 0 : parse_number(fields[5]).value_or(0);
        if (address == 0) continue;
        const std::string notes = fmt::format("/sys/module/{}/notes/.note.gnu.build-id", fields[0]);
        mappings_.push_back({.kernel = true,
                             .start = address,
                             .size = parse_number(fields[1]).value_or(0),
                             .path = fmt::format("[{}]", fields[0]),
                             .build_id = build_id_in_notes(notes)});
    }
    // A module's size counts its data too, which need not follow its code.
    for (tracefile::Mapping& mapping : mappings_) {
        for (const tracefile::Mapping& other : mappings_) {
            if (other.start > mapping.start) mapping.size = std::min(mapping.size, other.start - mapping.start);
        }
    }
}

// Lines are as in "ffff800008010000 T _stext", with "\t[module]" after a module's symbol.
std::optional<uint64_t> KernelText::address_of(std::string_view name) const {
    for (size_t at = kallsyms_.find(name); at != std::string::npos; at = kallsyms_.find(name, at + 1)) {
        const char after = kallsyms_[at + name.size()];
        if (at == 0 || kallsyms_[at - 1] != ' ' || (after != '\n' && after != '\t')) continue;
        return leading_hex(std::string_view(kallsyms_).substr(kallsyms_.rfind('\n', at) + 1));
    }
    return std::nullopt;
}

std::optional<std::pair<uint64_t, uint64_t>> KernelText::function(std::string_view name) const {
    const std::optional<uint64_t> start = address_of(name);
    if (!start) return std::nullopt;
    uint64_t next = UINT64_MAX;
    for (const std::string& line : split(kallsyms_, '\n')) {
        const uint64_t address = leading_hex(line);
        if (address > *start) next = std::min(next, address);
    }
    return std::pair(*start, next - *start);
}

void KernelText::save(const std::string& directory) {
    const KernelMemory memory;
    std::map<uint64_t, std::string> pieces;
    for (const tracefile::Mapping& mapping : mappings_)
        pieces[mapping.start] = memory.read(mapping.start, mapping.size);

    const std::optional<uint64_t> vectors = address_of("tramp_vectors");
    const std::optional<uint64_t> exit = vectors ? address_of("tramp_exit") : std::nullopt;
    const std::optional<uint64_t> to_user = vectors ? address_of("ret_to_user") : std::nullopt;
    if (vectors && exit && to_user) {
        const uint64_t exit_offset = *exit - *vectors;
        if (const auto alias = trampoline_address(as_bytes(memory.read(*to_user, 1024)), exit_offset)) {
            const uint64_t size = (exit_offset / small_page + 1) * small_page;
            pieces[*alias] = memory.read(*vectors, size);
            mappings_.push_back({.kernel = true, .start = *alias, .size = size, .path = "[entry_trampoline]"});
            kallsyms_ +=
                fmt::format("{:x} t tramp_vectors\t[entry_trampoline]\n{:x} t tramp_exit\t[entry_trampoline]\n", *alias,
                            *alias + exit_offset);
        }
    }
    std::erase_if(pieces, [](const auto& piece) { return piece.second.empty(); });
    write_core_file(directory + "/kcore", memory.machine(), pieces);
    write_private_file(directory + "/kallsyms", kallsyms_);
    write_private_file(directory + "/modules", modules_);
    saved_text_ = std::move(pieces[mappings_.front().start]);
}

void KernelText::hold_scheduler_hooks() {
    perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .size = sizeof attr, .config = PERF_COUNT_SW_DUMMY};
    attr.disabled = attr.exclude_kernel = attr.exclude_hv = 1;
    hooks_holder_.emplace(attr, 0, -1);
}

std::string KernelText::function_at(uint64_t address) const {
    std::pair<uint64_t, std::string> nearest;
    for (const std::string& line : split(kallsyms_, '\n')) {
        const uint64_t start = leading_hex(line);
        if (start <= address && start > nearest.first) nearest = {start, line.substr(line.rfind(' ') + 1)};
    }
    return nearest.second;
}

// On arm64 the kernel sends no record when a static key, ftrace or a kprobe changes its code.
std::optional<tracefile::Gap> KernelText::change_since_saving() const {
    const uint64_t start = mappings_.front().start;
    const std::string now = KernelMemory().read(start, saved_text_.size());
    if (now == saved_text_) return std::nullopt;
    const uint64_t first = start + (std::ranges::mismatch(now, saved_text_).in1 - now.begin());
    return tracefile::Gap{
        tracefile::GapCause::wrong_code, std::string(kernel_mapping_name),
        fmt::format(
            "The kernel patched its own code during the recording, as in {}, so paths through the patched places "
            "may be wrong. Record again, and switch no static key, ftrace or kprobe meanwhile.",
            function_at(first))};
}

}  // namespace cstrace::capture
