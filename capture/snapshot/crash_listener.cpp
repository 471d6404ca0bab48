#include "capture/snapshot/crash_listener.h"

#include <fmt/format.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>

#include "base/byte_writer.h"
#include "base/files.h"
#include "base/text.h"
#include "capture/snapshot/snapshot_log.h"

namespace cstrace::capture {
namespace {

// The kinds of event. Linux's headers have moved their names from one scope to another.
constexpr uint32_t answer_event = 0, core_dump_event = 0x40000000, exit_event = 0x80000000;
constexpr uint32_t event_offset = sizeof(nlmsghdr) + sizeof(cn_msg);

std::optional<proc_event> receive_process_event(const Descriptor& socket) {
    std::array<uint8_t, event_offset + sizeof(proc_event)> packet{};
    ssize_t size = ::recv(socket.get(), packet.data(), packet.size(), MSG_DONTWAIT);
    if (size < 0 && errno == ENOBUFS) size = ::recv(socket.get(), packet.data(), packet.size(), MSG_DONTWAIT);
    return size > ssize_t{event_offset} ? std::optional(load<proc_event>(&packet[event_offset])) : std::nullopt;
}

// The kernel answers before send() returns, or not at all.
bool subscribe(const Descriptor& socket) {
    constexpr uint32_t listen = PROC_CN_MCAST_LISTEN;
    const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = CN_IDX_PROC};
    ByteWriter request;
    request.put(nlmsghdr{.nlmsg_len = event_offset + sizeof listen, .nlmsg_type = NLMSG_DONE});
    request.put(cb_id{CN_IDX_PROC, CN_VAL_PROC}, uint32_t{0}, uint32_t{0}, uint16_t{sizeof listen}, uint16_t{0},
                listen);
    if (::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::send(socket.get(), request.bytes().data(), request.size(), 0) < 0)
        return false;
    while (const std::optional<proc_event> event = receive_process_event(socket)) {
        if (static_cast<uint32_t>(event->what) == answer_event) return event->event_data.ack.err == 0;
    }
    return false;
}

// Or every fork, exec and exit on the machine would wake us.
void hear_only_of_deaths_by_signal(const Descriptor& socket) {
    const auto load_byte = [](uint32_t offset) { return sock_filter BPF_STMT(BPF_LD | BPF_B | BPF_ABS, offset); };
    std::array<sock_filter, 7> filter{{
        load_byte(event_offset + offsetof(proc_event, what) + 3),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, core_dump_event >> 24, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, exit_event >> 24, 0, 3),
        load_byte(event_offset + offsetof(proc_event, event_data.exit.exit_code)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 0x7f, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    }};
    const sock_fprog program{filter.size(), filter.data()};
    ::setsockopt(socket.get(), SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof program);
}

}  // namespace

CrashListener::CrashListener() : socket_(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_CONNECTOR)) {
    if (!socket_ || !subscribe(socket_)) socket_ = Descriptor();
    if (socket_) hear_only_of_deaths_by_signal(socket_);
}

std::optional<CrashListener::Crash> CrashListener::next(int milliseconds) {
    if (!socket_) return std::nullopt;
    if (pollfd polled{fd(), POLLIN, 0}; milliseconds > 0) ::poll(&polled, 1, milliseconds);
    while (const std::optional<proc_event> event = receive_process_event(socket_)) {
        const auto what = static_cast<uint32_t>(event->what);
        if (what == core_dump_event) return Crash{event->event_data.coredump.process_tgid};
        const int signal = WTERMSIG(event->event_data.exit.exit_code);
        if (what == exit_event && is_crash(signal)) return Crash{event->event_data.exit.process_tgid, signal};
    }
    return std::nullopt;
}

int fatal_signal_of_zombie(pid_t pid) {
    constexpr size_t exit_code_field = 52 - 3;  // counted from the state, which follows the name
    const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
    const std::vector<std::string> fields = split(stat.substr(stat.rfind(')') + 1), ' ');
    if (fields.size() <= exit_code_field) return 0;
    return WTERMSIG(parse_number(fields[exit_code_field]).value_or(0));
}

}  // namespace cstrace::capture
