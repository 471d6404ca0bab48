// Templates, lambdas, virtual calls, a cold path, a stack protector and an exception, for comparing with gcov.
#include <cstdio>
#include <cstdlib>
#include <vector>

template <typename T>
T clamp_to(T value, T low, T high) {
    if (value < low) return low;
    if (value > high) return high;
    return value;
}

struct Shape {
    virtual int area() const = 0;
};

struct Square : Shape {
    int side = 0;
    int area() const override {
        if (side < 0) return 0;
        return side * side;
    }
};

static int halve(int value) {
    if (value % 2 != 0) throw value;
    return value / 2;
}

[[gnu::cold, gnu::noinline]] void complain(int value) { std::fprintf(stderr, "odd: %d\n", value); }

int never_called(int value) {
    if (value > 3) return std::puts("large");
    return std::puts("small");
}

int main(int argc, char** argv) {
    const int rounds = argc > 1 ? std::atoi(argv[1]) : 20;
    char label[64];
    std::vector<int> areas;
    Square square;
    const Shape& shape = square;
    for (int i = 0; i < rounds; ++i) {
        square.side = clamp_to(i - 3, -1, 9);
        areas.push_back(shape.area());
    }
    const auto if_large = [rounds](int area) {
        if (area > rounds && area % 3 == 0) return area;
        return 0;
    };
    double total = 0;
    for (const int area : areas) {
        if (if_large(area)) total += clamp_to(area * 0.5, 0.0, 30.0);
        if (area == 1000) complain(area);
    }
    try {
        total += halve(rounds + 1);
    } catch (int odd) {
        total -= odd;
    }
    std::snprintf(label, sizeof label, "%f", total);
    return std::puts(label) < 0;
}
