# Written by gpuenv. It gives each executable a DT_RPATH to the project's locked libraries.
# Libraries get none: they would carry one project's path into wheels that others reuse.
if(NOT [==[@OWN@]==] STREQUAL "")
  include([==[@OWN@]==])
endif()

# These keep one view, and its stubs, out of run paths. LIBRARY_PATH does that too, unless it has spaces.
if(DEFINED ENV{GPUENV_VIEW})
  foreach(gpuenv_folder lib lib/stubs lib64 lib64/stubs)
    list(APPEND CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES "$ENV{GPUENV_VIEW}/${gpuenv_folder}")
  endforeach()
endif()

function(gpuenv_bind_executables directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  get_directory_property(common_flags DIRECTORY "${directory}" DEFINITION CMAKE_EXE_LINKER_FLAGS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(NOT type STREQUAL "EXECUTABLE")
      continue()
    endif()
    set(flags "${common_flags}")
    foreach(property LINK_OPTIONS LINK_FLAGS LINK_LIBRARIES COMPILE_OPTIONS)
      get_target_property(more ${target} ${property})
      string(APPEND flags " ${more}")
    endforeach()
    # A run path crashes a static-pie program.
    if(NOT CMAKE_SKIP_RPATH AND NOT " ${flags} " MATCHES "[ ;:]-static(-pie)?[ ;>]")
      set_property(TARGET ${target} APPEND PROPERTY LINK_OPTIONS [==[$<HOST_LINK:LINKER:@FLAGS@>]==])
    endif()
  endforeach()
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    gpuenv_bind_executables("${child}")
  endforeach()
endfunction()

# CMake reads a toolchain file several times, and again for each of its own trial builds.
get_property(gpuenv_is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
get_property(gpuenv_is_deferred GLOBAL PROPERTY GPUENV_IS_DEFERRED)
if(NOT gpuenv_is_trial AND NOT gpuenv_is_deferred AND NOT CMAKE_SCRIPT_MODE_FILE)
  set_property(GLOBAL PROPERTY GPUENV_IS_DEFERRED TRUE)
  cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL gpuenv_bind_executables "${CMAKE_SOURCE_DIR}")
endif()
