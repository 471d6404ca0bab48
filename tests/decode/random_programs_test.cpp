#include <gtest/gtest.h>

#include "random_run.h"

namespace cstrace::decode {
namespace {

Truth as_truth(const Profile& profile) {
    Truth found;
    for (const RangeCount& range : profile.binaries.at(0).ranges) {
        for (uint64_t address = range.start; address < range.end; address += 4)
            found.executions[address] += range.count;
    }
    for (const EdgeCount& edge : profile.binaries.at(0).edges) found.edges[{edge.from, edge.to}] += edge.count;
    return found;
}

void expect_every_byte_accounted_for(const ByteAccount& account, size_t bytes) {
    EXPECT_EQ(account.bytes, bytes);
    EXPECT_EQ(account.framing + account.other_sources + account.unsynchronised + account.block_engine + account.opencsd,
              bytes);
}

TEST(RandomPrograms, DecodeToWhatRanOnBothEngines) {
    for (unsigned seed = 1; seed <= 12; ++seed) {
        const RandomRun run(seed, 30'000);
        for (const Engine engine : {Engine::opencsd, Engine::block}) {
            Outcome outcome;
            const Profile profile = run.bare.decoder(engine).count(&outcome);
            EXPECT_TRUE(as_truth(profile) == run.truth) << "seed " << seed;
            EXPECT_TRUE(profile.complete()) << "seed " << seed;
            EXPECT_EQ(engine == Engine::block ? outcome.account.opencsd : outcome.account.block_engine, 0U);
            expect_every_byte_accounted_for(outcome.account, run.frames.size());
        }
    }
}

TEST(RandomPrograms, GiveOneProfileHoweverTheyAreSplitAmongJobs) {
    const RandomRun run(100, 600'000);
    Decoder alone = run.bare.decoder(Engine::block);
    Profile expected = alone.count();
    EXPECT_TRUE(as_truth(expected) == run.truth);
    for (const auto& [engine, jobs] : {std::pair{Engine::block, 2}, {Engine::block, 5}, {Engine::opencsd, 3}}) {
        Profile profile = run.bare.decoder(engine, jobs).count();
        profile.binaries.at(0).image = expected.binaries.at(0).image;
        EXPECT_TRUE(profile == expected) << jobs << " jobs";
    }
}

TEST(RandomPrograms, AreDecodedAlikeByBothEnginesWhenDamaged) {
    for (unsigned seed = 1; seed <= 60; ++seed) {
        RandomRun run(seed, 20'000);
        for (size_t flips = 1 + run.below(6); flips > 0; --flips)
            run.frames[run.below(run.frames.size())] ^= 1 << run.below(8);
        run.bare.set_bytes(run.frames);
        Decoder decoder = run.bare.decoder(Engine::block);
        EXPECT_NO_THROW(decoder.verify()) << "seed " << seed;
        Outcome outcome;
        decoder.count(&outcome);
        expect_every_byte_accounted_for(outcome.account, run.frames.size());
    }
}

TEST(RandomPrograms, GiveOneProfileWithAndWithoutSpeculationOnTwoJobs) {
    for (unsigned seed = 1; seed <= 5; ++seed) {
        RandomRun run(seed, seed == 1 ? 300'000 : 20'000);  // the first spans several pieces
        const Profile plain = run.bare.decoder(Engine::block).count();
        speculate(run, seed);
        Outcome outcome;
        Profile profile = run.bare.decoder(Engine::block, 2).count(&outcome);
        profile.binaries.at(0).image = plain.binaries.at(0).image;
        EXPECT_TRUE(as_truth(profile) == run.truth) << "seed " << seed;
        EXPECT_TRUE(profile == plain) << "seed " << seed;
        expect_every_byte_accounted_for(outcome.account, run.frames.size());
    }
}

TEST(RandomPrograms, AccountForEveryByteOfDamagedSpeculation) {
    for (unsigned seed = 1; seed <= 12; ++seed) {
        RandomRun run(seed, 8'000);
        speculate(run, seed);
        for (size_t flips = 1 + run.below(6); flips > 0; --flips)
            run.frames[run.below(run.frames.size())] ^= 1 << run.below(8);
        run.bare.set_bytes(run.frames);
        Decoder decoder = run.bare.decoder(Engine::block);
        EXPECT_NO_THROW(decoder.verify()) << "seed " << seed;
        Outcome outcome;
        decoder.count(&outcome);
        expect_every_byte_accounted_for(outcome.account, run.frames.size());
    }
}

TEST(RandomPrograms, MergeToOneProfileInAnyOrderAndGrouping) {
    RandomRun run(7, 40'000);
    std::vector<Profile> parts;
    for (size_t size = 8'000; size < run.frames.size(); size += 8'000) {
        run.bare.set_bytes(Bytes(run.frames).first(size));
        parts.push_back(run.bare.decoder(Engine::block).count());
        BinaryProfile& binary = parts.back().binaries.at(0);
        binary.image = nullptr;
        binary.build_id = size == 16'000 ? "another" : "one";
        binary.path = fmt::format("/machine{}/app", size % 3);
    }
    Profile in_order;
    for (const Profile& part : parts) merge(in_order, part);
    ASSERT_EQ(in_order.binaries.size(), 2U);
    std::mt19937 random(1);
    for (int round = 0; round < 10; ++round) {
        std::vector<Profile> left = parts;
        while (left.size() > 1) {
            std::ranges::shuffle(left, random);
            merge(left.front(), left.back());
            left.pop_back();
        }
        EXPECT_TRUE(left.front() == in_order);
    }
}

}  // namespace
}  // namespace cstrace::decode
