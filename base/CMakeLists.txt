cstrace_layer(base)
target_link_libraries(cstrace_base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(cstrace_base PUBLIC CSTRACE_VERSION="${PROJECT_VERSION}")
