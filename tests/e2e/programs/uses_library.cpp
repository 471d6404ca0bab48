// Prints what the parts of libcstrace that neither Python nor the sample uses make of a trace: uses_library TRACE SYMFS
#include <cstrace/trace.h>

#include <cinttypes>
#include <cstdio>

namespace {

struct Tally : cstrace::PathListener {
    void on_runs(std::span<const cstrace::Run> some) override { runs += some.size(); }
    void on_exception(int32_t /*tid*/, std::string_view /*name*/) override { ++exceptions; }
    void on_gap(const cstrace::Gap& /*gap*/) override { ++gaps; }
    bool wants_more() const override { return gaps < most_gaps; }

    size_t most_gaps = SIZE_MAX;
    size_t runs = 0;
    size_t exceptions = 0;
    size_t gaps = 0;
};

}  // namespace

int main(int /*argc*/, char** argv) try {
    bool goes_on = false;
    cstrace::Trace trace(argv[1], {.symfs = {argv[2]}, .on_progress = [&](uint64_t, uint64_t) { return goes_on; }});
    try {
        trace.profile();
    } catch (const cstrace::Cancelled&) {
        std::puts("cancelled");
    }
    goes_on = true;
    Tally whole;
    trace.walk(whole);
    std::printf("%zu runs, %zu exceptions, %zu gaps\n", whole.runs, whole.exceptions, whole.gaps);
    Tally part;
    part.most_gaps = 3;
    trace.walk(part);
    std::printf("stopped after %zu gaps\n", part.gaps);
    const std::vector<cstrace::Cursor> cursors = cstrace::Trace(argv[1], {.symfs = {argv[2]}}).cursors();
    std::printf("starts at %#" PRIx64 "\n", cursors.front().position().address);
} catch (const std::exception& error) {
    std::puts(error.what());
}
