find_package(CURL REQUIRED)

file(GLOB library_sources CONFIGURE_DEPENDS c/*.c)
add_library(geomd_client SHARED ${library_sources})
add_library(geomd::client ALIAS geomd_client)
set_target_properties(geomd_client PROPERTIES OUTPUT_NAME geomd VERSION ${PROJECT_VERSION} SOVERSION 1 EXPORT_NAME client)
geomd_expose(geomd_client PRIVATE client)
target_include_directories(geomd_client PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>)
target_link_libraries(geomd_client PRIVATE geomd_protocol CURL::libcurl)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(geom ${command_sources})
geomd_expose(geom PRIVATE client)
target_link_libraries(geom PRIVATE geomd_client geomd_protocol)
