#include "random.h"

// With 256 layers of equal area, the ziggurat's tail starts here.
static const double TAIL_START = 3.6541528853610088, LAYER_AREA = 0.00492867323399;

static double density(double x) { return exp(-0.5 * x * x); }

void random_seed(Random *random, uint64_t seed) {
    for (int i = 0; i < 4; i++) {  // splitmix64
        uint64_t z = seed += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        random->word[i] = z ^ z >> 31;
    }
    double *edge = random->edge;
    edge[0] = LAYER_AREA / density(TAIL_START), edge[1] = TAIL_START, edge[NORMAL_LAYERS] = 0;
    for (int i = 2; i < NORMAL_LAYERS; i++) edge[i] = sqrt(-2 * log(LAYER_AREA / edge[i - 1] + density(edge[i - 1])));
}

// Settles a point that fell outside the part of its layer that is wholly under the curve.
double random_normal_rim(Random *random, int layer, double x) {
    if (layer == 0) return copysign(random_normal_above(random, TAIL_START), x);
    double low = density(random->edge[layer]), high = density(random->edge[layer + 1]);
    return low + random_uniform(random) * (high - low) < density(x) ? x : random_normal(random);
}

// Inverting the distribution function fails in the tail, so both branches reject.
double random_normal_above(Random *random, double lowest) {
    if (lowest < 1) {
        for (;;) {
            double x = lowest < 0 ? random_normal(random) : fabs(random_normal(random));
            if (x > lowest) return x;
        }
    }
    double rate = 0.5 * (lowest + hypot(lowest, 2));
    for (;;) {
        double x = lowest + random_exponential(random) / rate;
        if (!(random_uniform(random) > density(x - rate))) return x;
    }
}

// Marsaglia and Tsang's method.
double random_gamma(Random *random, double shape) {
    if (shape < 1) {
        double larger = random_gamma(random, shape + 1);
        return larger * pow(random_uniform(random), 1 / shape);
    }
    double d = shape - 1.0 / 3, c = 1 / sqrt(9 * d);
    for (;;) {
        double x = random_normal(random), root = 1 + c * x, v = root * root * root;
        if (v <= 0) continue;
        double u = random_uniform(random), square = x * x;  // the first test spares most draws their logarithms
        if (u < 1 - 0.0331 * square * square || log(u) < 0.5 * square + d * (1 - v + log(v))) return d * v;
    }
}
