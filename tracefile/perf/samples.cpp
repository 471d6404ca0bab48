#include "tracefile/perf/samples.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/text.h"
#include "tracefile/input_limits.h"
#include "tracefile/perf/losses.h"

namespace cstrace::tracefile {
namespace {

bool takes_samples(const perf_event_attr& attr) {
    const bool dummy = attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY;
    return !dummy && attr.sample_period != 0 && (attr.sample_type & PERF_SAMPLE_IP) != 0;
}

// One for each of the file's events. A recorder that was killed left no names.
std::vector<std::string> read_event_names(const PerfFile& file, std::string_view what) {
    std::vector<std::string> names;
    if (const std::optional<Bytes> section = file.feature(perf::feature::event_names)) {
        ByteReader in(*section, what);
        const auto [count, attr_size] = in.read<std::array<uint32_t, 2>>();
        while (names.size() < std::min<size_t>(count, file.events().size())) {
            in.skip(attr_size);
            const uint64_t ids = in.read<uint32_t>();
            names.push_back(in.text(in.read<uint32_t>()));
            in.skip(8 * ids);
        }
    }
    while (names.size() < file.events().size()) names.push_back(fmt::format("event-{}", names.size() + 1));
    return names;
}

void skip_counter_values(ByteReader& in, uint64_t format) {
    const auto words = [&](uint64_t fields) { return std::popcount(format & fields); };
    const uint64_t counters = (format & PERF_FORMAT_GROUP) != 0 ? in.read<uint64_t>() & UINT32_MAX : 1;
    in.skip(8 * (words(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING) +
                 counters * (1 + words(PERF_FORMAT_ID | PERF_FORMAT_LOST))));
}

// A marker starts the part of each mode, with the address that was interrupted. Return addresses follow.
std::vector<SampledFrame> read_call_chain(ByteReader& in) {
    using Space = SampledFrame::Space;
    std::vector<SampledFrame> stack;
    Space space = Space::user;
    bool is_return = false;
    for (auto count = in.read<uint64_t>(); count > 0; --count) {
        const auto entry = in.read<uint64_t>();
        if (entry >= PERF_CONTEXT_MAX) {
            space = entry == PERF_CONTEXT_USER     ? Space::user
                    : entry == PERF_CONTEXT_KERNEL ? Space::kernel
                                                   : Space::guest_or_hypervisor;
        } else if (entry != 0) {
            stack.push_back({entry - (is_return ? 1 : 0), space});
        }
        is_return = entry < PERF_CONTEXT_MAX;
    }
    return stack;
}

SampledFrame::Space space_of_sample(uint16_t misc) {
    switch (misc & PERF_RECORD_MISC_CPUMODE_MASK) {
    case PERF_RECORD_MISC_USER: return SampledFrame::Space::user;
    case PERF_RECORD_MISC_KERNEL: return SampledFrame::Space::kernel;
    default: return SampledFrame::Space::guest_or_hypervisor;
    }
}

class SampleReader {
public:
    SampleReader(const OrderedRecords& records, Samples& samples)
        : records_(records),
          samples_(samples),
          file_(*samples.recording.files.front(), samples.recording.path),
          what_("a sample in " + file_.path()) {}

