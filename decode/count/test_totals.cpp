#include "decode/count/test_totals.h"

#include <algorithm>

namespace cstrace::decode {
namespace {

template <typename Item>
void sort_distinct(std::vector<Item>& items) {
    if (!std::ranges::is_sorted(items)) std::ranges::sort(items);
    items.erase(std::unique(items.begin(), items.end()), items.end());
}

void unite(TestReach& test, const TestReach& more) {
    test.spans.insert(test.spans.end(), more.spans.begin(), more.spans.end());
    test.taken.insert(test.taken.end(), more.taken.begin(), more.taken.end());
    test.not_taken.insert(test.not_taken.end(), more.not_taken.begin(), more.not_taken.end());
    total_up(test);
}

}  // namespace

void total_up(TestReach& test) {
    sort_distinct(test.spans);
    sort_distinct(test.taken);
    sort_distinct(test.not_taken);
    size_t kept = 0;
    for (const auto& span : test.spans) {
        if (kept != 0 && span.first <= test.spans[kept - 1].second) {
            test.spans[kept - 1].second = std::max(test.spans[kept - 1].second, span.second);
        } else {
            test.spans[kept++] = span;
        }
    }
    test.spans.resize(kept);
}

void total_up(std::vector<TestReach>& tests) {
    std::ranges::sort(tests, {}, &TestReach::name);
    std::vector<TestReach> distinct;
    for (TestReach& test : tests) {
        if (!distinct.empty() && distinct.back().name == test.name) {
            unite(distinct.back(), test);
        } else {
            distinct.push_back(std::move(test));
        }
    }
    tests = std::move(distinct);
}

}  // namespace cstrace::decode
