# What `cmake --install` installs. Every file finds the others by a relative path, so the tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)

# ---- The library ----

install(TARGETS geomd_client EXPORT geomd INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES client/c/include/geomd.h TYPE INCLUDE)

install(EXPORT geomd NAMESPACE geomd:: FILE geomdConfig.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/geomd)
write_basic_package_version_file(${generated}/geomdConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/geomdConfigVersion.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/geomd)

file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${packaging}/geomd.pc.in ${generated}/geomd.pc @ONLY)
install(FILES ${generated}/geomd.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(NOT PROJECT_IS_TOP_LEVEL)
    return()
endif()

# ---- The programs ----

# A program, with its shell completion and the manual pages that its --help gives.
function(geomd_install_program program section)
    file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH $ORIGIN/${bin_to_lib} INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${program})
    install(FILES ${packaging}/completion.bash RENAME ${program} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
    if(CMAKE_CROSSCOMPILING)
        return()
    endif()
    set(pages ${generated}/man${section})
    add_custom_command(OUTPUT ${pages}/${program}.${section}
                       COMMAND ${packaging}/manual.sh $<TARGET_FILE:${program}> ${section} ${pages}
                       DEPENDS ${program} ${packaging}/manual.sh ${packaging}/manual.awk)
    add_custom_target(${program}_manual ALL DEPENDS ${pages}/${program}.${section})
    install(DIRECTORY ${pages} TYPE MAN)
endfunction()

geomd_install_program(geom 1)
file(GLOB_RECURSE licenses daemon/*-LICENSE) # of what is built into the daemon
list(APPEND licenses LICENSE)
install(FILES ${licenses} CHANGELOG.md TYPE DOC)
install(DIRECTORY docs/ TYPE DOC)

if(GEOMD_DAEMON)
    geomd_install_program(geomd 8)
    install(TARGETS geomd_laz DESTINATION ${CMAKE_INSTALL_BINDIR}/../lib/geomd)
    install(FILES ${GEOMD_LASZIP_LICENSE} RENAME laszip.copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/bundled)
    install(DIRECTORY systemd/ DESTINATION lib/systemd/system)
    install(FILES ${packaging}/sysusers.conf RENAME geomd.conf DESTINATION lib/sysusers.d)
    include(${CMAKE_CURRENT_LIST_DIR}/wheel.cmake)
endif()
if(TARGET geomd_cuda)
    install(TARGETS geomd_cuda DESTINATION ${CMAKE_INSTALL_BINDIR}/../lib/geomd) # where the daemon looks
endif()
