#include "analysis/review/test_partition.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <set>

#include "analysis/review/test_tracker.h"
#include "base/error.h"
#include "base/text.h"
#include "decode/count/test_totals.h"

namespace cstrace::analysis {
namespace {

void make_one_test(const std::string& name, decode::Profile& profile) {
    for (decode::BinaryProfile& binary : profile.binaries) {
        decode::TestReach test{name};
        for (const decode::RangeCount& range : binary.ranges) {
            if (range.count != 0) test.spans.emplace_back(range.start, range.end);
        }
        for (const decode::BranchCount& branch : binary.branches) {
            if (branch.taken != 0) test.taken.push_back(branch.address);
            if (branch.not_taken != 0) test.not_taken.push_back(branch.address);
        }
        decode::total_up(test);
        binary.tests = {std::move(test)};
    }
}

// Null for a binary with no code in the profile.
decode::BinaryProfile* find_build(decode::Profile& profile, const std::string& path, const std::string& build_id) {
    const auto found = std::ranges::find_if(profile.binaries, [&](const decode::BinaryProfile& binary) {
        return binary.build_id == build_id && (!build_id.empty() || binary.path == path);
    });
    return found != profile.binaries.end() ? &*found : nullptr;
}

// Tells apart the names that occur more than once, in their order: "run#1", "run#2".
void number_repeats(const std::vector<std::string*>& names) {
    std::map<std::string, size_t> totals, seen;
    for (const std::string* name : names) ++totals[*name];
    for (std::string* name : names) {
        if (totals[*name] > 1) *name += fmt::format("#{}", ++seen[*name]);
    }
}

// The name of the test that each share belongs to, or an empty one.
class ShareNames {
public:
    explicit ShareNames(const std::deque<PathShare>& shares) : shares_(shares), names_(shares.size()) {
        std::vector<std::string*> calls;
        for (size_t i = 0; i < shares.size(); ++i) {
            if (shares[i].function == nullptr) continue;
            names_[i] = shares[i].function->name;
            if (shares[i].function->kind == TestFunction::Kind::matched) calls.push_back(&names_[i]);
        }
        number_repeats(calls);
        for (size_t i = 0; i < shares.size(); ++i) {
            if (names_[i].empty()) names_[i] = name_of_creator(i);
        }
    }

    // Makes a test of each process that has no part in one yet. The only process of a trace takes `input`'s name.
    void name_processes(const std::string& input, const std::string& prefix) {
        std::map<int32_t, const decode::Thread*> main_threads;  // by pid, which the kernel can use again
        std::map<uint32_t, std::vector<size_t>> processes;      // shares, by the ID of the main thread
        for (size_t i = 0; i < shares_.size(); ++i) {
            const decode::Thread* thread = shares_[i].thread;
            const decode::Thread*& main = main_threads[thread->pid];
            if (main == nullptr || thread->tid == thread->pid) main = thread;
            processes[main->id].push_back(i);
        }
        const bool is_alone = processes.size() == 1;
        std::erase_if(processes, [this](const auto& process) {
            return std::ranges::any_of(process.second, [this](size_t i) { return !names_[i].empty(); });
        });
        std::vector<std::string*> firsts;
        for (const auto& [id, members] : processes) {
            const decode::Thread& thread = *shares_[members.front()].thread;
            names_[members.front()] = is_alone ? input : prefix + (thread.comm.empty() ? "process" : thread.comm);
            firsts.push_back(&names_[members.front()]);
        }
        number_repeats(firsts);
        for (const auto& [id, members] : processes) {
            for (const size_t i : members) names_[i] = names_[members.front()];
        }
    }

    const std::string& operator[](size_t share) const { return names_[share]; }

private:
    // Parents are older than their children, so the chain ends.
    std::string name_of_creator(size_t share) const {
        while (names_[share].empty() && shares_[share].started_from) share = *shares_[share].started_from;
        return names_[share];
    }

    const std::deque<PathShare>& shares_;
    std::vector<std::string> names_;
};

// Turns runs into TestReach. The blocks are put in order once, so that each test has only numbers to sort.
class ReachBuilder {
public:
    ReachBuilder(const std::vector<RunBlock>& blocks, decode::Profile& profile, const BinaryChoice& chosen)
        : ranks_(blocks.size(), left_out) {
        std::map<const decode::Binary*, decode::BinaryProfile*> builds;
        for (uint32_t id = 0; id < blocks.size(); ++id) {
            const decode::Binary* binary = blocks[id].binary;
            if (binary == nullptr) continue;
            const auto [build, is_new] = builds.try_emplace(binary, nullptr);
            if (is_new) build->second = find_build(profile, binary->path, binary->build_id);
            if (is_new && build->second != nullptr && !chosen.selects(build->second->path)) build->second = nullptr;
            if (build->second != nullptr) sorted_.push_back({build->second, &blocks[id], id});
        }
        std::ranges::sort(
            sorted_, {}, [](const Ranked& each) { return std::tuple(each.build, each.block->start, each.block->end); });
        for (uint32_t rank = 0; rank < sorted_.size(); ++rank) ranks_[sorted_[rank].id] = rank;
    }

