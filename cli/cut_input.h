#pragma once

namespace cstrace::cli {

// Inputs are mapped, so one that is cut short while it is read raises SIGBUS. From now on, that ends the program with
// a message that names the file, and status 2.
void report_inputs_that_are_cut();

}  // namespace cstrace::cli
