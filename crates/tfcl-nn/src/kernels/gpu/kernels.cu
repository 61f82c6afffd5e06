// The GPU kernels. They are plain C in which no thread waits for another, so the tests also run them on a CPU.
//
// Each takes the same arguments, laid out as `Arguments` in gpu.rs, and `t` counts its threads from 0.

typedef unsigned int u32;

typedef struct {
    const float* in[8];
    float* out[3];
    u32 n[9];
    float f[4];
    u32 threads;
} Arguments;

#ifdef __CUDACC__
#define HELPER static __device__ __forceinline__
#define KERNEL(name)                                              \
    HELPER void name##_thread(const Arguments* a, u32 t);         \
    extern "C" __global__ void name(const Arguments a) {          \
        u32 t = blockIdx.x * blockDim.x + threadIdx.x;            \
        if (t < a.threads) name##_thread(&a, t);                  \
    }                                                             \
    HELPER void name##_thread(const Arguments* a, u32 t)
#else
#include <math.h>
#define HELPER static
#define KERNEL(name)                                              \
    HELPER void name##_thread(const Arguments* a, u32 t);         \
    void name(const Arguments* a) {                               \
        for (u32 t = 0; t < a->threads; t++) name##_thread(a, t); \
    }                                                             \
    HELPER void name##_thread(const Arguments* a, u32 t)
#endif

HELPER u32 least(u32 x, u32 y) { return x < y ? x : y; }

// Activations: n[8] is the kind, and f[0] the leaky slope.

enum { IDENTITY, LEAKY, SILU, GELU, TANH, CLIP };

HELPER float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
HELPER float normal_below(float x) { return 0.5f + 0.5f * erff(x * 0.70710678f); }

HELPER float activated(const Arguments* a, float x) {
    switch (a->n[8]) {
        case LEAKY: return x > 0.0f ? x : x * a->f[0];
        case SILU: return x * sigmoid(x);
        case GELU: return x * normal_below(x);
        case TANH: return tanhf(x);
        case CLIP: return x > 1.0f ? 1.0f : x < -1.0f ? -1.0f : x;
        default: return x;
    }
}

HELPER float slope(const Arguments* a, float x) {
    switch (a->n[8]) {
        case LEAKY: return x > 0.0f ? 1.0f : a->f[0];
        case SILU: return sigmoid(x) * (1.0f + x - x * sigmoid(x));
        case GELU: return normal_below(x) + x * 0.39894228f * expf(-0.5f * x * x);
        case TANH: return 1.0f - tanhf(x) * tanhf(x);
        case CLIP: return fabsf(x) < 1.0f ? 1.0f : 0.0f;
        default: return 1.0f;
    }
}

// in: x, and perhaps a bias and a residual. n: channels.
KERNEL(activate) {
    float x = a->in[0][t];
    if (a->in[1]) x += a->in[1][t % a->n[0]];
    if (a->in[2]) x += a->in[2][t];
    a->out[0][t] = activated(a, x);
}

// in: a gradient, and where the slope is taken.
KERNEL(gate) { a->out[0][t] = a->in[0][t] * slope(a, a->in[1][t]); }

// in: x, y, and perhaps a pair of weights for each row, or else f is the one pair. n: a row's length.
KERNEL(mix) {
    const float* weights = a->in[2] ? a->in[2] + 2 * (t / a->n[0]) : a->f;
    a->out[0][t] = a->in[0][t] * weights[0] + a->in[1][t] * weights[1];
}

// From (outer, length, width) to (outer, pieces, width). n: length, width, pieces.
KERNEL(sum_pieces) {
    u32 length = a->n[0], width = a->n[1], pieces = a->n[2], piece = t / width % pieces;
    const float* x = a->in[0] + t / width / pieces * length * width + t % width;
    float sum = 0.0f;
    for (u32 i = piece; i < length; i += pieces) sum += x[i * width];
    a->out[0][t] = sum;
}

// From two (rows, length) arrays to (rows, pieces). n: length, pieces.
KERNEL(squared_pieces) {
    u32 length = a->n[0], pieces = a->n[1], start = t / pieces * length;
    float sum = 0.0f;
    for (u32 i = start + t % pieces; i < start + length; i += pieces) {
        sum += (a->in[0][i] - a->in[1][i]) * (a->in[0][i] - a->in[1][i]);
    }
    a->out[0][t] = sum;
}

// in: own, other, and each row's gradient. n: a row's length.
KERNEL(distance_gradient) { a->out[0][t] = 2.0f * a->in[2][t / a->n[0]] * (a->in[0][t] - a->in[1][t]); }

// in: weights, both moments and the gradient. f: 1 - beta for each moment, the rate and epsilon.
KERNEL(adam) {
    float g = a->in[3][t];
    float first = a->in[1][t] + a->f[0] * (g - a->in[1][t]), second = a->in[2][t] + a->f[1] * (g * g - a->in[2][t]);
    a->out[0][t] = a->in[0][t] - a->f[2] * first / (sqrtf(second) + a->f[3]);
    a->out[1][t] = first;
    a->out[2][t] = second;
}

