// Ordinary C++ with a lot of library code behind it: writes a server's log, parses it and sums it up.
//
//     bigcxx [ROUNDS]
#include <array>
#include <iomanip>
#include <iostream>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <string>

namespace {

struct Totals {
    long requests = 0;
    long failures = 0;
    double seconds = 0;
};

std::string write_log(std::minstd_rand& random) {
    const std::array methods{"GET", "PUT", "POST"};
    const std::array folders{"users", "orders", "images", "search", "static"};
    std::ostringstream log;
    for (int line = 0; line < 200; ++line) {
        log << "10.0." << random() % 4 << '.' << random() % 256 << ' ' << methods[random() % methods.size()] << " /"
            << folders[random() % folders.size()] << '/' << std::hex << random() % 4096 << std::dec << ' '
            << (random() % 10 == 0 ? 404 : 200) << ' ' << std::fixed << std::setprecision(3)
            << static_cast<double>(random() % 2000) / 1000 << "s\n";
    }
    return log.str();
}

void add_log(const std::string& log, std::map<std::string, Totals>& totals) {
    const std::regex pattern(R"((\d+(?:\.\d+){3}) (GET|PUT|POST) /(\w+)/[0-9a-f]+ (\d{3}) ([\d.]+)s)");
    std::istringstream lines(log);
    std::smatch fields;
    for (std::string line; std::getline(lines, line);) {
        if (!std::regex_match(line, fields, pattern)) continue;
        Totals& entry = totals[fields.str(2) + ' ' + fields.str(3)];
        ++entry.requests;
        entry.failures += fields[4] == "200" ? 0 : 1;
        entry.seconds += std::stod(fields.str(5));
    }
}

void summarise(long rounds) {
    std::minstd_rand random;
    std::map<std::string, Totals> totals;
    for (long round = 0; round < rounds; ++round) add_log(write_log(random), totals);
    for (const auto& [name, entry] : totals) {
        std::cout << std::left << std::setw(12) << name << std::right << std::setw(7) << entry.requests << " requests"
                  << std::setw(6) << entry.failures << " failed" << std::setw(10) << entry.seconds << " s\n";
    }
}

}  // namespace

int main(int argc, char** argv) {
    try {
        summarise(argc > 1 ? std::stol(argv[1]) : 1);
    } catch (const std::exception& error) {
        std::cerr << "bigcxx: " << error.what() << '\n';
        return 1;
    }
}
