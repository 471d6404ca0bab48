#include "analysis/review/test_functions.h"

#include <fmt/format.h>
#include <fnmatch.h>
#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "analysis/names.h"
#include "base/files.h"
#include "base/text.h"

namespace cstrace::analysis {
namespace {

bool is_identifier_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// "c" for "a::b::c".
std::string_view last_name_part(std::string_view name) {
    const size_t colons = name.rfind("::");
    return colons == std::string_view::npos ? name : name.substr(colons + 2);
}

// "a::b" for "a::b::c".
std::string_view enclosing_scope(std::string_view name) {
    const size_t colons = name.rfind("::");
    return colons == std::string_view::npos ? "" : name.substr(0, colons);
}

// "<int>" for "Stack_Pops_Test<int>::TestBody()"; empty if there are none.
std::string_view template_arguments(std::string_view demangled) {
    const size_t open = demangled.find('<'), close = demangled.rfind('>');
    return open < close && close != std::string_view::npos ? demangled.substr(open, close + 1 - open) : "";
}

// TEST(Suite, Name) defines the class Suite_Name_Test.
class GoogleTestNames {
public:
    explicit GoogleTestNames(const disasm::Image& image) : image_(image) {}

    std::optional<TestFunction> recognise(std::string_view demangled) {
        if (demangled.starts_with("testing::TestInfo::Run()")) return TestFunction{TestFunction::Kind::runner};
        if (demangled.ends_with("::TestBody()")) return of_class(demangled.substr(0, demangled.rfind("::")));
        // A test that its fixture skips never reaches its body, but its factory still runs.
        constexpr std::string_view factory = "testing::internal::TestFactoryImpl<", create = ">::CreateTest()";
        if (!demangled.starts_with(factory) || !demangled.ends_with(create)) return std::nullopt;
        return of_class(trim(demangled.substr(factory.size(), demangled.size() - factory.size() - create.size())));
    }

private:
    std::optional<TestFunction> of_class(std::string_view type) {
        constexpr std::string_view suffix = "_Test", typed_suite = "gtest_suite_";
        const std::string_view qualified = type.substr(0, type.find('<'));
        const std::string_view scope = last_name_part(enclosing_scope(qualified));
        std::string name(last_name_part(qualified));
        if (scope.starts_with(typed_suite)) {
            // TYPED_TEST_P(Suite, Name) defines gtest_suite_Suite_::Name.
            name = fmt::format("{}.{}", scope.substr(typed_suite.size(), scope.size() - typed_suite.size() - 1), name);
        } else if (name.ends_with(suffix)) {
            name.resize(name.size() - suffix.size());
            if (const size_t split = find_split(name); split != std::string::npos) name[split] = '.';
        } else {
            return std::nullopt;
        }
        return TestFunction{TestFunction::Kind::body, name.append(template_arguments(type))};
    }

    // Which underscore of "Json_Reader_takes_null" ends the suite's name. The binary holds both names as strings.
    size_t find_split(std::string_view joined) {
        const size_t first = joined.find('_');
        if (first == joined.rfind('_')) return first;
        for (size_t split = first; split != std::string_view::npos; split = joined.find('_', split + 1)) {
            if (has_string(joined.substr(0, split)) && has_string(joined.substr(split + 1))) return split;
        }
        return first;
    }

    // The linker stores a string as the end of a longer one where it can, so this searches by endings.
    bool has_string(std::string_view text) {
        if (reversed_strings_.empty()) read_strings();
        const std::string reversed(text.rbegin(), text.rend());
        const auto found = std::ranges::lower_bound(reversed_strings_, reversed);
        return found != reversed_strings_.end() && found->starts_with(reversed);
    }

    void read_strings() {
        reversed_strings_.emplace_back();
        for (const disasm::Segment& segment : image_.segments()) {
            const std::string_view bytes = as_text(segment.bytes);
            for (auto end = bytes.rbegin(); (end = std::find(end, bytes.rend(), '\0')) != bytes.rend();) {
                const auto start = std::find_if_not(++end, bytes.rend(), is_identifier_character);
                if (start != end) reversed_strings_.emplace_back(end, start);
            }
        }
        std::ranges::sort(reversed_strings_);
    }

    const disasm::Image& image_;
    std::vector<std::string> reversed_strings_;  // of the identifiers that end at a zero byte
};

// TEST_CASE("name") defines a function with a numbered name, so the test's own name is read from the source.
class Catch2Names {
public:
    explicit Catch2Names(const disasm::Image& image) : image_(image) {}

