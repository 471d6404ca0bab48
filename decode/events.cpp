#include "decode/events.h"

#include <array>

namespace cstrace::decode {

void PathListener::on_groups(const GroupedRuns& groups) {
    std::array<Run, 256> runs;
    size_t count = 0;
    for (const uint32_t id : groups.ids) {
        const RunGroup& group = groups.table[id];
        if (count + group.size > runs.size()) on_runs({runs.data(), std::exchange(count, 0)});
        for (uint32_t index = 0; index < group.size; ++index) runs[count++] = group[index];
    }
    on_runs({runs.data(), count});
}

}  // namespace cstrace::decode
