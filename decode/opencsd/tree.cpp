#include "decode/opencsd/tree.h"

#include <fmt/format.h>

#include <array>
#include <csetjmp>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "decode/opencsd/crash.h"

namespace cstrace::decode {
namespace {

// The library's lists of trees and decoders are unlocked globals.
std::mutex library_mutex;
// Where to go if the library crashes. Null while this thread runs our own code.
thread_local sigjmp_buf* crash_exit = nullptr;

using Version = std::array<uint32_t, 3>;
constexpr Version speculation_fixed_in{1, 6, 1};

bool has_opencsd(const Version& version) {
    return ocsd_get_version() >= (version[0] << 16 | version[1] << 8 | version[2]);
}

struct Architecture {
    ocsd_arch_version_t version;
    ocsd_core_profile_t profile;
};

// With plain ARCH_V8, OpenCSD runs through RETAA and its kin as if they were no branches. Older cores never execute
// them.
Architecture architecture_of(tracefile::Core core) {
    using tracefile::Core;
    switch (core) {
    case Core::v7a: return {ARCH_V7, profile_CortexA};
    case Core::v7r: return {ARCH_V7, profile_CortexR};
    case Core::v7m: return {ARCH_V7, profile_CortexM};
    case Core::v8r: return {ARCH_AA64, profile_CortexR};
    case Core::v8m:
    case Core::v8_1m: return {ARCH_V8, profile_CortexM};
    case Core::v8a: break;
    }
    return {ARCH_AA64, profile_CortexA};
}

}  // namespace

bool is_inside_opencsd() { return crash_exit != nullptr; }

void abandon_opencsd() { ::siglongjmp(*crash_exit, 1); }

template <typename Call>
void OpenCsdTree::guard(Call call) {
    if (failure_) return;
    sigjmp_buf* const exit = std::exchange(crash_exit, nullptr);
    try {
        call();
    } catch (...) {
        failure_ = std::current_exception();
    }
    crash_exit = exit;
}

OpenCsdTree::OpenCsdTree(const tracefile::Source& source, Depth depth, Client& client)
    : client_(client), screen_(source.registers.idr8 != 0) {
    static constexpr auto self = [](const void* context) {
        return static_cast<OpenCsdTree*>(const_cast<void*>(context));
    };
    const std::lock_guard lock(library_mutex);
    ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, 0);  // or every error would write to one shared object
    tree_ = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);
    unsigned char id = 0;
    const int flags = depth == Depth::packets ? OCSD_CREATE_FLG_PACKET_PROC : OCSD_CREATE_FLG_FULL_DECODER;
    if (tree_ == nullptr || !create_decoder(source, flags, id)) return;

    if (depth == Depth::packets) {
        const FnDefPktDataMon monitor = [](const void* context, ocsd_datapath_op_t operation, ocsd_trc_index_t index,
                                           const void* packet, uint32_t size, const uint8_t* bytes) {
            if (operation != OCSD_OP_DATA) return;
            std::array<char, 512> text{};
            ocsd_pkt_str(self(context)->protocol_, packet, text.data(), text.size());
            self(context)->guard([&] { self(context)->client_.on_packet(index, {bytes, size}, text.data()); });
        };
        usable_ = monitor_packets(id, monitor);
        return;
    }
    // The monitor sees each packet before the decoder does, and the library takes an exception for a fatal error.
    const FnDefPktDataMon screen = [](const void* context, ocsd_datapath_op_t operation, ocsd_trc_index_t index,
                                      const void* packet, uint32_t /*size*/, const uint8_t* /*bytes*/) {
        if (operation != OCSD_OP_DATA) return;
        self(context)->last_packet_ = index;
        if (self(context)->screen_.admits(*static_cast<const ocsd_etmv4_i_pkt*>(packet))) return;
        self(context)->refused_ = true;
        throw std::invalid_argument("damaged packet");
    };
    if (is_etmv4_family(source.protocol) && !monitor_packets(id, screen)) return;
    const FnTraceElemIn deliver = [](const void* context, ocsd_trc_index_t index, uint8_t /*id*/,
                                     const ocsd_generic_trace_elem* element) {
        self(context)->guard([&] { self(context)->client_.on_element(index, *element); });
        return self(context)->failure_ ? OCSD_RESP_FATAL_SYS_ERR : OCSD_RESP_CONT;
    };
    const Fn_MemAcc_CB read = [](const void* context, ocsd_vaddr_t address, ocsd_mem_space_acc_t /*space*/,
                                 uint32_t size, uint8_t* into) {
        uint32_t filled = 0;
        self(context)->guard([&] { filled = self(context)->client_.read_code(address, {into, size}); });
        return filled;
    };
    usable_ = ocsd_dt_set_gen_elem_outfn(tree_, deliver, this) == OCSD_OK &&
              ocsd_dt_add_callback_mem_acc(tree_, 0, ~ocsd_vaddr_t{0}, OCSD_MEM_SPACE_ANY, read, this) == OCSD_OK;
}

bool OpenCsdTree::monitor_packets(unsigned char id, FnDefPktDataMon monitor) {
    return ocsd_dt_attach_packet_callback(tree_, id, OCSD_C_API_CB_PKT_MON, reinterpret_cast<void*>(monitor), this) ==
           OCSD_OK;
}

