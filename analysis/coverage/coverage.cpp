#include "analysis/coverage/coverage.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <tuple>

#include "analysis/coverage/scan.h"
#include "analysis/coverage/sources.h"
#include "base/error.h"
#include "base/text.h"
#include "disasm/dwarf/debug_info.h"
#include "disasm/instructions.h"

namespace cstrace::analysis {
namespace {

bool is_system_binary(std::string_view path) {
    constexpr std::array prefixes{"[",        "//anon", "/lib/",         "/lib32/",   "/lib64/",
                                  "/bin/",    "/sbin/", "/usr/lib",      "/usr/bin/", "/usr/sbin/",
                                  "/system/", "/apex/", "/usr/aarch64-", "/usr/arm-"};
    // The C library and its loader, wherever their sysroot lies.
    constexpr std::array names{"ld-linux", "ld-musl", "libc.so", "libm.so", "libgcc_s.so", "libstdc++.so"};
    return std::ranges::any_of(prefixes, [&](const char* prefix) { return path.starts_with(prefix); }) ||
           std::ranges::any_of(names, [&](const char* name) { return file_name(path).starts_with(name); });
}

bool has_source_lines(const disasm::Image& image) {
    return image.debug_info() != nullptr && image.debug_info()->unit_count() != 0;
}

// Leaves out the binaries with no source lines, unless no other binary would remain.
void drop_bare_binaries(std::vector<const decode::BinaryProfile*>& chosen, std::vector<std::string>& warnings) {
    const auto is_bare = [](const decode::BinaryProfile* binary) { return !has_source_lines(*binary->image); };
    if (std::ranges::all_of(chosen, is_bare)) return;
    for (const decode::BinaryProfile* binary : chosen) {
        if (!is_bare(binary)) continue;
        warnings.push_back(
            fmt::format("{} is left out, since it has no debug information; build it with -g, or choose with --binary",
                        binary->path));
    }
    std::erase_if(chosen, is_bare);
}

std::vector<const decode::BinaryProfile*> choose_binaries(const decode::Profile& profile,
                                                          const CoverageOptions& options, Coverage& coverage) {
    std::vector<const decode::BinaryProfile*> chosen;
    std::vector<std::string> system_names;
    for (const decode::BinaryProfile& binary : profile.binaries) {
        if (!options.binaries_are_chosen && is_system_binary(binary.path)) {
            system_names.emplace_back(file_name(binary.path));
        } else if (binary.image) {
            chosen.push_back(&binary);
            if (std::string problem = binary.image->debug_problem(); !problem.empty())
                coverage.warnings.push_back(problem);
        } else {
            const std::string build = binary.build_id.empty() ? "" : " with build ID " + binary.build_id;
            ++coverage.gaps[{decode::GapCause::missing_code, binary.path,
                             fmt::format("put a copy{} under --symfs", build)}];
        }
    }
    for (const auto& [gap, count] : coverage.gaps) {
        if (!gap.is_of_code() || (!options.binaries_are_chosen && is_system_binary(gap.detail))) continue;
        if (chosen.empty()) fail("there is nothing to cover without {}: {}", gap.detail, gap.explanation);
        const auto ran = std::ranges::find(profile.binaries, gap.detail, &decode::BinaryProfile::path);
        const bool absent = ran != profile.binaries.end() ? !ran->image : !options.binaries_are_chosen;
        if (absent && std::ranges::count(coverage.absent_binaries, gap.detail) == 0) {
            coverage.absent_binaries.push_back(gap.detail);
        }
    }
    if (!options.binaries_are_chosen) drop_bare_binaries(chosen, coverage.warnings);
    if (!chosen.empty()) return chosen;
    if (system_names.empty()) fail("there is nothing to cover: no code ran");
    fail("only system binaries ran ({}); choose among them with --binary", join(system_names, ", "));
}

// An instruction without the fields that the linker fills in, so that copies in two programs compare equal.
uint32_t unlinked_form(const disasm::Instruction& instruction, const disasm::Symbol& function) {
    const disasm::Branch& branch = instruction.branch;
    if (branch.is_branch() && !branch.indirect && branch.target - function.address >= function.size) {
        return static_cast<uint32_t>(branch.flow);
    }
    const uint32_t word = instruction.word;
    if (instruction.isa != disasm::Isa::a64) return word;
    if ((word & 0x1f000000) == 0x10000000) return word & 0x9f00001f;  // ADR, ADRP
    const bool takes_page_offset = (word & 0xff800000) == 0x91000000 || (word & 0x3b000000) == 0x39000000;
    return takes_page_offset ? word & ~0x003ffc00U : word;
}

// Test programs that link one static library each hold a copy of its functions, and a branch covered in any of them
// is covered. Two builds of one binary are kept apart.
class SharedFunctions {
public:
    explicit SharedFunctions(const std::vector<CoveredBinary>& binaries) : binaries_(binaries) {}

