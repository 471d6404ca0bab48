# The targets are always compiled, so that they keep up with the code. Only CSTRACE_FUZZ links them into fuzzers.
add_library(fuzz_support OBJECT support.cpp)
target_link_libraries(fuzz_support PUBLIC cstrace_decode)

foreach(name perf_data snapshot archive packets engines)
  if(CSTRACE_FUZZ)
    add_executable(fuzz_${name} ${name}.cpp)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz_${name} OBJECT ${name}.cpp)
    target_compile_options(fuzz_${name} PRIVATE -O0)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE fuzz_support)
endforeach()
