// The input is a jitdump, and also a perf map. Its functions are placed in a process and built into an image.
#include "tracefile/generated/jitdump.h"

#include "base/error.h"
#include "decode/memory/processes.h"
#include "support.h"
#include "tracefile/generated/perf_map.h"

namespace {

void check_image(const cstrace::disasm::Image& image) {
    uint64_t end = 0;
    for (const cstrace::disasm::Symbol& symbol : image.symbols()) {
        cstrace::fuzz::require(symbol.address >= end && symbol.size != 0, "symbols are in order and do not overlap");
        end = symbol.address + symbol.size;
        image.line_at(symbol.address);
    }
}

}  // namespace

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    using Source = tracefile::GeneratedCode::Source;
    constexpr int32_t pid = 1;
    try {
        tracefile::Trace trace;
        std::vector<tracefile::JitFunction>& functions = trace.jit_processes[pid].functions;
        const std::vector<tracefile::JitFunction> names = tracefile::read_perf_map(as_text({data, size}));
        functions = tracefile::read_jitdump({data, size}, "input").functions;
        // Every other function is added as the emulator would add it, so that its name must be found from its bytes.
        for (size_t index = 0; index < functions.size(); ++index) {
            const tracefile::JitFunction& function = functions[index];
            trace.side_band.emplace_back(
                index % 2 == 0
                    ? tracefile::GeneratedCode{Source::declared, pid, function.start, function.size, function.bytes,
                                               index}
                    : tracefile::GeneratedCode{Source::observed, pid, function.start, function.size, function.bytes});
        }
        trace.side_band.emplace_back(tracefile::ThreadSeen{pid, pid});
        functions.insert(functions.end(), names.begin(), names.end());

        decode::CodeLibrary library(trace, {});
        const decode::Processes processes(trace, library);
        const decode::Process& process = *processes.task(pid, SIZE_MAX).process;
        for (size_t index = 0; index + 1 < trace.side_band.size(); ++index) {
            const auto& code = std::get<tracefile::GeneratedCode>(trace.side_band[index]);
            if (code.source != Source::observed) continue;
            const Bytes found = process.epochs_during(index + 1, index + 1).front().space->at(code.start).bytes;
            fuzz::require(found.empty() || found.front() == code.bytes.front(), "each epoch has the code of its time");
        }
        processes.unite(process.epochs);
        for (const decode::Binary* binary : library.binaries_reached()) check_image(*binary->image);
    } catch (const Error&) {
        // Refusing is right.
    }
    return 0;
}
