#include "capture/emulator/file.h"

#include <elf.h>

#include "capture/emulator/plugin/channel.h"

namespace cstrace::capture {
namespace {

// QEMU's signal trampoline as an ELF file, so that a program that handles a signal still decodes whole.
struct TrampolineImage {
    Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                      .e_type = ET_DYN,
                      .e_machine = EM_AARCH64,
                      .e_version = EV_CURRENT,
                      .e_phoff = offsetof(TrampolineImage, segment),
                      .e_shoff = offsetof(TrampolineImage, sections),
                      .e_ehsize = sizeof(Elf64_Ehdr),
                      .e_phentsize = sizeof(Elf64_Phdr),
                      .e_phnum = 1,
                      .e_shentsize = sizeof(Elf64_Shdr),
                      .e_shnum = 4,
                      .e_shstrndx = 3};
    std::array<uint32_t, 2> code = qemu::trampoline_code;
    Elf64_Phdr segment{PT_LOAD, PF_R | PF_X, offsetof(TrampolineImage, code), 0, 0, sizeof code, sizeof code, 4};
    Elf64_Sym symbols[2]{{}, {23, ELF64_ST_INFO(STB_GLOBAL, STT_FUNC), 0, 1, 0, sizeof code}};
    char names[48] = "\0.text\0.symtab\0.strtab\0__kernel_rt_sigreturn";
    Elf64_Shdr sections[4]{
        {},
        {1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, 0, offsetof(TrampolineImage, code), sizeof code, 0, 0, 4, 0},
        {7, SHT_SYMTAB, 0, 0, offsetof(TrampolineImage, symbols), sizeof symbols, 3, 1, 8, sizeof(Elf64_Sym)},
        {15, SHT_STRTAB, 0, 0, offsetof(TrampolineImage, names), sizeof names, 0, 0, 1, 0}};
};
static_assert(offsetof(TrampolineImage, code) == trampoline_file_offset);

tracefile::PerfEvent emulated_event(bool timestamps) {
    constexpr uint32_t pmu_type = 8;  // any that is not built into the kernel
    constexpr uint64_t context_id_option = 1 << 14, timestamp_option = 1 << 28;
    perf_event_attr attr{};
    attr.type = pmu_type;
    attr.size = sizeof attr;
    attr.config = context_id_option | (timestamps ? timestamp_option : 0);
    attr.sample_period = 1;
    attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    attr.read_format = PERF_FORMAT_ID;
    attr.inherit = attr.exclude_kernel = attr.exclude_hv = attr.sample_id_all = 1;
    attr.mmap = attr.mmap2 = attr.build_id = attr.comm = attr.comm_exec = attr.task = 1;
    return {"cs_etm//u", attr, {1}};
}

}  // namespace

tracefile::RecordingStart describe_emulation(bool timestamps) {
    static const TrampolineImage trampoline;
    const uint32_t config = etm::config::context_id | (timestamps ? etm::config::timestamps : 0);

    tracefile::RecordingStart start;
    start.events = {emulated_event(timestamps)};
    start.units = {{.sink = "emulator",
                    .trace_id = emulated_trace_id,
                    .registers = {config, etm::trcidr0, etm::trcidr1, etm::trcidr2, etm::trcidr8},
                    .timestamp_source = 1}};
    start.mode = tracefile::RecordingMode::emulated;
    start.embedded_code[qemu::trampoline_name] = {reinterpret_cast<const uint8_t*>(&trampoline), sizeof trampoline};
    return start;
}

}  // namespace cstrace::capture
