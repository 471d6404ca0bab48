// Each writes the same bytes for the same coverage.
#pragma once

#include <string>
#include <vector>

#include "analysis/coverage/coverage.h"
#include "base/output.h"

namespace cstrace::report {

struct CoverageLayout {
    bool summary_only = false;    // text and Markdown: leave out what is missing, line by line
    bool relative_paths = false;  // LCOV
};

void write_coverage_text(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);
void write_coverage_markdown(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);
void write_coverage_json(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);
// Needs CoverageOptions::keep_code.
void write_coverage_html(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);
// These three have no place for a binary without source lines.
void write_coverage_lcov(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);
void write_coverage_cobertura(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);
void write_coverage_sonarqube(const analysis::Coverage& coverage, const CoverageLayout& layout, Output& out);

}  // namespace cstrace::report
