#include "capture/bundle.h"

#include <elf.h>
#include <sys/utsname.h>

#include <array>
#include <filesystem>

#include "base/byte_writer.h"
#include "base/output.h"
#include "base/text.h"
#include "capture/recording.h"
#include "capture/render.h"
#include "topology/render.h"
#include "topology/sysfs.h"

namespace cstrace::capture {
namespace {

// A static AArch64 program with no C library, whose path is the same on every machine.
ByteWriter known_program() {
    constexpr std::array<uint32_t, 8> code{
        0xd2807d13,  //       mov  x19, #1000
        0x94000006,  // loop: bl   leaf
        0xf1000673,  //       subs x19, x19, #1
        0x54ffffc1,  //       b.ne loop
        0xd2800000,  //       mov  x0, #0
        0xd2800ba8,  //       mov  x8, #93 (exit)
        0xd4000001,  //       svc  #0
        0xd65f03c0,  // leaf: ret
    };
    constexpr uint64_t base = 0x400000, headers = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr), size = headers + sizeof code;
    const Elf64_Ehdr header{.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                            .e_type = ET_EXEC,
                            .e_machine = EM_AARCH64,
                            .e_version = EV_CURRENT,
                            .e_entry = base + headers,
                            .e_phoff = sizeof header,
                            .e_ehsize = sizeof header,
                            .e_phentsize = sizeof(Elf64_Phdr),
                            .e_phnum = 1};
    ByteWriter program;
    program.put(header, Elf64_Phdr{PT_LOAD, PF_R | PF_X, 0, base, base, size, size, 0x10000}, code);
    return program;
}

void write_bundle_file(const std::string& path, std::string_view text, mode_t permissions = 0666) {
    Output file(path, permissions);
    file.write(text);
    file.commit();
}

// It leaves out the host's name and the kernel's command line, which a bug report does not need.
std::string describe_system(const Host& host) {
    utsname system{};
    ::uname(&system);
    std::string board = topology::text_in(host.sysfs + "/firmware/devicetree/base/model");
    if (board.empty()) board = topology::text_in(host.sysfs + "/class/dmi/id/product_name");
    std::erase(board, '\0');
    std::string text = fmt::format("cstrace {}\nLinux {} {} {}\nboard {}\npage size {}\n", CSTRACE_VERSION,
                                   system.release, system.version, system.machine, board, ::getpagesize());
    for (const int cpu : host.topology.online()) {
        const std::string midr =
            fmt::format("{}/devices/system/cpu/cpu{}/regs/identification/midr_el1", host.sysfs, cpu);
        text += fmt::format("CPU {} MIDR {}\n", cpu, topology::text_in(midr));
    }
    return text;
}

std::string kernel_log_of_trace() {
    std::string text;
    for (const std::string& line : split(read_kernel_log(), '\n')) {
        const std::string lower = lower_case(line);
        for (const char* word : {"coresight", "trbe", "cs_etm", "ultra_smb", "page table isolation"}) {
            if (lower.find(word) == std::string::npos) continue;
            text += line + '\n';
            break;
        }
    }
    return text;
}

}  // namespace

std::optional<std::string> write_bundle(const std::string& folder, const std::string& sysfs,
                                        const std::vector<Check>& checks) {
    std::error_code error;
    std::filesystem::create_directory(folder, error);
    if (error) fail("cannot make {}: {}", folder, error.message());
    if (!std::filesystem::is_empty(folder, error)) fail("{} is not empty; give --bundle a new folder", folder);

    const Host host = read_host(sysfs);
    write_bundle_file(folder + "/doctor.txt", render_text(checks, false));
    write_bundle_file(folder + "/topology.json", topology::render_json(host.topology));
    write_bundle_file(folder + "/system.txt", describe_system(host));
    const std::string program = folder + "/known";
    write_bundle_file(program, as_text(known_program().bytes()), 0777);

    std::string log;
    const RecordRequest request{.target = {{program}},
                                .mode = Tracing{.sysfs = sysfs},
                                .output = folder + "/perf.data",
                                .announce = [&log](const std::string& note) { log += note + '\n'; }};
    std::optional<std::string> trace;
    try {
        const std::string plan = describe_plan(request);
        log = plan + '\n';
        if (host.is_live()) {
            const RecordResult result = record(request);
            for (const std::string& note : result.notes) log += note + '\n';
            log += closing_line(request, result) + '\n';
            trace = request.output;
        }
    } catch (const Error& refusal) {
        log += fmt::format("{}\n", refusal.what());
    }
    write_bundle_file(folder + "/record.txt", log);
    write_bundle_file(folder + "/kernel.log", kernel_log_of_trace());
    return trace;
}

}  // namespace cstrace::capture
