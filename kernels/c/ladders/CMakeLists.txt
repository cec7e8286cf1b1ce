fw_library(ladders SOURCES ../cpu.h PER_ISA partition.c)
set_target_properties(ladders PROPERTIES LINKER_LANGUAGE C)
