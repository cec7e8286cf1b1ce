// Each row's latent variable, for the models that are Gaussian regressions once it is given.
// Callers pass finite values, but for the bounds of a truncation.
#pragma once
#include <stddef.h>
#include <stdint.h>

#include "../sampler/random.h"
#include "cpu.h"

FW_API size_t fw_stream_size(void);
FW_API void fw_stream_seed(Random *stream, uint64_t seed);

// out[i] is the mean of repeats[i] > 0 standard normals, each truncated to (low[i], high[i]).
// That is exact for a whole number up to FW_EXACT_REPEATS. Otherwise its mean and variance are exact.
enum { FW_EXACT_REPEATS = 8 };
FW_API void fw_truncated_means(Random *stream, size_t n, const double *low, const double *high,
                               const double *repeats, double *out);

// out[i] is Polya-Gamma(shape[i] > 0, tilt[i]). Its mean and variance are exact.
FW_API void fw_polya_gamma(Random *stream, size_t n, const double *shape, const double *tilt, double *out);

// Draws one of FW_PARTS parts of a mixture for each row. table[line][part] is the chance of that part or an
// earlier one at the place `line`. Chances are interpolated between lines, and held beyond the ends.
enum { FW_PARTS = 10 };
FW_API void fw_mixture_parts(Random *stream, size_t n, const double *place, const double *table, int n_lines,
                             intptr_t *out);
