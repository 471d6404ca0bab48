#include "gdbserver/connection.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <numeric>

#include "base/files.h"
#include "base/text.h"

namespace cstrace::gdbserver {
namespace {

std::string checksum_of(std::string_view payload) {
    const Bytes bytes = as_bytes(payload);
    return fmt::format("{:02x}", std::accumulate(bytes.begin(), bytes.end(), 0U) & 0xff);
}

}  // namespace

std::optional<std::string> Connection::receive() {
    bool is_too_long = false;
    for (;;) {
        const size_t start = std::min(unread_.find('$'), unread_.size());
        if (acknowledges_ && unread_.find('-') < start) write(last_sent_);
        unread_.erase(0, start);
        const size_t end = unread_.find('#');
        if (end == std::string::npos || unread_.size() < end + 3) {
            if (end == std::string::npos && unread_.size() > longest_packet) {
                is_too_long = true;
                unread_.resize(1);
            }
            if (!read_more()) return std::nullopt;
            continue;
        }
        const std::string payload = unread_.substr(1, end - 1);
        const bool is_intact = lower_case(unread_.substr(end + 1, 2)) == checksum_of(payload);
        unread_.erase(0, end + 3);
        const bool is_refused = std::exchange(is_too_long, false) || payload.size() > longest_packet;
        if (acknowledges_) write(is_intact || is_refused ? "+" : "-");
        if (is_intact && !is_refused) return payload;
        if (is_refused || !acknowledges_) send("E01");
    }
}

void Connection::send(std::string_view payload) {
    std::string escaped;
    for (const char byte : payload) {
        const bool is_special = byte == '$' || byte == '#' || byte == '}' || byte == '*';
        if (is_special) escaped += '}';
        escaped += is_special ? static_cast<char>(byte ^ 0x20) : byte;
    }
    last_sent_ = fmt::format("${}#{}", escaped, checksum_of(escaped));
    write(last_sent_);
}

void Connection::print(std::string_view text) {
    constexpr size_t longest_part = 1024;
    for (size_t start = 0; start < text.size(); start += longest_part) {
        send('O' + to_hex(as_bytes(text.substr(start, longest_part))));
    }
}

bool Connection::is_interrupted() {
    pollfd input{input_, POLLIN};
    if (unread_.size() < longest_packet && ::poll(&input, 1, 0) > 0 && !read_more()) return true;
    return std::erase(unread_, '\x03') != 0;
}

bool Connection::read_more() {
    std::array<char, 4096> buffer{};
    const ssize_t size = TEMP_FAILURE_RETRY(::read(input_, buffer.data(), buffer.size()));
    if (size > 0) unread_.append(buffer.data(), size);
    return size > 0;
}

void Connection::write(std::string_view bytes) const { write_all(output_, as_bytes(bytes), "the debugger"); }

}  // namespace cstrace::gdbserver
