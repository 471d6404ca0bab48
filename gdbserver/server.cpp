#include "gdbserver/server.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/text.h"
#include "gdbserver/documents.h"
#include "gdbserver/monitor.h"

namespace cstrace::gdbserver {
namespace {

using analysis::Direction;

constexpr const char* error_reply = "E01";
constexpr const char* unsupported_reply = "";

// The rest of a packet. What is not as expected throws an Error.
class Fields {
public:
    explicit Fields(std::string_view text) : rest_(text) {}

    bool take(std::string_view prefix) {
        const bool is_there = rest_.starts_with(prefix);
        if (is_there) rest_.remove_prefix(prefix.size());
        return is_there;
    }
    uint64_t number() {
        uint64_t value = 0;
        const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, 16);
        require(error == std::errc());
        rest_.remove_prefix(end - rest_.data());
        return value;
    }
    // The number, if `after` follows it.
    uint64_t number_and(std::string_view after) {
        const uint64_t value = number();
        require(take(after));
        return value;
    }
    uint64_t last_number() {
        const uint64_t value = number();
        require(empty());
        return value;
    }
    std::string_view text_and(std::string_view after) {
        const std::string_view text = rest_.substr(0, rest_.find(after));
        rest_.remove_prefix(text.size());
        require(take(after));
        return text;
    }
    std::string hex_text() {
        require(rest_.size() % 2 == 0);
        std::string text;
        for (; !empty(); rest_.remove_prefix(2)) text += static_cast<char>(Fields(rest_.substr(0, 2)).last_number());
        return text;
    }
    bool empty() const { return rest_.empty(); }

    static void require(bool condition) {
        if (!condition) fail("malformed packet");
    }

private:
    std::string_view rest_;
};

class Server {
public:
    Server(Target& target, Connection& connection)
        : target_(target), connection_(connection), selected_(target.first_thread()) {}

    std::string answer(std::string_view packet) {
        Fields fields(packet);
        if (packet == "?") return stop_reply(selected_, "05", "");
        if (packet == "g") return registers(0, register_descriptions().size());
        if (packet == "vCont?") return "vCont;c;C;s;S;r";
        if (fields.take("vCont;")) return resume_as_listed(fields);
        if (packet == "c" || packet == "s" || packet == "bc" || packet == "bs") {
            const Direction direction = packet[0] == 'b' ? Direction::backward : Direction::forward;
            return resume(resumed_.value_or(selected_), {direction, packet.back() == 's'});
        }
        if (fields.take("q")) return query(fields);
        if (fields.take("p")) {
            const uint64_t number = fields.last_number();
            return number < register_descriptions().size() ? registers(number, number + 1) : error_reply;
        }
        if (fields.take("m")) return read_memory(fields);
        if (fields.take("Z") || fields.take("z")) return set_breakpoint(packet[0] == 'Z', fields);
        if (fields.take("Hc")) return resumed_ = last_thread(fields), "OK";
        if (fields.take("Hg")) return selected_ = last_thread(fields).value_or(selected_), "OK";
        if (fields.take("T")) return last_thread(fields) ? "OK" : error_reply;
        if (packet == "QStartNoAckMode") return connection_.stop_acknowledging(), "OK";
        // Nothing can be written, and execution cannot go on from another address.
        const bool is_refused = packet.find_first_of("GMPXcCsSbHg?") == 0 || packet == "vCont";
        return is_refused ? error_reply : unsupported_reply;
    }

private:
    std::string query(Fields& fields) {
        if (fields.take("Supported")) {
            return fmt::format(
                "PacketSize={:x};QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;vContSupported+;"
                "qXfer:features:read+;qXfer:libraries-svr4:read+;qXfer:threads:read+;qXfer:exec-file:read+;"
                "qXfer:auxv:read+",
                Connection::longest_packet);
        }
        if (fields.take("Xfer:")) return transfer(fields);
        if (fields.take("Rcmd,")) return monitor(fields.hex_text());
        if (fields.take("Offsets")) {
            return fmt::format("Text={0:x};Data={0:x};Bss={0:x}", target_.modules().files().front().bias);
        }
        if (fields.take("Attached")) return "1";
        if (fields.take("C") && fields.empty()) return fmt::format("QC{:x}", target_.threads()[selected_].id);
        return unsupported_reply;
    }

    std::string transfer(Fields& fields) {
        const std::optional<std::string> document = make_document(target_, fields.text_and(":read:"));
        if (!document) return unsupported_reply;
        fields.text_and(":");
        const uint64_t offset = fields.number_and(",");
        const std::string part = document->substr(std::min<uint64_t>(offset, document->size()), fields.last_number());
        return (offset + part.size() < document->size() ? 'm' : 'l') + part;
    }

