// The input is a perf.data. Its side-band is also built into address spaces.
#include "decode/decoder.h"
#include "support.h"
#include "tracefile/perf/file.h"
#include "tracefile/perf/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace cstrace;
    if (!tracefile::PerfFile::recognises({data, size})) return 0;
    try {
        const auto recording = tracefile::read_perf_data(fuzz::as_mapped_file({data, size}), "input");
        const auto* trace = std::get_if<tracefile::Trace>(&recording);
        if (trace == nullptr) return 0;
        fuzz::check_model(*trace);
        const decode::Decoder decoder(*trace, {}, {});
    } catch (const Error&) {
        // Refusing is right.
    }
    return 0;
}
