#include "tmc.h"

namespace cstrace::board {
namespace {

constexpr unsigned rsz = 0x004, sts = 0x00c, rrd = 0x010, rrp = 0x014, rwp = 0x018, ctl = 0x020, mode = 0x028,
                   rrphi = 0x038, rwphi = 0x03c, dba = 0x118;
constexpr uint32_t sts_full = 1, sts_ready = 4, ctl_capture = 1, mode_hardware_fifo = 2;

}  // namespace

void Tmc::after_read(unsigned offset) {
    looked_at_ |= offset == rrd || offset == rwp;
    if (offset != rrd || unread_ == 0) return;
    read_ = (read_ + 4) % buffer_.size();
    unread_ -= 4;
    show_state();
}

void Tmc::receive(unsigned /*port*/, uint8_t trace_id, Bytes trace) {
    if (!running_) {
        if ((get(ctl) & ctl_capture) != 0) refused_ += trace.size();
    } else if (get(mode) == mode_hardware_fifo) {
        send(0, trace_id, trace);
    } else {
        formatter_.write(trace_id, trace, frames_);
        store_frames();
    }
}

void Tmc::written(unsigned offset) {
    if (offset == ctl && (get(ctl) & ctl_capture) != 0) {
        enable();
    } else if (offset == ctl) {
        disable();
    } else if (offset == ffcr && (get(ffcr) & ffcr_flush) != 0) {
        flush();
    } else if (offset == rrp && system_memory_ == nullptr && !buffer_.empty()) {
        read_ = get(rrp) % buffer_.size() & ~3U;
        unread_ = (write_ + buffer_.size() - read_) % buffer_.size();
    } else {
        return;
    }
    show_state();
}

void Tmc::enable() {
    const uint64_t size = uint64_t{get(rsz)} * 4;
    if (system_memory_ != nullptr) {
        base_ = get64(dba);
        buffer_ = system_memory_->at(base_, size);
    } else {
        own_memory_.resize(size);
        buffer_ = own_memory_;
    }
    formatter_ = etm::Formatter();
    read_ = write_ = unread_ = stored_ = 0;
    wrapped_ = looked_at_ = false;
    running_ = true;
    log() << "on mode=" << get(mode) << " base=" << base_ << " size=" << size << " ffcr=" << get(ffcr) << std::endl;
}

void Tmc::disable() {
    if (stored_ > 0 && !looked_at_) log() << "LOST " << stored_ << " bytes: disabled without being read" << std::endl;
    if (refused_ > 0) log() << "LOST " << refused_ << " bytes: sent while it was stopped" << std::endl;
    stored_ = refused_ = 0;
    running_ = false;
}

void Tmc::flush() {
    if (running_) {
        formatter_.flush(frames_);
        store_frames();
        log() << "flush bytes=" << stored_ << " full=" << (wrapped_ ? "yes" : "no") << std::endl;
    }
    if ((get(ffcr) & ffcr_stop_on_flush) != 0) running_ = false;
    set(ffcr, get(ffcr) & ~ffcr_flush);
}

void Tmc::store_frames() {
    using etm::frame_size;
    for (size_t at = 0; at < frames_.size() && buffer_.size() >= frame_size; at += frame_size) {
        std::memcpy(&buffer_[write_], &frames_[at], frame_size);
        stored_ += frame_size;
        write_ += frame_size;
        if (write_ + frame_size > buffer_.size()) {
            write_ = 0;
            wrapped_ = true;
        }
        read_ = wrapped_ ? write_ : 0;
        unread_ = wrapped_ ? buffer_.size() : write_;
    }
    frames_.clear();
}

void Tmc::show_state() const {
    set(rrp, base_ + read_);
    set(rrphi, (base_ + read_) >> 32);
    set(rwp, base_ + write_);
    set(rwphi, (base_ + write_) >> 32);
    set(sts, (wrapped_ ? sts_full : 0) | (running_ ? 0 : sts_ready));
    set(rrd, unread_ > 0 ? load<uint32_t>(&buffer_[read_]) : ~uint32_t{0});  // what the next read gets
}

}  // namespace cstrace::board
