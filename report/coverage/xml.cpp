#include "report/coverage/xml.h"

#include "base/text.h"
#include "report/coverage/words.h"

namespace cstrace::report {
namespace {

class XmlToOutput : public pugi::xml_writer {
public:
    explicit XmlToOutput(Output& out) : out_(out) {}
    void write(const void* data, size_t size) override { out_.write({static_cast<const char*>(data), size}); }

private:
    Output& out_;
};

}  // namespace

std::string xml_text(std::string_view text) { return valid_utf8(printable(text)); }

void add_xml_comments(pugi::xml_document& document, const analysis::Coverage& coverage, std::string_view format) {
    std::vector<std::string> remarks = coverage_doubts(coverage);
    if (const std::string notice = two_state_notice(coverage, format); !notice.empty()) remarks.push_back(notice + '.');
    if (coverage.emulated) remarks.emplace_back(emulation_notice);
    for (const std::string& remark : remarks)
        document.append_child(pugi::node_comment).set_value(fmt::format(" {} ", remark).c_str());
}

void write_xml(const pugi::xml_document& document, Output& out) {
    XmlToOutput writer(out);
    document.save(writer, "  ");
}

}  // namespace cstrace::report
