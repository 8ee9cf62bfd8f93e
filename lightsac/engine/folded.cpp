// Q of many actions at each state, for a ReLU network with one output, and its gradient. folded.py calls it.
//
// The actions of one state switch nearly the same units on. With m the first layer's mask at their mean,
//
//     relu(z) = m z + relu(±z),  with the minus where m is 1.
//
// The first term is linear in the action, so it passes through the second layer once for the whole state. The second
// is zero wherever an action's mask equals m, so its product is sparse. Likewise, in the backward pass, the last hidden
// layer's mask differs in few units from that of the state's first action, and that in few from what most states have.
// Nothing is approximated.
#include <immintrin.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

#define UNROLL _Pragma("GCC unroll 16")

namespace {

#ifdef __AVX512F__
using Vector = __m512;
uint64_t nonzero_lanes(Vector v) { return _mm512_cmp_ps_mask(v, Vector{}, _CMP_NEQ_UQ); }
Vector relu(Vector v) { return _mm512_max_ps(Vector{}, v); }
#else
using Vector = __m256;
uint64_t nonzero_lanes(Vector v) { return _mm256_movemask_ps(_mm256_cmp_ps(v, Vector{}, _CMP_NEQ_UQ)); }
Vector relu(Vector v) { return _mm256_max_ps(Vector{}, v); }  // in this order, NaN stays NaN
#endif

constexpr long LANES = sizeof(Vector) / sizeof(float);
constexpr long BLOCK = 64;  // columns, with one bit each in a word of a mask. The width is a multiple of this
constexpr long GROUP = 4;   // rows that share each load of a weight, where they are too dense to go alone
constexpr long CHUNK = 32;  // rows that the backward pass takes at a time
constexpr long FOLDS = 8;   // states that are folded at a time, so that each finds the weights in the nearest cache

typedef float Unaligned __attribute__((vector_size(sizeof(Vector)), aligned(4)));
Unaligned& at(float* address) { return *reinterpret_cast<Unaligned*>(address); }
Vector at(const float* address) { return *reinterpret_cast<const Unaligned*>(address); }

// Which of a block's columns are not zero.
uint64_t nonzero(const float* block) {
  uint64_t bits = 0;
  UNROLL for (long j = 0; j < BLOCK; j += LANES) bits |= nonzero_lanes(at(block + j)) << j;
  return bits;
}

// Starts as zeros, with room for whole groups. A spare cache line after each row spreads a block over the cache's sets.
class Matrix {
  struct alignas(64) Line { float values[16]; };
  std::vector<Line> lines;

 public:
  const long width, stride;
  Matrix(long rows, long width) : lines((rows + GROUP) * (width / 16 + 1)), width(width), stride(width + 16) {}
  float* operator[](long row) { return reinterpret_cast<float*>(lines.data()) + row * stride; }

  void read(long first, long rows, const float* from) {
    for (long i = 0; i < rows; i++) memcpy((*this)[first + i], from + i * width, width * sizeof(float));
  }
  void write(long rows, float* to) {
    for (long i = 0; i < rows; i++) memcpy(to + i * width, (*this)[i], width * sizeof(float));
  }
};

void transpose(const float* from, long from_stride, float* to, long to_stride, long size) {
  for (long i = 0; i < size; i += 4) {
    for (long j = 0; j < size; j += 4) {
      __m128 tile[4];
      UNROLL for (long k = 0; k < 4; k++) tile[k] = _mm_loadu_ps(from + (i + k) * from_stride + j);
      _MM_TRANSPOSE4_PS(tile[0], tile[1], tile[2], tile[3]);
      UNROLL for (long k = 0; k < 4; k++) _mm_storeu_ps(to + (j + k) * to_stride + i, tile[k]);
    }
  }
}

// A matrix as groups of ROWS rows, each with a list of the columns in which it is not zero.
template <long ROWS>
class Sparse {
 public:
  struct Term { int offset; float values[ROWS]; };  // the offset of the column's row in the other factor
  long groups = 0;

  Sparse(long rows, long columns, const Matrix& like)
      : stride(like.stride), terms((rows / ROWS + 1) * columns + AT_ONCE), starts(rows / ROWS + 2, terms.data()) {}
  const Term* begin(long group) const { return starts[group]; }
  const Term* end(long group) const { return starts[group + 1]; }
  void clear() { groups = 0, next = terms.data(); }
  void end_group() { starts[++groups] = next; }