// SplitMix64 of the thread's number, then Box and Muller's transform. n: the two halves of the key.
KERNEL(noise) {
    unsigned long long z = ((unsigned long long)a->n[0] << 32 | a->n[1]) + (t + 1ULL) * 0x9E3779B97F4A7C15ULL;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ULL;
    z = (z ^ z >> 27) * 0x94D049BB133111EBULL;
    z ^= z >> 31;
    float radius = sqrtf(-2.0f * logf((float)((z >> 40) + 1) / 16777216.0f));
    a->out[0][t] = radius * cosf((float)(z & 0xFFFFFF) * (6.2831853f / 16777216.0f));
}

// Layouts.

// From (outer, first, second, inner) to (outer, second, first, inner). n: first, second, inner.
KERNEL(swap_axes) {
    u32 first = a->n[0], second = a->n[1], inner = a->n[2], cell = t / inner;
    u32 outer = cell / first / second, j = cell / first % second, i = cell % first;
    a->out[0][t] = a->in[0][((outer * first + i) * second + j) * inner + t % inner];
}

// Rows of another length, in which column `to` is the input's column `from`, and what has no input is 0.
// n: the input's length, the output's, from, to.
KERNEL(shift_columns) {
    u32 column = t % a->n[1] + a->n[2] - a->n[3];
    a->out[0][t] = column < a->n[0] ? a->in[0][t / a->n[1] * a->n[0] + column] : 0.0f;
}

// in: x, and perhaps a skip connection. n: the input's width, channels.
KERNEL(upsample) {
    u32 width = a->n[0], channels = a->n[1], pixel = t / channels;
    float x = a->in[0][(pixel / (4 * width) * width + pixel % (2 * width) / 2) * channels + t % channels];
    a->out[0][t] = a->in[1] ? x + a->in[1][t] : x;
}

KERNEL(upsample_gradient) {
    u32 width = a->n[0], channels = a->n[1], pixel = t / channels, line = 2 * width * channels;
    const float* dy = a->in[0] + pixel / width * 2 * line + pixel % width * 2 * channels + t % channels;
    a->out[0][t] = dy[0] + dy[channels] + dy[line] + dy[line + channels];
}

// Pooling. n: the input's height, width and channels, the output's height and width, size, stride, pad, is mean.

typedef struct {
    float sum;
    u32 count, largest;
} Window;

// `image` is the place of one channel of an image's first pixel.
HELPER Window window(const Arguments* a, u32 image, u32 row, u32 column) {
    Window w = {0.0f, 0, 0};
    for (u32 tap = 0; tap < a->n[5] * a->n[5]; tap++) {
        u32 y = row * a->n[6] + tap / a->n[5] - a->n[7], x = column * a->n[6] + tap % a->n[5] - a->n[7];
        if (y >= a->n[0] || x >= a->n[1]) continue;
        u32 at = image + (y * a->n[1] + x) * a->n[2];
        float value = a->in[0][at];
        if (w.count++ == 0 || value > a->in[0][w.largest] || value != value) w.largest = at;
        w.sum += value;
    }
    return w;
}

KERNEL(pool) {
    u32 pixel = t / a->n[2], image = pixel / a->n[4] / a->n[3] * a->n[0] * a->n[1] * a->n[2] + t % a->n[2];
    Window w = window(a, image, pixel / a->n[4] % a->n[3], pixel % a->n[4]);
    a->out[0][t] = a->n[8] ? w.sum / w.count : a->in[0][w.largest];
}

// in: x, and the output's gradient.
KERNEL(pool_gradient) {
    u32 channels = a->n[2], size = a->n[5], stride = a->n[6], pixel = t / channels, index = pixel / a->n[1] / a->n[0];
    u32 y = pixel / a->n[1] % a->n[0] + a->n[7], x = pixel % a->n[1] + a->n[7];
    float sum = 0.0f;
    for (u32 row = y < size ? 0 : (y - size) / stride + 1; row < least(y / stride + 1, a->n[3]); row++) {
        for (u32 column = x < size ? 0 : (x - size) / stride + 1; column < least(x / stride + 1, a->n[4]); column++) {
            Window w = window(a, index * a->n[0] * a->n[1] * channels + t % channels, row, column);
            float dy = a->in[1][((index * a->n[3] + row) * a->n[4] + column) * channels + t % channels];
            sum += a->n[8] ? dy / w.count : w.largest == t ? dy : 0.0f;
        }
    }
    a->out[0][t] = sum;
}

// Norms. in: x, moments, gain, bias, perhaps a modulation, the output's gradient, sums for each sample and channel,
// and terms for each sample and group. n: samples, pixels, channels, groups, pieces. f[1]: epsilon.

#define PIXELS a->n[1]
#define CHANNELS a->n[2]
#define GROUPS a->n[3]
#define PIECES a->n[4]

// Before its activation, the output is (x - mean) * factor + offset.
typedef struct {
    float mean, inverse_deviation, scale, factor, offset;
} Affine;