    std::optional<TestFunction> recognise(const decode::FunctionCount& function) {
        if (!is_test_case(function.name)) return std::nullopt;
        const std::optional<disasm::SourceLine> line = image_.line_at(function.address);
        std::string name =
            line ? name_in_source(*line) : fmt::format("{}+{:#x}", file_name(image_.file()), function.address);
        if (const std::string_view types = template_arguments(function.name); !types.empty()) {
            name += fmt::format(" - {}", trim(types.substr(1, types.size() - 2)));
        }
        return TestFunction{TestFunction::Kind::body, name};
    }

private:
    static bool is_test_case(std::string_view demangled) {
        // Of versions 2 and 3. Before 2.13.5 there were more underscores.
        constexpr std::array<std::string_view, 5> stems{"C_A_T_C_H_T_E_S_T_", "C_A_T_C_H____T_E_",
                                                        "C_A_T_C_H_T_E_M_P_L_A_T_E_", "CATCH2_INTERNAL_TEST_",
                                                        "CATCH2_INTERNAL_TEMPLATE_TEST_"};
        const auto has_stem = [&](std::string_view text) {
            return std::ranges::any_of(
                stems, [&](std::string_view stem) { return text.find(stem) != std::string_view::npos; });
        };
        if (!demangled.ends_with("()") || !has_stem(demangled)) return false;
        const std::string bare = bare_name(demangled);
        const std::string_view name = last_name_part(bare), scope = last_name_part(enclosing_scope(bare));
        // A test with a fixture is the method test(). The classes that register templates have such names too.
        return has_stem(scope) ? name == "test" : has_stem(name);
    }

    // The function starts on the line of its macro, or a few lines further on.
    std::string name_in_source(const disasm::SourceLine& start) {
        constexpr size_t longest_macro = 8;
        const auto [file, is_new] = sources_.try_emplace(start.file);
        if (is_new) file->second = lines_of(read_file(std::string(start.file)).value_or(""));
        const std::vector<std::string>& lines = file->second;
        std::string macro;
        for (size_t number = start.line; number > 0 && number <= lines.size() && start.line - number < longest_macro;
             --number) {
            macro.insert(0, lines[number - 1]);
            const size_t word = std::min(macro.find("TEST_CASE"), macro.find("SCENARIO"));
            if (word == std::string::npos) continue;
            if (number == start.line && number < lines.size()) macro += lines[number];
            const std::string name = first_string_literal(std::string_view(macro).substr(word));
            if (name.empty()) break;
            return macro[word] == 'S' ? "Scenario: " + name : name;
        }
        return fmt::format("{}:{}", file_name(start.file), start.line);
    }

    // Among a macro's arguments. Literals in a row are joined, as the compiler joins them.
    static std::string first_string_literal(std::string_view code) {
        std::string text;
        code = code.substr(std::min(code.find_first_of("\"{"), code.size()));
        while (code.starts_with('"')) {
            size_t i = 1;
            for (; i < code.size() && code[i] != '"'; ++i)
                text += code[code[i] == '\\' && i + 1 < code.size() ? ++i : i];
            code = trim(code.substr(std::min(i + 1, code.size())));
        }
        return text;
    }

    const disasm::Image& image_;
    std::map<std::string_view, std::vector<std::string>> sources_;
};

}  // namespace

bool matches_test_pattern(const std::vector<std::string>& patterns, const std::string& demangled) {
    // Neither a stub nor the rarely run part of a function is ever the start of a test.
    if (patterns.empty() || demangled.ends_with("@plt") || demangled.find(".cold") != std::string::npos) return false;
    const std::string bare = bare_name(demangled);
    const std::string unqualified(last_name_part(bare));
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return std::ranges::any_of(std::array{&demangled, &bare, &unqualified}, [&](const std::string* name) {
            return ::fnmatch(pattern.c_str(), name->c_str(), 0) == 0;
        });
    });
}

std::map<uint64_t, TestFunction> find_test_functions(const decode::BinaryProfile& binary,
                                                     const std::vector<std::string>& patterns) {
    std::map<uint64_t, TestFunction> found;
    GoogleTestNames google_test(*binary.image);
    Catch2Names catch2(*binary.image);
    for (const decode::FunctionCount& function : binary.functions) {
        std::optional<TestFunction> test;
        if (matches_test_pattern(patterns, function.name)) {
            test = {TestFunction::Kind::matched, bare_name(function.name)};
        } else if (patterns.empty() && !function.name.ends_with("@plt")) {
            test = google_test.recognise(function.name);
            if (!test) test = catch2.recognise(function);
        }
        if (test) found.emplace(function.address, std::move(*test));
    }
    return found;
}

}  // namespace cstrace::analysis
