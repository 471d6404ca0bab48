#include "decode/memory/region_history.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <array>

#include "decode/memory/code_library.h"

namespace cstrace::decode {
namespace {

// The model keeps a copy of the whole of a small memory for each version.
RC_GTEST_PROP(RegionHistory, HasEveryVersionThatCopiesWouldHave, ()) {
    constexpr uint64_t memory_size = 24;
    const std::array codes{LoadedCode({}), LoadedCode({}), LoadedCode({})};
    const Gap unmapped{GapCause::missing_code};
    RegionHistory::Builder builder(unmapped);
    std::vector<std::array<const LoadedCode*, memory_size>> copies(1);
    for (int changes = *rc::gen::inRange(0, 40); changes > 0; --changes) {
        const uint64_t start = *rc::gen::resize(100, rc::gen::inRange<uint64_t>(0, memory_size));
        const uint64_t end = *rc::gen::resize(100, rc::gen::inRange<uint64_t>(start, memory_size)) + 1;
        const LoadedCode* code = &codes.at(*rc::gen::resize(100, rc::gen::inRange(0, 3)));
        if (*rc::gen::arbitrary<bool>()) {
            builder.begin_version({});
            copies.push_back(copies.back());
        }
        builder.insert({start, end, code});
        std::fill(copies.back().begin() + start, copies.back().begin() + end, code);
    }

    const RegionHistory history = builder.finish();
    RC_ASSERT(history.version_count() == copies.size());
    for (uint32_t version = 0; version < copies.size(); ++version) {
        const auto& copy = copies[version];
        RC_ASSERT((history.fingerprint(version) == history.fingerprint(0)) == (copy == copies.front()));
        for (uint64_t address = 0; address < memory_size; ++address) {
            const Region* region = history.find(address, version);
            RC_ASSERT((region != nullptr ? region->code : nullptr) == copy.at(address));
            // A region reaches as far as its code does.
            if (region != nullptr && region->end != memory_size) RC_ASSERT(copy.at(region->end) != region->code);
        }
    }
}

TEST(RegionHistory, DoesNotCopyWhatAVersionLeavesAlone) {
    const std::array codes{LoadedCode({}), LoadedCode({})};
    const Gap unmapped{GapCause::missing_code};
    RegionHistory::Builder builder(unmapped);
    for (uint64_t page = 1; page <= 1000; ++page) builder.insert({page << 13, (page << 13) + 4096, codes.data()});
    for (size_t version = 1; version <= 1000; ++version) {
        builder.begin_version({});
        builder.insert({0, 4096, &codes.at(version % 2)});
    }
    EXPECT_LT(builder.finish().region_count(), 2010);
}

}  // namespace
}  // namespace cstrace::decode
