#include "capture/perf/event_set.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cstring>
#include <thread>

#include "capture/checks.h"
#include "capture/process/scheduling.h"

namespace cstrace::capture {
namespace {

// A thread that starts while an event is being enabled can inherit it disabled, and so do all the threads that it
// starts. There is no such moment if the event is never off.
TEST(EventSet, OfARunningProcessCountsNewThreadsWithoutBeingEnabled) {
    if (const Check check = check_permission(read_host("/sys"), {}); check.verdict != Verdict::ok) {
        GTEST_SKIP() << check.finding;
    }
    EventSpec faults{.name = "page-faults", .cpus = affinity_of(0)};
    faults.attr.type = PERF_TYPE_SOFTWARE;
    faults.attr.config = PERF_COUNT_SW_PAGE_FAULTS;
    faults.attr.exclude_kernel = faults.attr.exclude_hv = 1;
    const EventSet events({faults}, {EventTarget::Kind::process, ::getpid()}, 0);

    constexpr size_t pages = 100;
    const size_t page = ::getpagesize();
    void* memory = ::mmap(nullptr, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    ::madvise(memory, pages * page, MADV_NOHUGEPAGE);
    std::thread([&] { std::memset(memory, 1, pages * page); }).join();
    ::munmap(memory, pages * page);

    uint64_t counted = 0;
    for (const KernelEvent* event : events.events(0)) counted += event->read()[0];
    EXPECT_GE(counted, pages);
}

}  // namespace
}  // namespace cstrace::capture