  void add(long column, float value) {
    next->offset = column * stride;
    UNROLL for (long r = 0; r < ROWS; r++) next->values[r] = value;
    next++;
  }

  // Adds the columns of x's rows from `row` on in which `pattern`, which has one row or as many, is not zero.
  void add_where(Matrix& x, long row, const float* pattern, long pattern_rows) {
    const float* from = x[row];
    Term* term = next;
    for (long block = 0; block < x.width; block += BLOCK) {
      uint64_t bits = 0;
      for (long r = 0; r < pattern_rows; r++) bits |= nonzero(pattern + r * stride + block);
      // A fixed number at a time spares a mispredicted branch. Those past the end are written over later.
      Term* const last = term + __builtin_popcountll(bits);
      do {
        UNROLL for (long k = 0; k < AT_ONCE; k++, term++, bits &= bits - 1) {
          const long column = block + _tzcnt_u64(bits);  // with no bit left, one of the spare cache line
          term->offset = column * stride;
          UNROLL for (long r = 0; r < ROWS; r++) term->values[r] = from[r * stride + column];
        }
      } while (bits);
      term = last;
    }
    next = term;
  }
  void add_nonzero(Matrix& x, long row) { add_where(x, row, x[row], ROWS); }

 private:
  static constexpr long AT_ONCE = 8;
  const long stride;
  std::vector<Term> terms;
  std::vector<Term*> starts;
  Term* next = terms.data();
};

// The columns that the registers hold for each of a group's rows.
template <long ROWS>
constexpr long SPAN = LANES * LANES / ROWS < BLOCK ? LANES * LANES / ROWS : BLOCK;

// out = x @ weights, or its ReLU, from out's row `first` on. Columns come first, so their weights stay in the cache.
template <bool RELU, long ROWS>
void multiply(const Sparse<ROWS>& x, Matrix& weights, Matrix& out, long first = 0) {
  constexpr long VECTORS = SPAN<ROWS> / LANES;
  const long stride = out.stride;
  for (long column = 0; column < out.width; column += SPAN<ROWS>) {
    const float* from = weights[0] + column;
    float* to = out[first] + column;
    for (long group = 0; group < x.groups; group++, to += ROWS * stride) {
      Vector sums[ROWS][VECTORS] = {};
      for (auto term = x.begin(group); term != x.end(group); term++) {
        const float* row = from + term->offset;
        UNROLL for (long r = 0; r < ROWS; r++)
          UNROLL for (long v = 0; v < VECTORS; v++) sums[r][v] += term->values[r] * at(row + v * LANES);
      }
      UNROLL for (long r = 0; r < ROWS; r++)
        UNROLL for (long v = 0; v < VECTORS; v++)
          at(to + r * stride + v * LANES) = RELU ? relu(sums[r][v]) : sums[r][v];
    }
  }
}

// out += x.T @ y
template <long ROWS>
void add_transposed_product(const Sparse<ROWS>& x, Matrix& y, Matrix& out) {
  constexpr long VECTORS = SPAN<ROWS> / LANES;
  const long stride = out.stride;
  for (long column = 0; column < out.width; column += SPAN<ROWS>) {
    const float* from = y[0] + column;
    float* to = out[0] + column;
    for (long group = 0; group < x.groups; group++, from += ROWS * stride) {
      Vector held[ROWS][VECTORS];
      UNROLL for (long r = 0; r < ROWS; r++)
        UNROLL for (long v = 0; v < VECTORS; v++) held[r][v] = at(from + r * stride + v * LANES);
      for (auto next = x.begin(group); next != x.end(group); next++) {
        const auto term = *next;
        float* row = to + term.offset;
        UNROLL for (long v = 0; v < VECTORS; v++) {
          Vector sum = at(row + v * LANES);
          UNROLL for (long r = 0; r < ROWS; r++) sum += term.values[r] * held[r][v];
          at(row + v * LANES) = sum;
        }
      }
    }
  }
}

// out = relu(base + action @ weights)
void apply_first_layer(const float* action, long size, Matrix& weights, const float* base, float* out) {
  for (long block = 0; block < weights.width; block += BLOCK) {
    Vector z[BLOCK / LANES];
    UNROLL for (long j = 0; j < BLOCK; j += LANES) z[j / LANES] = at(base + block + j);
    for (long i = 0; i < size; i++) {
      UNROLL for (long j = 0; j < BLOCK; j += LANES) z[j / LANES] += action[i] * at(weights[i] + block + j);
    }
    UNROLL for (long j = 0; j < BLOCK; j += LANES) at(out + block + j) = relu(z[j / LANES]);
  }
}

void add_scaled(float* to, float factor, const float* from, long width) {
  for (long j = 0; j < width; j += LANES) at(to + j) += factor * at(from + j);
}

// Each member's states are cut into `pieces`, which threads take. `squares` counts the layers of width × width.
struct Sizes {
  long threads, pieces, members, runs, states, count, action_size, width, squares;
  long start_of(long piece) const { return states * piece / pieces; }
};

// What both passes have. Member m belongs to run m % runs.
struct Shared {
  const float* base;     // [member, state, width]: the first layer, for an action of zeros
  const float* actions;  // [run, state, count, action_size]
  const float* first;    // [member, action_size, width]: the first layer's weights of the action
  const float* weights;  // [member, square, width, width]
  float* middle;         // [member, state, count, squares - 1, width]: activations after the first, before the last
  uint64_t* masks;       // [member, state, count, width / BLOCK]: which units of the last hidden layer are on
};

struct Forward : Shared {
  const float* biases;   // [member, square, width]
  const float* last;     // [member, width]
  float* q;              // [member, state, count], without the output's bias
};

void forward(const Sizes& n, const Forward& io, long member, long piece) {
  const long width = n.width, size = n.action_size, count = n.count;
  // Rows after a layer's weights hold its bias. The second layer has each state's folded rows there: a slope for each
  // of the action's entries, and a constant.
  const long folded_rows = (size / GROUP + 1) * GROUP;
  std::vector<Matrix> layers;
  layers.reserve(n.squares);
  for (long l = 0; l < n.squares; l++) {
    layers.emplace_back(width + FOLDS * folded_rows, width);
    layers[l].read(0, width, io.weights + (member * n.squares + l) * width * width);
    layers[l].read(width, 1, io.biases + (member * n.squares + l) * width);
  }
  const float* last = io.last + member * width;
  Matrix linear(size + 1, width), at_mean(FOLDS, width), h(count, width);
  std::vector<float> mean(size);
  Sparse<1> differences(count, width + size + 1, h);
  Sparse<GROUP> dense(count + FOLDS * folded_rows, width + 1, h);
  const long from = n.start_of(piece), to = n.start_of(piece + 1);

  // Makes z = [action, 1] @ linear, and returns the state's actions.
  const auto go_to = [&](long state) {
    linear.read(0, size, io.first + member * size * width);
    linear.read(size, 1, io.base + (member * n.states + state) * width);
    return io.actions + (member % n.runs * n.states + state) * count * size;
  };

  for (long state = from; state < to; state++) {
    const long place = member * n.states + state, fold = (state - from) % FOLDS, folded = width + fold * folded_rows;

    // The mask m at the mean action, and m z through the second layer.
    if (fold == 0) {
      dense.clear();
      for (long ahead = 0; ahead < std::min(FOLDS, to - state); ahead++) {
        const float* actions = go_to(state + ahead);
        for (long i = 0; i < size; i++) {
          float sum = 0;
          for (long row = 0; row < count; row++) sum += actions[row * size + i];
          mean[i] = sum / count;
        }
        apply_first_layer(mean.data(), size, linear, linear[size], at_mean[ahead]);
        for (long row = 0; row <= size; row += GROUP) {
          dense.add_where(linear, row, at_mean[ahead], 1);
          dense.end_group();
        }
      }
      multiply<false>(dense, layers[0], layers[0], width);
    }
    add_scaled(layers[0][folded + size], 1, io.biases + member * n.squares * width, width);

    // The second layer of each action, from relu(±z) and the folded rows.
    const float* actions = go_to(state);
    for (long i = 0; i <= size; i++) {
      for (long j = 0; j < width; j += LANES) {
        const Vector z = at(linear[i] + j);
        at(linear[i] + j) = at(at_mean[fold] + j) != 0 ? -z : z;
      }
    }
    for (long row = 0; row < count; row++) apply_first_layer(actions + row * size, size, linear, linear[size], h[row]);
    differences.clear();
    for (long row = 0; row < count; row++) {
      differences.add_nonzero(h, row);
      for (long i = 0; i < size; i++) differences.add(folded + i, actions[row * size + i]);
      differences.add(folded + size, 1);
      differences.end_group();
    }
    multiply<true>(differences, layers[0], h);

    // Further layers can only leave out the units that are off.
    for (long l = 1; l < n.squares; l++) {
      for (long row = 0; row < count; row++) {
        memcpy(io.middle + ((place * count + row) * (n.squares - 1) + l - 1) * width, h[row], width * sizeof(float));
      }
      memset(h[count], 0, GROUP * h.stride * sizeof(float));
      dense.clear();
      for (long row = 0; row < count; row += GROUP) {
        dense.add_nonzero(h, row);
        dense.add(width, 1);
        dense.end_group();
      }
      multiply<true>(dense, layers[l], h);
    }

    for (long row = 0; row < count; row++) {
      const float* units = h[row];
      Vector sums[2] = {};
      for (long block = 0; block < width; block += BLOCK) {
        io.masks[((place * count + row) * width + block) / BLOCK] = nonzero(units + block);
        UNROLL for (long j = 0; j < BLOCK; j += LANES)
          sums[j / LANES % 2] += at(units + block + j) * at(last + block + j);
      }
      float q = 0;
      UNROLL for (long lane = 0; lane < LANES; lane++) q += (sums[0] + sums[1])[lane];
      io.q[place * count + row] = q;
    }
  }
}

// Here the output's weights are part of the top square layer, so the slope of Q at that layer is just its mask. That is
// the sum of three: the usual mask, the change from it to that of the state's first action, and the change from there.
struct Backward : Shared {
  const float* dq;           // [member, state, count]. A row with 0 costs nothing
  float* dbase;              // [member, state, width]
  float* dfirst;             // [member, piece, action_size, width]
  float* dweights;           // [member, piece, square, width, width]
  float* dbiases;            // [member, piece, square, width]
};

// The units that are on in most of a few masks, which lie `stride` words apart.
std::vector<uint64_t> usual_mask(const uint64_t* masks, long count, long stride, long words) {
  std::vector<uint64_t> usual(words);
  for (long unit = 0; unit < words * BLOCK; unit++) {
    long on = 0;
    for (long i = 0; i < count; i++) on += masks[i * stride + unit / BLOCK] >> unit % BLOCK & 1;
    usual[unit / BLOCK] |= uint64_t{2 * on > count} << unit % BLOCK;
  }
  return usual;
}

// Adds the row (mask - reference) * factor to `flips`, and (mask - reference) * dq to `dbias`.
void add_flips(const uint64_t* mask, const uint64_t* reference, long words, Sparse<1>& flips, float factor,
               float* dbias, float dq) {
  constexpr float SIGNS[2] = {-1, 1};  // of a unit that is off in `mask`, and of one that is on
  for (long word = 0; word < words; word++) {
    for (uint64_t bits = mask[word] ^ reference[word]; bits; bits &= bits - 1) {
      const long bit = __builtin_ctzll(bits);
      const float sign = SIGNS[mask[word] >> bit & 1];
      flips.add(word * BLOCK + bit, sign * factor);
      dbias[word * BLOCK + bit] += sign * dq;
    }
  }
  flips.end_group();
}

void backward(const Sizes& n, const Backward& io, long member, long piece) {
  const long width = n.width, size = n.action_size, count = n.count, top = n.squares - 1, words = width / BLOCK;
  const long task = member * n.pieces + piece;
  std::vector<Matrix> layers, dlayers;  // transposed, so that each of a layer's outputs has a row
  for (long l = 0; l <= top; l++) {
    layers.emplace_back(width, width);
    dlayers.emplace_back(width, width);
    transpose(io.weights + (member * n.squares + l) * width * width, width, layers[l][0], layers[l].stride, width);
  }
  float *dbiases = io.dbiases + task * n.squares * width, *dtop_bias = dbiases + top * width;
  Matrix first(size, width), dfirst(size, width), h(2 * CHUNK, width), gradient(2 * CHUNK, width);
  first.read(0, size, io.first + member * size * width);
  Sparse<1> inputs(CHUNK, size, h), flips(2 * CHUNK, width, h), usual_row(1, width, h);
  Sparse<GROUP> dense(CHUNK, width, h);
  const long from = member * n.states + n.start_of(piece), to = member * n.states + n.start_of(piece + 1);
  memset(io.dbase + from * width, 0, (to - from) * width * sizeof(float));
  memset(dbiases, 0, n.squares * width * sizeof(float));

  const auto first_mask = [&](long place) { return io.masks + place * count * words; };
  const auto usual = usual_mask(first_mask(from), std::min(to - from, CHUNK), count * words, words);
  const float all_dq = std::accumulate(io.dq + from * count, io.dq + to * count, 0.0);
  add_flips(usual.data(), std::vector<uint64_t>(words).data(), words, usual_row, 1, dtop_bias, all_dq);
  Matrix usual_slope(1, width), usual_input(1, width);  // the latter sums the top layer's inputs, times dq
  multiply<false>(usual_row, layers[top], usual_slope);

  for (long next = from * count; next < to * count;) {
    long rows[CHUNK], places[CHUNK], used = 0;  // places count states, as rows count actions
    const float* actions[CHUNK];
    for (; next < to * count && used < CHUNK; next++) {
      rows[used] = next;
      used += io.dq[next] != 0;
    }

    // `flips` has a row for each action, and then one for each of their states.
    inputs.clear();
    flips.clear();
    for (long r = 0; r < used; r++) {
      places[r] = rows[r] / count;
      actions[r] = io.actions + rows[r] % (n.runs * n.states * count) * size;
      for (long i = 0; i < size; i++) inputs.add(i, actions[r][i]);
      inputs.end_group();
      const float dq = io.dq[rows[r]];
      add_flips(io.masks + rows[r] * words, first_mask(places[r]), words, flips, dq, dtop_bias, dq);
    }
    long state_rows[CHUNK];
    for (long r = 0; r < used;) {
      const long place = places[r];
      float dq = 0;
      for (; r < used && places[r] == place; r++) {
        dq += io.dq[rows[r]];
        state_rows[r] = flips.groups;
      }
      add_flips(first_mask(place), usual.data(), words, flips, 1, dtop_bias, dq);
    }

    for (long l = top; l >= 0; l--) {
      // h becomes the input of layer l.
      for (long r = 0; r < used; r++) {
        if (l > 0) h.read(r, 1, io.middle + (rows[r] * top + l - 1) * width);
        else apply_first_layer(actions[r], size, first, io.base + places[r] * width, h[r]);
      }

      // The gradient of its weights, and that of h.
      if (l == top) {
        memset(h[used], 0, (flips.groups - used) * h.stride * sizeof(float));
        for (long r = 0; r < used; r++) add_scaled(h[state_rows[r]], io.dq[rows[r]], h[r], width);
        add_transposed_product(flips, h, dlayers[l]);
        multiply<false>(flips, layers[l], gradient);
        for (long r = used; r < flips.groups; r++) {
          add_scaled(usual_input[0], 1, h[r], width);
          add_scaled(gradient[r], 1, usual_slope[0], width);
        }
        for (long r = 0; r < used; r++) add_scaled(gradient[r], io.dq[rows[r]], gradient[state_rows[r]], width);
      } else {
        memset(gradient[used], 0, GROUP * gradient.stride * sizeof(float));
        dense.clear();
        for (long r = 0; r < used; r += GROUP) {
          dense.add_nonzero(gradient, r);
          dense.end_group();
        }
        add_transposed_product(dense, h, dlayers[l]);
        multiply<false>(dense, layers[l], gradient);
      }

      // Back through the ReLU that made h.
      for (long r = 0; r < used; r++) {
        float* dbias = l > 0 ? dbiases + (l - 1) * width : io.dbase + places[r] * width;
        float *slopes = gradient[r], *units = h[r];
        for (long j = 0; j < width; j += LANES) {
          const Vector passed = at(units + j) != 0 ? at(slopes + j) : 0;
          at(slopes + j) = passed;
          at(dbias + j) += passed;
        }
      }
    }
    add_transposed_product(inputs, gradient, dfirst);
  }
  add_transposed_product(usual_row, usual_input, dlayers[top]);
  dfirst.write(size, io.dfirst + task * size * width);
  for (long l = 0; l <= top; l++) {
    transpose(dlayers[l][0], dlayers[l].stride, io.dweights + (task * n.squares + l) * width * width, width, width);
  }
}

}  // namespace

// No two tasks write to the same place, so the result does not depend on which thread takes which.
extern "C" void folded_forward(const Sizes* n, const Forward* io) {
#pragma omp parallel for num_threads(n->threads)
  for (long task = 0; task < n->members * n->pieces; task++) forward(*n, *io, task / n->pieces, task % n->pieces);
}

extern "C" void folded_backward(const Sizes* n, const Backward* io) {
#pragma omp parallel for num_threads(n->threads)
  for (long task = 0; task < n->members * n->pieces; task++) backward(*n, *io, task / n->pieces, task % n->pieces);
}
