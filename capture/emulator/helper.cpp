#include "capture/emulator/helper.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/byte_writer.h"
#include "base/error.h"

namespace cstrace::capture {
namespace {

constexpr size_t longest_helper_text = 8 << 10;

void close_all_but(const std::vector<int>& kept) {
    const int highest = std::ranges::max(kept);
    for (int fd = 0; fd < highest; ++fd) {
        if (std::ranges::count(kept, fd) == 0) ::close(fd);
    }
    ::closefrom(highest + 1);
}

}  // namespace

std::pair<HelperSocket, HelperSocket> HelperSocket::make_pair() {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket");
    std::pair<HelperSocket, HelperSocket> pair;
    pair.first.socket_ = Descriptor(ends[0]);
    pair.second.socket_ = Descriptor(ends[1]);
    return pair;
}

void HelperSocket::send(const HelperMessage& message) const {
    ByteWriter packet;
    packet.put(message.kind, message.pid, message.signal);
    for (const std::string* whole : {&message.text, &message.explanation}) {
        const std::string_view text = std::string_view(*whole).substr(0, longest_helper_text);
        packet.put(uint64_t{text.size()}).append(as_bytes(text));
    }
    TEMP_FAILURE_RETRY(::send(fd(), packet.bytes().data(), packet.size(), MSG_NOSIGNAL));
}

std::optional<HelperMessage> HelperSocket::receive(int milliseconds) {
    pollfd polled{fd(), POLLIN, 0};
    if (closed_ || TEMP_FAILURE_RETRY(::poll(&polled, 1, milliseconds)) <= 0) return std::nullopt;
    std::array<uint8_t, 3 * longest_helper_text> packet;
    ssize_t size = ::recv(fd(), packet.data(), packet.size(), 0);
    // A peer that ends without reading all of ours causes this error once, ahead of its last messages.
    if (size < 0 && errno == ECONNRESET) size = ::recv(fd(), packet.data(), packet.size(), 0);
    closed_ = size <= 0;
    if (closed_) return std::nullopt;
    ByteReader in(Bytes(packet).first(size), "a helper's message");
    return HelperMessage{in.read<HelperMessage::Kind>(), in.read<int32_t>(), in.read<int32_t>(),
                         in.text(in.read<uint64_t>()), in.text(in.read<uint64_t>())};
}

HelperProcess::HelperProcess(Parent parent, const std::vector<int>& kept, const std::function<void()>& work)
    : child_(::fork()) {
    if (child_ < 0) fail_errno("cannot start a helper process");
    if (child_ > 0) {
        if (parent == Parent::init) TEMP_FAILURE_RETRY(::waitpid(std::exchange(child_, -1), nullptr, 0));
        return;
    }
    ::setsid();
    if (parent == Parent::init && ::fork() > 0) ::_exit(0);
    for (const int signal : {SIGHUP, SIGINT, SIGTERM}) ::signal(signal, SIG_IGN);  // it ends when its work does
    close_all_but(kept);
    try {
        work();
    } catch (...) {
        ::_exit(1);  // the stack above belongs to the parent, and must not be unwound
    }
    ::_exit(0);
}

HelperProcess::~HelperProcess() {
    constexpr int tries = 200, microseconds = 250;
    for (int i = 0; child_ > 0 && i < tries && ::waitpid(child_, nullptr, WNOHANG) == 0; ++i) ::usleep(microseconds);
}

}  // namespace cstrace::capture
