#if __has_include(<catch2/catch.hpp>)
#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
#else
#include <catch2/catch_template_test_macros.hpp>
#include <catch2/catch_test_macros.hpp>
#endif

namespace {

volatile int effect;

struct Fixture {
    int value = 4;
};

}  // namespace

TEST_CASE("parses \"quoted\" text", "[parser]") {
    effect = 1;  // quoted
}

TEST_CASE(
    "has sections, and a name "
    "on two lines") {
    SECTION("first") {
        effect = 2;  // first section
    }
    SECTION("second") {
        effect = 3;  // second section
    }
}

TEST_CASE("fails", "[!mayfail]") {
    REQUIRE(effect == 0);  // throws
}

TEST_CASE_METHOD(Fixture, "uses a fixture") {
    effect = value;  // fixture
}

SCENARIO("a story") {
    effect = 5;  // story
}

TEMPLATE_TEST_CASE("takes types", "", int, char) {
    effect = sizeof(TestType);  // template
}
