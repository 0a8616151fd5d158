# A user's project. It takes libgeomd from a repository if it is given one, and otherwise from an installation.
cmake_minimum_required(VERSION 3.22)
project(consumer C)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(geomd GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
    FetchContent_MakeAvailable(geomd)
else()
    find_package(geomd 0.1 REQUIRED)
endif()

add_executable(distance distance.c)
target_link_libraries(distance PRIVATE geomd::client)
