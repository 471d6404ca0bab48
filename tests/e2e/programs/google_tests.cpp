// Each test reaches lines of its own, in a way that a tracker of calls could lose.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>
#include <thread>

namespace {

volatile int effect;

[[gnu::noinline]] void shared() {
    effect = 1;  // shared
}

[[gnu::noinline]] void throws() {
    effect = 2;  // throws
    throw std::runtime_error("as planned");
}

class Fixture : public testing::Test {
protected:
    void SetUp() override {
        effect = 3;  // set-up
    }
    void TearDown() override {
        effect = 4;  // tear-down
    }
};

class Skipping : public testing::Test {
    void SetUp() override { GTEST_SKIP(); }
};

template <typename Number>
class Typed : public testing::Test {};

class Values : public testing::TestWithParam<int> {};

}  // namespace

TEST(Plain, Calls) { shared(); }

TEST(Json_Reader, takes_null) {
    shared();
    effect = 5;  // underscores
}

TEST(Plain, Throws) { EXPECT_THROW(throws(), std::runtime_error); }

TEST(Plain, StartsAThread) {
    std::thread([] {
        std::thread([] {
            effect = 6;  // thread
        }).join();
    }).join();
}

TEST(Plain, StartsAnotherThread) { std::thread(shared).join(); }

TEST(Plain, Forks) {
    if (fork() == 0) {
        effect = 7;  // child
        _exit(0);
    }
    wait(nullptr);
}

TEST_F(Fixture, Runs) { shared(); }

TEST_F(Skipping, NeverRuns) { shared(); }

TYPED_TEST_SUITE(Typed, int);
TYPED_TEST(Typed, Adds) { effect = TypeParam{8}; }

TEST_P(Values, Stores) { effect = GetParam(); }
INSTANTIATE_TEST_SUITE_P(Small, Values, testing::Values(1, 2));
