// Cobertura's coverage-04.dtd. A folder is a package, and a source file is a class.
#include <algorithm>
#include <map>

#include "base/text.h"
#include "report/coverage/formats.h"
#include "report/coverage/xml.h"

namespace cstrace::report {
namespace {

void set_rates(pugi::xml_node node, const analysis::CoverageTotals& totals) {
    const auto rate = [](const analysis::Ratio& ratio) {
        const uint64_t rounded_down = ratio.total == 0 ? 10000 : ratio.covered * 10000 / ratio.total;
        return static_cast<double>(rounded_down) / 10000;
    };
    set_attribute(node, "line-rate", rate(totals.lines));
    set_attribute(node, "branch-rate", rate(totals.branches));
    set_attribute(node, "complexity", 0);
}

// Without what is unmeasured, or on a line that is.
analysis::CoverageTotals measured_totals(const analysis::FileCoverage& file) {
    analysis::CoverageTotals totals;
    for (const analysis::LineCoverage& line : file.lines) {
        if (line.hits.unmeasured()) continue;
        totals.lines.count(line.hits);
        totals.branches.add(analysis::outcomes_of(line.decisions, analysis::UnmeasuredPolicy::ignored));
    }
    return totals;
}

void add_cobertura_line(pugi::xml_node lines, const analysis::LineCoverage& line) {
    if (line.hits.unmeasured()) return;
    const analysis::Ratio outcomes = analysis::outcomes_of(line.decisions, analysis::UnmeasuredPolicy::ignored);
    pugi::xml_node node = lines.append_child("line");
    set_attribute(node, "number", line.number);
    set_attribute(node, "hits", line.hits.count);
    set_attribute(node, "branch", outcomes.total != 0);
    if (outcomes.total == 0) return;
    set_attribute(
        node, "condition-coverage",
        fmt::format("{}% ({}/{})", outcomes.covered * 100 / outcomes.total, outcomes.covered, outcomes.total));
}

void add_cobertura_class(pugi::xml_node classes, const analysis::FileCoverage& file) {
    pugi::xml_node node = classes.append_child("class");
    set_attribute(node, "name", file.name);
    set_attribute(node, "filename", file.name);
    set_rates(node, measured_totals(file));
    pugi::xml_node methods = node.append_child("methods");
    for (const analysis::FunctionCoverage& function : file.functions) {
        if (function.calls.unmeasured()) continue;
        // As from lcov's converters, a method stands for its first line alone.
        pugi::xml_node method = methods.append_child("method");
        set_attribute(method, "name", disasm::demangle(function.name));
        set_attribute(method, "signature", "");
        const analysis::Ratio entered{function.calls.covered() ? 1U : 0U, 1};
        set_rates(method, {.lines = entered, .branches = entered});
        add_cobertura_line(method.append_child("lines"), {function.line, function.calls});
    }
    const pugi::xml_node lines = node.append_child("lines");
    for (const analysis::LineCoverage& line : file.lines) add_cobertura_line(lines, line);
}

}  // namespace

void write_coverage_cobertura(const analysis::Coverage& coverage, const CoverageLayout& /*layout*/, Output& out) {
    std::map<std::string, std::vector<const analysis::FileCoverage*>> folders;
    analysis::CoverageTotals totals;
    for (const analysis::FileCoverage& file : coverage.files) {
        const size_t slash = file.name.rfind('/');
        folders[slash == std::string::npos ? "." : file.name.substr(0, slash)].push_back(&file);
        totals.add(measured_totals(file));
    }

    pugi::xml_document document;
    add_xml_comments(document, coverage, "Cobertura");
    pugi::xml_node root = document.append_child("coverage");
    set_rates(root, totals);
    set_attribute(root, "lines-covered", totals.lines.covered);
    set_attribute(root, "lines-valid", totals.lines.total);
    set_attribute(root, "branches-covered", totals.branches.covered);
    set_attribute(root, "branches-valid", totals.branches.total);
    set_attribute(root, "version", "cstrace " CSTRACE_VERSION);
    set_attribute(root, "timestamp", 0);
    root.append_child("sources").append_child("source").text().set(xml_text(coverage.root).c_str());

    pugi::xml_node packages = root.append_child("packages");
    for (const auto& [folder, files] : folders) {
        analysis::CoverageTotals folder_totals;
        for (const analysis::FileCoverage* file : files) folder_totals.add(measured_totals(*file));
        pugi::xml_node package = packages.append_child("package");
        set_attribute(package, "name", folder);
        set_rates(package, folder_totals);
        const pugi::xml_node classes = package.append_child("classes");
        for (const analysis::FileCoverage* file : files) add_cobertura_class(classes, *file);
    }
    write_xml(document, out);
}

}  // namespace cstrace::report
