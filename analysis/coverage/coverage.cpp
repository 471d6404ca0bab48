#include "analysis/coverage/coverage.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "analysis/coverage/binaries.h"
#include "analysis/coverage/scan/scan.h"
#include "analysis/coverage/sources.h"
#include "base/error.h"
#include "base/text.h"
#include "disasm/condition.h"
#include "disasm/dwarf/debug_info.h"
#include "disasm/instructions.h"

namespace cstrace::analysis {
namespace {

void warn_of_several_builds(Coverage& coverage) {
    std::map<std::string_view, int> builds;
    for (const CoveredBinary& binary : coverage.binaries) {
        if (++builds[file_name(binary.path)] != 2) continue;
        coverage.warnings.push_back(fmt::format(
            "the inputs hold more than one build of {}; their lines and branches add up by their "
            "places in the source, which is right only if that is the same. If they are different programs, rename one",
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

void scan_binary(const decode::Profile& profile, const decode::BinaryProfile& chosen, const CoverageOptions& options,
                 CoverageSources& sources, Coverage& coverage) {
    CoveredBinary binary{chosen.path, chosen.build_id, chosen.image, ExecutionCounts(chosen),
                         has_source_lines(*chosen.image)};
    disasm::Callees callees(*binary.image);
    const BinaryScan scan{profile, chosen, binary, static_cast<uint32_t>(coverage.binaries.size()), options, callees};
    if (binary.has_lines) {
        try {
            tally_sources(scan, sources, coverage.warnings);
        } catch (const Error& error) {
            fail("cannot read the debug information of {}: {}", binary.image->file(), error.what());
        }
        if (std::string problem = binary.image->debug_problem(); !problem.empty()) coverage.warnings.push_back(problem);
        for (const std::string_view name : binary.image->debug_info()->linked_sources()) sources.note_linked(name);
    } else {
        binary.functions = find_bare_functions(scan);
    }
    coverage.binaries.push_back(std::move(binary));
}

}  // namespace

void Ratio::count(const Hits& hits, UnmeasuredPolicy policy) {
    if (hits.unmeasured() && policy == UnmeasuredPolicy::ignored) {
        ++ignored;
        return;
    }
    ++total;
    covered += hits.covered() ? 1 : 0;
    unmeasured += hits.unmeasured() ? 1 : 0;
}

void Ratio::add(const Ratio& more) {
    covered += more.covered;
    total += more.total;
    unmeasured += more.unmeasured;
    ignored += more.ignored;
}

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

bool Decision::reached() const { return std::ranges::any_of(outcomes, &Hits::covered, &Outcome::hits); }
bool Decision::covered() const { return std::ranges::all_of(outcomes, &Hits::covered, &Outcome::hits); }

Ratio outcomes_of(const std::vector<Decision>& decisions, UnmeasuredPolicy policy) {
    Ratio outcomes;
    for (const Decision& decision : decisions) {
        for (const Outcome& outcome : decision.outcomes) outcomes.count(outcome.hits, policy);
    }
    return outcomes;
}

std::string_view FileCoverage::text_of(uint32_t line) const {
    return line >= 1 && line <= text.size() ? trim(text[line - 1]) : std::string_view();
}

std::string Coverage::mnemonic_of(const DecisionCopy& copy, disasm::Disassembler& disassembler) const {
    const disasm::Image& image = *binaries[copy.binary].image;
    const disasm::Isa isa = disasm::isa_at(image, copy.address).value_or(disasm::Isa::a64);
    const disasm::InstructionText text = disassembler.disassemble(isa, image.code_at(copy.address), copy.address);
    if (isa != disasm::Isa::a64 || !disasm::a64::branchless_condition(text.word)) return text.mnemonic;
    return text.mnemonic + text.operands.substr(text.operands.rfind(',') + 1);
}

void add_up(Coverage& coverage) {
    const UnmeasuredPolicy policy = coverage.unmeasured_policy;
    coverage.totals = coverage.cleanup = {};
    for (FileCoverage& file : coverage.files) {
        file.totals = {};
        for (const FunctionCoverage& function : file.functions) file.totals.functions.count(function.calls, policy);
        for (const LineCoverage& line : file.lines) {
            file.totals.lines.count(line.hits, policy);
            file.totals.branches.add(outcomes_of(line.decisions, policy));
            coverage.cleanup.branches.add(outcomes_of(line.cleanup));
        }
        for (const LineCoverage& line : file.cleanup_lines) {
            coverage.cleanup.lines.count(line.hits);
            coverage.cleanup.branches.add(outcomes_of(line.cleanup));
        }
        coverage.totals.add(file.totals);
    }
    for (CoveredBinary& binary : coverage.binaries) {
        binary.totals = {};
        for (const BareFunction& function : binary.functions) {
            if (!function.name.empty()) binary.totals.functions.count({function.ran ? 1U : 0U});
            binary.totals.branches.add(outcomes_of(function.decisions, policy));
        }
        coverage.totals.add(binary.totals);
    }
}

void check_coverage_options(const CoverageOptions& options) {
    const CoverageSources checked(options);
    open_objects(options, {});
}

Coverage measure_coverage(const decode::Profile& profile, const CoverageOptions& options) {
    CoverageSources sources(options);
    Coverage coverage{sources.root(), profile.emulated, profile.filtered, options.unmeasured_policy,
                      options.view,   profile.gaps};
    const std::vector<const decode::BinaryProfile*> chosen = choose_binaries(profile, options, coverage);
    for (const decode::BinaryProfile* binary : chosen) scan_binary(profile, *binary, options, sources, coverage);
    warn_of_several_builds(coverage);
    for (const decode::BinaryProfile& object : open_objects(options, chosen))
        scan_binary(profile, object, options, sources, coverage);
    sources.finish(coverage);
    if (coverage.files.empty() && std::ranges::all_of(coverage.binaries, &CoveredBinary::has_lines)) {
        if (sources.some_rejected().empty())
            fail("no source file is left to cover; name the ones you want with --include");
        fail("--include and --exclude leave no source file to cover; the files have names such as {}",
             join(sources.some_rejected(), ", "));
    }
    warn_of_edited_sources(coverage);
    add_up(coverage);
    return coverage;
}

}  // namespace cstrace::analysis
