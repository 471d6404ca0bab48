#include "capture/coresight/loops.h"

namespace cstrace::capture {

void TraceRun::next_part(TraceCollector& collector) {
    collector.drain_whole_fragments();
    if (!output.confirm_part()) return;
    end.build_ids = collector.write_code();
    finish_file();
    output.next_part();
}

void TraceRun::conclude(TraceCollector& collector) {
    collector.drain();
    end.build_ids = collector.write_code();
    never_started = collector.never_started();
}

}  // namespace cstrace::capture
