find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

if(CSTRACE_STATIC)
  set(CMAKE_FIND_LIBRARY_SUFFIXES .a)
  string(APPEND CMAKE_EXE_LINKER_FLAGS " -static -Wl,--gc-sections")
  # What libarchive and libdw need in turn. pkg-config would add libxml2 and ICU, for a format that we do not read.
  string(APPEND CMAKE_CXX_STANDARD_LIBRARIES " -lnettle -lacl -llzma -lzstd -llz4 -lbz2 -lz")
  # Debian's CMake packages for these two describe only the shared libraries, and it has no static fmt.
  pkg_check_modules(pugixml REQUIRED IMPORTED_TARGET pugixml)
  add_library(pugixml::pugixml ALIAS PkgConfig::pugixml)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
  find_package(pugixml REQUIRED)
endif()

set(CSTRACE_CAPSTONE_ROOT "" CACHE PATH "An unpacked Debian package of Capstone, to link in place of the system's")
if(CSTRACE_CAPSTONE_ROOT)
  add_library(PkgConfig::capstone STATIC IMPORTED)
  set_target_properties(PkgConfig::capstone PROPERTIES
    IMPORTED_LOCATION ${CSTRACE_CAPSTONE_ROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libcapstone.a
    INTERFACE_INCLUDE_DIRECTORIES ${CSTRACE_CAPSTONE_ROOT}/usr/include)
else()
  pkg_check_modules(capstone REQUIRED IMPORTED_TARGET capstone)
endif()
pkg_check_modules(elfutils REQUIRED IMPORTED_TARGET libdw libelf)
pkg_check_modules(inih REQUIRED IMPORTED_TARGET inih)
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

find_library(OPENCSD_C_API opencsd_c_api REQUIRED)
find_library(OPENCSD opencsd REQUIRED)
