// Packets written out byte by byte from the ETMv4 and ETE formats, and the paths that they mean.
#include "bare_trace.h"

namespace cstrace::decode {
namespace {

using Packets = std::vector<uint8_t>;

Packets operator+(Packets first, const Packets& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

const Packets sync_and_info{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x01, 0x00};
const Packets trace_on{0x04}, taken{0xf7}, not_taken{0xf6}, overflow{0x00, 0x05}, reserved{0x08};
const Packets system_call{0x06, 0x05}, interrupt{0x06, 0x1d}, interrupt_at_target{0x06, 0x5c};

// For addresses from 0x1000 to 0x11fc.
Packets at(uint32_t address) { return {0x95, static_cast<uint8_t>(address >> 2 & 0x7f)}; }
Packets with_context(uint32_t address) {
    return {0x85, static_cast<uint8_t>(address >> 2 & 0x7f), static_cast<uint8_t>(address >> 9), 0, 0, 0, 0, 0, 0,
            0x30};
}
const Packets from_start = sync_and_info + trace_on + with_context(0x1000);
const Packets to_0x8000{0x95, 0x80, 0x40};

// Returns how many bytes the block engine left to OpenCSD.
uint64_t expect_path(BareTrace& bare, const Packets& packets, const std::string& expected) {
    bare.set_bytes(packets);
    EXPECT_EQ(bare.path(Engine::opencsd), expected);
    EXPECT_EQ(bare.path(Engine::block), expected);
    EXPECT_NO_THROW(bare.decoder(Engine::block).verify());
    Outcome outcome;
    bare.decoder(Engine::block).count(&outcome);
    return outcome.account.opencsd;
}

uint64_t expect_path(const std::vector<uint32_t>& code, const Packets& packets, const std::string& expected) {
    BareTrace bare(code);
    return expect_path(bare, packets, expected);
}

const std::vector<uint32_t> loop{op::nop, op::b_ne(-1), op::bl(3), op::nop, op::svc, op::nop, op::ret};

TEST(Engines, FollowALoopACallAndAReturn) {
    const Packets eene_then_e{0xfb, 0xdb};
    EXPECT_EQ(0U, expect_path(loop, from_start + eene_then_e + at(0x100c) + system_call + at(0x1014),
                              "1000-1008E 1000-1008E 1000-1008N 1008-100cE 1014-101cE >100c 100c-1014 (system call)"));
}

TEST(Engines, AdmitAtomsThatComeBeforeTheyCanBePlaced) {
    expect_path(loop, sync_and_info + at(0x1000) + taken + from_start + taken, "[unsynchronised] 1000-1008E");
}

TEST(Engines, StopBeforeAnInterruptedInstruction) {
    EXPECT_EQ(0U, expect_path(loop, from_start + interrupt + at(0x1004) + trace_on + with_context(0x1004) + not_taken,
                              "1000-1004 (IRQ) 1004-1008N"));
}

TEST(Engines, KeepTheTargetOfABranchJustBeforeAnInterrupt) {
    EXPECT_EQ(0U, expect_path({op::br, op::nop}, from_start + taken + interrupt_at_target + at(0x1004),
                              "1000-1004E >1004 (IRQ)"));
}

TEST(Engines, TakeAFilterForNoGap) {
    EXPECT_EQ(0U, expect_path({op::ret}, from_start + taken + to_0x8000 + trace_on + with_context(0x1000) + taken,
                              "1000-1004E 1000-1004E"));
}

TEST(Engines, ReportMissingCodeAndResumeAtTheNextAddress) {
    const Packets back{0x91};
    EXPECT_EQ(0U, expect_path({op::blr}, from_start + taken + to_0x8000 + taken + not_taken + back + taken,
                              "1000-1004E >8000 [missing-code] 1000-1004E"));
}

TEST(Engines, CountMissingCodeOnceWhenAnExceptionEndsIt) {
    expect_path({op::blr}, from_start + taken + to_0x8000 + taken + interrupt + Packets{0x95, 0x10},
                "1000-1004E >8000 [missing-code] (IRQ)");
}

TEST(Engines, KnowBranchesNewerThanOpenCsd) {
    EXPECT_EQ(0U,
              expect_path({op::cbeq(2), op::nop, op::retaasppc, op::retaa},
                          from_start + Packets{0xdb} + at(0x100c) + taken, "1000-1004E 1008-100cE >100c 100c-1010E"));
}

TEST(Engines, GiveWaitsAnAtomOnlyWhereTheTraceUnitDoes) {
    BareTrace bare({op::isb, op::wfi, op::ret});
    expect_path(bare, from_start + taken + taken, "1000-1004 1004-100cE");
    bare.trace.sources[0].registers.idr2 |= 1U << 31;
    expect_path(bare, from_start + taken + taken + taken, "1000-1004 1004-1008 1008-100cE");
}

TEST(Engines, SplitASourceAddressAtEachBranch) {
    BareTrace bare({op::b_ne(3), op::tbz(2), op::b_ne(-2), op::ret});
    bare.make_ete();
    EXPECT_EQ(
        0U, expect_path(bare, from_start + Packets{0xb4, 0x02} + taken, "1000-1004N 1004-1008N 1008-100cE 1000-1004E"));
}

TEST(Engines, PassOnTimesAndCycles) {
    const Packets info_with_threshold_4{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x09, 0x01, 0x04};
    const Packets time_300{0x02, 0xac, 0x02}, low_bits_45{0x02, 0x2d}, two_over{0x12}, hundred_over{0x0e, 100};
    EXPECT_EQ(0U, expect_path(loop,
                              info_with_threshold_4 + with_context(0x1000) + taken + two_over + time_300 + taken +
                                  hundred_over + low_bits_45,
                              "1000-1008E +6 @300 1000-1008E +104 @301"));
}

TEST(Engines, KnowWhatRanBeforeEachCycleCountAcrossPieces) {
    Packets period = sync_and_info + with_context(0x1000);
    for (int i = 0; i < 2000; ++i) period = std::move(period) + Packets{0xf7, 0x11};
    Packets packets;
    while (packets.size() < 300'000) packets = std::move(packets) + period;
    BareTrace bare(loop);
    bare.set_bytes(packets);
    EXPECT_EQ(bare.path(Engine::block).find('?'), std::string::npos);
    expect_path({op::b(100)}, from_start + Packets{0xdb, 0x11}, "1000-1004E [missing-code] +1?");
}

TEST(Engines, CountAnOverflowOnce) {
    EXPECT_EQ(0U, expect_path(loop, from_start + taken + overflow + from_start + not_taken + overflow,
                              "1000-1008E [overflow] 1000-1008N [overflow]"));
}

TEST(Engines, ReportADiscardPacket) {
    const Packets discard{0x00, 0x03};
    expect_path(loop, from_start + taken + discard, "1000-1008E [unsynchronised]");
}

TEST(Engines, RecoverFromABadPacketAtTheNextSync) {
    const Packets resumed = from_start + taken + taken + not_taken;
    const uint64_t left = expect_path(loop, from_start + taken + reserved + taken + resumed,
                                      "1000-1008E [bad-packet] 1000-1008E 1000-1008E 1000-1008N");
    EXPECT_EQ(left, 2 + from_start.size() + 1);
}

TEST(Engines, TakeSpeculationFromAUnitWithNoneForDamage) {
    const Packets cancel_two{0x38};
    expect_path(loop, from_start + taken + cancel_two + taken + from_start + taken + not_taken,
                "1000-1008E [bad-packet] 1000-1008E 1000-1008N");
}

TEST(Engines, TakeASpeculationDepthFromAUnitWithNoneForDamage) {
    const Packets info_with_depth_1{0x01, 0x05, 0x00, 0x01};
    expect_path(loop, from_start + taken + info_with_depth_1 + system_call + at(0x1004) + from_start + taken,
                "1000-1008E [bad-packet] 1000-1008E");
}

TEST(Engines, RunNothingAtTheTopOfMemoryButShowACrashThere) {
    const Packets to_the_top = Packets{0x9d} + Packets(8, 0xff), fault{0x06, 0x17}, same_address{0x90};
    expect_path({op::br}, from_start + taken + to_the_top + taken, "1000-1004E [bad-packet]");
    expect_path({op::br}, from_start + taken + to_the_top + fault + same_address,
                "1000-1004E >fffffffffffffffc (instruction fault)");
    BareTrace ete({op::br});
    ete.make_ete();
    expect_path(ete, from_start + Packets{0xb8} + Packets(8, 0xff), "[bad-packet]");
}

TEST(Engines, AgreeOnAnIdThatTheUnitCannotTrace) {
    BareTrace bare(loop);
    bare.trace.sources[0].registers.idr2 = 0x8;
    const Packets context_with_id{0x81, 0xb0};
    expect_path(bare, from_start + taken + context_with_id, "1000-1008E [bad-packet]");
}

TEST(Engines, HandOverAfterSyncsThatRestateNothing) {
    const Packets bare_sync(sync_and_info.begin(), sync_and_info.begin() + 12);
    expect_path(loop, from_start + bare_sync + bare_sync + taken + at(0x1014) + taken,
                "1000-1008E [wrong-code] 1014-101cE");
}

TEST(Engines, DoNotHandBackWhereThePathMovedBeforeItsContextWasRestated) {
    const Packets address{0x9d, 0x00, 0x08, 0, 0, 0, 0, 0, 0}, context{0x81, 0x30}, taken_at_0x1004{0xb4, 0x01};
    const Packets wrong = from_start + taken + at(0x100c) + system_call + at(0x1014);
    const std::string start = "1000-1008E [wrong-code] 100c-1014 (system call) ";
    expect_path(loop, wrong + sync_and_info + address + not_taken + context + taken + taken + at(0x100c),
                start + "1000-1008N 1008-100cE 1014-101cE");
    BareTrace ete({op::nop, op::b_ne(2), op::nop, op::nop, op::svc, op::b(-5)});
    ete.make_ete();
    const Packets wrong_in_ete = from_start + not_taken + at(0x1014) + taken;
    expect_path(ete, wrong_in_ete + sync_and_info + address + taken_at_0x1004 + context + taken + taken,
                "1000-1008N [wrong-code] 1014-1018E 1000-1008E 100c-1018E 1000-1008E");
}

TEST(Engines, ReportABadOrCutLastPacketButNotPadding) {
    expect_path(loop, from_start + taken + reserved, "1000-1008E [bad-packet]");
    expect_path(loop, from_start + taken + Packets{0x9a, 0x01}, "1000-1008E [bad-packet]");
    expect_path(loop, from_start + taken + Packets(5), "1000-1008E");
    expect_path(loop, from_start + taken + Packets(30), "1000-1008E");
}

TEST(Engines, ReportBytesBeforeTheFirstSync) {
    expect_path(loop, taken + from_start + taken, "[unsynchronised] 1000-1008E");
}

TEST(WrongCode, ShowsInAnUnconditionalBranchNotTaken) {
    expect_path({op::b(2), op::nop, op::ret}, from_start + not_taken, "1000-1004N [wrong-code]");
}

TEST(WrongCode, ShowsInABranchBeforeAnExceptionsAddress) {
    expect_path(loop, from_start + interrupt + at(0x100c), "[wrong-code] (IRQ)");
}

TEST(WrongCode, ShowsInAnAddressThatNothingExplains) {
    expect_path(loop, from_start + taken + at(0x1014) + taken, "1000-1008E [wrong-code] 1014-101cE");
}

TEST(WrongCode, ShowsInAtomsWhereAnAddressIsDue) {
    expect_path({op::ret}, from_start + Packets{0xdb}, "1000-1004E [wrong-code]");
    expect_path({op::ret}, from_start + taken + taken, "1000-1004E [wrong-code]");
    expect_path({op::ret}, from_start + reserved + from_start + taken + taken, "[bad-packet] 1000-1004E [wrong-code]");
}

TEST(WrongCode, ShowsInASystemCallFromAnotherInstruction) {
    expect_path(loop, from_start + system_call + at(0x1004), "1000-1004 [wrong-code] (system call)");
}

TEST(WrongCode, IsNotSeenInBranchBroadcast) {
    EXPECT_EQ(0U, expect_path(loop, from_start + taken + at(0x1000) + taken + at(0x1000) + not_taken,
                              "1000-1008E 1000-1008E 1000-1008N"));
}

TEST(Counts, SurviveMoreRepeatsThanAStepCanHold) {
    constexpr size_t packets = 200'000;
    BareTrace bare(loop);
    bare.set_bytes(from_start + Packets(packets, 0xd4));  // 24 taken atoms each
    const Profile profile = bare.decoder(Engine::block).count();
    EXPECT_EQ(profile.binaries.at(0).branches, (std::vector<BranchCount>{{0x1004, 24 * packets, 0}}));
    EXPECT_EQ(profile.instructions, 48 * packets);
}

}  // namespace
}  // namespace cstrace::decode