    void read() {
        uint64_t lost_samples = 0;
        file_.read_records([&](const PerfRecord& record) {
            if (record.type == PERF_RECORD_SAMPLE) on_sample(record);
            if (record.type == PERF_RECORD_THROTTLE) samples_.throttled = true;
            if (record.type == PERF_RECORD_LOST_SAMPLES)
                lost_samples += ByteReader(record.body, what_).read<uint64_t>();
        });
        samples_.lost = std::max(lost_samples, records_.lost_records);  // perf reports each loss both ways
        if (lost_samples != 0 && records_.lost_records == 0) {
            samples_.recording.losses.push_back(
                {GapCause::lost_records, "samples",
                 fmt::format("The kernel dropped {}.", counted(lost_samples, "sample"))});
        }

        const std::vector<std::string> names = read_event_names(file_, "the event names in " + file_.path());
        for (size_t event = 0; event < names.size(); ++event) {
            if (takes_samples(file_.events()[event])) samples_.events.push_back(names[event]);
        }
    }

private:
    // Events may differ in their fields only if each sample starts with its ID.
    const perf_event_attr& event_of(const PerfRecord& record) const {
        const perf_event_attr& first = file_.event_with_id(0);
        ByteReader in(record.body, what_);
        if ((first.sample_type & PERF_SAMPLE_IDENTIFIER) == 0) {
            if ((first.sample_type & PERF_SAMPLE_ID) == 0) return first;
            constexpr uint64_t before_id = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
            in.skip(8 * std::popcount(first.sample_type & before_id));
        }
        return file_.event_with_id(in.read<uint64_t>());
    }

    size_t column_of(const perf_event_attr& event) {
        const std::vector<perf_event_attr>& events = file_.events();
        for (size_t next = columns_.size(); next < events.size(); ++next) {
            columns_.push_back(next == 0 ? 0 : columns_.back() + (takes_samples(events[next - 1]) ? 1 : 0));
        }
        return columns_[&event - events.data()];
    }

    void on_sample(const PerfRecord& record) {
        const perf_event_attr& event = event_of(record);
        if (!takes_samples(event)) return;
        ByteReader in(record.body, what_);
        const auto has = [&](uint64_t field) { return (event.sample_type & field) != 0; };
        const auto skip = [&](uint64_t fields) { in.skip(8 * std::popcount(event.sample_type & fields)); };
        SampledState state{.event = column_of(event), .position = records_.side_band.size()};
        skip(PERF_SAMPLE_IDENTIFIER);
        const SampledFrame innermost{in.read<uint64_t>(), space_of_sample(record.misc)};
        if (has(PERF_SAMPLE_TID)) {
            state.pid = in.read<int32_t>();
            state.tid = in.read<int32_t>();
        }
        if (has(PERF_SAMPLE_TIME)) {
            const auto time = in.read<uint64_t>();
            const std::vector<uint64_t>& times = records_.side_band_times;
            if (records_.order == RecordOrder::by_time)
                state.position = std::ranges::upper_bound(times, time) - times.begin();
        }
        skip(PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
        const uint64_t period = has(PERF_SAMPLE_PERIOD) ? in.read<uint64_t>() : event.sample_period;
        if (has(PERF_SAMPLE_READ)) skip_counter_values(in, event.read_format);
        if (has(PERF_SAMPLE_CALLCHAIN)) state.stack = read_call_chain(in);
        if (state.stack.empty() || state.stack.front().space != innermost.space) {
            state.stack.insert(state.stack.begin(), innermost);
        }
        state.stack.front() = innermost;

        const size_t depth = state.stack.size();
        const auto [entry, is_new] = samples_.taken.try_emplace(std::move(state));
        entry->second += {1, period};
        if (is_new && (frames_ += depth) > limit::kept_records(file_.mapped().bytes().size())) {
            fail("{} is refused: its samples hold more frames than a file of its size may", file_.path());
        }
    }

    const OrderedRecords& records_;
    Samples& samples_;
    PerfFile file_;
    std::string what_;
    std::vector<size_t> columns_;  // for each of the file's events, how many before it take samples
    uint64_t frames_ = 0;
};

}  // namespace

void refuse_samples(const Samples& samples) {
    fail(
        "{} has no ETM event: it holds samples of {}, which miss most of what ran. Only `cstrace profile` reads those; "
        "for trace, run `{}`",
        samples.recording.path, join(samples.events, ", "),
        command_for_trace(samples.recording.origin, samples.recording.side_band));
}

Samples read_samples(Trace recording, OrderedRecords& records) {
    Samples samples{std::move(recording)};
    SampleReader(records, samples).read();
    samples.recording.side_band = std::move(records.side_band);
    return samples;
}

}  // namespace cstrace::tracefile
