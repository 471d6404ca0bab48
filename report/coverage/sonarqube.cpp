// SonarQube's generic format for test coverage, which sonar.coverageReportPaths reads.

#include "report/coverage/formats.h"
#include "report/coverage/xml.h"

namespace cstrace::report {

void write_coverage_sonarqube(const analysis::Coverage& coverage, const CoverageLayout& /*layout*/, Output& out) {
    pugi::xml_document document;
    add_xml_comments(document, coverage, "SonarQube");
    pugi::xml_node root = document.append_child("coverage");
    set_attribute(root, "version", 1);
    for (const analysis::FileCoverage& file : coverage.files) {
        pugi::xml_node file_node = root.append_child("file");
        set_attribute(file_node, "path", file.name);
        for (const analysis::LineCoverage& line : file.lines) {
            if (line.hits.unmeasured()) continue;
            const pugi::xml_node node = file_node.append_child("lineToCover");
            set_attribute(node, "lineNumber", line.number);
            set_attribute(node, "covered", line.hits.covered());
            const analysis::Ratio outcomes = analysis::outcomes_of(line.decisions, analysis::UnmeasuredPolicy::ignored);
            if (outcomes.total == 0) continue;
            set_attribute(node, "branchesToCover", outcomes.total);
            set_attribute(node, "coveredBranches", outcomes.covered);
        }
    }
    write_xml(document, out);
}

}  // namespace cstrace::report