bool OpenCsdTree::create_decoder(const tracefile::Source& source, int flags, unsigned char& id) {
    constexpr uint32_t trace_id = 1;  // any valid one will do, as the frames are gone
    const tracefile::Registers& registers = source.registers;
    const auto [version, profile] = architecture_of(source.core);
    const auto create = [&](ocsd_trace_protocol_t protocol, const char* name, const auto& config) {
        protocol_ = protocol;
        return ocsd_dt_create_decoder(tree_, name, flags, &config, &id) == OCSD_OK;
    };
    const auto create_etmv4 = [&, version = version, profile = profile](uint32_t idr1) {
        // On an empty return stack, OpenCSD 1.3.3 resets its decoder and goes on with the elements that it has freed.
        if (flags != OCSD_CREATE_FLG_PACKET_PROC && (registers.config & etm::config::return_stack) != 0)
            flags |= OCSD_OPFLG_PKTDEC_HALT_BAD_PKTS;
        return create(OCSD_PROTOCOL_ETMV4I, OCSD_BUILTIN_DCD_ETMV4I,
                      ocsd_etmv4_cfg{registers.idr0, idr1, registers.idr2, registers.idr8, 0, 0, 0, 0, 0,
                                     registers.config, trace_id, version, profile});
    };
    switch (source.protocol) {
    case tracefile::Protocol::etmv3:
        return create(OCSD_PROTOCOL_ETMV3, OCSD_BUILTIN_DCD_ETMV3,
                      ocsd_etmv3_cfg{registers.idr1, registers.config, registers.ccer, trace_id, version, profile});
    case tracefile::Protocol::ptm:
        return create(OCSD_PROTOCOL_PTM, OCSD_BUILTIN_DCD_PTM,
                      ocsd_ptm_cfg{registers.idr1, registers.config, registers.ccer, trace_id, version, profile});
    case tracefile::Protocol::etmv4: return create_etmv4(registers.idr1);
    case tracefile::Protocol::ete:
        // The C API cannot monitor ETE packets, but the library reads them as ETMv4 of version 5.
        if (flags == OCSD_CREATE_FLG_FULL_DECODER)
            flags |= ETE_OPFLG_PKTDEC_SRCADDR_N_ATOMS;  // a range for each branch
        return create_etmv4(0x4100f500 | etm::devarch::revision.of(registers.devarch) << 4);
    }
    return false;
}

OpenCsdTree::~OpenCsdTree() {
    const std::lock_guard lock(library_mutex);
    if (tree_ != nullptr) ocsd_destroy_dcd_tree(tree_);
}

ocsd_datapath_resp_t OpenCsdTree::process(ocsd_datapath_op_t operation, size_t offset, Bytes bytes, uint32_t* used) {
    if (!usable_) return OCSD_RESP_FATAL_SYS_ERR;
    sigjmp_buf exit;
    if (sigsetjmp(exit, 0) != 0) {
        crash_exit = nullptr;
        crashed_ = true;
        usable_ = false;
        tree_ = nullptr;  // in no state to be destroyed
        return OCSD_RESP_FATAL_SYS_ERR;
    }
    crash_exit = &exit;
    const ocsd_datapath_resp_t response =
        ocsd_dt_process_data(tree_, operation, offset, bytes.size(), bytes.data(), used);
    crash_exit = nullptr;
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
    return response;
}

std::optional<size_t> OpenCsdTree::feed(size_t offset, Bytes bytes) {
    while (!bytes.empty()) {
        uint32_t used = 0;
        const ocsd_datapath_resp_t response = process(OCSD_OP_DATA, offset, bytes, &used);
        offset += used;
        if (OCSD_DATA_RESP_IS_FATAL(response) || used == 0) return refused_ ? *last_packet_ : offset;
        bytes = bytes.subspan(used);
    }
    return std::nullopt;
}

void OpenCsdTree::end_of_trace() { process(OCSD_OP_EOT, 0, {}, nullptr); }

void OpenCsdTree::reset() {
    process(OCSD_OP_RESET, 0, {}, nullptr);
    screen_.reset();
    last_packet_.reset();
    refused_ = false;
}

bool opencsd_resolves_speculation() { return has_opencsd(speculation_fixed_in); }

std::vector<tracefile::Gap> opencsd_limits(const tracefile::Source& source) {
    struct Limit {
        bool applies;
        std::string_view feature;
        Version fixed_in;
    };
    const bool etmv4 = is_etmv4_family(source.protocol);
    const uint32_t config = etmv4 ? source.registers.config : 0;
    const std::array limits{
        Limit{etmv4 && source.registers.idr8 != 0, "speculative trace", speculation_fixed_in},
        Limit{(config & etm::config::q_elements) != 0, "Q elements", {1, 8, 0}},
        Limit{source.core == tracefile::Core::v8_1m, "Armv8.1-M loop branches", {1, 8, 0}},
    };
    std::vector<tracefile::Gap> gaps;
    for (const auto& [applies, feature, version] : limits) {
        if (!applies || has_opencsd(version)) continue;
        gaps.push_back({tracefile::GapCause::unsupported, std::string(feature),
                        fmt::format("needs OpenCSD {}.{}.{} or later; {} may decode it wrongly", version[0], version[1],
                                    version[2], ocsd_get_version_str())});
    }
    if ((config & etm::config::return_stack) != 0) {
        gaps.push_back({tracefile::GapCause::unsupported, "the return stack",
                        "OpenCSD can miss a branch in such trace, up to 1.8.1 at least; the block engine follows it, "
                        "in A64 code"});
    }
    return gaps;
}

}  // namespace cstrace::decode