    std::string monitor(const std::string& command) {
        try {
            connection_.print(run_monitor_command(target_, selected_, command));
        } catch (const Error& error) {
            connection_.print(fmt::format("cstrace: {}\n", printable(error.what())));
        }
        return "OK";
    }

    std::string registers(size_t first, size_t end) {
        const std::map<unsigned, uint64_t>& known = target_.stack(selected_).registers;
        std::string text;
        for (size_t number = first; number < end; ++number) {
            const size_t size = register_descriptions()[number].size;
            const auto value = number <= InventedStack::program_counter ? known.find(number) : known.end();
            text += value == known.end() ? std::string(2 * size, 'x')
                                         : to_hex({reinterpret_cast<const uint8_t*>(&value->second), size});
        }
        return text;
    }

    std::string read_memory(Fields& fields) {
        const uint64_t address = fields.number_and(",");
        const std::string bytes =
            target_.read_memory(address, std::min<uint64_t>(fields.last_number(), Connection::longest_packet / 2));
        return bytes.empty() ? error_reply : to_hex(as_bytes(bytes));
    }

    // Types 2 to 4 are watchpoints, which need data.
    std::string set_breakpoint(bool is_set, Fields& fields) {
        const uint64_t type = fields.number_and(",");
        const uint64_t address = fields.number_and(",");
        fields.last_number();
        if (type > 1) return error_reply;
        is_set ? target_.add_breakpoint(address) : target_.remove_breakpoint(address);
        return "OK";
    }

    // Nothing for "any" or "all".
    std::optional<size_t> thread(Fields& fields) const {
        const uint64_t id = fields.take("-1") ? 0 : fields.number();
        if (id == 0) return std::nullopt;
        const auto found = std::ranges::find(target_.threads(), id, &Target::Thread::id);
        Fields::require(found != target_.threads().end());
        return found - target_.threads().begin();
    }

    std::optional<size_t> last_thread(Fields& fields) const {
        const std::optional<size_t> found = thread(fields);
        Fields::require(fields.empty());
        return found;
    }

    // The first action is that of the thread that the user is in. The others stay where they are.
    std::string resume_as_listed(Fields& fields) {
        Motion motion;
        if (fields.take("r")) {
            motion = {Direction::forward, true, fields.number_and(","), fields.number()};
        } else if (fields.take("S")) {
            motion.is_step = true;
            fields.number();  // a signal
        } else if (fields.take("C")) {
            fields.number();
        } else {
            motion.is_step = fields.take("s");
            Fields::require(motion.is_step || fields.take("c"));
        }
        const std::optional<size_t> named = fields.take(":") ? thread(fields) : std::nullopt;
        Fields::require(fields.empty() || fields.take(";"));
        return resume(named.value_or(selected_), motion);
    }

    std::string resume(size_t thread, const Motion& motion) {
        const Halt halt = target_.move(thread, motion, [this] { return connection_.is_interrupted(); });
        connection_.print(halt.message);
        selected_ = thread;
        switch (halt.reason) {
        case Halt::Reason::step: break;
        case Halt::Reason::breakpoint: return stop_reply(thread, "05", "swbreak:;");
        case Halt::Reason::obstacle: return stop_reply(thread, "00", "");
        case Halt::Reason::interrupt: return stop_reply(thread, "02", "");
        case Halt::Reason::libraries: return stop_reply(thread, "05", "library:;");
        case Halt::Reason::limit:
            return stop_reply(thread, "05",
                              motion.direction == Direction::forward ? "replaylog:end;" : "replaylog:begin;");
        }
        return stop_reply(thread, "05", "");
    }

    std::string stop_reply(size_t thread, std::string_view signal, std::string_view reason) const {
        return fmt::format("T{}thread:{:x};{}", signal, target_.threads()[thread].id, reason);
    }

    Target& target_;
    Connection& connection_;
    size_t selected_;
    std::optional<size_t> resumed_;
};

}  // namespace

void serve(Target& target, Connection& connection) {
    Server server(target, connection);
    while (const std::optional<std::string> packet = connection.receive()) {
        if (*packet == "k") return;
        if (*packet == "D" || packet->starts_with("D;") || packet->starts_with("vKill;")) return connection.send("OK");
        std::string reply;
        try {
            reply = server.answer(*packet);
        } catch (const Error&) {
            reply = error_reply;
        }
        connection.send(reply);
    }
}

}  // namespace cstrace::gdbserver
