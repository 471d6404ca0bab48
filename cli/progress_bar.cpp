#include "cli/progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <utility>

#include "base/text.h"

namespace cstrace::cli {

void ProgressBar::update(uint64_t done, uint64_t total) {
    using namespace std::chrono_literals;
    constexpr int width = 30;
    static const bool terminal = ::isatty(STDERR_FILENO) == 1;
    if (!terminal) return;
    if (done >= total) return erase();
    const Clock::time_point now = Clock::now();
    if (done == 0) {
        start_ = now;
        next_drawing_ = now + 500ms;
    }
    if (now < next_drawing_) return;
    next_drawing_ = now + 100ms;
    const double share = static_cast<double>(done) / static_cast<double>(total);
    const auto seconds_left =
        std::lround(std::ceil(std::chrono::duration<double>(now - start_).count() * (1 / share - 1)));
    fmt::print(stderr, "\r[{:<{}}] {:3.0f}% of {}, {}:{:02} left\x1b[K", std::string(std::lround(share * width), '#'),
               width, 100 * share, size_text(total), seconds_left / 60, seconds_left % 60);
    drawn_ = true;
}

void ProgressBar::erase() {
    if (std::exchange(drawn_, false)) std::fputs("\r\x1b[K", stderr);
}

}  // namespace cstrace::cli
