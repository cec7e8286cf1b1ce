find_package(Threads REQUIRED)
fw_library(sampler
  SOURCES binning.c chain.c grow.c histogram.c latent.c linear.c moves.c order.c random.c record.c
          residual.c rows.c rules.c sparse.c tree.c votes.c ../arena.c ../team.c
  PER_ISA passes.c products.c scores.c draws.c tails.c)
target_link_libraries(sampler PRIVATE Threads::Threads)

# On small tables the time goes to short calls between these files.
include(CheckIPOSupported)
check_ipo_supported(RESULT can_inline_across_files)
set_target_properties(sampler PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${can_inline_across_files})
