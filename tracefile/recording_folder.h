// A folder that many recorders write to at once, as `record -o FOLDER/` does for each test of a suite:
//
//   FOLDER/parser_test.5f0c61d29ab3e447.data    one perf.data for each run
//   FOLDER/server.9d41c07be2a6f358.000002.data  or several, if it is cut into parts
//   FOLDER/soak.27e5b1f00c9d4a63.profile.json   or only its profile
//   FOLDER/binaries/BUILD-ID                    a copy of each program and library that ran
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/descriptor.h"

namespace cstrace::tracefile {

// Whether `output` ends in a slash, and is not one recording in directory form.
bool asks_for_recording_folder(const std::string& output);
// Does nothing if it is there already.
void make_recording_folder(const std::string& folder);
// A path that no other run of `program` gets.
std::string new_recording_in(const std::string& folder, const std::string& program);
// The paths of the other forms of that recording. Parts count from 1.
std::string part_of_recording(const std::string& path, uint64_t part);
std::string profile_of_recording(const std::string& path);
// Those of its parts that are there, sorted.
std::vector<std::string> parts_of_recording(const std::string& path);
// While the descriptor is open, recordings_in() knows that a recording in `folder` is not finished.
Descriptor mark_folder_busy(const std::string& folder);

// Whether `path` is a directory, but neither a recording in directory form nor a snapshot.
bool is_recording_folder(const std::string& path);
// What in the folder is named *.data or *.profile.json, sorted. Gives unfinished recordings a few seconds first, since
// a test runner that kills a test does not wait for its file. Throws if there is none.
std::vector<std::string> recordings_in(const std::string& folder);

}  // namespace cstrace::tracefile
