// The probit's data augmentation (Albert and Chib).
#include "chain.h"

void fw_draw_latent(FwChain *chain, const uint8_t *positive, const double *offset) {
    Residual *residual = &chain->residual;
    residual_unload(residual);
    for (int row = 0; row < chain->model.n_rows; row++) {
        int place = chain->place[row];
        double weight = residual->is_weighted ? residual->weights.exact[place] : 1,
               fit = residual->fit[place];
        double scale = sqrt(weight) * (2 * positive[row] - 1), noise = 0;
        if (weight > 0)
            noise = random_normal_above(&chain->random, -scale * (offset[row] + fit)) / scale;
        residual->response[place] = fit + noise;
    }
}
