#include "analysis/diff/path_comparison.h"

#include <algorithm>
#include <bit>

#include "analysis/names.h"

namespace cstrace::analysis {
namespace {

constexpr uint64_t steps_per_hash = 8192;

class PathDigest final : public StepSink {
public:
    explicit PathDigest(std::string thread_name) : name(std::move(thread_name)) {}

    void on_step(const Step& step) override {
        constexpr uint64_t odd = 0x9e3779b97f4a7c15;
        if (steps++ % steps_per_hash == 0) hashes.push_back(0);
        uint64_t& hash = hashes.back();
        hash = std::rotl((hash ^ step.first_key) * odd, 29) + static_cast<uint64_t>(step.end);
        hash = std::rotl((hash ^ step.last_key) * odd, 29);
    }
    void on_gap(const decode::Gap& gap) override {
        if (gap.cause != decode::GapCause::missing_code && !first_loss) first_loss = {steps, gap};
    }

    std::string name;
    uint64_t steps = 0;
    std::vector<uint64_t> hashes;
    std::optional<std::pair<uint64_t, decode::Gap>> first_loss;  // with the index of its step
};

// Keeps the steps under one hash, and the step before them.
class PathExcerpt final : public StepSink {
public:
    PathExcerpt() = default;
    explicit PathExcerpt(uint64_t hash_index) : begin_(hash_index * steps_per_hash), end_(begin_ + steps_per_hash) {}

    void on_step(const Step& step) override {
        if (index_ + 1 == begin_) before_ = step;
        if (index_ >= begin_ && index_ < end_) steps.push_back(step);
        ++index_;
    }
    void on_gap(const decode::Gap& gap) override {
        if (index_ >= begin_ && index_ < end_) gaps.emplace(steps.size(), gap);
    }

    uint64_t begin() const { return begin_; }
    std::optional<Step> before(size_t i) const { return i == 0 ? before_ : steps[i - 1]; }
    std::optional<Step> at(size_t i) const { return i < steps.size() ? std::optional(steps[i]) : std::nullopt; }

    std::vector<Step> steps;
    std::map<size_t, decode::Gap> gaps;  // by the step that follows

private:
    uint64_t begin_ = 0;
    uint64_t end_ = 0;
    uint64_t index_ = 0;
    std::optional<Step> before_;
};

void locate_difference(ThreadPair& pair, const std::array<const PathDigest*, 2>& digests,
                       const std::array<const PathExcerpt*, 2>& excerpts) {
    const std::vector<Step>&a = excerpts[0]->steps, &b = excerpts[1]->steps;
    const size_t index = std::ranges::mismatch(a, b, &Step::matches).in1 - a.begin();
    pair.shared_steps = excerpts[0]->begin() + index;
    // Code with no copy hides a difference only if the runs come out of it at different places.
    const bool same_start = index < a.size() && index < b.size() && a[index].first_key == b[index].first_key;
    for (size_t run = 2; run-- > 0;) {
        if (std::optional<ThreadPair::Side>& side = pair.sides[run]) {
            side->last_shared = excerpts[run]->before(index);
            side->first_different = excerpts[run]->at(index);
        }
        const auto& loss = digests[run]->first_loss;
        if (loss && loss->first <= pair.shared_steps) {
            pair.stopped_by = loss->second;
            pair.stopped_side = run;
        } else if (!same_start && excerpts[run]->gaps.contains(index)) {
            pair.stopped_by = excerpts[run]->gaps.at(index);
            pair.stopped_side = run;
        }
    }
}

}  // namespace

std::vector<ThreadPair> compare_paths(const std::array<TracedRun, 2>& runs, const BinaryFilter& binary) {
    std::array<Strands<PathDigest>, 2> digests;
    std::vector<ThreadPair> pairs;
    for (size_t run = 0; run < 2; ++run) {
        walk_steps(runs[run].walk, binary, [&](const decode::Context& context) -> StepSink& {
            return digests[run].emplace(strand_of(context), strand_name(runs[run].trace, context)).first->second;
        });
        pairs.resize(std::max(pairs.size(), digests[run].size()));
        auto pair = pairs.begin();
        for (const auto& [key, digest] : digests[run]) pair++->sides[run] = {key, digest.name};
    }

    std::array<Strands<PathExcerpt>, 2> excerpts;
    std::vector<std::pair<ThreadPair*, std::array<StrandKey, 2>>> differing;
    for (ThreadPair& pair : pairs) {
        const auto &a = pair.sides[0], &b = pair.sides[1];
        if (!a || !b) continue;
        const PathDigest &in_a = digests[0].at(a->strand), &in_b = digests[1].at(b->strand);
        pair.same = in_a.hashes == in_b.hashes;
        pair.shared_steps = in_a.steps;
        if (pair.same) continue;
        const PathExcerpt excerpt(std::ranges::mismatch(in_a.hashes, in_b.hashes).in1 - in_a.hashes.begin());
        excerpts[0][a->strand] = excerpts[1][b->strand] = excerpt;
        differing.push_back({&pair, {a->strand, b->strand}});
    }
    for (size_t run = 0; run < 2 && !differing.empty(); ++run) {
        walk_steps(runs[run].walk, binary,
                   [&](const decode::Context& context) -> StepSink& { return excerpts[run][strand_of(context)]; });
    }
    for (const auto& [pair, keys] : differing) {
        locate_difference(*pair, {&digests[0].at(keys[0]), &digests[1].at(keys[1])},
                          {&excerpts[0].at(keys[0]), &excerpts[1].at(keys[1])});
    }
    return pairs;
}

}  // namespace cstrace::analysis