    bool are_same(const BranchCoverage& first, const BranchCoverage& second) {
        if (first.function.empty() || first.function != second.function || first.offset != second.offset) return false;
        if (file_name(binaries_[first.binary].path) == file_name(binaries_[second.binary].path)) return false;
        return code_around(first) == code_around(second);
    }

private:
    const std::vector<uint32_t>& code_around(const BranchCoverage& branch) {
        const auto [entry, is_new] = code_.try_emplace({branch.binary, branch.address - branch.offset});
        if (!is_new) return entry->second;
        const disasm::Image& image = *binaries_[branch.binary].image;
        const disasm::Symbol& function = *image.symbol_at(branch.address);
        for (const auto& instruction :
             disasm::instructions_in(image, function.address, function.address + function.size)) {
            entry->second.push_back(unlinked_form(instruction, function));
        }
        return entry->second;
    }

    const std::vector<CoveredBinary>& binaries_;
    std::map<std::pair<uint32_t, uint64_t>, std::vector<uint32_t>> code_;
};

void merge_shared_branches(LineCoverage& line, SharedFunctions& shared) {
    std::ranges::sort(line.branches, {}, [](const BranchCoverage& one) {
        return std::tuple(one.function, one.offset, one.binary, one.address);
    });
    std::vector<BranchCoverage> kept;
    uint64_t busiest = 0;
    for (const BranchCoverage& branch : line.branches) {
        auto same = kept.rbegin();
        while (same != kept.rend() && same->offset == branch.offset && !shared.are_same(*same, branch)) ++same;
        if (same != kept.rend() && same->offset == branch.offset) {
            same->taken.count += branch.taken.count;
            same->not_taken.count += branch.not_taken.count;
        } else {
            kept.push_back(branch);
        }
        busiest = std::max(busiest, branch.taken.count + branch.not_taken.count);
    }
    line.branches = std::move(kept);
    // A test that was moved ahead of its statement has still run.
    if (line.count == 0) line.count = busiest;
}

void add_up(Coverage& coverage) {
    SharedFunctions shared(coverage.binaries);
    for (FileCoverage& file : coverage.files) {
        for (const FunctionCoverage& function : file.functions) file.totals.functions.count(function.calls != 0);
        for (LineCoverage& line : file.lines) {
            merge_shared_branches(line, shared);
            file.totals.lines.count(line.count != 0);
            file.totals.branches.add(outcomes_of(line.branches));
        }
        coverage.totals.add(file.totals);
    }
    for (CoveredBinary& binary : coverage.binaries) {
        for (const BareFunction& function : binary.functions) {
            if (!function.name.empty()) binary.totals.functions.count(function.ran);
            binary.totals.branches.add(outcomes_of(function.branches));
        }
        coverage.totals.add(binary.totals);
    }
}

void warn_of_several_builds(Coverage& coverage) {
    std::map<std::string_view, int> builds;
    for (const CoveredBinary& binary : coverage.binaries) {
        if (++builds[file_name(binary.path)] != 2) continue;
        coverage.warnings.push_back(
            fmt::format("the inputs hold more than one build of {}; each build's branches count "
                        "separately, and lines add up by their numbers. If they are different programs, rename one",
                        file_name(binary.path)));
    }
}

void warn_of_edited_sources(Coverage& coverage) {
    std::error_code ignored;
    auto built = std::filesystem::file_time_type::min();
    for (const CoveredBinary& binary : coverage.binaries) {
        built = std::max(built, std::filesystem::last_write_time(binary.image->file(), ignored));
    }
    const auto edited = std::ranges::find_if(coverage.files, [&](const FileCoverage& file) {
        return std::filesystem::last_write_time(file.path, ignored) > built;
    });
    if (edited == coverage.files.end()) return;
    coverage.warnings.push_back(
        fmt::format("{} is newer than the binary; if it has been edited since, its lines and markers are out of place",
                    edited->name));
}

}  // namespace

std::string Ratio::percent() const {
    if (total == 0) return "-";
    const uint64_t tenths = covered * 1000 / total;
    return covered == total ? "100%" : fmt::format("{}.{}%", tenths / 10, tenths % 10);
}

void CoverageTotals::add(const CoverageTotals& more) {
    lines.add(more.lines);
    functions.add(more.functions);
    branches.add(more.branches);
}

Ratio outcomes_of(const std::vector<BranchCoverage>& branches) {
    Ratio outcomes;
    for (const BranchCoverage& branch : branches) {
        outcomes.count(branch.taken.count != 0);
        outcomes.count(branch.not_taken.count != 0);
    }
    return outcomes;
}

std::string_view FileCoverage::text_of(uint32_t line) const {
    return line >= 1 && line <= text.size() ? trim(text[line - 1]) : std::string_view();
}

disasm::InstructionText Coverage::instruction_of(const BranchCoverage& branch,
                                                 disasm::Disassembler& disassembler) const {
    const disasm::Image& image = *binaries[branch.binary].image;
    const disasm::Isa isa = disasm::isa_at(image, branch.address).value_or(disasm::Isa::a64);
    return disassembler.disassemble(isa, image.code_at(branch.address), branch.address);
}

void check_coverage_options(const CoverageOptions& options) { const CoverageSources checked(options); }

Coverage measure_coverage(const decode::Profile& profile, const CoverageOptions& options) {
    CoverageSources sources(options);
    Coverage coverage{sources.root(), profile.emulated, profile.filtered, profile.gaps};
    for (const decode::BinaryProfile* chosen : choose_binaries(profile, options, coverage)) {
        CoveredBinary binary{chosen->path, chosen->build_id, chosen->image, ExecutionCounts(*chosen),
                             has_source_lines(*chosen->image)};
        const BinaryScan scan{*chosen, binary, static_cast<uint32_t>(coverage.binaries.size()), options};
        try {
            if (binary.has_lines) tally_sources(scan, sources);
        } catch (const Error& error) {
            fail("cannot read the debug information of {}: {}", binary.image->file(), error.what());
        }
        if (!binary.has_lines) binary.functions = find_bare_functions(scan);
        coverage.binaries.push_back(std::move(binary));
    }
    coverage.files = sources.finish(coverage.warnings);
    if (coverage.files.empty() && std::ranges::all_of(coverage.binaries, &CoveredBinary::has_lines)) {
        if (sources.some_rejected().empty())
            fail("no source file is left to cover; name the ones you want with --include");
        fail("--include and --exclude leave no source file to cover; the files have names such as {}",
             join(sources.some_rejected(), ", "));
    }
    warn_of_several_builds(coverage);
    warn_of_edited_sources(coverage);
    add_up(coverage);
    return coverage;
}

}  // namespace cstrace::analysis
