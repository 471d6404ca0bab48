// Memory for tables that are large when the traced program is. In huge pages they cost a page fault and a TLB entry
// for every 2 MiB, not for every 4 KiB. Small tables are allocated as usual.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <vector>

namespace cstrace {

std::pmr::memory_resource* huge_page_resource();

// Unlike std::pmr's allocator, it stays with a container that is copied.
template <typename Item>
struct HugePageAllocator {
    using value_type = Item;

    HugePageAllocator() = default;
    template <typename Other>
    explicit HugePageAllocator(const HugePageAllocator<Other>& /*other*/) {}

    Item* allocate(size_t count) { return std::pmr::polymorphic_allocator<Item>(huge_page_resource()).allocate(count); }
    void deallocate(Item* items, size_t count) {
        std::pmr::polymorphic_allocator<Item>(huge_page_resource()).deallocate(items, count);
    }
    bool operator==(const HugePageAllocator&) const = default;
};

template <typename Item>
using LargeVector = std::vector<Item, HugePageAllocator<Item>>;

// For memory that is allocated already, and not touched yet. It is only advice, which the kernel may ignore.
void prefer_huge_pages(void* start, size_t size);

// For a vector whose type is given.
template <typename Item>
void reserve_large(std::vector<Item>& items, size_t count) {
    items.reserve(count);
    prefer_huge_pages(items.data(), count * sizeof(Item));
}

}  // namespace cstrace
