#include "capture/jit/anonymous_code.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

namespace cstrace::capture {
namespace {

TEST(AnonymousCode, KeepsTheLastCopyOfEachExecutablePageThatWasTouched) {
    const size_t page = ::getpagesize();
    auto* memory = static_cast<char*>(
        ::mmap(nullptr, 3 * page, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    ASSERT_NE(memory, MAP_FAILED);
    ::mprotect(memory + 2 * page, page, PROT_READ | PROT_WRITE);
    AnonymousCode code;
    for (const char version : {'a', 'b'}) {
        memory[0] = memory[2 * page] = version;
        code.copy(::getpid());
    }
    ::munmap(memory, 3 * page);
    code.copy(::getpid());

    const auto start = reinterpret_cast<uint64_t>(memory);
    const std::map<uint64_t, std::string>& pages = code.pages_of(::getpid());
    EXPECT_EQ(pages.at(start).front(), 'b');
    EXPECT_FALSE(pages.contains(start + page));      // never touched
    EXPECT_FALSE(pages.contains(start + 2 * page));  // data
}

}  // namespace
}  // namespace cstrace::capture
