// Prints the ten branches that were taken most often: hottest_edges [TRACE]
#include <cstrace/trace.h>

#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>

static std::string describe(cstrace::Trace& trace, uint32_t binary, uint64_t address) {
    const cstrace::Location place = trace.locate(binary, address);
    std::ostringstream text(place.function, std::ios::ate);
    if (place.function.empty()) text << "0x" << std::hex << address << std::dec;
    if (!place.file.empty()) text << " (" << place.file << ':' << place.line << ')';
    return text.str();
}

int main(int argc, char** argv) try {
    cstrace::Trace trace(argc > 1 ? argv[1] : "perf.data");
    const cstrace::Profile profile = trace.profile();
    std::vector<cstrace::Edge> edges = profile.edges();
    std::ranges::stable_sort(edges, std::greater(), &cstrace::Edge::count);
    edges.resize(std::min<size_t>(edges.size(), 10));
    for (const cstrace::Edge& edge : edges) {
        std::cout << std::setw(12) << edge.count << "  " << describe(trace, edge.binary, edge.from) << " -> "
                  << describe(trace, edge.to_binary, edge.to) << '\n';
    }
    for (const cstrace::Gap& gap : profile.gaps()) {
        std::cerr << "not complete: " << gap.cause << ": " << gap.detail << ". " << gap.remedy << '\n';
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
}
