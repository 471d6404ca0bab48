// An ordered walk gives the same events on any number of jobs, and from any stretch that it goes back to.
#include "decode/path_reader.h"

#include <gtest/gtest.h>

#include <deque>

#include "random_run.h"

namespace cstrace::decode {
namespace {

// Each run is digested with its thread and its number, so a context that is only repeated changes nothing.
class EventDigest final : public PathListener {
public:
    void on_context(const Context& context) override { context_ = context; }
    void on_run(const Block& block, bool taken) override {
        for (const uint64_t word : {block.start.address, block.end(), context_.executed, uint64_t{taken}}) add(word);
        add(context_.thread->id + context_.source);
        context_.executed += block.instructions;
        instructions += block.instructions;
    }
    void on_target(const Block& from, const Location& to) override { add(from.end() << 32 | to.address); }
    void on_exception(const Exception& exception) override { add(exception.preferred_return.address); }
    void on_trace_on() override { add(1); }
    void on_timestamp(uint64_t ticks) override { add(ticks); }
    void on_gap(const Gap& gap) override { add(static_cast<uint64_t>(gap.cause)); }

    uint64_t take() { return std::exchange(digest_, 0); }
    uint64_t instructions = 0;

private:
    void add(uint64_t word) { digest_ = (digest_ ^ word) * 0x100000001b3 + 1; }

    Context context_;
    uint64_t digest_ = 0;
};

std::vector<uint64_t> digests_of_stretches(PathReader& reader, uint64_t instructions) {
    std::vector<uint64_t> digests;
    EventDigest events;
    while (reader.read(events)) digests.push_back(events.take());
    EXPECT_EQ(events.instructions, instructions);
    EXPECT_EQ(reader.outcome().account.instructions, instructions);
    return digests;
}

void expect_one_path(const tracefile::Trace& trace, std::initializer_list<Engine> engines) {
    for (const Engine engine : engines) {
        Decoder alone(trace, {}, {.engine = engine, .shortest_stretch = 15'000});
        const Profile profile = alone.count();
        const std::unique_ptr<PathReader> reader = alone.read_path();
        const std::vector<uint64_t> expected = digests_of_stretches(*reader, profile.instructions);
        ASSERT_GE(expected.size(), 2U);

        Decoder together(trace, {}, {.engine = engine, .jobs = 3, .shortest_stretch = 15'000});
        const std::unique_ptr<PathReader> parallel = together.read_path();
        EXPECT_EQ(digests_of_stretches(*parallel, profile.instructions), expected);
        EXPECT_EQ(parallel->outcome().gaps, profile.gaps);
        EXPECT_EQ(parallel->outcome().account.opencsd, reader->outcome().account.opencsd);

        for (size_t stretch = expected.size(); stretch-- > 0;) {
            EventDigest events;
            parallel->seek(stretch);
            parallel->read(events);
            EXPECT_EQ(events.take(), expected[stretch]) << "stretch " << stretch;
        }
    }
}

void add_fragments(tracefile::Trace& trace, Bytes bytes, size_t route) {
    constexpr size_t size = 9'600;
    for (size_t at = 0; at < bytes.size(); at += size)
        trace.fragments.push_back({.data = bytes.subspan(at, std::min(size, bytes.size() - at)), .route = route});
}

TEST(PathReaderOnJobs, FollowsCoresThatShareASink) {
    RandomRun run(1, 50'000);
    run.bare.trace.fragments.clear();
    add_fragments(run.bare.trace, run.frames, 0);
    expect_one_path(run.bare.trace, {Engine::block, Engine::opencsd});
}

TEST(PathReaderOnJobs, MergesSinksByTime) {
    RandomRun run(2, 90'000);
    tracefile::Trace& trace = run.bare.trace;
    trace.fragments.clear();
    trace.routes.clear();
    std::deque<Stream> streams;
    for (tracefile::Source& source : trace.sources) {
        source.registers.config |= etm::config::timestamps;
        add_fragments(trace, streams.emplace_back(stream_of(run, source)).bytes(), trace.routes.size());
        trace.routes.push_back({tracefile::Framing::none, {trace.routes.size()}});
    }
    expect_one_path(trace, {Engine::block});
}

TEST(PathReaderOnJobs, StartsAgainInsideAFragmentThatSpeculates) {
    RandomRun run(3, 30'000);
    speculate(run, 3);
    const Stream once = stream_of(run, run.bare.trace.sources.front());
    Stream stream;
    while (stream.size < PieceCutter::usual_window + 20'000) stream.append(once.bytes());
    run.bare.trace.routes = {{tracefile::Framing::none, {0}}};
    run.bare.set_bytes(stream.bytes());
    expect_one_path(run.bare.trace, {Engine::block});
}

}  // namespace
}  // namespace cstrace::decode