HELPER u32 group_of(const Arguments* a, u32 sample, u32 c) { return sample * GROUPS + c / (CHANNELS / GROUPS); }

HELPER Affine affine(const Arguments* a, u32 sample, u32 c) {
    const float* moments = a->in[1] + 2 * group_of(a, sample, c);
    float scale = a->in[4] ? 1.0f + a->in[4][2 * sample * CHANNELS + c] : 1.0f;
    float shift = a->in[4] ? a->in[4][(2 * sample + 1) * CHANNELS + c] : 0.0f;
    float inverse = 1.0f / sqrtf(moments[1] + a->f[1]);
    Affine result = {moments[0], inverse, scale, inverse * a->in[2][c] * scale, a->in[3][c] * scale + shift};
    return result;
}

// To (samples, pieces, channels, 2). Sums are taken around the first pixel, so that a large mean does no harm.
KERNEL(moment_pieces) {
    const float* x = a->in[0] + t / CHANNELS / PIECES * PIXELS * CHANNELS + t % CHANNELS;
    float first = 0.0f, second = 0.0f;
    for (u32 i = t / CHANNELS % PIECES; i < PIXELS; i += PIECES) {
        float gap = x[i * CHANNELS] - x[0];
        first += gap;
        second += gap * gap;
    }
    a->out[0][2 * t] = first;
    a->out[0][2 * t + 1] = second;
}

KERNEL(moments) {
    u32 size = CHANNELS / GROUPS;
    double mean = 0.0, square = 0.0;
    for (u32 i = t * size; i < (t + 1) * size; i++) {
        double centre = a->in[0][t / GROUPS * PIXELS * CHANNELS + i % CHANNELS];
        double first = (double)a->in[6][2 * i] / PIXELS, second = (double)a->in[6][2 * i + 1] / PIXELS;
        mean += (centre + first) / size;
        square += (centre * centre + 2.0 * centre * first + second) / size;
    }
    a->out[0][2 * t] = (float)mean;
    a->out[0][2 * t + 1] = (float)fabs(square - mean * mean);
}

KERNEL(normalise) {
    Affine f = affine(a, t / CHANNELS / PIXELS, t % CHANNELS);
    a->out[0][t] = activated(a, (a->in[0][t] - f.mean) * f.factor + f.offset);
}

// The gradient before the activation.
HELPER float before(const Arguments* a, Affine f, u32 at) {
    return a->in[5][at] * slope(a, (a->in[0][at] - f.mean) * f.factor + f.offset);
}

// To (samples, pieces, channels, 2): the sums of that gradient, and of it times the normalised input.
KERNEL(norm_pieces) {
    u32 sample = t / CHANNELS / PIECES;
    Affine f = affine(a, sample, t % CHANNELS);
    float first = 0.0f, second = 0.0f;
    for (u32 i = t / CHANNELS % PIECES; i < PIXELS; i += PIECES) {
        u32 at = (sample * PIXELS + i) * CHANNELS + t % CHANNELS;
        float g = before(a, f, at);
        first += g;
        second += g * (a->in[0][at] - f.mean);
    }
    a->out[0][2 * t] = first;
    a->out[0][2 * t + 1] = second * f.inverse_deviation;
}

// For each sample and group, the constant and the linear term of what flows through the moments.
KERNEL(norm_terms) {
    u32 size = CHANNELS / GROUPS;
    float constant = 0.0f, linear = 0.0f;
    for (u32 i = t * size; i < (t + 1) * size; i++) {
        Affine f = affine(a, t / GROUPS, i % CHANNELS);
        constant += a->in[6][2 * i] * f.factor;
        linear += a->in[6][2 * i + 1] * f.factor * f.inverse_deviation;
    }
    a->out[0][2 * t] = constant / (PIXELS * size);
    a->out[0][2 * t + 1] = linear / (PIXELS * size);
}

KERNEL(norm_input_gradient) {
    u32 sample = t / CHANNELS / PIXELS, terms = 2 * group_of(a, sample, t % CHANNELS);
    Affine f = affine(a, sample, t % CHANNELS);
    float through = a->in[7] ? a->in[7][terms] + a->in[7][terms + 1] * (a->in[0][t] - f.mean) : 0.0f;
    a->out[0][t] = before(a, f, t) * f.factor - through;
}

// One thread a channel. out: the gradients of the gain, the bias and the modulation.
KERNEL(norm_weight_gradients) {
    float gain = 0.0f, bias = 0.0f;
    for (u32 sample = 0; sample < a->n[0]; sample++) {
        const float* sums = a->in[6] + 2 * (sample * CHANNELS + t);
        float scale = affine(a, sample, t).scale;
        gain += sums[1] * scale;
        bias += sums[0] * scale;
        a->out[2][2 * sample * CHANNELS + t] = sums[1] * a->in[2][t] + sums[0] * a->in[3][t];
        a->out[2][(2 * sample + 1) * CHANNELS + t] = sums[0];
    }
    a->out[0][t] = gain;
    a->out[1][t] = bias;
}
