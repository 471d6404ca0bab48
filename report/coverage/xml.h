// What the XML formats have in common.
#pragma once

#include <fmt/format.h>
#include <pugixml.hpp>
#include <string>
#include <string_view>

#include "analysis/coverage/coverage.h"
#include "base/output.h"

namespace cstrace::report {

// XML has no way to write a control character or a byte that is not UTF-8, so these are replaced.
std::string xml_text(std::string_view text);

template <typename Value>
void set_attribute(pugi::xml_node node, const char* name, const Value& value) {
    node.append_attribute(name).set_value(xml_text(fmt::format("{}", value)).c_str());
}

// What `format` has no element for: doubts, emulation, and how much is unmeasured.
void add_xml_comments(pugi::xml_document& document, const analysis::Coverage& coverage, std::string_view format);

void write_xml(const pugi::xml_document& document, Output& out);

}  // namespace cstrace::report
