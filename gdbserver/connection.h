// The framing of GDB's remote serial protocol: $PAYLOAD#CHECKSUM.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cstrace::gdbserver {

class Connection {
public:
    static constexpr size_t longest_packet = 16 << 10;

    // Owns neither descriptor.
    Connection(int input, int output) : input_(input), output_(output) {}

    // Nothing once the debugger has gone. A packet that is damaged or too long is refused here.
    std::optional<std::string> receive();
    void send(std::string_view payload);
    // Shows `text` in the debugger, while the target runs or a monitor command does.
    void print(std::string_view text);
    // Before the first packet is answered: GDB gives up after two seconds of silence.
    void keep_alive() const { write("+"); }
    void stop_acknowledging() { acknowledges_ = false; }
    // Whether the user has pressed Ctrl-C, or the debugger has gone. Does not wait.
    bool is_interrupted();

private:
    bool read_more();
    void write(std::string_view bytes) const;

    int input_;
    int output_;
    std::string unread_;
    std::string last_sent_;
    bool acknowledges_ = true;
};

}  // namespace cstrace::gdbserver
