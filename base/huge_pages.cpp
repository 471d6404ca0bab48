#include "base/huge_pages.h"

#include <sys/mman.h>

#include <memory>

namespace cstrace {
namespace {

constexpr size_t huge_page = 2 << 20;

class HugePageResource final : public std::pmr::memory_resource {
    // From half a huge page on, clearing the whole of one is quicker than faulting in the small ones.
    static bool is_large(size_t size) { return size >= huge_page / 2; }
    static size_t whole_pages(size_t size) { return (size + huge_page - 1) / huge_page * huge_page; }

    void* do_allocate(size_t size, size_t alignment) override {
        if (!is_large(size)) return std::pmr::new_delete_resource()->allocate(size, alignment);
        void* const start = std::pmr::new_delete_resource()->allocate(whole_pages(size), huge_page);
        prefer_huge_pages(start, whole_pages(size));
        return start;
    }
    void do_deallocate(void* start, size_t size, size_t alignment) override {
        if (!is_large(size)) return std::pmr::new_delete_resource()->deallocate(start, size, alignment);
        std::pmr::new_delete_resource()->deallocate(start, whole_pages(size), huge_page);
    }
    bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override { return this == &other; }
};

}  // namespace

// Never destroyed, since a table may outlive any static object.
std::pmr::memory_resource* huge_page_resource() {
    static auto* const resource = new HugePageResource;
    return resource;
}

void prefer_huge_pages(void* start, size_t size) {
    if (std::align(huge_page, huge_page, start, size) != nullptr)
        ::madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
}

}  // namespace cstrace
