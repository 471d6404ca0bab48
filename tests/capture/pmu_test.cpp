#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "capture/pmu/checks.h"

namespace cstrace::capture {
namespace {

using testing::HasSubstr;

PmuEvidence healthy_pmu() {
    return {.pmus = {"armv7_cortex_a9"},
            .board = "acme,board",
            .has_pmu_node = true,
            .trials = {{0, CounterTrial::works}, {1, CounterTrial::works}},
            .counters = 7,
            .interrupts = " 16:  9000  8000  GIC-0  29 Level  twd\n 24:  100000  0  GPC  94 Level  arm-pmu\n",
            .most_samples_a_second = 100'000};
}

std::string pmu_problem_text(const PmuEvidence& evidence) {
    const std::optional<Check> problem = pmu_problem(evidence);
    return problem ? problem->message() : "none";
}

TEST(PmuChecks, AHealthyPmuHasNoProblem) {
    for (const Check& check : diagnose_pmu(healthy_pmu())) EXPECT_EQ(check.verdict, Verdict::ok) << check.name;
}

TEST(PmuChecks, TellsApartTheReasonsForNoPmu) {
    EXPECT_THAT(pmu_problem_text({.is_virtual = true, .board = "linux,dummy-virt"}), HasSubstr("virtual machine"));
    EXPECT_THAT(pmu_problem_text({.board = "acme,board"}), HasSubstr("the device tree has no PMU node"));
    EXPECT_THAT(pmu_problem_text({.board = "acme,board", .has_pmu_node = true}), HasSubstr("no driver has taken"));
}

TEST(PmuChecks, NamesTheCpusOfEachFailure) {
    const auto second_cpu = [](CounterTrial trial) {
        PmuEvidence evidence = healthy_pmu();
        evidence.trials[1] = trial;
        return pmu_problem_text(evidence);
    };
    EXPECT_THAT(second_cpu(CounterTrial::refused), HasSubstr("no PMU serves CPU 1"));
    EXPECT_THAT(second_cpu(CounterTrial::held), HasSubstr("another user holds every counter of CPU 1"));
    EXPECT_THAT(second_cpu(CounterTrial::stuck), HasSubstr("the counters of CPU 1 stay at 0"));
    EXPECT_THAT(second_cpu(CounterTrial::silent), HasSubstr("CPU 1 count but never interrupt\nRecord with -C 0."));
    EXPECT_EQ(second_cpu(CounterTrial::forbidden), "none");
}

TEST(PmuChecks, KnowsThatOmap4NeedsItsCti) {
    PmuEvidence evidence = healthy_pmu();
    evidence.board = std::string("ti,omap4-panda") + '\0' + "ti,omap4430";
    evidence.trials = {{0, CounterTrial::silent}, {1, CounterTrial::silent}};
    EXPECT_THAT(pmu_problem_text(evidence), testing::AllOf(HasSubstr("never interrupt"), HasSubstr("through a CTI")));
}

TEST(PmuChecks, FindsTheDisabledInterruptOfAnImx6) {
    PmuEvidence evidence = healthy_pmu();
    evidence.board = std::string("wand,imx6q-wandboard") + '\0' + "fsl,imx6q";
    evidence.kernel_log = "<3>[   61.5] irq 16: nobody cared (try booting with the \"irqpoll\" option)\n";
    EXPECT_EQ(pmu_problem_text(evidence), "none");
    evidence.kernel_log += "<3>[   62.5] irq 24: nobody cared (try booting with the \"irqpoll\" option)\n";
    EXPECT_THAT(pmu_problem_text(evidence), testing::AllOf(HasSubstr("IRQ 24, as unclaimed"), HasSubstr("maxcpus=1")));
}

TEST(PmuChecks, BlamesMultiplexingOnTheRightParty) {
    EXPECT_THAT(explain_multiplexing(7, healthy_pmu()), HasSubstr("7 counters (6 for any event"));
    EXPECT_THAT(explain_multiplexing(2, healthy_pmu()), HasSubstr("another user's"));
}

TEST(PmuChecks, WarnsOfALoweredSamplingRate) {
    PmuEvidence evidence = healthy_pmu();
    evidence.most_samples_a_second = 250;
    EXPECT_EQ(diagnose_pmu(evidence).back().verdict, Verdict::warning);
    EXPECT_THAT(diagnose_pmu(evidence).back().finding, HasSubstr("under 400 ms is too short"));
}

TEST(PmuChecks, SuggestsAPeriodForAShortWorkload) {
    const PmuEvent cycles{"cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES};
    EXPECT_THAT(explain_few_samples(cycles, 4'000'000, 8).value_or(""), HasSubstr("-e cycles:20000"));
    EXPECT_EQ(explain_few_samples(cycles, 4'000'000, 200), std::nullopt);
}

class PmuSysfs : public testing::Test {
protected:
    void TearDown() override { std::filesystem::remove_all(root); }
    void put(const std::string& name, const std::string& text) const {
        std::filesystem::create_directories((root / name).parent_path());
        std::ofstream(root / name) << text << '\n';
    }

    std::filesystem::path root = testing::TempDir() + fmt::format("/cstrace-pmu-{}", ::getpid());
};

TEST_F(PmuSysfs, JoinsTheEventsOfTwoClusters) {
    for (const auto& [pmu, cpus] : {std::pair("armv8_cortex_a53", "0-3"), {"armv8_cortex_a72", "4-5"}}) {
        const std::string folder = fmt::format("bus/event_source/devices/{}/", pmu);
        put(folder + "cpus", cpus);
        put(folder + "format/event", "config:0-15");
        put(folder + "events/l2d_cache_refill", "event=0x0017");
    }
    put("bus/event_source/devices/armv8_cortex_a72/events/inst_spec", "event=0x001b");
    put("bus/event_source/devices/arm_dsu_0/format/event", "config:0-31");
    put("bus/event_source/devices/arm_dsu_0/events/l3d_cache", "event=0x2b");
    const std::vector<PmuEvent> known = known_events(root);

    const PmuEvent refill = parse_event("L2D_CACHE_REFILL:500", known);
    EXPECT_EQ(std::tuple(refill.config, refill.period, refill.cpus.size()), std::tuple(0x17U, 500U, 6U));
    EXPECT_EQ(parse_event("inst_spec", known).cpus, (topology::CpuSet{4, 5}));
    EXPECT_THROW(parse_event("l3d_cache", known), Error);
    for (const char* raw : {"r17", "0x17", "23"}) EXPECT_EQ(parse_event(raw, known).config, 0x17U);
}

TEST_F(PmuSysfs, SpreadsAValueOverTheBitsOfItsFormat) {
    put("bus/event_source/devices/cpu/format/event", "config:0-7,32-35");
    put("bus/event_source/devices/cpu/format/edge", "config:18");
    put("bus/event_source/devices/cpu/events/wide", "event=0x1c2,edge");
    EXPECT_EQ(parse_event("wide", known_events(root)).config, 0x1'0004'00c2U);
}

TEST_F(PmuSysfs, OnlyACoresNodeCountsAsAPmuNode) {
    put("firmware/devicetree/base/compatible", "acme,board");
    put("firmware/devicetree/base/cci/pmu/compatible", "arm,cci-400-pmu,r0");
    EXPECT_FALSE(examine_pmu({.sysfs = root}).has_pmu_node);
    put("firmware/devicetree/base/pmu/compatible", "arm,cortex-a9-pmu");
    EXPECT_TRUE(examine_pmu({.sysfs = root}).has_pmu_node);
}

}  // namespace
}  // namespace cstrace::capture
