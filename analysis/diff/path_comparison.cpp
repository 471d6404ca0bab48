#include "analysis/diff/path_comparison.h"

#include <algorithm>
#include <bit>

#include "analysis/names.h"

namespace cstrace::analysis {
namespace {

constexpr uint64_t steps_per_hash = 8192;

class PathDigest final : public SegmentListener {
public:
    explicit PathDigest(std::string thread_name) : name(std::move(thread_name)) {}

    void on_segment(const Segment& segment) override {
        constexpr uint64_t odd = 0x9e3779b97f4a7c15;
        if (segments++ % steps_per_hash == 0) hashes.push_back(0);
        uint64_t& hash = hashes.back();
        hash = std::rotl((hash ^ segment.first_key) * odd, 29) + static_cast<uint64_t>(segment.end);
        hash = std::rotl((hash ^ segment.last_key) * odd, 29);
    }
    void on_gap(const decode::Gap& gap) override {
        if (gap.cause != decode::GapCause::missing_code && !first_loss) first_loss = {segments, gap};
    }

    std::string name;
    uint64_t segments = 0;
    std::vector<uint64_t> hashes;
    std::optional<std::pair<uint64_t, decode::Gap>> first_loss;  // with the index of its segment
};

// Keeps the segments under one hash, and the segment before them.
class PathExcerpt final : public SegmentListener {
public:
    PathExcerpt() = default;
    explicit PathExcerpt(uint64_t hash_index) : begin_(hash_index * steps_per_hash), end_(begin_ + steps_per_hash) {}

    void on_segment(const Segment& segment) override {
        if (index_ + 1 == begin_) before_ = segment;
        if (index_ >= begin_ && index_ < end_) segments.push_back(segment);
        ++index_;
    }
    void on_gap(const decode::Gap& gap) override {
        if (index_ >= begin_ && index_ < end_) gaps.emplace(segments.size(), gap);
    }

    uint64_t begin() const { return begin_; }
    std::optional<Segment> before(size_t i) const { return i == 0 ? before_ : segments[i - 1]; }
    std::optional<Segment> at(size_t i) const {
        return i < segments.size() ? std::optional(segments[i]) : std::nullopt;
    }

    std::vector<Segment> segments;
    std::map<size_t, decode::Gap> gaps;  // by the segment that follows

private:
    uint64_t begin_ = 0;
    uint64_t end_ = 0;
    uint64_t index_ = 0;
    std::optional<Segment> before_;
};

void locate_difference(ThreadPair& pair, const std::array<const PathDigest*, 2>& digests,
                       const std::array<const PathExcerpt*, 2>& excerpts) {
    const std::vector<Segment>&a = excerpts[0]->segments, &b = excerpts[1]->segments;
    const size_t index = std::ranges::mismatch(a, b, &Segment::matches).in1 - a.begin();
    pair.shared_segments = excerpts[0]->begin() + index;
    // Code with no copy hides a difference only if the runs come out of it at different places.
    const bool same_start = index < a.size() && index < b.size() && a[index].first_key == b[index].first_key;
    for (size_t run = 2; run-- > 0;) {
        if (std::optional<ThreadPair::Side>& side = pair.sides[run]) {
            side->last_shared = excerpts[run]->before(index);
            side->first_different = excerpts[run]->at(index);
        }
        const auto& loss = digests[run]->first_loss;
        if (loss && loss->first <= pair.shared_segments) {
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
    std::array<PerThread<PathDigest>, 2> digests;
    std::vector<ThreadPair> pairs;
    for (size_t run = 0; run < 2; ++run) {
        walk_segments(runs[run].walk, binary, [&](const decode::Context& context) -> SegmentListener& {
            return digests[run].emplace(thread_key_of(context), thread_label(runs[run].trace, context)).first->second;
        });
        pairs.resize(std::max(pairs.size(), digests[run].size()));
        auto pair = pairs.begin();
        for (const auto& [key, digest] : digests[run]) pair++->sides[run] = {key, digest.name};
    }

    std::array<PerThread<PathExcerpt>, 2> excerpts;
    std::vector<std::pair<ThreadPair*, std::array<ThreadKey, 2>>> differing;
    for (ThreadPair& pair : pairs) {
        const auto &a = pair.sides[0], &b = pair.sides[1];
        if (!a || !b) continue;
        const PathDigest &in_a = digests[0].at(a->thread), &in_b = digests[1].at(b->thread);
        pair.same = in_a.hashes == in_b.hashes;
        pair.shared_segments = in_a.segments;
        if (pair.same) continue;
        const PathExcerpt excerpt(std::ranges::mismatch(in_a.hashes, in_b.hashes).in1 - in_a.hashes.begin());
        excerpts[0][a->thread] = excerpts[1][b->thread] = excerpt;
        differing.push_back({&pair, {a->thread, b->thread}});
    }
    for (size_t run = 0; run < 2 && !differing.empty(); ++run) {
        walk_segments(runs[run].walk, binary, [&](const decode::Context& context) -> SegmentListener& {
            return excerpts[run][thread_key_of(context)];
        });
    }
    for (const auto& [pair, keys] : differing) {
        locate_difference(*pair, {&digests[0].at(keys[0]), &digests[1].at(keys[1])},
                          {&excerpts[0].at(keys[0]), &excerpts[1].at(keys[1])});
    }
    return pairs;
}

}  // namespace cstrace::analysis
