# What the wheel holds beside the Python client, as the component `wheel`, whose prefix is Python's site-packages:
#
#     geomd/_programs/bin/         geomd and geom
#     geomd/_programs/lib/         libgeomd, and in geomd/ the CUDA module, the helper for LAZ and PROJ's database
#     geomd/_programs/licenses/
#     pygeomd.libs/                their libraries, which auditwheel adds (packaging/wheel_backend.py)
#
# The environment's commands `geom` and `geomd` are packaging/launcher.c.

set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
set(programs geomd/_programs)

install(TARGETS geom geomd DESTINATION ${programs}/bin ${in_wheel})
install(TARGETS geomd_laz DESTINATION ${programs}/lib/geomd ${in_wheel})
if(TARGET geomd_cuda)
    install(TARGETS geomd_cuda DESTINATION ${programs}/lib/geomd ${in_wheel})
endif()
# A wheel has no links, so a library goes in under the name that programs ask for.
install(PROGRAMS $<TARGET_FILE:geomd_client> RENAME $<TARGET_SONAME_FILE_NAME:geomd_client> DESTINATION ${programs}/lib ${in_wheel})
# auditwheel counts on the system's expat, which Python's slim images lack.
file(REAL_PATH ${pkgcfg_lib_CONTAINERS_expat} expat)
install(PROGRAMS ${expat} RENAME libexpat.so.1 DESTINATION ${programs}/lib ${in_wheel})

pkg_get_variable(proj_prefix proj prefix)
set(proj_database ${proj_prefix}/share/proj/proj.db)
install(FILES ${proj_database} DESTINATION ${programs}/lib/geomd/share/proj ${in_wheel})

install(FILES ${licenses} DESTINATION ${programs}/licenses ${in_wheel})
install(FILES ${GEOMD_LASZIP_LICENSE} RENAME laszip.copyright DESTINATION ${programs}/licenses/bundled ${in_wheel})
install(CODE "execute_process(COMMAND \"${packaging}/credit.sh\" \"\${CMAKE_INSTALL_PREFIX}/${programs}/licenses/bundled\"
                                      \"$<TARGET_FILE:geomd>\" \"$<TARGET_FILE:geom>\" \"${proj_database}\"
                              COMMAND_ERROR_IS_FATAL ANY)" ${in_wheel})

if(NOT SKBUILD)
    set(SKBUILD_SCRIPTS_DIR bin) # as `pip install --target` has it
endif()
foreach(program geom geomd)
    add_executable(${program}_launcher ${packaging}/launcher.c)
    target_compile_definitions(${program}_launcher PRIVATE PROGRAM="${program}")
    set_target_properties(${program}_launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${generated})
    install(PROGRAMS $<TARGET_FILE:${program}_launcher> RENAME ${program} DESTINATION ${SKBUILD_SCRIPTS_DIR} ${in_wheel})
endforeach()
