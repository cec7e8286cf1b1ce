fw_library(shapley SOURCES explainer.c ../arena.c PER_ISA single.c posterior.c double.c interventional.c)
