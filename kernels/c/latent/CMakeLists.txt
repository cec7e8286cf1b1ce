fw_library(latent SOURCES latent.c ../sampler/random.c)
