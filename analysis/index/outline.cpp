#include "analysis/index/outline.h"

#include <algorithm>
#include <cstring>

namespace cstrace::analysis {

std::span<const Transition* const> Outline::reduce(std::span<const uint32_t> ids,
                                                   std::span<const decode::RunGroup> table) {
    constexpr size_t most_items_of_group = 34;  // one for each bit of RunGroup::taken, a return, and one to spare
    if (effects_.size() < table.size()) effects_.resize(table.size());
    shadow_stack_.resize(std::max(shadow_stack_.size(), (ids.size() + 1) * most_items_of_group));
    Item* const bottom = shadow_stack_.data() + 1;  // above a barrier
    Item* top = bottom;
    const Effect* const effects = effects_.data();
    for (const uint32_t id : ids) {
        const Effect& effect = effects[id];
        const uint32_t matches = top[-1].key == effect.returns_to ? 1 : 0;
        if (effect.count > effect.items.size() || (effect.returns_to & (matches - 1)) != no_return) [[unlikely]] {
            top = take_slowly(top, id, table[id]);
            continue;
        }
        top -= matches;
        std::memcpy(top, effect.items.data(), sizeof effect.items);
        top += effect.count;
    }
    remaining_.clear();
    for (const Item* item = bottom; item != top; ++item) remaining_.push_back(&transitions_[item->transition]);
    return remaining_;
}

Outline::Item* Outline::take_slowly(Item* top, uint32_t id, const decode::RunGroup& group) {
    if (effects_[id].count == Effect::unknown) sum_up(id, group);
    const Effect& effect = effects_[id];
    if (effect.returns_to != no_return) {
        Item* call = top - 1;
        while (call->key == tail) --call;
        if (call->key == effect.returns_to) {
            top = call;
        } else {
            *top++ = {barrier, number({group.branched_from, true, group.blocks[0], place_of(*group.blocks[0])})};
        }
    }
    const Item* items = effect.count > effect.items.size() ? long_effects_[id].data() : effect.items.data();
    return std::copy_n(items, effect.count, top);
}

void Outline::sum_up(uint32_t id, const decode::RunGroup& group) {
    Effect& effect = effects_[id];
    std::vector<Item> items;
    if (const decode::Block* from = group.branched_from) {
        const CodePlace to = place_of(*group.blocks[0]);
        if (from->last.flow == disasm::Flow::function_return && place_of(*from).role != Role::vectors) {
            effect.returns_to = key_of(to.runtime_address);
        } else {
            add_item(items, *from, true, to);
        }
    }
    for (uint32_t index = 0; index + 1 < group.size; ++index) {
        add_item(items, *group.blocks[index], group[index].taken, CodePlace(place_of(*group.blocks[index + 1])));
    }
    const auto [last, branched_from, taken] = group.back();
    const decode::Location next =
        taken ? last->target : decode::Location{last->start.binary, last->end(), last->start.bias};
    if ((!taken || last->has_fixed_target()) && next.binary != nullptr && next.binary->image) {
        add_item(items, *last, taken, functions_.place_of(next));
    }

    effect.count = items.size();
    if (items.size() <= effect.items.size()) {
        std::ranges::copy(items, effect.items.begin());
    } else {
        long_effects_[id] = std::move(items);
    }
}

// This mirrors CallStack: whatever could do more there than push one frame, or change the top one, is a barrier.
void Outline::add_item(std::vector<Item>& items, const decode::Block& from, bool taken, const CodePlace& to) {
    const CodePlace source = place_of(from);
    const uint64_t after = from.start.runtime_address() + from.size;
    const disasm::Flow flow = taken ? from.last.flow : disasm::Flow::jump;
    uint32_t key = barrier;
    if (flow == disasm::Flow::jump) {
        if (to.region == source.region) return;
        if (!taken || !from.last.indirect || to.may_be_entry() || to.role == Role::cold) key = tail;
    } else if (flow == disasm::Flow::call && to.runtime_address != after && source.role != Role::vectors) {
        key = key_of(after);
    }
    if (to.role == Role::set_jump) key = barrier;
    items.push_back({key, number({&from, taken, nullptr, to})});
}

uint32_t Outline::number(const Transition& transition) {
    const auto [entry, is_new] = transition_numbers_.try_emplace(
        {transition.from->id, transition.taken, transition.place.runtime_address, transition.place.function},
        transitions_.size());
    if (is_new) transitions_.push_back(transition);
    return entry->second;
}

uint32_t Outline::key_of(uint64_t return_address) {
    return keys_.try_emplace(return_address, first_return_key + keys_.size()).first->second;
}

}  // namespace cstrace::analysis
