#include "analysis/profile/fall_throughs.h"

#include <algorithm>
#include <vector>

namespace cstrace::analysis {
namespace {

// BOLT does not disassemble the PLT, and would call its ranges mismatches.
bool is_in_plt(const disasm::Symbol* symbol) {
    return symbol != nullptr && (symbol->name == ".plt" || symbol->name.ends_with("@plt"));
}

// Joins ranges wherever execution went straight on. The counts do not tell which arrival at a branch took it, but every
// way of pairing arrivals with departures gives each edge the same count.
class RangeJoiner {
public:
    struct Origin {
        uint64_t address = 0;
        bool after_call = false;  // BOLT must also count the edge from that call
        uint64_t count = 0;
    };

    explicit RangeJoiner(const decode::BinaryProfile& binary) : image_(*binary.image) {
        for (const decode::EdgeCount& edge : binary.edges) {
            taken_[edge.from + 4] += edge.count;
            if (edge.flow == disasm::Flow::call) returns_[edge.from + 4] += edge.count;
        }
        for (const decode::RangeCount& range : binary.ranges) {
            if (!is_in_plt(image_.symbol_at(range.start))) add(range);
        }
        end_all_before(~uint64_t{0});
    }

    std::map<FallThrough, uint64_t> result() { return std::move(fall_throughs_); }

private:
    // Ranges come in order, so all that end at this one's start have been added.
    void add(const decode::RangeCount& range) {
        end_all_before(range.start);
        std::vector<Origin>& leaving = open_[range.end];
        uint64_t wanted = range.count;
        const bool same_function = image_.symbol_at(range.start - 4) == image_.symbol_at(range.start);
        if (same_function && open_.contains(range.start)) {
            for (Origin& origin : open_[range.start]) {
                end(origin, range.start, take(taken_[range.start], origin.count));
                if (const uint64_t count = take(wanted, origin.count); count != 0) {
                    origin.count -= count;
                    leaving.push_back({origin.address, origin.after_call, count});
                }
            }
        }
        const uint64_t returned = same_function ? take(returns_[range.start], wanted) : 0;
        if (returned != 0) leaving.push_back({range.start, true, returned});
        if (wanted != returned) leaving.push_back({range.start, false, wanted - returned});
    }

    static uint64_t take(uint64_t& from, uint64_t most) {
        const uint64_t amount = std::min(from, most);
        from -= amount;
        return amount;
    }

    void end(Origin& origin, uint64_t end_address, uint64_t count) {
        if (count != 0) fall_throughs_[{origin.address, end_address - 4, origin.after_call}] += count;
        origin.count -= count;
    }

    void end_all_before(uint64_t address) {
        for (; !open_.empty() && open_.begin()->first < address; open_.erase(open_.begin())) {
            for (Origin& origin : open_.begin()->second) end(origin, open_.begin()->first, origin.count);
        }
    }

    const disasm::Image& image_;
    // `taken_`, `returns_` and `open_` are by the address after a range's last instruction.
    std::map<uint64_t, uint64_t> taken_;
    std::map<uint64_t, uint64_t> returns_;
    std::map<uint64_t, std::vector<Origin>> open_;
    std::map<FallThrough, uint64_t> fall_throughs_;
};

}  // namespace

std::map<FallThrough, uint64_t> count_fall_throughs(const decode::BinaryProfile& binary) {
    return RangeJoiner(binary).result();
}

}  // namespace cstrace::analysis