    void add(const std::string& name, const std::vector<RunKey>& runs) const {
        std::vector<uint32_t> ranked;
        for (const RunKey key : runs) {
            if (ranks_[key / 2] != left_out) ranked.push_back(2 * ranks_[key / 2] + key % 2);
        }
        std::ranges::sort(ranked);
        for (auto key = ranked.begin(); key != ranked.end();) {
            decode::BinaryProfile* build = sorted_[*key / 2].build;
            decode::TestReach test{name};
            for (; key != ranked.end() && sorted_[*key / 2].build == build; ++key) {
                const RunBlock& block = *sorted_[*key / 2].block;
                test.spans.emplace_back(block.start, block.end);
                if (block.branch != 0) (*key % 2 == 1 ? test.taken : test.not_taken).push_back(block.branch);
            }
            decode::total_up(test);
            build->tests.push_back(test);  // a copy has no spare capacity
        }
    }

private:
    static constexpr uint32_t left_out = UINT32_MAX;

    struct Ranked {
        decode::BinaryProfile* build;
        const RunBlock* block;
        uint32_t id;
    };

    std::vector<Ranked> sorted_;
    std::vector<uint32_t> ranks_;  // by block ID: the index in `sorted_`
};

}  // namespace

TestPartition::TestPartition(const TestOptions& options, const std::vector<std::string>& paths)
    : wanted_(options.wanted()), patterns_(options.patterns), input_count_(input_paths(paths).size()) {}

void TestPartition::divide_trace(TraceInput& input, decode::Profile& profile) {
    if (!wanted_) return;
    std::map<const decode::BinaryProfile*, std::map<uint64_t, TestFunction>> functions;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        if (auto found = find_test_functions(binary, patterns_); !found.empty()) functions[&binary] = std::move(found);
    }
    found_ |= !functions.empty();
    const std::string name = name_of_input(input.trace());
    std::set<int32_t> pids;
    for (const decode::ThreadCount& thread : profile.threads) pids.insert(thread.pid);
    if (functions.empty() && !patterns_.empty()) return;
    if (functions.empty() && pids.size() == 1) return make_one_test(name, profile);

    const auto find_function = [&](const Function& function) -> const TestFunction* {
        const auto binary = functions.find(find_build(profile, function.binary, function.build_id));
        if (binary == functions.end()) return nullptr;
        const auto found = binary->second.find(function.address);
        return found != binary->second.end() ? &found->second : nullptr;
    };
    const PathShares path = share_path_among_tests(input.trace(), input.path(), find_function);
    ShareNames names(path.shares);
    if (patterns_.empty()) names.name_processes(name, input_count_ > 1 ? name + ": " : "");

    std::map<std::string_view, std::vector<size_t>> tests;
    for (size_t share = 0; share < path.shares.size(); ++share) {
        if (!names[share].empty()) tests[names[share]].push_back(share);
    }
    const ReachBuilder builder(path.blocks, profile, input.options().binaries);
    for (const auto& [test, shares] : tests) {
        std::vector<RunKey> runs;
        for (const size_t share : shares)
            runs.insert(runs.end(), path.shares[share].runs.begin(), path.shares[share].runs.end());
        builder.add(std::string(test), runs);
    }
}

void TestPartition::divide_stored(const std::string& path, decode::Profile& profile) {
    if (!wanted_) return;
    if (std::ranges::any_of(profile.binaries, [](const auto& binary) { return !binary.tests.empty(); })) {
        found_ = true;
    } else if (patterns_.empty()) {
        make_one_test(path, profile);
    } else {
        fail(
            "{} is a stored profile with no tests in it; make it with `cstrace profile --test-functions PATTERN`, or "
            "give the trace",
            path);
    }
}

void TestPartition::check_found() const {
    if (patterns_.empty() || found_) return;
    fail(
        "no function that ran matches --test-functions {}. A pattern has the shell's wildcards, as in 'test_*'; a test "
        "that the compiler inlined is no call, so build tests with -fno-inline",
        join(patterns_, " or "));
}

// The user did not name a lone perf.data, nor the PROGRAM.<16 hex digits>.data that `record -o FOLDER/` writes, so for
// those the recorded command makes the better name.
std::string TestPartition::name_of_input(const tracefile::Trace& trace) const {
    const std::filesystem::path path(trace.path);
    const std::string tag = path.stem().extension();
    const bool is_from_runner = tag.size() == 17 && tag.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
    const bool is_lone_default = input_count_ == 1 && path.filename() == default_trace;
    const std::vector<std::string>& words = trace.origin.command_line;
    const auto dashes = std::ranges::find(words, "--");
    if ((!is_from_runner && !is_lone_default) || words.end() - dashes < 2) return trace.path;
    return join({dashes + 1, words.end()}, " ");
}

decode::Profile load_profile_with_tests(const std::vector<std::string>& paths, const InputOptions& options,
                                        const TestOptions& tests) {
    TestPartition partition(tests, paths);
    decode::Profile profile = load_profile(paths, options, std::bind_front(&TestPartition::divide_trace, &partition),
                                           std::bind_front(&TestPartition::divide_stored, &partition));
    partition.check_found();
    return profile;
}

}  // namespace cstrace::analysis
