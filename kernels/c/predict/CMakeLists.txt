find_package(Threads REQUIRED)
add_compile_options(-fno-trapping-math)  # lets loops that compare floats be vectorized
fw_library(predict
  SOURCES prepare.c lanes.c lower.c lower_bytes.c score.c link.c label_hash.c statistics.c pool.c
          ../arena.c ../team.c
  PER_ISA sweep.c row_sweep.c walk.c)
target_link_libraries(predict PRIVATE Threads::Threads)

# A library of its own, so that no second OpenMP runtime enters a process unasked.
find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  fw_library(openmp SOURCES openmp.c)
  target_link_libraries(openmp PRIVATE OpenMP::OpenMP_C)
  include(CheckSymbolExists)
  set(CMAKE_REQUIRED_LIBRARIES OpenMP::OpenMP_C)
  check_symbol_exists(omp_pause_resource_all omp.h FW_OPENMP_CAN_PAUSE)  # since GCC 9
  if(FW_OPENMP_CAN_PAUSE)
    target_compile_definitions(openmp PRIVATE FW_OPENMP_CAN_PAUSE)
  endif()
endif()
