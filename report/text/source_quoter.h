// Source lines, as the listings show them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "analysis/source_map.h"
#include "disasm/image.h"

namespace cstrace::report {

// A source file is read from where `map` puts it, or else from below each of `roots`, or else from its own path.
struct SourceSearch {
    std::vector<std::string> roots;
    analysis::SourceMap map;
    std::function<void(const std::string&)> on_warning = [](const std::string&) {};
};

// Reads each source file once, and warns once of each that may have changed since it was compiled.
class SourceQuoter {
public:
    explicit SourceQuoter(SourceSearch search) : search_(std::move(search)) {}

    // "demo.c:7  return 0;", or only the place if the text cannot be read. `line` is one of `image`.
    std::string quote(const disasm::SourceLine& line, const disasm::Image& image);

private:
    struct File {
        std::string path;  // on this machine; empty if it was not found
        std::vector<std::string> lines;
        bool warned = false;
    };

    File read(const std::string& compiled_path, const disasm::Image& image) const;

    SourceSearch search_;
    std::map<std::string, File, std::less<>> files_;
};

}  // namespace cstrace::report
