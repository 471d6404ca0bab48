#include "decode/sample_profile.h"

#include "base/mapping_names.h"
#include "base/text.h"
#include "decode/decoder.h"
#include "decode/memory/processes.h"
#include "disasm/kernel/kallsyms.h"

namespace cstrace::decode {
namespace {

const Binary unknown_binary{"[unknown]"};

disasm::SearchPaths for_any_machine(disasm::SearchPaths paths) {
    paths.any_machine = true;
    return paths;
}

// The recording's own copy, or else this machine's if it still runs the same kernel at the same address.
std::string find_kallsyms(const tracefile::Trace& recording) {
    const auto embedded = recording.embedded_code.find(std::string(tracefile::embedded_kallsyms));
    if (embedded != recording.embedded_code.end()) return std::string(as_text(embedded->second));
    if (!recording.kcore_directory.empty()) return read_file(recording.kcore_directory + "/kallsyms").value_or("");

    for (const tracefile::SideBand& record : recording.side_band) {
        const auto* mapping = std::get_if<tracefile::Mapping>(&record);
        if (mapping == nullptr || !mapping->path.starts_with(kernel_mapping_name) || mapping->build_id.empty())
            continue;
        if (to_hex(as_bytes(read_file("/sys/kernel/notes").value_or(""))).find(mapping->build_id) == std::string::npos)
            break;
        std::string running = read_file("/proc/kallsyms").value_or("");
        const std::string line =
            fmt::format("{:x} T {}\n", mapping->file_offset, mapping->path.substr(kernel_mapping_name.size()));
        return running.find(line) != std::string::npos ? running : "";
    }
    return "";
}

}  // namespace

SampleProfile::SampleProfile(const tracefile::Samples& samples, disasm::SearchPaths paths)
    : samples(samples),
      library_(samples.recording, for_any_machine(with_own_code(samples.recording, std::move(paths)))) {
    using Space = tracefile::SampledFrame::Space;
    const Processes processes(samples.recording, library_);
    for (const Gap& gap : samples.recording.losses) ++gaps[gap];
    for (const auto& [state, weight] : samples.taken) {
        const Task& leader = processes.task(state.pid, state.position);
        const Task& task = leader.thread.pid == state.pid ? leader : processes.task(state.tid, state.position);
        const auto space_of = [position = state.position](const Process& process) -> const AddressSpace& {
            return *process.epochs_during(position, position).front().space;
        };
        const AddressSpace& user = space_of(*task.process);
        SampledStack& stack = stacks.emplace_back(
            SampledStack{state.event, state.pid, state.pid == 0 ? "swapper" : task.thread.comm, {}, weight});
        for (const auto& [address, space] : state.stack) {
            Location location;
            if (space == Space::user) location = user.at(address).location;
            if (space == Space::kernel) location = with_kallsyms(space_of(processes.kernel()).at(address).location);
            stack.frames.push_back(location.binary != nullptr ? location : Location{&unknown_binary, address});
        }
        const Binary* innermost = stack.frames.front().binary;
        if (innermost != &unknown_binary && !innermost->image) gaps[innermost->absence] += weight.samples;
    }
}

// Names are all that most reports need, and the kernel's are to be had without its code.
Location SampleProfile::with_kallsyms(Location location) {
    if (location.binary == nullptr || location.binary->image) return location;
    if (!kallsyms_) kallsyms_ = disasm::open_kallsyms(find_kallsyms(samples.recording));
    if ((*kallsyms_)->symbols().empty()) return location;
    Binary& named = named_by_kallsyms_.try_emplace(location.binary, *location.binary).first->second;
    named.image = *kallsyms_;
    return {&named, location.runtime_address()};
}

std::vector<SampleWeight> SampleProfile::totals() const {
    std::vector<SampleWeight> totals(samples.events.size());
    for (const SampledStack& stack : stacks) totals[stack.event] += stack.weight;
    return totals;
}

}  // namespace cstrace::decode
