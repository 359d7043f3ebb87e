# Settings for single targets: precompiled headers for those that dominate the build,
# and RocksDB's assertions.
#
# This file is given as the toolchain file, because that is the one setting that
# Ceph passes on to its bundled RocksDB.
include_guard(GLOBAL)

function(blkkin_precompile target)
  foreach(header IN LISTS ARGN)
    target_precompile_headers(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${header}>")
  endforeach()
endfunction()

function(blkkin_precompile_project)
  set(src ${CMAKE_SOURCE_DIR}/src)
  if(CMAKE_PROJECT_NAME STREQUAL "rocksdb")
    # As in Debian's build, where the build type does it. Ceph's own code keeps its assertions.
    target_compile_definitions(rocksdb PRIVATE NDEBUG)
    blkkin_precompile(rocksdb ${CMAKE_SOURCE_DIR}/db/version_set.h)
  elseif(CMAKE_PROJECT_NAME STREQUAL "ceph")
    foreach(target common-objs common-common-objs common-msg-objs common-auth-objs os)
      blkkin_precompile(${target} ${src}/include/types.h ${src}/common/debug.h)
    endforeach()
    blkkin_precompile(osd ${src}/osd/OSDMap.h ${src}/msg/Messenger.h ${src}/os/ObjectStore.h)
    blkkin_precompile(rbd_internal ${src}/librbd/ImageCtx.h)
  endif()
endfunction()

cmake_language(DEFER DIRECTORY ${CMAKE_SOURCE_DIR} CALL blkkin_precompile_project)
