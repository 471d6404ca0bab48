// OpenCSD's C API, for the bytes of one source.
#pragma once

#include <opencsd/c_api/opencsd_c_api.h>

#include <exception>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "decode/opencsd/packet_screen.h"
#include "tracefile/trace.h"

namespace cstrace::decode {

// Each tree serves one source, because the library's cache of code is shared by a tree's trace IDs.
class OpenCsdTree {
public:
    class Client {
    public:
        virtual ~Client() = default;
        virtual void on_element(size_t /*offset*/, const ocsd_generic_trace_elem& /*element*/) {}
        // Returns how many bytes it filled.
        virtual size_t read_code(uint64_t /*address*/, std::span<uint8_t> /*into*/) { return 0; }
        virtual void on_packet(size_t /*offset*/, Bytes /*bytes*/, std::string_view /*text*/) {}
    };

    enum class Depth { packets, instructions };

    OpenCsdTree(const tracefile::Source& source, Depth depth, Client& client);
    OpenCsdTree(const OpenCsdTree&) = delete;
    OpenCsdTree& operator=(const OpenCsdTree&) = delete;
    ~OpenCsdTree();

    // False if the library refuses the source's configuration, or has crashed.
    bool usable() const { return usable_; }
    bool crashed() const { return crashed_; }
    // While an ETMv4 exception is being decoded, its preferred return address.
    std::optional<uint64_t> exception_address() const { return screen_.exception_address(); }
    // Feeds `bytes`, which lie at `offset`. After a fatal error it returns how far it got, and at a damaged packet
    // where that starts; call reset() to go on.
    std::optional<size_t> feed(size_t offset, Bytes bytes);
    // After a fatal error that the library found itself, where the ETMv4 packet that caused it starts.
    std::optional<size_t> halted_at() const { return refused_ ? std::nullopt : last_packet_; }
    void end_of_trace();
    void reset();

private:
    template <typename Call>
    void guard(Call call);
    ocsd_datapath_resp_t process(ocsd_datapath_op_t operation, size_t offset, Bytes bytes, uint32_t* used);
    bool create_decoder(const tracefile::Source& source, int flags, unsigned char& id);
    bool monitor_packets(unsigned char id, FnDefPktDataMon monitor);

    Client& client_;
    dcd_tree_handle_t tree_ = nullptr;
    ocsd_trace_protocol_t protocol_ = OCSD_PROTOCOL_UNKNOWN;
    bool usable_ = false;
    bool crashed_ = false;
    PacketScreen screen_;
    std::optional<size_t> last_packet_;
    bool refused_ = false;        // by the screen
    std::exception_ptr failure_;  // the library swallows exceptions, so they wait here
};

bool opencsd_resolves_speculation();

// What this source uses that the linked OpenCSD may decode wrongly, without a word.
std::vector<tracefile::Gap> opencsd_limits(const tracefile::Source& source);

}  // namespace cstrace::decode
