# The benchmark runs Ceres beside bundle_adjust once this is built. It compiles slowly, so ask for it by name:
#     cmake --build build --target peer_ceres
find_library(CERES_LIBRARY ceres)
find_library(GLOG_LIBRARY glog)
find_path(EIGEN_HEADERS Eigen/Core PATH_SUFFIXES eigen3)
if(CERES_LIBRARY AND GLOG_LIBRARY AND EIGEN_HEADERS)
    enable_language(CXX)
    add_executable(peer_ceres EXCLUDE_FROM_ALL ${CMAKE_CURRENT_LIST_DIR}/ceres.cc)
    target_compile_features(peer_ceres PRIVATE cxx_std_17)
    target_include_directories(peer_ceres SYSTEM PRIVATE ${EIGEN_HEADERS})
    target_link_libraries(peer_ceres PRIVATE ${CERES_LIBRARY} ${GLOG_LIBRARY} Threads::Threads)
endif()
