// Traces too long for a script in tests/scripts.
#include "bare_trace.h"

namespace cstrace::decode {
namespace {

const std::vector<uint32_t> loop{op::nop, op::b_ne(-1)};

void start_at_base(etm::Encoder<>& encoder, std::optional<uint32_t> cycle_threshold = {}) {
    encoder.async();
    encoder.trace_info(cycle_threshold);
    encoder.address_with_context(BareTrace::base, {});
}

TEST(Engines, KnowWhatRanBeforeEachCycleCountAcrossPieces) {
    etm::Encoder encoder;
    while (encoder.bytes().size() < 300'000) {
        start_at_base(encoder, 4);
        for (int i = 0; i < 2000; ++i) {
            encoder.atom(true);
            encoder.cycle_count(5);
        }
    }
    BareTrace bare(loop);
    bare.set_bytes(encoder.bytes());
    const std::string path = bare.path(Engine::block);
    EXPECT_TRUE(path.starts_with("1000-1008E +5 1000-1008E +5"));
    EXPECT_EQ(path.find('?'), std::string::npos);
}

TEST(Engines, CreditNoCyclesToTheCodeBeforeAGap) {
    etm::Encoder encoder;
    start_at_base(encoder, 4);
    encoder.atom(true);
    encoder.atom(true);
    encoder.cycle_count(5);
    BareTrace bare({op::b(100)});
    bare.set_bytes(encoder.bytes());
    for (const Engine engine : {Engine::opencsd, Engine::block}) {
        EXPECT_EQ(bare.path(engine), "1000-1004E [missing-code] +5?");
    }
}

TEST(Counts, SurviveMoreRepeatsThanAStepCanHold) {
    constexpr size_t packets = 200'000;
    etm::Encoder encoder;
    start_at_base(encoder);
    std::vector<uint8_t> bytes(encoder.bytes().begin(), encoder.bytes().end());
    bytes.insert(bytes.end(), packets, etm::header::atom_6_e + 20);  // 24 taken atoms each
    BareTrace bare(loop);
    bare.set_bytes(bytes);
    const Profile profile = bare.decoder(Engine::block).count();
    EXPECT_EQ(profile.binaries.at(0).branches, (std::vector<BranchCount>{{0x1004, 24 * packets, 0}}));
    EXPECT_EQ(profile.instructions, 48 * packets);
}

}  // namespace
}  // namespace cstrace::decode
