#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/huge_pages.h"

namespace cstrace {

// A key of one word, which must not be 0.
struct WordKey {
    uint64_t value = 0;

    uint64_t hash() const { return value; }
    bool operator==(const WordKey&) const = default;
};

// A hash map for hot paths, several times as fast as std::unordered_map: one array, no erasing, and values move as it
// grows. `Key` has == and hash(), and a default-constructed one marks an empty slot. Keys that are
// used together can share cache lines: they have one hash(), and a small offset() that tells them apart.
template <typename Key, typename Value>
class FlatMap {
public:
    struct Slot {
        Key key{};
        Value value{};
    };

    // The key's slot, or an empty one.
    Slot& find(const Key& key) {
        size_t index = (key.hash() * 0x9e3779b97f4a7c15) >> 36;
        if constexpr (requires { key.offset(); }) index += key.offset();
        for (;; ++index) {
            Slot& slot = slots_[index & mask_];
            if (slot.key == key || slot.key == Key{}) [[likely]]
                return slot;
        }
    }

    Value& operator[](const Key& key) {
        if (Slot& slot = find(key); slot.key == key) return slot.value;
        // Small maps stay very sparse, because a second probe is a mispredicted branch.
        if (++used_ > slots_.size() / (slots_.size() < 16384 ? 8 : 2)) grow();
        Slot& slot = find(key);
        slot.key = key;
        return slot.value;
    }

    template <typename Visit>
    void for_each(Visit visit) const {
        for (const Slot& slot : slots_) {
            if (slot.key != Key{}) visit(slot.key, slot.value);
        }
    }

private:
    void grow() {
        mask_ = 2 * mask_ + 1;
        for (Slot& slot : std::exchange(slots_, LargeVector<Slot>(2 * slots_.size()))) {
            if (slot.key != Key{}) find(slot.key) = std::move(slot);
        }
    }

    size_t mask_ = 63;
    LargeVector<Slot> slots_ = LargeVector<Slot>(mask_ + 1);
    size_t used_ = 0;
};

}  // namespace cstrace
