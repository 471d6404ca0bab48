#include "decode/driver/event_log.h"

#include <array>
#include <tuple>

namespace cstrace::decode {
namespace {

// A byte of trace can stand for 24 runs, so a log has a limit of its own.
constexpr size_t longest_log = 32 << 20;

auto fields_of(const Location& location) { return std::tuple(location.binary, location.address, location.bias); }

auto fields_of(const Block& block) {
    return std::tuple(fields_of(block.start), fields_of(block.target), block.size, block.isa, block.last.flow,
                      block.last.indirect, block.last.conditional, block.condition_failed);
}

}  // namespace

void EventLog::clear() {
    events.clear();
    groups.clear();
    overflowed = false;
    events_replayed = groups_replayed = 0;
}

void EventLogger::start(EventLog& log, GroupTable& groups) {
    log.clear();
    log_ = &log;
    groups_ = &groups;
}

void EventLogger::on_run(const Block& block, bool taken) {
    const Block* const blocks = &block;
    RunGroup group{&blocks, nullptr, 1, taken ? 1U : 0U, block.instructions};
    if (const auto* target = last_event<EventLog::Target>();
        target != nullptr && fields_of(target->to) == fields_of(block.start)) {
        group.branched_from = target->from;
        log_->events.pop_back();
    }
    add_groups(std::array{groups_->id_of(group)}, block.instructions);
}

bool EventLogger::has_room() {
    log_->overflowed |= log_->events.size() * sizeof(EventLog::Event) + log_->groups.size() * 4 > longest_log;
    return !log_->overflowed;
}

void EventLogger::add(const EventLog::Event& event) {
    if (has_room()) log_->events.push_back(event);
}

void EventLogger::add_groups(std::span<const uint32_t> ids, uint64_t instructions) {
    if (!has_room()) return;
    auto* last = last_event<EventLog::Groups>();
    if (last == nullptr || last->count + ids.size() > GroupedRuns::most_groups)
        last = &std::get<EventLog::Groups>(log_->events.emplace_back());
    last->count += ids.size();
    last->instructions += instructions;
    log_->groups.insert(log_->groups.end(), ids.begin(), ids.end());
}

bool EventReplayer::SameCode::operator==(const SameCode& other) const {
    return block == other.block ||
           (block != nullptr && other.block != nullptr && fields_of(*block) == fields_of(*other.block));
}

EventReplayer::Translation& EventReplayer::translation_for(size_t job) {
    if (job >= translations_.size()) translations_.resize(job + 1);
    return translations_[job];
}

const Block* EventReplayer::translate(Translation& translation, const Block* block) {
    if (block == nullptr) return nullptr;
    if (block->id >= translation.blocks.size()) translation.blocks.resize(2 * (size_t{block->id} + 1));
    const Block*& ours = translation.blocks[block->id];
    if (ours != nullptr) return ours;
    const Block*& adopted = adopted_[{block}];
    if (adopted == nullptr) adopted = &worker_.blocks.adopt(*block);
    return ours = adopted;
}

void EventReplayer::add_groups(size_t job, std::span<const RunGroup> groups) {
    Translation& translation = translation_for(job);
    std::array<const Block*, most_atoms> blocks{};
    for (RunGroup group : groups) {
        for (uint32_t index = 0; index < group.size; ++index)
            blocks[index] = translate(translation, group.blocks[index]);
        group.blocks = blocks.data();
        group.branched_from = translate(translation, group.branched_from);
        translation.groups.push_back(worker_.groups.id_of(group));
    }
}

void EventReplayer::replay_turn(size_t job, EventLog& log) {
    Translation& translation = translation_for(job);
    PathListener& listener = worker_.listener;
    for (;;) {
        const EventLog::Event& event = log.events[log.events_replayed++];
        if (const auto* groups = std::get_if<EventLog::Groups>(&event)) {
            const std::span ids = std::span(log.groups).subspan(log.groups_replayed, groups->count);
            log.groups_replayed += ids.size();
            for (uint32_t& id : ids) id = translation.groups[id];
            worker_.account.instructions += groups->instructions;
            listener.on_groups({ids, worker_.groups.all(), groups->instructions});
        } else if (const auto* context = std::get_if<Context>(&event)) {
            listener.on_context(*context);
        } else if (const auto* target = std::get_if<EventLog::Target>(&event)) {
            listener.on_target(*translate(translation, target->from), target->to);
        } else if (const auto* exception = std::get_if<Exception>(&event)) {
            listener.on_exception(*exception);
        } else if (const auto* timestamp = std::get_if<EventLog::Timestamp>(&event)) {
            listener.on_timestamp(timestamp->ticks);
        } else if (const auto* cycles = std::get_if<EventLog::Cycles>(&event)) {
            listener.on_cycles(cycles->elapsed, translate(translation, cycles->last_run));
        } else if (const auto* gap = std::get_if<const Gap*>(&event)) {
            worker_.add_lasting_gap(**gap);
        } else if (std::holds_alternative<EventLog::TraceOn>(event)) {
            listener.on_trace_on();
        } else {
            return;
        }
    }
}

}  // namespace cstrace::decode
