#pragma once

#include <fmt/format.h>
#include <sys/types.h>

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace cstrace {

// Buffered output to standard output, a file or memory. A file appears whole, at commit(), or not at all, and
// never in place of one that this process has read.
class Output {
public:
    // Collects everything in text().
    Output() = default;
    // An empty path or "-" is standard output.
    explicit Output(const std::string& path, mode_t permissions = 0666);
    Output(const Output&) = delete;
    Output& operator=(const Output&) = delete;
    ~Output();

    // Text of this size is written without a copy.
    static constexpr size_t flush_size = 32 << 10;

    void write(std::string_view text) {
        if (buffer_.size() + text.size() >= flush_size && fd_ >= 0) return flush(text);
        buffer_.append(text);
    }
    template <typename... Args>
    void print(fmt::format_string<Args...> format, Args&&... args) {
        write(fmt::format(format, std::forward<Args>(args)...));
    }
    void commit();

    // True on a terminal, unless NO_COLOR is set.
    bool wants_colour() const;
    const std::string& text() const { return buffer_; }

private:
    void flush(std::string_view more = {});
    void open_replacement(mode_t permissions);
    void refuse_an_input() const;

    std::string path_;
    std::string temporary_path_;
    bool nameless_ = false;  // so far, which leaves nothing behind if we are killed
    Descriptor file_;
    int fd_ = -1;
    std::string buffer_;
};

}  // namespace cstrace
